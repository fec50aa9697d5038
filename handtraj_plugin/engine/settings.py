"""Refusing training settings that torch or mmengine would stumble over only later, with no word of the key."""

import logging
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from mmengine.config import Config

from ..errors import InputError
from ..registry import MODELS, parameters_of

_NUMBERS = (
    "optim_wrapper.optimizer.lr",
    "optim_wrapper.optimizer.weight_decay",
    "optim_wrapper.paramwise_cfg.new_lr_mult",
    "optim_wrapper.clip_grad.max_norm",
)
_COUNTS = ("train_cfg.max_epochs", "train_cfg.val_interval", "train_dataloader.batch_size")
_SEED, _MAX_SEED = "randomness.seed", 2**32 - 1


def check_settings(cfg: Config) -> None:
    if not cfg.get("train_dataloader"):
        raise InputError(f"{cfg.filename}: has no train_dataloader, so it cannot be trained")
    if "post_processors" not in cfg:
        logging.getLogger("handtraj_plugin").warning(
            "%s: names no post_processors, so its answers are the network's own. Set [] to say so.", cfg.filename
        )
    for hook in cfg.get("custom_hooks") or ():
        if (kind := _value(hook, "ema_type")) and not parameters_of(MODELS, dict(type=kind)):
            raise InputError(f"ema_type {kind!r} is not registered; the shipped configs have 'MomentumAnnealingEMA'")
    for key in (*_NUMBERS, *_COUNTS, _SEED):
        if (value := _value(cfg, key)) is None:
            continue
        if isinstance(value, list | tuple):
            values = ",".join(map(str, value))
            raise InputError(f"{key} must be one number, not a list. To try each, use study --sweep {key}={values}")
        if key in _NUMBERS and not isinstance(value, Real):
            raise InputError(f"{key} must be a number, not {value!r}")
        if key in _COUNTS and not (isinstance(value, Real) and value >= 1 and value % 1 == 0):  # type: ignore[operator]
            raise InputError(f"{key} must be a whole number, at least 1, not {value!r}")
        if key == _SEED and not (isinstance(value, Integral) and 0 <= int(value) <= _MAX_SEED):
            raise InputError(f"the seed must be a whole number from 0 to {_MAX_SEED}, not {value!r}")


def _value(options: Any, key: str) -> Any:
    for name in key.split("."):
        options = options.get(name) if isinstance(options, Mapping | Config) else None
    return options
