"""The late-fusion encoder: video and text stay apart until the head multiplies them."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...registry import MODELS
from ..layers import Linear, Standardiser, full_precision, masked, masked_mean

_PLACES = 4  # cosines that tell where in its clip a step lies
_SMALL_START = 0.1  # few labels never train most of a layer's first weights away, and what stays is noise


class ContextBlock(nn.Module):
    """A residual convolution over each step and those ``dilation`` before and after it."""

    def __init__(self, width: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.dilation, self.dropout = dilation, dropout
        self.norm, self.mix = nn.LayerNorm(width), Linear(3 * width, width)
        self.mix.weight.data *= _SMALL_START

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        now, reach = masked(self.norm(x), mask), self.dilation
        padded = F.pad(now, (0, 0, reach, reach))
        update = F.gelu(self.mix(torch.cat([padded[:, : -2 * reach], now, padded[:, 2 * reach :]], -1)))
        return x + F.dropout(update, self.dropout, self.training)


@MODELS.register_module()
class MatchBackbone(nn.Module):
    """Makes a unit vector of each step and of each question.

    A frame enters as its direction less the clip's mean, which leaves what changes and not the scene; blank video
    enters as zero. With ``place`` a step also knows how far through the clip it lies, as tasks have a usual order.
    It keeps the last ``rivals`` questions of training, for the head to put to clips that don't have them.
    """

    late_fusion = True
    recent: Tensor

    def __init__(
        self,
        *,
        video_dim: int = 2304,
        text_dim: int = 512,
        width: int = 384,
        dilations: Sequence[int] = (1, 3, 9, 27),
        place: bool = True,
        video_dropout: float = 0.6,
        dropout: float = 0.2,
        rivals: int = 48,
    ) -> None:
        super().__init__()
        if min(dilations, default=1) < 1:
            raise ValueError("dilations must be at least 1")
        self.width, self.video_dim, self.text_dim = width, video_dim, text_dim
        self.video_dropout, self.dropout = video_dropout, dropout
        self.settings = dict(dilations=dilations)
        self.video_embed = Linear(video_dim, width, bias=False)  # a bias would be multiplied by the clip's scale
        self.place_embed = Linear(_PLACES, width).zero_() if place else None
        self.blocks = nn.ModuleList(ContextBlock(width, dilation, dropout) for dilation in dilations)
        self.text_scale, self.text_embed = Standardiser(2 * text_dim), Linear(2 * text_dim, width)
        for layer in self.video_embed, self.text_embed:
            layer.weight.data *= _SMALL_START
        self.register_buffer("recent", torch.zeros(rivals, 2 * text_dim))

    def embed_steps(self, video: Tensor, mask: Tensor) -> Tensor:
        """``(N, T, width)``, each step by itself, ready for the neck."""
        with full_precision(video):
            frames = F.normalize(masked(video, mask), dim=-1)
            frames = masked(frames - masked_mean(frames, mask)[:, None], mask)
            length = torch.linalg.vector_norm(torch.linalg.vector_norm(frames, dim=2), dim=1)  # one long sum is inexact
            spread = length / (mask.sum(1).clamp(min=1) * frames.shape[2]).sqrt()
            scale = 1 / spread.clamp(min=1e-3)
        x = self.video_embed(F.dropout(frames, self.video_dropout, self.training)) * scale[:, None, None]
        if self.place_embed is None:
            return x
        share = (mask.cumsum(1) - 0.5) / mask.sum(1, keepdim=True).clamp(min=1)
        places = (share[..., None] * math.pi * torch.arange(1, _PLACES + 1, device=x.device)).cos()
        return x + self.place_embed(places)

    def relate_steps(self, x: Tensor, mask: Tensor) -> Tensor:
        """``(N, T, width)`` unit vectors that know their neighbours, and zero under the mask."""
        for block in self.blocks:
            x = block(x, mask)
        return masked(F.normalize(x.float(), dim=-1), mask)

    def pool_text(self, text: Tensor, mask: Tensor, embeddings: Tensor | None = None) -> Tensor:
        """``(B, 2 * text_dim)``: the mean token, and the last, which in most encoders sums up the sentence.

        ``embeddings`` take their place. Those are of the question put as a description, so labels such as "opening the
        jar" also teach "When did I open the jar?".
        """
        if embeddings is not None:
            return F.pad(embeddings, (0, 2 * self.text_dim - self.video_dim))
        is_last = mask & ~F.pad(mask[:, 1:], (0, 1))
        return torch.cat([(masked(text, among).sum(1) / among.sum(1, keepdim=True)) for among in (mask, is_last)], -1)

    def embed_text(self, pooled: Tensor) -> Tensor:
        x = self.text_embed(F.dropout(self.text_scale(pooled), self.dropout, self.training))
        return F.normalize(x.float(), dim=-1)

    def rivals(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's questions and those before, embedded; and keys that are equal for equal ones, and 0 for none."""
        pooled = torch.cat([pooled, self.recent])
        if self.training:
            self.recent.copy_(pooled[: len(self.recent)])
        return self.embed_text(pooled), pooled.sum(1)
