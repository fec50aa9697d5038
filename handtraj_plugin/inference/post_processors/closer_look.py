"""Coarse-to-fine search: the frames between those of the index, around the best zero-shot moments."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...registry import TASK_UTILS
from ...structures import UNTRAINED, Clip, Prediction
from ..predictor import Search
from .grounds import frames_of, grounds_of, peak_sec


@TASK_UTILS.register_module()
class CloserLook:
    """Adds frames near the peaks and ends of the best moments, and answers again, with the post-processors before it.

    The frames come from the clip's features if those have them, and otherwise from its video.

    Args:
        moments: How many of the best moments are looked at.
        frames: How many frames are added in all.
    """

    def __init__(self, *, moments: int = 5, frames: int = 24) -> None:
        self.moments, self.frames = moments, frames

    def __call__(self, prediction: Prediction, search: Search) -> Prediction:
        if prediction.source != UNTRAINED:
            return prediction
        grounds = [pair for one in prediction.moments[: self.moments] for pair in grounds_of(prediction, one, search)]
        grounds = [(part, one) for part, one in grounds if _has_more_frames(search, one.video)]
        if not (grounds and search.refine):
            return replace(prediction, is_final=not grounds)

        marks_sec: dict[str, list[float]] = {}
        for part, one in grounds:
            marks_sec.setdefault(one.video, []).extend([peak_sec(part, one), one.start_sec, one.end_sec])
        gaps = self._nearest_gaps(search, marks_sec)
        search.clips = search.clips | {name: _filled(search, name, own) for name, own in gaps.items()}

        prediction, steps = search.zero_shot(), search.predictor.post_processors
        for post_processor in steps[: steps.index(self)]:
            prediction = post_processor(prediction, search)
        return prediction

    def _nearest_gaps(self, search: Search, marks_sec: Mapping[str, Sequence[float]]) -> dict[str, list[int]]:
        """By clip. Gap ``i`` follows row ``i``."""
        candidates = []
        for name, marks in marks_sec.items():
            grid = frames_of(search, name)[1]
            gaps_sec = grid.to_seconds(np.arange(grid.num_steps - 1) + 0.5)
            distances = np.abs(gaps_sec[:, None] - np.array(marks)).min(1).round(3)
            nearest = np.argsort(distances, kind="stable")[: self.frames]
            candidates += [(distances[gap], name, int(gap)) for gap in nearest]
        gaps: dict[str, list[int]] = {name: [] for name in marks_sec}
        for _, name, gap in sorted(candidates)[: self.frames]:
            gaps[name].append(gap)
        return gaps


def _has_more_frames(search: Search, name: str) -> bool:
    frames, grid = frames_of(search, name)
    if grid.num_steps < 2 or not search.predictor.zero_shot.is_coarse(grid.step_sec):
        return False
    return frames.between is not None or bool(search.predictor.extractors and search.clips[name].video)


def _filled(search: Search, name: str, gaps: list[int]) -> Clip:
    """Only the frames in ``gaps`` are used, so that the answer is the same whatever else is cached."""
    clip, extractors = search.clips[name], search.predictor.extractors
    frames, grid = frames_of(search, name)
    if frames.between is not None:
        added = frames.between[gaps]
    elif gaps:
        assert extractors is not None and clip.video is not None
        added = extractors.frames_at(clip.video, grid.to_seconds(np.array(gaps) + 0.5).tolist())
    else:
        added = frames.frames[:0]
    filled = frames.with_between(gaps, added, search.predictor.blank_frames(added))
    return replace(clip, encoded=clip.encoded | {search.predictor.zero_shot: [filled]})
