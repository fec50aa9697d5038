"""Everything that is wrong with a dataset's files, found in one pass."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from ..fileio.benchmark_registry import benchmark_of
from ..fileio.data_root import stream_file
from ..fileio.features import FeatureStore
from ..fileio.video_sources import VideoSource, fits
from ..structures import Query, TimeGrid
from .findings import Budget, Findings
from .nlq_dataset import NLQDataset
from .stream_inspection import inspect_gaze, inspect_hands, inspect_objects, inspect_origin
from .transforms import GazePoint, HandLandmark, ObjectFeatures
from .video_length import unfitting_length_sec

_SKIP_FLAWED = "To train without flawed answers, and to score them as misses, set dataset.skip_flawed=True"
_GROUPS = "Goal-Step's grp- videos need its goalstep_video_groups.tsv in annotations/, and the features of each part"
_SLICE = (
    "To slice whole videos, state the time of their first row: dataset.data_prefix.video.offset_sec=0.533 for Ego4D's"
    " SlowFast and Omnivore features, 0 for those of `handtraj extract`"
)


def _clips(dataset: NLQDataset) -> dict[str, list[Query]]:
    return {clip: [dataset.queries[i] for i in group] for clip, group in dataset.by_clip(range(len(dataset))).items()}


def find_missing(dataset: NLQDataset, findings: Findings) -> None:
    """Which files are absent. Nothing is read."""
    clips = {query.clip_uid: query for query in dataset.queries}

    def report(
        place: Path, what: str, needed: Sequence[str], has: Callable[[str], bool], into: list[str], remedy: str = ""
    ) -> None:
        missing = [key for key in needed if not has(key)]
        if missing and all(key in clips and (video := clips[key].video_uid) and has(video) for key in missing):
            remedy = remedy or f"It must be by clip_uid: cut each video's {what} into clips"
            into.append(f"{place}: is keyed by video_uid. {remedy}")
        elif len(missing) == len(needed) > 1:
            into.append(
                f"{place}: has no {what} for any of {dataset.ann_file.name}'s {len(needed):,}, such as '{missing[0]}'"
            )
        else:
            into += [f"{place}: has no {what} for '{key}'" for key in missing]

    def report_stream(part: str, allow_missing: bool) -> None:
        def has(key: str) -> bool:
            return stream_file(dataset.folders[part], f"{key}.npz").exists()

        is_allowed = allow_missing and (part == "hands" or any(map(has, clips)))
        report(dataset.folders[part], part, list(clips), has, findings.notes if is_allowed else findings.faults)

    for source in dataset.joined.sources:
        with findings.catching():
            keys = list(dict.fromkeys(map(source.key, clips.values())))
            report(source.store.path, "video features", keys, source.store.__contains__, findings.faults, _SLICE)
            if any(key.startswith("grp-") and key not in source.store for key in keys):
                findings.remedies.add(_GROUPS)
    with findings.catching():
        keys = [query.uid for query in dataset.queries]
        report(dataset.text.path, "text features", keys, dataset.text.__contains__, findings.faults)
        if dataset.text.meta.kind and not all(key in dataset.text for key in keys):
            findings.remedies.add("After adding or rewording questions, run `handtraj extract text` again")
    if reader := dataset.transform_of(HandLandmark):
        report_stream("hands", reader.allow_missing)
    if objects := dataset.transform_of(ObjectFeatures):
        report_stream("objects", objects.allow_missing)
    if gaze := dataset.transform_of(GazePoint):
        paths = [gaze.path(folder := dataset.folders["gaze"], query) for query in clips.values()]
        if absent := [path.name for path in paths if not path.exists()]:
            into = findings.notes if gaze.allow_missing and len(absent) < len(paths) else findings.faults
            into.append(f"{folder}: has no gaze for {len(absent):,} of {len(paths):,} clips, such as {absent[0]}")


def inspect_answers(dataset: NLQDataset, findings: Findings, *, only_scored: bool = False) -> None:
    """Where answers are ``only_scored``, a flawed one is a miss and no fault."""

    def note(queries: Sequence[Query], what: str) -> None:
        if queries:
            findings.notes.append(f"{dataset.ann_file}: {len(queries):,} answers {what}, such as {queries[0].uid}")

    flaws = {query: flaw for query in dataset.queries if (flaw := dataset.flaw(query))}
    note(dataset.skipped, "are flawed, and skipped in training")
    if dataset.skip_flawed or only_scored:
        beyond = [query for query in dataset.queries if dataset.skip_flawed and dataset.starts_past_features(query)]
        note(list(dict.fromkeys([*flaws, *beyond])), "are flawed, and count as misses")
    elif flaws:
        findings.remedies.add(_SKIP_FLAWED)
        for query, flaw in flaws.items():
            name = f"the answer to '{query.text}'" if flaw.startswith("is empty") else query.uid
            findings.faults.append(f"{dataset.ann_file}: {name} {flaw}{'; use clip times' * flaw.startswith('starts')}")
    spans = [(query, *query.span_sec) for query in dataset.queries if query.span_sec and query not in flaws]
    note([query for query, start, end in spans if start == end], "are empty, and can never be found")
    note([query for query, _, end in spans if end > (query.duration_sec or end)], "end after their clip")


def inspect_files(
    dataset: NLQDataset, findings: Findings, widths: dict[str, int], *, max_bytes: float = math.inf
) -> None:
    """Read every file that is there. ``widths`` holds each part's usual width, and is filled in if empty.

    Past ``max_bytes`` of a part, only the shapes of video features and the times of hands are read.
    """
    clips = _clips(dataset)
    sound = set(clips)
    for number, source in enumerate(dataset.joined.sources):
        sound &= _inspect_source(source, f"video{number or ''}", clips, findings, widths, Budget(max_bytes))
    _inspect_text(dataset, findings, widths, Budget(max_bytes))
    grids, late = {}, []
    for clip, queries in clips.items():
        grids[clip] = TimeGrid(round((queries[0].duration_sec or 0) / dataset.step_sec), dataset.step_sec)
        if clip not in sound:
            continue
        with findings.catching():
            grid = TimeGrid(dataset.joined.steps(queries[0]), dataset.step_sec)
            findings.misfit(problem := length_problem(dataset, queries, grid.num_steps), allowed=dataset.allow_misfit)
            if not (problem and queries[0].duration_sec):
                grids[clip] = grid
            if not (problem or queries[0].duration_sec):
                late += [q for q in queries if q.span_sec and q.span_sec[1] > grid.duration_sec + grid.step_sec / 2]
    if late:
        example = (
            f"such as '{late[0].text}' in {late[0].clip_uid}, which lasts {grids[late[0].clip_uid].duration_sec:.1f} s"
        )
        findings.notes.append(f"{dataset.ann_file}: {len(late):,} answers end after their clip, {example}")
    summary = f"{dataset.ann_file}: {len(dataset):,} queries in {len(clips):,} clips"
    if dataset.transform_of(HandLandmark):
        summary += inspect_hands(dataset, clips, grids, findings, Budget(max_bytes))
    if dataset.transform_of(GazePoint):
        inspect_gaze(dataset, clips, grids, findings)
    if reader := dataset.transform_of(ObjectFeatures):
        inspect_objects(dataset, reader, grids, findings, widths, Budget(max_bytes))
    findings.summaries.append(summary)


def length_problem(dataset: NLQDataset, queries: Sequence[Query], rows: int) -> str | None:
    """Why a clip's number of rows does not fit its annotations, if it does not."""
    where, duration_sec, step_sec = dataset.video.where(queries[0].clip_uid), queries[0].duration_sec, dataset.step_sec
    covers = f"{where}: {rows:,} rows of {step_sec:.4g} s cover {rows * step_sec:.1f} s"
    if duration_sec and not _covers(rows, step_sec, queries[0]):
        return f"{covers}, but the clip lasts {duration_sec:.1f} s; a step of {duration_sec / rows:.4g} s would fit"
    if not duration_sec and (length_sec := unfitting_length_sec(dataset.root, queries[0].clip_uid, rows, step_sec)):
        return f"{covers}, but its video lasts {length_sec:.1f} s; a step of {length_sec / rows:.4g} s would fit"
    last_start_sec = max(query.span_sec[0] if query.span_sec else 0 for query in queries)
    if not duration_sec and not dataset.skip_flawed and last_start_sec > (rows + 1) * step_sec:
        return f"{covers}, but an answer starts at {last_start_sec:g} s"
    return None


