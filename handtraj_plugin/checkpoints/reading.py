"""Reading a checkpoint safely, and refusing one that does not fit."""

import json
import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from ..errors import InputError
from ..fileio.arrays import read_torch, reading
from ..limits import MAX_CLIP_SEC
from .groundnlq import from_groundnlq, is_groundnlq
from .record import is_plain, is_record

FORMAT_VERSION = 1
NEW_MODULES = ("stream_encoders.", "neck.")
_HEADS = ("head.cls_", "head.reg_", "head.normaliser")
_OPTIONAL = ("head.normaliser", "exemplars.")  # without these, weights give the answers that they always gave
_MAX_BYTES = 8 * 2**30
_FEATURE_NAMES = dict(
    video_dim="video features of width",
    text_dim="text features of width",
    objects_dim="object features of width",
    step_sec="a step, in seconds, of",
    video_kind="video features from",
    text_kind="text features from",
)
_FEATURE_RANGES: dict[str, tuple[Any, Any, Any]] = dict(
    dict.fromkeys(("video_dim", "text_dim", "objects_dim"), (int, 1, 2**16)), step_sec=(int | float, 1e-3, MAX_CLIP_SEC)
)

logger = logging.getLogger("handtraj_plugin")


def is_exported(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".onnx"


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Ours or GroundNLQ's, as stored. Only tensors and plain data are loaded."""
    with reading(path):
        if is_exported(path):
            raise InputError("is an exported model, which only `handtraj test` runs; give its checkpoint")
        checkpoint = read_torch(Path(path), _MAX_BYTES)
        weights = checkpoint.get("state_dict") if isinstance(checkpoint, dict) else None
        if not isinstance(weights, dict) or not all(
            type(k) is str and isinstance(v, Tensor) for k, v in weights.items()
        ):
            raise InputError("is not a checkpoint: it has no 'state_dict' of tensors")
        check_meta(checkpoint.get("meta", {}))
        declared = sum(tensor.numel() for tensor in weights.values())
        if declared > 2 * Path(path).stat().st_size + 2**20:  # views can repeat one stored number without end
            raise InputError(f"declares {declared:,} weights, more than it holds")
    return checkpoint


def check_meta(meta: Any) -> None:
    if not isinstance(meta, dict):
        raise InputError("is not a checkpoint: its 'meta' is not a dict")
    if (version := meta.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"has format version {version}; upgrade handtraj_plugin to read it")
    settings, features = meta.get("settings", {}), meta.get("dataset_meta") or {}
    if not (is_record(meta.get("record", {})) and isinstance(settings, dict) and is_plain(settings)):
        raise InputError("is damaged: its record of the model is not a small tree of plain data")
    if not isinstance(features, dict):
        raise InputError("is damaged: its 'dataset_meta' is not a dict")
    for key in (*_FEATURE_NAMES, "video_method"):
        if (value := features.get(key)) is None:
            continue
        kind, low, high = _FEATURE_RANGES.get(key, (str, None, None))
        if not isinstance(value, kind) or (low is not None and not low <= value <= high):
            raise InputError(f"is damaged: it records an impossible {key}")


def weights_of(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    weights = {name.removeprefix("module."): value for name, value in checkpoint.get("state_dict", {}).items()}
    return from_groundnlq(weights) if is_groundnlq(weights) else weights


def features_of(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """What the checkpoint was trained on, as in ``NLQDataset.metainfo``; None where it does not say."""
    stored, weights = checkpoint.get("meta", {}).get("dataset_meta") or {}, weights_of(checkpoint)
    features = {key: stored.get(key) for key in _FEATURE_NAMES} | {
        "video_method": stored.get("video_method") or "exact"
    }
    for part in ("video", "text"):
        if (weight := weights.get(f"backbone.{part}_embed.convs.0.weight")) is not None and weight.ndim == 3:
            features[f"{part}_dim"] = weight.shape[1]
    return features


def feature_mismatches(trained: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    """How features differ from those trained on. Steps within 1% are alike, as are Ego4D's 16 and 16.043 frames."""
    return [
        f"was trained on {name} {a}, not {b}"
        for key, name in _FEATURE_NAMES.items()
        if (a := trained.get(key)) is not None and (b := given.get(key)) is not None
        if not (math.isclose(a, b, rel_tol=0.01) if key == "step_sec" else a == b)
    ]


def warn_of_method(path: str | Path, trained: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """One encoder's fast and exact features are close, so the other kind is no reason to stop."""
    if (method := given.get("video_method")) and method != trained["video_method"]:
        logger.warning("%s: was trained on %s video features, and these are %s.", path, trained["video_method"], method)


def settings_of(model: nn.Module) -> dict[str, Any]:
    """The options that change what weights compute without changing their shapes, such as the number of heads."""
    modules = {name: getattr(module, "settings", {}) for name, module in model.named_modules()}
    return json.loads(json.dumps({f"{name}.{k}": v for name, own in modules.items() for k, v in own.items()}))


def adapt_model(model: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Call each module's ``adapt(weights, prefix)``, with which it drops the parts that older weights lack.

    ``prefix`` is empty or ends in a dot. ``adapt`` may be called again with the same weights.
    """
    for name, module in list(model.named_modules()):
        if adapt := getattr(module, "adapt", None):
            adapt(weights, f"{name}." if name else "")


def fit_weights(
    checkpoint: Mapping[str, Any], model: nn.Module, *, warm_start: bool = False, reset_heads: bool = False
) -> dict[str, Tensor]:
    """A complete state dict for ``model``. For a warm start, new modules may be missing, and keep their own values."""
    weights = weights_of(checkpoint)
    if not warm_start:
        adapt_model(model, weights)
    own = model.state_dict()
    heads = _HEADS if any(name.startswith(_HEADS[0]) for name in own) else ("head.",)
    if reset_heads:
        weights = {name: value for name, value in weights.items() if not name.startswith(heads)}
    optional = (*_OPTIONAL, *(NEW_MODULES if warm_start else ()), *(heads if reset_heads else ()))
    stored_settings = checkpoint.get("meta", {}).get("settings", {})
    problems = {
        "lacks": [name for name in own if name not in weights and not name.startswith(optional)],
        "has weights that the model does not:": [name for name in weights if name not in own],
        "has other shapes:": [
            f"{name} is {tuple(value.shape)}, not {tuple(own[name].shape)}"
            for name, value in weights.items()
            if name in own and value.shape != own[name].shape
        ],
        "was trained with": [
            f"{name}={stored_settings[name]}, not {value}"
            for name, value in settings_of(model).items()
            if stored_settings.get(name, value) != value and (not warm_start or name.endswith("num_heads"))
        ],
    }
    found = [
        f"it {verb} {names[0]}" + (f" (and {len(names) - 1} more)" if len(names) > 1 else "")
        for verb, names in problems.items()
        if names
    ]
    if found:
        raise InputError(
            f"does not fit the config's model: {'; '.join(found)}. Use the config that it was trained with"
        )
    if broken := next((name for name, value in weights.items() if not value.isfinite().all()), None):
        raise InputError(f"holds NaN or infinity in {broken}")
    return {name: weights.get(name, value) for name, value in own.items()}
