import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from handtraj_plugin.datasets.collate import data_sample
from handtraj_plugin.models import ZeroShot
from handtraj_plugin.structures import Query, TimeGrid, span_iou


def answer(video, phase=0, *, step_sec=0.5, words=0, **options):
    """To a question along the first channel."""
    inputs = dict(video=torch.tensor(video[None]).float(), video_mask=torch.ones(1, len(video), dtype=bool))
    inputs |= dict(embeddings=torch.eye(video.shape[1])[:1], clip_index=torch.tensor([0]))
    inputs |= dict(step_sec=torch.tensor([step_sec]), phases=torch.tensor([phase]), caption_words=torch.tensor([words]))
    query = Query(clip_uid="clip", annotation_uid="a", query_idx=0, text="?")
    sample = data_sample(query, TimeGrid(len(video), step_sec))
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


def noisy(moments, *, duration_sec=300, height=0.08, seed=0):
    """A frame for each second, with noise of 0.02 in its cosine."""
    video = np.random.default_rng(seed).normal(0, 0.02, (duration_sec, 32))
    video[:, 1] = 1
    for start, end in moments:
        video[start:end, 0] += height
    return video


def overlaps(found, moments):
    """``(spans, moments)``. A frame stands for the half second on either side of it."""
    return span_iou(found.spans_sec[:, None], np.array(moments) - 0.5)


@pytest.mark.parametrize(("length", "duration_sec"), [(2, 300), (20, 300), (100, 300), (100, 150)])
def test_the_same_question_finds_a_moment_of_any_length(length, duration_sec):
    moment = [(30, 30 + length)]
    videos = [noisy(moment, duration_sec=duration_sec, height=0.1, seed=seed) for seed in range(10)]
    assert min(overlaps(answer(video, step_sec=1), moment)[0, 0] for video in videos) > 0.5


def test_separate_answers_all_come_back():
    moments = [(20, 24), (50, 80), (92, 122), (200, 260)]
    assert overlaps(answer(noisy(moments, height=0.12), step_sec=1), moments)[:4].max(0).min() > 0.7


def test_a_caption_is_sought_at_a_longer_scale_whatever_the_step():
    video, moments = noisy([(100, 130)]), [(100, 130), (200, 202)]
    video[200:202, 0] += 0.2
    assert overlaps(answer(video, step_sec=1), moments)[0, 1] > 0.5
    for frames, step_sec in (video, 1), (video.repeat(2, 0), 0.5), (video[::2], 2):
        assert overlaps(answer(frames, step_sec=step_sec, words=10), moments)[0, 0] > 0.8


def test_a_span_goes_on_while_the_frames_look_like_its_peak():
    video, moment = noisy([(100, 104)]), [(100, 120)]
    video[100:120, 2] += 0.3  # one view, in which the thing is clear only at first
    video[104:120, 0] += 0.035
    with_it, without = (answer(video, step_sec=1, feedback=weight, rarity_weight=0) for weight in (0.6, 0))
    assert overlaps(without, moment)[0, 0] < 0.5 < overlaps(with_it, moment)[0, 0]


def test_a_short_clip_of_one_thing_is_one_moment():
    assert answer(noisy([], duration_sec=5) * [0.3, 1, *[1] * 30], step_sec=1).spans_sec.tolist() == [[0, 5]]
    assert answer(noisy([(2, 4)], duration_sec=6, height=0.2), step_sec=1).spans_sec[0] == pytest.approx(
        [1.5, 3.5], abs=0.3
    )


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=60), st.sampled_from([-1, 0, 1]))
def test_spans_have_length_and_are_ranked_and_apart(cosines, phase):
    found = with_cosines(np.array(cosines), phase)
    spans = found.spans_sec
    assert len(spans) and (np.diff(found.scores) <= 0).all()
    np.testing.assert_allclose(span_iou(spans[:, None], spans), np.eye(len(spans)), atol=0.4)
