"""X-CLIP (Ni et al., 2022), a CLIP whose frames attend to each other."""

from collections.abc import Sequence

import numpy as np
import torch

from ...registry import ENCODERS
from .files import model_config
from .pretrained import TwoTowerEncoder


@ENCODERS.register_module("xclip")
class XClipEncoder(TwoTowerEncoder):
    """A text is embedded on its own, without the model's prompts that would adapt it to each clip."""

    model_class = "XCLIPModel"
    frame_parts = ("vision_model", "visual_projection", "mit")
    padding = "longest"
    frame_interval_sec = 4 / 30

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.num_frames = (model_config(source).get("vision_config") or {}).get("num_frames", 8)

    def encode_clips(self, clips: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
        pixels = torch.stack([self._pixels(clip) for clip in clips])
        with self._running():
            output = self._frames_model.get_video_features(pixels.to(self._device, self._frames_dtype))
            return output.pooler_output.float().cpu().numpy()

    def encode_tokens(self, texts: Sequence[str]) -> list[np.ndarray]:
        states, lengths, _ = self._run_text(texts)
        return [state[1:length] for state, length in zip(states, lengths, strict=True)]
