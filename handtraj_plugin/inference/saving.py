"""Answers as files: clips that any player opens, or a report."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..fileio.overwrite import require_writable
from ..report.writing import write_report
from ..structures import Clip, Prediction, Query
from ..video.cut import cut_video


def require_cut_folder(folder: str | Path, searched: Iterable[str | Path]) -> None:
    for path in searched:
        if Path(path).is_dir() and Path(folder).resolve().is_relative_to(Path(path).resolve()):
            raise InputError(
                f"{folder}: lies in {path}, where clips would be taken for recordings; cut to another folder"
            )
    require_writable(folder, folder=True)


def cut_moments(
    text: str, answer: Prediction, videos: Mapping[str, Path], folder: str | Path, number: int
) -> list[Path]:
    """One file for each moment, named by the question's ``number`` and words, the rank, the video and the start."""
    clips = []
    for rank, moment in enumerate(answer.moments, 1):
        video = videos[moment.video]
        parts = (number, _words(text), rank, _words(video.stem), f"{int(moment.start_sec)}s")
        clips.append(Path(folder, "_".join(map(str, parts)) + ".mp4").absolute())
        cut_video(video, moment.start_sec, moment.end_sec, clips[-1])
    return clips


def write_answers(
    out: str | Path, texts: Sequence[str], answers: Sequence[Prediction], clips: Mapping[str, Clip], note: str
) -> None:
    """A report with a card for each question and each video that has one of its moments."""
    queries: list[Query] = []
    predictions, found = [], {}
    for text, answer in zip(texts, answers, strict=True):
        for name, prediction in answer.by_clip.items():
            clip, moments = clips[name], [moment for moment in answer.moments if moment.video == name]
            ids: dict[str, Any] = dict(clip_uid=name, annotation_uid="question", query_idx=len(queries))
            queries.append(Query(**ids, text=text, duration_sec=clip.duration_sec))
            predictions.append(replace(prediction, **ids).with_moments(moments))
            found[queries[-1].uid] = answer.found is not False
    videos = {name: clip.video for name, clip in clips.items() if clip.video}
    write_report(out, predictions, queries, hands=lambda name: clips[name].hands, videos=videos, note=note, found=found)


def _words(text: str) -> str:
    """Letters and digits of any language, short enough for every file system."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text))
    return "-".join(words).encode()[:80].decode(errors="ignore")
