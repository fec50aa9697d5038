"""A config from a checkpoint's record. The file may be a stranger's, so no name, path or size in it is trusted."""

import copy
import logging
import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import torch
from mmengine.config import Config
from mmengine.registry import Registry

from .. import config_path
from ..checkpoints.record import OF_ONE_RUN, registered, stored_record
from ..errors import InputError
from ..fileio.arrays import reading
from ..limits import MAX_CLIP_SEC
from ..registry import DATASETS, FUNCTIONS, METRICS, MODELS, SCOPE, TASK_UTILS, TRANSFORMS, build

_WORD = re.compile(r"([\w@ -]|(?<=\d)\.(?=\d)){0,64}")  # a dot only inside a number, as in R1@0.5
_LIMITS = {  # by how an option's name ends; the first that fits
    ("dim", "width", "hidden", "capacity"): 2**16,
    ("_sec",): MAX_CLIP_SEC,
    ("blocks", "layers", "levels"): 24,
    ("samples_per_step",): 64,
    ("",): 1024,
}
_MAX_WORKERS, _MAX_PRIVATE = 4, 2**26

logger = logging.getLogger("handtraj_plugin")


def recorded_config(path: str | Path, checkpoint: Mapping[str, Any]) -> Config:
    """The recorded model, post-processors, test loader and metric, on the shipped runtime. It cannot train."""
    record = stored_record(checkpoint["meta"])
    if not record.get("model") or not record.get("dataset"):
        raise InputError(f"{path}: does not record its model; give also the config that it was trained with")
    model, dataset, loader, evaluator = (
        {key: value for key, value in record.get(part, {}).items() if key not in OF_ONE_RUN}
        for part in ("model", "dataset", "loader", "evaluator")
    )
    loader = {key: loader[key] for key in ("batch_size", "collate_fn", "num_workers") if key in loader}
    places = {key: dataset.pop(key) for key in ("ann_file", "data_prefix") if key in dataset}
    evaluator.pop("ann_file", None)
    with reading(path):
        check_option("model", model, MODELS)
        check_option("dataset", {key: value for key, value in dataset.items() if key != "pipeline"}, DATASETS)
        check_option("dataset.pipeline", dataset.get("pipeline", []), TRANSFORMS)
        check_option("post_processors", steps := record.get("post_processors", []), TASK_UTILS)
        check_option("loader", loader, FUNCTIONS)
        check_option("evaluator", evaluator, METRICS)
        if "state_dict" in checkpoint:  # an exported model's network is never built in memory
            check_size(model, checkpoint)
        dataset |= _inside_the_root(path, places)
    if isinstance(workers := loader.get("num_workers"), int):
        loader["num_workers"] = min(workers, _MAX_WORKERS)
    runtime, data = (
        Config.fromfile(config_path(f"_base_/{name}"), format_python_code=False).to_dict()
        for name in ("runtime", "datasets/data_root")
    )
    base = data["test_dataloader"]
    dataset = {key: base["dataset"][key] for key in ("data_root", "split", "step_sec")} | dataset
    own = dict(model=model, post_processors=steps, test_dataloader=base | loader | dict(dataset=dataset), test_cfg={})
    cfg = Config(runtime | own | dict(test_evaluator=evaluator or data["test_evaluator"]), format_python_code=False)
    object.__setattr__(cfg, "_filename", str(path))  # for messages; given to Config, the file would be read as text
    return cfg


def _refuse(key: str, value: Any, cause: str) -> InputError:
    return InputError(
        f"records {key}={value!r:.80}, which {cause}. If you trust the file, give also the config that it was trained"
        " with"
    )


def is_augmentation(component: Any) -> bool:
    return getattr(component, "__module__", "").endswith(".augment")


def check_option(key: str, value: Any, registry: Registry = MODELS) -> None:
    name = key.rpartition(".")[2]
    if name == "type":
        component = registered(registry, value)
        if component is None:
            raise _refuse(key, value, f"is not registered in {SCOPE}")
        if is_augmentation(component):
            raise _refuse(key, value, "is for training")
    elif name == "_scope_":
        if value != SCOPE:
            raise _refuse(key, value, "is another project's scope")
    elif isinstance(value, dict):
        for inner, item in value.items():
            if not re.fullmatch(r"(?!_)[\w-]{1,64}|_scope_", inner):
                raise _refuse(key, inner, "is no option's name")
            check_option(f"{key}.{inner}", item, registry)
    elif isinstance(value, list):
        for item in value:
            check_option(key, item, registry)
    elif isinstance(value, str):
        if not _WORD.fullmatch(value):
            raise _refuse(key, value, "is not a plain word")
    elif value is not None:
        limit = next(limit for endings, limit in _LIMITS.items() if name.endswith(endings))
        if not abs(value) <= limit:
            raise _refuse(key, value, f"is past the limit of {limit:,}")


def check_size(model: dict, checkpoint: Mapping[str, Any]) -> None:
    """Build the model without memory, and refuse one that is much larger than the weights that are to fill it."""
    try:
        with torch.device("meta"):
            built = build(MODELS, copy.deepcopy(model))
        needed = sum(tensor.numel() for tensor in built.state_dict().values())
        private = sum(tensor.numel() for tensor in built.buffers())
    except Exception as error:  # the options are anyone's
        raise InputError(f"records a model that cannot be built: {type(error).__name__}: {error}") from None
    held = sum(tensor.numel() for tensor in checkpoint["state_dict"].values())
    if needed > 2 * held + 2**20 or private > held + _MAX_PRIVATE:
        raise InputError(f"records a model of {max(needed, private):,} numbers, but holds {held:,}")


def _inside_the_root(path: str | Path, places: Mapping[str, Any]) -> dict[str, Any]:
    """``ann_file`` and ``data_prefix``, with no path that leaves the data root."""

    def leaves(place: str) -> bool:
        parsed = PureWindowsPath(place)  # which splits at either slash
        return bool(parsed.anchor) or ".." in parsed.parts or place.startswith("~") or "\0" in place

    def source(part: str, value: Any, alone: bool = True) -> Any:
        if isinstance(value, list):
            return [source(part, item, alone=len(value) == 1) for item in value]
        if isinstance(value, dict):
            check_option(f"dataset.data_prefix.{part}", {k: v for k, v in value.items() if k != "path"}, DATASETS)
            return value | ({"path": source(part, value["path"], alone)} if "path" in value else {})
        if not isinstance(value, str):
            raise _refuse(f"dataset.data_prefix.{part}", value, "is no folder")
        if not leaves(value):
            return value
        name = PureWindowsPath(value).name
        folder = part if alone or not name or leaves(name) else name
        logger.warning("%s: read %r from outside the data root; reading its %s/ instead.", path, name, folder)
        return folder

    prefix, ann_file = places.get("data_prefix") or {}, places.get("ann_file")
    if not isinstance(prefix, dict):
        raise _refuse("dataset.data_prefix", prefix, "is no dict")
    check_option("dataset.data_prefix", dict.fromkeys(prefix), DATASETS)
    kept: dict[str, Any] = {"data_prefix": {part: source(part, value) for part, value in prefix.items()}}
    return kept | ({"ann_file": ann_file} if isinstance(ann_file, str) and not leaves(ann_file) else {})
