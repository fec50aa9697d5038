"""From the product of steps and questions to scored spans."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...registry import MODELS
from ..layers import (
    EXCLUDED,
    LEAST_VARIANCE,
    apart,
    blurred,
    centred,
    coverage,
    full_precision,
    products,
    shares,
    standardised,
)
from .candidates import Curves, pick_spans, span_logits, span_targets


@MODELS.register_module()
class MatchHead(nn.Module):
    """Makes five curves for a question, each one product with the steps, and scores every span from them.

    Where frames and text share a space, the zero-shot score is added to each curve with weights that the question
    chooses, and the products are a correction to it. The curves are the mean over the backbone's ensemble.
    In training each member has rows of its own, ``members * B`` in all, and so its own losses.

    Args:
        width: The backbone's.
        members: The backbone's.
        max_spans: How many spans an answer has at most.
        scale: It turns a cosine into a logit: an inverse temperature.
        contrast: A match counts for a span inside it, and this much against it just before and after.
        blur: In steps, of the zero-shot prior, as an object is in view for longer than it is acted on.
        same_moment: Spans with a greater IoU are one answer.
        same_span: Those with a greater IoU still are averaged.
        sharpness: In training, a candidate counts as the answer by its IoU to this power.
        step_weight: That of each step's own binary loss, beside 1 for the span's loss and the ranking loss.
        absent_weight: That of the loss for matching a question which the clip lacks.
        negative_weight: That of the contrastive loss against other questions, at an answer's steps.
    """

    def __init__(
        self,
        *,
        width: int = 384,
        members: int = 4,
        max_spans: int = 5,
        scale: float = 8.0,
        contrast: float = 0.3,
        blur: float = 2.0,
        same_moment: float = 0.3,
        same_span: float = 0.5,
        sharpness: float = 8,
        step_weight: float = 0.3,
        absent_weight: float = 0.1,
        negative_weight: float = 2.0,
    ) -> None:
        super().__init__()
        if not (0 < scale <= 32 and blur > 0 and 0 <= same_moment <= same_span < 1):
            raise ValueError("MatchHead needs 0 < scale <= 32, blur > 0 and 0 <= same_moment <= same_span < 1")
        self.scale, self.blur, self.sharpness, self.sides = scale, blur, sharpness, (1.0, -contrast, -contrast)
        self.same_moment, self.same_span = same_moment, same_span
        self.step_weight, self.absent_weight, self.negative_weight = step_weight, absent_weight, negative_weight
        self.members, self.max_spans, self.member_width = members, max_spans, width // members
        self.roles, self.weights = nn.Linear(self.member_width, 4 * width), nn.Linear(width, 7)
        for layer in self.roles, self.weights:
            layer.weight.data *= 0.1
        nn.init.zeros_(self.roles.bias)
        self.weights.bias.data = torch.tensor([0.5, -0.1, -0.1, 0, 0, 0, -0.2])  # of the zero-shot score, and lengths
        self.contrast = nn.Parameter(torch.tensor(self.sides))
        self.bias = nn.Parameter(torch.tensor(-2.0))

    def forward(
        self,
        steps: Tensor,
        mask: Tensor,
        queries: Tensor,
        clip_index: Tensor,
        cosines: Tensor | None,
        prior_weight: Tensor | None = None,
        recalled: Tensor | None = None,
    ) -> Curves:
        """``steps (N, T, C)`` and ``queries (B, C)`` are the backbone's; ``cosines (B, T)`` is the zero-shot score.

        ``prior_weight (B,)`` gives that score further weight in the choice of a span, which also heeds the logits
        ``recalled (B, T)``. Neither changes a step's probability.
        """
        wide = queries.reshape(-1, self.members, self.member_width) * self.member_width**0.5
        roles = self.roles.weight.view(4, self.members, -1, self.member_width) @ wide.permute(1, 2, 0)
        roles = roles.permute(3, 0, 1, 2)  # (B, 4, members, member_width)
        probes = torch.cat([self.scale * queries[:, None], roles.flatten(2) + self.roles.bias.view(4, -1)], 1)
        parts = self.members if self.training else 1
        fits = products(probes * (parts / self.members), steps, clip_index, parts)
        mask, weights = mask[clip_index].repeat(parts, 1), self._weights(queries).repeat(parts, 1)
        if cosines is not None:
            cosines = cosines.repeat(parts, 1)
            fits = fits + weights[:, :5, None] * standardised(cosines, mask)[:, None]
        match = centred(fits[:, 0], mask)[:, None]
        prior = torch.zeros_like(match)
        if cosines is not None and prior_weight is not None:
            prior = (prior_weight[:, None] * standardised(_blurred(cosines, mask, self.blur), mask))[:, None]
        means = torch.cat([prior, fits[:, 1:3]], 1) + self.contrast[:, None] * match
        if recalled is not None:
            means = means + means.new_tensor(self.sides)[:, None] * centred(recalled, mask)[:, None]
        return Curves(torch.cat([means, fits[:, 3:]], 1) * mask[:, None], weights[:, 5:], fits[:, 0] + self.bias, mask)

    def step_probes(self, queries: Tensor) -> Tensor:
        """Their product with a step is the learned part of its logit, less the bias."""
        return self.scale / self.members * queries

    def step_scorer(self, queries: Tensor) -> Callable[[Tensor, Tensor | None], Tensor]:
        """Gives ``Curves.logits`` alone from any one clip's ``steps (T, C)`` and ``cosines (B, T)``, unpadded."""
        probes, weights = self.step_probes(queries), self._weights(queries)[:, :1]

        def score(steps: Tensor, cosines: Tensor | None) -> Tensor:
            logits = torch.addmm(self.bias, probes, steps.T)
            if cosines is None:
                return logits
            return logits.addcmul_(weights, F.layer_norm(cosines, cosines.shape[1:], eps=LEAST_VARIANCE))

        return score

    def _weights(self, queries: Tensor) -> Tensor:
        return self.weights(0.3 * (self.member_width / self.members) ** 0.5 * queries)

    def loss(self, curves: Curves, spans: Tensor) -> dict[str, Tensor]:
        """For the true ``spans (B, K, 2)`` in steps, NaN for none: which span, which step, and is it this step."""
        logits, spans_of = span_logits(curves)
        logits, at_steps = (x.unflatten(0, (-1, len(spans))) for x in (logits, curves.logits))  # by member
        answers, covered = coverage(spans, mask := curves.mask[: len(spans)])
        ious = span_targets(spans_of, answers) * (logits[0] > EXCLUDED / 2)
        targets = (ious / ious.amax(1, keepdim=True).clamp(min=1e-6)) ** self.sharpness
        each = F.binary_cross_entropy_with_logits(at_steps, covered.expand_as(at_steps), reduction="none")
        return dict(
            loss_span=-(logits.log_softmax(-1) * shares(targets)).sum(-1).mean(),
            loss_rank=-(torch.where(mask, at_steps, EXCLUDED).log_softmax(-1) * shares(covered)).sum(-1).mean(),
            loss_step=self.step_weight * (each * mask).sum(-1).mean() / _usual_length(covered),
        )

    def negative_loss(
        self, steps: Tensor, negatives: Tensor, keys: Tensor, clip_index: Tensor, curves: Curves, spans: Tensor
    ) -> dict[str, Tensor]:
        """Other questions must lose to each query at its answer, and match nowhere in a clip that lacks them.

        The second makes a score mean the same in every clip. ``negatives`` and ``keys`` come from the backbone.
        """
        is_real, own = keys != 0, curves.logits.unflatten(0, (-1, len(spans)))
        covered, probes = coverage(spans, curves.mask[: len(spans)])[1], len(own) * self.step_probes(negatives)
        logits = apart(probes[None], len(own)) @ apart(steps, len(own)).mT + self.bias  # (members, N, R, T)
        is_same = torch.isclose(keys[: len(spans), None], keys)
        in_clip = (clip_index == torch.arange(len(steps), device=steps.device)[:, None]).float()
        is_absent = (in_clip @ is_same.float() == 0) & is_real
        matches = (F.softplus(logits) * steps.detach().any(-1)[:, None]).sum(-1).mean(0)
        absent = (matches * is_absent).sum() / is_absent.sum().clamp(min=1)
        # Logits are within ``scale`` of the bias, so their exponentials can be summed as they are.
        rows = torch.arange(len(spans), device=spans.device)
        others = ((~is_same & is_real).float() @ logits.exp())[:, clip_index, rows]
        lost = F.softplus(others.clamp(min=1e-9).log() - own)
        return dict(
            loss_absent=self.absent_weight * absent / _usual_length(covered),
            loss_negative=self.negative_weight * (lost * shares(covered)).sum(-1).mean(),
        )

    def predict(self, curves: Curves) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each query: spans ``(K, 2)`` in steps, best first; their scores; and each step's probability.

        The first score is the probability that its steps show what was asked, so it can be compared between clips. The
        others are lower by as much as they are less likely to be the answer.
        """
        with full_precision(curves.logits.cpu()):
            logits, spans_of = span_logits(curves := Curves(*(x.detach().cpu() for x in curves)))
        results = []
        for row, chances, mask in zip(logits.numpy(), curves.logits.sigmoid().numpy(), curves.mask, strict=True):
            ends = spans_of.starts.numpy(), spans_of.stops.numpy()
            spans, masses = pick_spans(row, *ends, self.max_spans, self.same_moment, self.same_span)
            steps = np.arange(int(spans[0, 0]), min(int(spans[0, 1]) + 1, len(chances)))
            covered = np.minimum(steps + 1, spans[0, 1]) - np.maximum(steps, spans[0, 0])
            presence = np.average(chances[steps], weights=covered)
            results.append((spans - 0.5, presence * masses / masses[0], chances[: int(mask.sum())]))
        return results


def _blurred(values: Tensor, mask: Tensor, width: float) -> Tensor:
    """A Gaussian mean of the valid steps around each."""
    sums, counts = blurred(torch.stack([values * mask, mask.float()], -1), width).unbind(-1)
    return sums / counts.clamp(min=1e-6)


def _usual_length(covered: Tensor) -> Tensor:
    return (covered.sum() / covered.any(1).sum().clamp(min=1)).clamp(min=1)
