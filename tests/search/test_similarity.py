import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handtraj_plugin.search.similarity import similarity_answer
from handtraj_plugin.structures import Query, span_iou

QUERY = Query(clip_uid="clip", annotation_uid="a", query_idx=0, text="?")


def answer(cosines, step_sec=0.5):
    frames = np.stack([cosines, np.sqrt(1 - np.square(cosines))], 1)
    return similarity_answer(QUERY, np.array([3.0, 0]), frames * 7, step_sec)


def test_stretches_are_ranked_by_height_and_beat_a_single_frame():
    cosines = np.zeros(200)
    cosines[20:40], cosines[100:110], cosines[150] = 0.2, 0.3, 0.6
    prediction = answer(cosines)
    np.testing.assert_allclose(prediction.spans_sec[:2], [[49.75, 54.75], [9.75, 19.75]])
    np.testing.assert_allclose(prediction.scores[:3], [0.3, 0.2, 0.12])
    assert prediction.timeline[105] == pytest.approx(1) and prediction.timeline[0] == 0


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=60))
def test_spans_are_ranked_apart_and_inside_the_video(cosines):
    prediction = answer(np.array(cosines))
    spans = prediction.spans_sec
    assert 1 <= len(spans) <= 5 and (np.diff(prediction.scores) <= 0).all()
    assert spans.min() >= 0 and spans.max() <= len(cosines) / 2
    np.testing.assert_array_equal(span_iou(spans[:, None], spans), np.eye(len(spans)))
