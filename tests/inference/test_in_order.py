import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from handtraj_plugin.inference.in_order import in_given_order
from handtraj_plugin.structures import Prediction, span_iou


def step(number, *moments, **more):
    """Each moment is a start and a score, and lasts 10 s."""
    starts, scores = np.array(moments, float).reshape(-1, 2).T
    spans = np.c_[starts, starts + 10]
    return Prediction(clip_uid="c", annotation_uid=str(number), query_idx=0, spans_sec=spans, scores=scores, **more)


def test_a_second_guess_leads_where_it_fits_and_a_step_that_fits_nowhere_is_not_found():
    steps = [
        step(0, (0, 0.9), found=True, confidence=0.9),
        step(1, (80, 0.5), (20, 0.3), confidence=0.5),
        step(2, (90, 0.4)),
        step(3, (40, 0.9)),
        step(4, (45, 0.9)),  # which overlaps the one before
        step(5),
    ]
    found = in_given_order(steps)
    assert [one.spans_sec[:, 0].tolist() for one in found] == [[0], [20, 80], [90], [40], [45], []]
    assert [one.found for one in found] == [True, None, False, None, None, False]
    assert [one.confidence for one in found[:2]] == [0.9, None] and all(one.in_order for one in found)


@given(st.integers(0, 10**6))
def test_no_other_chain_is_cheaper(seed):
    rng = np.random.default_rng(seed)
    steps = [step(n, *zip(rng.uniform(0, 40, 3), -np.sort(-(rng.random(3) ** 6)), strict=True)) for n in range(4)]

    def cost(ranks):
        chain = [
            (one.spans_sec[k], one.scores[0] / one.scores[k]) for one, k in zip(steps, ranks, strict=True) if k < 3
        ]
        pairs = list(itertools.pairwise(span for span, _ in chain))
        links = sum(3 * span_iou(a, b) if a[0] < b[0] else np.inf for a, b in pairs)
        return 6 * (4 - len(chain)) + sum(np.log(odds) for _, odds in chain) + links

    found = zip(steps, in_given_order(steps), strict=True)
    ranks = [3 if new.found is False else old.spans_sec.tolist().index(new.spans_sec[0].tolist()) for old, new in found]
    assert cost(ranks) <= min(map(cost, itertools.product(range(4), repeat=4))) + 1e-9
