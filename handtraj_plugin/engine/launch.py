"""Joining the other processes of a distributed run."""

import os
import subprocess

import torch.distributed
from mmengine.config import Config

from ..errors import InputError
from ..structures.devices import default_device

_NEEDS = {"pytorch": ("RANK", "torchrun"), "slurm": ("SLURM_PROCID", "srun")}
_SLURM_NAMES = dict(RANK="SLURM_PROCID", WORLD_SIZE="SLURM_NTASKS", LOCAL_RANK="SLURM_LOCALID")


def prepare_launch(cfg: Config, launcher: str | None, device: torch.device | None = None) -> None:
    """Set the config's launcher; None recognises torchrun. mmengine's launchers then do the rest, except on a CPU."""
    cfg.launcher = launcher or ("pytorch" if torch.distributed.is_torchelastic_launched() else "none")
    if cfg.launcher not in _NEEDS:
        return
    variable, program = _NEEDS[cfg.launcher]
    if variable not in os.environ:
        raise InputError(f"--launcher {cfg.launcher}: start the command with {program}")
    if device and device.index is not None:
        raise InputError(f"--device {device}: each process takes its own device; write {device.type}")
    # Buffers are broadcast, as by default, so that every rank's loss normaliser is the one that checkpoints hold.
    cfg.model_wrapper_cfg = {"type": "MMDistributedDataParallel", **(cfg.get("model_wrapper_cfg") or {})}
    cfg.model_wrapper_cfg.setdefault("find_unused_parameters", cfg.get("find_unused_parameters", False))
    if (device or default_device()).type != "cpu":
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
