"""Which features a model was trained on, and whether others fit it."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from ..limits import MAX_CLIP_SEC

logger = logging.getLogger(__name__)

_NAMES = dict(
    video_dim="video features of width",
    text_dim="text features of width",
    objects_dim="object features of width",
    step_sec="a step, in seconds, of",
    video_kind="video features from",
    text_kind="text features from",
    video_method="video features of the method",
    hand_method="hands of the method",
)
_RANGES: dict[str, tuple[Any, Any, Any]] = dict(
    dict.fromkeys(("video_dim", "text_dim", "objects_dim"), (int, 1, 2**16)), step_sec=(int | float, 1e-3, MAX_CLIP_SEC)
)


def check_features(features: Any) -> None:
    if not isinstance(features, dict):
        raise InputError("is damaged: its 'dataset_meta' is not a dict")
    for key in _NAMES:
        if (value := features.get(key)) is None:
            continue
        kind, low, high = _RANGES.get(key, (str, None, None))
        if not isinstance(value, kind) or (low is not None and not low <= value <= high):
            raise InputError(f"is damaged: it records an impossible {key}")


def features_of(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """What the checkpoint was trained on, as in ``NLQDataset.metainfo``; None where it does not say."""
    stored = checkpoint["meta"].get("dataset_meta") or {}
    return {key: stored.get(key) for key in _NAMES} | {"video_method": stored.get("video_method") or "exact"}


def feature_mismatch(trained: Mapping[str, Any], given: Mapping[str, Any], *, any_method: bool = False) -> str:
    """How features differ from those trained on. Steps within 1% are alike, as are Ego4D's 16 and 16.043 frames."""
    found = {
        key: f"{name} {a}, not {b}"
        for key, name in _NAMES.items()
        if (a := trained.get(key)) is not None and (b := given.get(key)) is not None
        if not (math.isclose(a, b, rel_tol=0.01) if key == "step_sec" else a == b or (any_method and "method" in key))
    }
    if given.get("hand_method") == "thorough" and not trained.get("hand_method") and not any_method:
        logger.warning(
            "The model does not say how its hands were found. If by `handtraj extract`, it answers best on those of"
            " `extract hands --method plain`, and these are thorough ones."
        )
    text = "was trained on " * bool(found) + "; ".join(found.values())
    if found and all("method" in key for key in found):
        options = " and ".join(f"--method {trained[key]}" for key in found)
        text += f". Extract them with {options}, or set dataset.allow_misfit=True"
    return text
