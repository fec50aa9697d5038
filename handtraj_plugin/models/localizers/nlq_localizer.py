"""The whole model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from mmengine.model import BaseModel
from torch import Tensor, nn

from ...errors import InputError
from ...registry import MODELS, build
from ...structures import Prediction
from ...structures.data_sample import NLQDataSample
from ..backbones.groundnlq import EncodedClips
from ..heads.points import Points
from ..layers import pad_steps

_CPU_STEPS_PER_PASS = 4096  # more than this at once falls out of the processor's cache
_DEVICE_STEPS_PER_PASS = 2**17


@MODELS.register_module()
class NLQLocalizer(BaseModel):
    """GroundNLQ, and with ``stream_encoders`` and a ``neck`` the paper's model. Widths follow the backbone's.

    ``inputs`` holds ``video (N, T, C)`` for the batch's clips, ``text (B, L, C)`` for its queries, and a tensor for
    each stream, all with a ``<name>_mask``; ``clip_index (B,)``; and for the loss ``spans (B, 2)`` in steps. Work that
    does not depend on the query is done once for each clip. With ``amp`` the network multiplies in bfloat16, while
    weights, losses and spans stay in float32.
    """

    def __init__(
        self,
        *,
        backbone: dict,
        head: dict,
        stream_encoders: Mapping[str, dict] | None = None,
        neck: dict | None = None,
        amp: bool = False,
        data_preprocessor: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor or dict(type="mmengine.BaseDataPreprocessor", non_blocking=True))
        encoders = {name: config for name, config in (stream_encoders or {}).items() if config is not None}
        if bool(encoders) != bool(neck):
            raise ValueError("stream_encoders and neck go together")
        self.amp = amp
        self.backbone = build(MODELS, backbone)
        width = self.backbone.width
        self.head = build(MODELS, head, width=width, num_levels=self.backbone.num_levels)
        self.stream_encoders = nn.ModuleDict({k: build(MODELS, v, out_dim=width) for k, v in encoders.items()})
        self.neck = build(MODELS, neck, width=width, streams=list(encoders))

    def forward(
        self, inputs: Mapping[str, Tensor], data_samples: Sequence[NLQDataSample] = (), mode: str = "tensor"
    ) -> Any:
        if mode == "loss":
            return self.loss(inputs)
        if mode == "predict":
            return self.predict(inputs, data_samples)
        return self._passes(inputs, len(inputs["text"]))[0][0]

    def loss(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The losses, and the mean gates for the log."""
        points, gates = self._passes(inputs, len(inputs["text"]), inputs["spans"])[0]
        return self.head.loss(points, inputs["spans"]) | {f"gate_{name}": gate.mean() for name, gate in gates.items()}

    @torch.no_grad()
    def predict(self, inputs: Mapping[str, Tensor], data_samples: Sequence[NLQDataSample]) -> Sequence[NLQDataSample]:
        """Give each sample its ``prediction``."""
        video, samples = inputs["video"], iter(data_samples)
        steps_per_pass = _CPU_STEPS_PER_PASS if video.is_cpu else _DEVICE_STEPS_PER_PASS
        for points, gates in self._passes(inputs, max(1, steps_per_pass // video.shape[1])):
            for row, (spans, scores, timeline) in enumerate(self.head.predict(points)):
                sample = next(samples)
                query, grid = sample.query, sample.grid
                sample.prediction = Prediction(
                    clip_uid=query.clip_uid,
                    annotation_uid=query.annotation_uid,
                    query_idx=query.query_idx,
                    spans_sec=np.clip(grid.to_seconds(spans), 0, query.duration_sec or grid.duration_sec),
                    scores=scores,
                    timeline=timeline,
                    gates={name: gate[row].tolist() for name, gate in gates.items()},
                )
        return data_samples

    def _passes(
        self, inputs: Mapping[str, Tensor], size: int, spans: Tensor | None = None
    ) -> list[tuple[Points, dict[str, Tensor]]]:
        """The head's output and the gates, for ``size`` queries at a time. ``spans`` is for one pass of all."""
        if missing := [name for name in self.stream_encoders if name not in inputs]:
            raise InputError(f"the model reads {missing}, which no transform in the dataset's pipeline adds")
        with torch.autocast(inputs["video"].device.type, torch.bfloat16, enabled=self.amp):
            clips = self.backbone.encode_clips(inputs["video"], inputs["video_mask"])
            texts = self.backbone.encode_text(inputs["text"], inputs["text_mask"])
            streams = {
                name: tuple(map(pad_steps, encoder(inputs[name], inputs[f"{name}_mask"])))
                for name, encoder in self.stream_encoders.items()
            }
            projected = self.neck.project(streams) if self.neck else None
            outputs = []
            for index, text, text_mask in zip(
                inputs["clip_index"].split(size), texts.split(size), inputs["text_mask"].split(size), strict=True
            ):
                rows = EncodedClips(*(x.index_select(0, index) for x in clips))
                x, gates = self.backbone.stem(rows, (text, text_mask)), {}
                if self.neck:
                    x, gates = self.neck.fuse(x, rows.mask, text, text_mask, projected, index)
                outputs.append((self.head(*self.backbone.pyramid(x, rows.mask, (text, text_mask)), spans), gates))
        return outputs
