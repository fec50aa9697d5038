"""What the commands do, callable from Python."""

from .._lazy import lazy_exports

__getattr__ = lazy_exports(
    __name__,
    {
        "agree": ".agreement",
        "export": ".exporting",
        "segment": ".segmenting",
        "test": ".testing",
        "train": ".training",
    },
)
