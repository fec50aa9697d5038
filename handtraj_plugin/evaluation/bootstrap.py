"""The 95% interval of a paired difference, when queries of one clip succeed or fail together."""

import numpy as np

MIN_CLIPS = 5
_CHUNK = 250  # resamples at a time, which bounds memory


def paired_interval(
    baseline: np.ndarray, candidate: np.ndarray, clips: np.ndarray, *, resamples: int = 5000, seed: int = 0
) -> np.ndarray | None:
    """``(metrics, 2)`` bounds on candidate minus baseline, each ``(runs, queries, metrics)`` in percent.

    Whole clips are resampled, the same ones for both models. With several runs of either model, the spread between
    runs is added. None with fewer than ``MIN_CLIPS`` clips, where resampling says too little.
    """
    _, clip_of, sizes = np.unique(clips, return_inverse=True, return_counts=True)
    if len(sizes) < MIN_CLIPS:
        return None
    rng = np.random.default_rng(seed)
    runs, split = np.concatenate([baseline, candidate]), len(baseline)
    drawn = _resampled_means(runs, clip_of, sizes, resamples, rng) - runs.mean(1)  # (resamples, runs, metrics)
    errors = drawn[:, split:].mean(1) - drawn[:, :split].mean(1)

    # Resampling cannot see outcomes rarer than the sample, and calls four wins without a loss certain. Add the
    # variance of one more query that goes either way, as Agresti and Min's interval for paired proportions does.
    differences = candidate.mean(0) - baseline.mean(0)
    typical = np.sqrt((differences**2).sum(0) / np.maximum((differences != 0).sum(0), 1))
    errors += rng.standard_normal(errors.shape) * typical / len(clips)

    # The bootstrap's spread is itself an estimate from few clips, and too small: widen it as Student's t does.
    effective_clips = max(sizes.sum() ** 2 / (sizes**2).sum(), 2)
    errors *= np.sqrt(effective_clips / rng.chisquare(effective_clips - 1, (resamples, 1)))

    if (freedom := len(runs) - 2) > 0:
        # Runs differ partly by luck on these very clips, which resampling has counted already. Add only the rest.
        between = _scatter(runs.mean(1), split) / rng.chisquare(freedom, (resamples, 1))
        counted = _scatter(drawn, split).mean(0) / freedom
        variance = np.maximum(between - counted, 0) * (1 / len(baseline) + 1 / len(candidate))
        errors += rng.standard_normal(errors.shape) * np.sqrt(variance)
    return np.quantile(differences.mean(0) + errors, [0.025, 0.975], axis=0).T.clip(-100, 100)


def _resampled_means(
    runs: np.ndarray, clip_of: np.ndarray, sizes: np.ndarray, resamples: int, rng: np.random.Generator
) -> np.ndarray:
    clips = len(sizes)
    sums = np.zeros((clips, len(runs), runs.shape[2]))
    np.add.at(sums, clip_of, runs.swapaxes(0, 1))
    means = []
    for start in range(0, resamples, _CHUNK):
        rows = min(_CHUNK, resamples - start)
        picks = rng.integers(clips, size=(rows, clips)) + clips * np.arange(rows)[:, None]
        counts = np.bincount(picks.ravel(), minlength=rows * clips).reshape(rows, clips)
        means.append(np.tensordot(counts, sums, 1) / (counts @ sizes)[:, None, None])
    return np.concatenate(means)


def _scatter(means: np.ndarray, split: int) -> np.ndarray:
    """The squared distances of ``(..., runs, metrics)`` from their own model's mean, summed over both models' runs."""
    return np.sum([side.var(-2) * side.shape[-2] for side in np.split(means, [split], axis=-2)], axis=0)
