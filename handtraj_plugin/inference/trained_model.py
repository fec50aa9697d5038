"""A checkpoint, ready to answer questions about arrays in memory."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets import nlq_collate
from ..datasets.nlq_dataset import build_pipeline, clip_results
from ..engine.checkpoints import feature_mismatches, features_of, fit_weights, read_checkpoint
from ..engine.config import ConfigSource, load_config, set_feature_widths
from ..engine.runner import building
from ..errors import InputError
from ..fileio.arrays import reading
from ..registry import MODELS, build
from ..structures import HandTrack, Prediction, Query
from ..structures.devices import default_device


class TrainedModel:
    """Runs the config's test pipeline and model. ``features`` says what the checkpoint was trained on."""

    def __init__(
        self,
        config: ConfigSource,
        checkpoint: str | Path,
        *,
        amp: bool = False,
        cfg_options: Mapping[str, Any] | None = None,
    ) -> None:
        cfg, stored = load_config(config, amp=amp, cfg_options=cfg_options), read_checkpoint(checkpoint)
        self.checkpoint, self.features = checkpoint, features_of(stored)
        with building(cfg):
            dataset = cfg.test_dataloader.dataset
            self.features["step_sec"] = self.features["step_sec"] or dataset.step_sec
            set_feature_widths(cfg, self.features)
            self.model = build(MODELS, cfg.model)
            self.pipeline = build_pipeline(dataset.get("pipeline", ()))
        if others := set(self.model.stream_encoders) - {"hands"}:
            raise InputError(f"{cfg.filename}: reads {', '.join(others)}, which only `handtraj test` can supply")
        with reading(checkpoint):
            self.model.load_state_dict(fit_weights(stored, self.model))
        self.model.to(default_device()).eval()
        self.needs_hands = "hands" in self.model.stream_encoders

    def check(self, source: str | Path, **features: Any) -> None:
        """Refuse ``source`` if any of the given entries of ``features`` differs from the checkpoint's."""
        if differences := feature_mismatches(self.features, features):
            raise InputError(f"{source}: does not fit {self.checkpoint}, which {'; '.join(differences)}")

    def predict(
        self,
        queries: Sequence[Query],
        video: np.ndarray,
        texts: Sequence[np.ndarray],
        *,
        hands: HandTrack | None = None,
    ) -> list[Prediction]:
        """Answers about one clip, from float32 ``video (T, C)`` and a ``(L, C)`` text for each query."""
        results = clip_results(queries, video, texts, self.features["step_sec"])
        batch = nlq_collate([self.pipeline(results | dict(hand_track=hands or HandTrack.empty()))])
        return [sample.prediction for sample in self.model.test_step(batch)]
