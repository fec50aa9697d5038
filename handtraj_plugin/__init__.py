"""Natural-language query grounding in first-person video, with hand trajectories.

Importing this package is instant: components register when their registry is first asked.
"""

from pathlib import Path

from ._lazy import lazy_exports
from .errors import InputError

__version__ = "0.1.0"
__getattr__ = lazy_exports(__name__, {"NLQInferencer": ".inference.inferencer"})


def _config_dir() -> Path:
    package = Path(__file__).parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"  # wheel or checkout


def config_names() -> list[str]:
    """The shipped configs, such as ``small/handtraj``."""
    return sorted(f"{path.parent.name}/{path.stem}" for path in _config_dir().glob("[!_]*/*.py"))


def config_path(name: str) -> str:
    """The file of a shipped config, named with or without ``configs/`` and ``.py``."""
    path = _config_dir() / (name.removeprefix("configs/").removesuffix(".py") + ".py")
    if not path.is_file():
        raise InputError(f"{name}: no such file or shipped config. Shipped: {', '.join(config_names())}")
    return str(path)
