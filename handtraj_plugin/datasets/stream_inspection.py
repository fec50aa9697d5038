"""Whether each stream's files are sound, and lie within their clip's time."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..fileio.data_root import PARTS, stream_file
from ..fileio.hands import read_times
from ..fileio.video_sources import fits
from ..structures import Query, TimeGrid
from ..video.origin import Origin, stale_reason
from .findings import Budget, Findings
from .nlq_dataset import NLQDataset
from .transforms import GazePoint, ObjectFeatures

_SLOWEST_GAZE_SEC = 2  # between samples; milliseconds taken for seconds are further apart, up to 500 Hz


def _times_problem(path: Path, times: np.ndarray, start_sec: float, grid: TimeGrid, *, own: bool) -> str | None:
    """``own`` times belong to this clip alone; others are a whole video's, of which the clip may be a small part."""
    first, last, end_sec = times[0], times[-1], start_sec + grid.duration_sec
    shared_sec = min(last, end_sec) - max(first, start_sec)
    is_long = last > 1.5 * end_sec + 5 and (own or np.median(np.diff(times, prepend=first)[-99:]) >= _SLOWEST_GAZE_SEC)
    is_shifted = own and shared_sec + grid.step_sec < min(last - first, grid.duration_sec) / 2
    if not (is_long or is_shifted or shared_sec < -grid.step_sec):
        return None
    in_ms = last - first > 100 * grid.duration_sec
    return (
        f"{path}: times reach {last:,.1f} s from {first:,.1f} s, but the clip runs from {start_sec:,.1f} to"
        f" {end_sec:,.1f} s. {'Are they milliseconds?' if in_ms else 'Are they on another clock?'} They must be seconds"
        f" from the start of the {'clip' if own else 'video'}"
    )


def _inspect_times(
    dataset: NLQDataset,
    findings: Findings,
    path: Path,
    times: np.ndarray,
    grid: TimeGrid,
    start_sec: float = 0.0,
    *,
    own: bool = True,
) -> None:
    if not (len(times) and grid.num_steps):
        return
    if problem := _times_problem(path, times, start_sec, grid, own=own):
        findings.misfit(problem, allowed=dataset.allow_misfit)
    elif times[-1] - start_sec < grid.duration_sec / 2:
        findings.notes.append(
            f"{path}: times end at {times[-1] - start_sec:.1f} in a clip of {grid.duration_sec:.1f} s"
        )
    elif times[0] - start_sec > grid.duration_sec / 2:
        findings.notes.append(
            f"{path}: times begin at {times[0] - start_sec:.1f} in a clip of {grid.duration_sec:.1f} s"
        )


def _extent(grid: TimeGrid, start_sec: float = 0.0) -> str:
    return f"the clip runs from {start_sec:,.1f} to {start_sec + grid.duration_sec:,.1f} s" if grid.num_steps else ""


def inspect_origin(path: Path, findings: Findings) -> None:
    """What an extracted file says of its video."""
    if reason := stale_reason(path):
        findings.faults.append(f"{path}: {reason}")
    elif (origin := Origin.in_file(path)) and origin.damage:
        findings.notes.append(f"{path}: its video is {origin.damage}")


def inspect_hands(
    dataset: NLQDataset,
    clips: Mapping[str, Sequence[Query]],
    grids: Mapping[str, TimeGrid],
    findings: Findings,
    budget: Budget,
) -> str:
    """Returns how often hands are detected, in words."""
    overall, in_answers = [], []
    for clip, grid in grids.items():
        if not (path := dataset.root.hands_path(clip)).exists():
            continue
        inspect_origin(path, findings)
        with findings.catching(_extent(grid)):
            track = dataset.root.read_hands(clip) if budget else None
            _inspect_times(dataset, findings, path, track.times if track else read_times(path), grid)
            if track:
                budget.spend(track.landmarks.nbytes)
                overall.append(seen := track.steps_seen(grid))
                spans = np.rint(grid.to_steps(np.array([q.span_sec for q in clips[clip] if q.span_sec]))).astype(int)
                in_answers += [seen[start : end + 1] for start, end in spans]
    rates = [
        (np.concatenate([[], *parts]), where) for parts, where in ((overall, "overall"), (in_answers, "inside answers"))
    ]
    found = [f"{seen.mean():.1%} of steps {where}" for seen, where in rates if len(seen)]
    return f"; hands detected in {' and '.join(found)}" if found else ""


