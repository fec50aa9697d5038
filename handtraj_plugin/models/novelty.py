"""An out-of-distribution test for questions, by Mahalanobis distance."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import InputError

_MAX_CHANNELS = 1024  # of the covariance: wider embeddings are judged by their first channels
_MIN_VARIANCE = 1e-3  # a single question has none, and another machine's rounding would make it new

NO_EMBEDDINGS = (
    "the model was trained with each question's embedding, which these text features lack;"
    " run `handtraj extract text` with the encoder that made the video features"
)


class NoveltyTest:
    """Tells how far a question lies from those of training.

    Its novelty is the squared Mahalanobis distance of its embedding, with a ridge. That is the share of the embedding
    that a regression on the training questions leaves unexplained: 0 for one of them, about 1 for an unrelated one.
    Only the training questions' ``statistics`` are kept. There are none where frames and text share no space.

    Args:
        max_wording: Past this novelty a question is out of distribution.
        known_wording: Up to this novelty it counts as one of training.
        ridge: As a share of the training questions' total variance.
    """

    def __init__(self, *, max_wording: float = 0.8, known_wording: float = 0.3, ridge: float = 1e-3) -> None:
        if not all(isinstance(x, int | float) and x >= 0 for x in (max_wording, known_wording, ridge)) or not ridge:
            raise ValueError("fallback's max_wording and known_wording must be at least 0, and its ridge above 0")
        self.max_wording, self.known_wording, self.ridge = max_wording, known_wording, ridge
        self.statistics: dict[str, Tensor] = {}  # on the CPU, wherever the model is

    def __call__(self, embeddings: Tensor) -> Tensor:
        """The novelty ``(B,)`` of ``embeddings (B, C)``."""
        if not self.statistics:
            return torch.zeros_like(embeddings[:, 0])
        centred = _unit(embeddings) - self.statistics["mean"]
        with torch.autocast("cpu", enabled=False):
            return ((centred @ self._precision) * centred).sum(-1).to(embeddings.device)

    def verdicts(self, questions: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """For each question, whether it is out of distribution, and whether it counts as one of training."""
        if "embeddings" not in questions:
            raise InputError(NO_EMBEDDINGS)
        novelty = self(questions["embeddings"])
        return novelty > self.max_wording, novelty <= self.known_wording

    def fit(self, embeddings: Tensor) -> None:
        """Add the distinct questions of a training set to those of the weights that it starts from."""
        rows = _unit(embeddings).double()
        count, mean = torch.tensor(float(len(rows))), rows.mean(0)
        covariance = (rows - mean).T @ (rows - mean) / count
        if (old := self.statistics) and old["mean"].shape == mean.shape:
            shift, count = old["mean"] - mean, count + old["count"]
            share = min(float(old["count"] / count), 0.5)  # so that a large set cannot drown the new one
            covariance = (1 - share) * (covariance + share * shift.outer(shift)) + share * old["covariance"]
            mean = mean + share * shift
        self.restore(dict(count=count, mean=mean, covariance=covariance))

        # Among thousands, a regression explains a rare question only in part. It is one of training all the same.
        worst = max(float(self(embeddings).max()), 1e-9)
        scale = min(1.0, 0.99 * self.max_wording / worst) or 1.0
        self.restore(self.statistics | dict(scale=torch.tensor(scale)))

    def restore(self, statistics: Mapping[str, Tensor]) -> None:
        self.statistics = {name: value.cpu().float() for name, value in statistics.items()}
        if statistics:
            covariance = self.statistics["covariance"].double()
            ridge = self.ridge * covariance.trace().clamp(min=_MIN_VARIANCE)
            inverse = torch.linalg.inv(covariance + ridge * torch.eye(len(covariance)))
            self._precision = (self.statistics.get("scale", 1) * self.ridge * inverse).float()


def are_statistics(stored: Mapping[str, Tensor]) -> bool:
    """Whether a ``NoveltyTest`` can have made them. It may have made none."""
    if not stored:
        return True
    width = stored["mean"].numel() if "mean" in stored else 0
    shapes = {"scale": ()} | {name: tuple(value.shape) for name, value in stored.items()}
    if shapes != dict(count=(), mean=(width,), covariance=(width, width), scale=()):
        return False
    if not all(value.isfinite().all() for value in stored.values()):
        return False
    covariance = stored["covariance"].cpu().double()
    rounding = 1e-4 * covariance.trace().clamp(min=_MIN_VARIANCE) * torch.eye(width)
    return not torch.linalg.cholesky_ex(covariance + rounding).info


def _unit(embeddings: Tensor) -> Tensor:
    return F.normalize(embeddings[:, :_MAX_CHANNELS].cpu().float(), dim=-1)
