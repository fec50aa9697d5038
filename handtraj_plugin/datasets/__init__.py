"""From a data root to batches."""

from . import transforms
from .collate import nlq_collate
from .nlq_dataset import NLQDataset
from .sampler import ClipBatchSampler, WholeClipSampler

__all__ = ["ClipBatchSampler", "NLQDataset", "WholeClipSampler", "nlq_collate", "transforms"]
