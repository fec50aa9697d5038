"""Copies to a device that the host does not wait for."""

import torch
from torch import Tensor


def copies_in_order(device: torch.device) -> bool:
    """Whether a copy need not be waited for. Apple's GPU would read a tensor before its copy has finished."""
    return device.type not in ("cpu", "mps")


def sent(x: Tensor, device: torch.device) -> Tensor:
    """``x.to(device)``, for a table that the CPU has made in mid-step."""
    return (x.pin_memory() if device.type == "cuda" else x).to(device, non_blocking=copies_in_order(device))
