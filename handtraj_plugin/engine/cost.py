"""A model's parameters and FLOPs, part by part."""

import sys
from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

REST = "the rest"


def parts_of(model: nn.Module) -> dict[str, nn.Module]:
    parts: dict[str, nn.Module] = {}
    for name, child in model.named_children():
        members = child.items() if isinstance(child, nn.ModuleDict) else None
        parts |= {name: child} if members is None else {f"{name}.{key}": member for key, member in members}
    return parts


def count_parameters(model: nn.Module) -> Counter[str]:
    owners = {id(parameter): name for name, part in parts_of(model).items() for parameter in part.parameters()}
    counts: Counter[str] = Counter()
    for parameter in model.parameters():
        counts[owners.get(id(parameter), REST)] += parameter.numel()
    return counts


def count_flops(model: nn.Module, run: Callable[[], object]) -> Counter[str]:
    """Of the products, convolutions and attention in ``run``, with a multiplication and an addition as two."""
    counter = FlopCounterMode(display=False)
    # torch counts no fused attention on a CPU.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), counter, _ByPart(model, counter) as by_part:
        run()
    return by_part.counts


class _ByPart(TorchDispatchMode):
    """Books each operation to the part whose method called it. torch's own table sees only calls of ``forward``."""

    def __init__(self, model: nn.Module, counter: FlopCounterMode) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()
        self._counter = counter
        self._owners = {id(module): name for name, part in parts_of(model).items() for module in part.modules()}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = self._counter.get_total_flops()
        result = func(*args, **(kwargs or {}))
        if flops := self._counter.get_total_flops() - before:
            self.counts[self._caller(sys._getframe())] += flops
        return result

    def _caller(self, frame: FrameType | None) -> str:
        while frame is not None:
            if name := self._owners.get(id(frame.f_locals.get("self"))):
                return name
            frame = frame.f_back
        return REST
