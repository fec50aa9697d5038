"""A whole model: each step is compared with the question, and the best steps become spans of one length."""

import torch
from torch import nn
from torch.nn import functional as F

from handtraj_plugin.models import BaseLocalizer
from handtraj_plugin.registry import MODELS


@MODELS.register_module()
class DotLocalizer(BaseLocalizer):
    def __init__(self, video_dim: int, text_dim: int, width: int = 64, reach: int = 4, **options) -> None:
        super().__init__(**options)
        self.video, self.text, self.reach = nn.Linear(video_dim, width), nn.Linear(text_dim, width), reach

    def logits(self, inputs: dict) -> torch.Tensor:  # (B, T)
        words = inputs["text_mask"][..., None]
        question = self.text((inputs["text"] * words).sum(1) / words.sum(1))
        logits = (self.video(inputs["video"]) * question[:, None]).mean(-1)
        return logits.masked_fill(~inputs["video_mask"], -1e4)

    def loss(self, inputs: dict, data_samples: list) -> dict:
        logits, (start, end) = self.logits(inputs), inputs["spans"].T[..., None]  # in steps; NaN if it never happens
        steps = torch.arange(logits.shape[1], device=logits.device)
        inside = ((steps >= start - 0.5) & (steps <= end + 0.5)).float()
        return dict(loss=F.cross_entropy(logits, F.normalize(inside, p=1)))

    def predict(self, inputs: dict, data_samples: list) -> list:
        answers = []
        for chances, sample in zip(self.logits(inputs).softmax(-1).cpu(), data_samples, strict=True):
            scores, steps = chances.topk(min(5, sample.grid.num_steps))
            spans = torch.stack([steps - self.reach, steps + self.reach], 1)
            answers.append((sample.grid.to_seconds(spans.numpy()), scores, chances / chances.max()))
        return answers
