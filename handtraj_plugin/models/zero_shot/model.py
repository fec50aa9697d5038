"""Moments from the cosine of a question with each frame, where one frozen encoder made both."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...registry import MODELS
from ...structures import UNTRAINED, TimeGrid
from ..base import BaseLocalizer, Inputs, Samples
from ..layers import as_array
from .frames import SampledFrames, inverse_norms, unit
from .peaks import crossing, extent, rises, smoothed, summits


class Sought(NamedTuple):
    """One question, as the zero-shot model reads it."""

    embedding: np.ndarray  # of length 1
    phase: int = 0  # -1 for a brief act that begins the use of a thing, and 1 for one that ends it
    caption_words: int = 0  # the length of a caption or an instruction; 0 for a question or the name of an act

    @classmethod
    def of(cls, questions: Inputs) -> list["Sought"]:
        if "embeddings" not in questions:
            raise InputError("there is no untrained score, which needs frames and text from one encoder")
        embeddings = unit(as_array(questions["embeddings"]))
        phases, words = (
            questions[name].tolist() if name in questions else [0] * len(embeddings)
            for name in ("phases", "caption_words")
        )
        return list(map(cls, embeddings, phases, words))


@MODELS.register_module()
class ZeroShot(BaseLocalizer):
    """Answers with the peaks, over time, of a question's similarity to the frames.

    A peak's span is as long as the frames fit the question and look like those at the peak, which is pseudo-relevance
    feedback. All settings are in seconds, so the step of the features has no say in that length.

    Beside ``embeddings``, it reads ``phases`` and ``caption_words``, both ``(B,)``, and ``is_blank (N, T)`` if they are
    given; see ``Sought``. An input ``max_spans`` replaces the argument for that call.

    Args:
        max_spans: How many spans an answer has at most.
        fine_step_sec: The step of a closer look.
        stride: One frame is read for this many fine steps, so that dense features answer as an index of a video does.
        smooth_sec: The least deviation of the Gaussian that smooths the score.
        word_sec: Longer captions describe longer moments, so the deviation is this much for each word of one.
        smooth_share: But it is at most this share of the clip.
        feedback: The weight of a frame's resemblance to the peak's, in deviations of the cosine.
        background: The quantile of a clip's scores above which a peak's height is measured.
        depth: A span holds what lies less than this share of the height below its peak.
        drop: A span crosses a dip that costs at most this share of its area.
        short_sec: A clip this short may show one thing throughout, and so have no background.
        short_height: A peak in it counts as at least this high, in cosines. In longer clips that falls in proportion.
        blank_margin: A frame is blank, and is no part of any span, if it fits a description of that this much better
            than it fits all unrelated ones.
        rarity_weight: A view that fills minutes has many chances to fit by accident. So a rare view gains up to this
            many deviations of the cosine, and a common one loses as much. More smoothing leaves less of that.
        sharpness: Of the kernel density estimate that tells how common a view is.
        stretch_sec: Views are compared within stretches of this length.
        phase_weight: The encoder sees a thing, and not the brief act of taking or leaving it. So the score of such an
            act gains this much of the cosine's rise or fall.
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
        word_sec: float = 0.4,
        smooth_share: float = 0.05,
        feedback: float = 0.6,
        background: float = 0.25,
        depth: float = 0.42,
        drop: float = 0.1,
        short_sec: float = 5.0,
        short_height: float = 0.15,
        blank_margin: float = 0.03,
        rarity_weight: float = 0.6,
        sharpness: float = 20.0,
        stretch_sec: float = 600.0,
        phase_weight: float = 0.5,
        phase_sec: float = 5.0,
        brief_sec: float = 3.2,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if min(max_spans, stride) < 1 or min(fine_step_sec, stretch_sec, smooth_sec) <= 0:
            raise ValueError("ZeroShot's max_spans and stride must be at least 1, and its times above 0")
        if not all(0 <= share <= 1 for share in (background, depth, drop)):
            raise ValueError("ZeroShot's background, depth and drop must be from 0 to 1")
        self.max_spans, self.fine_step_sec, self.stride = max_spans, fine_step_sec, stride
        self.smooth_sec, self.word_sec, self.smooth_share = smooth_sec, word_sec, smooth_share
        self.feedback, self.background, self.depth, self.drop = feedback, background, depth, drop
        self.short_sec, self.short_height, self.blank_margin = short_sec, short_height, blank_margin
        self.rarity_weight, self.sharpness, self.stretch_sec = rarity_weight, sharpness, stretch_sec
        self.phase_weight, self.phase_sec, self.brief_sec = phase_weight, phase_sec, brief_sec

    def is_coarse(self, step_sec: float) -> bool:
        """Whether a closer look would add frames between those at this step."""
        return step_sec >= 1.5 * self.fine_step_sec

    def encode(self, clips: Inputs) -> list[SampledFrames]:
        videos, encoded = as_array(clips["video"]), []
        lengths, steps_sec = clips["video_mask"].sum(1).tolist(), clips["step_sec"].tolist()
        blanks = as_array(clips["is_blank"]) > 0 if "is_blank" in clips else np.zeros(videos.shape[:2], bool)
        for video, blank, length, step_sec in zip(videos, blanks, lengths, steps_sec, strict=True):
            fine = 0 if self.is_coarse(step_sec) else round(self.fine_step_sec / step_sec)
            every = max(1, fine * self.stride)
            frames = video[:length:every]
            between = video[fine:length:every] if fine and self.stride > 1 else None
            rarity, is_blank = self._rarity(frames, step_sec * every), blank[:length:every]
            encoded.append(SampledFrames(frames, inverse_norms(frames), is_blank, rarity, every, between))
        return encoded

    def answer(self, encoded: list[SampledFrames], questions: Inputs, data_samples: Samples) -> list[tuple]:
        rows, count = [], int(questions.get("max_spans", self.max_spans))
        clip_index = questions["clip_index"].tolist()
        for sought, index, sample in zip(Sought.of(questions), clip_index, data_samples, strict=True):
            clip = encoded[index]
            grid = clip.grid(sample.grid)
            curve = self.curve(clip, grid, sought)
            peaks = np.array(list(islice(self._peaks(clip, grid, sought, curve), count))).reshape(-1, 3)
            peaks_sec, starts_sec, ends_sec = grid.to_seconds(peaks).T

            least_sec = grid.step_sec / 2  # a peak at the background's level has no width
            most_sec = max(least_sec, self.brief_sec / 2 if sought.phase else np.inf)
            starts_sec = starts_sec.clip(peaks_sec - most_sec, peaks_sec - least_sec)
            ends_sec = ends_sec.clip(peaks_sec + least_sec, peaks_sec + most_sec)

            timeline = (curve - curve.min()) / max(np.ptp(curve), 1e-12)
            timeline = timeline[:: 2 if clip.every < 1 else 1]  # no finer than the clip's own steps
            rows.append((np.stack([starts_sec, ends_sec], 1), curve[peaks[:, 0].astype(int)], timeline))
        return rows

    def timelines(self, clips: Sequence[tuple[list[SampledFrames], TimeGrid]], questions: Inputs) -> list[np.ndarray]:
        asked = Sought.of(questions)
        return [np.stack([self.curve(clip, clip.grid(grid), one) for one in asked]) for [clip], grid in clips]

    def curve(self, clip: SampledFrames, grid: TimeGrid, sought: Sought) -> np.ndarray:
        """``(T,)``: each frame's score. It is in the cosines' units, so that clips can be compared."""
        cosines, sigma = clip.cosines(sought.embedding), self.sigma(grid, sought)
        brevity = self.smooth_sec / (sigma * grid.step_sec)
        scores = cosines + self.rarity_weight * brevity * cosines.std() * clip.rarity
        if sought.phase:
            reach = max(1, round(self.phase_sec / grid.step_sec))
            scores = scores - sought.phase * self.phase_weight * rises(cosines, reach)
        return smoothed(scores, sigma)

    def sigma(self, grid: TimeGrid, sought: Sought) -> float:
        """The deviation of the smoothing, in rows."""
        caption_sec = min(self.word_sec * sought.caption_words, self.smooth_share * grid.duration_sec)
        return max(self.smooth_sec, caption_sec) / grid.step_sec

    def height(self, curve: np.ndarray, grid: TimeGrid, score: float) -> float:
        """Of a peak with this score, above the clip's background."""
        least = self.short_height * min(1, self.short_sec / grid.duration_sec)
        return max(abs(score - float(np.quantile(curve, self.background))), least)

    def _peaks(
        self, clip: SampledFrames, grid: TimeGrid, sought: Sought, curve: np.ndarray
    ) -> Iterator[tuple[int, float, float]]:
        """Each peak's row, and its span's start and end in rows, the highest first.

        A span that would touch a better one is that span's shoulder, and is left out.
        """
        sigma, weight = self.sigma(grid, sought), self.feedback * clip.cosines(sought.embedding).std()
        taken = np.zeros(len(curve), bool)
        for peak in summits(curve):
            if taken[peak] or clip.is_blank[peak]:
                continue
            fit = curve + weight * smoothed(clip.resemblance(peak, sigma), sigma)
            excess = fit - fit[peak] + self.depth * self.height(fit, grid, fit[peak])
            first, last = extent(excess, peak, ~(taken | clip.is_blank), self.drop)
            is_shoulder = taken[max(first - 1, 0) : last + 2].any()
            taken[first : last + 1] = True
            if not is_shoulder:
                yield peak, crossing(excess, first, first - 1), crossing(excess, last, last + 1)

    def _rarity(self, frames: np.ndarray, step_sec: float) -> np.ndarray:
        parts = []
        for stretch in np.array_split(frames, max(1, round(len(frames) * step_sec / self.stretch_sec))):
            units = unit(stretch)
            density = np.log(np.exp(self.sharpness * (units @ units.T - 1)).sum(1).clip(1))
            parts.append((density.mean() - density).clip(-1, 1))
        return np.concatenate(parts)