def inspect_gaze(
    dataset: NLQDataset, clips: Mapping[str, Sequence[Query]], grids: Mapping[str, TimeGrid], findings: Findings
) -> None:
    for clip, grid in grids.items():
        query = clips[clip][0]
        if (path := GazePoint.path(dataset.folders["gaze"], query)).exists():
            with findings.catching(extent := _extent(grid, query.video_start_sec)):
                times, values = GazePoint.read(path)
                if not len(times):
                    raise InputError(f"{path}: has no rows, so it covers no time" + (extent and f", but {extent}"))
                if not values[:, 2].any():
                    findings.notes.append(f"{path}: has no reading in any row")
                _inspect_times(dataset, findings, path, times, grid, query.video_start_sec, own=False)


def inspect_objects(
    dataset: NLQDataset,
    reader: ObjectFeatures,
    grids: Mapping[str, TimeGrid],
    findings: Findings,
    widths: dict[str, int],
    budget: Budget,
) -> None:
    for clip, grid in grids.items():
        if not (budget and (path := stream_file(dataset.folders["objects"], f"{clip}.npz")).exists()):
            continue
        with findings.catching(_extent(grid)):
            track = reader.read(path.parent, clip)
            budget.spend(track.vectors.nbytes)
            if (width := track.vectors.shape[1]) != widths.setdefault("objects", reader.width(path.parent)):
                raise InputError(f"{path}: has a width of {width}, where other objects are {widths['objects']} wide")
            if track.times is not None:
                _inspect_times(dataset, findings, path, track.times, grid)
            elif grid.num_steps and (rows := len(track.entries)) and not fits(rows, grid.num_steps):
                covers = f"{path}: {rows:,} rows, one a step, run from 0.0 to {rows * grid.step_sec:,.1f} s"
                findings.misfit(f"{covers}, but {_extent(grid)}; add their times", allowed=dataset.allow_misfit)


def try_own_streams(dataset: NLQDataset, streams: Sequence[str], findings: Findings, budget: Budget) -> None:
    """Only the transform of a user's stream knows its files, so run the pipeline on each clip."""
    empty: dict[str, list[str]] = {}
    for clip, indices in dataset.by_clip(range(len(dataset))).items():
        if not budget:
            break
        try:
            results = dataset[indices[0]]
        except (InputError, OSError) as error:
            findings.faults.append(f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else str(error))
            continue
        budget.spend(results["video"].nbytes)
        for name in streams:
            if not np.any(np.asarray(results.get(f"{name}_mask", True))):
                empty.setdefault(name, []).append(clip)
    findings.notes += [
        f"{dataset.ann_file}: the stream '{name}' has nothing within {len(found):,} clips' time, such as '{found[0]}'"
        for name, found in empty.items()
    ]


def inspect_own_parts(dataset: NLQDataset, findings: Findings) -> None:
    """A misspelt key of ``data_prefix`` beside a user's transform: it is like one of ours, and nothing misses it."""
    for part in dataset.root.data_prefix:
        if part in PARTS or not get_close_matches(part, PARTS, cutoff=0.8):
            continue
        inputs = dataset.inputs([0])
        del inputs[f"{part}_dir"]
        try:
            without = dataset.pipeline(inputs)
        except Exception:  # the user's code does need it
            continue
        if set(without) | {f"{part}_dir"} >= set(whole := dataset[0]) and (
            np.shape(without["video"])[1:] == np.shape(whole["video"])[1:]
        ):
            findings.faults.append(dataset.unknown_part(part))
