"""``handtraj segment``."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..fileio.annotations.segment_files import Media, check_segments_path, write_segments
from ..fileio.annotations.steps import read_steps
from ..fileio.clip_ids import ids_among
from ..fileio.overwrite import refuse_overwrite, replace_with_backup, require_writable
from ..fileio.summary import summary_csv
from ..inference.extractors import checked_steps
from ..inference.inferencer import NLQInferencer
from ..inference.library import Paths
from ..inference.segmentation import Segmenter
from ..structures import Query
from ..structures.segments import Row, Segmentation, label_rows
from ..video.reader import open_video
from .figures import check_show_dir

_VIDEOS_IN_A_FIGURE = 20

logger = logging.getLogger("handtraj_plugin")


def segment(
    videos: Paths = (),
    checkpoint: str | Path | NLQInferencer | None = None,
    steps: str | Path | Sequence[str] = (),
    *,
    data_root: str | Path | None = None,
    split: str | None = None,
    out: str | Path | None = None,
    summary: str | Path | None = None,
    show_dir: str | Path | None = None,
    show_format: str = "svg",
    decoder: Mapping[str, Any] | None = None,
    on_fault: Callable[[str], None] | None = None,
    **options: Any,
) -> list[Segmentation]:
    """Every occurrence of each step in each video, and the steps that it lacks.

    ``videos`` are files or folders. With ``data_root`` they are names of its clips, by default those of ``split``.
    ``steps`` is a list, or a file of steps or of labels. ``decoder`` has options of ``Segmenter``, and ``options`` are
    ``NLQInferencer``'s. A video that cannot be read raises, or is reported to ``on_fault`` and skipped.
    """
    paths = [videos] if isinstance(videos, str | os.PathLike) else list(videos)
    if data_root is None and (split or not paths):
        raise InputError("give videos or folders, or else --data-root with a --split")
    if paths and split:
        raise InputError("give the names of clips or a --split, not both")
    steps_file = Path(steps) if isinstance(steps, str | os.PathLike) else None
    texts, labels = read_steps(steps_file) if steps_file else (list(steps), [])  # type: ignore[arg-type]
    texts, segmenter = checked_steps(texts), Segmenter(**(decoder or {}))
    _check_outputs(out, summary, [steps_file])
    if show_dir:
        check_show_dir(show_dir, show_format)

    inferencer = checkpoint if isinstance(checkpoint, NLQInferencer) else None
    inferencer = inferencer or NLQInferencer(checkpoint=checkpoint, **options)  # type: ignore[arg-type]
    if data_root is not None and not paths:
        labels_file, labels = inferencer.split(data_root, split or "val")
        paths = list(dict.fromkeys(query.clip_uid for query in labels))
        _check_outputs(out, summary, [labels_file])
    segmentations = inferencer.segment(paths, texts, data_root=data_root, segmenter=segmenter, on_fault=on_fault)

    if out:
        is_linked = Path(out).suffix.lower() != ".csv"
        written = write_segments(Path(out), segmentations, _media(segmentations) if is_linked else {})
        logger.info("Wrote the segments to %s", written)
    if summary:
        rows = [row for found in segmentations for row in found.rows()]
        replace_with_backup(Path(summary), summary_csv(rows, texts).encode())
        logger.info("Wrote the summary to %s", summary)
    if show_dir:
        _write_figures(Path(show_dir), show_format, segmentations, texts, labels)
    return segmentations


def _check_outputs(out: str | Path | None, summary: str | Path | None, inputs: Sequence[Path | None]) -> None:
    if out:
        check_segments_path(Path(out))
    if summary and Path(summary).suffix.lower() != ".csv":
        raise InputError(f"{summary}: a summary's name must end in .csv")
    if out and summary and Path(out).resolve() == Path(summary).resolve():
        raise InputError(f"{out}: is given for both the segments and the summary; name two files")
    for path in filter(None, (out, summary)):
        refuse_overwrite(path, inputs)
        require_writable(path, folder=False)


def _media(segmentations: Sequence[Segmentation]) -> dict[str, Media]:
    media = {}
    for found in segmentations:
        if found.path:
            with suppress(InputError), open_video(found.path, max_side=1) as video:
                media[found.video] = Media(found.path, video.rate)
    return media


def _write_figures(
    folder: Path, suffix: str, segmentations: Sequence[Segmentation], steps: Sequence[str], labels: Sequence[Query]
) -> None:
    from ..report.segments import write_segments_figure  # matplotlib is slow to import

    videos = {clip_uid: video for video, clip_uid in ids_among([one.video for one in segmentations], {}).items()}
    rows: dict[str, list[Row]] = {}
    for row in label_rows(query for query in labels if query.is_labelled and query.clip_uid in videos):
        rows.setdefault(videos[row[0]], []).append(row)
    for page, first in enumerate(range(0, len(segmentations), _VIDEOS_IN_A_FIGURE), 1):
        path = folder / (f"segments.{suffix}" if page == 1 else f"segments-{page}.{suffix}")
        write_segments_figure(path, segmentations[first : first + _VIDEOS_IN_A_FIGURE], steps, rows)
        logger.info("Drew %s", path)
