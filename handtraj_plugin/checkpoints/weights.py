"""Putting a checkpoint into a model, and refusing one that does not fit."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError, naming
from ..fileio.arrays import read_torch, reading
from ..models import BaseLocalizer
from ..models.novelty import are_statistics
from .migrations import upgrade_private
from .private import announced_private_file
from .reading import MAX_BYTES, is_tensors

logger = logging.getLogger("handtraj_plugin")


def load_model(model: nn.Module, path: str | Path, checkpoint: Mapping[str, Any]) -> None:
    """Give ``model`` all that ``checkpoint``, which was read from ``path``, and its private file hold."""
    with naming(path):
        model.load_state_dict(fit_weights(checkpoint, model))
        load_taught(model, checkpoint)
    load_private(model, path, checkpoint)


def fit_weights(
    checkpoint: Mapping[str, Any], model: nn.Module, *, warm_start: bool = False, reset_heads: bool = False
) -> dict[str, Tensor]:
    """A complete state dict for ``model``. For a warm start, new modules may be missing, and keep their own values."""
    weights, own = checkpoint["state_dict"], model.state_dict()
    named = model if isinstance(model, BaseLocalizer) else BaseLocalizer
    heads, new_weights = named.head_weights, named.new_weights
    added = sorted({*map(_part, own)} - {*map(_part, weights), *new_weights, "backbone.", "head."})
    if reset_heads:
        if not any(name.startswith(heads) for name in own):
            raise InputError("--reset-heads has nothing to reset, as the model has no part called head")
        weights = {name: value for name, value in weights.items() if not name.startswith(heads)}
    new = (*new_weights, *added) if warm_start and weights else ()
    _require_fit(weights, own, optional=(*named.optional_weights, *new, *(heads if reset_heads else ())))
    if warm_start:
        fresh = {_part(name) for name in own if name not in weights and not name.startswith(named.optional_weights)}
        reset = sorted(head for head in heads if head not in named.optional_weights) if reset_heads else []
        left_new = sorted(fresh - {*map(_part, reset)})
        loaded = sorted({*map(_part, weights)})
        logger.info("Weights loaded: %s. Reset: %s. Left new: %s.", *map(_listed, (loaded, reset, left_new)))
    return {name: weights.get(name, value) for name, value in own.items()}


def _listed(beginnings: Sequence[str]) -> str:
    return ", ".join(name.rstrip(".") + "*" * name.endswith("_") for name in beginnings) or "none"


def _part(name: str) -> str:
    """How the names start of all the weights in the same attribute of the model."""
    return "".join(name.partition(".")[:2])


def load_taught(model: nn.Module, checkpoint: Mapping[str, Any]) -> None:
    """What the ``NoveltyTest`` knows of the training questions."""
    if isinstance(model, BaseLocalizer):
        if not are_statistics(taught := checkpoint.get("taught", {})):
            raise InputError("is damaged: its statistics of the taught questions are impossible")
        model.novelty.restore(taught)


def load_private(
    model: nn.Module,
    path: str | Path,
    checkpoint: Mapping[str, Any],
    *,
    training: bool = False,
    warm_start: bool = False,
) -> None:
    """Fill the model's ``private_state``. A warm start does without what does not fit, as training refills them."""
    if not (isinstance(model, BaseLocalizer) and (own := model.private_state(training=training))):
        return
    file = announced_private_file(path, checkpoint["meta"])
    with reading(file or path):
        stored = read_torch(file, MAX_BYTES) if file else checkpoint.get("private", {})
    with naming(file or path), torch.no_grad():
        if not is_tensors(stored):
            raise InputError("is damaged: it does not hold tensors")
        stored = {
            k: v for k, v in upgrade_private(stored).items() if k in own and (v.shape == own[k].shape or not warm_start)
        }
        _require_fit(stored, own, optional=("",))
        for name, value in stored.items():
            own[name].copy_(value)


def _require_fit(weights: Mapping[str, Tensor], own: Mapping[str, Tensor], optional: tuple[str, ...]) -> None:
    problems = {
        "lacks": [name for name in own if name not in weights and not name.startswith(optional)],
        "has weights that the model does not:": [name for name in weights if name not in own],
        "has other shapes:": [
            f"{name} is {tuple(value.shape)}, not {tuple(own[name].shape)}"
            for name, value in weights.items()
            if name in own and value.shape != own[name].shape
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
