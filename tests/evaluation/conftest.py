import numpy as np
import pytest

from handtraj_plugin.structures import Prediction, Query


@pytest.fixture
def query():
    """Makes query number ``index``, whose answer is 10 to 20 s."""

    def make(index, clip="c", **fields):
        fields = {"text": f"question {index}", "span_sec": (10, 20), **fields}
        return Query(clip_uid=clip, annotation_uid="a", query_idx=index, **fields)

    return make


@pytest.fixture
def answer():
    """Makes a prediction for query number ``index``."""

    def make(index, *spans, clip="c", **fields):
        spans = np.array(spans, float).reshape(-1, 2)
        return Prediction(clip_uid=clip, annotation_uid="a", query_idx=index, spans_sec=spans, **fields)

    return make
