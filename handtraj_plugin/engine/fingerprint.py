"""What a run depends on beyond its config's values: the code of its components, and the files that it names."""

import hashlib
import inspect
import logging
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import uuid4

from mmengine import registry
from mmengine.config import Config

from ..registry import SCOPE

_FRAMEWORKS = {"builtins", "mmcv", "mmengine", "torch", *sys.stdlib_module_names}
_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_IMPORT = re.compile(rb"^\s*(?:from\s+(\w+)|import\s+([\w., ]+))", re.MULTILINE)

logger = logging.getLogger("handtraj_plugin")


def fingerprint(cfg: Config) -> list[tuple[str, str]]:
    """Names and digests of each file that the config names, such as ``load_from``, and of each package that it runs.

    Those are ours, its components' and its ``custom_imports``, with what they import from outside installed libraries.
    """
    leaves = list(_leaves({key: value for key, value in cfg.to_dict().items() if key != "work_dir"}))
    files = {Path(value) for _, value in leaves if isinstance(value, str | Path) and os.path.isfile(value)}

    components = [value for _, value in leaves if callable(value)]
    components += [one for key, value in leaves if key.endswith("type") for one in _registered(str(value))]
    modules = [SCOPE, *(value for key, value in leaves if key == "imports")]
    for component in components:
        modules += [base.__module__ for base in (component.__mro__ if inspect.isclass(component) else [component])]

    digests = []
    pending = list({name.partition(".")[0] for name in modules} - _FRAMEWORKS)
    named = set(pending)
    for package in pending:
        sources = _sources(package, even_installed=package in named)
        if package in named and not sources:
            logger.warning("%s is in no file, so a change to its code cannot be seen: no run is reused.", package)
            digests.append((package, uuid4().hex))
        files.update(sources)
        lines = [b" ".join(line) for path in sources if package != SCOPE for line in _IMPORT.findall(path.read_bytes())]
        pending += {name.decode() for name in re.findall(rb"(?<![.\w])\w+", b" ".join(lines))} - {
            *pending,
            *_FRAMEWORKS,
        }
    return sorted([*digests, *((str(path), hashlib.sha256(path.read_bytes()).hexdigest()) for path in files)])


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _leaves(item, str(name))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, key)
    else:
        yield key, value


def _registered(name: str) -> Iterator[Any]:
    """Whatever has this name, in mmengine's registries and in any project's."""
    module, _, last = name.rpartition(".")
    pending = [one for one in vars(registry).values() if isinstance(one, registry.Registry)]
    for one in pending:
        pending += one.children.values()
        yield from filter(None, [one.module_dict.get(last)])
    yield from filter(None, [getattr(sys.modules.get(module), last, None)])  # mmengine also takes a dotted path


def _sources(package: str, *, even_installed: bool) -> list[Path]:
    """The Python files of a top-level package or module. Nothing is imported to find them."""
    places: list[str | None]
    if module := sys.modules.get(package):
        places = [*getattr(module, "__path__", ())] or [getattr(module, "__file__", None)]
    elif spec := find_spec(package):
        places = [*(spec.submodule_search_locations or ())] or [spec.origin]
    else:
        return []
    paths = [Path(place) for place in places if place and os.path.exists(place)]
    paths = [path for path in paths if even_installed or not any(map(path.is_relative_to, _INSTALLED))]
    return [file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])]
