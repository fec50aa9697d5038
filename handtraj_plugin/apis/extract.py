"""Filling a data root from raw videos and annotations. A rerun does only what is missing or has changed."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache as once
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from ..errors import InputError, require
from ..extractors.annotated import Target, annotated_clips, root_queries, whole_clips
from ..extractors.cache import VideoCache
from ..extractors.defaults import DEFAULT_HAND_METHOD, DEFAULT_PER_STEP, DEFAULT_STEP_SEC
from ..extractors.entries import Entries
from ..extractors.hands import HandDetector, require_hand_finder
from ..extractors.naming import is_replaced
from ..extractors.provenance import claim, is_finished, provenance, stored_method
from ..extractors.ranks import cores, own_share, wait_for_other_ranks
from ..extractors.scan import check_step, scan_video
from ..extractors.texts import store_questions
from ..extractors.workers import run_jobs
from ..fileio.annotations import read_annotations
from ..fileio.data_root import SPLITS, DataRoot, stream_file
from ..fileio.features import FeatureStore
from ..fileio.folders import video_cache_dir
from ..fileio.hands import stored_hand_method, write_hands
from ..fileio.overwrite import require_writable
from ..structures import TimeGrid
from ..video.finding import list_videos, video_stem
from ..video.origin import Origin, fingerprint
from ..video.reader import open_video

if TYPE_CHECKING:
    from ..extractors.encoders import FrozenEncoder

logger = logging.getLogger(__name__)

Outcomes = Iterator[tuple[Path, str | InputError]]
_HAND_WORKER_LIFETIME = 20  # videos; MediaPipe does not give back all of a landmarker's memory
_ENCODER_WORKER_LIFETIME = 500
_HAND_COST = (0.17, 0.3)  # seconds of one core for a second of video, with the default settings


def extract_hands(
    videos: Iterable[str | Path],
    data_root: str | Path | DataRoot,
    detector: HandDetector | None = None,
    *,
    step_sec: float = DEFAULT_STEP_SEC,
    workers: int | None = None,
    cache: bool = True,
    splits: Iterable[str] = (),
    keep_labels: bool = False,
) -> Outcomes:
    """Write ``hands/<name>.npz`` for each video. Yields each that it works on, with a summary or the failure.

    With ``cache``, what ``ask`` or ``index`` has found is not looked for again, and the other way round.
    A full video of Ego4D's gives the clips that the annotations place in it. ``splits`` keeps to those splits' clips.
    A labelled clip whose video has changed is refused, unless ``keep_labels`` says that its labels still hold.
    """
    found, root = _prepare(videos, step_sec, workers), _root(data_root)
    method = hand_method(root, detector.method if detector else None)
    detector = detector or HandDetector(method=method)
    if method != DEFAULT_HAND_METHOD:
        logger.info("Using the %s method. In a new folder, the %s one finds more hands", method, DEFAULT_HAND_METHOD)
    settings = {"step_sec": step_sec, **detector.settings}
    shared = VideoCache(Entries(video_cache_dir() if cache else None), None, step_sec)
    job = _Job(root.folder("hands"), annotated_clips(found, root, splits), settings, shared, detector)
    yield from _run(job, root, workers or cores(), _HAND_WORKER_LIFETIME, keep_labels)


def hand_method(data_root: str | Path | DataRoot, asked: str | None = None) -> str:
    """The method for a data root's hands. Models tell the two apart, so a root keeps to that of its first hands."""
    folder = _root(data_root).folder("hands")
    held = stored_hand_method(folder)
    if asked and held and asked != held:
        raise InputError(
            f"{folder}: holds hands found by the {held} method, and {asked} ones would not match them."
            " Leave out --method, use another --data-root, or move that folder away"
        )
    require_hand_finder(method := asked or held or DEFAULT_HAND_METHOD)
    return method


