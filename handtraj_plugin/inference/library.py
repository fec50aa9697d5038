"""A folder of recordings, encoded once and held in memory for questions."""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from ..errors import InputError, SetupError
from ..extractors.encoders import FrozenEncoder
from ..extractors.hands import can_find_hands
from ..extractors.scan import Progress
from ..extractors.threads import device_turn
from ..structures import Clip, HandTrack, Prediction
from ..structures.segments import Segmentation
from ..video.finding import existing_path, list_videos, videos_below
from ..video.origin import Identity, identity
from ..video.reader import recorded_at
from .extractors import FeatureExtractors, checked_questions, checked_steps
from .segmentation import Segmenter

if TYPE_CHECKING:
    from .predictor import Predictor

logger = logging.getLogger(__name__)

Paths = str | Path | Iterable[str | Path]
NamedProgress = Callable[[float, str], object]  # is told the share that is done, and the name of the video at hand


class Library:
    """The videos in some folders or files, named by their path below what these have in common.

    ``NLQInferencer.library`` makes one. It writes only to the cache. Questions may be asked from other threads while
    it indexes or changes its model, and are answered from what is ready, which includes the beginning of a long video.
    """

    def __init__(
        self, paths: Paths, extractors: FeatureExtractors, predictor_for: Callable[[Path | None], "Predictor"]
    ) -> None:
        """``predictor_for`` loads a checkpoint, or the zero-shot model. Filling the cache needs neither."""
        self._paths = [existing_path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
        if not self._paths:
            raise InputError("give at least one video or folder")
        self.videos: dict[str, Path] = _named_videos(self._paths)
        self.failed: dict[str, str] = {}  # by name, why a file cannot be used
        self.revision = 0  # grows whenever a question might get another answer
        self._extractors, self._predictor_for = extractors, predictor_for
        self._loaded: Predictor | None = None
        self._clips: dict[str, Clip] = {}
        self._versions: dict[str, object] = {}  # of each file, when it was read
        self._identities: dict[str, Identity] = {}
        self._hands: dict[str, HandTrack | None] = {}  # only where no cache on the disk has them
        self._working = threading.Lock()  # held while a video is encoded
        self._changing = threading.Lock()  # held for an instant, to replace or read the clips and the model together

    @property
    def indexed(self) -> list[str]:
        """The videos that can be searched, wholly or in part."""
        return [name for name in self.videos if name in self._clips]

    @property
    def partial(self) -> dict[str, float]:
        """The videos that are indexed only in part, with the seconds that can be searched."""
        return {name: clip.grid.duration_sec for name, clip in self._clips.items() if clip.is_partial}

    @property
    def copies(self) -> dict[str, list[str]]:
        """For each video that is there several times, the names of its copies. Those are left out of answers."""
        return {name: others for name, *others in self._alike(self._clips) if others}

    @property
    def encoder(self) -> FrozenEncoder:
        return self._extractors.encoder

    @property
    def checkpoint(self) -> Path | None:
        return self._extractors.needs.checkpoint if self._extractors.needs else None

    def require_videos(self) -> None:
        """An empty folder may be waited on, but not asked about."""
        if not self.videos:
            list_videos(self._paths)

    def drop_stale(self) -> bool:
        """Forget the videos that were deleted or replaced, and say whether there were any. It waits for nothing."""
        stale = [name for name in self._clips if self._is_stale(name)]
        for name in stale:
            self._forget(name)
        return bool(stale)

    def has_changes(self) -> bool:
        """Whether ``index`` would find a video that is new, changed or gone."""
        return self._list() != self.videos or any(map(self._is_stale, self.videos))

    def index(self, progress: NamedProgress | None = None, hands: bool = False, *, keep: bool = True) -> list[str]:
        """Look at the folders again, encode what is new or changed, and return those videos' names.

        A bad file is logged and put in ``failed``. ``progress`` is told the share of the bytes to be encoded that is
        done, and the video's name. Hands are tracked if the model reads them, or with ``hands``. Without ``keep`` it
        only fills the cache, in little memory, and raises if that cannot be written.
        """
        with self._working:
            self.videos = self._list()
            self.failed = {name: why for name, why in self.failed.items() if name in self.videos}
            self.drop_stale()
        with device_turn(self._extractors.device):
            self._extractors.check()
            if keep and self.videos and self._extractors.shares_space:
                _ = self._extractors.references  # so that the first question does not wait for them
        with_hands = self._extractors.needs_hands or (hands and can_find_hands())
        if with_hands:
            _ = self._extractors.detector
        videos, filling = self.videos, None if keep else self._extractors.for_filling()
        sizes = {name: _size(path) for name, path in videos.items() if not self._is_encoded(name, with_hands)}
        cached = [(name, lambda share: None) for name in videos if name not in sizes and keep]
        for name in videos if filling else ():
            if name not in sizes:
                self._extractors.cache.name_damage(videos[name])
        for name, report in chain(cached, _shares(sizes, progress)):  # what is cached can be searched at once
            try:
                with self._working:
                    if filling:
                        filling.encode(videos[name], with_hands=with_hands, progress=report)
                    else:
                        self._add(name, videos[name], with_hands and name in sizes, report)
                self.failed = {other: why for other, why in self.failed.items() if other != name}
            except SetupError:
                raise
            except InputError as error:
                if (why := _as_text(str(error))) != self.failed.get(name):
                    logger.warning("Skipped %s", error)
                self.failed = self.failed | {name: why}
                if name in self.partial:
                    self._put(name, None)
        return [name for name in sizes if name not in self.failed]

    def ask(self, question: str, refine: bool = True) -> Prediction:
        return self.ask_all([question], refine)[0]

    def ask_all(self, questions: Sequence[str], refine: bool = True) -> list[Prediction]:
        """The best distinct moments among the videos that are indexed. Without ``refine`` no video is read."""
        texts = checked_questions(questions)
        predictor, clips = self._ready()
        with device_turn(self._extractors.device):
            originals = {name for name, *_ in self._alike(clips)}
            searched = [clip for name, clip in clips.items() if name in originals]
            return predictor(searched, predictor.read(texts), refine=refine)

    def segment(self, name: str, steps: Sequence[str]) -> Segmentation:
        """Every occurrence of each step in one indexed video, and the steps that it lacks."""
        [found] = self.segment_all([name], steps)
        return found

    def segment_all(
        self, names: Iterable[str], steps: Sequence[str], segmenter: Segmenter | None = None
    ) -> Iterator[Segmentation]:
        """As ``segment``, with the steps encoded once. Questions can be answered between two videos."""
        texts = checked_steps(steps)
        predictor, clips = self._ready()
        with device_turn(self._extractors.device):
            queries = predictor.read(texts)
        for name in names:
            if name not in clips:
                raise InputError(f"{name}: is not indexed")
            with device_turn(self._extractors.device):
                found = predictor.segment(clips[name], queries, segmenter)
            yield found

    def clip(self, name: str, hands: bool = True) -> Clip:
        """An indexed video. Hands that the cache lacks are tracked now, where they can be."""
        if (clip := self._clips.get(name)) is None:
            raise InputError(f"{name}: is not indexed")
        wanted = hands and can_find_hands()
        return replace(clip, hands=self._track(self._extractors, name) if wanted else None)

    def training_clip(self, name: str, progress: Progress | None = None) -> Clip:
        """As ``clip``, but whole and at every step. Only the frames that the index left out are encoded."""
        clip, extractors, report = self.clip(name, hands=False), self._extractors, progress or (lambda share: None)
        if clip.is_partial or clip.grid.step_sec != extractors.step_sec:
            clip = extractors.encode_for_training(self.videos[name], lambda share: report(share / 2))
        hands = self._track(extractors, name, lambda share: report((1 + share) / 2)) if can_find_hands() else None
        return replace(clip, hands=hands)

    def stored_hands(self, name: str) -> HandTrack | None:
        """The video's hands if they have been tracked."""
        return self.clip(name).hands if can_find_hands() and self._is_encoded(name, with_hands=True) else None

    def use(self, checkpoint: str | Path | None, progress: NamedProgress | None = None) -> None:
        """Answer with another model from now on, or untrained with None. On an error nothing changes.

        The earlier model goes on answering while the frames and hands that the new one needs are filled in.
        """
        with self._working:
            old = self._extractors
            with device_turn(old.device):
                predictor = self._predictor_for(None if checkpoint is None else Path(checkpoint))
                new = predictor.extractors
                assert new is not None
                new.check()
            same_features = (new.cache.row_sec, new.cache.method) == (old.cache.row_sec, old.cache.method)
            self.drop_stale()
            earlier, clips = self._clips, {}
            for name, report in _shares({name: len(clip.features) for name, clip in earlier.items()}, progress):
                clip = earlier[name]
                if clip.is_partial or not same_features:
                    with_hands = new.needs_hands and name not in self._hands
                    clip = new.encode(self.videos[name], with_hands=with_hands, progress=report)
                clips[name] = self._prepared(predictor, name, clip, report)
            with self._changing:
                self._loaded, self._extractors = predictor, new
                self._clips = {name: clips[name] for name in self._clips}
                self.revision += 1

    @property
    def _predictor(self) -> "Predictor":
        self._loaded = self._loaded or self._predictor_for(self.checkpoint)
        return self._loaded

    def _ready(self) -> tuple["Predictor", dict[str, Clip]]:
        self.drop_stale()
        with self._changing:
            predictor, clips = self._loaded, self._clips
        if not (clips and predictor):
            self.require_videos()
            cause = "none of the videos can be read" if self.failed else "no video is indexed yet"
            raise InputError(f"{self._paths[0]}: {cause}")
        return predictor, clips

    def _alike(self, clips: dict[str, Clip]) -> list[list[str]]:
        """The names of each video. The shortest leads, since copying makes "a (1).mp4" or "backup/a.mp4"."""
        groups: dict[Identity, list[str]] = {}
        for name in sorted(clips, key=lambda name: (clips[name].is_partial, len(name), name)):
            groups.setdefault(self._identities[name], []).append(name)
        return list(groups.values())

    def _list(self) -> dict[str, Path]:
        """A file or folder that was there at the start, and is gone now, has no videos."""
        return _named_videos([path for path in self._paths if os.path.exists(path)])

    def _is_stale(self, name: str) -> bool:
        return name not in self._versions or self._versions.get(name) != _version(self.videos.get(name))

    def _is_whole(self, name: str) -> bool:
        return (clip := self._clips.get(name)) is not None and not clip.is_partial

    def _is_encoded(self, name: str, with_hands: bool) -> bool:
        if self._is_whole(name) and (not with_hands or name in self._hands):
            return True
        try:
            return self._extractors.cache.has(self.videos[name], self._extractors.detector if with_hands else None)
        except (InputError, OSError):  # reported when it is read
            return False

    def _add(self, name: str, video: Path, with_hands: bool, progress: Progress) -> None:
        def show(clip: Clip) -> None:
            self._versions[name] = version
            self._put(name, self._prepared(self._predictor, name, clip))

        extractors, version = self._extractors, _version(video)
        if not self._is_whole(name):
            self._versions[name], self._identities[name] = version, identity(video)
            on_part = None if extractors.needs_hands else show  # hands are known only at the end
            clip = extractors.encode(video, with_hands=with_hands, progress=progress, on_part=on_part)
            if with_hands and not extractors.uses_disk:
                self._hands[name] = clip.hands
            if not (clip.is_partial and self.partial.get(name) == clip.grid.duration_sec):
                show(clip)
        elif with_hands:
            self._track(extractors, name, progress)

    def _prepared(self, predictor: "Predictor", name: str, clip: Clip, progress: Progress | None = None) -> Clip:
        extractors, time = predictor.extractors, None
        assert extractors is not None
        hands = (clip.hands or self._track(extractors, name, progress)) if extractors.needs_hands else None
        with suppress(InputError):
            time = recorded_at(self.videos[name])
        with device_turn(extractors.device):
            return predictor.prepared(replace(clip, name=name, hands=hands, recorded_at=time))

    def _track(self, extractors: FeatureExtractors, name: str, progress: Progress | None = None) -> HandTrack | None:
        track = self._hands.get(name)
        if not track or track.method != extractors.detector.method:
            track = extractors.hands(self.videos[name], progress or (lambda share: None))
        if not extractors.uses_disk:
            self._hands[name] = track
        return track

    def _put(self, name: str, clip: Clip | None) -> None:
        with self._changing:
            self._clips = {key: one for key, one in (self._clips | {name: clip}).items() if one is not None}
            self.revision += 1

    def _forget(self, name: str) -> None:
        self._put(name, None)
        self._hands.pop(name, None)
        self._versions.pop(name, None)


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """For ``Library.index``: a bar on a terminal, and elsewhere a line as each video begins."""
    layout, begun = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}", set()
    with tqdm(total=1, bar_format=layout, leave=False, delay=0.5, disable=None) as bar:

        def progress(share: float, name: str) -> None:
            if bar.disable and name not in begun:
                begun.add(name)
                logger.info("%3.0f%% Indexing %s", 100 * share, name)
            bar.set_description_str(name, refresh=False)
            bar.update(min(share, 1) - bar.n)

        yield progress


