"""Joining the other processes of a distributed run."""

import os
import subprocess

import torch.distributed
from mmengine.config import Config

from ..errors import InputError
from .devices import default_device

_NEEDS = {"pytorch": ("RANK", "torchrun"), "slurm": ("SLURM_PROCID", "srun")}
_SLURM_NAMES = dict(RANK="SLURM_PROCID", WORLD_SIZE="SLURM_NTASKS", LOCAL_RANK="SLURM_LOCALID")


def is_launched(launcher: str | None) -> bool:
    """Whether this is one of several processes. None recognises torchrun."""
    return launcher != "none" if launcher else torch.distributed.is_torchelastic_launched()


def prepare_launch(cfg: Config, launcher: str | None, device: torch.device | None = None) -> None:
    """Set the config's launcher; None recognises torchrun. mmengine's launchers then do the rest, except on a CPU."""
    cfg.launcher = launcher or ("pytorch" if torch.distributed.is_torchelastic_launched() else "none")
    if cfg.launcher not in _NEEDS:
        return
    variable, program = _NEEDS[cfg.launcher]
    if variable not in os.environ:
        raise InputError(f"--launcher {cfg.launcher}: start the command with {program}")
    device, in_a_job = device or default_device(), cfg.launcher == "slurm" and "SLURM_JOB_ID" in os.environ
    if in_a_job and "SLURM_STEP_ID" not in os.environ and os.environ.get("SLURM_NTASKS") != "1":
        raise InputError("--launcher slurm: a batch script is one task, and would wait for the others; put srun first")
    local_rank = int(os.environ.get("SLURM_LOCALID" if cfg.launcher == "slurm" else "LOCAL_RANK", 0))
    if device.type == "cuda" and local_rank >= (count := torch.cuda.device_count()):
        flags = "--ntasks-per-node to --gpus-per-node" if cfg.launcher == "slurm" else f"--nproc-per-node to {count}"
        raise InputError(f"process {local_rank} of this machine has no GPU of its own, as it sees {count}: set {flags}")
    if device.type == "mps":
        raise InputError("several processes cannot share Apple's GPU; start one, or add --device cpu")
    if device.index is not None:
        raise InputError(f"--device {device}: each process takes its own device; write {device.type}")
    # Buffers are broadcast, as by default, so that every rank's loss normaliser is the one that checkpoints hold.
    cfg.model_wrapper_cfg = {"type": "MMDistributedDataParallel", **(cfg.get("model_wrapper_cfg") or {})}
    cfg.model_wrapper_cfg.setdefault("find_unused_parameters", cfg.get("find_unused_parameters", False))
    if device.type != "cpu":
        return
    cfg.model_wrapper_cfg.device_ids = None  # mmengine would select a GPU here, and to join the group
    if cfg.launcher == "slurm":
        os.environ.update({ours: os.environ[theirs] for ours, theirs in _SLURM_NAMES.items()})
        os.environ.setdefault("MASTER_PORT", "29500")
        if "MASTER_ADDR" not in os.environ:
            hosts = subprocess.check_output(["scontrol", "show", "hostname", os.environ["SLURM_NODELIST"]], text=True)
            os.environ["MASTER_ADDR"] = hosts.split()[0]
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("gloo")
