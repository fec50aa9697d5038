"""A predictor from a checkpoint, an exported model, or nothing at all, for questions that are typed."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from ..checkpoints.features import features_of
from ..checkpoints.reading import is_exported, read_checkpoint
from ..checkpoints.weights import load_model
from ..datasets.nlq_dataset import build_pipeline
from ..datasets.transforms import GazePoint, HandLandmark, ObjectFeatures
from ..engine.config import ZERO_SHOT, ConfigSource, load_config
from ..engine.exported import ExportedLocalizer
from ..engine.fitted_config import checkpoint_config
from ..engine.runner import building
from ..errors import InputError
from ..extractors.defaults import UNTRAINED_STRIDE
from ..fileio.data_root import PARTS
from ..models import BaseLocalizer
from ..registry import MODELS, build
from .extractors import FeatureExtractors, Needs
from .predictor import Predictor

logger = logging.getLogger(__name__)

_STREAMS = dict(hands=HandLandmark, gaze=GazePoint, objects=ObjectFeatures)


def load_predictor(
    extractors: FeatureExtractors,
    checkpoint: str | Path | None = None,
    config: ConfigSource | None = None,
    *,
    amp: bool = False,
    in_order: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
) -> tuple[Predictor, Config]:
    """The predictor and its config. Without a checkpoint, the model is the zero-shot one."""
    if checkpoint is None:
        cfg = load_config(ZERO_SHOT, cfg_options=cfg_options)
        with building(cfg):
            model, pipeline, needs = build(MODELS, cfg.model), None, None
    else:
        cfg, model, features = _load_model(checkpoint, config, amp, extractors.device, cfg_options)
        dataset = cfg.test_dataloader.dataset
        with building(cfg):
            pipeline = build_pipeline(dataset.get("pipeline", ()))
            features["step_sec"] = features["step_sec"] or dataset.step_sec
        added = [name for name, kind in _STREAMS.items() if any(isinstance(t, kind) for t in pipeline.transforms)]
        added += {*(dataset.get("data_prefix") or ())} - {*PARTS}  # which a transform of the user's own reads
        needs = Needs(Path(checkpoint), features, frozenset(added if model.streams is None else model.streams))
        if dataset.get("shuffle_hands"):
            logger.warning(
                "%s: is a control, trained on other clips' hands; here it gets each video's own.", checkpoint
            )

    options: dict[str, Any] = dict(extractors=extractors.for_model(needs), pipeline=pipeline, in_order=in_order)
    with building(cfg):
        predictor = Predictor(model.eval(), cfg.get("post_processors") or (), **options)
    if extractors.zero_shot_stride != UNTRAINED_STRIDE:  # --stride comes before the config's
        predictor.zero_shot.stride = extractors.zero_shot_stride
    options["extractors"].zero_shot_stride = predictor.zero_shot.stride
    return predictor, cfg


def _load_model(
    checkpoint: str | Path,
    config: ConfigSource | None,
    amp: bool,
    device: torch.device,
    cfg_options: Mapping[str, Any] | None,
) -> tuple[Config, BaseLocalizer, dict[str, Any]]:
    exported = ExportedLocalizer(checkpoint, amp=amp, launcher="none") if is_exported(checkpoint) else None
    stored = exported.stored if exported else read_checkpoint(checkpoint)
    cfg = checkpoint_config(checkpoint, stored, config, amp=amp, device=device, cfg_options=cfg_options)
    if exported:
        exported.take_decoding(cfg)
        return cfg, exported, features_of(stored)
    with building(cfg):
        model = build(MODELS, cfg.model)
    if not isinstance(model, BaseLocalizer):
        raise InputError(f"{cfg.filename}: its model must be a subclass of handtraj_plugin.models.BaseLocalizer")
    load_model(model, checkpoint, stored)
    return cfg, model.to(device), features_of(stored)
