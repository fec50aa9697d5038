"""A file a benchmark: how to recognise and read it, its metrics and its submission.

Each file registers itself with ``fileio.benchmark_registry``, so a new one needs no change elsewhere. Forms that
several benchmarks are published in have a file of their own.
"""

from importlib import import_module
from pkgutil import iter_modules

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
