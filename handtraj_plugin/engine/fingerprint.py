"""What a run depends on beyond its config's values: the code of its components, and the files that it names."""

import ast
import hashlib
import inspect
import logging
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any
from uuid import uuid4

from mmengine import registry
from mmengine.config import Config

from ..registry import SCOPE

_FRAMEWORKS = {"builtins", "mmcv", "mmengine", "torch"}
_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())

logger = logging.getLogger("handtraj_plugin")


def fingerprint(cfg: Config) -> list[tuple[str, str]]:
    """Names and digests of each file that the config names, such as ``load_from``, and of each module that it runs.

    Those are its components' modules and ``custom_imports``, with what they import from their own packages or from
    anywhere but installed libraries. Comments and layout don't count.
    """
    leaves = list(_leaves({key: value for key, value in cfg.to_dict().items() if key != "work_dir"}))
    files = {str(value) for _, value in leaves if isinstance(value, str | Path) and os.path.isfile(value)}
    named = [value for key, value in leaves if key.endswith("type") and isinstance(value, str)]
    components = [value for _, value in leaves if callable(value)] + [
        one for name in named for one in _registered(name)
    ]
    modules = {value for key, value in leaves if key == "imports" and isinstance(value, str)}
    for component in components:
        bases = component.__mro__ if inspect.isclass(component) else [component]
        modules |= {getattr(base, "__module__", "builtins") for base in bases}
    modules = {name for name in modules if _top(name) not in _FRAMEWORKS | sys.stdlib_module_names}
    return sorted([*((file, _file_digest(file)) for file in files), *_code_digests(modules)])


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
    pending = [one for one in vars(registry).values() if isinstance(one, registry.Registry)]
    while pending:
        pending += (one := pending.pop()).children.values()
        if one.scope == SCOPE:
            one.import_from_location()
        yield from filter(None, [one.module_dict.get(name.rpartition(".")[2])])
    if module := sys.modules.get(name.rpartition(".")[0]):  # mmengine also takes a class's dotted path
        yield from filter(None, [getattr(module, name.rpartition(".")[2], None)])


def _file_digest(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def _code_digests(roots: Iterable[str]) -> Iterator[tuple[str, str]]:
    pending, seen = list(roots), set()
    packages = {_top(name) for name in pending}
    for name in pending:
        if not (_spec(name) or hasattr(sys.modules.get(name), "__file__")):
            logger.warning("%s is in no file, so a change to its code cannot be seen: no run is reused.", name)
            yield name, uuid4().hex
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        if not (spec := _spec(name)) or not spec.has_location or not spec.origin:
            continue
        if _top(name) not in packages and any(map(Path(spec.origin).is_relative_to, _INSTALLED)):
            continue
        if not spec.origin.endswith(".py"):
            yield name, _file_digest(spec.origin)
            continue
        try:
            digest, imported = _read_module(Path(spec.origin).read_bytes(), spec.parent)
        except SyntaxError:  # in a module that is never imported after all
            digest, imported = _file_digest(spec.origin), ()
        yield name, digest
        pending += [*imported, *filter(None, [name.rpartition(".")[0]])]


@lru_cache(maxsize=1024)
def _read_module(source: bytes, package: str | None) -> tuple[str, tuple[str, ...]]:
    """A digest of the code, and the names that it imports, of which some are modules."""
    tree, names = ast.parse(source), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest(), tuple(names)


def _spec(name: str) -> ModuleSpec | None:
    """Where a module lies. Nothing is imported to find out."""
    if module := sys.modules.get(name):
        if (spec := vars(module).get("__spec__")) or not (file := vars(module).get("__file__")):
            return spec
        spec = ModuleSpec(name, None, origin=file)  # a script
        spec.has_location = os.path.isfile(file)
        return spec
    parent, _, last = name.rpartition(".")
    if not parent:
        return find_spec(name)
    folders = (above := _spec(parent)) and above.submodule_search_locations
    if not folders or not (spec := PathFinder.find_spec(last, list(folders))):
        return None
    spec.name = name
    return spec


def _top(name: str) -> str:
    return name.partition(".")[0]
