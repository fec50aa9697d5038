"""The model without weights."""

from ...errors import InputError
from ...registry import MODELS
from .base import BaseLocalizer, Samples
from .cosine import Frames, untrained_answer, untrained_curve
from .located import Inputs, Located


@MODELS.register_module()
class Untrained(BaseLocalizer):
    """Answers with the peaks, over time, of a question's similarity to the frames. One encoder must have made both."""

    shares_clips, streams = True, ()

    def predict(self, inputs: Inputs, data_samples: Samples) -> list[Located]:
        return self.answer(self.encode(inputs), inputs, data_samples)

    def encode(self, clips: Inputs) -> Frames:
        return Frames.of(clips)

    def answer(self, encoded: Frames, questions: Inputs, data_samples: Samples) -> list[Located]:
        if "embeddings" not in questions:
            raise InputError("there is no untrained score, which needs frames and text from one encoder")
        cosines = encoded.cosines(questions["embeddings"], questions["clip_index"])
        return [
            untrained_answer(untrained_curve(row, sample.grid), sample.grid)
            for row, sample in zip(cosines, data_samples, strict=True)
        ]
