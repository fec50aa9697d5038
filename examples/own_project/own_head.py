"""A head: it scores each step as a start and as an end, and answers with the best pairs."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from handtraj_plugin.registry import MODELS


@MODELS.register_module()
class EndsHead(nn.Module):
    def __init__(self, width: int, max_spans: int = 5) -> None:
        super().__init__()
        self.ends, self.max_spans = nn.Linear(width, 2), max_spans

    def forward(self, levels: list[Tensor], masks: list[Tensor]) -> Tensor:  # (B, T, 2), from the finest level
        return self.ends(levels[0]).masked_fill(~masks[0][..., None], -1e4)

    def loss(self, logits: Tensor, spans: Tensor) -> dict:
        last = (logits[..., :1] > -1e3).sum(1) - 1
        steps = spans.round().clamp(min=0).minimum(last).nan_to_num(-1).long()  # NaN: it never happens
        return dict(loss=F.cross_entropy(logits, steps, ignore_index=-1, reduction="none").mean())

    def predict(self, logits: Tensor) -> list:
        answers = []
        for start, end in logits.softmax(1).mT:
            best_start, where = start.cummax(0)  # for each end, the best start that is not after it
            scores, ends = (best_start * end).topk(min(self.max_spans, len(end)))
            answers.append((torch.stack([where[ends] - 0.5, ends + 0.5], 1), scores))  # in steps
        return answers
