"""This process's part in a job started by torchrun or Slurm."""

import logging
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import TypeVar

logger = logging.getLogger(__name__)
T = TypeVar("T")


def _variable(torchrun: str, slurm: str, default: int) -> int:
    return int(os.environ.get(torchrun) or os.environ.get(slurm) or default)


def local_rank() -> int:
    return _variable("LOCAL_RANK", "SLURM_LOCALID", 0)


def cores() -> int:
    """The cores that this rank may use. Slurm binds each task to its own; torchrun's ranks share them."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, usable // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def own_share(items: Sequence[T]) -> Sequence[T]:
    """This rank's items, of a list that is the same on every rank."""
    rank, size = _variable("RANK", "SLURM_PROCID", 0), _variable("WORLD_SIZE", "SLURM_NTASKS", 1)
    share = items[rank::size]
    if size > 1:
        logger.info(
            "Rank %d of %d takes %d of %d; the other ranks must do the rest", rank, size, len(share), len(items)
        )
    return share


def wait_for_other_ranks() -> None:
    """torchrun kills every rank as soon as one exits with an error, so none may leave before the last is done."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        from torch import distributed

        distributed.init_process_group("gloo", timeout=timedelta(days=7))
        distributed.barrier()
        distributed.destroy_process_group()
