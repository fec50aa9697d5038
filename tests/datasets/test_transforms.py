from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmcv.transforms import Compose, KeyMapper

from handtraj_plugin.datasets.collate import nlq_collate
from handtraj_plugin.datasets.nlq_dataset import clip_results
from handtraj_plugin.datasets.transforms import (
    CutAnswers,
    DropHands,
    GazePoint,
    HandKinematics,
    HandLandmark,
    HandSummary,
    JitterWindows,
    RandomHandView,
    RandomTimeWarp,
)
from handtraj_plugin.errors import InputError
from handtraj_plugin.structures import HandTrack, Query, TimeGrid
from handtraj_plugin.structures.resampling import bursts


def clock(times):
    """A track whose right hand's x is the time. The left hand is never seen, and holds NaN."""
    landmarks = np.full((len(times), 2, 21, 4), np.nan, np.float32)
    landmarks[..., 3] = 0
    landmarks[:, 1] = 1
    landmarks[:, 1, :, 0] = times[:, None]
    return HandTrack(landmarks, times)


@given(rate=st.floats(0.5, 60), step=st.floats(0.1, 2), start=st.floats(0, 3), seed=st.integers(0, 99))
def test_each_step_gets_the_hand_of_its_own_time(rate, step, start, seed):
    times = np.cumsum(np.random.default_rng(seed).uniform(0.9, 1.1, int(20 * rate))) / rate
    grid = TimeGrid(int(30 / step), step, start)
    out = HandLandmark()(dict(hand_track=clock(times), grid=grid))
    at = grid.sample_times()
    nearest = np.abs(at - times).argmin(1)
    found, error = out["hands_mask"][:, 21], np.abs(times[nearest] - at[:, 0])
    assert found[error <= max(step, 0.9 / rate) / 2].all() and not found[error > max(step, 1.2 / rate) / 1.99].any()
    np.testing.assert_allclose(out["hands"][found, 21, 0], times[nearest][found], atol=1e-4)
    assert not out["hands_mask"][:, :21].any() and not out["hands"][~out["hands_mask"]].any()


def test_short_gaps_are_bridged_and_long_ones_are_not():
    track = clock(np.arange(0, 10, 0.1))
    track.landmarks[[*range(10, 14), *range(50, 80)], ..., 3] = 0
    track.landmarks[9, 1, 5, 3] = 0
    out = HandLandmark(max_gap_sec=0.6)(dict(hand_track=track, num_steps=100, step_sec=0.1))
    assert np.flatnonzero(~out["hands_mask"][:, 21]).tolist() == list(range(50, 80))
    np.testing.assert_allclose(out["hands"][10:14, 21, 0], [1, 1.1, 1.2, 1.3], atol=1e-5)
    assert not out["hands_mask"][9:14, 21 + 5].any()  # a landmark that one end lacks is not made up


def test_a_missing_file_is_an_error_unless_allowed_and_no_hands_is_ordinary(tmp_path):
    results = dict(hands_path=tmp_path / "clip.npz", grid=TimeGrid(5, 0.5))
    with pytest.raises(InputError, match=r"clip\.npz: no such hands file"):
        HandLandmark()(dict(results))
    assert not HandLandmark(allow_missing=True)(dict(results))["hands_mask"].any()
    np.savez(results["hands_path"], landmarks=np.zeros((9, 2, 21, 4)), times=np.arange(9) / 4)
    assert HandLandmark()(dict(results))["hands"].shape == (5, 42, 4)


def test_inside_mmcvs_compose_and_key_mapper(samples):
    import handtraj_plugin.registry  # noqa: F401

    mapped = KeyMapper(
        transforms=[dict(type="handtraj_plugin.HandLandmark")],
        mapping=dict(hands_path="file", num_steps="total_frames", step_sec="interval"),
        remapping=dict(hands="skeleton", hands_mask="visible"),
    )
    out = Compose([mapped])(dict(file=samples / "v1/hands.npz", total_frames=3, interval=0.5))
    assert out["skeleton"].shape == (3, 42, 4) and out["visible"].any() and "hands" not in out


