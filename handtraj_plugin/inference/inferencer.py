"""Questions about a video, answered as time spans."""

import functools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError
from ..extractors.cache import VideoCache
from ..extractors.cache_dir import cache_dir
from ..extractors.defaults import DEFAULT_ENCODER, DEFAULT_STEP_SEC
from ..extractors.encoded_clip import FEATURE_SUFFIXES, EncodedClip, stored_clip
from ..extractors.encoders import FrozenEncoder, build_encoder
from ..extractors.hand_model import hand_model
from ..extractors.hands import HandDetector
from ..fileio.features import FeatureStore
from ..fileio.hands import read_hands
from ..fileio.video import open_video
from ..limits import MAX_QUERY_CHARS
from ..structures import Prediction, Query
from .report import write_report
from .similarity import similarity_answer

if TYPE_CHECKING:
    from ..engine.config import ConfigSource
    from .trained_model import TrainedModel

logger = logging.getLogger(__name__)

UNTRAINED_NOTE = "Untrained mode: answers come from the frozen encoder's similarity alone, and do not use hands."
_BATCH_QUESTIONS = 16
_UNKNOWN = {
    "video": "Ask about stored features of that kind, or pass --encoder if you know that it made them",
    "text": "Pass --text-encoder; for GroundNLQ's weights it is openai/clip-vit-base-patch32",
}


