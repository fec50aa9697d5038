"""The spans that a match head chooses among: scoring them all from curves, and picking the best few.

Here step ``t`` covers ``t`` to ``t + 1``, so a span's ends are half a step later than on the time grid.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...structures import span_iou
from ..layers import EXCLUDED, WeightedSums, sent

_LENGTHS_PER_DOUBLING, _STARTS_PER_LENGTH = 3, 5
_USUAL_LOG_LENGTH = 2.0
_SHORT_CLIP = 4096  # steps
_MARGINS = 2, 1  # zeros around a curve, so that even at a clip's ends a sum runs between two different places
_KEPT, _COMPARED = 1024, 64  # of the likeliest candidates: in all, and for each span picked


class Curves(NamedTuple):
    """A match head's raw output, in float32."""

    # (B, 5, T): how well each step fits inside the answer, just before it, just after it, as its first and as its last
    fits: Tensor
    lengths: Tensor  # (B, 2): the weights of a span's log length, and of its square
    logits: Tensor  # (B, T): that the step is part of an answer
    mask: Tensor  # (B, T)


class Candidates(NamedTuple):
    """About ten for each step: lengths that rise by a quarter, each at starts a fifth of it apart."""

    starts: Tensor
    stops: Tensor
    log_lengths: Tensor  # (3, lengths): the two terms that ``Curves.lengths`` weighs, and one that evens them out
    logits: WeightedSums  # of ``span_logits``'s table


def candidates(steps: int, device: torch.device) -> Candidates:
    return (_of_short_clips if steps <= _SHORT_CLIP else _of_long_clips)(steps, device)


def _list_candidates(steps: int, device: torch.device) -> Candidates:
    sizes = np.unique(np.rint(2 ** np.arange(0, np.log2(steps) + 1, 1 / _LENGTHS_PER_DOUBLING)).astype(np.int32))
    strides, logs = np.maximum(sizes // _STARTS_PER_LENGTH, 1), np.log(sizes) - _USUAL_LOG_LENGTH
    each = [np.arange(0, steps - size + 1, step, dtype=np.int32) for size, step in zip(sizes, strides, strict=True)]
    starts, kinds = np.concatenate(each), np.arange(len(sizes)).repeat([len(firsts) for firsts in each])
    lengths, ones = sizes[kinds], np.ones(len(kinds))
    stops, sides = starts + lengths, np.maximum(lengths // 2, 2)
    # Where in the table each curve's sum over no steps lies. Step t's own value is t + 1 further on.
    inside, before, after, first, last = (1 + (steps + sum(_MARGINS)) * curve for curve in range(5))
    length = 5 * (steps + sum(_MARGINS))
    places, weights = zip(
        (inside + starts, -1 / lengths),
        (inside + stops, 1 / lengths),
        (before + np.maximum(starts - sides, -1), -1 / sides),
        (before + starts, 1 / sides),
        (after + stops, -1 / sides),
        (after + np.minimum(stops + sides, steps + 1), 1 / sides),
        (first + starts + 1, ones),
        (last + stops, ones),
        (length + kinds, ones),
        strict=True,
    )

    def tensor(array: np.ndarray) -> Tensor:
        return sent(torch.from_numpy(array), device)

    with torch.inference_mode(False):  # they are kept, and training may use them too
        terms = tensor(np.stack(places, 1, dtype=np.int32)), tensor(np.stack(weights, 1, dtype=np.float32))
        log_lengths = tensor(np.stack([logs, logs**2, np.log(strides / sizes)], dtype=np.float32))
        return Candidates(tensor(starts), tensor(stops), log_lengths, WeightedSums(*terms, length + len(sizes)))


_of_short_clips, _of_long_clips = lru_cache(64)(_list_candidates), lru_cache(12)(_list_candidates)  # 1.5 kB a step


def span_logits(curves: Curves) -> tuple[Tensor, Candidates]:
    """``(B, K)``: the mean fits inside, before and after each candidate, its two ends' fits, and its length's.

    Those that end under the mask are near ``EXCLUDED``.
    """
    spans, fits = candidates(curves.mask.shape[1], curves.mask.device), F.pad(curves.fits, _MARGINS)
    last = torch.where(F.pad(curves.mask, _MARGINS), fits[:, 4], EXCLUDED)
    lengths = torch.addmm(spans.log_lengths[2], curves.lengths, spans.log_lengths[:2])
    return spans.logits(torch.cat([fits[:, :3].cumsum(-1).flatten(1), fits[:, 3], last, lengths], 1)), spans


def span_targets(spans: Candidates, answers: Tensor) -> Tensor:
    """``(B, K)``: each candidate's best IoU with one of ``answers (B, A, 2)``, in which an empty one is padding."""
    starts, stops = answers[..., :1], answers[..., 1:]
    overlap = (torch.minimum(spans.stops, stops) - torch.maximum(spans.starts, starts)).clamp(min=0)
    return (overlap / (spans.stops - spans.starts + stops - starts - overlap)).amax(1)


def pick_spans(
    logits: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    count: int,
    same_moment: float = 0.3,
    same_span: float = 0.5,
) -> tuple[np.ndarray, np.ndarray]:
    """Up to ``count`` distinct spans ``(K, 2)``, and the falling probabilities that each is the answer's moment.

    Each is the candidate that is expected to overlap the answer most (minimum Bayes risk decoding).
    It is averaged with those that are nearly the same.
    The likeliest candidate alone would be a worse guess, as it ignores where the other likely ones lie.
    """
    left = _highest(logits, _KEPT)
    left = left[np.argsort(-logits[left], kind="stable")]
    left = left[logits[left] > EXCLUDED / 2]
    ends, chances = np.array([starts[left], stops[left]], np.float32), logits[left].astype(float)
    chances = np.exp(np.maximum(chances - chances[0], -500))
    chances /= chances.sum()
    picked: list[np.ndarray] = []
    masses = []
    while len(chances) and len(picked) < count:
        spans = ends.T  # numpy is fastest with the starts side by side
        ious = span_iou(spans[:_COMPARED, None], spans[:_COMPARED])
        gains = ious + np.float32(0.5) * (ious > same_moment) + np.float32(0.5) * (ious > same_span)
        overlaps = span_iou(spans[(gains @ chances[:_COMPARED]).argmax()], spans)
        votes, is_same = chances * (overlaps > same_span), overlaps > same_moment
        picked.append(ends @ votes / votes.sum())
        masses.append(chances @ is_same)
        (start, stop), (firsts, lasts) = picked[-1], ends
        shared = np.minimum(lasts, stop) - np.maximum(firsts, start)
        is_apart = ~is_same & (shared < np.minimum(lasts - firsts, stop - start) / 2 - 0.01)
        ends, chances = ends.compress(is_apart, 1), chances[is_apart]
    return np.array(picked), np.minimum.accumulate(masses)


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the ``count`` highest values. None is below the least of ``count`` groups' maxima."""
    if len(values) <= count:
        return np.arange(len(values))
    floor = values[: len(values) // count * count].reshape(-1, count).max(0).min()
    places = np.flatnonzero(~(values < floor))  # a NaN floor keeps them all
    return places[np.argpartition(values[places], -count)[-count:]]
