"""The whole model."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from mmengine.model import BaseModel
from torch import Tensor, nn

from ...errors import InputError
from ...registry import MODELS, build
from ...structures.data_sample import NLQDataSample
from .early_fusion import EarlyFusion
from .exemplars import Exemplars
from .fallback import UntrainedFallback
from .late_fusion import LateFusion
from .outputs import Inputs, Outputs, decode

_HALF_TYPES = {False: None, True: torch.bfloat16, "bfloat16": torch.bfloat16, "float16": torch.float16}


@MODELS.register_module()
class NLQLocalizer(BaseModel):
    """GroundNLQ or ``match``, by its backbone and head, and with ``stream_encoders`` and a ``neck`` their hand models.

    ``inputs`` holds ``video (N, T, C)`` for the batch's clips, ``text (B, L, C)`` for its queries, and a tensor for
    each stream, all with a ``<name>_mask``; ``clip_index (B,)``; and ``embeddings (B, C)`` where frames and text share
    a space. The loss needs ``spans (B, 2)`` in steps, and takes ``other_spans (B, K, 2)``; NaN stands for no answer.
    Only answers with ``query_ids (B,)`` become exemplars.

    Work that does not depend on the query is done once for each clip, in ``encode``; with a ``late_fusion`` backbone
    that is nearly all; ``fallback`` has the options of its ``UntrainedFallback``, and ``exemplars`` those of its
    ``Exemplars``, if it is to have any. Widths follow the backbone's.
    With ``amp``, True or ``'float16'``, the network multiplies in 16 bits; weights, losses and spans stay in float32.
    """

    def __init__(
        self,
        *,
        backbone: dict,
        head: dict,
        stream_encoders: Mapping[str, dict] | None = None,
        neck: dict | None = None,
        fallback: dict | None = None,
        exemplars: dict | None = None,
        amp: bool | str = False,
        data_preprocessor: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor or dict(type="handtraj_plugin.NLQDataPreprocessor"))
        encoders = {name: config for name, config in (stream_encoders or {}).items() if config is not None}
        if bool(encoders) != bool(neck):
            raise ValueError("stream_encoders and neck go together")
        if amp not in _HALF_TYPES:
            raise ValueError(f"amp must be False, True, 'bfloat16' or 'float16', not {amp!r}")
        self.amp = amp
        self.backbone = build(MODELS, backbone)
        width, self.late_fusion = self.backbone.width, getattr(self.backbone, "late_fusion", False)
        shape = dict(members=self.backbone.members) if self.late_fusion else dict(num_levels=self.backbone.num_levels)
        self.head = build(MODELS, head, width=width, **shape)
        self.stream_encoders = nn.ModuleDict({k: build(MODELS, v, out_dim=width) for k, v in encoders.items()})
        self.neck = build(MODELS, neck, width=width, streams=list(encoders))
        if self.late_fusion:
            self.fallback = UntrainedFallback(video_dim=self.backbone.video_dim, **(fallback or {}))
            sizes = dict(video_dim=self.backbone.video_dim, text_dim=2 * self.backbone.text_dim)
            self.exemplars = None if exemplars is None else Exemplars(**sizes, **exemplars)

    @property
    def fusion_path(self) -> Any:
        """The ``EarlyFusion`` or ``LateFusion`` that runs the parts."""
        return (LateFusion if self.late_fusion else EarlyFusion)(self)

    def forward(self, inputs: Inputs, data_samples: Sequence[NLQDataSample] = (), mode: str = "tensor") -> Any:
        if mode == "loss":
            return self.loss(inputs)
        if mode == "predict":
            return self.predict(inputs, data_samples)
        return self.outputs(inputs).head

    def outputs(self, inputs: Inputs) -> Outputs:
        """The whole network in one pass. This is what ``export`` traces."""
        return self.fusion_path.outputs(self.encode(inputs), inputs)

    def encode(self, inputs: Inputs) -> Any:
        """What ``predict`` can use again for other queries about these clips. No text is needed."""
        return self.fusion_path.encode(inputs)

    def loss(self, inputs: Inputs) -> dict[str, Tensor]:
        """The losses, and the mean gates for the log."""
        losses, gates = self.fusion_path.loss(self.encode(inputs), inputs)
        return losses | {f"gate_{name}": gate.mean() for name, gate in gates.items()}

    @torch.no_grad()
    def predict(
        self, inputs: Inputs, data_samples: Sequence[NLQDataSample], encoded: Any = None
    ) -> Sequence[NLQDataSample]:
        """Give each sample its ``prediction``. With ``encoded``, ``inputs`` needs neither video nor streams."""
        encoded = self.encode(inputs) if encoded is None else encoded
        return decode(self.head, self.fusion_path.passes(encoded, inputs), data_samples)

    def encode_streams(self, inputs: Inputs) -> dict[str, tuple[Tensor, Tensor]]:
        if missing := [name for name in self.stream_encoders if name not in inputs]:
            raise InputError(f"the model reads {missing}, which no transform in the dataset's pipeline adds")
        return {name: one(inputs[name], inputs[f"{name}_mask"]) for name, one in self.stream_encoders.items()}

    def amp_context(self, like: Tensor) -> AbstractContextManager:
        """Without ``amp`` nothing is set, so that a caller's own autocast holds."""
        return torch.autocast(like.device.type, _HALF_TYPES[self.amp]) if self.amp else nullcontext()
