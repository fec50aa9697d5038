"""From a data root to batches."""

from . import transforms
from .collate import nlq_collate
from .nlq_dataset import NLQDataset
from .sampler import ClipBatchSampler

__all__ = ["ClipBatchSampler", "NLQDataset", "nlq_collate", "transforms"]
