"""A checkpoint, ready to answer questions about arrays in memory."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ..checkpoints.features import feature_mismatch, features_of
from ..checkpoints.reading import read_checkpoint
from ..checkpoints.weights import load_model
from ..datasets.collate import data_sample, nlq_collate
from ..datasets.nlq_dataset import build_pipeline, clip_results
from ..datasets.transforms import GazePoint, HandLandmark, ObjectFeatures
from ..engine.config import ConfigSource, ask_for_spans
from ..engine.devices import DeviceName, choose_device
from ..engine.fitted_config import checkpoint_config
from ..engine.runner import building
from ..errors import InputError
from ..fileio.data_root import PARTS
from ..models.localizers.base import BaseLocalizer, has_shortcut
from ..models.localizers.located import Inputs, Located, to_prediction
from ..registry import MODELS, build
from ..structures import HandTrack, Prediction, Query, TimeGrid

logger = logging.getLogger(__name__)

_STREAMS = dict(hands=HandLandmark, gaze=GazePoint, objects=ObjectFeatures)
_ANY_QUERY = Query(clip_uid="clip", annotation_uid="question", query_idx=0, text="")


class ModelClip(NamedTuple):
    encoded: Any  # from ``BaseLocalizer.encode``
    grid: TimeGrid


class TrainedModel:
    """Runs the config's test pipeline and model. ``features`` says what the checkpoint was trained on."""

    def __init__(
        self,
        config: ConfigSource | None,
        checkpoint: str | Path,
        *,
        amp: bool = False,
        device: DeviceName = None,
        cfg_options: Mapping[str, Any] | None = None,
        least_spans: int | None = None,
    ) -> None:
        device = choose_device(device)
        stored = read_checkpoint(checkpoint)
        cfg = checkpoint_config(checkpoint, stored, config, amp=amp, device=device, cfg_options=cfg_options)
        if least_spans:
            ask_for_spans(cfg, least_spans)
        self.checkpoint, self.features = checkpoint, features_of(stored)
        with building(cfg):
            self.dataset = dataset = cfg.test_dataloader.dataset
            self.features["step_sec"] = self.features["step_sec"] or dataset.step_sec
            self.model = build(MODELS, cfg.model)
            self.pipeline = build_pipeline(dataset.get("pipeline", ()))
        if not isinstance(self.model, BaseLocalizer):
            raise InputError(f"{cfg.filename}: its model must be a subclass of handtraj_plugin.models.BaseLocalizer")
        load_model(self.model, checkpoint, stored)
        self.model.to(device).eval()
        added = [name for name, kind in _STREAMS.items() if any(isinstance(t, kind) for t in self.pipeline.transforms)]
        added += {*(dataset.get("data_prefix") or ())} - {*PARTS}  # which a transform of the user's own reads
        streams = set(added if self.model.streams is None else self.model.streams)
        self.needs_hands, self.other_streams = "hands" in streams, sorted(streams - {"hands"})
        # A subclass that changes only ``predict`` has left its parent's ``encode`` and ``answer`` behind.
        self._methods = type(self.model) if has_shortcut(self.model, "answer", "predict") else BaseLocalizer
        if dataset.get("shuffle_hands"):
            logger.warning(
                "%s: is a control, trained on other clips' hands; here it gets each video's own.", checkpoint
            )

    def check(self, source: str | Path, **features: Any) -> None:
        """Refuse ``source`` if any of the given entries of ``features`` differs from the checkpoint's."""
        if mismatch := feature_mismatch(self.features, features):
            raise InputError(f"{source}: does not fit {self.checkpoint}, which {mismatch}")

    def refuse_other_streams(self) -> None:
        if self.other_streams:
            streams = " and ".join(self.other_streams)
            raise InputError(
                f"{self.checkpoint}: reads {streams}, which a video lacks; ask about a clip of --data-root"
            )

    @torch.no_grad()
    def encode(
        self,
        video: np.ndarray,
        *,
        hands: HandTrack | None = None,
        step_sec: float | None = None,
        start_sec: float = 0.0,
        query: Query = _ANY_QUERY,
        streams: Mapping[str, Any] | None = None,
    ) -> ModelClip:
        """The part of the work that no question changes. It keeps a reference to ``video``, and no copy.

        ``streams`` is a data root's ``stream_inputs``, and ``query`` any one of the clip's, for its place in its video.
        """
        if not streams:
            self.refuse_other_streams()
        text = np.zeros((1, self.features["text_dim"]))
        results = self._results([query], video, [text], step_sec or self.features["step_sec"], start_sec=start_sec)
        results = self.pipeline(results | dict(streams or {}, hand_track=hands or HandTrack.empty()))
        batch = nlq_collate([results])
        batch["inputs"]["video"] = torch.from_numpy(np.require(results["video"], requirements=["C", "W"]))[None]
        inputs = self.model.data_preprocessor(batch)["inputs"]
        return ModelClip(self._methods.encode(self.model, inputs), results["grid"])

    def encode_texts(self, texts: Sequence[np.ndarray], embeddings: np.ndarray | None = None) -> Inputs:
        """The model's inputs for some questions, about any clip. They pass the pipeline with a clip of one step."""
        video = np.zeros((1, self.features["video_dim"]))
        results = self._results([_ANY_QUERY] * len(texts), video, texts, self.features["step_sec"], embeddings)
        if not self.other_streams:
            results = self.pipeline(results | dict(hand_track=HandTrack.empty()))
        return self.model.data_preprocessor(nlq_collate([results]))["inputs"]

    def is_new(self, text: Inputs) -> bool:
        """Whether one question is worded unlike all that were taught, and so is due the untrained answer."""
        return "embeddings" in text and bool(self.model.fallback.is_new(text["embeddings"]))

    def is_taught(self, text: Inputs) -> bool:
        """Whether no part of one question's wording is new. Without a shared space there is no telling."""
        return "embeddings" not in text or self.model.is_taught(text["embeddings"])

    @torch.no_grad()
    def answer(self, clip: ModelClip, queries: Sequence[Query], texts: Inputs) -> list[Prediction]:
        """The model's own answers, whatever ``is_new`` says."""
        samples = [data_sample(query, clip.grid) for query in queries]
        rows = self._methods.answer(self.model, clip.encoded, texts, samples)
        return [to_prediction(Located(*row), sample) for row, sample in zip(rows, samples, strict=True)]

    @torch.no_grad()
    def timelines(self, clips: Iterable[ModelClip], texts: Inputs) -> list[np.ndarray] | None:
        """``(B, T)`` for each clip, from a model that gives them far sooner than its answers."""
        is_offered = has_shortcut(self.model, "timelines", "answer", "predict")
        return self.model.timelines(list(clips), texts) if is_offered else None

    def _results(
        self,
        queries: Sequence[Query],
        video: np.ndarray,
        texts: Sequence[np.ndarray],
        step_sec: float,
        embeddings: np.ndarray | None = None,
        start_sec: float = 0.0,
    ) -> dict:
        video, *texts = (np.asarray(x, np.float32) for x in (video, *texts))
        embeddings = None if embeddings is None else np.asarray(embeddings, np.float32)
        return clip_results(queries, video, texts, step_sec, embeddings=embeddings, start_sec=start_sec)
