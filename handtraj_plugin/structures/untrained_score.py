"""The untrained score: how well each frame fits a description, and the moments at which that peaks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from .peaks import peak_spans, rises, smoothed
from .time_grid import TimeGrid


class Curve(NamedTuple):
    """One description's fit to each row of a clip."""

    cosines: np.ndarray
    scores: np.ndarray  # in the cosines' units, so that clips can be compared
    grid: TimeGrid
    phase: int

    @property
    def timeline(self) -> np.ndarray:
        return (self.scores - self.scores.min()) / max(np.ptp(self.scores), 1e-12)


class Peak(NamedTuple):
    time_sec: float
    start_sec: float
    end_sec: float
    score: float


@dataclass(frozen=True)
class UntrainedScore:
    """A frame's score is its cosine with the description, with two corrections, smoothed over ``smooth_sec``.

    A view that fills minutes has many chances to fit by accident, so a rare view gains up to ``rarity_weight``
    deviations of the cosine, and a common one loses as much. Frames count as one view by ``sharpness``, and are
    compared within stretches of ``stretch_sec``.

    A description has a ``phase`` if it names a brief act that begins (-1) or ends (1) the use of a thing. The encoder
    sees the thing and not the act, so the score gains ``phase_weight`` times the cosine's rise, or fall, between the
    ``phase_sec`` before and after. Its spans last at most ``brief_sec``. ``depth`` is that of ``peak_spans``.
    """

    smooth_sec: float = 0.65
    depth: float = 0.5
    rarity_weight: float = 0.6
    sharpness: float = 20.0
    stretch_sec: float = 600.0
    phase_weight: float = 0.5
    phase_sec: float = 5.0
    brief_sec: float = 3.2

    def rarity(self, frames: np.ndarray, step_sec: float) -> np.ndarray:
        """``(T,)`` from -1 to 1, for ``frames (T, C)``. No question changes it."""
        parts = []
        for stretch in np.array_split(frames, max(1, round(len(frames) * step_sec / self.stretch_sec))):
            unit = stretch / np.linalg.norm(stretch, axis=1, keepdims=True).clip(1e-12)
            crowd = np.log(np.exp(self.sharpness * (unit @ unit.T - 1)).sum(1).clip(1))
            parts.append((crowd.mean() - crowd).clip(-1, 1))
        return np.concatenate(parts)

    def curve(self, cosines: np.ndarray, grid: TimeGrid, rarity: np.ndarray | float = 0.0, phase: int = 0) -> Curve:
        scores = cosines + self.rarity_weight * cosines.std() * rarity
        if phase:
            scores = scores - phase * self.phase_weight * rises(cosines, max(1, round(self.phase_sec / grid.step_sec)))
        return Curve(cosines, smoothed(scores, self.smooth_sec / grid.step_sec), grid, phase)

    def peaks(self, curve: Curve) -> Iterator[Peak]:
        """The best first. The spans do not overlap, and may reach a step past the clip's ends."""
        reach_sec = self.brief_sec / 2 if curve.phase else np.inf
        for rows in peak_spans(curve.scores, self.depth):
            time_sec, start_sec, end_sec = curve.grid.to_seconds(np.array(rows)).tolist()
            start_sec, end_sec = max(start_sec, time_sec - reach_sec), min(end_sec, time_sec + reach_sec)
            least_sec = curve.grid.step_sec / 2  # a peak at the usual level has no width
            yield Peak(
                time_sec,
                min(start_sec, time_sec - least_sec),
                max(end_sec, time_sec + least_sec),
                float(curve.scores[rows[0]]),
            )

    def locate(
        self, cosines: np.ndarray, grid: TimeGrid, rarity: np.ndarray | float = 0.0, count: int = 5
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Spans, scores and a timeline, from cosines that may be padded. It does not read the question's words."""
        curve = self.curve(cosines[: grid.num_steps], grid, rarity)
        peaks = np.array(list(islice(self.peaks(curve), count)))
        return peaks[:, 1:3], peaks[:, 3], curve.timeline
