"""Everything that is wrong with a dataset's files, found in one pass."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from ..errors import InputError
from ..fileio.features import FeatureStore
from ..fileio.hands import read_hands
from ..structures import Query, TimeGrid
from .nlq_dataset import NLQDataset
from .transforms import GazePoint, HandLandmark

_T = TypeVar("_T")
_SLACK_STEPS, _SLACK_SHARE = 4, 0.02  # how far features may end from the annotated duration


@dataclass
class Findings:
    """``faults`` break a run or falsify its figures; ``notes`` don't. Each begins with a file's name."""

    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    summaries: list[str] = field(default_factory=list)

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.faults.append(str(error))


def _clips(dataset: NLQDataset) -> dict[str, list[Query]]:
    return {clip: [dataset.queries[i] for i in group] for clip, group in dataset.by_clip(range(len(dataset))).items()}


def _reader(dataset: NLQDataset, kind: type[_T]) -> _T | None:
    return next((step for step in dataset.pipeline.transforms if isinstance(step, kind)), None)


def find_missing(dataset: NLQDataset, findings: Findings) -> None:
    """The quick check: which files are absent. Nothing is read."""
    videos = {query.clip_uid: query.video_uid for query in dataset.queries}

    def report(place: object, what: str, needed: Sequence[str], present: set[str], into: list[str]) -> None:
        missing = [key for key in needed if key not in present]
        if missing and all(videos.get(key) in present for key in missing):
            into.append(f"{place}: is keyed by video_uid, but must be by clip_uid: cut each video's {what} into clips")
        elif len(missing) == len(needed) > 1:
            into.append(
                f"{place}: has no {what} for any of {dataset.ann_file.name}'s {len(needed):,}, such as '{missing[0]}'"
            )
        else:
            into += [f"{place}: has no {what} for '{key}'" for key in missing]

    for store, needed in (dataset.video, list(videos)), (dataset.text, [query.uid for query in dataset.queries]):
        with findings.catching():
            report(store.path, f"{store.part} features", needed, store.keys(), findings.faults)
    if reader := _reader(dataset, HandLandmark):
        folder, into = dataset.folders["hands"], findings.notes if reader.allow_missing else findings.faults
        report(folder, "hands", list(videos), {path.stem for path in folder.glob("*.npz")}, into)
    if gaze := _reader(dataset, GazePoint):
        folder, names = dataset.folders["gaze"], [video or clip for clip, video in videos.items()]
        if absent := [name for name in names if not (folder / f"{name}.csv").exists()]:
            into = findings.notes if gaze.allow_missing and absent != names else findings.faults
            into.append(f"{folder}: has no gaze for {len(absent):,} of {len(names):,} clips, such as {absent[0]}.csv")


def inspect_answers(dataset: NLQDataset, findings: Findings) -> None:
    spans = [(query, *query.span_sec) for query in dataset.queries if query.span_sec]
    empty = [query for query, start, end in spans if start == end]
    if dataset.ann_file.suffix.lower() not in (".json", ".jsonl"):  # Ego4D's own files have such answers
        findings.faults += [
            f"{dataset.ann_file}: the answer to '{query.text}' is empty: it ends where it starts" for query in empty
        ]
        empty = []
    findings.faults += [
        f"{dataset.ann_file}: {query.uid} starts at {start:g} s, after its clip's {query.duration_sec:g} s"
        "; use clip times"
        for query, start, _ in spans
        if query.duration_sec and start >= query.duration_sec
    ]
    late = [query for query, _, end in spans if end > (query.duration_sec or end)]
    for queries, what in (empty, "are empty, and can never be found"), (late, "end after their clip"):
        if queries:
            findings.notes.append(f"{dataset.ann_file}: {len(queries):,} answers {what}, such as {queries[0].uid}")


def inspect_files(dataset: NLQDataset, findings: Findings, widths: dict[str, int]) -> None:
    """Read every file that is there. ``widths`` holds each part's usual width, and is filled in if empty."""
    clips = _clips(dataset)
    shapes = _shapes(dataset.video, list(clips), findings)
    expected_rows = {clip: (queries[0].duration_sec or 0) / dataset.step_sec for clip, queries in clips.items()}
    for clip, (rows, width) in list(shapes.items()):
        if expected_rows[clip] and _fits(width, expected_rows[clip]) and not _fits(rows, expected_rows[clip]):
            findings.faults.append(
                f"{dataset.video.where(clip)}: looks transposed: {(rows, width)} must be (steps, width)"
            )
            del shapes[clip]
    shapes = _of_usual_width(dataset.video, shapes, findings, widths)
    _of_usual_width(dataset.text, _shapes(dataset.text, [q.uid for q in dataset.queries], findings), findings, widths)
    for clip, (rows, _) in shapes.items():
        if problem := length_problem(dataset, clips[clip], rows):
            findings.faults.append(problem)
    summary = f"{dataset.ann_file}: {len(dataset):,} queries in {len(clips):,} clips"
    if _reader(dataset, HandLandmark):
        grids = {
            clip: TimeGrid(shapes[clip][0] if clip in shapes else round(expected_rows[clip]), dataset.step_sec)
            for clip in clips
        }
        summary += _inspect_hands(dataset, clips, grids, findings)
    findings.summaries.append(summary)


