"""What GroundNLQ and match share: a backbone, a head, and perhaps streams that a neck fuses with the video."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import InputError
from ..registry import MODELS, build, parameters_of
from .base import BaseLocalizer, Inputs, Samples, Shape
from .layers import Frames, as_array

_GATE = "gate_"


class Outputs(NamedTuple):
    """The network's raw output for ``B`` queries."""

    head: Any  # Points, Curves, or what a head of one's own gives
    gates: dict[str, Tensor]  # by stream, (B, blocks)


class ComposedLocalizer(BaseLocalizer):
    """Each part is given those of the backbone's sizes that its constructor names.

    Args:
        backbone: The encoder of video and text.
        head: It turns the backbone's output into scored spans.
        stream_encoders: An encoder for each stream, by the name under which the pipeline adds that stream.
        neck: It fuses the streams with the video.
    """

    shares_clips = True
    #: Of all of a pass's queries together. More at once fall out of a processor's cache.
    steps_per_pass: int
    #: The backbone's attributes that the head is given.
    sizes: tuple[str, ...]
    #: The named tuple that its own kind of head gives.
    head_output: Any
    #: The default of the neck's ``refine``.
    neck_refines: bool | None = None

    def __init__(
        self,
        *,
        backbone: dict,
        head: dict,
        stream_encoders: Mapping[str, dict] | None = None,
        neck: dict | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        encoders = {name: config for name, config in (stream_encoders or {}).items() if config is not None}
        if encoders and not neck:
            raise ValueError("stream_encoders need a neck")
        self.backbone, self.streams = build(MODELS, backbone), tuple(encoders)
        sizes = {name: getattr(self.backbone, name) for name in self.sizes}
        self.head = _build_part(head, **sizes)
        self.stream_encoders = nn.ModuleDict({k: _build_part(v, out_dim=sizes["width"]) for k, v in encoders.items()})
        self.neck = _build_part(neck, width=sizes["width"], streams=list(encoders), refine=self.neck_refines)

    def passes(self, encoded: Any, questions: Inputs, *, whole: bool = False) -> Iterable[Outputs]:
        """The rest of the network, for as many queries at a time as is fast, or for the ``whole`` batch at once."""
        raise NotImplementedError

    @property
    def reads_embeddings(self) -> bool:
        """Whether the network itself needs the questions' ``embeddings``."""
        return False

    def outputs(self, inputs: Inputs) -> Outputs:
        """The whole network in one pass."""
        [outputs] = self.passes(self.encode(inputs), inputs, whole=True)
        return outputs

    def forward(self, inputs: Inputs, data_samples: Samples = (), mode: str = "tensor") -> Any:
        return self.outputs(inputs).head if mode == "tensor" else super().forward(inputs, data_samples, mode)

    def answer(self, encoded: Any, questions: Inputs, data_samples: Samples) -> list[tuple]:
        return self._decode(self.passes(encoded, questions), data_samples)

    def encode_streams(self, inputs: Inputs) -> dict[str, tuple[Tensor, Tensor]]:
        if missing := [name for name in self.stream_encoders if name not in inputs]:
            raise InputError(f"the model reads {missing}, which no transform in the dataset's pipeline adds")
        return {name: one(inputs[name], inputs[f"{name}_mask"]) for name, one in self.stream_encoders.items()}

    def graph_inputs(self) -> dict[str, Shape]:
        # A graph ends at the head's output, and would silently lack what a subclass makes of that.
        if not self.encodes_once or type(self).answer is not ComposedLocalizer.answer:
            return super().graph_inputs()
        video_dim, text_dim = self.backbone.video_dim, self.backbone.text_dim
        shapes: dict[str, Shape] = dict(video=(1, "steps", video_dim), text=("queries", "tokens", text_dim))
        for name, encoder in self.stream_encoders.items():
            if not (step_shape := getattr(encoder, "step_shape", None)):
                raise InputError(f"{type(encoder).__name__} needs a step_shape, the shape of one step of its input")
            shapes[name] = 1, "steps", *step_shape
        if self.novelty.statistics or self.reads_embeddings:
            shapes["embeddings"] = "queries", video_dim
        return shapes

    def graph_outputs(self, inputs: Inputs) -> dict[str, Tensor]:
        outputs = self.outputs(inputs)
        if not isinstance(outputs.head, self.head_output):
            raise InputError("only a head that gives what SegmentHead or MatchHead gives can be")
        named = outputs.head._asdict() | {_GATE + name: gate for name, gate in outputs.gates.items()}
        if self.novelty.statistics:
            named["cosines"] = Frames.of(inputs).cosines(inputs["embeddings"], inputs["clip_index"])
            named["untrained"], named["taught"] = self.novelty.verdicts(inputs)
        return named

    def decode_graph(self, outputs: Inputs, data_samples: Samples) -> list[tuple]:
        head = self.head_output(*(outputs[name] for name in self.head_output._fields))
        gates = {name.removeprefix(_GATE): gate for name, gate in outputs.items() if name.startswith(_GATE)}
        return self._decode([Outputs(head, gates)], data_samples)

    def _decode(self, passes: Iterable[Outputs], data_samples: Samples) -> list[tuple]:
        rows: list[tuple] = []
        for outputs in passes:
            for index, (spans, scores, *timeline) in enumerate(self.head.predict(outputs.head)):
                spans_sec = data_samples[len(rows)].grid.to_seconds(as_array(spans))
                gates = {name: np.ravel(gate[index].tolist()).tolist() for name, gate in outputs.gates.items()}
                rows.append((spans_sec, scores, timeline[0] if timeline else None, gates))
        return rows


def all_spans(inputs: Inputs) -> Tensor:
    """``(B, K, 2)``: each query's own answer, and then the others to its question."""
    own = inputs["spans"][:, None]
    return torch.cat([own, inputs["other_spans"]], 1) if "other_spans" in inputs else own


def mean_gates(gates: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """For the log."""
    return {_GATE + name: gate.mean() for name, gate in gates.items()}


def _build_part(config: Any, **sizes: Any) -> Any:
    if not isinstance(config, dict):
        return config
    named = parameters_of(MODELS, config)
    return build(MODELS, config, **{name: size for name, size in sizes.items() if name in named})
