"""A direct product of each step with the question, between the neck and the pyramid."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..layers import (
    EXCLUDED,
    SMALL_START,
    Cues,
    LearnedPrior,
    Linear,
    Standardiser,
    coverage,
    full_precision,
    idle_loss,
    masked,
    pad_steps,
    shares,
    standardised,
)

_SCALE = 8.0  # from a cosine to a logit; small enough that the exponentials can be summed as they are


class Salience(NamedTuple):
    """What the losses read, for ``B`` queries."""

    steps: Tensor  # (B, T, C), of length 1
    questions: Tensor  # (B, C), likewise
    logits: Tensor  # (B, T): their product, with the zero-shot prior


class Saliency(nn.Module):
    """Multiplies the steps by the sentence's vector, channel by channel (FiLM), and scores each step by their cosine.

    Cross-attention only adds the text to a step, and finding from few labels that the two must agree takes it too
    long. The score has contrastive losses of its own, and the pyramid reads it, with the zero-shot score if there is
    one. ``start`` is the first share of all this in the steps that go on; at 0 a trained model keeps its answers.
    """

    reads_embeddings: Tensor

    def __init__(self, *, text_dim: int, width: int, prior_width: int, text_dropout: float, start: float) -> None:
        super().__init__()
        self.text_dropout, self.width = text_dropout, width
        self.sentence_scale, self.sentence_embed = Standardiser(text_dim), Linear(text_dim, width)
        self.sentence_embed.weight.data *= SMALL_START
        self.score_embed = nn.Parameter(torch.empty(2, width).uniform_(-1, 1))  # its own score, and the zero-shot one
        self.cosine_weight = nn.Parameter(torch.tensor(0.5))
        self.prior = LearnedPrior(prior_width, 1 + width) if prior_width else None
        self.share = nn.Parameter(torch.tensor(float(start)))
        self.register_buffer("reads_embeddings", torch.zeros(()))  # 1 once it has been trained with them

    def embed_questions(self, sentences: Tensor) -> Tensor:
        """``(B, width)``, from each question's embedding or mean token."""
        with full_precision(sentences):
            if self.training:
                self.sentence_scale.observe(sentences)
            return self.sentence_embed(F.dropout(self.sentence_scale(sentences), self.text_dropout, self.training))

    def forward(
        self, x: Tensor, mask: Tensor, questions: Tensor, cosines: Tensor | None, cues: Cues | None, clip_index: Tensor
    ) -> tuple[Tensor, Salience]:
        """``x (B, T + 1, C)`` has the backbone's masked last step, which ``cosines (B, T)`` and the cues lack."""
        with full_precision(x):
            x = x.float()
            steps, units = F.normalize(x, dim=-1, eps=1e-6), F.normalize(questions, dim=-1, eps=1e-3)
            logits = _SCALE * (steps * units[:, None]).sum(-1)
            modulated = steps * (self.width**0.5 * F.layer_norm(questions, (self.width,)))[:, None]
            modulated = modulated + logits[..., None] / 2 * self.score_embed[0]
            if cosines is not None:
                scores = standardised(pad_steps(cosines), mask)
                modulated = modulated + scores[..., None] * self.score_embed[1]
                logits = logits + self.cosine_weight * scores
                if self.prior is not None and cues is not None:
                    prior = pad_steps(self.prior(cues, cosines, clip_index))
                    modulated, logits = modulated + prior[..., 1:], logits + prior[..., 0]
            return masked(x + self.share * (modulated - x), mask), Salience(steps, units, logits)

    def loss(self, salience: Salience, mask: Tensor, sentences: Tensor, spans: Tensor) -> dict[str, Tensor]:
        """InfoNCE, twice: an answer's steps against the clip's others, and its question against the batch's others."""
        steps, questions, logits = salience
        inside, keys = shares(coverage(spans, mask)[1]), sentences.sum(1)
        with_each = _SCALE * steps @ questions.T  # (B, T, B)
        others = (with_each.exp() * ~torch.isclose(keys[:, None, None], keys)).sum(-1)
        lost = F.softplus(others.clamp(min=1e-9).log() - with_each.diagonal(dim1=0, dim2=2).T)
        ranks = torch.where(mask, logits, EXCLUDED).log_softmax(1)
        return dict(
            loss_saliency=idle_loss(self) - (ranks * inside).sum(1).mean(), loss_negative=(lost * inside).sum(1).mean()
        )
