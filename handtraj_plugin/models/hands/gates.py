"""How much of a branch's update ``(B, T, C)`` is added to the video tokens (Eq. 5)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..layers import Linear, masked_mean


class ClipGate(nn.Sequential):
    """The paper's gate: one number for a clip, from its branch's average over the valid steps."""

    def __init__(self, width: int) -> None:
        super().__init__(Linear(width, width // 4), nn.GELU(), Linear(width // 4, 1), nn.Sigmoid())

    def forward(self, update: Tensor, mask: Tensor, *_: Tensor | None) -> Tensor:  # type: ignore[override]
        return super().forward(masked_mean(update, mask))[:, None]


class StepGate(nn.Module):
    """A gate for each step and channel, which also reads the query and whether the stream is seen at that step.

    The query also sets the gates directly, from large first weights, so that from the start each question opens other
    channels of the stream.
    """

    def __init__(self, width: int, reads_text: bool = True) -> None:
        super().__init__()
        hidden = max(width // 4, 64)
        self.from_update = Linear(width, hidden)
        if reads_text:
            self.from_query = Linear(width, hidden, bias=False)
        self.from_seen = nn.Parameter(torch.zeros(hidden))
        self.out = Linear(hidden, width)
        if reads_text:
            self.select = Linear(width, width)
            nn.init.normal_(self.select.weight, std=3 * width**-0.5)

    def forward(self, update: Tensor, mask: Tensor, query: Tensor | None, seen: Tensor) -> Tensor:
        if query is None:
            return self.out(F.gelu(self.from_update(update) + seen[..., None] * self.from_seen)).sigmoid()
        hidden = self.from_update(update) + self.from_query(query)[:, None] + seen[..., None] * self.from_seen
        return (self.out(F.gelu(hidden)) + self.select(query)[:, None]).sigmoid()


class ConstantGate(nn.Module):
    """An ablation: one number for all clips. It is learned, or else 1, which is no gate."""

    def __init__(self, *, learned: bool) -> None:
        super().__init__()
        self.logit = nn.Parameter(torch.zeros(())) if learned else None

    def forward(self, update: Tensor, *_: Tensor | None) -> Tensor:
        ones = torch.ones_like(update[:, :1, :1])
        return ones if self.logit is None else ones * self.logit.sigmoid()


def build_gate(kind: str | None, width: int, reads_text: bool = True) -> nn.Module:
    if kind == "clip":
        return ClipGate(width)
    if kind == "step":
        return StepGate(width, reads_text)
    if kind in ("constant", None):
        return ConstantGate(learned=kind is not None)
    raise ValueError(f"gate must be 'clip', 'step', 'constant' or None, not {kind!r}")
