"""Released import paths whose code has moved. Each still imports, as the very module that replaced it."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "apis.config": "engine.config",
    "apis.encoded_clip": "extractors.encoded_clip",
    "apis.inferencer": "inference.inferencer",
    "apis.runner": "engine.runner",
    "apis.similarity": "inference.similarity",
    "apis.trained_model": "inference.trained_model",
    "apis.video_cache": "extractors.cache",
}
_PREFIX = f"{__package__}."


class _Aliases(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, *_: object, **__: object) -> ModuleSpec | None:
        is_moved = fullname.startswith(_PREFIX) and fullname.removeprefix(_PREFIX) in MOVED
        return ModuleSpec(fullname, self) if is_moved else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_PREFIX + MOVED[module.__name__.removeprefix(_PREFIX)])


def install_aliases() -> None:
    """The finder goes last, so it is asked only for modules that have no file."""
    sys.meta_path.append(_Aliases())
