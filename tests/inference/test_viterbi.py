import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handtraj_plugin.inference.viterbi import best_chain


@given(st.integers(0, 10**6), st.booleans())
def test_no_other_chain_gains_more(seed, in_order):
    rng = np.random.default_rng(seed)
    spans = rng.integers(0, 12, (7, 1)) + np.c_[np.zeros(7), rng.integers(1, 8, 7)]
    gains, costs = rng.uniform(-1, 5, 7), rng.uniform(0, 1, 7)
    places = rng.integers(0, 5, 7) if in_order else None
    loss = 0.5 if in_order else 1

    def total(chain):
        gained, reached = 0.0, -np.inf
        for index in chain:
            start, end = spans[index]
            if end <= reached:
                return -np.inf
            gained += gains[index] * (1 - loss * max(reached - start, 0) / (end - start)) - costs[index]
            reached = end
        return gained if places is None or (np.diff(places[list(chain)]) > 0).all() else -np.inf

    by_end = np.argsort(spans[:, 1])
    best = max(total(chain) for size in range(8) for chain in itertools.combinations(by_end, size))
    assert total(best_chain(spans, gains, costs=costs, overlap_loss=loss, places=places)) == pytest.approx(best)
