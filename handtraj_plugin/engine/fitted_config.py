"""A user's config beside a checkpoint: what the weights were trained with stands, unless the user has chosen else."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..checkpoints.differences import Difference, differences
from ..checkpoints.features import features_of
from ..checkpoints.record import components, record_of, registered, stored_record, type_of
from ..errors import InputError
from ..fileio.arrays import reading
from ..models.options import FREE, WEIGHTLESS
from ..registry import MODELS, TASK_UTILS, TRANSFORMS
from .config import CHOSEN, ConfigSource, load_config, set_feature_widths
from .recorded_config import check_option, check_size, is_augmentation, recorded_config

_NOT_ADOPTED = re.compile(r".*\.(shuffle_hands|presence_only|data_prefix\..*)")  # controls, and what the data is
_PLACES = dict(
    model=["model"],
    post_processors=["post_processors"],
    dataset=["test_dataloader.dataset", "val_dataloader.dataset"],
    training=["train_dataloader.dataset"],
)

logger = logging.getLogger("handtraj_plugin")


def checkpoint_config(
    path: str | Path, checkpoint: Mapping[str, Any], config: ConfigSource | None = None, **options: Any
) -> Config:
    """The config to answer with: ``config``, or without one the checkpoint's own. ``options`` are ``load_config``'s.

    ``checkpoint`` is ``read_checkpoint(path)``. The result has the checkpoint's feature widths and settings.
    """
    cfg = load_config(recorded_config(path, checkpoint) if config is None else config, **options)
    set_feature_widths(cfg, features_of(checkpoint))
    fit_config(cfg, path, checkpoint)
    has_fallback = "ZeroShotFallback" in map(type_of, cfg.get("post_processors") or ())
    if "model.fallback.max_wording" in cfg.get(CHOSEN, ()) and not has_fallback:
        raise InputError(f"{path}: model.fallback.max_wording needs ZeroShotFallback among the post_processors")
    return cfg


def fit_config(
    cfg: Config, path: str | Path, checkpoint: Mapping[str, Any], *, resuming: bool = False, again: bool = False
) -> list[Difference]:
    """Give ``cfg`` the settings that the checkpoint was trained with, and return those that this changed.

    What ``--cfg-options`` set stays. Other parts, and a control taken for a real model or the reverse, are refused.
    With ``again``, the user's choices have been reported already.
    """
    left_out = _leave_out_new_augmentation(cfg, checkpoint["meta"]) if resuming else []
    given = record_of(cfg)
    stored = stored_record(checkpoint["meta"], given)
    parts = "model", "post_processors", "dataset", *["training"] * resuming
    found = [one for part in parts for one in differences(stored, given, part)]
    shuffled = stored.get("training", {}).get("shuffle_hands") and not given.get("dataset", {}).get("shuffle_hands")
    if shuffled and not resuming and "train_dataloader" in cfg and not any("shuffle_hands" in one.key for one in found):
        found.append(Difference("dataset.shuffle_hands", True, False))
    found = [one for one in found if not FREE.fullmatch(one.key) and (resuming or ".data_prefix." not in one.key)]
    chosen = [one for one in found if _is_chosen(one.key, cfg)]
    adopted = [one for one in found if one not in chosen]
    if refused := [one for one in adopted if not _can_adopt(one)]:
        remedy = "Resume it with the same config, or start from its weights with --load-from"
        if not resuming:
            remedy = "Give the config that it was trained with, or none; --cfg-options overrides on purpose"
        raise InputError(f"{path}: was trained with {_listed(refused)}. {remedy}")
    with reading(path):
        for one in adopted:
            check_option(one.key, one.stored, TASK_UTILS if one.key.startswith("post_processors") else MODELS)
            _adopt(cfg, one)
        if "state_dict" in checkpoint and any(one.key.startswith("model.") for one in adopted):
            set_feature_widths(cfg, features_of(checkpoint))
            check_size(cfg.model.to_dict(), checkpoint)
    if adopted := left_out + adopted:
        logger.warning("%s: was trained with %s. Using the checkpoint's settings.", path, _listed(adopted))
    if chosen and not again:
        logger.warning("%s: was trained with %s. Using those of --cfg-options.", path, _listed(chosen))
    return adopted


def _leave_out_new_augmentation(cfg: Config, meta: Mapping[str, Any]) -> list[Difference]:
    """A run goes on without the random changes that its config has gained since it began."""
    stored = stored_record(meta).get("training", {}).get("pipeline")
    if stored is None or _is_chosen("training.pipeline", cfg):
        return []
    given, known = list(cfg.train_dataloader.dataset.get("pipeline", ())), list(map(type_of, stored))
    kept = [one for one in given if type_of(one) in known or not is_augmentation(registered(TRANSFORMS, type_of(one)))]
    if len(kept) == len(given):
        return []
    cfg.train_dataloader.dataset.pipeline = kept
    return [Difference("training.pipeline", stored, given)]


def _listed(found: list[Difference]) -> str:
    return "; ".join(map(str, found))


def _config_keys(key: str) -> Iterator[str]:
    part, dot, rest = key.partition(".")
    return (place + dot + rest for place in _PLACES[part])


def _is_chosen(key: str, cfg: Config) -> bool:
    part, dot, rest = key.partition(".")
    keys = [f"{one}." for one in (*_config_keys(key), *[f"dataset{dot}{rest}"] * (part in ("dataset", "training")))]
    return any(a.startswith(f"{b}.") or b.startswith(a) for a in keys for b in cfg.get(CHOSEN, ()))


def _can_adopt(one: Difference) -> bool:
    if one.key in WEIGHTLESS or one.key.startswith("post_processors"):
        return True
    is_part = any(isinstance(value, dict) or any(components(value)) for value in (one.stored, one.given))
    return not (is_part or _NOT_ADOPTED.fullmatch(one.key))


def _adopt(cfg: Config, one: Difference) -> None:
    for key in _config_keys(one.key):
        *path, last = key.split(".")
        with suppress(LookupError, TypeError):  # a config may lack a loader
            options: Any = cfg
            for name in path:
                options = options[int(name) if isinstance(options, list | tuple) else name]
            options[last] = one.stored
