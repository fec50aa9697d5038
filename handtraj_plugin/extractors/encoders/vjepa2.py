"""V-JEPA 2 (Assran et al., 2025), which learnt from video alone and has no text side."""

from collections.abc import Sequence

import numpy as np
import torch

from ...registry import ENCODERS
from .pretrained import TransformersEncoder


@ENCODERS.register_module("vjepa2")
class VJepa2Encoder(TransformersEncoder):
    """A step's features are the mean of the tokens of 16 frames, which span about a second."""

    model_class = "VJEPA2Model"
    frame_parts = ("encoder",)
    num_frames = 16
    frame_interval_sec = 2 / 30

    def encode_clips(self, clips: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
        pixels = torch.stack([self._pixels(clip) for clip in clips])
        with self._running():
            tokens = self._frames_model.get_vision_features(pixels.to(self._device, self._frames_dtype))
            return tokens.float().mean(1).cpu().numpy()
