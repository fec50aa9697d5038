"""The paper's trajectory encoder (Eq. 1-3)."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import InputError
from ...registry import MODELS
from ..layers import Attention, Linear, TransformerBlock, Window, excluding, head_slopes, masked

_HAND_SHAPE = (42, 4)
_HAND_CENTRE, _HAND_SCALE = (0.5, 0.5, 0.0, 1.0), 4.0  # x, y, z, v
_ENLARGED_RADIUS, _MIN_RADIUS = 0.75, 0.01  # of the frame


@MODELS.register_module()
class TrajectoryEncoder(nn.Module):
    """Turns landmarks ``(N, T, num_landmarks, in_dim)`` and their mask into ``E_h (N, T, out_dim)`` and its mask.

    A step is valid if any of its landmarks is; the others come out as zero. Temporal attention covers ``window`` steps
    with a bias of ``-slope * distance``; None for both makes it global and unbiased. ``presence_only`` is a control
    that discards every value and keeps the mask. With ``leads``, each head's bias is centred that many steps later;
    without them a motion and its reverse look alike.

    Raw hands, ``(42, 4)``, are centred in the picture and scaled. Eq. 1 is affine, so it can express the same tokens;
    but without this they are nearly one constant, and training stalls for many epochs. Other shapes are used as given.
    With ``enlarge`` each hand is also scaled about its own centre to one size, or its place would drown its shape.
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
        leads: Sequence[float] | None = None,
        enlarge: bool = False,
    ) -> None:
        super().__init__()
        self.window, self.presence_only = window, presence_only
        self.settings = dict(num_heads=num_heads, window=window, slopes=slopes, presence_only=presence_only)
        self.register_buffer("slopes", head_slopes(slopes, num_heads), persistent=False)
        self.register_buffer("leads", head_slopes(leads, num_heads, "leads"))
        self.register_buffer("enlarged_radius", torch.tensor(_ENLARGED_RADIUS) if enlarge else None)
        self.register_buffer("centre", torch.tensor(_HAND_CENTRE), persistent=False)
        self.projections = nn.Parameter(torch.randn(num_landmarks, in_dim, width) * in_dim**-0.5)  # W_r
        self.positions = nn.Parameter(torch.randn(num_landmarks, width) * 0.02)  # p
        self.query = nn.Parameter(torch.randn(width) * 0.02)  # q
        self.pool = Attention(width, num_heads)
        self.temporal = TransformerBlock(width, num_heads, hidden)
        self.norm = nn.LayerNorm(width)
        self.proj = Linear(width, out_dim)

    def adapt(self, weights: Mapping[str, Tensor], prefix: str) -> None:
        """Go without the options that a checkpoint was trained without."""
        for name in ("leads", "enlarged_radius"):
            if prefix + name not in weights:
                setattr(self, name, None)

    def forward(self, landmarks: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        if landmarks.shape[2:] != self.projections.shape[:2]:
            expected, given = tuple(self.projections.shape[:2]), tuple(landmarks.shape[2:])
            raise InputError(f"TrajectoryEncoder's num_landmarks and in_dim are {expected}, but a step holds {given}")
        if landmarks.shape[2:] == _HAND_SHAPE:
            landmarks = (self._enlarged(landmarks, mask) - self.centre) * _HAND_SCALE
        seen = mask.any(-1)
        x = self._pool(torch.zeros_like(landmarks) if self.presence_only else landmarks, mask)
        x = self.temporal(x.to(self.query.dtype), Window(seen, self.window, self.slopes, self.leads))
        return masked(self.proj(self.norm(x)), seen), seen  # Eq. 3

    def _enlarged(self, landmarks: Tensor, mask: Tensor) -> Tensor:
        if self.enlarged_radius is None:
            return landmarks
        points, known = masked(landmarks[..., :3], mask).unflatten(2, (2, -1)), mask.unflatten(2, (2, -1))
        count = known.sum(-1).clamp(min=1)[..., None, None]
        middle = points.sum(3, keepdim=True) / count
        shape = masked(points - middle, known)
        radius = (shape.square().sum((3, 4), keepdim=True) / count).sqrt().clamp(min=_MIN_RADIUS)
        return torch.cat([(middle + shape * self.enlarged_radius / radius).flatten(2, 3), landmarks[..., 3:]], -1)

    def _pool(self, landmarks: Tensor, mask: Tensor) -> Tensor:
        """Eq. 1 and 2, without making the tokens: they are linear in the landmarks, and the query is fixed."""
        heads = (self.pool.num_heads, -1)
        raw = F.pad(masked(landmarks, mask), (0, 1), value=1.0)
        basis = torch.cat([self.projections, self.positions[:, None]], 1)  # Eq. 1: token l is raw[l] @ basis[l]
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