def moving_hand():
    rng = np.random.default_rng(0)
    hands = (rng.random((1, 1, 42, 4)) / 5 + np.arange(24).reshape(6, 4, 1, 1) * [0.01, 0, 0, 0]).astype(np.float32)
    return dict(hands=hands, hands_mask=np.ones((6, 4, 42), bool), grid=TimeGrid(6, 0.5))


def test_pose_and_velocity_ignore_place_and_size():
    near, far = moving_hand(), moving_hand()
    far["hands"][..., :3] = far["hands"][..., :3] / 2 + [0.3, 0.2, 0]
    near, far = HandKinematics()(near)["hands"], HandKinematics()(far)["hands"]
    assert near.shape == (6, 2, 122 + 63 * 4) and near.dtype == np.float32
    np.testing.assert_allclose(np.delete(near, [118, 119, 120], -1), np.delete(far, [118, 119, 120], -1), atol=1e-3)
    np.testing.assert_allclose(near[..., 120] - far[..., 120], np.log(2), atol=1e-4)
    velocity = near[1:, :, 122:].reshape(-1, 3)
    assert velocity[:, 0].min() > 0 and not velocity[:, 1:].any()


def test_a_hand_that_appears_has_no_jump_in_velocity():
    whole, cut = moving_hand(), moving_hand()
    cut["hands"][:2], cut["hands_mask"][:2] = 0, False
    whole, cut = HandKinematics()(whole), HandKinematics()(cut)
    assert cut["hands_mask"].tolist() == [[False] * 2] * 2 + [[True] * 2] * 4
    assert not cut["hands"][:2].any() and cut["hands"][..., 122:].max() <= whole["hands"][..., 122:].max()


@given(seed=st.integers(0, 999), stretch=st.sampled_from([1, 1.5]))
def test_a_time_warp_keeps_answers_video_and_hands_together(seed, stretch):
    np.random.seed(seed)
    spans = np.array([[8.0, 9.0], [14.0, 17.5]])
    results = dict(video=np.arange(60.0)[:, None] / 2, grid=TimeGrid(60, 0.5), spans_sec=spans.copy())
    out = HandLandmark()(RandomTimeWarp(crop=1, stretch=stretch)(results | dict(hand_track=clock(np.arange(900) / 25))))
    times = out["grid"].sample_times()[:, 0]
    assert times[0] <= 8 and times[-1] >= 17.5 and np.array_equal(out["spans_sec"], spans)
    np.testing.assert_allclose(out["video"][:-1, 0], times[:-1], atol=0.25 if stretch > 1 else 1e-9)
    np.testing.assert_allclose(out["hands"][:, 21, 0], times, atol=0.021)


def test_jitter_widens_by_a_whole_factor_around_the_original():
    np.random.seed(0)
    spans = JitterWindows()(dict(spans_sec=np.tile([100.0, 102.0], (300, 1))))["spans_sec"]
    assert (spans[:, 0] <= 100).all() and (spans[:, 1] >= 102).all()
    assert set((np.diff(spans) / 2).round(6).ravel()) == set(range(1, 11))


def test_a_new_view_keeps_shapes_and_scores():
    np.random.seed(0)
    before, after = moving_hand()["hands"], RandomHandView(zoom=1)(moving_hand())["hands"]
    bones = [np.linalg.norm(np.diff(hands[..., :3], axis=-2), axis=-1) for hands in (before, after)]
    np.testing.assert_allclose(*bones, atol=1e-5)
    assert np.array_equal(before[..., 3], after[..., 3]) and not np.allclose(before, after)


def test_dropped_hands_go_whole_and_in_bursts():
    np.random.seed(0)
    results = dict(hands=np.ones((900, 42, 4)), hands_mask=np.ones((900, 42), bool), grid=TimeGrid(900, 0.2))
    out = DropHands(prob=1, max_share=0.9)(results)
    left = out["hands_mask"][:, :21]
    assert (left == left[:, :1]).all() and 0 < np.diff(left[:, 0]).sum() < 200
    assert np.array_equal(out["hands"][..., 0], out["hands_mask"])
    kept = bursts(np.arange(0, 9000, 0.1), keep=0.41, burst_sec=2, rng=np.random.default_rng(0))
    assert kept.mean() == pytest.approx(0.41, abs=0.02)


