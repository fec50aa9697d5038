"""Hooks and optimizer parts for mmengine's stock Runner."""

from .checkpoint_hooks import AtomicCheckpointHook, CheckedLoadHook
from .optim import AsyncOptimWrapper, NLQOptimConstructor
from .training_hooks import EpochSeedHook, FiniteLossHook

__all__ = [
    "AsyncOptimWrapper",
    "AtomicCheckpointHook",
    "CheckedLoadHook",
    "EpochSeedHook",
    "FiniteLossHook",
    "NLQOptimConstructor",
]
