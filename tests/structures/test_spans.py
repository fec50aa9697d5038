import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handtraj_plugin.structures import soft_nms, span_iou

SPAN = st.tuples(st.integers(0, 40), st.integers(0, 40)).map(sorted)


@given(SPAN, SPAN)
def test_iou_counts_shared_seconds(a, b):
    first, second = set(range(*a)), set(range(*b))
    assert span_iou(np.array(a), np.array(b)) == pytest.approx(len(first & second) / max(len(first | second), 1))


@given(st.lists(st.tuples(SPAN, st.floats(0, 1)), max_size=12), st.integers(1, 6))
def test_soft_nms_equals_the_start_of_a_full_run(candidates, max_spans):
    spans = np.array([span for span, _ in candidates], float).reshape(-1, 2)
    left, expected = {i: score for i, (_, score) in enumerate(candidates)}, []
    while left := {i: score for i, score in left.items() if score >= 0.001}:
        best = max(left, key=left.get)
        expected.append((best, left.pop(best)))
        left = {i: score * np.exp(-(span_iou(spans[i], spans[best]) ** 2) / 0.75) for i, score in left.items()}
    kept, scores = soft_nms(spans, np.array([score for _, score in candidates]), max_spans=max_spans)
    assert kept.tolist() == [i for i, _ in expected[:max_spans]]
    assert scores.tolist() == pytest.approx([score for _, score in expected[:max_spans]])
