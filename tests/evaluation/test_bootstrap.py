import numpy as np
import pytest

from handtraj_plugin.evaluation.bootstrap import paired_interval

GAIN = 0.05


def experiment(rng, num_clips, runs, seed_spread):
    """Hits of two models. The candidate is better by ``GAIN`` on average, but by more or less in each clip."""
    clips = np.repeat(np.arange(num_clips), rng.integers(1, 22, num_clips))
    difficulty, clip_gain = rng.random(len(clips)), GAIN + rng.uniform(-0.3, 0.3, num_clips)[clips]

    def hits(rate):
        luck = np.where(rng.random((runs, len(clips))) < 0.6, difficulty, rng.random((runs, len(clips))))
        return 100.0 * (luck < rate + rng.normal(0, seed_spread, (runs, 1)))[..., None]

    return hits(0.45), hits(0.45 + clip_gain), clips


def coverage(num_clips, runs=1, seed_spread=0, misread=lambda *data: data):
    rng, covered = np.random.default_rng(0), []
    for seed in range(400):
        data = misread(*experiment(rng, num_clips, runs, seed_spread))
        ((low, high),) = paired_interval(*data, resamples=400, seed=seed)
        covered.append(low <= 100 * GAIN <= high)
    return np.mean(covered)


@pytest.mark.parametrize(("num_clips", "runs", "seed_spread"), [(6, 1, 0), (15, 1, 0), (60, 1, 0), (60, 3, 0.06)])
def test_intervals_cover_95_percent(num_clips, runs, seed_spread):
    assert 0.925 <= coverage(num_clips, runs, seed_spread) <= 0.98  # 400 trials have a standard error of 0.011


def test_ignoring_clips_or_seeds_would_not():
    assert coverage(30, misread=lambda old, new, clips: (old, new, np.arange(len(clips)))) < 0.9
    assert coverage(60, 3, 0.06, misread=lambda old, new, clips: (old.mean(0)[None], new.mean(0)[None], clips)) < 0.85


def test_little_evidence_is_not_called_a_gain():
    misses, four_wins = np.zeros((2, 1, 200, 1))
    four_wins[:, :4] = 100  # a sign test gives p = 0.125
    assert paired_interval(misses, four_wins, np.arange(200))[0, 0] < 0
    assert paired_interval(misses, misses + 100, np.arange(200) % 4) is None
    assert paired_interval(four_wins, four_wins, np.arange(200)).tolist() == [[0, 0]]
