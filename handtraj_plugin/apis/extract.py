"""Filling a data root from raw videos and annotations. A rerun does only what is missing or has changed."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from ..errors import InputError, require
from ..extractors.defaults import DEFAULT_STEP_SEC
from ..extractors.hands import HandDetector
from ..extractors.outputs import claim, is_finished, recipe
from ..extractors.ranks import cores, own_share, wait_for_other_ranks
from ..extractors.scan import check_step, scan_video
from ..extractors.sources import find_videos, fingerprint
from ..extractors.workers import Job, run_jobs
from ..fileio.annotations import find_annotations, has_split, read_annotations
from ..fileio.features import FeatureStore
from ..fileio.hands import write_hands
from ..structures import TimeGrid

if TYPE_CHECKING:
    from ..extractors.encoders import FrozenEncoder

logger = logging.getLogger(__name__)

Outcomes = Iterator[tuple[Path, str | InputError]]
_BATCH_TEXTS = 32
_HAND_WORKER_LIFETIME = 20  # videos; MediaPipe does not give back all of a landmarker's memory
_ENCODER_WORKER_LIFETIME = 500


def extract_hands(
    videos: Iterable[str | Path],
    data_root: str | Path,
    detector: HandDetector | None = None,
    *,
    step_sec: float = DEFAULT_STEP_SEC,
    workers: int | None = None,
) -> Outcomes:
    """Write ``hands/<name>.npz`` for each video. Yields each that it works on, with a summary or the failure."""
    found = _prepare(videos, step_sec, workers)
    detector, folder = detector or HandDetector(), Path(data_root, "hands")
    settings = {"step_sec": step_sec, **detector.settings}
    job = partial(_hands_job, folder, detector, settings)
    yield from _run(job, found, folder, settings, workers or cores(), _HAND_WORKER_LIFETIME)


def extract_video(
    videos: Iterable[str | Path],
    data_root: str | Path,
    encoder: "FrozenEncoder",
    *,
    step_sec: float = DEFAULT_STEP_SEC,
    workers: int | None = None,
) -> Outcomes:
    """Write ``video/<name>.npz`` for each video. Yields as ``extract_hands`` does."""
    found = _prepare(videos, step_sec, workers)
    store, workers = FeatureStore(Path(data_root, "video")), workers or 1
    claim(store, encoder.kind, step_sec)
    settings = {"step_sec": step_sec, "kind": encoder.kind}
    job = partial(_video_job, store.path, encoder, max(1, cores() // workers), settings)
    yield from _run(job, found, store.path, settings, workers, _ENCODER_WORKER_LIFETIME)


def extract_text(data_root: str | Path, encoder: "FrozenEncoder") -> int:
    """Write ``text/<uid>.npz`` for the questions of every split. Returns how many were new or had changed."""
    texts = _questions(data_root)
    store = FeatureStore(Path(data_root, "text"), "text")
    claim(store, encoder.kind)
    pending = defaultdict(list)
    for uid, text in own_share(sorted(texts.items())):
        if not is_finished(store.path / f"{uid}.npz", recipe(text=text, embedded=text, kind=encoder.kind)):
            pending[text].append(uid)
    distinct = sorted(pending, key=len)
    for start in tqdm(range(0, len(distinct), _BATCH_TEXTS), unit="batch", leave=False, disable=None):
        batch = distinct[start : start + _BATCH_TEXTS]
        for text, tokens, vector in zip(batch, encoder.encode_tokens(batch), encoder.embed_texts(batch), strict=True):
            for uid in pending[text]:
                store.write(uid, tokens, embedding=vector, recipe=recipe(text=text, embedded=text, kind=encoder.kind))
    store.write_meta(replace(store.meta, extra=store.meta.extra | {"embeddings": True}))
    return sum(map(len, pending.values()))


def _questions(data_root: str | Path) -> dict[str, str]:
    splits = [split for split in ("train", "val", "test") if has_split(data_root, split)] or ["train"]
    texts: dict[str, str] = {}
    for path in (find_annotations(data_root, split) for split in splits):
        for query in read_annotations(path):
            if texts.setdefault(query.uid, query.text) != query.text:
                raise InputError(f"{path}: the id '{query.uid}' belongs to a different question in another split")
    return texts


def _prepare(videos: Iterable[str | Path], step_sec: float, workers: int | None) -> list[Path]:
    check_step(step_sec)
    if workers is not None and workers < 1:
        raise InputError(f"there must be at least one worker, not {workers}")
    require("av", "video")
    return list(own_share(find_videos(videos)))


def _run(job: Job, videos: list[Path], folder: Path, settings: dict[str, Any], workers: int, lifetime: int) -> Outcomes:
    pending, finished, stale = [], 0, 0
    for video in videos:
        try:
            output = folder / f"{video.stem}.npz"
            if is_finished(output, recipe(video=fingerprint(video), **settings), video):
                finished += 1
            else:
                pending.append(video)
                stale += output.exists()
        except InputError as error:
            yield video, error
    changed = f" ({stale} again, because the video or the settings changed)" if stale else ""
    logger.info("%s: %d to extract%s, %d skipped as finished", folder, len(pending), changed, finished)
    yield from run_jobs(job, pending, workers=workers, lifetime=lifetime)
    wait_for_other_ranks()


def _origin(video: Path, settings: dict[str, Any]) -> dict[str, str]:
    """Taken before decoding, so that a file which is still being copied is done again next time."""
    return {"source": str(video.resolve()), "recipe": recipe(video=fingerprint(video), **settings)}


def _hands_job(
    folder: Path, detector: HandDetector, settings: dict[str, Any], video: Path, progress: Callable[[float], object]
) -> str:
    origin, step_sec = _origin(video, settings), settings["step_sec"]
    scan = scan_video(video, step_sec, detector=detector, progress=progress)
    assert scan.hands is not None
    write_hands(folder / f"{video.stem}.npz", scan.hands, frame_size=scan.frame_size, detector=detector.name, **origin)
    steps = scan.hands.steps_seen(TimeGrid(math.ceil(len(scan.hands.times) / detector.per_step), step_sec))
    frames = scan.hands.detected.any((1, 2))
    return f"a hand in {steps.mean():.0%} of {len(steps)} steps and {frames.mean():.0%} of {frames.size} frames"


def _video_job(
    folder: Path,
    encoder: "FrozenEncoder",
    threads: int,
    settings: dict[str, Any],
    video: Path,
    progress: Callable[[float], object],
) -> str:
    import torch

    torch.set_num_threads(min(threads, torch.get_num_threads()))
    origin = _origin(video, settings)
    scan = scan_video(video, settings["step_sec"], encoder=encoder, progress=progress)
    assert scan.features is not None
    FeatureStore(folder).write(video.stem, scan.features, **origin)
    return f"{len(scan.features)} steps of {scan.features.shape[1]} channels, {scan.duration_sec:.1f} s"
