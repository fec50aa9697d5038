"""Random changes for training."""

import math

import numpy as np
from mmcv.transforms import BaseTransform

from ...registry import TRANSFORMS
from ...structures import NUM_JOINTS, TimeGrid
from ...structures.resampling import bursts
from ...structures.time_grid import CutGrid


@TRANSFORMS.register_module()
class JitterWindows(BaseTransform):
    """GroundNLQ's narration jitter: each of ``spans_sec`` grows, and still holds the original.

    Args:
        max_factor: It grows by a whole factor of up to this.
    """

    def __init__(self, *, max_factor: int = 10) -> None:
        self.max_factor = max_factor

    def transform(self, results: dict) -> dict:
        spans = results["spans_sec"]
        growth = np.diff(spans) * np.random.randint(self.max_factor, size=(len(spans), 1))
        results["spans_sec"] = spans + growth * (np.array([0, 1]) - np.random.rand(len(spans), 1))
        return results


@TRANSFORMS.register_module()
class RandomTimeWarp(BaseTransform):
    """Crops the clip around its answers, and changes its speed.

    Changes ``grid`` and ``video``, whose rows become the nearest to the new steps. Put it before the transforms that
    align streams to the grid.

    Args:
        crop: The largest share that is cut of the time before the first answer, and of that after the last.
        stretch: The speed changes by a factor between its inverse and this.
    """

    def __init__(self, *, crop: float = 0.5, stretch: float = 1.0) -> None:
        self.crop, self.stretch = crop, stretch

    def transform(self, results: dict) -> dict:
        grid, last_row = results["grid"], results["grid"].num_steps - 1
        answers = grid.to_steps(np.concatenate([results["spans_sec"], *results.get("other_spans_sec", ())]))
        answers = answers[~np.isnan(answers)].clip(0, last_row) if np.isfinite(answers).any() else np.r_[0, last_row]
        first = np.random.uniform(0, self.crop) * answers.min()
        last = last_row - np.random.uniform(0, self.crop) * (last_row - answers.max())
        speed = self.stretch ** np.random.uniform(-1, 1)
        if self.stretch == 1:
            first = math.floor(first)  # so that the rows keep their own times
        rows = first + speed * np.arange(math.ceil((last - first) / speed) + 1)
        results["video"] = results["video"][np.rint(rows).astype(int).clip(max=last_row)]
        results["grid"] = TimeGrid(len(rows), grid.step_sec * speed, float(grid.to_seconds(first)))
        return results


@TRANSFORMS.register_module()
class CutAnswers(BaseTransform):
    """Cuts all the answers of some questions out of the clip, so that a model learns what a skipped step looks like.

    Changes ``grid`` and ``video``, and takes the answers that are gone out of ``spans_sec`` and ``other_spans_sec``.
    Put it after ``RandomTimeWarp``, and before the transforms that align streams to the grid.

    Args:
        prob: The share of clips that are cut.
        max_share: Each of a clip's questions is cut with one chance, which is drawn between 0 and this.
    """

    def __init__(self, *, prob: float = 0.8, max_share: float = 0.5) -> None:
        self.prob, self.max_share = prob, max_share

    def transform(self, results: dict) -> dict:
        if np.random.rand() >= self.prob:
            return results
        grid, share = results["grid"], np.random.uniform(0, self.max_share)
        answers = [np.vstack(own) for own in zip(results["spans_sec"], results["other_spans_sec"], strict=True)]
        rows = np.arange(grid.num_steps)
        touched = [(rows + 0.5 > own[:, :1]) & (rows - 0.5 < own[:, 1:]) for own in map(grid.to_steps, answers)]

        is_kept = np.ones(grid.num_steps, bool)
        for own in {query.question_key: own for query, own in zip(results["queries"], touched, strict=True)}.values():
            if np.random.rand() < share:
                is_kept &= ~own.any(0)
        if is_kept.all() or is_kept.sum() < 2:
            return results

        left = [spans[(own & is_kept).any(1)] for spans, own in zip(answers, touched, strict=True)]
        results["spans_sec"] = np.array([spans[0] if len(spans) else (np.nan, np.nan) for spans in left])
        results["other_spans_sec"] = [spans[1:] for spans in left]
        results["video"] = results["video"][is_kept]
        results["grid"] = CutGrid(int(is_kept.sum()), grid.step_sec, grid.start_sec, rows=tuple(rows[is_kept].tolist()))
        return results


@TRANSFORMS.register_module()
class RandomHandView(BaseTransform):
    """Moves ``hands (..., 42, 4)`` as if the camera had turned, zoomed and shifted.

    Args:
        degrees: The largest turn.
        zoom: The largest factor, for each axis.
        shift: The largest shift, as a share of the frame.
    """

    def __init__(self, *, degrees: float = 15, zoom: float = 1.2, shift: float = 0.1) -> None:
        self.degrees, self.zoom, self.shift = degrees, zoom, shift

    def transform(self, results: dict) -> dict:
        hands, mask = results["hands"], results["hands_mask"]
        angle = math.radians(np.random.uniform(-self.degrees, self.degrees))
        cos, sin = math.cos(angle), math.sin(angle)
        matrix = np.eye(4, dtype=np.float32)
        matrix[:2, :2] = [[cos, sin], [-sin, cos]]
        matrix[:, :3] *= self.zoom ** np.random.uniform(-1, 1, 3)
        centre = np.array([0.5, 0.5, 0, 0], np.float32)
        offset = centre - centre @ matrix
        offset[:2] += np.random.uniform(-self.shift, self.shift, 2)
        results["hands"] = ((hands.reshape(-1, 4) @ matrix).reshape(hands.shape) + offset) * mask[..., None]
        return results


@TRANSFORMS.register_module()
class DropHands(BaseTransform):
    """Hides each hand in bursts, as a detector does.

    Args:
        prob: The chance that a clip is changed at all.
        max_share: The largest share of the time that is hidden.
        burst_sec: The mean length of a stretch that is kept.
    """

    def __init__(self, *, prob: float = 0.5, max_share: float = 0.3, burst_sec: float = 3.0) -> None:
        self.prob, self.max_share, self.burst_sec = prob, max_share, burst_sec

    def transform(self, results: dict) -> dict:
        if np.random.rand() < self.prob:
            mask, rng = results["hands_mask"], np.random.default_rng(np.random.randint(2**31))
            times = results["grid"].sample_times(mask[0].size // mask.shape[-1]).ravel()
            keep = 1 - rng.uniform(0, self.max_share)
            kept = np.stack([bursts(times, keep=keep, burst_sec=self.burst_sec, rng=rng) for _ in range(2)], -1)
            results["hands_mask"] = mask & kept.repeat(NUM_JOINTS, -1).reshape(mask.shape)
            results["hands"] = results["hands"] * results["hands_mask"][..., None]
        return results