def _named_videos(paths: Sequence[str | Path]) -> dict[str, Path]:
    filled = [path for path in paths if not os.path.isdir(path) or any(videos_below(Path(path)))]
    if not (videos := [Path(os.path.abspath(video)) for video in list_videos(filled)]):
        return {}
    top = os.path.commonpath([*(os.path.abspath(p) for p in paths if os.path.isdir(p)), *(v.parent for v in videos)])
    return {_as_text(video.relative_to(top).as_posix()): video for video in videos}


def _as_text(name: str) -> str:
    """A byte of a file's name that is not UTF-8 becomes ``%E9``, which JSON, addresses and label files can hold."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:02X}", name)


def _shares(sizes: dict[str, int], progress: NamedProgress | None) -> Iterator[tuple[str, Progress]]:
    """Each name, with a function that turns its own share done into that of them all."""
    done, total = 0, sum(sizes.values())
    for name, size in sizes.items():

        def report(share: float, name: str = name, size: int = size, done: int = done) -> None:
            if progress:
                progress((done + share * size) / total, name)

        report(0)
        yield name, report
        report(1)
        done += size


def _version(video: Path | None) -> object:
    with suppress(OSError):
        return video and ((stat := video.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return None


def _size(video: Path) -> int:
    with suppress(OSError):
        return max(video.stat().st_size, 1)
    return 1
