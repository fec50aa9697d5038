"""The feature extractors: frozen models that turn videos and questions into what a model reads."""

import copy
import functools
import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..checkpoints.features import feature_mismatch
from ..errors import InputError
from ..extractors.cache import OnPart, VideoCache
from ..extractors.defaults import (
    DEFAULT_ENCODER,
    DEFAULT_HAND_METHOD,
    DEFAULT_STEP_SEC,
    MULTILINGUAL_ENCODER,
    STRIDES,
    UNTRAINED_STRIDE,
)
from ..extractors.encoders import FrozenEncoder, build_encoder
from ..extractors.entries import Entries
from ..extractors.hands import HandDetector, require_hand_finder
from ..extractors.hands.model import hand_model
from ..extractors.questions import as_description
from ..extractors.scan import Progress
from ..fileio.annotations.entries import tidy
from ..fileio.folders import cache_dir, video_cache_dir
from ..limits import MAX_QUERY_CHARS
from ..structures import Clip, HandTrack, Query
from ..structures.segments import distinct_steps
from .references import References

logger = logging.getLogger(__name__)

EncoderSource = str | Path | FrozenEncoder | None
_UNKNOWN = {
    "video": "Ask about stored features of that kind, or pass --encoder if you know that it made them",
    "text": "Pass --text-encoder; for GroundNLQ's weights it is openai/clip-vit-base-patch32",
}


@dataclass(frozen=True)
class Needs:
    """What a checkpoint needs of its inputs. ``features`` is the provenance of those that it was trained on."""

    checkpoint: Path
    features: dict[str, Any]
    streams: frozenset[str]

    @property
    def hands(self) -> bool:
        return "hands" in self.streams

    @property
    def other_streams(self) -> list[str]:
        return sorted(self.streams - {"hands"})

    def check(self, source: str | Path, **features: Any) -> None:
        """Refuse ``source`` if any of the given entries of ``features`` differs from the checkpoint's."""
        if mismatch := feature_mismatch(self.features, features):
            raise InputError(f"{source}: does not fit {self.checkpoint}, which {mismatch}")

    def refuse_other_streams(self) -> None:
        if streams := " and ".join(self.other_streams):
            remedy = "ask about a clip of --data-root"
            raise InputError(f"{self.checkpoint}: reads {streams}, which a video lacks; {remedy}")


