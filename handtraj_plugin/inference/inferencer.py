"""Questions about videos, answered as time spans."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.devices import DeviceName, choose_device
from ..errors import InputError
from ..extractors.defaults import UNTRAINED_STRIDE
from ..extractors.hands import can_find_hands
from ..fileio.annotations import of_split, read_annotations
from ..fileio.data_root import DataRoot
from ..fileio.hands import read_hands
from ..fileio.overwrite import require_writable
from ..structures import Clip, HandTrack, Prediction, Query
from ..structures.segments import Segmentation
from ..video.reader import open_video
from .extractors import EncoderSource, FeatureExtractors, checked_questions, checked_steps
from .library import Library, Paths, progress_bar
from .saving import cut_moments, require_cut_folder, write_answers
from .segmentation import Segmenter

if TYPE_CHECKING:
    from ..engine.config import ConfigSource
    from .predictor import Predictor

_FEATURE_SUFFIXES = (".npy", ".npz", ".pt")

logger = logging.getLogger(__name__)

UNTRAINED_NOTE = "Untrained mode: answers come from the frozen encoder's similarity alone, and do not use hands."


class NLQInferencer:
    """Encodes videos once, and answers any number of questions about them.

    With a ``checkpoint`` it runs that model, and needs a ``config`` only if the file records none. Without one it is
    untrained and does not use hands. ``encoder`` and ``text_encoder`` are Hugging Face names, folders or
    ``FrozenEncoder`` objects, and the second defaults to the first. ``method`` is one of the encoder's ``methods`` for
    frames, by default the checkpoint's. Untrained, one step in ``stride`` is indexed. ``cache=False`` keeps encoded
    videos off the disk. With ``refine=False``, untrained answers come from the index alone. With ``in_order``, the
    questions of a call are steps in the order of doing, and are answered together.
    """

    def __init__(
        self,
        config: "ConfigSource | None" = None,
        checkpoint: str | Path | None = None,
        *,
        encoder: EncoderSource = None,
        text_encoder: EncoderSource = None,
        hand_model: str | Path | None = None,
        method: str | None = None,
        stride: int = UNTRAINED_STRIDE,
        refine: bool = True,
        in_order: bool = False,
        cache: bool = True,
        amp: bool = False,
        device: DeviceName = None,
        cfg_options: Mapping[str, Any] | None = None,
    ) -> None:
        if config is not None and checkpoint is None:
            raise InputError("give --checkpoint, or both --config and --checkpoint, or neither for the untrained mode")
        if checkpoint is None and text_encoder is not None:
            raise InputError("the untrained mode needs one model for frames and text: give --encoder alone")
        sources: dict[str, Any] = dict(encoder=encoder, text_encoder=text_encoder, hand_model=hand_model, stride=stride)
        self._extractors = FeatureExtractors(**sources, method=method, cache=cache, device=choose_device(device))
        self._checkpoint = None if checkpoint is None else Path(checkpoint)
        self._options: dict[str, Any] = dict(config=config, amp=amp, cfg_options=cfg_options)
        self._refine, self._in_order = refine, in_order
        self._last_clip: tuple[Clip, Clip] | None = None  # as it was read, and prepared
        self._last_library: tuple[list[str], Library] | None = None
        if checkpoint is not None or cfg_options:  # faults show at once; but ``index`` is spared the models' import
            assert self.predictor.extractors is not None
            self._extractors = self.predictor.extractors

    @property
    def predictor(self) -> "Predictor":
        return self._loaded[0]

    def library(self, videos: Paths) -> Library:
        """The videos in these folders or files, to index and ask."""
        return Library(videos, self._extractors, self._predictor_for)

    def has_clip(self, name: str, data_root: str | Path) -> bool:
        return name in DataRoot(data_root, self._loaded[1].get("data_prefix")).video

    def __call__(
        self,
        video: Paths,
        questions: str | Sequence[str],
        *,
        data_root: str | Path | None = None,
        hands: str | Path | None = None,
        report: str | Path | None = None,
        cut: str | Path | None = None,
    ) -> list[dict[str, Any]]:
        """For each question its ``query``, ``spans``, their ``videos``, ``found``, ``confidence`` and ``source``.

        A span is ``[start_sec, end_sec, score]``, and the best comes first. ``video`` is a video file, a folder, or a
        list of those; a file of stored features; or with ``data_root`` the names of its clips. ``hands`` is a
        hands file to use instead of the clip's own. ``report`` is an HTML page to write. ``cut`` is a folder in which
        to save the spans, whose files are then listed as ``clips``. Of several copies of a video one is searched, and
        ``copies`` names the others.
        """
        texts, paths = checked_questions(questions), [video] if isinstance(video, str | os.PathLike) else list(video)
        if report is not None:
            if Path(report).suffix.lower() not in (".html", ".htm"):
                raise InputError(f"{report}: a report's name must end in .html")
            require_writable(report, folder=False)
        if cut is not None:
            require_cut_folder(cut, paths if data_root is None else ())
        if self._checkpoint is None and (why := next(filter(None, map(self._extractors.unreadable, texts)), None)):
            raise InputError(why)  # before any video is encoded
        if self._checkpoint is None and self._last_clip is None and self._last_library is None:
            logger.warning(UNTRAINED_NOTE)
        copies: dict[str, list[str]] = {}
        if hands is not None and (len(paths) > 1 or (data_root is None and os.path.isdir(paths[0]))):
            raise InputError("--hands is for one clip, not for a folder or several files")
        if data_root is not None or (len(paths) == 1 and not os.path.isdir(paths[0])):
            read = {str(path): self._clip(path, data_root, hands, for_report=report is not None) for path in paths}
            if cut is not None and (lost := [path for path, clip in read.items() if clip.video is None]):
                raise InputError(
                    f"{lost[0]}: these are stored features whose video is not known, so nothing can be cut"
                )
            prepared = [self._prepared(clip) for clip in read.values()]
            answers = self.predictor(prepared, self.predictor.read(texts), refine=self._refine)
            clips = {clip.name: clip for clip in read.values()}
        else:
            library = self._indexed(paths)
            answers = library.ask_all(texts, self._refine)
            names = dict.fromkeys(moment.video for answer in answers for moment in answer.moments)
            clips = {name: library.clip(name, hands=report is not None) for name in names}
            copies = {name: [str(library.videos[copy]) for copy in own] for name, own in library.copies.items()}

        videos = {name: clip.video.absolute() for name, clip in clips.items() if clip.video}
        files = {name: str(videos.get(name, paths[0] if data_root is None else name)) for name in clips}
        results = [_result(text, answer, files, copies) for text, answer in zip(texts, answers, strict=True)]
        if report is not None:
            note = f"Answers of {self._checkpoint.name}." if self._checkpoint else UNTRAINED_NOTE
            write_answers(report, texts, answers, clips, note)
        if cut is not None:
            for number, (text, answer, result) in enumerate(zip(texts, answers, results, strict=True), 1):
                result["clips"] = list(map(str, cut_moments(text, answer, videos, cut, number)))
        return results

    def segment(
        self,
        videos: Paths,
        steps: Sequence[str],
        *,
        data_root: str | Path | None = None,
        segmenter: Segmenter | None = None,
        on_fault: Callable[[str], None] | None = None,
    ) -> list[Segmentation]:
        """``apis.segment`` without its files. ``videos`` may also be files of stored features."""
        from .stored import stored_steps

        texts, paths = checked_steps(steps), [videos] if isinstance(videos, str | os.PathLike) else list(videos)
        if self._checkpoint is None:
            logger.warning(UNTRAINED_NOTE)
        if data_root is None and not all(Path(path).suffix in _FEATURE_SUFFIXES for path in paths):
            library = self._indexed(paths)
            for fault in library.failed.values():
                if on_fault is None:
                    raise InputError(fault)
                on_fault(fault)
            return list(library.segment_all(library.indexed, texts, segmenter))
        stored = stored_steps(self._root(data_root), texts, self.predictor) if data_root is not None else []
        queries = self.predictor.read(texts, stored)
        clips = (self._clip(path, data_root, None, for_report=False) for path in dict.fromkeys(paths))
        return [self.predictor.segment(clip, queries, segmenter) for clip in clips]

    def split(self, data_root: str | Path, split: str) -> tuple[Path, list[Query]]:
        """The annotation file of a root's split, as the model's config finds it, and its queries."""
        path = self._root(data_root).annotations(split)
        return path, of_split(read_annotations(path), split, path)

    def _root(self, data_root: str | Path) -> DataRoot:
        if not Path(data_root).is_dir():
            raise InputError(f"{data_root}: no such data root")
        return DataRoot(data_root, self._loaded[1].get("data_prefix"))

    @cached_property
    def _loaded(self) -> tuple["Predictor", Mapping[str, Any]]:
        """The predictor, and how its config reads a data root."""
        from .loading import load_predictor

        predictor, cfg = load_predictor(self._extractors, self._checkpoint, in_order=self._in_order, **self._options)
        return predictor, cfg.test_dataloader.dataset

    def _predictor_for(self, checkpoint: Path | None) -> "Predictor":
        """Its own checkpoint keeps the config and options that it was given, which the file may lack."""
        from .loading import load_predictor

        if checkpoint == self._checkpoint:
            return self.predictor
        return load_predictor(self._extractors, checkpoint, in_order=self._in_order)[0]

    def _indexed(self, paths: list[str | Path]) -> Library:
        places = [os.path.abspath(path) for path in paths]
        if self._last_library is None or self._last_library[0] != places:
            self._last_library = places, self.library(places)
        library = self._last_library[1]
        with progress_bar() as progress:
            library.index(progress)
        return library

    def _clip(
        self, video: str | Path, data_root: str | Path | None, hands: str | Path | None, *, for_report: bool
    ) -> Clip:
        from .stored import root_clip

        path, dataset = Path(video), self._loaded[1]
        prefix = dict(dataset.get("data_prefix") or {})
        track = None if hands is None else read_hands(hands, DataRoot("", prefix).hands_format)
        needs_hands, wants_hands = track is None and self._extractors.needs_hands, track is None and for_report
        if data_root is not None:
            root, name = self._root(data_root), str(video)
        elif path.suffix in _FEATURE_SUFFIXES:
            folder = path.absolute().parent
            root, name = DataRoot(folder.parent, prefix | dict(video=folder)), path.stem
        else:
            with open_video(path, max_side=1):  # a bad file is refused before any model is fetched
                self._extractors.check()
            clip = self._extractors.encode(path, with_hands=needs_hands or (wants_hands and can_find_hands()))
            return replace(clip, hands=track or clip.hands)
        is_step_given = any(key.startswith("dataset") for key in self._options["cfg_options"] or ())
        clip = root_clip(root, name, dataset, self.predictor, with_hands=needs_hands or wants_hands)
        if not (self._checkpoint or is_step_given or root.video.meta.step_sec):
            raise InputError(f"{root.video.path}: its meta.json gives no step; set dataset.step_sec with --cfg-options")
        if needs_hands and clip.hands is None:
            raise InputError(f"{video}: the model needs hands, and {root.hands_path(name)} is missing; give --hands")
        return replace(clip, hands=track or clip.hands)

    def _prepared(self, clip: Clip) -> Clip:
        """A further question about the same arrays does not encode them again."""
        needs = self._extractors.needs
        if self._last_clip is not None and not (needs and needs.other_streams):
            last, prepared = self._last_clip
            same_hands = not self._extractors.needs_hands or _same_hands(last.hands, clip.hands)
            if same_hands and last.grid == clip.grid and _same(last.features, clip.features):
                return replace(clip, features=last.features, encoded=prepared.encoded)
        self._last_clip = clip, self.predictor.prepared(clip)
        return self._last_clip[1]


def _result(text: str, answer: Prediction, files: Mapping[str, str], copies: Mapping[str, list[str]]) -> dict[str, Any]:
    spans = [[round(value, 4) for value in moment[1:]] for moment in answer.moments]
    videos = [files[moment.video] for moment in answer.moments]
    confidence = None if answer.confidence is None else round(answer.confidence, 3)
    result: dict[str, Any] = dict(query=text, spans=spans, videos=videos, found=answer.found, confidence=confidence)
    if listed := {files[one.video]: copies[one.video] for one in answer.moments if one.video in copies}:
        result["copies"] = listed
    order = dict(in_order=True, out_of_order=answer.out_of_order) if answer.in_order else {}
    return result | {"source": answer.source} | order


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    return a is b or np.array_equal(a, b)


def _same_hands(a: HandTrack | None, b: HandTrack | None) -> bool:
    if a is None or b is None:
        return a is b
    return a.frame_size == b.frame_size and _same(a.times, b.times) and _same(a.landmarks, b.landmarks)
