"""Configs by path or by name, with the user's overrides."""

import copy
import inspect
import logging
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import torch
from mmengine.config import Config
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings

from .. import config_path
from ..errors import InputError
from ..registry import MODELS, SCOPE, parameters_of
from .devices import default_device, half_precision

LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")
_OPTIONAL_KEYS = (  # what the Runner and the commands read, whether or not a config has it
    *inspect.signature(Runner).parameters,
    *("activation_checkpointing", "compile", "dataset", "find_unused_parameters", "model_wrapper_cfg"),
    "post_processors",
)
ZERO_SHOT = "zero_shot"  # the config of the model without weights
CHOSEN = "chosen_options"  # the config's list of the keys that ``cfg_options`` set
ConfigSource: TypeAlias = str | Path | Config


def load_config(
    config: ConfigSource,
    *,
    data_root: str | Path | None = None,
    amp: bool = False,
    device: torch.device | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> Config:
    """A file, a shipped config such as ``small/handtraj``, or a copy of a ``Config``.

    ``cfg_options`` has dotted keys. What stands under the key ``dataset`` goes to the datasets of all three splits.
    ``amp`` asks for the 16-bit type that is fast on ``device``, if there is one.
    """
    if not isinstance(config, Config) and str(config).endswith((".pth", ".pth.tar", ".onnx")):
        raise InputError(f"{config}: is a model, where a config is due: a .py file, or a name such as small/match")
    try:
        if isinstance(config, Config):
            cfg = copy.deepcopy(config)
        else:
            file = config if Path(config).is_file() else config_path(str(config))
            cfg = Config.fromfile(file, import_custom_modules=False, format_python_code=False)
        _import_own_modules(cfg)
        if unknown := {key.partition(".")[0] for key in cfg_options or {}} - {*cfg, *_OPTIONAL_KEYS}:
            name = cfg.filename if isinstance(config, Config) else config
            raise InputError(f"{name}: has no key '{min(unknown)}'. Its keys: dataset, {', '.join(sorted(cfg))}")
        cfg.merge_from_dict(dict(cfg_options or {}))
        if cfg_options:
            cfg[CHOSEN] = sorted({*cfg.get(CHOSEN, ()), *cfg_options})
        shared = dict(cfg.pop("dataset", {}))
    except InputError:
        raise
    except Exception as error:  # a config is the user's own code
        raise InputError(f"{config}: cannot be loaded: {type(error).__name__}: {error}") from None
    if "model" not in cfg:
        raise InputError(f"{cfg.filename}: is not a config: it has no model")
    if data_root is not None:
        if not Path(data_root).is_dir():
            raise InputError(f"{data_root}: no such data root")
        shared["data_root"] = str(data_root)
    for loader in LOADERS:
        if cfg.get(loader):
            cfg.merge_from_dict({f"{loader}.dataset": copy.deepcopy(shared)})
    for key, loop in ("val_cfg", "PredictorValLoop"), ("test_cfg", "PredictorTestLoop"):
        if isinstance(cfg.get(key), dict):
            cfg[key].setdefault("type", f"{SCOPE}.{loop}")
    if steps := cfg.get("post_processors"):  # on a command line they can only be named
        steps = [steps] if isinstance(steps, str | dict) else steps
        cfg.post_processors = [dict(type=step) if isinstance(step, str) else step for step in steps]
    if amp and (half := half_precision(device or default_device())):
        cfg.model.amp = True if half == torch.bfloat16 else "float16"
    elif amp and not cfg.model.get("amp"):
        logging.getLogger("handtraj_plugin").warning(
            "This hardware has no bfloat16, which would be slower: using float32. model.amp=True forces it."
        )
    wrapper = cfg.get("optim_wrapper") or {}
    if cfg.model.get("amp") == "float16" and str(wrapper.get("type")).endswith("AsyncOptimWrapper"):
        wrapper.setdefault("loss_scale", True)
    return cfg


def _import_own_modules(cfg: Config) -> None:
    """Those of ``custom_imports``, which may also lie beside the config's file, or in the current folder."""
    if imports := cfg.get("custom_imports"):
        folders = Path(cfg.filename or "config.py").absolute().parent, Path.cwd()
        sys.path += [folder for folder in dict.fromkeys(map(str, folders)) if folder not in sys.path]
        import_modules_from_strings(**imports)


def folder_name(cfg: Config) -> str:
    """For a config's runs, such as ``small_match``."""
    name = Path(cfg.filename or "config")
    return f"{name.parent.name}_{name.stem}"


def set_feature_widths(cfg: Config, features: Mapping[str, Any]) -> None:
    """Give ``video_dim`` and ``text_dim`` to the model, and to each of its parts, whose constructor names them."""
    for key in "video_dim", "text_dim":
        for part in _parts_with(cfg, key) if features[key] else ():
            part[key] = features[key]
    if features.get("objects_dim") and (encoder := (cfg.model.get("stream_encoders") or {}).get("objects")):
        encoder.in_dim = features["objects_dim"]


def _parts_with(cfg: Config, option: str) -> list[dict]:
    parts = (cfg.model, *cfg.model.values())
    return [part for part in parts if isinstance(part, dict) and option in parameters_of(MODELS, part)]
