"""A step as it stands within its own clip: its frame, its place, its score, and its share of an answer."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from .linear import full_precision, masked, masked_mean

PLACES = 4  # cosines that tell where in its clip a step lies
LEAST_VARIANCE = 1e-8  # of a score within a clip
_MIN_STEPS = 0.5  # a shorter answer is widened to this, or it would teach nothing


def centred_frames(video: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Each frame's direction less the clip's mean, and ``(N, 1, 1)`` factors that give them a variance of 1.

    That leaves what changes, and not the scene. Blank video gives zero.
    """
    with full_precision(video):
        frames = F.normalize(masked(video, mask), dim=-1)
        frames = frames.addcmul(mask[..., None].to(frames.dtype), masked_mean(frames, mask)[:, None], value=-1)
        length = torch.linalg.vector_norm(torch.linalg.vector_norm(frames, dim=2), dim=1)  # one long sum is inexact
        spread = length / (mask.sum(1).clamp(min=1) * frames.shape[2]).sqrt()
        return frames, 1 / spread.clamp(min=1e-3)[:, None, None]


def places(mask: Tensor) -> Tensor:
    """``(N, T, PLACES)``: how far through its clip each step lies."""
    share = (mask.cumsum(1) - 0.5) / mask.sum(1, keepdim=True).clamp(min=1)
    return (share[..., None] * math.pi * torch.arange(1, PLACES + 1, device=mask.device)).cos()


def centred(values: Tensor, mask: Tensor) -> Tensor:
    """``values (B, T)`` less their mean over the valid steps."""
    return values - masked_mean(values[..., None], mask)


def standardised(values: Tensor, mask: Tensor) -> Tensor:
    """``values (B, T)`` as z-scores over the valid steps, and zero at the others."""
    values = centred(values, mask) * mask
    return values * (masked_mean(values[..., None] ** 2, mask) + LEAST_VARIANCE).rsqrt()


def coverage(spans: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The answers ``(B, K, 2)`` half a step later, NaN made empty; and ``(B, T)``, how much of each step one covers."""
    half = (spans.diff() / 2).clamp(min=_MIN_STEPS / 2)
    answers = (spans.mean(-1, keepdim=True) + 0.5 + torch.cat([-half, half], -1)).nan_to_num()
    steps = torch.arange(mask.shape[1], device=mask.device)
    covered = torch.minimum(steps + 1, answers[..., 1:]) - torch.maximum(steps, answers[..., :1])
    return answers, covered.clamp(min=0).amax(1) * mask


def shares(weights: Tensor) -> Tensor:
    """``weights (B, T)`` scaled to a sum of 1, unless all are zero."""
    return weights / weights.sum(1, keepdim=True).clamp(min=1e-6)
