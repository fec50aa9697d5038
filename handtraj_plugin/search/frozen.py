"""The frozen models that turn videos and questions into what a trained model, or the untrained mode, reads."""

import copy
import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..errors import InputError
from ..extractors.cache import OnPart, VideoCache
from ..extractors.defaults import DEFAULT_ENCODER, DEFAULT_HAND_METHOD, DEFAULT_STEP_SEC, STRIDES, UNTRAINED_STRIDE
from ..extractors.encoded_clip import EncodedClip
from ..extractors.encoders import FrozenEncoder, build_encoder
from ..extractors.entries import Entries
from ..extractors.hands import HandDetector, require_hand_finder
from ..extractors.hands.model import hand_model
from ..extractors.scan import Progress
from ..fileio.folders import cache_dir, video_cache_dir
from ..structures import HandTrack
from .confidence import encode_unrelated

if TYPE_CHECKING:
    from .trained_model import TrainedModel

logger = logging.getLogger(__name__)

EncoderSource = str | Path | FrozenEncoder | None
_UNKNOWN = {
    "video": "Ask about stored features of that kind, or pass --encoder if you know that it made them",
    "text": "Pass --text-encoder; for GroundNLQ's weights it is openai/clip-vit-base-patch32",
}


class FrozenModels:
    """The encoders, the hand detector and the cache that fit ``model``. Each is loaded on first use."""

    def __init__(
        self,
        model: "TrainedModel | None",
        *,
        encoder: EncoderSource,
        text_encoder: EncoderSource,
        hand_model: str | Path | None,
        method: str | None,
        cache: bool,
        device: torch.device,
        stride: int = UNTRAINED_STRIDE,
    ) -> None:
        if stride not in STRIDES:
            raise InputError(f"the stride must be {' or '.join(map(str, STRIDES))}, not {stride}")
        self.model, self.uses_disk, self.device = model, cache, device
        self._encoder_source, self._text_source = encoder, text_encoder
        self._hand_model, self._method, self.untrained_stride = hand_model, method, stride
        self._entries = Entries(video_cache_dir() if cache else None)
        # Frames and text mostly share one model, and so do the copies that ``for_model`` makes.
        self._build_once = functools.cache(functools.partial(build_encoder, device=device))

    def for_model(self, model: "TrainedModel | None") -> "FrozenModels":
        """The same settings and weights for another model. Raises if they do not fit it."""
        other = copy.copy(self)
        other.model = model
        for name in ("encoder", "text_encoder", "detector", "cache", "shares_space", "unrelated"):
            vars(other).pop(name, None)
        other.check()
        return other

    def for_filling(self) -> "FrozenModels":
        """The same, for filling the cache: it holds no video in memory, and raises where one cannot be kept."""
        other = copy.copy(self)
        other._entries = Entries(video_cache_dir() if self.uses_disk else None, must_keep=True)
        vars(other).pop("cache", None)
        return other

    def check(self) -> None:
        """Refuse, before any video is read, what does not fit the model."""
        if self.model:
            self.model.refuse_other_streams()
        elif type(self.encoder).embed_texts is FrozenEncoder.embed_texts:
            self.encoder.embed_texts([])  # which says that this encoder needs a checkpoint
        _ = self.cache, self.text_encoder

    @property
    def step_sec(self) -> float:
        return self.model.features["step_sec"] if self.model else DEFAULT_STEP_SEC

    @property
    def stride(self) -> int:
        """Videos are indexed at one step in this many."""
        return 1 if self.model else self.untrained_stride

    @property
    def needs_hands(self) -> bool:
        return self.model is not None and self.model.needs_hands

    @functools.cached_property
    def shares_space(self) -> bool:
        """Whether a question's embedding can be compared with a frame's."""
        if self.model is None:
            return True
        return self.model.features["video_kind"] == self.text_encoder.kind and _embeds(self.text_encoder)

    @functools.cached_property
    def encoder(self) -> FrozenEncoder:
        return self._build("video", self._encoder_source, "--encoder")

    @functools.cached_property
    def text_encoder(self) -> FrozenEncoder:
        if self.model is None:
            return self.encoder
        source = self._text_source
        if source is None and self._encoder_source is not None:
            # Frames of one encoder often go with text of the default one, which need not be named.
            is_mixed = self.model.features["text_kind"] == DEFAULT_ENCODER != self.model.features["video_kind"]
            source = None if is_mixed else self._encoder_source
        return self._build("text", source, "--text-encoder")

    @functools.cached_property
    def detector(self) -> HandDetector:
        """Finds hands as those of the model's training were found. One that does not say gets plain ones."""
        method = DEFAULT_HAND_METHOD
        if self.model and self.model.needs_hands:
            method = self.model.features["hand_method"] or "plain"
        require_hand_finder(method)  # before the model is fetched
        return HandDetector(hand_model(self._hand_model), method=method)

    @functools.cached_property
    def cache(self) -> VideoCache:
        method = self._method or (self.model.features["video_method"] if self.model else None)
        return VideoCache(self._entries, self.encoder, self.step_sec, method, stride=self.stride)

    @functools.cached_property
    def unrelated(self) -> np.ndarray:
        """The embedding that confidence is judged against, where frames and text share a space."""
        folder = cache_dir() / "texts" if self.uses_disk else None
        return encode_unrelated(self.text_encoder, folder)

    def encode(
        self, video: Path, *, with_hands: bool, progress: Progress | None = None, on_part: OnPart | None = None
    ) -> EncodedClip:
        """The video as it is searched. Of one that ``handtraj index`` is encoding now, only what that has done."""
        if not with_hands and (begun := self.cache.begun(video)):
            logger.warning(
                "%s: is still being indexed, so only its first %.0f s of %.0f s are searched",
                *(video, len(begun.features) * self.cache.row_sec, begun.duration_sec),
            )
            return begun
        return self.cache.encode(video, self.detector if with_hands else None, progress, on_part)

    def encode_for_training(self, video: Path, progress: Progress | None = None) -> EncodedClip:
        """The whole video at every step, without hands."""
        return self._every_step().encode(video, None, progress)

    def frames_at(self, video: Path, times_sec: Sequence[float]) -> np.ndarray:
        """``(len(times_sec), C)`` embeddings of the frames on screen then.

        They are kept in the cache, and those of a step that is there already cost nothing.
        """
        return self._every_step().frames_at(video, times_sec)

    def hands(self, video: Path, progress: Progress) -> HandTrack | None:
        """The hands alone, from the cache or else from the video."""
        return VideoCache(self._entries, None, self.step_sec).scan(video, self.detector, progress).hands

    def _every_step(self) -> VideoCache:
        return VideoCache(self._entries, self.encoder, self.step_sec, self.cache.method)

    def _build(self, part: str, source: EncoderSource, option: str) -> FrozenEncoder:
        """The encoder for ``part``, if it fits the checkpoint. What a checkpoint names is never loaded unasked."""
        if self.model is None:
            return self._build_once(source)
        kind, checkpoint = self.model.features[f"{part}_kind"], self.model.checkpoint
        if source is None and kind is None:
            raise InputError(f"{checkpoint}: does not say which encoder made its {part} features. {_UNKNOWN[part]}")
        if source is None and kind != DEFAULT_ENCODER:
            raise InputError(f"{checkpoint}: was trained on {part} features of '{kind}'; pass that model with {option}")
        encoder = self._build_once(source)
        self.model.check(encoder.source, **{f"{part}_kind": encoder.kind})
        return encoder


def _embeds(encoder: FrozenEncoder) -> bool:
    """An encoder that is only for trained models may leave ``embed_texts`` out."""
    try:
        encoder.embed_texts(["a hand"])
    except NotImplementedError:
        return False
    return True
