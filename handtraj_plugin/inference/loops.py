"""mmengine's validation and test loops, answering through the predictor."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from mmengine.runner import Runner, TestLoop, ValLoop
from mmengine.runner.amp import autocast

from ..datasets import NLQDataset
from ..engine.config import CHOSEN
from ..engine.devices import default_device
from ..engine.runner import building, model_of
from ..errors import InputError
from ..extractors.defaults import DEFAULT_ENCODER
from ..extractors.naming import clip_videos
from ..fileio.predictions import spans_wanted
from ..models import BaseLocalizer
from ..models.base import clip_inputs
from ..registry import LOOPS
from ..structures import Clip
from .extractors import EncoderSource, FeatureExtractors
from .predictor import Predictor

logger = logging.getLogger("handtraj_plugin")


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


class _PredictorLoop:
    """Each process answers its own batches, with the config's ``post_processors``, before the metric sees them.

    Args:
        encoder: The one that made the features, for the post-processors. The default one need not be named.
        refine: Whether ``CloserLook`` may add frames.
        drop: The streams to hide. Each is then as if it had never been detected, and ``video`` is blank.
        in_order: A batch is all the steps of one clip, in the order of doing.
    """

    runner: Runner
    dataloader: Any
    evaluator: Any
    fp16: bool
    stage: str

    def __init__(
        self,
        *args: Any,
        encoder: EncoderSource = None,
        refine: bool = True,
        drop: Sequence[str] = (),
        in_order: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(*args, **options)
        self.encoder, self.refine, self.drop, self.in_order = encoder, refine, as_names(drop), in_order
        self._predictor: Predictor | None = None

    @torch.no_grad()
    def run_iter(self, idx: int, data_batch: Any) -> None:
        if not isinstance(model_of(self.runner), BaseLocalizer):  # another project's model, on a config of ours
            return super().run_iter(idx, data_batch)  # type: ignore[misc]
        self.runner.call_hook(f"before_{self.stage}_iter", batch_idx=idx, data_batch=data_batch)
        with autocast(enabled=self.fp16):
            samples = self._answer(self._hidden(data_batch["inputs"]), data_batch["data_samples"])
        self.evaluator.process(data_samples=samples, data_batch=data_batch)
        self.runner.call_hook(f"after_{self.stage}_iter", batch_idx=idx, data_batch=data_batch, outputs=samples)

    @property
    def predictor(self) -> Predictor:
        """It is made on first use, after a checkpoint has had its say about the model and the post-processors."""
        cfg, model = self.runner.cfg, model_of(self.runner)
        if self._predictor is None or self._predictor.model is not model:
            assert isinstance(model, BaseLocalizer)
            steps = cfg.get("post_processors") or ()
            out_file = getattr(self.evaluator.metrics[0], "out_file", None)
            wanted = spans_wanted(getattr(self.dataloader.dataset, "queries", ()), out_file)
            is_raised = wanted > spans_wanted(()) and not any(key.endswith("max_spans") for key in cfg.get(CHOSEN, ()))
            options: dict[str, Any] = dict(min_spans=wanted if is_raised else 0, in_order=self.in_order)
            with building(cfg):
                extractors = self._extractors() if steps else None
                self._predictor = Predictor(model, steps, extractors=extractors, skip_unreadable=True, **options)
        return self._predictor

    def _answer(self, inputs: dict[str, torch.Tensor], samples: Sequence[Any]) -> Sequence[Any]:
        predictor, dataset = self.predictor, self.dataloader.dataset
        # Post-processors read the frames as they are stored, as they do in ``ask``, unless those are hidden.
        reads_stored = predictor.post_processors and "embeddings" in inputs and "video" not in self.drop
        for index in range(len(inputs["video"])):
            rows = (inputs["clip_index"] == index).nonzero()[:, 0].tolist()
            query, grid = samples[rows[0]].query, samples[rows[0]].grid
            features = inputs["video"][index, : grid.num_steps].numpy()
            if (
                reads_stored
                and isinstance(dataset, NLQDataset)
                and len(stored := dataset.features(query)) == len(features)
            ):
                features = stored
            needs_video = self.refine and predictor.extractors and predictor.zero_shot.is_coarse(grid.step_sec)
            video = self._videos.get(query.clip_uid) if needs_video else None
            clip = Clip(query.clip_uid, features, grid, query.duration_sec or grid.duration_sec, video=video)
            predictor.encoded(predictor.model, clip, {k: v[index, None] for k, v in clip_inputs(inputs).items()})

            queries = [
                replace(
                    samples[row].query,
                    tokens=inputs["text"][row, inputs["text_mask"][row]].numpy(),
                    embedding=inputs["embeddings"][row].numpy() if "embeddings" in inputs else None,
                )
                for row in rows
            ]
            for row, prediction in zip(rows, predictor([clip], queries, refine=self.refine), strict=True):
                samples[row].prediction = replace(prediction, dropped=self.drop, by_clip={}, videos=())
        return samples

    def _hidden(self, inputs: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        streams = [name for name in clip_inputs(inputs) if f"{name}_mask" in inputs]
        for name in self.drop:
            if name not in streams:
                raise InputError(f"--drop {name}: the model is given no such stream, only {' and '.join(streams)}")
            keys = [name] if name == "video" else [name, f"{name}_mask"]
            inputs = inputs | {key: torch.zeros_like(inputs[key]) for key in keys}
        return inputs

    @cached_property
    def _videos(self) -> dict[str, Path]:
        dataset = self.dataloader.dataset
        return clip_videos(dataset.root, {query.clip_uid for query in dataset.queries})

    def _extractors(self) -> FeatureExtractors | None:
        dataset = self.dataloader.dataset
        if not (isinstance(dataset, NLQDataset) and dataset.shares_space):
            return None
        kind, extractors = dataset.joined.meta.kind, FeatureExtractors(encoder=self.encoder, device=default_device())
        if self.encoder is not None:
            if (given := extractors.encoder.kind) != kind:
                raise InputError(f"{dataset.root.path}: its features are of '{kind}', and --encoder is '{given}'")
            return extractors
        cause = f"pass '{kind}' with --encoder"
        if kind == DEFAULT_ENCODER:
            try:
                _ = extractors.references
                return extractors
            except InputError as error:
                cause = str(error)
        logger.warning(
            "Without the encoder, 'before' and 'after' are not read and some answers have no confidence: %s", cause
        )
        return None


@LOOPS.register_module()
class PredictorValLoop(_PredictorLoop, ValLoop):
    __doc__, stage = _PredictorLoop.__doc__, "val"


@LOOPS.register_module()
class PredictorTestLoop(_PredictorLoop, TestLoop):
    __doc__, stage = _PredictorLoop.__doc__, "test"
