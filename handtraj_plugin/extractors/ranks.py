"""This process's part in a job started by torchrun or Slurm."""

import logging
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import TypeVar

logger = logging.getLogger(__name__)
T = TypeVar("T")
_SPECIAL_STEPS = 0xFFFFFFF0  # Slurm numbers its batch and interactive steps from here


def _rank_and_size() -> tuple[int, int]:
    """A batch script and salloc's shell also get ``SLURM_NTASKS``, but run once: only srun's tasks share the work."""
    if "RANK" in os.environ:
        return _number("RANK"), _number("WORLD_SIZE") or 1
    rank, step = _number("SLURM_PROCID"), os.environ.get("SLURM_STEP_ID", "")
    is_task = 0 <= int(step) < _SPECIAL_STEPS if step else bool(rank or _number("SLURM_STEP_NUM_TASKS"))
    return (rank, _number("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS") or 1) if is_task else (0, 1)


def _number(*variables: str) -> int:
    return next((int(value) for name in variables if (value := os.environ.get(name))), 0)


def local_rank() -> int:
    return _number("LOCAL_RANK", "SLURM_LOCALID")


def cores() -> int:
    """The cores that this rank may use. Slurm binds each task to its own; torchrun's ranks share them."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, usable // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def own_share(items: Sequence[T]) -> Sequence[T]:
    """This rank's items, of a list that is the same on every rank."""
    rank, size = _rank_and_size()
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