def _covers(rows: int, step_sec: float, clip: Query) -> bool:
    expected = (clip.duration_sec or 0) / step_sec
    return fits(rows, expected) or (benchmark_of(clip).open_ended and rows > expected)


def _inspect_source(
    source: VideoSource,
    name: str,
    clips: dict[str, list[Query]],
    findings: Findings,
    widths: dict[str, int],
    budget: Budget,
) -> set[str]:
    """Returns the clips for which the source has sound features."""
    store, keys, shapes = source.store, {}, {}
    with findings.catching():
        keys = {clip: key for clip, queries in clips.items() if (key := source.key(queries[0])) in store}
    for key in sorted(set(keys.values())):
        with findings.catching():
            if budget:
                budget.spend(store.read(key).nbytes)
            rows, width = store.shape(key)
            expected = (clips[key][0].duration_sec or 0) / source.step_sec if key in clips else 0
            if expected and fits(width, expected) and not _covers(rows, source.step_sec, clips[key][0]):
                findings.faults.append(f"{store.where(key)}: looks transposed: {(rows, width)} must be (steps, width)")
            else:
                shapes[key] = rows, width
            if store.where(key).endswith(".npz"):
                inspect_origin(Path(store.where(key)), findings)
    usual = _of_usual_width(store, name, shapes, findings, widths)
    return {clip for clip, key in keys.items() if key in usual}


def _inspect_text(dataset: NLQDataset, findings: Findings, widths: dict[str, int], budget: Budget) -> None:
    store, shapes, queries, kind = dataset.text, {}, [], None
    with findings.catching():
        queries, kind = [query for query in dataset.queries if query.uid in store], store.meta.kind
    for query in takewhile(lambda _: budget, queries):
        with findings.catching():
            budget.spend(store.read(query.uid).nbytes)
            shapes[query.uid] = store.shape(query.uid)
            if dataset.shares_space:
                store.embedding(query.uid)
    for query in queries if kind else ():
        with findings.catching():
            if (question := store.question(query.uid)) not in (None, query.text):
                findings.faults.append(
                    f"{store.where(query.uid)}: is stale: it was made from '{question}'; run `handtraj extract text`"
                )
    _of_usual_width(store, "text", shapes, findings, widths)


def _of_usual_width(
    store: FeatureStore, name: str, shapes: Mapping[str, tuple[int, int]], findings: Findings, widths: dict[str, int]
) -> set[str]:
    if not shapes:
        return set()
    usual = widths.setdefault(name, Counter(width for _, width in shapes.values()).most_common(1)[0][0])
    for key, (rows, width) in shapes.items():
        if width != usual:
            cause = f"looks transposed: it is {(rows, width)}" if rows == usual else f"has a width of {width}"
            findings.faults.append(f"{store.where(key)}: {cause}, where other {store.part} features are {usual} wide")
    return {key for key, shape in shapes.items() if shape[1] == usual}
