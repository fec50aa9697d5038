"""What lies behind a zero-shot moment: the parts of the question, their curves and their peaks."""

import math

import numpy as np

from ...models.zero_shot.frames import SampledFrames
from ...models.zero_shot.model import Sought
from ...structures import Moment, Prediction, TimeGrid
from ..predictor import Search


def grounds_of(prediction: Prediction, moment: Moment, search: Search) -> list[tuple[Search, Moment]]:
    """Each part of the question, with the moment that fits it. Without words of order, that is the moment itself."""
    if moment not in prediction.grounds:
        return [(search, moment)]
    return [(search.about(description), one) for description, one in prediction.grounds[moment]]


def frames_of(search: Search, name: str, *, indexed: bool = False) -> tuple[SampledFrames, TimeGrid]:
    """With ``indexed``, as they were before any closer look."""
    clip = (search.indexed if indexed else search.clips)[name]
    [frames] = search.predictor.encoded(search.predictor.zero_shot, clip)
    return frames, frames.grid(clip.grid)


def sought_in(part: Search) -> Sought:
    [sought] = Sought.of(part.predictor.questions(part.predictor.zero_shot, [part.query]))
    return sought


def curve_of(part: Search, name: str) -> tuple[np.ndarray, TimeGrid]:
    frames, grid = frames_of(part, name)
    return part.predictor.zero_shot.curve(frames, grid, sought_in(part)), grid


def peak_sec(part: Search, moment: Moment) -> float:
    """Where in the moment the score is highest."""
    curve, grid = curve_of(part, moment.video)
    start, end = grid.to_steps(np.array(moment[1:3]))
    first = min(max(math.ceil(start), 0), len(curve) - 1)
    last = max(math.floor(end), first)
    return float(grid.to_seconds(first + curve[first : last + 1].argmax()))
