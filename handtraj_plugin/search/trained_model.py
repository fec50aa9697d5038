"""A checkpoint, ready to answer questions about arrays in memory."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ..checkpoints.reading import feature_mismatches, features_of, fit_weights, read_checkpoint, warn_of_method
from ..datasets.collate import data_sample, nlq_collate
from ..datasets.nlq_dataset import build_pipeline, clip_results
from ..engine.config import ConfigSource
from ..engine.devices import DeviceName, choose_device
from ..engine.recorded_config import checkpoint_config
from ..engine.runner import building
from ..errors import InputError
from ..fileio.arrays import reading
from ..models import MatchBackbone
from ..registry import MODELS, build
from ..structures import HandTrack, Prediction, Query, TimeGrid

logger = logging.getLogger(__name__)

Inputs = Mapping[str, torch.Tensor]
_ANY_QUERY = Query(clip_uid="clip", annotation_uid="question", query_idx=0, text="")


class ModelClip(NamedTuple):
    encoded: Any  # from ``NLQLocalizer.encode``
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
        is_match = type(self.model.backbone) is MatchBackbone  # a subclass may read more
        self.reads_tokens = not (is_match and self.model.fallback.wording.count)  # or only the questions' embeddings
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

    def predict(
        self,
        queries: Sequence[Query],
        video: np.ndarray,
        texts: Sequence[np.ndarray],
        *,
        hands: HandTrack | None = None,
        embeddings: np.ndarray | None = None,
    ) -> list[Prediction]:
        """Answers about one clip, from ``video (T, C)`` and a ``(L, C)`` text for each query.

        ``embeddings (B, C)`` are the questions in the frames' space, for a model that was trained with them.
        """
        clip = self.encode(video, hands=hands, query=queries[0])
        return self.answer(clip, queries, self.encode_texts(texts, embeddings))

    @torch.no_grad()
    def encode(
        self,
        video: np.ndarray,
        *,
        hands: HandTrack | None = None,
        step_sec: float | None = None,
        query: Query = _ANY_QUERY,
        streams: Mapping[str, Any] | None = None,
    ) -> ModelClip:
        """The part of the work that no question changes. It keeps a reference to ``video``, and no copy.

        ``streams`` is a data root's ``stream_inputs``, and ``query`` any one of the clip's, for its place in its video.
        """
        if not streams:
            self.refuse_other_streams()
        text, step_sec = np.zeros((1, self.features["text_dim"]), np.float32), step_sec or self.features["step_sec"]
        results = clip_results([query], np.asarray(video, np.float32), [text], step_sec)
        results = self.pipeline(results | dict(streams or {}, hand_track=hands or HandTrack.empty()))
        batch = nlq_collate([results])
        batch["inputs"]["video"] = torch.from_numpy(np.require(results["video"], requirements=["C", "W"]))[None]
        return ModelClip(self.model.encode(self.model.data_preprocessor(batch)["inputs"]), results["grid"])

    def encode_texts(self, texts: Sequence[np.ndarray], embeddings: np.ndarray | None = None) -> Inputs:
        """The model's inputs for some questions, about any clip. They pass the pipeline with a clip of one step."""
        video, texts = np.zeros((1, self.features["video_dim"]), np.float32), [np.asarray(x, np.float32) for x in texts]
        was_trained_without = self.model.late_fusion and not self.model.fallback.wording.count
        embeddings = None if embeddings is None or was_trained_without else np.asarray(embeddings, np.float32)
        results = clip_results(
            [_ANY_QUERY] * len(texts), video, texts, self.features["step_sec"], embeddings=embeddings
        )
        if not self.other_streams:
            results = self.pipeline(results | dict(hand_track=HandTrack.empty()))
        return self.model.data_preprocessor(nlq_collate([results]))["inputs"]

    def encode_embeddings(self, embeddings: np.ndarray) -> Inputs:
        """``encode_texts`` for a model without ``reads_tokens``."""
        return self.encode_texts(list(np.zeros((len(embeddings), 1, self.features["text_dim"]))), embeddings)

    def answer(self, clip: ModelClip, queries: Sequence[Query], texts: Inputs) -> list[Prediction]:
        samples = [data_sample(query, clip.grid) for query in queries]
        return [sample.prediction for sample in self.model.predict(texts, samples, clip.encoded)]

    @torch.no_grad()
    def promise(self, clips: Iterable[ModelClip], text: Inputs) -> list[float]:
        """With late fusion, for one question: about the score of each clip's best span, without finding that span."""
        return [curves.max() for curves in self._timelines(clips, text)]

    @torch.no_grad()
    def logits(self, clip: ModelClip, texts: Inputs) -> np.ndarray:
        """With late fusion, ``(B, T)``: each step's score for each question."""
        [chances] = self._timelines([clip], texts)
        return torch.from_numpy(chances).logit(1e-7).numpy()

    @torch.no_grad()
    def gives_probability(self, clip: ModelClip, text: Inputs) -> bool:
        """Whether one question's best score is the chance that it is there: with late fusion, on familiar ground."""
        if not self.model.late_fusion:
            return False
        return not self.model.fusion_path.is_unknown(
            clip.encoded, self.model.fusion_path.encode_queries(text), text["clip_index"]
        )[0]

    def is_new_scene(self, clip: ModelClip) -> bool:
        """Whether the clip gets the untrained answer to any question."""
        return self.model.late_fusion and self.model.fusion_path.is_new_scene(clip.encoded)

    @torch.no_grad()
    def knows_wording(self, text: Inputs) -> bool:
        """With late fusion and a shared space: whether one question is worded like those of training."""
        return bool(self.model.fallback.is_familiar(self.model.fusion_path.encode_queries(text).novelty))

    def _timelines(self, clips: Iterable[ModelClip], texts: Inputs) -> list[np.ndarray]:
        fusion = self.model.fusion_path
        return fusion.timelines(list(clips), fusion.encode_queries(texts))
