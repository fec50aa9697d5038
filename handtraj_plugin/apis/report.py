"""``handtraj report``: finding what a page about a prediction file shows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..evaluation.recall import asked
from ..extractors.naming import clip_videos, videos_in
from ..fileio.annotations import read_annotations
from ..fileio.data_root import PARTS, DataRoot
from ..fileio.overwrite import refuse_overwrite, require_writable
from ..fileio.predictions import read_predictions
from ..report.writing import DEFAULT_TITLE, write_report
from .evaluation import check_fit, find_split, with_durations


def report_file(
    predictions: str | Path,
    out: str | Path,
    *,
    data_root: str | Path | None = None,
    annotations: str | Path | None = None,
    videos: str | Path | None = None,
    baseline: str | Path | None = None,
    title: str | None = None,
    data_prefix: Mapping[str, Any] | None = None,
) -> None:
    """``handtraj report``: the split, the hands and the videos are looked for in ``data_root`` unless given."""
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: a report's name must end in .html")
    for folder in (data_root, videos):
        if folder is not None and not Path(folder).is_dir():
            raise InputError(f"{folder}: no such folder")
    if unknown := set(data_prefix or ()) - set(PARTS):
        raise InputError(f"data_prefix.{min(unknown)}: a report reads no such part. The parts: {', '.join(PARTS)}")
    require_writable(out)
    answers, root = read_predictions(predictions), None if data_root is None else DataRoot(data_root, data_prefix)
    if annotations is None:
        if root is None:
            raise InputError("a report needs the questions: give --data-root or --annotations")
        annotations = find_split(root, answers)
    refuse_overwrite(out, [predictions, annotations, baseline])
    queries = asked(answers, read_annotations(annotations))
    check_fit(answers, queries, predictions, annotations)
    rivals = None if baseline is None else check_fit(read_predictions(baseline), queries, baseline, annotations)
    clips, video_files = {query.clip_uid for query in queries}, {}
    if root is not None:
        queries = with_durations(queries, root.video)
        if videos is None:
            video_files = clip_videos(root, clips)
    if videos is not None and not (video_files := videos_in(Path(videos), clips, root)):
        raise InputError(f"{videos}: has no video named after one of the clips, such as {queries[0].clip_uid}.mp4")
    write_report(
        out,
        answers,
        queries,
        hands=lambda clip_uid: root.read_hands(clip_uid) if root and root.hands_path(clip_uid).is_file() else None,
        videos=video_files,
        title=title or DEFAULT_TITLE,
        note=f"{Path(predictions).name} on {Path(annotations).name}"
        + (f", against the baseline {Path(baseline).name}." if baseline else "."),
        baseline=rivals,
    )
