import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from handtraj_plugin.datasets.collate import data_sample
from handtraj_plugin.models import ZeroShot
from handtraj_plugin.structures import Query, TimeGrid, span_iou


def answer(video, phase=0, **options):
    """To a question along the first channel."""
    inputs = dict(video=torch.tensor(video[None]).float(), video_mask=torch.ones(1, len(video), dtype=bool))
    inputs |= dict(embeddings=torch.eye(video.shape[1])[:1], clip_index=torch.tensor([0]))
    inputs |= dict(step_sec=torch.tensor([0.5]), phases=torch.tensor([phase]))
    sample = data_sample(Query(clip_uid="clip", annotation_uid="a", query_idx=0, text="?"), TimeGrid(len(video), 0.5))
    return ZeroShot(stride=1, **options)(inputs, [sample])[0].prediction


def with_cosines(cosines, phase=0):
    return answer(np.c_[cosines, np.sqrt(1 - np.square(cosines))], phase, rarity_weight=0)


def test_stretches_are_ranked_by_height_and_beat_a_single_frame():
    cosines = np.zeros(200)
    cosines[20:40], cosines[100:110], cosines[150] = 0.2, 0.3, 0.6
    found = with_cosines(cosines)
    np.testing.assert_allclose(found.spans_sec[:2], [[49.75, 54.75], [9.75, 19.75]], atol=0.25)
    np.testing.assert_allclose(found.scores[:3], [0.3, 0.2, 0.18], atol=0.01)


@pytest.mark.parametrize(("phase", "edge_sec"), [(-1, 20), (1, 40)])
def test_a_brief_act_lies_where_its_thing_comes_or_goes(phase, edge_sec):
    cosines = np.zeros(200)
    cosines[40:80] = 0.1
    best = with_cosines(cosines, phase).spans_sec[0]
    assert abs(best.mean() - edge_sec) < 2.5 and np.ptp(best) <= 3.2 + 1e-9


def test_of_two_views_that_fit_alike_the_model_prefers_the_rare_one():
    video = np.repeat(
        [[0, 0, 0, 1], [0.31, 0, 1, 0], [0, 0, 0, 1], [0.3, 1, 0, 0], [0, 0, 0, 1]], [40, 40, 30, 6, 4], 0
    )
    for options, start_sec in ({}, 54.75), (dict(rarity_weight=0), 19.75):
        assert answer(video, **options).spans_sec[0, 0] == pytest.approx(start_sec, abs=0.3)


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=60), st.sampled_from([-1, 0, 1]))
def test_spans_have_length_and_are_ranked_and_apart(cosines, phase):
    found = with_cosines(np.array(cosines), phase)
    spans = found.spans_sec
    assert len(spans) and (np.diff(found.scores) <= 0).all()
    np.testing.assert_allclose(span_iou(spans[:, None], spans), np.eye(len(spans)), atol=0.4)
