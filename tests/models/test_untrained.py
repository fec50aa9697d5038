from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from handtraj_plugin.datasets.collate import data_sample
from handtraj_plugin.models import Untrained
from handtraj_plugin.structures import Query, TimeGrid, span_iou
from handtraj_plugin.structures.untrained_score import UntrainedScore

SCORE = UntrainedScore()


def peaks(cosines, **options):
    return list(islice(SCORE.peaks(SCORE.curve(cosines, TimeGrid(len(cosines), 0.5), **options)), 5))


def test_stretches_are_ranked_by_height_and_beat_a_single_frame():
    cosines = np.zeros(200)
    cosines[20:40], cosines[100:110], cosines[150] = 0.2, 0.3, 0.6
    found = np.array(peaks(cosines)[:3])
    np.testing.assert_allclose(found[:2, 1:3], [[49.75, 54.75], [9.75, 19.75]], atol=0.25)
    np.testing.assert_allclose(found[:, 3], [0.3, 0.2, 0.18], atol=0.01)


@pytest.mark.parametrize(("phase", "edge_sec"), [(-1, 20), (1, 40)])
def test_a_brief_act_lies_where_its_thing_comes_or_goes(phase, edge_sec):
    cosines = np.zeros(200)
    cosines[40:80] = 0.1
    best = peaks(cosines, phase=phase)[0]
    assert abs(best.time_sec - edge_sec) < 2.5 and best.end_sec - best.start_sec <= SCORE.brief_sec + 1e-9


def test_of_two_views_that_fit_alike_the_model_prefers_the_rare_one():
    video = np.repeat(
        [[0, 0, 0, 1], [0.31, 0, 1, 0], [0, 0, 0, 1], [0.3, 1, 0, 0], [0, 0, 0, 1]], [40, 40, 30, 6, 4], 0
    )
    inputs = dict(video=torch.tensor(video[None]).float(), video_mask=torch.ones(1, 120, dtype=bool))
    inputs |= dict(embeddings=torch.eye(4)[:1], clip_index=torch.tensor([0]))
    sample = data_sample(Query(clip_uid="clip", annotation_uid="a", query_idx=0, text="?"), TimeGrid(120, 0.5))
    for options, start_sec in ({}, 54.75), (dict(rarity_weight=0), 19.75):
        [answered] = Untrained(score=options)(inputs, [sample])
        assert answered.prediction.spans_sec[0, 0] == pytest.approx(start_sec, abs=0.3)


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=60), st.sampled_from([-1, 0, 1]))
def test_spans_have_length_and_are_ranked_and_apart(cosines, phase):
    found = np.array(peaks(np.array(cosines), phase=phase))
    assert len(found) and (np.diff(found[:, 3]) <= 0).all()
    np.testing.assert_allclose(span_iou(found[:, None, 1:3], found[:, 1:3]), np.eye(len(found)), atol=0.3)
