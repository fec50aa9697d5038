"""Frames as a model's input, by its preprocessor_config.json.

transformers' own processors take seconds to import, and those for video need torchvision.
"""

import json
from collections.abc import Sequence

import numpy as np
import torch

from ...errors import require
from .files import PROCESSOR, model_folder

_BICUBIC = 3


class Pixels:
    """Resizes a frame to a ``size`` or its shorter side to one, takes the centre if there is a crop, and normalises."""

    def __init__(self, source: str) -> None:
        folder = model_folder(source, PROCESSOR)
        path = next((path for pattern in PROCESSOR[0] for path in sorted(folder.glob(pattern))), None)
        if path is None:
            raise FileNotFoundError("it has no preprocessor_config.json")
        config = json.loads(path.read_bytes())
        config = config.get("image_processor") or config.get("video_processor") or config  # in a whole processor's
        self._size, self._resample = config["size"], config.get("resample", _BICUBIC)
        self._crop = config.get("crop_size", self._size) if config.get("do_center_crop") else None
        self._scale = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
        is_normalised = config.get("do_normalize", True)
        self._mean = torch.tensor(config.get("image_mean", 0.5) if is_normalised else 0.0)
        self._std = torch.tensor(config.get("image_std", 0.5) if is_normalised else 1.0)

    def __call__(self, frames: Sequence[np.ndarray]) -> torch.Tensor:
        """``(len(frames), 3, H, W)`` float32."""
        images = torch.from_numpy(np.stack([self._resized(frame) for frame in frames]))
        return ((images * self._scale - self._mean) / self._std).permute(0, 3, 1, 2)

    def _resized(self, frame: np.ndarray) -> np.ndarray:
        if isinstance(self._size, int) or "shortest_edge" in self._size:
            side = self._size if isinstance(self._size, int) else self._size["shortest_edge"]
            height, width = (length * side // min(frame.shape[:2]) for length in frame.shape[:2])
        else:
            height, width = self._size["height"], self._size["width"]
        image = np.asarray(require("PIL.Image", "video").fromarray(frame).resize((width, height), self._resample))
        if self._crop is None:
            return image
        rows, columns = (
            (self._crop,) * 2 if isinstance(self._crop, int) else (self._crop["height"], self._crop["width"])
        )
        return image[(height - rows) // 2 :, (width - columns) // 2 :][:rows, :columns]
