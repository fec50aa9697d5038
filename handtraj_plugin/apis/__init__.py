"""What the commands do, callable from Python."""

from .._lazy import lazy_exports

__getattr__ = lazy_exports(
    __name__,
    {
        "NLQInferencer": "..search.inferencer",
        "export": ".exporting",
        "load_config": "..engine.config",
        "test": ".testing",
        "train": ".training",
    },
)