def length_problem(dataset: NLQDataset, queries: Sequence[Query], rows: int) -> str | None:
    """Why a clip's number of rows does not fit its annotations, if it does not."""
    where, duration_sec, step_sec = dataset.video.where(queries[0].clip_uid), queries[0].duration_sec, dataset.step_sec
    covers = f"{where}: {rows:,} rows of {step_sec:.4g} s cover {rows * step_sec:.1f} s"
    if duration_sec and not _fits(rows, duration_sec / step_sec):
        return f"{covers}, but the clip lasts {duration_sec:.1f} s; a step of {duration_sec / rows:.4g} s would fit"
    last_start_sec = max(query.span_sec[0] if query.span_sec else 0 for query in queries)
    if not duration_sec and last_start_sec > rows * step_sec:
        return f"{covers}, but an answer starts at {last_start_sec:g} s"
    return None


def _fits(rows: int, expected: float) -> bool:
    return abs(rows - expected) <= _SLACK_STEPS + _SLACK_SHARE * expected


def _shapes(store: FeatureStore, keys: Sequence[str], findings: Findings) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    with findings.catching():
        for key in sorted(store.keys().intersection(keys)):
            with findings.catching():
                shapes[key] = store.read(key).shape
    return shapes


def _of_usual_width(
    store: FeatureStore, shapes: dict[str, tuple[int, ...]], findings: Findings, widths: dict[str, int]
) -> dict[str, tuple[int, ...]]:
    if not shapes:
        return shapes
    usual = widths.setdefault(store.part, Counter(width for _, width in shapes.values()).most_common(1)[0][0])
    for key, (rows, width) in shapes.items():
        if width != usual:
            cause = f"looks transposed: it is {(rows, width)}" if rows == usual else f"has a width of {width}"
            findings.faults.append(f"{store.where(key)}: {cause}, where other {store.part} features are {usual} wide")
    return {key: shape for key, shape in shapes.items() if shape[1] == usual}


def _inspect_hands(
    dataset: NLQDataset, clips: dict[str, list[Query]], grids: dict[str, TimeGrid], findings: Findings
) -> str:
    overall, in_answers = [], []
    for clip, grid in grids.items():
        if not (path := dataset.folders["hands"] / f"{clip}.npz").exists():
            continue
        with findings.catching():
            track = read_hands(path)
            if grid.num_steps and len(track.times) and track.times[-1] > 1.5 * grid.duration_sec + 5:
                raise InputError(
                    f"{path}: times reach {track.times[-1]:,.1f} in a clip of {grid.duration_sec:.1f} s;"
                    " they must be clip seconds"
                )
            if len(track.times) and track.times[-1] < grid.duration_sec / 2:
                findings.notes.append(
                    f"{path}: times end at {track.times[-1]:.1f} in a clip of {grid.duration_sec:.1f} s"
                )
            overall.append(seen := track.steps_seen(grid))
            for start, end in (
                np.rint(grid.to_steps(np.array(q.span_sec))).astype(int) for q in clips[clip] if q.span_sec
            ):
                in_answers.append(seen[start : end + 1])
    rates = [
        (np.concatenate([[], *parts]), where) for parts, where in ((overall, "overall"), (in_answers, "inside answers"))
    ]
    found = [f"{seen.mean():.1%} of steps {where}" for seen, where in rates if len(seen)]
    return f"; hands detected in {' and '.join(found)}" if found else ""
