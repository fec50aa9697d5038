"""The one decoder of steps, for ``segment`` and for ``--in-order``: segmental Viterbi over candidate spans."""

import numpy as np

from ..structures import UNTRAINED, Prediction


def best_chain(
    spans: np.ndarray,
    gains: np.ndarray,
    *,
    costs: np.ndarray | float = 0.0,
    overlap_loss: float = 1.0,
    places: np.ndarray | None = None,
) -> list[int]:
    """The indices of those ``spans (K, 2)`` that gain the most together, in the order of time.

    Each span of the chain ends after the one before, earns its gain, and pays its cost. It also loses ``overlap_loss``
    of the gain that lies before the last one's end, so that by default no time earns twice.
    With ``places (K,)``, the chain's places must rise too. Without them, the work grows with the number of spans that
    overlap each other, and so is linear in a video's length.
    """
    useful = np.flatnonzero((gains > costs) & (spans[:, 1] > spans[:, 0]))
    order = useful[np.argsort(spans[useful, 1], kind="stable")]
    starts, ends = spans[order].T
    rates = gains[order] / (ends - starts)
    num_apart = ends.searchsorted(starts, side="right")  # how many spans end before each one starts
    num_earlier = ends.searchsorted(ends)  # and how many before it ends

    totals = (gains - costs)[order]  # of the best chain that ends with each span
    previous = np.full(len(order), -1)
    leaders = np.full(len(order) + 1, -1)  # the end of the best chain among the first so many spans
    for index in range(len(order)):
        if places is None:
            leader = leaders[num_apart[index]]
            options = np.r_[[leader] if leader >= 0 else [], num_apart[index] : num_earlier[index]].astype(int)
        else:
            options = np.flatnonzero(places[order[: num_earlier[index]]] < places[order[index]])
        links = totals[options] - overlap_loss * rates[index] * (ends[options] - starts[index]).clip(0)
        if links.max(initial=0) > 0:
            totals[index] += links.max()
            previous[index] = options[links.argmax()]
        leader = leaders[index]
        leaders[index + 1] = index if leader < 0 or totals[index] > totals[leader] else leader

    chain, index = [], leaders[-1]
    while index >= 0:
        chain.append(int(order[index]))
        index = previous[index]
    return chain[::-1]


def log_shares(prediction: Prediction, cosine_scale: float = 100.0) -> np.ndarray:
    """The log of each span's likelihood over that of the best. A zero-shot score times ``cosine_scale`` is a logit."""
    ranks = np.arange(1, len(prediction.spans_sec) + 1)
    scores = np.asarray(1 / ranks if prediction.scores is None else prediction.scores, float)
    if prediction.source == UNTRAINED:
        scores = cosine_scale * scores
    elif ((scores >= 0) & (scores <= 1)).all():  # other scores are taken for logits
        scores = np.log(scores.clip(1e-30))
    return scores - scores.max(initial=-np.inf)
