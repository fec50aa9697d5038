"""A checkpoint, ready to answer questions about arrays in memory."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..datasets import nlq_collate
from ..datasets.nlq_dataset import build_pipeline, clip_results
from ..engine.checkpoints import feature_mismatches, features_of, fit_weights, read_checkpoint, warn_of_method
from ..engine.config import ConfigSource
from ..engine.recorded_config import checkpoint_config
from ..engine.runner import building
from ..errors import InputError
from ..fileio.arrays import reading
from ..registry import MODELS, build
from ..structures import HandTrack, Prediction, Query
from ..structures.devices import DeviceName, choose_device

logger = logging.getLogger(__name__)


class ModelClip(NamedTuple):
    video: np.ndarray
    inputs: dict[str, Any]
    step_sec: float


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
    ) -> None:
        device = choose_device(device)
        stored = read_checkpoint(checkpoint)
        cfg = checkpoint_config(checkpoint, stored, config, amp=amp, device=device, cfg_options=cfg_options)
        self.checkpoint, self.features = checkpoint, features_of(stored)
        with building(cfg):
            self.dataset = dataset = cfg.test_dataloader.dataset
            self.features["step_sec"] = self.features["step_sec"] or dataset.step_sec
            self.model = build(MODELS, cfg.model)
            self.pipeline = build_pipeline(dataset.get("pipeline", ()))
        self.other_streams = sorted(set(self.model.stream_encoders) - {"hands"})
        with reading(checkpoint):
            self.model.load_state_dict(fit_weights(stored, self.model))
        self.model.to(device).eval()
        self.needs_hands = "hands" in self.model.stream_encoders
        if dataset.get("shuffle_hands"):
            logger.warning(
                "%s: is a control, trained on other clips' hands; here it gets each video's own.", checkpoint
            )

    def check(self, source: str | Path, **features: Any) -> None:
        """Refuse ``source`` if any of the given entries of ``features`` differs from the checkpoint's."""
        if differences := feature_mismatches(self.features, features):
            raise InputError(f"{source}: does not fit {self.checkpoint}, which {'; '.join(differences)}")

    def note_method(self, method: str) -> None:
        warn_of_method(self.checkpoint, self.features, {"video_method": method})

    def refuse_other_streams(self) -> None:
        if self.other_streams:
            streams = " and ".join(self.other_streams)
            raise InputError(
                f"{self.checkpoint}: reads {streams}, which a video lacks; ask about a clip of --data-root"
            )

    def encode(
        self,
        video: np.ndarray,
        *,
        hands: HandTrack | None = None,
        step_sec: float | None = None,
        streams: Mapping[str, Any] | None = None,
    ) -> ModelClip:
        if not streams:
            self.refuse_other_streams()
        inputs = dict(streams or {}, hand_track=hands or HandTrack.empty())
        return ModelClip(video, inputs, step_sec or self.features["step_sec"])

    def answer(
        self, clip: ModelClip, queries: Sequence[Query], texts: Sequence[np.ndarray], embeddings: np.ndarray | None
    ) -> list[Prediction]:
        inputs = dict(clip.inputs)
        for known in inputs.pop("queries", ()):
            queries = [replace(q, video_uid=known.video_uid, video_start_sec=known.video_start_sec) for q in queries]
        results = clip_results(queries, clip.video, texts, clip.step_sec, embeddings=embeddings)
        batch = nlq_collate([self.pipeline(results | inputs)])
        return [sample.prediction for sample in self.model.test_step(batch)]

    def predict(
        self,
        queries: Sequence[Query],
        video: np.ndarray,
        texts: Sequence[np.ndarray],
        *,
        hands: HandTrack | None = None,
    ) -> list[Prediction]:
        """Answers about one clip, from float32 ``video (T, C)`` and a ``(L, C)`` text for each query."""
        return self.answer(self.encode(video, hands=hands), queries, texts, None)
