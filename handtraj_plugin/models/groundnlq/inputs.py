"""The features as a model that starts from scratch needs them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..layers import PLACES, Linear, Standardiser, centred_frames, full_precision, masked, places
from .backbone import EmbeddedVideo


class InputNorm(nn.Module):
    """Centres each clip's frames, standardises the tokens over the training set, and tells each step its place.

    One clip's frames are nearly one vector, and so are an encoder's tokens. Left in, that common part drowns the rest.
    """

    def __init__(
        self, *, text_dim: int, width: int, channel_dropout: float, text_dropout: float, video_dropout: float
    ) -> None:
        super().__init__()
        self.channel_dropout, self.text_dropout, self.video_dropout = channel_dropout, text_dropout, video_dropout
        self.token_scale, self.place_embed = Standardiser(text_dim), Linear(PLACES, width).zero_()

    def frames(self, video: Tensor, mask: Tensor) -> Tensor:
        frames, scale = centred_frames(video, mask)
        return frames * F.dropout(scale.expand(-1, -1, frames.shape[2]), self.channel_dropout, self.training)

    def tokens(self, text: Tensor, mask: Tensor) -> Tensor:
        with full_precision(text):
            if self.training:
                self.token_scale.observe(text, mask)
            return F.dropout(self.token_scale(text), self.text_dropout, self.training)

    def steps(self, video: EmbeddedVideo) -> EmbeddedVideo:
        """Each query's embedded clip. In training some queries lose it, and must answer from all else."""
        embedding, first_update, mask = video
        if self.training:
            is_kept = torch.rand(len(mask), 1, 1, device=mask.device) >= self.video_dropout
            embedding, first_update = embedding * is_kept, first_update * is_kept
        return EmbeddedVideo(embedding + masked(self.place_embed(places(mask)), mask), first_update, mask)
