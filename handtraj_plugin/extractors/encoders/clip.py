"""CLIP (Radford et al., 2021)."""

from collections.abc import Sequence

import numpy as np

from ...registry import ENCODERS
from .pretrained import TwoTowerEncoder


@ENCODERS.register_module("clip")
class ClipEncoder(TwoTowerEncoder):
    """Its tokens follow GroundNLQ's recipe, so those of ViT-B/32 fit GroundNLQ's weights."""

    model_class = "CLIPModel"
    padding = "longest"
    max_tokens = 30

    def encode_tokens(self, texts: Sequence[str]) -> list[np.ndarray]:
        states, lengths, _ = self._run_text([text.strip(".").strip(" ").strip("?").lower() + "?" for text in texts])
        return [state[1 : length - 1][: self.max_tokens] for state, length in zip(states, lengths, strict=True)]
