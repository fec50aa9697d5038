"""What a checkpoint records of its config, as plain data, and how another config differs from that."""

import inspect
import json
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import Registry

from ..errors import InputError
from ..registry import DATASETS, MODELS, SCOPE, TRANSFORMS

OF_ONE_RUN = ("amp", "clips", "data_root", "memory_mb", "out_file", "queries", "unpack")
_OF_THE_DATA = ("allow_misfit", "ann_file", "skip_flawed", "split", "step_sec", "test_mode")  # never compared
_CONTROL = "training.shuffle_hands"
_MAX_VALUES, _MAX_DEPTH = 2_000, 12

logger = logging.getLogger("handtraj_plugin")


def record_of(cfg: Config) -> dict[str, Any]:
    """The model, and how it is tested. Empty where the config holds objects, or has no test or validation loader."""

    def lasting(options: Any, *more: str) -> dict[str, Any]:
        return {key: value for key, value in dict(options or {}).items() if key not in (*OF_ONE_RUN, *more)}

    stage = "test" if cfg.get("test_dataloader") else "val"
    try:
        loader, evaluator = cfg[f"{stage}_dataloader"], cfg.get(f"{stage}_evaluator")
        record = dict(
            model=lasting(cfg["model"]),
            dataset=lasting(loader["dataset"]),
            loader={key: loader[key] for key in ("batch_size", "collate_fn", "num_workers") if key in loader},
            evaluator=lasting(evaluator, "ann_file") if isinstance(evaluator, dict) else {},
            training=lasting((cfg.get("train_dataloader") or {}).get("dataset"), "data_prefix", *_OF_THE_DATA),
        )
        record = json.loads(json.dumps(record, default=_plain))
        for key in {"ann_file", "data_prefix"} & record["dataset"].keys():
            record["dataset"][key] = _from_root(record["dataset"][key], loader["dataset"].get("data_root"))
        return record if is_record(record) else {}
    except (KeyError, TypeError):
        return {}


def _from_root(value: Any, root: str | Path | None) -> Any:
    """Paths into the data root as relative ones, which alone are followed when the checkpoint is used."""
    if isinstance(value, dict):
        return {key: _from_root(item, root) for key, item in value.items()}
    if isinstance(value, list):
        return [_from_root(item, root) for item in value]
    if root and isinstance(value, str) and Path(value).is_relative_to(top := os.path.abspath(root)):
        return Path(value).relative_to(top).as_posix()
    return value


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "__fspath__"):
        return str(value)
    raise TypeError(f"{value!r} is not plain data")


def is_plain(value: Any) -> bool:
    """Whether this is a small tree of what JSON can hold. A pickle can also hold cycles, and one branch many times."""
    pending = [(value, 0)]
    for _ in range(_MAX_VALUES):
        item, depth = pending.pop()
        if isinstance(item, dict | list | tuple) and depth < _MAX_DEPTH:
            if isinstance(item, dict) and not all(isinstance(key, str) for key in item):
                return False
            pending += [(inner, depth + 1) for inner in (item.values() if isinstance(item, dict) else item)]
        elif not isinstance(item, str | int | float | None):
            return False
        if not pending or len(pending) > _MAX_VALUES:
            return not pending
    return False


def is_record(record: Any) -> bool:
    if not (is_plain(record) and isinstance(record, dict) and all(isinstance(v, dict) for v in record.values())):
        return False
    return isinstance(record.get("dataset", {}).get("pipeline", []), list)


def registered(registry: Registry, name: Any) -> Any:
    """What our own scope has under ``name``, or None. ``Registry.get`` would also import any dotted path."""
    registry.import_from_location()
    return registry.module_dict.get(name.removeprefix(f"{SCOPE}.")) if isinstance(name, str) else None


def check_record(path: str | Path, checkpoint: Mapping[str, Any], cfg: Config, *, resuming: bool = False) -> None:
    """Warn of each option that differs from the checkpoint's record. A resumed run may not change what it is fed."""
    stored, given = checkpoint.get("meta", {}).get("record") or {}, record_of(cfg)
    model, dataset, training = (differences(stored, given, part) for part in ("model", "dataset", "training"))
    if resuming and (inputs := dataset or [one for one in training if one.startswith(_CONTROL)]):
        raise InputError(
            f"{path}: was trained with {'; '.join(inputs)}. Resume it with the same settings, or start from its weights"
            " with --load-from"
        )
    found = model + dataset + (training if resuming else [])
    shuffled = [
        record.get(part, {}).get("shuffle_hands") for record, part in ((stored, "training"), (given, "dataset"))
    ]
    if shuffled[0] and not shuffled[1] and not resuming and not any("shuffle_hands" in one for one in found):
        found.append(f"{_CONTROL}=True, not False")
    if found:
        logger.warning("%s: was trained with %s. Going on with the config's settings.", path, "; ".join(found))


def differences(stored: Mapping[str, Any], given: Mapping[str, Any], part: str) -> list[str]:
    """How two records differ in one part, each as ``key=stored, not given``. An option left out is at its default."""
    if part not in stored or part not in given:
        return []
    old, new = ({k: v for k, v in record[part].items() if k not in _OF_THE_DATA} for record in (stored, given))
    for options in (old, new) if part != "model" else ():
        options["data_prefix"] = _declared(options.get("data_prefix"))
        options.setdefault("pipeline", [])
    return list(_compare(part, old, new))


def _declared(prefix: Any) -> dict[str, Any]:
    """What ``data_prefix`` says of its sources, such as their joints or offsets, apart from where they lie."""
    declared: dict[str, Any] = {}
    for part, sources in prefix.items() if isinstance(prefix, dict) else ():
        for index, source in enumerate(sources if isinstance(sources, list) else [sources]):
            name = f"{part}.{index}" if index else part
            if isinstance(source, dict):
                declared |= {f"{name}.{key}": value for key, value in source.items() if key != "path"}
    return declared


def _compare(key: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict) and _name(old) == _name(new):
        defaults = _defaults(_name(old))
        for name in sorted({*old, *new} - {"type", "_scope_"}):
            default = defaults.get(name)
            yield from _compare(f"{key}.{name}", old.get(name, default), new.get(name, default))
    elif isinstance(old, list) and isinstance(new, list) and _name(old) == _name(new):
        for index, item in enumerate(old):
            yield from _compare(f"{key}.{index}", item, new[index])
    elif old != new:
        yield f"{key}={_name(old)}, not {_name(new)}"


def _name(value: Any) -> Any:
    """A component's type in place of its options."""
    if isinstance(value, dict):
        return str(value.get("type", "{...}")).removeprefix(f"{SCOPE}.")
    return [_name(item) for item in value] if isinstance(value, list) else value


def _defaults(name: str) -> dict[str, Any]:
    component = registered(MODELS, name) or registered(TRANSFORMS, name) or registered(DATASETS, name)
    parameters = inspect.signature(component).parameters.values() if component else ()
    defaults = {one.name: one.default for one in parameters if one.default is not one.empty}
    return json.loads(json.dumps(defaults, default=str))
