"""The paper's trajectory encoder (Eq. 1-3)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import InputError
from ...registry import MODELS
from ..layers import (
    Attention,
    JointWindow,
    Linear,
    TransformerBlock,
    Window,
    excluding,
    head_slopes,
    masked,
    masked_mean,
    pad_steps,
)

_HAND_SHAPE = (42, 4)
_HAND_CENTRE, _HAND_SCALE = (0.5, 0.5, 0.0, 1.0), 4.0  # x, y, z, v
_ENLARGED_RADIUS, _MIN_RADIUS = 0.75, 0.01  # of the frame


@MODELS.register_module()
class TrajectoryEncoder(nn.Module):
    """Turns landmarks ``(N, T, num_landmarks, in_dim)`` and their mask into ``E_h (N, T, out_dim)`` and its mask.

    ::

        x[t, l] = W_r[l] r[t, l] + p[l]                 Eq. 1
        s[t]    = CrossAttn(q, x[t])                    Eq. 2, over the landmarks that are detected
        E_h     = Proj(SelfAttn(s))                     Eq. 3, over the steps that have one

    Steps without a landmark come out as zero. Raw hands, ``(42, 4)``, are first centred in the picture and scaled.
    Eq. 1 is affine, so it can express the same tokens; but without this they are nearly one constant, and training
    stalls for many epochs. Other shapes are used as given.

    Args:
        out_dim: The width of the video tokens, to which ``Proj`` lifts.
        num_landmarks: ``L``, the tokens of a step.
        in_dim: The channels of ``r``.
        width: That of the tokens.
        hidden: That of the feed-forward layer in Eq. 3.
        num_heads: Of both attentions.
        window: The steps that Eq. 3 covers. None makes it global.
        slopes: ALiBi's slope for each head: the bias is ``-slope * distance``. None gives no bias.
        presence_only: A control that discards every value and keeps the mask.
        leads: An offset in steps for each head's bias. Without them a motion and its reverse look alike.
        enlarge: Scale each hand about its own centre to one size, or its place would drown its shape.
        attention: For ablations. ``'joint'`` runs Eq. 3 over all landmarks of all steps in the window, and pools
            afterwards. ``'spatial'`` leaves its self-attention out.
        pooling: For ablations. ``'mean'`` replaces Eq. 2.
        shared_projection: For ablations. All landmarks have one ``W_r``.
        landmark_positions: For ablations. Without them there is no ``p``.
        mask_undetected: For ablations. Without it, a missing landmark is a valid one of zeros.
    """

    slopes: Tensor | None
    leads: Tensor | None
    enlarged_radius: Tensor | None
    centre: Tensor

    def __init__(
        self,
        *,
        out_dim: int = 384,
        num_landmarks: int = 42,
        in_dim: int = 4,
        width: int = 96,
        hidden: int = 320,
        num_heads: int = 4,
        window: int | None = 33,
        slopes: Sequence[float] | None = (4, 2, 1, 0.25),
        presence_only: bool = False,
        leads: Sequence[float] | None = (-1, 1, -3, 3),
        enlarge: bool = True,
        attention: str = "factorised",
        pooling: str = "attention",
        shared_projection: bool = False,
        landmark_positions: bool = True,
        mask_undetected: bool = True,
    ) -> None:
        super().__init__()
        if attention not in ("factorised", "joint", "spatial"):
            raise ValueError(f"attention must be 'factorised', 'joint' or 'spatial', not {attention!r}")
        if pooling not in ("attention", "mean"):
            raise ValueError(f"pooling must be 'attention' or 'mean', not {pooling!r}")
        if window is None and not mask_undetected:
            raise ValueError("mask_undetected=False needs a window, or a batch's padding would change the answers")
        self.step_shape, self.attention, self.pooling = (num_landmarks, in_dim), attention, pooling
        self.mask_undetected = mask_undetected
        self.window, self.presence_only = window, presence_only
        self.register_buffer("slopes", head_slopes(slopes, num_heads), persistent=False)
        self.register_buffer("leads", head_slopes(leads and ([*leads] * num_heads)[:num_heads], num_heads))
        self.register_buffer("enlarged_radius", torch.tensor(_ENLARGED_RADIUS) if enlarge else None)
        self.register_buffer("centre", torch.tensor(_HAND_CENTRE), persistent=False)
        count = 1 if shared_projection else num_landmarks
        self.projections = nn.Parameter(torch.randn(count, in_dim, width) * in_dim**-0.5)  # W_r
        self.positions = nn.Parameter(torch.randn(num_landmarks, width) * 0.02) if landmark_positions else None  # p
        if pooling == "attention":
            self.query = nn.Parameter(torch.randn(width) * 0.02)  # q
            self.pool = Attention(width, num_heads)
        if attention != "spatial":
            self.temporal = TransformerBlock(width, num_heads, hidden)
        self.norm = nn.LayerNorm(width)
        self.proj = Linear(width, out_dim)

    def forward(self, landmarks: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        if landmarks.shape[2:] != self.step_shape:
            expected, given = self.step_shape, tuple(landmarks.shape[2:])
            raise InputError(f"TrajectoryEncoder's num_landmarks and in_dim are {expected}, but a step holds {given}")
        if self.step_shape == _HAND_SHAPE:
            landmarks = self._enlarged(landmarks, mask)
        if self.mask_undetected or self.window is None:
            return self._encode(landmarks, mask)
        # A clip's last steps then have the same empty steps in reach, however far its batch is padded.
        padded = pad_steps(masked(landmarks, mask), self.window // 2)
        x, seen = self._encode(padded, torch.ones_like(padded[..., 0], dtype=torch.bool))
        return x[:, : mask.shape[1]], seen[:, : mask.shape[1]]

    def _encode(self, landmarks: Tensor, detected: Tensor) -> tuple[Tensor, Tensor]:
        if self.step_shape == _HAND_SHAPE:
            landmarks = (landmarks - self.centre) * _HAND_SCALE
        if self.presence_only:
            landmarks = torch.zeros_like(landmarks)
        r = F.pad(masked(landmarks, detected), (0, 1), value=1.0)  # the 1 picks p from the basis
        basis, seen = self._basis(), detected.any(-1)
        reach = self.window, self.slopes, self.leads

        if self.attention != "joint" and self.pooling == "attention":
            s = self._embed_and_pool(r, basis, detected)  # Eq. 1 and 2 at once
        else:
            x = torch.einsum("ntlf,lfc->ntlc", r, basis).to(basis.dtype)  # Eq. 1
            if self.attention == "joint":
                x = self.temporal(x, JointWindow(detected, *reach))
            s = self._pool(x, detected)  # Eq. 2

        s = s.to(basis.dtype)
        if self.attention == "factorised":
            s = self.temporal(s, Window(seen, *reach))  # Eq. 3: SelfAttn
        e_h = self.proj(self.norm(s))  # Eq. 3: Proj
        return masked(e_h, seen), seen

    def _basis(self) -> Tensor:
        """``(L, in_dim + 1, C)``: landmark ``l``'s token is its values and a 1, times ``basis[l]``."""
        projections = self.projections.expand(*self.step_shape, -1)
        if self.positions is None:
            return F.pad(projections, (0, 0, 0, 1))
        return torch.cat([projections, self.positions[:, None]], 1)

    def _enlarged(self, landmarks: Tensor, mask: Tensor) -> Tensor:
        if self.enlarged_radius is None:
            return landmarks
        points, known = masked(landmarks[..., :3], mask).unflatten(2, (2, -1)), mask.unflatten(2, (2, -1))
        count = known.sum(-1).clamp(min=1)[..., None, None]
        middle = points.sum(3, keepdim=True) / count
        shape = masked(points - middle, known)
        radius = (shape.square().sum((3, 4), keepdim=True) / count).sqrt().clamp(min=_MIN_RADIUS)
        return torch.cat([(middle + shape * self.enlarged_radius / radius).flatten(2, 3), landmarks[..., 3:]], -1)

    def _pool(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """Eq. 2, or the mean, of ``tokens (N, T, L, C)``."""
        if self.pooling == "mean":
            return masked_mean(tokens.flatten(0, 1), mask.flatten(0, 1)).reshape(tokens[:, :, 0].shape)
        heads = (self.pool.num_heads, -1)
        query = self.pool.query(self.query).view(heads)
        scores = (self.pool.key(tokens).unflatten(-1, heads) * query).sum(-1) * query.shape[-1] ** -0.5
        weights = excluding(scores, mask[..., None]).softmax(2)
        return self.pool.proj((weights[..., None] * self.pool.value(tokens).unflatten(-1, heads)).sum(2).flatten(-2))

    def _embed_and_pool(self, raw: Tensor, basis: Tensor, mask: Tensor) -> Tensor:
        """Eq. 1 and 2, without making the tokens: they are linear in the landmarks, and the query is fixed."""
        heads = (self.pool.num_heads, -1)
        query = self.pool.query(self.query).view(heads)
        keys = (self.pool.key(basis).unflatten(-1, heads) * query).sum(-1) * query.shape[-1] ** -0.5
        scores = torch.einsum("ntlf,lfh->nthl", raw, keys)
        weights = excluding(scores, mask[:, :, None]).softmax(-1)
        values = F.linear(basis, self.pool.value.weight).unflatten(-1, heads)
        if raw.shape[-1] < values.shape[-1]:  # the same sum in either order: take the smaller intermediate
            pooled = torch.einsum("nthlf,lfhd->nthd", weights[..., None] * raw[:, :, None], values)
        else:
            pooled = (weights.mT[..., None] * torch.einsum("ntlf,lfhd->ntlhd", raw, values)).sum(2)
        return self.pool.proj(pooled.flatten(-2) + self.pool.value.bias)  # Eq. 2
