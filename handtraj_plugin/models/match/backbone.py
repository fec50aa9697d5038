"""The late-fusion encoder: video and text stay apart until the head multiplies them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...registry import MODELS
from ..layers import PLACES, SMALL_START, Linear, Standardiser, centred_frames, convolve, masked, of_every_rank, places


class ContextBlock(nn.Module):
    """A residual convolution over each step and those ``dilation`` before and after it, within each member."""

    def __init__(self, width: int, dilation: int, dropout: float, members: int = 1) -> None:
        super().__init__()
        self.dilation, self.dropout, self.members = dilation, dropout, members
        self.norm, self.mix = nn.LayerNorm(width), Linear(3 * width // members, width)
        self.mix.weight.data *= SMALL_START

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        taps = self.mix.weight.unflatten(1, (3, -1)).mT
        update = convolve(masked(self.norm(x), mask), taps, self.mix.bias, groups=self.members, dilation=self.dilation)
        return x + F.dropout(F.gelu(update), self.dropout, self.training)


@MODELS.register_module()
class MatchBackbone(nn.Module):
    """Makes a vector of each step and of each question: a unit vector for each member of an ensemble, side by side.

    A frame enters as its direction less the clip's mean, which leaves what changes and not the scene.
    Blank video enters as zero.

    Args:
        video_dim: The width of the video features. The commands read it from the data.
        text_dim: Likewise, of the text features.
        width: That of all members together.
        dilations: One for each temporal convolution.
        place: A step also knows how far through the clip it lies, as tasks have a usual order.
        members: The size of the ensemble. Each is trained to answer alone; their mean errs less than one wide model.
        token_weight: That of a question's mean token, beside 1 for its embedding.
        video_dropout: Of the frames' single values.
        channel_dropout: Of their channels, for a whole batch and each member, since noise in single steps averages out.
        dropout: Of the question, and in the convolutions.
        negatives: The length of the queue of recent training questions, which the head puts to clips that lack them.
    """

    recent: Tensor
    reads_embeddings: Tensor

    def __init__(
        self,
        *,
        video_dim: int = 2304,
        text_dim: int = 512,
        width: int = 384,
        dilations: Sequence[int] = (1, 3, 9, 27),
        place: bool = True,
        members: int = 4,
        token_weight: float = 1.0,
        video_dropout: float = 0.1,
        channel_dropout: float = 0.1,
        dropout: float = 0.2,
        negatives: int = 48,
    ) -> None:
        super().__init__()
        if min(dilations, default=1) < 1:
            raise ValueError("dilations must be at least 1")
        if not all(0 <= share < 1 for share in (video_dropout, channel_dropout, dropout)):
            raise ValueError("a dropout must be at least 0 and under 1")
        if members < 1 or width % members:
            raise ValueError(f"width {width} must be a multiple of members, {members}")
        self.width, self.video_dim, self.text_dim, self.members = width, video_dim, text_dim, members
        self.video_dropout, self.channel_dropout, self.dropout = video_dropout, channel_dropout, dropout
        self.video_embed = Linear(video_dim, width, bias=False)  # a bias would be multiplied by the clip's scale
        self.place_embed = Linear(PLACES, width).zero_() if place else None
        self.blocks = nn.ModuleList(ContextBlock(width, dilation, dropout, members) for dilation in dilations)
        self.text_scale, self.text_embed = Standardiser(2 * text_dim), Linear(2 * text_dim, width)
        for layer in self.video_embed, self.text_embed:
            layer.weight.data *= SMALL_START
        self.register_buffer("recent", torch.zeros(negatives, 2 * text_dim), persistent=False)
        self.register_buffer("reads_embeddings", torch.zeros(()))  # 1 once it has been trained with them
        self.token_weight = token_weight

    def embed_steps(self, video: Tensor, mask: Tensor) -> Tensor:
        """``(N, T, width)``, each step by itself, ready for the neck."""
        frames, scale = centred_frames(video, mask)
        weight = self.video_embed.weight
        if self.training:
            kept = F.dropout(weight.new_ones(self.members, 1, self.video_dim), self.channel_dropout, True)
            weight = (weight.unflatten(0, (self.members, -1)) * kept).flatten(0, 1)
        frames = F.dropout(frames, self.video_dropout, self.training)
        x = convolve(frames, weight[..., None], None) * scale
        return x if self.place_embed is None else x + self.place_embed(places(mask))

    def relate_steps(self, x: Tensor, mask: Tensor) -> Tensor:
        """``(N, T, width)`` vectors that know their neighbours, and zero under the mask."""
        for block in self.blocks:
            x = block(x, mask)
        return masked(self._unit(x), mask)

    def pool_text(self, text: Tensor, mask: Tensor, embeddings: Tensor | None = None) -> Tensor:
        """``(B, 2 * text_dim)``: the mean token, and the last, which in most encoders sums up the sentence.

        ``embeddings`` take the last token's place. Those are of the question put as a description, so labels such as
        "opening the jar" also teach "When did I open the jar?". The mean token, which has a say of ``token_weight``
        beside them, holds every word, such as a "first" or "before" that a description drops.
        """
        if embeddings is not None:
            words = self.token_weight * F.normalize(masked(text, mask).sum(1), dim=-1)
            return F.pad(torch.cat([F.normalize(embeddings, dim=-1), words], 1), (0, self.text_dim - self.video_dim))
        is_last = mask & ~F.pad(mask[:, 1:], (0, 1))
        return torch.cat([(masked(text, among).sum(1) / among.sum(1, keepdim=True)) for among in (mask, is_last)], -1)

    def embed_text(self, pooled: Tensor) -> Tensor:
        is_token = self.reads_embeddings * (torch.arange(2 * self.text_dim, device=pooled.device) >= self.video_dim)
        scaled = self.text_scale(pooled) * (1 + is_token * (self.token_weight - 1))  # standardising undid that weight
        return self._unit(self.text_embed(F.dropout(scaled, self.dropout, self.training)))

    def negatives(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's questions and those before, embedded; and keys that are equal for equal ones, and 0 for none."""
        own, pooled = pooled, torch.cat([pooled, self.recent])
        if self.training:
            queue = torch.cat([*of_every_rank(own, len(self.recent)), self.recent])
            self.recent.copy_(queue[queue.any(1).byte().argsort(descending=True, stable=True)[: len(self.recent)]])
        return self.embed_text(pooled), pooled.sum(1)

    def _unit(self, x: Tensor) -> Tensor:
        x = x.float().reshape(*x.shape[:-1], self.members, self.width // self.members)
        return (x * (x.square().sum(-1, keepdim=True) + 1e-24).rsqrt()).flatten(-2)
