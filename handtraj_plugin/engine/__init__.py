"""Hooks and optimizer parts for mmengine's stock Runner."""

from .average import FusedAnnealingEMA
from .checkpoint_hooks import AtomicCheckpointHook, CheckedLoadHook
from .optim import AsyncOptimWrapper, NLQOptimConstructor
from .trackers import MLflowVisBackend
from .training_hooks import AsyncRuntimeInfoHook, EpochSeedHook, FiniteLossHook

__all__ = [
    "AsyncOptimWrapper",
    "AsyncRuntimeInfoHook",
    "AtomicCheckpointHook",
    "CheckedLoadHook",
    "EpochSeedHook",
    "FiniteLossHook",
    "FusedAnnealingEMA",
    "MLflowVisBackend",
    "NLQOptimConstructor",
]
