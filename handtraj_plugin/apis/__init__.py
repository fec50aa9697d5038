"""What the commands do, callable from Python."""

from .._lazy import lazy_exports

__getattr__ = lazy_exports(
    __name__, {"NLQInferencer": ".inferencer", "load_config": ".config", "test": ".testing", "train": ".training"}
)
