"""Moments from the cosine of a question with each frame, where one frozen encoder made both."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...registry import MODELS
from ...structures import UNTRAINED, TimeGrid
from ..base import BaseLocalizer, Inputs, Samples
from ..layers import as_array
from .peaks import peak_spans, rises, smoothed


class SampledFrames(NamedTuple):
    """One clip, as the zero-shot model reads it."""

    frames: np.ndarray  # (T, C), a view of the clip's features
    inverse_norms: np.ndarray  # (T,)
    rarity: np.ndarray  # (T,), from -1 to 1
    every: float  # the clip's steps from one of these frames to the next
    between: np.ndarray | None = None  # the frames halfway to the next, where the features have them

    def grid(self, of_clip: TimeGrid) -> TimeGrid:
        return TimeGrid(len(self.frames), of_clip.step_sec * self.every, of_clip.start_sec)

    def cosines(self, embedding: np.ndarray) -> np.ndarray:
        """``(T,)``, for an embedding of length 1."""
        return self.frames @ embedding.astype(self.frames.dtype) * self.inverse_norms

    def with_between(self, gaps: Sequence[int], frames: np.ndarray) -> "SampledFrames":
        """At half the step: ``frames`` fill these gaps, and the rest is interpolated. Gap ``i`` follows row ``i``."""
        units = _doubled(self.frames * self.inverse_norms[:, None])
        units[2 * np.array(gaps, int) + 1] = unit(frames)
        return SampledFrames(units, np.ones(len(units), np.float32), _doubled(self.rarity), self.every / 2)


@MODELS.register_module()
class ZeroShot(BaseLocalizer):
    """Answers with the peaks, over time, of a question's similarity to the frames.

    Beside ``embeddings``, it reads ``phases (B,)`` if they are given: -1 for a brief act that begins the use of a
    thing, 1 for one that ends it, and else 0. The encoder sees the thing and not the act, so such an act is sought
    where the cosine rises or falls. An input ``max_spans`` replaces the argument for that call.

    Args:
        max_spans: How many spans an answer has at most.
        fine_step_sec: The step of a closer look.
        stride: One frame is read for this many fine steps, so that dense features answer as an index of a video does.
        smooth_sec: The deviation of the Gaussian that smooths the score.
        depth: A span ends where the score has fallen by this share of its peak's height.
        rarity_weight: A view that fills minutes has many chances to fit by accident. So a rare view gains up to this
            many deviations of the cosine, and a common one loses as much.
        sharpness: Of the kernel density estimate that tells how common a view is.
        stretch_sec: Views are compared within stretches of this length.
        phase_weight: The weight of the cosine's rise or fall, for a brief act.
        phase_sec: That rise is between the mean over this long before a frame, and after it.
        brief_sec: The longest span of a brief act.
    """

    shares_clips, streams, source = True, (), UNTRAINED

    def __init__(
        self,
        *,
        max_spans: int = 5,
        fine_step_sec: float = 16 / 30,
        stride: int = 2,
        smooth_sec: float = 0.65,
        depth: float = 0.5,
        rarity_weight: float = 0.6,
        sharpness: float = 20.0,
        stretch_sec: float = 600.0,
        phase_weight: float = 0.5,
        phase_sec: float = 5.0,
        brief_sec: float = 3.2,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if min(max_spans, stride) < 1 or min(fine_step_sec, stretch_sec) <= 0 or smooth_sec < 0:
            raise ValueError("ZeroShot's max_spans and stride must be at least 1, and its times above 0")
        self.max_spans, self.fine_step_sec, self.stride = max_spans, fine_step_sec, stride
        self.smooth_sec, self.depth = smooth_sec, depth
        self.rarity_weight, self.sharpness, self.stretch_sec = rarity_weight, sharpness, stretch_sec
        self.phase_weight, self.phase_sec, self.brief_sec = phase_weight, phase_sec, brief_sec

    def is_coarse(self, step_sec: float) -> bool:
        """Whether a closer look would add frames between those at this step."""
        return step_sec >= 1.5 * self.fine_step_sec

    def encode(self, clips: Inputs) -> list[SampledFrames]:
        encoded = []
        lengths, steps_sec = clips["video_mask"].sum(1).tolist(), clips["step_sec"].tolist()
        for video, length, step_sec in zip(as_array(clips["video"]), lengths, steps_sec, strict=True):
            fine = 0 if self.is_coarse(step_sec) else round(self.fine_step_sec / step_sec)
            every = max(1, fine * self.stride)
            frames = video[:length:every]
            between = video[fine:length:every] if fine and self.stride > 1 else None
            rarity = self._rarity(frames, step_sec * every)
            encoded.append(SampledFrames(frames, _inverse_norms(frames), rarity, every, between))
        return encoded

    def answer(self, encoded: list[SampledFrames], questions: Inputs, data_samples: Samples) -> list[tuple]:
        rows, count = [], int(questions.get("max_spans", self.max_spans))
        clip_index = questions["clip_index"].tolist()
        for (embedding, phase), index, sample in zip(_read(questions), clip_index, data_samples, strict=True):
            grid = encoded[index].grid(sample.grid)
            curve = self.curve(encoded[index], grid, embedding, phase)
            peaks = np.array(list(islice(peak_spans(curve, self.depth), count)))
            peaks_sec, starts_sec, ends_sec = grid.to_seconds(peaks).T

            least_sec = grid.step_sec / 2  # a peak at the usual level has no width
            most_sec = max(least_sec, self.brief_sec / 2 if phase else np.inf)
            starts_sec = starts_sec.clip(peaks_sec - most_sec, peaks_sec - least_sec)
            ends_sec = ends_sec.clip(peaks_sec + least_sec, peaks_sec + most_sec)

            timeline = (curve - curve.min()) / max(np.ptp(curve), 1e-12)
            timeline = timeline[:: 2 if encoded[index].every < 1 else 1]  # no finer than the clip's own steps
            rows.append((np.stack([starts_sec, ends_sec], 1), curve[peaks[:, 0].astype(int)], timeline))
        return rows

    def timelines(self, clips: Sequence[tuple[list[SampledFrames], TimeGrid]], questions: Inputs) -> list[np.ndarray]:
        asked = _read(questions)
        return [np.stack([self.curve(clip, clip.grid(grid), *one) for one in asked]) for [clip], grid in clips]

    def curve(self, clip: SampledFrames, grid: TimeGrid, embedding: np.ndarray, phase: int = 0) -> np.ndarray:
        """``(T,)``: each frame's score. It is in the cosines' units, so that clips can be compared."""
        cosines = clip.cosines(embedding)
        scores = cosines + self.rarity_weight * cosines.std() * clip.rarity
        if phase:
            reach = max(1, round(self.phase_sec / grid.step_sec))
            scores = scores - phase * self.phase_weight * rises(cosines, reach)
        return smoothed(scores, self.smooth_sec / grid.step_sec)

    def _rarity(self, frames: np.ndarray, step_sec: float) -> np.ndarray:
        parts = []
        for stretch in np.array_split(frames, max(1, round(len(frames) * step_sec / self.stretch_sec))):
            units = unit(stretch)
            density = np.log(np.exp(self.sharpness * (units @ units.T - 1)).sum(1).clip(1))
            parts.append((density.mean() - density).clip(-1, 1))
        return np.concatenate(parts)


def unit(rows: np.ndarray) -> np.ndarray:
    return rows * _inverse_norms(rows)[..., None]


def _inverse_norms(rows: np.ndarray) -> np.ndarray:
    return 1 / np.linalg.norm(rows, axis=-1).clip(1e-12)


def _doubled(rows: np.ndarray) -> np.ndarray:
    """With the mean of each two neighbours between them."""
    doubled = rows.repeat(2, 0)[:-1]
    doubled[1::2] = (rows[:-1] + rows[1:]) / 2
    return doubled


def _read(questions: Inputs) -> list[tuple[np.ndarray, int]]:
    """Each question's unit embedding and its phase."""
    if "embeddings" not in questions:
        raise InputError("there is no untrained score, which needs frames and text from one encoder")
    embeddings = unit(as_array(questions["embeddings"]))
    phases = questions["phases"].tolist() if "phases" in questions else [0] * len(embeddings)
    return list(zip(embeddings, phases, strict=True))
