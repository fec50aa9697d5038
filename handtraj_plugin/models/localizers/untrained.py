"""The model without weights."""

from typing import Any

from ...errors import InputError
from ...registry import MODELS
from ...structures.untrained_score import UntrainedScore
from .base import BaseLocalizer, Samples
from .cosine import Frames
from .located import Inputs, Located, as_array, untrained_answer


@MODELS.register_module()
class Untrained(BaseLocalizer):
    """Answers with the peaks, over time, of a question's similarity to the frames. One encoder must have made both.

    ``score`` has the options of ``UntrainedScore``. ``ask`` and ``test`` add what takes the words or the video.
    """

    shares_clips, streams = True, ()

    def __init__(self, *, score: dict | None = None, max_spans: int = 5, **options: Any) -> None:
        super().__init__(**options)
        self.score, self.max_spans = UntrainedScore(**(score or {})), max_spans

    def predict(self, inputs: Inputs, data_samples: Samples) -> list[Located]:
        return self.answer(self.encode(inputs), inputs, data_samples)

    def encode(self, clips: Inputs) -> Frames:
        return Frames.of(clips)

    def answer(self, encoded: Frames, questions: Inputs, data_samples: Samples) -> list[Located]:
        if "embeddings" not in questions:
            raise InputError("there is no untrained score, which needs frames and text from one encoder")
        cosines = encoded.cosines(questions["embeddings"], questions["clip_index"])
        located = []
        for row, clip, sample in zip(cosines, questions["clip_index"], data_samples, strict=True):
            rarity = self.score.rarity(as_array(encoded.video[clip, : sample.grid.num_steps]), sample.grid.step_sec)
            located.append(untrained_answer(row, sample.grid, self.score, rarity=rarity, count=self.max_spans))
        return located
