"""Which device to compute on, and in which precision."""

import logging
import os
import re
import shutil
import subprocess
from typing import TypeAlias

import torch

from ..errors import InputError

DeviceName: TypeAlias = str | torch.device | None

logger = logging.getLogger("handtraj_plugin")


def default_device() -> torch.device:
    """The accelerator where there is one, as mmengine's Runner chooses it."""
    from mmengine.device import get_device

    return torch.device(get_device())


def choose_device(name: DeviceName = None) -> torch.device:
    """The device called ``name``, such as ``cuda:1``; for None or ``auto``, the accelerator where torch can use one.

    One log line names it, unless ``name`` is a ``torch.device``, which counts as already chosen.
    """
    automatic = name is None or name == "auto"
    try:
        device = default_device() if name is None or automatic else torch.device(name)
    except RuntimeError:
        raise InputError(f"device {name}: is no device; write cpu, cuda, cuda:1 or mps") from None
    problem = _problem(device)
    if problem and not automatic:
        raise InputError(f"device {name}: {problem}")
    if automatic and (problem := problem or (unused_gpu() if device.type == "cpu" else None)):
        logger.warning("The GPU is not used: %s", problem)
        device = torch.device("cpu")
    if not isinstance(name, torch.device):
        logger.info("Device: %s", describe_device(device))
    return device


def describe_device(device: torch.device) -> str:
    if device.type == "cpu":
        return f"cpu ({(threads := torch.get_num_threads())} thread{'s' * (threads > 1)})"
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)


def unused_gpu() -> str | None:
    """Why torch cannot use the NVIDIA GPU that this machine has, if that is so."""
    if torch.cuda.is_available():
        return _problem(torch.device("cuda"))
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (program := shutil.which("nvidia-smi")):
        return None
    listed = subprocess.run([program, "--query-gpu=name,driver_version", "--format=csv,noheader"], capture_output=True)
    if listed.returncode or not listed.stdout.strip():
        return None
    gpu, _, driver = listed.stdout.decode(errors="replace").splitlines()[0].rpartition(", ")
    build = f"CUDA {torch.version.cuda}, which does not start with driver {driver}" if torch.version.cuda else "CPUs"
    return f"there is a GPU ({gpu}), but torch {torch.__version__} is built for {build}. Install another torch build"


def _problem(device: torch.device) -> str | None:
    if device.type == "cpu":
        return None
    backend = getattr(torch, device.type, None)
    if backend is None or not (hasattr(backend, "is_available") and backend.is_available()):
        return (device.type == "cuda" and unused_gpu()) or f"torch {torch.__version__} finds no such device here"
    if (device.index or 0) >= (count := backend.device_count()):
        return f"there are only {count}, numbered from 0"
    if device.type == "cuda" and not torch.version.hip:
        major, minor = torch.cuda.get_device_capability(device)
        built = [int(number) for number in re.findall(r"\d+", " ".join(torch.cuda.get_arch_list()))]
        if built and 10 * major + minor < min(built):
            return (
                f"torch {torch.__version__} is built for CUDA {torch.version.cuda} and has no code for the"
                f" {torch.cuda.get_device_name(device)} (compute capability {major}.{minor})."
                " For a V100, install torch 2.14 or older, built for CUDA 12.6"
            )
    return None


def fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Where it is emulated, it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def half_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type for ``--amp``: bfloat16, or float16 on an accelerator. A CPU is slower in float16."""
    if fast_bfloat16(device):
        return torch.bfloat16
    if device.type == "mps" and not torch._C._dispatch_has_kernel_for_dispatch_key("aten::_amp_update_scale_", "MPS"):
        return None  # this torch cannot scale the loss there
    return None if device.type == "cpu" else torch.float16
