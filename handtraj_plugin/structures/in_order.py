"""The answers to a list of steps, chosen together so that they happen in the list's order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .query import UNTRAINED, Prediction, Query
from .spans import span_iou

#: How many spans a model should give for each step, so that there is a choice.
CANDIDATES = 20


def decode_in_order(
    steps: Sequence[Prediction], *, skip_cost: float = 6.0, overlap_cost: float = 3.0, cosine_scale: float = 100.0
) -> list[Prediction]:
    """One clip's predictions, given in the order of doing, each with the span that fits that order moved to the front.

    This finds the cheapest chain of spans whose middles rise. A span costs the log of how much less likely it is than
    its step's best, and ``overlap_cost`` times its IoU with the span before it. A step may be left out for
    ``skip_cost``: it then keeps its own guesses, and is not ``found``. A cosine times ``cosine_scale`` is a logit.
    """
    owners = np.repeat(np.arange(len(steps)), [len(step.spans_sec) for step in steps])
    spans = np.concatenate([np.zeros((0, 2)), *(step.spans_sec for step in steps)])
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


def decode_clips_in_order(predictions: Sequence[Prediction], queries: Sequence[Query]) -> list[Prediction]:
    """``decode_in_order`` for each clip. The order is that of ``queries``, whose times are not read."""
    by_uid = {prediction.uid: prediction for prediction in predictions}
    clips: dict[str, list[Prediction]] = {}
    for query in queries:
        clips.setdefault(query.clip_uid, []).append(by_uid[query.uid])
    decoded = {step.uid: step for steps in clips.values() for step in decode_in_order(steps)}
    return [decoded[uid] for uid in by_uid]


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
    spans = np.concatenate([step.spans_sec[rank, None], np.delete(step.spans_sec, rank, 0)])
    return replace(step, spans_sec=spans, in_order=True, confidence=None)
