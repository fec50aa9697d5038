"""What GroundNLQ and match share: a backbone, a head, and perhaps streams that a neck fuses with the video."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import InputError
from ...registry import MODELS, build, parameters_of
from .base import BaseLocalizer, Samples
from .located import Inputs, Located
from .outputs import Outputs, decode


class ComposedLocalizer(BaseLocalizer):
    """Each part is given those of the backbone's sizes that its constructor names.

    Work that does not depend on the question is done once for each clip, in ``encode``.
    """

    shares_clips = True
    #: Of all of a pass's queries together. More at once fall out of a processor's cache.
    steps_per_pass: int
    #: The backbone's attributes that the head is given.
    sizes: tuple[str, ...]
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
        """The whole network in one pass. This is what ``export`` traces."""
        [outputs] = self.passes(self.encode(inputs), inputs, whole=True)
        return outputs

    def forward(self, inputs: Inputs, data_samples: Samples = (), mode: str = "tensor") -> Any:
        return self.outputs(inputs).head if mode == "tensor" else super().forward(inputs, data_samples, mode)

    def predict(self, inputs: Inputs, data_samples: Samples) -> list[Located]:
        return self.answer(self.encode(inputs), inputs, data_samples)

    def answer(self, encoded: Any, questions: Inputs, data_samples: Samples) -> list[Located]:
        return decode(self.head, self.passes(encoded, questions), data_samples)

    def encode_streams(self, inputs: Inputs) -> dict[str, tuple[Tensor, Tensor]]:
        if missing := [name for name in self.stream_encoders if name not in inputs]:
            raise InputError(f"the model reads {missing}, which no transform in the dataset's pipeline adds")
        return {name: one(inputs[name], inputs[f"{name}_mask"]) for name, one in self.stream_encoders.items()}


def all_spans(inputs: Inputs) -> Tensor:
    """``(B, K, 2)``: each query's own answer, and then the others to its question."""
    own = inputs["spans"][:, None]
    return torch.cat([own, inputs["other_spans"]], 1) if "other_spans" in inputs else own


def mean_gates(gates: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """For the log."""
    return {f"gate_{name}": gate.mean() for name, gate in gates.items()}


def _build_part(config: Any, **sizes: Any) -> Any:
    if not isinstance(config, dict):
        return config
    named = parameters_of(MODELS, config)
    return build(MODELS, config, **{name: size for name, size in sizes.items() if name in named})
