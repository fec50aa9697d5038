"""GroundNLQ's encoder (Hou et al., 2023): embeddings, text blocks, stem and pyramid."""

from functools import lru_cache, partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...registry import MODELS
from ..layers import ConvStack, GroundBlock, Window, masked, pad_steps, sent


class EmbeddedVideo(NamedTuple):
    """What is known of ``N`` clips before a query is read. There is one masked step more than in the input."""

    embedding: Tensor
    first_update: Tensor
    mask: Tensor


def _sinusoid(length: int, width: int, device: torch.device) -> Tensor:
    rates = 10000 ** (-torch.arange(0, width, 2, dtype=torch.float64) / width)
    angles = torch.arange(length)[:, None] * rates
    return sent((torch.stack([angles.sin(), angles.cos()], -1).flatten(1) * width**-0.5).float(), device)


_kept_sinusoid = lru_cache(maxsize=4)(_sinusoid)


def _positions(steps: int, width: int, device: torch.device) -> Tensor:
    if torch.jit.is_tracing():
        return _sinusoid(steps, width, device)
    return _kept_sinusoid(1 << steps.bit_length(), width, device)[:steps]


@MODELS.register_module()
class GroundNLQBackbone(nn.Module):
    """The paper's Video Encoder and Text Encoder after the frozen features, and the feature pyramid.

    GroundNLQ pads every clip to 2,560 steps, and the last valid step reads its masked neighbour, which a norm has made
    non-zero. One masked step is therefore kept after the last valid one on every level, and that is all the padding.

    Args:
        video_dim: The width of the video features. The commands read it from the data.
        text_dim: Likewise, of the text features.
        width: That of all tokens.
        num_heads: Of each attention.
        text_blocks: The transformer blocks on the question.
        stem_blocks: Those on the video, which also attend to the question.
        pyramid_blocks: Each halves the number of steps.
        window: The steps that local self-attention covers.
        pyramid_reads_text: The pyramid attends to the question too, as in GroundNLQ*.
        drop_path: The rate of stochastic depth.
        init_scale: LayerScale's first value.
    """

    def __init__(
        self,
        *,
        video_dim: int = 2304,
        text_dim: int = 512,
        width: int = 384,
        num_heads: int = 4,
        text_blocks: int = 4,
        stem_blocks: int = 4,
        pyramid_blocks: int = 6,
        window: int = 9,
        pyramid_reads_text: bool = False,
        drop_path: float = 0.1,
        init_scale: float = 1e-4,
    ) -> None:
        super().__init__()
        if stem_blocks < 1:
            raise ValueError("stem_blocks must be at least 1")
        self.width, self.window, self.num_levels = width, window, pyramid_blocks + 1
        self.video_dim, self.text_dim = video_dim, text_dim
        block = partial(GroundBlock, width, num_heads, drop_path=drop_path, init_scale=init_scale)
        self.video_embed = ConvStack(video_dim, width)
        self.text_embed = ConvStack(text_dim, width, kernel=1)
        self.text_blocks = nn.ModuleList(block() for _ in range(text_blocks))
        self.stem_blocks = nn.ModuleList(block(cross=True) for _ in range(stem_blocks))
        self.pyramid_blocks = nn.ModuleList(block(stride=2, cross=pyramid_reads_text) for _ in range(pyramid_blocks))

    def embed_video(self, video: Tensor, mask: Tensor) -> EmbeddedVideo:
        video, mask = pad_steps(masked(video, mask)), pad_steps(mask)
        x = self.video_embed(video, mask) + _positions(mask.shape[1], self.width, video.device) * mask.unsqueeze(-1)
        first: GroundBlock = self.stem_blocks[0]  # type: ignore[assignment]
        return EmbeddedVideo(x, first.attend(x, Window(mask, self.window)), mask)

    def encode_text(self, text: Tensor, mask: Tensor) -> Tensor:
        """``E_t``."""
        x, window = self.text_embed(masked(text, mask), mask).float(), Window(mask, None)
        block: GroundBlock
        for block in self.text_blocks:  # type: ignore[assignment]
            x = block.finish(x, block.attend(x, window, zero_padding=True), mask)
        return x

    def stem(self, clips: EmbeddedVideo, text: tuple[Tensor, Tensor]) -> Tensor:
        """``E_v``, given a clip for each query."""
        first: GroundBlock = self.stem_blocks[0]  # type: ignore[assignment]
        x, window = first.finish(*clips, text), Window(clips.mask, self.window)
        for block in self.stem_blocks[1:]:
            x = block(x, window, text)
        return x

    def pyramid(self, x: Tensor, mask: Tensor, text: tuple[Tensor, Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """ActionFormer's pyramid: the levels and their masks, each half as long as the one before. Level 0 is ``x``."""
        levels, masks = [x], [mask]
        for block in self.pyramid_blocks:
            missing = 1 - x.shape[1] % 2  # at an even length the stride would skip the masked last step
            if torch.jit.is_tracing() or missing:
                x, mask = pad_steps(x, missing), pad_steps(mask, missing)
            mask = mask[:, ::2]
            x = block(x, Window(mask, self.window), text)
            levels.append(x)
            masks.append(mask)
        return levels, masks