def test_gaze_is_read_in_video_time(tmp_path):
    rows = [f"{t / 10},{t / 1000},0.5,{int(t < 320)}" for t in range(400)]
    (tmp_path / "v.csv").write_text("\n".join(["canonical_timestamp_s,norm_pos_x,norm_pos_y,confidence", *rows]))
    query = Query(clip_uid="c", annotation_uid="a", query_idx=0, text="?", video_uid="v", video_start_sec=30)
    out = GazePoint()(dict(gaze_dir=tmp_path, queries=[query], grid=TimeGrid(4, 1.0)))
    assert out["gaze_mask"].ravel().tolist() == [True, True, True, False]
    np.testing.assert_allclose(out["gaze"][:2, 0], [[-0.2, 0, 1], [-0.19, 0, 1]], atol=1e-6)


def test_a_hands_summary_has_its_direction_and_not_its_size_in_its_shape():
    rng = np.random.default_rng(0)
    hand = np.c_[rng.uniform(-0.05, 0.05, (21, 3)), np.ones(21)]

    def summary(path, zoom=1.0):
        hands = np.zeros((12, 42, 4), np.float32)
        hands[:, 21:] = hand * [zoom, zoom, zoom, 1] + path[:, None, None] * [1, 0, 0, 0]
        results = dict(hands=hands.reshape(3, 4, 42, 4), hands_mask=hands.reshape(3, 4, 42, 4)[..., 3] > 0)
        return HandSummary()(results)

    path = np.linspace(0.3, 0.6, 12)
    forward, back, large = summary(path), summary(path[::-1]), summary(path, 2.0)
    assert forward["hands"].shape == (3, 2, 44) and forward["hands_mask"].tolist() == [[False, True]] * 3
    assert not forward["hands"][:, 0].any()
    assert forward["hands"][1, 1, 25] == pytest.approx(-back["hands"][1, 1, 25], abs=1e-4) != 0
    np.testing.assert_allclose(large["hands"][:, 1, 3:21], forward["hands"][:, 1, 3:21], atol=1e-3)


def test_a_cut_question_loses_every_answer_and_the_rest_stays_aligned():
    np.random.seed(0)
    answers = {"a": [[2.25, 4.25], [20.25, 22.25]], "b": [[4.25, 9.25]], "c": [[12.25, 13.25]]}
    queries = [Query(clip_uid="c", annotation_uid=text, query_idx=0, text=text) for text in answers]
    queries = [replace(query, span_sec=span) for query in queries for span in answers[query.text]]
    counts = set()
    for _ in range(30):
        results = clip_results(queries, np.arange(60.0)[:, None] / 2, [np.ones((1, 1))] * 4, 0.5)
        out = HandLandmark()(CutAnswers(max_share=1)(results | dict(hand_track=clock(np.arange(900) / 25))))
        times = out["video"][:, 0]
        np.testing.assert_allclose(out["hands"][:, 21, 0], times, atol=0.021)
        spans = nlq_collate([out])["inputs"]["spans"].numpy()
        for query, (start, end) in zip(queries, spans, strict=True):
            shown = np.flatnonzero((times > query.span_sec[0]) & (times < query.span_sec[1]))
            assert (start, end) == (shown[0] - 0.5, shown[-1] + 0.5) if len(shown) else np.isnan(start)
        assert np.isnan(spans[0, 0]) == np.isnan(spans[1, 0])
        counts.add(np.isnan(spans[1:, 0]).sum())
    assert counts == {0, 1, 2, 3}


def test_a_time_warp_keeps_every_answer_and_takes_a_clip_without_any():
    video, nothing = np.arange(100, dtype=np.float32)[:, None], np.full((1, 2), np.nan)
    np.random.seed(0)
    for spans, others in (np.array([[40.0, 45.0]]), np.array([[2.0, 5.0], [95.0, 98.0]])), (nothing, nothing[:0]):
        results = dict(video=video, grid=TimeGrid(100, 1.0), spans_sec=spans, other_spans_sec=[others])
        kept = RandomTimeWarp(crop=1.0)(results)["video"]
        assert kept[0] <= 2 and kept[-1] >= 98
