"""The answers to a list of steps, chosen together so that they happen in the list's order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..structures import UNTRAINED, Clip, Prediction, span_iou
from .chronology import Chronology

#: How many spans a model should give for each step, so that there is a choice.
CANDIDATES = 20


def in_given_order(
    steps: Sequence[Prediction],
    clips: Mapping[str, Clip] | None = None,
    *,
    skip_cost: float = 6.0,
    overlap_cost: float = 3.0,
    cosine_scale: float = 100.0,
) -> list[Prediction]:
    """Predictions that are given in the order of doing, each with the span that fits that order moved to the front.

    Viterbi decoding finds the cheapest chain of spans whose middles rise.
    A span costs the log of how much less likely it is than
    its step's best, and ``overlap_cost`` times its IoU with the span before it. A step may be left out for
    ``skip_cost``: it then keeps its own guesses, and is not ``found``. A cosine times ``cosine_scale`` is a logit.
    """
    owners = np.repeat(np.arange(len(steps)), [len(step.spans_sec) for step in steps])
    chronology = Chronology(clips or {})
    spans = np.array([chronology.span_sec(one) for step in steps for one in step.moments]).reshape(-1, 2)
    gains = skip_cost - np.concatenate([[], *(_costs(step, cosine_scale) for step in steps)])
    middles, before = spans.mean(1), np.full(len(spans), -1)
    for own in (np.flatnonzero(owners == step) for step in range(len(steps))):
        if len(own) and (first := own[0]):
            links = gains[:first] - overlap_cost * span_iou(spans[own, None], spans[:first])
            links = np.where(middles[:first] < middles[own, None], links, 0)
            before[own] = np.where(links.max(1) > 0, links.argmax(1), -1)
            gains[own] += links.max(1).clip(0)
    ranks, last = {}, int(gains.argmax()) if len(gains) else -1
    while last >= 0:
        ranks[owners[last]], last = last - int(owners.searchsorted(owners[last])), before[last]
    return [_led_by(step, ranks.get(index)) for index, step in enumerate(steps)]


def _costs(step: Prediction, cosine_scale: float) -> np.ndarray:
    scores = np.asarray(1 / np.arange(1, len(step.spans_sec) + 1) if step.scores is None else step.scores, float)
    if step.source == UNTRAINED:
        scores = cosine_scale * scores
    elif ((scores >= 0) & (scores <= 1)).all():  # other scores are taken for logits
        scores = np.log(scores.clip(1e-30))
    return scores.max(initial=-np.inf) - scores


def _led_by(step: Prediction, rank: int | None) -> Prediction:
    """The scores stay in their places, so that they still fall. A confidence was that of the old first span."""
    if not rank:
        return replace(step, in_order=True, found=step.found if rank == 0 else False)
    moments = step.moments
    moments.insert(0, moments.pop(rank))
    return replace(step.with_moments(moments), scores=step.scores, in_order=True, confidence=None)
