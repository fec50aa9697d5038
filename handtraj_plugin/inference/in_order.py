"""The answers to a list of steps, chosen together so that they happen in the list's order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..structures import Clip, Prediction
from .chronology import Chronology
from .viterbi import best_chain, log_shares

#: How many spans a model should give for each step, so that there is a choice.
CANDIDATES = 20


def in_given_order(
    steps: Sequence[Prediction],
    clips: Mapping[str, Clip] | None = None,
    *,
    skip_cost: float = 6.0,
    overlap_loss: float = 0.5,
    taken_share: float = 0.5,
) -> list[Prediction]:
    """Predictions that are given in the order of doing, each with the span that fits that order moved to the front.

    A span gains ``skip_cost``, less the log of how much likelier its step's best span is. Steps may overlap, for
    ``best_chain``'s ``overlap_loss``. A step that the best chain leaves out keeps its own guesses, and is
    ``out_of_order``. But it is not ``found`` if the chain has given ``taken_share`` of its best span to other steps.
    """
    chronology = Chronology(clips or {})
    own_spans = [np.array([chronology.span_sec(one) for one in step.moments]).reshape(-1, 2) for step in steps]
    spans = np.concatenate([np.zeros((0, 2)), *own_spans])
    places = np.repeat(np.arange(len(steps)), list(map(len, own_spans)))
    gains = skip_cost + np.concatenate([[], *map(log_shares, steps)])

    chain = best_chain(spans, gains, overlap_loss=overlap_loss, places=places)
    ranks = {places[index]: index - int(places.searchsorted(places[index])) for index in chain}
    answers = []
    for place, (step, own) in enumerate(zip(steps, own_spans, strict=True)):
        if place in ranks:
            answer = _led_by(step, ranks[place])
        elif step.found is False or not len(own) or _share_within(own[0], spans[chain]) >= taken_share:
            answer = replace(step, found=False)
        else:
            answer = replace(step, out_of_order=True)
        answers.append(replace(answer, in_order=True))
    return answers


def _share_within(span: np.ndarray, others: np.ndarray) -> float:
    return float(np.diff(others.clip(*span)).sum() / max(span[1] - span[0], 1e-9))


def _led_by(step: Prediction, rank: int) -> Prediction:
    """The scores stay in their places, so that they still fall. A confidence was that of the old first span."""
    if rank == 0:
        return step
    moments = step.moments
    moments.insert(0, moments.pop(rank))
    return replace(step.with_moments(moments), scores=step.scores, confidence=None)
