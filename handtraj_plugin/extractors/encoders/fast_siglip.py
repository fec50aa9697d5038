"""SigLIP's image tower with less work: int8 products on x86, and merging of like patches (Bolya et al., 2023)."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .int8 import Int8Linear, has_int8

MIN_PATCHES = 196
_MERGED = (24, 0, 0, 24, 0, 0, 30, 0, 24, 0, 20, 0)  # of 196 patches, in each twelfth of the tower


class FastSiglipTower(nn.Module):
    """Takes pixels ``(B, 3, H, W)``, and gives ``(B, C)``. It needs only torch, and so starts seconds sooner."""

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        config: Mapping[str, Any],
        device: torch.device,
        dtype: torch.dtype,
        *,
        merge: bool,
    ) -> None:
        """``weights`` and ``config`` are of transformers' ``vision_model``. Int8 takes the place of ``dtype``."""
        super().__init__()
        layers, depth = _Layers(weights, config, has_int8(device)), config["num_hidden_layers"]
        self._patch, self._device, self._dtype = (
            config["patch_size"],
            device,
            torch.float32 if layers.is_int8 else dtype,
        )
        self.embed = _linear(*layers.weights("embeddings.patch_embedding"))
        self.positions = nn.Buffer(layers["embeddings.position_embedding.weight"].clone())
        merged = [0] * depth
        for twelfth, count in enumerate(_MERGED if merge else ()):
            merged[twelfth * depth // 12] += count * len(self.positions) // MIN_PATCHES
        self.blocks = nn.ModuleList(_Block(layers, f"encoder.layers.{i}", merged[i]) for i in range(depth))
        self.norm, self.pool = layers.norm("post_layernorm"), _Pool(layers)
        self.to(self._dtype)  # and the caller moves it to ``device``
        # glibc keeps freed blocks up to the largest that it has freed. Without this, each layer faults in new pages.
        torch.empty(31 * 2**20, dtype=torch.uint8)

    def forward(self, pixels: Tensor) -> Tensor:
        size = self._patch
        patches = pixels.to(self._device, self._dtype).unfold(2, size, size).unfold(3, size, size)
        x, sizes = self.embed(patches.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)) + self.positions, None
        for block in self.blocks:
            x, sizes = block(x, sizes)
        return self.pool(self.norm(x), sizes)


class _Layers:
    """Makes layers from their weights' names."""

    def __init__(self, weights: Mapping[str, Tensor], config: Mapping[str, Any], is_int8: bool) -> None:
        self._weights, self._eps = weights, config["layer_norm_eps"]
        self.num_heads, self.is_int8 = config["num_attention_heads"], is_int8

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._weights:
            raise ValueError(f"its weights lack vision_model.{name}")
        return self._weights[name]

    def weights(self, name: str) -> tuple[Tensor, Tensor]:
        return self[f"{name}.weight"], self[f"{name}.bias"]

    def norm(self, name: str) -> nn.Module:
        weight, bias = self.weights(name)
        return _holding(nn.LayerNorm(len(weight), self._eps, device="meta"), weight, bias)

    def product(self, *names: str, spread: bool = False) -> nn.Module:
        """One layer that gives the outputs of all that are named side by side."""
        weight, bias = (
            torch.cat(parts) if names[1:] else parts[0] for parts in zip(*map(self.weights, names), strict=True)
        )
        return Int8Linear(weight, bias, spread=spread) if self.is_int8 else _linear(weight, bias)


class _Block(nn.Module):
    def __init__(self, layers: _Layers, name: str, merged: int) -> None:
        super().__init__()
        self._num_heads, self._merged = layers.num_heads, merged
        self.norm1, self.norm2 = layers.norm(f"{name}.layer_norm1"), layers.norm(f"{name}.layer_norm2")
        self.qkv = layers.product(*(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        self.out = layers.product(f"{name}.self_attn.out_proj")
        self.widen, self.narrow = layers.product(f"{name}.mlp.fc1"), layers.product(f"{name}.mlp.fc2", spread=True)
        self.activation = nn.GELU("none" if layers.is_int8 else "tanh")  # the same within int8's error, and quicker

    def forward(self, x: Tensor, sizes: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """``sizes (B, N, 1)`` counts the patches that each token stands for, and so its weight in attention."""
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, self._num_heads, -1)).permute(2, 0, 3, 1, 4)
        bias = None if sizes is None else sizes.log().mT[:, None]
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, bias).transpose(1, 2).flatten(2))
        if self._merged:
            x, sizes = _merge(x, torch.ones_like(x[..., :1]) if sizes is None else sizes, k.mean(1), self._merged)
        return x + self.narrow(self.activation(self.widen(self.norm2(x)))), sizes


class _Pool(nn.Module):
    """Attention from one fixed query. It is folded into the keys' weights, and values are projected after pooling."""

    def __init__(self, layers: _Layers) -> None:
        super().__init__()
        weights, biases = (layers[f"head.attention.in_proj_{part}"].chunk(3) for part in ("weight", "bias"))
        query = F.linear(layers["head.probe"], weights[0], biases[0]).view(layers.num_heads, 1, -1)
        keys, values = (weight.unflatten(0, (layers.num_heads, -1)) for weight in weights[1:])
        self.queries = nn.Buffer((query @ keys)[:, 0] * query.shape[-1] ** -0.5)  # the keys' bias changes no softmax
        self.values, self.bias = nn.Buffer(values.clone()), nn.Buffer(biases[2].clone())
        self.out = _linear(*layers.weights("head.attention.out_proj"))
        widen, narrow = (_linear(*layers.weights(f"head.mlp.fc{number}")) for number in (1, 2))
        self.mlp = nn.Sequential(layers.norm("head.layernorm"), widen, nn.GELU("tanh"), narrow)

    def forward(self, x: Tensor, sizes: Tensor | None) -> Tensor:
        logits = x @ self.queries.T + (0 if sizes is None else sizes.log())
        pooled = self.out(torch.einsum("bhc,hdc->bhd", logits.softmax(1).mT @ x, self.values).flatten(1) + self.bias)
        return pooled + self.mlp(pooled)


def _linear(weight: Tensor, bias: Tensor) -> nn.Module:
    return _holding(nn.Linear(weight[0].numel(), len(weight), device="meta"), weight.flatten(1), bias)


def _holding(layer: nn.Module, weight: Tensor, bias: Tensor) -> nn.Module:
    layer.load_state_dict({"weight": weight.clone(), "bias": bias.clone()}, assign=True)  # so that the file can close
    return layer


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
