"""Stored models of earlier formats, as today's. No other module knows what those formats were.

Version 1 had one model type, ``NLQLocalizer``. It kept exemplars and the statistics of wordings and scenes among the
weights, and it did not record its constructors' defaults. Its first files have no record at all, only ``settings``.
Version 2 did not record its post-processors, since every model had the same, and some options had other names.
"""

import copy
import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..registry import SCOPE
from .groundnlq import from_groundnlq, is_groundnlq
from .record import components, type_of, without_places

FORMAT_VERSION = 3
_V1_DEFAULTS = dict(  # those that have changed since
    Match=dict(lean=0.7),
    MatchBackbone=dict(members=1, token_weight=0.0, video_dropout=0.6, channel_dropout=0.0),
    TrajectoryEncoder=dict(leads=None, enlarge=False),
    GatedTrajectoryFusion=dict(unseen_key=False),
)
_V1_PRIVATE, _V1_WORDING = ("exemplars.", "backbone.recent"), "fallback.wording."
_V2_POST_PROCESSORS = ("ZeroShotFallback", "WordsOfOrder", "CloserLook", "Confidence")
_V2_OPTIONS = dict(
    Match=dict(lean="prior_weight", novel_lean="novel_prior_weight"),
    MatchBackbone=dict(rivals="negatives"),
    MatchHead=dict(rival_weight="negative_weight"),
    exemplars=dict(
        look_sharpness="frame_sharpness", wording_sharpness="question_sharpness", unseen_rivals="unseen_negatives"
    ),
)


def upgrade(checkpoint: dict[str, Any]) -> None:
    """In place: a checkpoint whose ``meta`` has been checked, GroundNLQ's, or an exported model's ``meta`` alone.

    For a file without a record, ``meta['settings']`` then has what is known of it, by the record's dotted keys.
    """
    meta = checkpoint.setdefault("meta", {})
    if "state_dict" in checkpoint:
        weights = {name.removeprefix("module."): value for name, value in checkpoint["state_dict"].items()}
        checkpoint["state_dict"] = from_groundnlq(weights) if is_groundnlq(weights) else weights
    if meta.get("format_version", 1) == 1:
        _from_version_1(checkpoint)
    if meta.get("format_version", 1) <= 2:
        _from_version_2(meta)
    meta["format_version"] = FORMAT_VERSION


def upgrade_private(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """What a private file of any version holds."""
    return {name.replace("exemplars.looks", "exemplars.prototypes"): value for name, value in tensors.items()}


def _from_version_2(meta: dict[str, Any]) -> None:
    if not (record := meta.get("record")):
        return
    record = meta["record"] = copy.deepcopy(record)
    record["post_processors"] = [dict(type=name) for name in _V2_POST_PROCESSORS]
    if record.get("model", {}).get("fallback", {}) is None:  # it was ignored
        del record["model"]["fallback"]
    for name, options in (*components(record.get("model")), *record.get("defaults", {}).items()):
        for old, new in _V2_OPTIONS.get(name, {}).items():
            if isinstance(options, dict) and old in options:
                options[new] = options.pop(old)


def _from_version_1(checkpoint: dict[str, Any]) -> None:
    meta, weights = checkpoint["meta"], checkpoint.get("state_dict", {})
    settings = {f"model.{key}": value for key, value in meta.pop("settings", {}).items()} | _left_out(weights)
    if "record" not in meta and any(name.startswith("stream_encoders.hands.") for name in weights):
        settings["HandLandmark.square"] = False
    if "record" not in meta:
        settings |= _before_records(weights)
    meta["settings"] = settings
    for part in "video", "text":  # GroundNLQ's own files say nothing else of their features
        if (weight := weights.get(f"backbone.{part}_embed.convs.0.weight")) is not None and weight.ndim == 3:
            meta["dataset_meta"] = {f"{part}_dim": weight.shape[1]} | (meta.get("dataset_meta") or {})
    if record := meta.get("record"):
        meta["record"] = without_places(record) | dict(defaults=_V1_DEFAULTS)
        _rename_model(meta["record"].get("model", {}))
    if f"{_V1_WORDING}count" in weights:
        taught = {name: weights.get(_V1_WORDING + name) for name in ("count", "mean", "covariance")}
        checkpoint["taught"] = taught if weights[f"{_V1_WORDING}count"].any() else {}
        checkpoint["private"] = {name: value for name, value in weights.items() if name.startswith(_V1_PRIVATE)}
        for key, prefix in ("state_dict", ""), ("ema_state_dict", "module."):
            if isinstance(checkpoint.get(key), dict):
                gone = tuple(prefix + name for name in (*_V1_PRIVATE, "fallback."))
                checkpoint[key] = {k: v for k, v in checkpoint[key].items() if not str(k).startswith(gone)}
                checkpoint[key][f"{prefix}backbone.reads_embeddings"] = torch.tensor(float(bool(checkpoint["taught"])))


def _left_out(weights: Mapping[str, Tensor]) -> dict[str, Any]:
    """The options that weights were trained without, whatever their config said."""
    settings: dict[str, Any] = {}
    for name in weights:
        if found := re.fullmatch(r"(stream_encoders\.[^.]+)\.projections", name):
            for buffer, option, value in ("leads", "leads", None), ("enlarged_radius", "enlarge", False):
                if f"{found[1]}.{buffer}" not in weights:
                    settings[f"model.{found[1]}.{option}"] = value
    if "neck.blocks.0.video_norm.weight" in weights and "neck.unseen" not in weights:
        settings["model.neck.unseen_key"] = False
    return settings


def _before_records(weights: Mapping[str, Tensor]) -> dict[str, Any]:
    """A file without a record is opened with a config's name, and the shipped configs have changed in these options."""
    if (embed := weights.get("backbone.video_embed.convs.0.weight")) is None or embed.ndim != 3:
        return {"model.prior_width": 0, "model.exemplars.reach_power": 0.0} if "head.roles.weight" in weights else {}
    text_blocks = [name for name in weights if re.fullmatch(r"backbone\.text_blocks\.\d+\.ln1\.weight", name)]
    settings = {"standardise": False, "saliency_weight": 0.0, "head.max_iou": 1.0}
    settings |= {"backbone.width": len(embed), "backbone.text_blocks": len(text_blocks)}
    if (mlp := weights.get("stream_encoders.hands.temporal.mlp.0.weight")) is not None and mlp.ndim == 2:
        settings |= {"stream_encoders.hands.hidden": mlp.shape[0], "stream_encoders.hands.width": mlp.shape[1]}
    return {f"model.{key}": value for key, value in settings.items()}


def _rename_model(model: dict[str, Any]) -> None:
    if type_of(model) == "NLQLocalizer":
        is_match = type_of(model.get("backbone")) == "MatchBackbone" or type_of(model.get("head")) == "MatchHead"
        model["type"] = f"{SCOPE}.{'Match' if is_match else 'GroundNLQ'}"
        if not is_match:
            model.pop("exemplars", None)
    if isinstance(model.get("fallback"), dict):
        model["fallback"].pop("max_scene", None)
