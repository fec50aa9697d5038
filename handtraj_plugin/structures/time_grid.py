"""The correspondence between feature rows and seconds."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class TimeGrid:
    """Row ``i`` of a clip's features stands for the time ``start_sec + i * step_sec``."""

    num_steps: int
    step_sec: float
    start_sec: float = 0.0

    @property
    def duration_sec(self) -> float:
        return self.num_steps * self.step_sec

    def to_seconds(self, steps: Any) -> np.ndarray:
        """Of an array, or of a tensor on any device."""
        steps = steps.detach().cpu().double() if hasattr(steps, "detach") else steps
        return self.start_sec + np.asarray(steps, dtype=np.float64) * self.step_sec

    def to_steps(self, seconds: np.ndarray) -> np.ndarray:
        return (np.asarray(seconds, dtype=np.float64) - self.start_sec) / self.step_sec

    def sample_times(self, samples_per_step: int = 1) -> np.ndarray:
        """``(T, samples_per_step)`` evenly spaced times, centred on each row's own."""
        offsets = (np.arange(samples_per_step) + 0.5) / samples_per_step - 0.5
        return self.to_seconds(np.arange(self.num_steps)[:, None] + offsets)


@dataclass(frozen=True, kw_only=True)
class CutGrid(TimeGrid):
    """What is left of a grid after rows were cut out of it. Times stay those of the whole clip."""

    rows: tuple[int, ...]  # the rows that are left, rising

    def to_seconds(self, steps: Any) -> np.ndarray:
        steps = TimeGrid(self.num_steps, 1.0).to_seconds(steps)
        nearest = np.rint(np.nan_to_num(steps)).clip(0, self.num_steps - 1).astype(int)
        return super().to_seconds(np.take(self.rows, nearest) + steps - nearest)

    def to_steps(self, seconds: np.ndarray) -> np.ndarray:
        """A time that was cut out falls on the seam."""
        edges = np.add.outer(self.rows, [-0.5, 0.5]).ravel()
        return np.interp(super().to_steps(seconds), edges, np.add.outer(np.arange(self.num_steps), [-0.5, 0.5]).ravel())