class FeatureExtractors:
    """The encoders, the hand detector and the cache, each loaded on first use. The options are ``NLQInferencer``'s.

    They serve the zero-shot model, unless ``for_model`` has given them a checkpoint's ``needs``.
    """

    def __init__(
        self,
        *,
        device: torch.device,
        encoder: EncoderSource = None,
        text_encoder: EncoderSource = None,
        hand_model: str | Path | None = None,
        method: str | None = None,
        cache: bool = True,
        stride: int = UNTRAINED_STRIDE,
    ) -> None:
        if stride not in STRIDES:
            raise InputError(f"the stride must be {' or '.join(map(str, STRIDES))}, not {stride}")
        self.needs: Needs | None = None
        self.uses_disk, self.device = cache, device
        self.zero_shot_stride = stride
        self._encoder_source, self._text_source = encoder, text_encoder
        self._hand_model, self._method = hand_model, method
        self._entries = Entries(video_cache_dir() if cache else None)
        self._text_turn = threading.RLock()  # a user's encoder may not expect two threads
        # Frames and text mostly share one model, and so do the copies that ``for_model`` makes.
        self._build_once = functools.cache(functools.partial(build_encoder, device=device))
        self._embed_once = functools.lru_cache(4096)(lambda encoder, text: encoder.embed_texts([text])[0])

    def for_model(self, needs: Needs | None) -> "FeatureExtractors":
        """The same settings and weights, for another model."""
        other = copy.copy(self)
        other.needs = needs
        for name in ("encoder", "text_encoder", "detector", "cache", "shares_space", "references"):
            vars(other).pop(name, None)
        return other

    def for_filling(self) -> "FeatureExtractors":
        """The same, for filling the cache: it holds no video in memory, and raises where one cannot be kept."""
        other = copy.copy(self)
        other._entries = Entries(video_cache_dir() if self.uses_disk else None, must_keep=True)
        vars(other).pop("cache", None)
        return other

    def check(self) -> None:
        """Refuse, before any video is read, what does not fit the model."""
        if self.needs:
            self.needs.refuse_other_streams()
        elif type(self.encoder).embed_texts is FrozenEncoder.embed_texts:
            self.encoder.embed_texts([])  # which says that this encoder needs a checkpoint
        _ = self.cache, self.text_encoder

    @property
    def step_sec(self) -> float:
        return self.needs.features["step_sec"] if self.needs else DEFAULT_STEP_SEC

    @property
    def stride(self) -> int:
        """Videos are indexed at one step in this many."""
        return 1 if self.needs else self.zero_shot_stride

    @property
    def needs_hands(self) -> bool:
        return self.needs is not None and self.needs.hands

    @functools.cached_property
    def shares_space(self) -> bool:
        """Whether a question's embedding can be compared with a frame's."""
        if self.needs is None:
            return True
        return self.needs.features["video_kind"] == self.text_encoder.kind and _embeds(self.text_encoder)

    @functools.cached_property
    def encoder(self) -> FrozenEncoder:
        return self._build("video", self._encoder_source, "--encoder")

    @functools.cached_property
    def text_encoder(self) -> FrozenEncoder:
        if self.needs is None:
            return self.encoder
        source = self._text_source
        if source is None and self._encoder_source is not None:
            # Frames of one encoder often go with text of the default one, which need not be named.
            is_mixed = self.needs.features["text_kind"] == DEFAULT_ENCODER != self.needs.features["video_kind"]
            source = None if is_mixed else self._encoder_source
        return self._build("text", source, "--text-encoder")

    @functools.cached_property
    def detector(self) -> HandDetector:
        """Finds hands as those of the model's training were found. One that does not say gets plain ones."""
        method = DEFAULT_HAND_METHOD
        if self.needs and self.needs.hands:
            method = self.needs.features["hand_method"] or "plain"
        require_hand_finder(method)  # before the model is fetched
        return HandDetector(hand_model(self._hand_model), method=method)

    @functools.cached_property
    def cache(self) -> VideoCache:
        method = self._method or (self.needs.features["video_method"] if self.needs else None)
        return VideoCache(self._entries, self.encoder, self.step_sec, method, stride=self.stride)

    @functools.cached_property
    def references(self) -> References:
        """What confidence and blank frames are judged against, where frames and text share a space."""
        folder = cache_dir() / "texts" if self.uses_disk else None
        with self._text_turn:
            return References.of(self.text_encoder, folder)

    def unreadable(self, text: str) -> str | None:
        """Why the encoder can make nothing of ``text``, or None if it can."""
        if not any(map(str.isalnum, text)):
            return f"the question {text!r} has no words"
        with self._text_turn:
            if text.isascii() or self.text_encoder.can_read(text):
                return None
        source = self.text_encoder.source
        other = "" if source == MULTILINGUAL_ENCODER else f", or use --encoder {MULTILINGUAL_ENCODER}"
        if other and self.needs:
            other += " without this checkpoint"
        return f"{source}: cannot read the script of {text!r}. Ask in English{other}"

    def embed(self, description: str) -> np.ndarray:
        """``(C,)``, in the frames' space."""
        with self._text_turn:
            return np.asarray(self._embed_once(self.text_encoder, description), np.float32)

    def queries(self, texts: Sequence[str]) -> list[Query]:
        """With their tokens for a trained model, and their embeddings where frames and text share a space."""
        queries = []
        embedding: np.ndarray | None
        for index, text in enumerate(texts):
            if self.needs is None:
                tokens, embedding = None, self.embed(as_description(text))
            else:
                tokens, embedding = self._tokens_and_embedding(text)
                self.needs.check(self.text_encoder.source, text_dim=tokens.shape[1])
            ids: dict[str, Any] = dict(clip_uid="", annotation_uid="question", query_idx=index)
            queries.append(Query(**ids, text=text, tokens=tokens, embedding=embedding))
        return queries

    def encode(
        self, video: Path, *, with_hands: bool, progress: Progress | None = None, on_part: OnPart | None = None
    ) -> Clip:
        """The video as it is searched. Of one that ``handtraj index`` is encoding now, only what that has done."""
        if not with_hands and (begun := self.cache.begun(video)):
            logger.warning(
                "%s: is still being indexed, so only its first %.0f s of %.0f s are searched",
                *(video, begun.grid.duration_sec, begun.duration_sec),
            )
            return begun
        return self.cache.encode(video, self.detector if with_hands else None, progress, on_part)

    def encode_for_training(self, video: Path, progress: Progress | None = None) -> Clip:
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

    def _tokens_and_embedding(self, text: str) -> tuple[np.ndarray, np.ndarray | None]:
        with self._text_turn:
            if not self.shares_space:
                return np.asarray(self.text_encoder.encode_tokens([text])[0], np.float32), None
            tokens, embeddings = self.text_encoder.encode_questions([text])
        return np.asarray(tokens[0], np.float32), None if embeddings is None else np.asarray(embeddings[0], np.float32)

    def _every_step(self) -> VideoCache:
        return VideoCache(self._entries, self.encoder, self.step_sec, self.cache.method)

    def _build(self, part: str, source: EncoderSource, option: str) -> FrozenEncoder:
        """The encoder for ``part``, if it fits the checkpoint. What a checkpoint names is never loaded unasked."""
        if self.needs is None:
            return self._build_once(source)
        kind, checkpoint = self.needs.features[f"{part}_kind"], self.needs.checkpoint
        if source is None and kind is None:
            raise InputError(f"{checkpoint}: does not say which encoder made its {part} features. {_UNKNOWN[part]}")
        if source is None and kind != DEFAULT_ENCODER:
            raise InputError(f"{checkpoint}: was trained on {part} features of '{kind}'; pass that model with {option}")
        encoder = self._build_once(source)
        self.needs.check(encoder.source, **{f"{part}_kind": encoder.kind})
        return encoder


def checked_questions(questions: str | Sequence[str]) -> list[str]:
    texts = [questions] if isinstance(questions, str) else list(questions)
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str) or not text.strip() or text != text.encode(errors="replace").decode():
            raise InputError(f"question {number} is empty or not text")
        if len(text) > MAX_QUERY_CHARS:
            raise InputError(f"question {number} has {len(text):,} characters, past the limit of {MAX_QUERY_CHARS:,}")
    return texts


def checked_steps(steps: Sequence[str]) -> list[str]:
    """Each once, as a file of labels would spell it."""
    if not (texts := distinct_steps(map(tidy, checked_questions(steps)))):
        raise InputError("give at least one step")
    return texts


def _embeds(encoder: FrozenEncoder) -> bool:
    """An encoder that is only for trained models may leave ``embed_texts`` out."""
    try:
        encoder.embed_texts(["a hand"])
    except NotImplementedError:
        return False
    return True
