"""Scoring and comparing predictions. Only ``NLQMetric`` needs mmengine."""

from .._lazy import lazy_exports

__getattr__ = lazy_exports(__name__, {"NLQMetric": ".metric"})
