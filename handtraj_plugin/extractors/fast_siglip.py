"""SigLIP's image tower with less work: int8 products on x86, and merging of like patches (Bolya et al., 2023)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .int8 import Int8Linear, has_int8

MIN_PATCHES = 196
_MERGED = (24, 0, 0, 24, 0, 0, 30, 0, 24, 0, 20, 0)  # of 196 patches, in each twelfth of the tower
_FRAMES_A_THREAD = 2  # more would not stay in the processor's cache


class FastSiglipTower(nn.Module):
    """Made from a float32 ``vision_model`` of transformers. Takes pixels ``(B, 3, H, W)``, and gives ``(B, C)``."""

    def __init__(self, tower: Any, device: torch.device, dtype: torch.dtype, *, merge: bool) -> None:
        """``dtype`` is for where there is no int8."""
        super().__init__()
        layers, self._is_int8 = tower.encoder.layers, has_int8(device)
        merged = [0] * len(layers)
        for twelfth, count in enumerate(_MERGED if merge else ()):
            merged[twelfth * len(layers) // 12] += count * tower.embeddings.num_patches // MIN_PATCHES
        self.embeddings, self.norm, self.head = tower.embeddings, tower.post_layernorm, tower.head
        self.blocks = nn.ModuleList(_Block(*pair, self._is_int8) for pair in zip(layers, merged, strict=True))
        self._device, self._dtype = device, torch.float32 if self._is_int8 else dtype
        self.to(device, self._dtype)
        # glibc keeps freed blocks up to the largest that it has freed. Without this, each layer faults in new pages.
        torch.empty(31 * 2**20, dtype=torch.uint8)

    def forward(self, pixels: Tensor) -> Tensor:
        batches = pixels.split(_FRAMES_A_THREAD * torch.get_num_threads() if self._is_int8 else len(pixels))
        return torch.cat([self._encode(batch.to(self._device, self._dtype)) for batch in batches])

    def _encode(self, pixels: Tensor) -> Tensor:
        x = self.embeddings(pixels).contiguous()
        sizes = torch.ones_like(x[..., :1])
        for block in self.blocks:
            x, sizes = block(x, sizes)
        head, x = self.head, self.norm(x)
        probe = head.probe.expand(len(x), -1, -1)
        pooled = head.attention(probe, x, x, key_padding_mask=sizes[..., 0].log(), need_weights=False)[0]
        return (pooled + head.mlp(head.layernorm(pooled)))[:, 0]


class _Block(nn.Module):
    def __init__(self, layer: Any, merged: int, is_int8: bool) -> None:
        super().__init__()
        attention, mlp = layer.self_attn, layer.mlp
        self._num_heads, self._merged = attention.num_heads, merged
        self.norm1, self.norm2 = layer.layer_norm1, layer.layer_norm2
        self.qkv = _linear(is_int8, attention.q_proj, attention.k_proj, attention.v_proj)
        self.out, self.activation = _linear(is_int8, attention.out_proj), mlp.activation_fn
        if is_int8 and mlp.config.hidden_act == "gelu_pytorch_tanh":
            self.activation = nn.GELU()  # the same within int8's error, and quicker on a CPU
        self.widen, self.narrow = _linear(is_int8, mlp.fc1), _linear(is_int8, mlp.fc2, spread=True)

    def forward(self, x: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        """``sizes (B, N, 1)`` counts the patches that each token stands for, and so its weight in attention."""
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, self._num_heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, sizes.log().mT[:, None]).transpose(1, 2).flatten(2))
        if self._merged:
            x, sizes = _merge(x, sizes, k.mean(1), self._merged)
        return x + self.narrow(self.activation(self.widen(self.norm2(x)))), sizes


def _linear(is_int8: bool, *layers: nn.Linear, spread: bool = False) -> nn.Module:
    """One layer that gives the outputs of all ``layers`` side by side."""
    weight, bias = (torch.cat([getattr(layer, name).data for layer in layers]) for name in ("weight", "bias"))
    if is_int8:
        return Int8Linear(weight, bias, spread=spread)
    linear = nn.Linear(weight.shape[1], len(weight), device="meta")
    linear.load_state_dict({"weight": weight, "bias": bias}, assign=True)
    return linear


def _merge(x: Tensor, sizes: Tensor, keys: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Average the ``count`` even tokens that are most like an odd one into it."""
    keys = F.normalize(keys.float(), dim=-1)
    likeness, partners = (keys[:, ::2] @ keys[:, 1::2].mT).max(-1)
    order = likeness.argsort(dim=-1, descending=True, stable=True)[..., None]
    sums = torch.cat([x * sizes, sizes], -1)
    even, odd = sums[:, ::2].take_along_dim(order, 1), sums[:, 1::2]
    targets = partners[..., None].take_along_dim(order[:, :count], 1).expand(-1, -1, sums.shape[-1])
    sums = torch.cat([even[:, count:], odd.scatter_add(1, targets, even[:, :count])], 1)
    return sums[..., :-1] / sums[..., -1:], sums[..., -1:]
