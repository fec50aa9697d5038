"""The one rule that chooses between a model's answer and the untrained one."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ...errors import InputError
from ...structures.data_sample import NLQDataSample
from .cosine import Frames
from .located import Inputs, Located, untrained_answer

_MAX_CHANNELS = 1024  # of the covariance: wider embeddings are judged by their first channels
_MIN_VARIANCE = 1e-3  # a single question has none, and another machine's rounding would make it new
NO_EMBEDDINGS = (
    "the model was trained with each question's embedding, which these text features lack;"
    " run `handtraj extract text` with the encoder that made the video features"
)


class Fallback:
    """A question that is worded unlike all that the model was taught gets the untrained answer. The scene has no say.

    A wording's ``novelty`` is the part of its embedding that a regression on the taught questions leaves unexplained,
    over their variance: 0 for a taught one, and about 1 or more for an unrelated one. Past ``max_wording`` it is new,
    and up to ``known_wording`` it counts as taught. The regression's ridge is ``ridge`` times that variance.

    Of the taught questions only ``moments`` are kept, which a checkpoint stores. There are none where frames and text
    share no space, and then every answer is the model's.
    """

    def __init__(self, *, max_wording: float = 0.8, known_wording: float = 0.3, ridge: float = 1e-3) -> None:
        if not all(isinstance(x, int | float) and x >= 0 for x in (max_wording, known_wording, ridge)) or not ridge:
            raise ValueError("fallback's max_wording and known_wording must be at least 0, and its ridge above 0")
        self.max_wording, self.known_wording, self.ridge = max_wording, known_wording, ridge
        self.moments: dict[str, Tensor] = {}

    def __call__(self, rows: Sequence[Located], inputs: Inputs, samples: Sequence[NLQDataSample]) -> Sequence[Located]:
        """A model's answers, with the untrained one in the place of each that it should not give."""
        if not self.moments or ("embeddings" in inputs and not self.is_new(inputs["embeddings"]).any()):
            return rows
        cosines, is_new = self.judge(inputs)
        return [
            untrained_answer(own, sample.grid) if new else row
            for row, own, new, sample in zip(rows, cosines, is_new.tolist(), samples, strict=True)
        ]

    def judge(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """The untrained score ``(B, T)``, and which queries are to be answered from it. Blank video has none."""
        if "embeddings" not in inputs:
            raise InputError(NO_EMBEDDINGS)
        frames, index = Frames.of(inputs), inputs["clip_index"]
        is_new = self.is_new(inputs["embeddings"]) & (frames.inverse_norms.sum(1) > 0)[index]
        return frames.cosines(inputs["embeddings"], index), is_new

    def is_new(self, embeddings: Tensor) -> Tensor:
        return self.novelty(embeddings) > self.max_wording

    def is_taught(self, embeddings: Tensor) -> Tensor:
        """Whether no part of each wording is new."""
        return self.novelty(embeddings) <= self.known_wording

    def novelty(self, embeddings: Tensor) -> Tensor:
        """``(B,)``, for ``embeddings (B, C)``."""
        if not self.moments:
            return torch.zeros_like(embeddings[:, 0])
        rows = _unit(embeddings.cpu()) - self.moments["mean"]
        with torch.autocast("cpu", enabled=False):
            return ((rows @ self._form) * rows).sum(-1).to(embeddings.device)

    def teach(self, embeddings: Tensor) -> None:
        """Add the distinct questions of a training set to those of the weights that it starts from."""
        rows = _unit(embeddings).double()
        count, mean = torch.tensor(float(len(rows))), rows.mean(0)
        covariance = (rows - mean).T @ (rows - mean) / count
        if self.moments and self.moments["mean"].shape == mean.shape:
            shift, count = self.moments["mean"] - mean, count + self.moments["count"]
            share = min(float(self.moments["count"] / count), 0.5)  # so that a large set cannot drown the new one
            covariance = (1 - share) * (covariance + share * shift.outer(shift)) + share * self.moments["covariance"]
            mean = mean + share * shift
        self.restore(dict(count=count, mean=mean, covariance=covariance))
        # Among thousands, a regression explains a rare wording only in part. It is taught all the same.
        worst = float(self.novelty(embeddings).max())
        self.restore(self.moments | dict(scale=torch.tensor(min(1.0, 0.99 * self.max_wording / max(worst, 1e-9)))))

    def restore(self, moments: Mapping[str, Tensor]) -> None:
        self.moments = {name: value.float() for name, value in moments.items()}
        if moments:
            covariance = self.moments["covariance"].double()
            ridged = covariance + self.ridge * covariance.trace().clamp(min=_MIN_VARIANCE) * torch.eye(len(covariance))
            self._form = (self.moments.get("scale", 1) * self.ridge * torch.linalg.inv(ridged)).float()


def _unit(embeddings: Tensor) -> Tensor:
    return F.normalize(embeddings[:, :_MAX_CHANNELS].float(), dim=-1)
