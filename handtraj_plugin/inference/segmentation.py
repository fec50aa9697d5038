"""Temporal action segmentation: from a prediction for each step to one step, or none, at each time."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from ..errors import InputError
from ..structures import UNTRAINED, Clip, Prediction
from ..structures.segments import Segment, Segmentation
from .viterbi import best_chain, log_shares

_SUREST = 1e-6  # no probability is nearer to 0 or 1


@dataclass(frozen=True, kw_only=True)
class Segmenter:
    """Lets steps compete for each row of a clip, with each other and with "something else", whose logit is 0.

    A step's logit at a row is that of its timeline, raised within the model's best spans. Its candidate segments are
    those spans, and the stretches in which that logit is high. Viterbi decoding chooses among them.
    Lengths count in the *usual length* of the model's best spans, so one setting serves gestures and recipes.

    Args:
        bias: Added to every step's logit. With more, more steps are reported and fewer pauses stay empty.
        span_weight: Added within a step's best span, and within its others by their share of that one's likelihood.
        segment_cost: What each segment must outweigh, in logits over a usual length. With more, there are fewer.
        levels: The logits above which a stretch is a candidate.
        peak_logit: A timeline that is no probability, as a zero-shot one, is standardised and given this peak.
        unsure: The highest confidence for a step whose prediction has none.
        temperature: Divides the logits when they become confidences.
    """

    bias: float = 0.0
    span_weight: float = 2.5
    segment_cost: float = 0.8
    levels: tuple[float, ...] = (0.0, 1.5, 3.0)
    peak_logit: float = 1.5
    unsure: float = 0.5
    temperature: float = 1.5

    def __post_init__(self) -> None:
        if not np.isfinite(np.hstack(astuple(self))).all() or self.segment_cost < 0 or self.temperature <= 0:
            raise InputError(f"{self}: settings must be finite, the cost at least 0, and the temperature above 0")

    def __call__(
        self, clip: Clip, steps: Sequence[str], predictions: Sequence[Prediction], *, gives_probability: bool
    ) -> Segmentation:
        """``gives_probability`` is the model's. A step that is not ``found`` gets no segment."""
        is_calibrated = [gives_probability and one.source != UNTRAINED for one in predictions]
        spans = [(clip.grid.to_steps(one.spans_sec) + 0.5).clip(0, clip.grid.num_steps) for one in predictions]
        logits = np.stack([self._logits(clip, *each) for each in zip(predictions, spans, is_calibrated, strict=True)])
        runs = self._decode(logits, spans, predictions)

        chances = _softmax(np.vstack([logits, np.zeros(clip.grid.num_steps)]) / self.temperature)
        most = [
            self.unsure if one.confidence is None else 1.0 if calibrated else one.confidence
            for one, calibrated in zip(predictions, is_calibrated, strict=True)
        ]
        edges_sec = _edges_sec(clip)
        segments, chosen = [], chances[-1].copy()  # for each row, the chance of what it was given to
        for step, first, stop in runs:
            chosen[first:stop] = chances[step, first:stop].clip(max=most[step])
            if edges_sec[first] < edges_sec[stop]:
                segments.append(Segment(steps[step], edges_sec[first], edges_sec[stop], _mean(chosen[first:stop])))

        skipped, happened = {}, {one.step for one in segments}
        for step, text in enumerate(steps):
            if text not in happened:
                near_miss = max((_mean(chances[step, slice(*rows)]) for rows in _whole(spans[step])), default=0.0)
                skipped[text] = min(1 - near_miss, 1.0 if is_calibrated[step] else self.unsure)
        return Segmentation(
            video=clip.name,
            duration_sec=clip.duration_sec,
            segments=tuple(segments),
            skipped=skipped,
            confidence=_mean(chosen),
            path=clip.video,
        )

    def _logits(self, clip: Clip, prediction: Prediction, spans: np.ndarray, is_calibrated: bool) -> np.ndarray:
        """``(T,)``. A model without a timeline has only its spans to go by."""
        rows = np.arange(clip.grid.num_steps)
        logits = np.zeros(len(rows))
        if prediction.timeline is not None and len(prediction.timeline):
            timeline = np.asarray(prediction.timeline, float)
            timeline = np.interp(rows, np.arange(len(timeline)) * len(rows) / len(timeline), timeline)
            if is_calibrated:
                timeline = timeline.clip(_SUREST, 1 - _SUREST)
                logits = np.log(timeline / (1 - timeline))
            elif np.ptp(timeline) > 0:
                logits = (timeline - timeline.max()) / timeline.std() + self.peak_logit
        covered = (np.minimum(rows + 1, spans[:, 1:]) - np.maximum(rows, spans[:, :1])).clip(0)
        within_spans = (covered * np.exp(log_shares(prediction))[:, None]).max(0, initial=0)
        logits = logits + self.span_weight * within_spans + self.bias
        return logits.clip(max=0) if prediction.found is False else logits

    def _decode(
        self, logits: np.ndarray, spans: Sequence[np.ndarray], predictions: Sequence[Prediction]
    ) -> list[tuple[int, int, int]]:
        """For each segment: its step, its first row, and the row after its last."""
        lengths = np.array([max(own[0, 1] - own[0, 0], 1.0) if len(own) else 1.0 for own in spans])
        weights = [_SUREST + (1.0 if one.confidence is None else one.confidence) for one in predictions]
        usual_length = math.exp(np.average(np.log(lengths), weights=weights))

        sums = np.pad(logits.cumsum(1), ((0, 0), (1, 0)))
        candidates = [
            np.concatenate([_whole(own), *(_stretches(curve > level) for level in self.levels)])
            for own, curve in zip(spans, logits, strict=True)
        ]
        owners = np.repeat(np.arange(len(candidates)), list(map(len, candidates)))
        firsts, stops = (rows := np.concatenate(candidates)).T
        gains = (sums[owners, stops] - sums[owners, firsts]) / usual_length
        costs = self.segment_cost * np.sqrt(lengths / usual_length)  # or a brief step among long ones could never pay

        runs: list[tuple[int, int, int]] = []
        for index in best_chain(rows, gains, costs=costs[owners]):
            step, first = int(owners[index]), int(firsts[index])
            if runs and first <= runs[-1][2]:  # it follows the last one at once, or continues it
                first = runs.pop()[1] if runs[-1][0] == step else runs[-1][2]
            runs.append((step, first, int(stops[index])))
        return runs


def _whole(spans: np.ndarray) -> np.ndarray:
    """The nearest spans of whole rows, without those that hold none."""
    rows = np.rint(spans).astype(int)
    return rows[rows[:, 0] < rows[:, 1]]


def _stretches(holds: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(holds, prepend=False, append=False)).reshape(-1, 2)


def _edges_sec(clip: Clip) -> list[float]:
    """Where each row begins, and the last one ends. A row stands for the middle of its time."""
    edges_sec = clip.grid.to_seconds(np.r_[np.arange(clip.grid.num_steps) - 0.5, clip.grid.num_steps])
    return edges_sec.round(2).clip(0, math.floor(100 * clip.duration_sec) / 100).tolist()


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(0))
    return odds / odds.sum(0)


def _mean(values: np.ndarray) -> float:
    return float(values.mean())