def extract_video(
    videos: Iterable[str | Path],
    data_root: str | Path | DataRoot,
    encoder: "FrozenEncoder",
    *,
    step_sec: float = DEFAULT_STEP_SEC,
    workers: int | None = None,
    cache: bool = True,
    method: str | None = None,
    keep_labels: bool = False,
) -> Outcomes:
    """Write ``video/<name>.npz`` for each video, as ``extract_hands`` does hands.

    ``method`` is by default that of the folder's features, or else the first of ``encoder.methods``.
    """
    found, workers = _prepare(videos, step_sec, workers), workers or 1
    store = FeatureStore((root := _root(data_root)).folder("video"))
    held = stored_method(store)
    method = encoder.choose_method(method or (held if held in encoder.methods else None))
    claim(store, encoder.kind, step_sec, method)
    shared = VideoCache(Entries(video_cache_dir() if cache else None), encoder, step_sec, method)
    settings = {"step_sec": step_sec, **encoder.step_settings(method, step_sec)}
    job = _Job(store.path, whole_clips(found, root), settings, shared, threads=cores() // workers)
    yield from _run(job, root, workers, _ENCODER_WORKER_LIFETIME, keep_labels)


def extract_text(data_root: str | Path | DataRoot, encoder: "FrozenEncoder") -> int:
    """Write ``text/<uid>.npz`` for the questions of every split. Returns how many were new or had changed."""
    root = _root(data_root)
    texts: dict[str, str] = {}
    for path in map(root.annotations, list(filter(root.has_split, SPLITS)) or ["train"]):
        for query in read_annotations(path):
            if texts.setdefault(query.uid, query.text) != query.text:
                raise InputError(f"{path}: the id '{query.uid}' belongs to a different question in another split")
    if (kind := root.video.meta.kind) not in (None, encoder.kind):
        logger.info("The frames are of '%s', another encoder: fine for training, but there is no untrained score", kind)
    return store_questions(FeatureStore(root.folder("text"), "text"), texts, encoder)


def _root(data_root: str | Path | DataRoot) -> DataRoot:
    return data_root if isinstance(data_root, DataRoot) else DataRoot(data_root)


def _prepare(videos: Iterable[str | Path], step_sec: float, workers: int | None) -> list[Path]:
    check_step(step_sec)
    if workers is not None and workers < 1:
        raise InputError(f"there must be at least one worker, not {workers}")
    require("av", "video")
    return sorted(list_videos(videos), key=lambda video: video.stem.casefold())


@dataclass(frozen=True)
class _Job:
    """Writes a video's hands if there is a ``detector``, and else its features."""

    folder: Path
    targets: dict[Path, list[Target]]
    settings: dict[str, Any]
    cache: VideoCache
    detector: HandDetector | None = None
    threads: int = 1

    def output(self, target: Target) -> Path:
        return stream_file(self.folder, f"{target.clip_uid}.npz")

    def provenance(self, video: Path, target: Target) -> str:
        part = {"span_sec": target.span_sec} if target.span_sec else {}
        return provenance(video=fingerprint(video), **self.settings, **part)

    def __call__(self, video: Path, progress: Callable[[float], object]) -> str:
        targets, summaries = self.targets[video], list[str]()
        for target in targets:
            summary = self._extract(video, target, lambda share: progress((len(summaries) + share) / len(targets)))
            summaries.append(f"the clip '{target.clip_uid}': " * (target.clip_uid != video_stem(video)) + summary)
        return "; ".join(summaries)

    def _extract(self, video: Path, target: Target, progress: Callable[[float], object]) -> str:
        origin = Origin.of(video, output := self.output(target))
        made_by = self.provenance(video, target)
        is_cached = not target.span_sec and self.cache.has(video, self.detector)
        if not (self.detector or is_cached):
            import torch

            torch.set_num_threads(max(1, min(self.threads, torch.get_num_threads())))
        step_sec = self.settings["step_sec"]
        if target.span_sec:
            scan = scan_video(video, step_sec, detector=self.detector, progress=progress, span_sec=target.span_sec)
        else:
            scan = self.cache.scan(video, self.detector, progress)
        notes = {"recipe": made_by, **replace(origin, is_part=bool(target.span_sec), damage=scan.damage).notes()}
        if self.detector:
            assert scan.hands is not None
            write_hands(output, scan.hands, detector=self.detector.name, **notes)
            grid = TimeGrid(math.ceil(len(scan.hands.times) / self.detector.per_step), step_sec)
            steps, frames = scan.hands.steps_seen(grid), scan.hands.detected.any((1, 2))
            summary = (
                f"a hand in {steps.mean():.0%} of {steps.size} steps and {frames.mean():.0%} of {frames.size} frames"
            )
        else:
            assert scan.features is not None
            FeatureStore(self.folder).write(output.stem, scan.features, **notes)
            summary = f"{len(scan.features)} steps of {scan.features.shape[1]} channels, {scan.duration_sec:.1f} s"
        origin.remember(video)
        return summary + " (from the cache)" * is_cached + f"; the video is {scan.damage}" * bool(scan.damage)


def _run(job: _Job, root: DataRoot, workers: int, lifetime: int, keep_labels: bool) -> Outcomes:
    labelled = once(lambda: {query.clip_uid for query in root_queries(root) if not query.benchmark})
    pending: dict[Path, list[Target]] = {}
    finished, stale = 0, 0
    for video in own_share(list(job.targets)):
        for target in job.targets[video]:
            try:
                if is_finished(job.output(target), job.provenance(video, target), video):
                    finished += 1
                    continue
                if not keep_labels and is_replaced(root, target.clip_uid, video) and target.clip_uid in labelled():
                    raise InputError(
                        f"{video}: has changed since it was extracted, and the clip '{target.clip_uid}' has labels."
                        " If it is another recording, give it another name or folder. If the labels hold for it, pass"
                        " --keep-labels"
                    )
                pending.setdefault(video, []).append(target)
                stale += job.output(target).exists()
            except InputError as error:
                yield video, error
    if pending:
        require_writable(job.folder, folder=True)
    changed = f" ({stale} again: the video is damaged, or it, its reading or the settings changed)" * bool(stale)
    count = sum(map(len, pending.values()))
    logger.info("%s: %d to extract%s, %d skipped as finished", job.folder, count, changed, finished)
    lengths_sec = {video: _length_sec(video, targets) for video, targets in pending.items()}
    if job.detector and pending:
        _say_how_long(list(lengths_sec.values()), job, workers)
    job = replace(job, targets=pending)
    yield from run_jobs(job, list(pending), workers=workers, lifetime=lifetime, lengths_sec=lengths_sec)
    wait_for_other_ranks()


def _length_sec(video: Path, targets: list[Target]) -> float:
    if spans := [target.span_sec for target in targets if target.span_sec]:
        return sum(end_sec - start_sec for start_sec, end_sec in spans)
    with suppress(InputError), open_video(video, 1) as opened:  # a bad file is reported when its turn comes
        return opened.rough_sec
    return 0.0


def _say_how_long(lengths_sec: list[float], job: _Job, workers: int) -> None:
    assert job.detector is not None
    frames = (job.detector.per_step / job.settings["step_sec"]) / (DEFAULT_PER_STEP / DEFAULT_STEP_SEC)
    longest_share_sec = max(sum(lengths_sec) / min(workers, cores()), max(lengths_sec))
    least, most = (tqdm.format_interval(cost * frames * longest_share_sec) for cost in _HAND_COST)
    logger.info("That is %s of video. Expect it to take %s to %s", tqdm.format_interval(sum(lengths_sec)), least, most)
