"""What a checkpoint records of its config, as plain data, and how another config differs from that."""

import inspect
import json
from collections.abc import Iterator, Mapping
from typing import Any

from mmengine.config import Config
from mmengine.registry import Registry

from ..registry import MODELS, SCOPE, TRANSFORMS

_OF_ONE_RUN = ("amp", "clips", "data_root", "out_file", "queries", "split")
_OF_THE_DATA = ("ann_file", "data_prefix", "step_sec")  # the features themselves are compared, by their own metadata


def record_of(cfg: Config) -> dict[str, Any]:
    """The model, and how it is tested. Empty where the config holds objects, or has no test or validation loader."""

    def lasting(options: Any, *more: str) -> dict[str, Any]:
        return {key: value for key, value in dict(options or {}).items() if key not in (*_OF_ONE_RUN, *more)}

    stage = "test" if cfg.get("test_dataloader") else "val"
    try:
        loader, evaluator = cfg[f"{stage}_dataloader"], cfg.get(f"{stage}_evaluator")
        record = dict(
            model=lasting(cfg["model"]),
            dataset=lasting(loader["dataset"]),
            loader={key: loader[key] for key in ("batch_size", "collate_fn", "num_workers") if key in loader},
            evaluator=lasting(evaluator, "ann_file") if isinstance(evaluator, dict) else {},
            training=lasting((cfg.get("train_dataloader") or {}).get("dataset"), *_OF_THE_DATA),
        )
        return json.loads(json.dumps(record, default=_plain))
    except (KeyError, TypeError):
        return {}


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "__fspath__"):
        return str(value)
    raise TypeError(f"{value!r} is not plain data")


def registered(registry: Registry, name: Any) -> Any:
    """What our own scope has under ``name``, or None. ``Registry.get`` would also import any dotted path."""
    registry.import_from_location()
    return registry.module_dict.get(name.removeprefix(f"{SCOPE}.")) if isinstance(name, str) else None


def differences(stored: Mapping[str, Any], given: Mapping[str, Any], part: str) -> list[str]:
    """How two records differ in one part, each as ``key=stored, not given``. An option left out is at its default."""
    if part not in stored or part not in given:
        return []
    registry = MODELS if part == "model" else TRANSFORMS
    old, new = ({k: v for k, v in record[part].items() if k not in _OF_THE_DATA} for record in (stored, given))
    if part != "model":
        old, new = ({"shuffle_hands": False, "pipeline": []} | options for options in (old, new))
    return list(_compare(part, old, new, registry))


def _compare(key: str, old: Any, new: Any, registry: Registry) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict) and _name(old) == _name(new):
        defaults = _defaults(registered(registry, _name(old)))
        for name in sorted({*old, *new} - {"type", "_scope_"}):
            default = defaults.get(name)
            yield from _compare(f"{key}.{name}", old.get(name, default), new.get(name, default), registry)
    elif isinstance(old, list) and isinstance(new, list) and _name(old) == _name(new):
        for index, item in enumerate(old):
            yield from _compare(f"{key}.{index}", item, new[index], registry)
    elif old != new:
        yield f"{key}={_name(old)}, not {_name(new)}"


def _name(value: Any) -> Any:
    """A component's type in place of its options."""
    if isinstance(value, dict):
        return str(value.get("type", "{...}")).removeprefix(f"{SCOPE}.")
    return [_name(item) for item in value] if isinstance(value, list) else value


def _defaults(component: Any) -> dict[str, Any]:
    parameters = inspect.signature(component).parameters.values() if component else ()
    defaults = {one.name: one.default for one in parameters if one.default is not one.empty}
    return json.loads(json.dumps(defaults, default=str))
