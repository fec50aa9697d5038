"""Segments as a file to correct: our CSV, ELAN's documents or a project of BORIS's, by the suffix."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ...errors import InputError
from ...structures.segments import Segmentation
from ..arrays import reading
from ..clip_ids import VIDEO_SUFFIXES
from ..overwrite import replace_with_backup
from . import boris_project, eaf
from .boris_project import Media
from .label_files import labels_csv

SUFFIXES = (".csv", eaf.SUFFIX, boris_project.SUFFIX)


def check_segments_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: the name must end in .csv, in .eaf for ELAN, or in .boris for BORIS")


def write_segments(path: Path, segmentations: Sequence[Segmentation], media: Mapping[str, Media]) -> Path:
    """``media`` are the videos' files, where those are known. Returns the file or the folder that was written.

    An ELAN document is about one video, so for several, ``found.eaf`` stands for a folder ``found``.
    """
    check_segments_path(path)
    media = {found.video: media.get(found.video) or _beside(path, found.video) for found in segmentations}
    with reading(f"{path}: not written"):
        if path.suffix.lower() == boris_project.SUFFIX:
            texts = {path: boris_project.project_text(segmentations, media)}
        elif path.suffix.lower() == eaf.SUFFIX:
            files = _document_paths(path, [found.video for found in segmentations])
            texts = {
                file: eaf.document_text(found, media[found.video].path, file)
                for file, found in zip(files, segmentations, strict=True)
            }
        else:
            rows = [row for found in segmentations for row in found.rows()]
            confidences = [value for found in segmentations for value in found.confidences()]
            texts = {path: labels_csv(path, rows, confidences=confidences)}
    for file, text in texts.items():
        replace_with_backup(file, text.encode())
    return path if path in texts else path.with_suffix("")


def _beside(path: Path, video: str) -> Media:
    """For a video whose file is not known. The link keeps its name, and the tools ask where it is."""
    return Media(path.parent / (video if Path(video).suffix.lower() in VIDEO_SUFFIXES else f"{video}.mp4"), 0.0)


def _document_paths(path: Path, videos: Sequence[str]) -> list[Path]:
    """Each is named after its video, and keeps that one's suffix only beside a namesake."""
    if len(videos) == 1:
        return [path]
    stems = [video.rpartition(".")[0] if Path(video).suffix.lower() in VIDEO_SUFFIXES else video for video in videos]
    folded = [stem.casefold() for stem in stems]
    names = [stem if folded.count(stem.casefold()) == 1 else video for stem, video in zip(stems, videos, strict=True)]
    return [path.with_suffix("") / f"{name}{eaf.SUFFIX}" for name in names]
