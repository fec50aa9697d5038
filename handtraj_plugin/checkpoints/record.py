"""What a checkpoint records of its config, as plain data."""

import copy
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path, PureWindowsPath
from typing import Any

from mmengine.config import Config
from mmengine.registry import Registry

from ..models.options import UNTYPED
from ..registry import DATASETS, MODELS, SCOPE, TASK_UTILS, TRANSFORMS, parameters_of

OF_ONE_RUN = ("amp", "clips", "data_root", "memory_mb", "out_file", "queries", "unpack")
OF_THE_DATA = ("allow_misfit", "ann_file", "more_splits", "skip_flawed", "split", "step_sec", "test_mode")
_MAX_VALUES, _MAX_DEPTH = 2_000, 12


def record_of(cfg: Config) -> dict[str, Any]:
    """The ``model``, its ``post_processors``, how it is tested, its ``training`` data, and each type's ``defaults``.

    A part that holds objects, or that the config lacks, is left out. No absolute path is kept.
    """

    def lasting(options: Any, *more: str) -> dict[str, Any]:
        return {key: value for key, value in options.items() if key not in (*OF_ONE_RUN, *more)}

    stage = "test" if cfg.get("test_dataloader") else "val"
    loader, evaluator = cfg.get(f"{stage}_dataloader"), cfg.get(f"{stage}_evaluator")
    parts = dict(
        model=lambda: lasting(cfg["model"]),
        post_processors=lambda: list(cfg.get("post_processors") or ()),
        dataset=lambda: lasting(loader["dataset"]),
        loader=lambda: {key: loader[key] for key in ("batch_size", "collate_fn", "num_workers") if key in loader},
        evaluator=lambda: lasting(evaluator, "ann_file"),
        training=lambda: lasting(cfg["train_dataloader"]["dataset"], "data_prefix", *OF_THE_DATA),
    )
    record: dict[str, Any] = {}
    for name, part in parts.items():
        with suppress(AttributeError, KeyError, TypeError):
            record[name] = json.loads(json.dumps(part(), default=_plain))
    for key in {"ann_file", "data_prefix"} & record.get("dataset", {}).keys():
        record["dataset"][key] = _from_root(record["dataset"][key], loader["dataset"].get("data_root"))
    names = {name for name, _ in components(record)} | ({"fallback"} if "model" in record else set())
    record = without_places(record | dict(defaults={name: defaults_of(name) for name in sorted(names)}))
    return record if is_record(record) else {}


def stored_record(meta: Mapping[str, Any], otherwise: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A copy of a file's record that means today what it meant: a default that has changed since is spelt out.

    A file without a record has the record ``otherwise``, but for the ``settings`` that it does state.
    """
    record = copy.deepcopy(meta.get("record") or dict(otherwise or {}))
    defaults, settings = record.pop("defaults", {}), meta.get("settings", {})
    model = record.get("model", {})
    model.setdefault("fallback", {})
    for name, options in list(components(record)):
        today, then = defaults_of(name), defaults.get(name)
        for key, value in then.items() if isinstance(then, dict) else ():
            if today.get(key, value) != value:
                options.setdefault(key, value)
        options |= {key.partition(".")[2]: value for key, value in settings.items() if key.partition(".")[0] == name}
    for key, value in settings.items():
        *path, last = key.split(".")
        with suppress(KeyError, TypeError):
            if (options := reduce(getitem, path, record)) is not record and (
                last in options or defaults_of(type_of(options)).get(last, value) != value
            ):
                options[last] = value
    if model["fallback"] == {}:
        del model["fallback"]
    return record


def components(value: Any, key: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """The options of each component within ``value``, with the name by which ``defaults_of`` knows it."""
    if isinstance(value, dict):
        if name := type_of(value) or key * (key in UNTYPED):
            yield name, value
        for inner, item in value.items():
            yield from components(item, inner)
    elif isinstance(value, list):
        for item in value:
            yield from components(item)


def type_of(options: Any) -> str:
    """Without our scope, and empty for what is no component."""
    return str(options.get("type", "")).removeprefix(f"{SCOPE}.") if isinstance(options, dict) else ""


def defaults_of(name: str) -> dict[str, Any]:
    """Today's plain defaults of a type in our scope, in mmengine's, or in the one that its name gives."""
    scope, _, last = name.rpartition(".")
    ours = MODELS, TRANSFORMS, DATASETS, TASK_UTILS
    others = [one.root.children.get(scope, one.root).module_dict.get(last) for one in ours]
    kind = next(filter(None, [UNTYPED.get(name), *(registered(one, name) for one in ours), *others]), None)
    defaults = {key: one.default for key, one in parameters_of(MODELS, dict(type=kind)).items()}
    return json.loads(json.dumps({key: value for key, value in defaults.items() if is_plain(value)}))


def without_places(value: Any) -> Any:
    """A copy in which each absolute path, which can hold a user's name, is only ``../`` and its last part."""
    if isinstance(value, dict):
        return {key: without_places(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_places(item) for item in value]
    if isinstance(value, str) and ((path := PureWindowsPath(value)).root or value.startswith("~")):
        return f"../{path.name}"
    return value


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
    if not (is_plain(record) and isinstance(record, dict)):
        return False
    steps = record.get("post_processors", [])
    parts = [part for name, part in record.items() if name != "post_processors"]
    if not (isinstance(steps, list) and all(isinstance(part, dict) for part in (*parts, *steps))):
        return False
    return isinstance(record.get("dataset", {}).get("pipeline", []), list)


def registered(registry: Registry, name: Any) -> Any:
    """What our own scope has under ``name``, or None. ``Registry.get`` would also import any dotted path."""
    registry.import_from_location()
    return registry.module_dict.get(name.removeprefix(f"{SCOPE}.")) if isinstance(name, str) else None