class NLQInferencer:
    """Encodes a video once, and answers any number of questions about it.

    With a ``config`` and a ``checkpoint`` it runs that model; with neither, it is untrained and does not use hands.
    ``encoder`` and ``text_encoder`` are Hugging Face names, folders or ``FrozenEncoder`` objects, and the second
    defaults to the first. ``cache=False`` keeps encoded videos off the disk.
    """

    def __init__(
        self,
        config: "ConfigSource | None" = None,
        checkpoint: str | Path | None = None,
        *,
        encoder: str | Path | FrozenEncoder | None = None,
        text_encoder: str | Path | FrozenEncoder | None = None,
        hand_model: str | Path | None = None,
        cache: bool = True,
        amp: bool = False,
        cfg_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._encoder_source, self._text_source = encoder, text_encoder
        self._hand_model, self._use_disk = hand_model, cache
        self._build_once = functools.cache(build_encoder)  # frames and text mostly share one model
        self._model: TrainedModel | None = None
        if config is not None and checkpoint is not None:
            from . import trained_model

            self._model = trained_model.TrainedModel(config, checkpoint, amp=amp, cfg_options=cfg_options)
            self._step_sec = self._model.features["step_sec"]
        elif config is not None or checkpoint is not None:
            raise InputError("give both --config and --checkpoint, or neither for the untrained mode")
        elif text_encoder is not None:
            raise InputError("the untrained mode needs one model for frames and text: give --encoder alone")
        else:
            logger.warning(UNTRAINED_NOTE)
            self._step_sec = DEFAULT_STEP_SEC

    def __call__(
        self,
        video: str | Path,
        questions: str | Sequence[str],
        *,
        data_root: str | Path | None = None,
        hands: str | Path | None = None,
        report: str | Path | None = None,
    ) -> list[dict[str, Any]]:
        """``{"query": ..., "spans": [[start_sec, end_sec, score], ...]}`` for each question, best span first.

        ``video`` is a video file, a file of stored features, or with ``data_root`` the name of one of its clips.
        ``hands`` is a hands file to use instead of the clip's own. ``report`` is an HTML page to write.
        """
        texts = _checked([questions] if isinstance(questions, str) else list(questions))
        if report is not None and Path(report).suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{report}: a report's name must end in .html")
        track = None if hands is None else read_hands(hands)
        wants_hands = track is None and (report is not None or (self._model is not None and self._model.needs_hands))
        if data_root is not None:
            clip = self._stored(FeatureStore(Path(data_root, "video")), str(video), wants_hands)
        elif (path := Path(video)).suffix in FEATURE_SUFFIXES:
            clip = self._stored(FeatureStore(path.parent), path.stem, wants_hands)
        else:
            clip = self._encoded(path, wants_hands)
        clip = replace(clip, hands=track or clip.hands)

        duration_sec = clip.duration_sec or len(clip.features) * (clip.meta.step_sec or self._step_sec)
        queries = [
            Query(clip_uid=clip.name, annotation_uid="question", query_idx=index, text=text, duration_sec=duration_sec)
            for index, text in enumerate(texts)
        ]
        batches = (queries[start : start + _BATCH_QUESTIONS] for start in range(0, len(queries), _BATCH_QUESTIONS))
        predictions = [prediction for batch in batches for prediction in self._predict(clip, batch)]
        if report is not None:
            note = f"Answers of {Path(self._model.checkpoint).name}." if self._model else UNTRAINED_NOTE
            videos = {clip.name: clip.video} if clip.video else None
            write_report(report, predictions, queries, hands=lambda _: clip.hands, videos=videos, note=note)
        return [{"query": text, "spans": _spans(one)} for text, one in zip(texts, predictions, strict=True)]

    def _encoded(self, video: Path, with_hands: bool) -> EncodedClip:
        with open_video(video, max_side=1):  # a bad file is refused before any model is fetched
            pass
        cache = self._cache
        self._text_encoder  # noqa: B018 (one that does not fit is refused before the long part)
        return cache.encode(video, self._detector if with_hands else None)

    def _stored(self, store: FeatureStore, name: str, with_hands: bool) -> EncodedClip:
        clip, where = stored_clip(store, name, with_hands=with_hands), store.where(name)
        if self._model is None:
            if clip.meta.kind != self._encoder.kind or clip.meta.step_sec is None:
                raise InputError(
                    f"{where}: the untrained mode needs features of its own encoder, '{self._encoder.kind}', with their"
                    f" step; meta.json gives the kind {clip.meta.kind!r} and the step {clip.meta.step_sec}."
                    " Pass the --encoder that made them, or a --config and a --checkpoint"
                )
        else:
            self._model.check(where, video_kind=clip.meta.kind, step_sec=clip.meta.step_sec)
            if with_hands and self._model.needs_hands and clip.hands is None:
                raise InputError(f"{where}: the model needs hands, and ../hands/{name}.npz is missing; give --hands")
        return clip

    def _predict(self, clip: EncodedClip, queries: list[Query]) -> list[Prediction]:
        texts = [query.text for query in queries]
        if self._model is None:
            embeddings, step_sec = self._encoder.embed_texts(texts), clip.meta.step_sec or self._step_sec
            return [similarity_answer(*pair, clip.features, step_sec) for pair in zip(queries, embeddings, strict=True)]
        self._model.check(clip.video or clip.name, video_dim=clip.features.shape[1])
        tokens = self._text_encoder.encode_tokens(texts)
        self._model.check(self._text_encoder.source, text_dim=tokens[0].shape[1])
        return self._model.predict(queries, clip.features, tokens, hands=clip.hands)

    def _build(self, part: str, source: str | Path | FrozenEncoder | None, option: str) -> FrozenEncoder:
        """The encoder for ``part``, if it fits the checkpoint. What a checkpoint names is never loaded unasked."""
        if self._model is None:
            return self._build_once(source)
        kind, checkpoint = self._model.features[f"{part}_kind"], self._model.checkpoint
        if source is None and kind is None:
            raise InputError(f"{checkpoint}: does not say which encoder made its {part} features. {_UNKNOWN[part]}")
        if source is None and kind != DEFAULT_ENCODER:
            raise InputError(f"{checkpoint}: was trained on {part} features of '{kind}'; pass that model with {option}")
        encoder = self._build_once(source)
        self._model.check(encoder.source, **{f"{part}_kind": encoder.kind})
        return encoder

    @functools.cached_property
    def _encoder(self) -> FrozenEncoder:
        return self._build("video", self._encoder_source, "--encoder")

    @functools.cached_property
    def _text_encoder(self) -> FrozenEncoder:
        return self._build("text", self._text_source or self._encoder_source, "--text-encoder")

    @functools.cached_property
    def _detector(self) -> HandDetector:
        return HandDetector(hand_model(self._hand_model))

    @functools.cached_property
    def _cache(self) -> VideoCache:
        return VideoCache(cache_dir() / "videos" if self._use_disk else None, self._encoder, self._step_sec)


def _checked(texts: list[str]) -> list[str]:
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str) or not text.strip() or text != text.encode(errors="replace").decode():
            raise InputError(f"question {number} is empty or not text")
        if len(text) > MAX_QUERY_CHARS:
            raise InputError(f"question {number} has {len(text):,} characters, past the limit of {MAX_QUERY_CHARS:,}")
    return texts


def _spans(prediction: Prediction) -> list[list[float]]:
    assert prediction.scores is not None
    return np.column_stack([prediction.spans_sec, prediction.scores]).astype(np.float64).round(4).tolist()
