"""Setting a run up for its device."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import utils as mmengine_device

from .config import LOADERS
from .devices import default_device


@contextmanager
def on_device(cfg: Config, device: torch.device | None = None) -> Iterator[None]:
    """Have Runners compute on ``device``, and keep it fed. torch's and mmengine's settings are put back afterwards.

    ``env_cfg.allow_tf32`` lets an NVIDIA GPU multiply float32 with ten bits of mantissa, in products and in cuDNN's
    convolutions. False forbids both, and without the key torch's own settings hold.
    """
    device = device or default_device()
    for name in LOADERS:
        if isinstance(loader := cfg.get(name), dict):
            loader.setdefault("pin_memory", device.type == "cuda")
            loader.setdefault("persistent_workers", device.type != "cpu" and loader.get("num_workers", 0) > 0)
    with ExitStack() as stack:
        _set_for_now(stack, mmengine_device, "DEVICE", device.type)  # the Runner has no option for it
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(-1 if device.index is None else device.index))
            if (allowed := cfg.get("env_cfg", {}).get("allow_tf32")) is not None:
                _set_tf32(stack, bool(allowed))
        yield


def _set_for_now(stack: ExitStack, owner: object, name: str, value: object) -> None:
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _set_tf32(stack: ExitStack, allowed: bool) -> None:
    """Both ``allow_tf32`` and torch 2.9's ``fp32_precision``: the first cannot be read while the two disagree."""
    matmul: Any = torch.backends.cuda.matmul
    cudnn: Any = torch.backends.cudnn
    newer = (matmul, cudnn.conv, cudnn.rnn) if hasattr(cudnn, "conv") else ()
    for owner in newer:
        _set_for_now(stack, owner, "fp32_precision", "tf32")
    for older in matmul, cudnn:
        try:
            was_allowed = older.allow_tf32
        except RuntimeError:  # it disagrees with what has just been set
            was_allowed = False
        stack.callback(setattr, older, "allow_tf32", was_allowed)
        older.allow_tf32 = allowed
    for owner in newer:
        owner.fp32_precision = "tf32" if allowed else "ieee"
