"""A folder of recordings, encoded once and held in memory for questions."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from ..errors import InputError
from ..extractors.cache import Progress
from ..extractors.encoded_clip import EncodedClip
from ..extractors.encoders import FrozenEncoder
from ..extractors.hands import has_mediapipe
from ..structures import HandTrack
from ..video.finding import list_videos
from .answer import Answer
from .frozen import FrozenModels
from .ranking import Search, Searchable, checked_questions

logger = logging.getLogger(__name__)

Paths = str | Path | Iterable[str | Path]


class Library:
    """The videos in some folders or files, named by their path below what these have in common.

    ``NLQInferencer.library`` makes one. It writes only to the cache. Questions may be asked from other threads while
    it indexes or changes its model, and are answered from what is ready.
    """

    def __init__(self, frozen: FrozenModels, paths: Paths) -> None:
        self._paths = [paths] if isinstance(paths, str | Path) else list(paths)
        self.videos: dict[str, Path] = self._list()
        self.failed: dict[str, str] = {}  # by name, why a file cannot be used
        self._search, self._first_model = Search(frozen), frozen.model
        self._clips: dict[str, Searchable] = {}
        self._versions: dict[str, object] = {}  # of each file, when it was read
        self._hands: dict[str, HandTrack | None] = {}  # only where no cache on the disk has them
        self._asking, self._working = threading.Lock(), threading.Lock()

    @property
    def indexed(self) -> list[str]:
        return [name for name in self.videos if name in self._clips]

    @property
    def encoder(self) -> FrozenEncoder:
        return self._frozen.encoder

    @property
    def checkpoint(self) -> Path | None:
        return Path(self._frozen.model.checkpoint) if self._frozen.model else None

    def index(
        self, progress: Callable[[float, str], object] | None = None, hands: bool = False, *, keep: bool = True
    ) -> list[str]:
        """Look at the folders again, encode what is new or changed, and return those videos' names.

        A bad file is logged and put in ``failed``. ``progress`` is told the share of the bytes to be encoded that is
        done, and the video's name. Hands are tracked if the model reads them, or with ``hands``. Without ``keep`` it
        only fills the cache, in little memory.
        """
        self._frozen.check()
        with self._asking:
            if self._frozen.shares_space:
                _ = self._frozen.unrelated  # an encoder that cannot be loaded is no fault of the videos
        with_hands = self._frozen.needs_hands or (hands and has_mediapipe())
        if with_hands:
            _ = self._frozen.detector
        with self._working:
            self.videos = self._list()
            for name in [name for name, was in self._versions.items() if _version(self.videos.get(name)) != was]:
                self._forget(name)
            self.failed = {}
        sizes = {name: _size(path) for name, path in self.videos.items() if not self._is_encoded(name, with_hands)}
        done, total = 0, sum(sizes.values())
        for name in sorted(self.videos, key=sizes.__contains__):  # what is cached can be searched at once
            size = sizes.get(name, 0)

            def report(share: float, name: str = name, size: int = size, done: int = done) -> None:
                if progress and size:
                    progress((done + share * size) / total, name)

            report(0)
            try:
                with self._working:
                    self._add(name, with_hands and name in sizes, report, keep=keep, is_cached=name not in sizes)
            except InputError as error:
                logger.warning("Skipped %s", error)
                self.failed = self.failed | {name: str(error)}
            report(1)
            done += size
        return [name for name in sizes if name not in self.failed]

    def ask(self, question: str, refine: bool = True) -> Answer:
        return self.ask_all([question], refine)[0]

    def ask_all(self, questions: Sequence[str], refine: bool = True) -> list[Answer]:
        """The best distinct moments among the videos that are indexed. Without ``refine`` no video is read."""
        texts = checked_questions(questions)
        with self._asking:
            if not self._clips:
                cause = "none of the videos can be read" if self.failed else "no video is indexed yet"
                raise InputError(f"{self._paths[0]}: {cause}")
            return self._search.answer(self._clips, texts, distinct=True, refine=refine)

    def clip(self, name: str, hands: bool = True) -> EncodedClip:
        """An indexed video. Hands that the cache lacks are tracked now, where MediaPipe is installed."""
        if (searchable := self._clips.get(name)) is None:
            raise InputError(f"{name}: is not indexed")
        wanted = hands and has_mediapipe()
        return replace(searchable.clip, hands=self._track(self._frozen, name) if wanted else None)

    def stored_hands(self, name: str) -> HandTrack | None:
        """The video's hands if they have been tracked."""
        return self.clip(name).hands if has_mediapipe() and self._is_encoded(name, with_hands=True) else None

    def use(self, checkpoint: str | Path | None) -> None:
        """Answer with another model from now on, or untrained with None. On an error nothing changes."""
        from .trained_model import TrainedModel

        with self._working:
            old, model = self._frozen, self._first_model  # which has its config and options, as the file may not
            if checkpoint is None or model is None or Path(checkpoint) != Path(model.checkpoint):
                model = None if checkpoint is None else TrainedModel(None, checkpoint, device=old.device)
            frozen = old.for_model(model)
            same_features = (frozen.step_sec, frozen.cache.method) == (old.step_sec, old.cache.method)
            search, clips = Search(frozen), {}
            for name, searchable in self._clips.items():
                clip = searchable.clip if same_features else frozen.encode(self.videos[name], with_hands=False)
                clips[name] = self._prepared(search, name, clip)
            with self._asking:
                self._search, self._clips = search, clips

    @property
    def _frozen(self) -> FrozenModels:
        return self._search.frozen

    def _list(self) -> dict[str, Path]:
        if not self._paths:
            raise InputError("give at least one video or folder")
        videos = [Path(os.path.abspath(video)) for video in list_videos(self._paths)]
        top = os.path.commonpath(
            [*(os.path.abspath(p) for p in self._paths if os.path.isdir(p)), *(v.parent for v in videos)]
        )
        return {video.relative_to(top).as_posix(): video for video in videos}

    def _is_encoded(self, name: str, with_hands: bool) -> bool:
        if name in self._clips and (not with_hands or name in self._hands):
            return True
        try:
            return self._frozen.cache.has(self.videos[name], self._frozen.detector if with_hands else None)
        except (InputError, OSError):  # reported when it is read
            return False

    def _add(self, name: str, with_hands: bool, progress: Progress, *, keep: bool, is_cached: bool) -> None:
        if name in self._clips:
            if with_hands:
                self._track(self._frozen, name, progress)
        elif keep or not is_cached:
            version = _version(self.videos[name])
            clip = self._frozen.encode(self.videos[name], with_hands=with_hands, progress=progress)
            if with_hands and not self._frozen.uses_disk:
                self._hands[name] = clip.hands
            self._versions[name] = version
            if keep:
                self._clips = self._clips | {name: self._prepared(self._search, name, clip)}

    def _prepared(self, search: Search, name: str, clip: EncodedClip) -> Searchable:
        hands = (clip.hands or self._track(search.frozen, name)) if search.frozen.needs_hands else None
        return search.prepare(replace(clip, hands=hands))

    def _track(self, frozen: FrozenModels, name: str, progress: Progress = lambda share: None) -> HandTrack | None:
        track = self._hands.get(name) or frozen.hands(self.videos[name], progress)
        if not frozen.uses_disk:
            self._hands[name] = track
        return track

    def _forget(self, name: str) -> None:
        self._clips = {other: clip for other, clip in self._clips.items() if other != name}
        self._hands.pop(name, None)
        del self._versions[name]


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """For ``Library.index``: a bar on a terminal, and elsewhere a line as each video begins."""
    layout, begun = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}", set()
    with tqdm(total=1, bar_format=layout, leave=False, delay=0.5, disable=None) as bar:

        def progress(share: float, name: str) -> None:
            name = name.encode(errors="replace").decode()
            if bar.disable and name not in begun:
                begun.add(name)
                logger.info("%3.0f%% Indexing %s", 100 * share, name)
            bar.set_description_str(name, refresh=False)
            bar.update(min(share, 1) - bar.n)

        yield progress


def _version(video: Path | None) -> object:
    if video is None or not video.exists():
        return None
    stat = video.stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _size(video: Path) -> int:
    return max(video.stat().st_size, 1) if video.exists() else 1
