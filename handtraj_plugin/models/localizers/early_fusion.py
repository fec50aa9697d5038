"""The path through a localizer whose whole network reads the question."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor

from ..backbones.groundnlq import EncodedClips
from ..layers import full_precision, pad_steps
from ..necks.gated_fusion import ProjectedStream
from .outputs import Inputs, Outputs, all_spans

if TYPE_CHECKING:
    from .nlq_localizer import NLQLocalizer

_CPU_STEPS_PER_PASS = 4096  # more than this at once falls out of the processor's cache
_DEVICE_STEPS_PER_PASS = 2**17


class EncodedInputs(NamedTuple):
    """What is known of ``N`` clips before a query is read."""

    clips: EncodedClips
    streams: dict[str, ProjectedStream] | None


class EarlyFusion:
    """Runs ``model``'s parts as GroundNLQ does. It holds nothing of its own."""

    def __init__(self, model: "NLQLocalizer") -> None:
        self.model = model

    def encode(self, inputs: Inputs) -> EncodedInputs:
        model, video = self.model, inputs["video"]
        with model.amp_context(video):
            streams = {name: tuple(map(pad_steps, stream)) for name, stream in model.encode_streams(inputs).items()}
            clips = model.backbone.encode_clips(video, inputs["video_mask"])
            return EncodedInputs(clips, model.neck and model.neck.project(streams))

    def outputs(self, encoded: EncodedInputs, inputs: Inputs) -> Outputs:
        return self._run(encoded, inputs)[0]

    def passes(self, encoded: EncodedInputs, inputs: Inputs) -> Iterator[Outputs]:
        """``outputs``, for as many queries at a time as is fast."""
        mask = encoded.clips.mask
        steps_per_pass = _CPU_STEPS_PER_PASS if mask.is_cpu else _DEVICE_STEPS_PER_PASS
        yield from self._run(encoded, inputs, max(1, steps_per_pass // (mask.shape[1] - 1)))

    def loss(self, encoded: EncodedInputs, inputs: Inputs) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The losses and the gates."""
        spans = all_spans(inputs) if "other_spans" in inputs else inputs["spans"]
        [outputs] = self._run(encoded, inputs, spans=spans)
        with full_precision(spans):
            return self.model.head.loss(outputs.head, spans), outputs.gates

    def _run(
        self, encoded: EncodedInputs, inputs: Inputs, size: int | None = None, spans: Tensor | None = None
    ) -> list[Outputs]:
        """For ``size`` queries at a time, or for all at once, which ``spans`` needs."""
        backbone, neck, outputs = self.model.backbone, self.model.neck, []
        with self.model.amp_context(inputs["text"]):
            texts = backbone.encode_text(inputs["text"], inputs["text_mask"])
            parts = (x.split(size) if size else [x] for x in (inputs["clip_index"], texts, inputs["text_mask"]))
            for index, text, text_mask in zip(*parts, strict=True):
                rows = EncodedClips(*(x.index_select(0, index) for x in encoded.clips))
                x, gates = backbone.stem(rows, (text, text_mask)), {}
                if neck:
                    x, gates = neck.fuse(x, rows.mask, text, text_mask, encoded.streams, index)
                points = self.model.head(*backbone.pyramid(x, rows.mask, (text, text_mask)), spans)
                outputs.append(Outputs(points, gates))
        return outputs
