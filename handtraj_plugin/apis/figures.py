"""``handtraj test --show-dir``: finding what each question's figure shows."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..datasets import NLQDataset
from ..errors import InputError
from ..evaluation.recall import align
from ..extractors.naming import clip_videos
from ..fileio.overwrite import require_writable
from ..fileio.predictions import read_predictions
from ..report.case import Case, Still
from ..report.skeleton import poses_at
from ..structures import HandTrack, Prediction, TimeGrid, all_answers, span_iou
from ..video.reader import frames_at

FORMATS = ("svg", "pdf")
_STILLS, _MAX_SIDE, _HIT_IOU = 5, 320, 0.3

logger = logging.getLogger("handtraj_plugin")


def check_show_dir(folder: str | Path, suffix: str) -> None:
    """Refuse now what would fail after the whole test."""
    if suffix not in FORMATS:
        raise InputError(f"figures are {' or '.join(FORMATS)}, not {suffix!r}")
    require_writable(folder, folder=True)


def chosen_rows(dataset: NLQDataset, only: Sequence[str] = ()) -> list[int]:
    """One row of each distinct question; with ``only``, of those that have one of its ids, clips or phrases."""
    rows: dict[tuple[str, str], int] = {}
    for wanted in only or [""]:
        found = [
            (query.question_key, row)
            for row, query in enumerate(dataset.queries)
            if wanted in (query.uid, query.clip_uid) or wanted.casefold() in query.text.casefold()
        ]
        if not found:
            raise InputError(f"{dataset.ann_file}: no question has the id, the clip or the words {wanted!r}")
        rows |= dict(reversed(found))
    return sorted(rows.values())


def read_baseline(path: str | Path, dataset: NLQDataset, rows: Sequence[int]) -> dict[str, Prediction]:
    """Another model's predictions by id, if they answer the questions that are to be drawn."""
    by_uid = {one.uid: one for one in read_predictions(path)}
    if missing := [uid for row in rows if (uid := dataset.queries[row].uid) not in by_uid]:
        raise InputError(f"{path}: has no answer to the question '{missing[0]}' of {dataset.ann_file}")
    return by_uid


def write_figures(
    folder: str | Path,
    predictions: Sequence[Prediction],
    dataset: NLQDataset,
    suffix: str,
    first_rows: Sequence[int],
    baseline: Mapping[str, Prediction],
) -> None:
    """A figure for each of ``first_rows``. It has frames and skeletons where the data root has videos and hands."""
    from ..report.figure import write_figure  # matplotlib is slow to import

    queries, root = dataset.queries, dataset.root
    aligned, answers = align(predictions, queries), all_answers(queries)
    videos = clip_videos(root, {queries[row].clip_uid for row in first_rows})
    with tqdm(desc="Drawing", total=len(first_rows), unit="figure", leave=False, disable=None) as bar:
        for clip_uid, rows in dataset.by_clip(first_rows).items():
            grid = TimeGrid(dataset.joined.steps(queries[rows[0]]), dataset.step_sec)
            clip = _Clip(videos.get(clip_uid), _track(dataset, clip_uid), grid.step_sec)
            for row in rows:
                query, prediction = queries[row], aligned[row]
                assert prediction is not None  # a test answers every question
                spans, other = _shown_spans(prediction.spans_sec, answers[row]), baseline.get(query.uid)
                if other is not None and len(other.spans_sec):
                    spans["Baseline"] = other.spans_sec[0]
                strips = {name: clip.stills(span) for name, span in spans.items() if clip.video or clip.track}
                name = f"{row + 1:0{len(str(len(queries)))}}-{_slug(clip_uid)}-{_slug(query.text)}.{suffix}"
                write_figure(Path(folder, name), Case(query, prediction, answers[row], grid, clip.track, strips, other))
                bar.update()
    logger.info("Wrote %s figures to %s", f"{len(first_rows):,}", folder)


class _Clip:
    def __init__(self, video: Path | None, track: HandTrack | None, step_sec: float) -> None:
        self.video, self.track, self.step_sec = video, track, step_sec

    def stills(self, span_sec: np.ndarray) -> list[Still]:
        """Evenly through the span. As for the model, each takes the nearest frame with a hand within half a step."""
        start_sec, end_sec = span_sec
        wanted = start_sec + (np.arange(_STILLS) + 0.5) / _STILLS * (end_sec - start_sec)
        if self.track is not None and len(seen := self.track.times[self.track.detected.any((1, 2))]):
            nearest = seen[np.abs(seen - wanted[:, None]).argmin(1)]
            wanted = np.where(np.abs(nearest - wanted) <= self.step_sec / 2, nearest, wanted)
        times, poses = poses_at(wanted, self.track)
        images: Sequence[np.ndarray | None] = [None] * _STILLS
        try:
            images = frames_at(self.video, times, _MAX_SIDE) if self.video else images
        except InputError as error:
            logger.warning("Drawing without frames: %s", error)
            self.video = None
        return list(map(Still, times, images, poses))


def _track(dataset: NLQDataset, clip_uid: str) -> HandTrack | None:
    try:
        return dataset.root.read_hands(clip_uid) if dataset.root.hands_path(clip_uid).is_file() else None
    except InputError as error:  # a model that reads no hands was tested without them
        logger.warning("Drawing without hands: %s", error)
        return None


def _shown_spans(predicted: np.ndarray, answers: np.ndarray) -> dict[str, np.ndarray]:
    """The first span, and where that misses, the true answer too."""
    spans = {"Span 1": predicted[0]} if len(predicted) else {}
    if len(answers) and not (spans and span_iou(predicted[0], answers).max() > _HIT_IOU):
        spans["Truth"] = answers[0]
    return spans


def _slug(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_").encode()[:48].decode(errors="ignore")
