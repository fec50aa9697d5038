"""SigLIP (Zhai et al., 2023), and SigLIP 2 at a fixed resolution."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...registry import ENCODERS
from ..questions import as_description
from .fast_siglip import MIN_PATCHES, FastSiglipTower
from .files import WEIGHTS, model_config, model_folder, read_weights
from .pretrained import TwoTowerEncoder

# A config.json leaves out what has transformers' default.
_VISION = dict(
    image_size=224,
    patch_size=16,
    num_hidden_layers=12,
    num_attention_heads=12,
    layer_norm_eps=1e-6,
    hidden_act="gelu_pytorch_tanh",
)


@ENCODERS.register_module("siglip")
class SiglipEncoder(TwoTowerEncoder):
    """A text's tokens are its words, and last the state from which SigLIP makes its embedding."""

    model_class = "SiglipModel"
    padding = "max_length"  # it embeds the last position, padding or not

    @cached_property
    def methods(self) -> tuple[str, ...]:
        """Patches are merged only on request, since that costs accuracy.

        A model with few patches is quick as it is, and a subclass's own way with frames is kept.
        """
        patches = (self._vision["image_size"] // self._vision["patch_size"]) ** 2
        is_usual = self._vision["hidden_act"] == _VISION["hidden_act"]
        is_fit = patches >= MIN_PATCHES and is_usual and type(self).encode_frames is SiglipEncoder.encode_frames
        return ("fast", "fastest", "exact") if is_fit else ("exact",)

    def encode_frames_by(self, method: str, frames: Sequence[np.ndarray]) -> np.ndarray:
        if method == "exact":
            return self.encode_frames(frames)
        pixels = self._pixels(frames)
        with self._running():
            return self._tower(method)(pixels).float().cpu().numpy()

    def encode_tokens(self, texts: Sequence[str]) -> list[np.ndarray]:
        states, lengths, _ = self._run_text(texts)
        return [state[[*range(length - 1), -1]] for state, length in zip(states, lengths, strict=True)]

    def encode_questions(self, texts: Sequence[str]) -> tuple[list[np.ndarray], np.ndarray | None]:
        """A question that is its own description goes through the model once."""
        if any(
            getattr(type(self), name) is not getattr(SiglipEncoder, name) for name in ("encode_tokens", "embed_texts")
        ):
            return super().encode_questions(texts)
        descriptions = [as_description(text).lower() for text in texts]
        distinct = list(dict.fromkeys([*map(str.lower, texts), *descriptions]))
        states, lengths, embeddings = self._run_text(distinct)
        rows = [distinct.index(text.lower()) for text in texts]
        tokens = [states[row, [*range(lengths[row] - 1), -1]] for row in rows]
        return tokens, embeddings[[distinct.index(text) for text in descriptions]]

    @cached_property
    def _vision(self) -> dict[str, Any]:
        return _VISION | (model_config(self.source).get("vision_config") or {})

    def _tower(self, method: str) -> FastSiglipTower:
        def load() -> FastSiglipTower:
            weights = read_weights(model_folder(self.source, WEIGHTS), "vision_model.")
            return FastSiglipTower(weights, self._vision, self._device, self._frames_dtype, merge=method == "fastest")

        return self._once(method, load, to_device=True)
