"""The whole model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.model import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import InputError
from ...registry import MODELS, build
from ...structures.data_sample import NLQDataSample
from ...structures.peaks import smoothed
from ..backbones.groundnlq import EncodedClips
from ..layers import full_precision, pad_steps
from ..necks.gated_fusion import ProjectedStream
from . import late_fusion
from .exemplars import Exemplars
from .late_fusion import EncodedQueries, EncodedSteps, UntrainedFallback
from .outputs import Outputs, decode

_CPU_STEPS_PER_PASS = 4096  # more than this at once falls out of the processor's cache
_DEVICE_STEPS_PER_PASS = 2**17
_LATE_STEPS_PER_PASS = 2**18  # of all of a pass's queries together: each step has ten candidate spans
_HALF_TYPES = {False: None, True: torch.bfloat16, "bfloat16": torch.bfloat16, "float16": torch.float16}

Inputs = Mapping[str, Tensor]


class EncodedInputs(NamedTuple):
    """What an early-fusion model knows of ``N`` clips before a query is read."""

    clips: EncodedClips
    streams: dict[str, ProjectedStream] | None


@MODELS.register_module()
class NLQLocalizer(BaseModel):
    """GroundNLQ or ``match``, by its backbone and head, and with ``stream_encoders`` and a ``neck`` their hand models.

    ``inputs`` holds ``video (N, T, C)`` for the batch's clips, ``text (B, L, C)`` for its queries, and a tensor for
    each stream, all with a ``<name>_mask``; ``clip_index (B,)``; and ``embeddings (B, C)`` where frames and text share
    a space. The loss needs ``spans (B, 2)`` in steps, and takes ``other_spans (B, K, 2)``; NaN stands for no answer.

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

    def forward(self, inputs: Inputs, data_samples: Sequence[NLQDataSample] = (), mode: str = "tensor") -> Any:
        if mode == "loss":  # users' early-fusion subclasses override the released ``loss(inputs)``
            return self.loss(inputs, data_samples) if self.late_fusion else self.loss(inputs)
        if mode == "predict":
            return self.predict(inputs, data_samples)
        return self.outputs(inputs).head

    def outputs(self, inputs: Inputs) -> Outputs:
        """The whole network in one pass. This is what ``export`` traces."""
        if self.late_fusion:
            return self._late_outputs(self.encode(inputs), self.encode_queries(inputs), inputs["clip_index"])
        return self._early_outputs(self.encode(inputs), inputs)[0]

    def encode(self, inputs: Inputs) -> Any:
        """What ``predict`` can use again for other queries about these clips. No text is needed."""
        if missing := [name for name in self.stream_encoders if name not in inputs]:
            raise InputError(f"the model reads {missing}, which no transform in the dataset's pipeline adds")
        video, mask = inputs["video"], inputs["video_mask"]
        with self._precision(video):
            streams = {name: one(inputs[name], inputs[f"{name}_mask"]) for name, one in self.stream_encoders.items()}
            if not self.late_fusion:
                streams = {name: tuple(map(pad_steps, stream)) for name, stream in streams.items()}
                return EncodedInputs(self.backbone.encode_clips(video, mask), self.neck and self.neck.project(streams))
            x, gates = self.backbone.embed_steps(video, mask), {}
            if self.neck:
                x, gates = self.neck(x, mask, None, None, streams)
            steps = self.backbone.relate_steps(x, mask)
        with full_precision(video):
            scales = late_fusion.inverse_norms(video, mask)
            if self.training:
                return EncodedSteps(steps, mask, gates, video, scales, video.new_zeros(len(video)))
            resemblances = self.exemplars.compare(video, mask, scales) if self.exemplars else None
            return EncodedSteps(
                steps, mask, gates, video, scales, self.fallback.scene_novelty(video, mask), resemblances
            )

    def encode_queries(self, inputs: Inputs) -> EncodedQueries:
        """For late fusion: what ``curve`` can use again for any clip. No video is needed."""
        with full_precision(inputs["text"]):
            embeddings = novelty = None
            # Weights that were trained without embeddings would take every wording for unknown.
            if "embeddings" in inputs and (
                self.training or self.fallback.wording.count > 0 or self.backbone.text_scale.count == 0
            ):
                embeddings = F.normalize(inputs["embeddings"], dim=-1)
                novelty = None if self.training else self.fallback.wording(embeddings)
            pooled = self.backbone.pool_text(inputs["text"], inputs["text_mask"], embeddings)
            if self.training:
                self.backbone.text_scale.observe(pooled)
            return EncodedQueries(self.backbone.embed_text(pooled), pooled, embeddings, novelty)

    def loss(self, inputs: Inputs, data_samples: Sequence[NLQDataSample] = ()) -> dict[str, Tensor]:
        """The losses, and the mean gates for the log. Only answers with ``data_samples`` become exemplars."""
        spans, encoded = inputs["spans"], self.encode(inputs)
        if self.late_fusion or "other_spans" in inputs:
            spans = torch.cat([spans[:, None], inputs.get("other_spans", spans[:, None][:, :0])], 1)
        if self.late_fusion:
            queries, gates = self.encode_queries(inputs), encoded.gates
            output = self._curves(encoded, queries, inputs["clip_index"])[0]
        else:
            output, gates, *_ = self._early_outputs(encoded, inputs, spans=spans)[0]
        with full_precision(spans):
            losses = self.head.loss(output, spans)
            if self.late_fusion:
                rivals = self.backbone.rivals(queries.pooled)
                losses |= self.head.rival_loss(encoded.steps, *rivals, inputs["clip_index"], output, spans)
                if self.training:
                    self.fallback.observe(inputs)
                if self.training and self.exemplars and data_samples:
                    answers = inputs["clip_index"], spans[:, 0], queries.pooled, [x.query.uid for x in data_samples]
                    self.exemplars.observe(encoded.frames, encoded.mask, *answers)
        return losses | {f"gate_{name}": gate.mean() for name, gate in gates.items()}

    @torch.no_grad()
    def predict(
        self, inputs: Inputs, data_samples: Sequence[NLQDataSample], encoded: Any = None
    ) -> Sequence[NLQDataSample]:
        """Give each sample its ``prediction``. With ``encoded``, ``inputs`` needs neither video nor streams."""
        encoded = self.encode(inputs) if encoded is None else encoded
        return decode(self.head, self._in_passes(encoded, inputs), data_samples)

    @torch.no_grad()
    def curve(self, clip: EncodedSteps, queries: EncodedQueries, step_sec: float) -> np.ndarray:
        """For late fusion and one clip, ``(B, T)`` at little cost: its peak is near the best span's score."""
        index = torch.zeros(len(queries.vectors), dtype=torch.long, device=clip.steps.device)
        cosines, steps = late_fusion.cosines(clip, queries, index), int(clip.mask.sum())
        curve = (
            self.head.step_logits(clip.steps[0], clip.mask, queries.vectors, cosines)[:, :steps].sigmoid().cpu().numpy()
        )
        for row in self.fallback.is_unknown(clip, queries, index).nonzero()[:, 0].tolist():
            assert cosines is not None
            curve[row] = smoothed(cosines[row, :steps].cpu().numpy(), step_sec)
        return curve

    def _precision(self, like: Tensor) -> AbstractContextManager:
        """Without ``amp`` nothing is set, so that a caller's own autocast holds."""
        return torch.autocast(like.device.type, _HALF_TYPES[self.amp]) if self.amp else nullcontext()

    def _curves(self, clips: EncodedSteps, queries: EncodedQueries, index: Tensor) -> tuple[Any, Tensor | None]:
        with full_precision(index):
            cosines, lean, recalled = late_fusion.cosines(clips, queries, index), self.fallback.lean(queries), None
            if self.exemplars and clips.resemblances:
                recalled = self.exemplars(clips.resemblances, queries.pooled, index)
            return self.head(clips.steps, clips.mask, queries.vectors, index, cosines, lean, recalled), cosines

    def _late_outputs(self, clips: EncodedSteps, queries: EncodedQueries, index: Tensor) -> Outputs:
        curves, cosines = self._curves(clips, queries, index)
        gates = {name: gate[index] for name, gate in clips.gates.items()}
        untrained = None if cosines is None else self.fallback.is_unknown(clips, queries, index)
        return Outputs(curves, gates, cosines, untrained)

    def _in_passes(self, encoded: Any, inputs: Inputs) -> Iterator[Outputs]:
        """``outputs``, for as many queries at a time as is fast."""
        if self.late_fusion:
            self.fallback.require(inputs.get("embeddings"))
            queries, size = self.encode_queries(inputs), max(1, _LATE_STEPS_PER_PASS // encoded.mask.shape[1])
            for start in range(0, len(queries.vectors), size):
                some: list[Any] = [None if x is None else x[start : start + size] for x in queries]
                yield self._late_outputs(encoded, EncodedQueries(*some), inputs["clip_index"][start : start + size])
        else:
            mask = encoded.clips.mask
            steps_per_pass = _CPU_STEPS_PER_PASS if mask.is_cpu else _DEVICE_STEPS_PER_PASS
            yield from self._early_outputs(encoded, inputs, max(1, steps_per_pass // (mask.shape[1] - 1)))

    def _early_outputs(
        self, encoded: EncodedInputs, inputs: Inputs, size: int | None = None, spans: Tensor | None = None
    ) -> list[Outputs]:
        """For ``size`` queries at a time, or for all at once, which ``spans`` needs."""
        outputs = []
        with self._precision(inputs["text"]):
            texts = self.backbone.encode_text(inputs["text"], inputs["text_mask"])
            parts = (x.split(size) if size else [x] for x in (inputs["clip_index"], texts, inputs["text_mask"]))
            for index, text, text_mask in zip(*parts, strict=True):
                rows = EncodedClips(*(x.index_select(0, index) for x in encoded.clips))
                x, gates = self.backbone.stem(rows, (text, text_mask)), {}
                if self.neck:
                    x, gates = self.neck.fuse(x, rows.mask, text, text_mask, encoded.streams, index)
                points = self.head(*self.backbone.pyramid(x, rows.mask, (text, text_mask)), spans)
                outputs.append(Outputs(points, gates))
        return outputs
