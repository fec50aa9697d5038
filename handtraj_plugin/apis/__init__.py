"""What the commands do, callable from Python."""

from .._lazy import lazy_exports

__getattr__ = lazy_exports(
    __name__,
    {
        "export": ".exporting",
        "test": ".testing",
        "train": ".training",
    },
)
