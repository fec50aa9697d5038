"""GroundNLQ and the paper's model: the whole network reads each question."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor

from ...registry import MODELS
from ..backbones.groundnlq import EncodedClips
from ..layers import full_precision, pad_steps
from .base import Samples, has_shortcut
from .composed import ComposedLocalizer, all_spans, mean_gates
from .located import Inputs
from .outputs import Outputs

_DEVICE_STEPS_PER_PASS = 2**17


class Encoded(NamedTuple):
    """What is known of ``N`` clips before a question is read."""

    clips: EncodedClips
    streams: dict[str, Any]  # features and masks, or what the neck's ``project`` makes of them


class _Pyramid(NamedTuple):
    levels: list[Tensor]
    masks: list[Tensor]
    gates: dict[str, Tensor]


@MODELS.register_module()
class GroundNLQ(ComposedLocalizer):
    """Stem, neck, pyramid and head. With ``stream_encoders`` and a ``neck`` this is the paper's model.

    A neck needs only ``GatedTrajectoryFusion``'s ``forward``, and a head only ``SegmentHead``'s ``forward``, ``loss``
    and ``predict``. Their ``project`` with ``fuse``, and ``sparse_loss``, are faster ways that are taken if offered.
    """

    steps_per_pass, sizes = 4096, ("width", "num_levels")
    neck_refines = True  # Eq. 6 stays, whether or not the neck reads the text

    def encode(self, clips: Inputs) -> Encoded:
        with self.amp_context(clips["video"]):
            streams = {name: tuple(map(pad_steps, stream)) for name, stream in self.encode_streams(clips).items()}
            encoded = self.backbone.encode_clips(clips["video"], clips["video_mask"])
            return Encoded(encoded, self.neck.project(streams) if self._neck_projects else streams)

    def passes(self, encoded: Encoded, questions: Inputs, *, whole: bool = False) -> Iterator[Outputs]:
        mask = encoded.clips.mask
        steps = self.steps_per_pass if mask.is_cpu else _DEVICE_STEPS_PER_PASS
        for levels, masks, gates in self._pyramids(
            encoded, questions, None if whole else max(1, steps // mask.shape[1])
        ):
            with self.amp_context(mask):
                points = self.head(levels, masks)
            yield Outputs(points, gates)

    def loss(self, inputs: Inputs, data_samples: Samples = ()) -> dict[str, Tensor]:
        [(levels, masks, gates)], spans = self._pyramids(self.encode(inputs), inputs), inputs["spans"]
        with self.amp_context(spans):
            if has_shortcut(self.head, "sparse_loss", "forward", "loss"):
                return self.head.sparse_loss(levels, masks, all_spans(inputs)) | mean_gates(gates)
            points = self.head(levels, masks)
        with full_precision(spans):
            return self.head.loss(points, spans) | mean_gates(gates)

    @property
    def _neck_projects(self) -> bool:
        return has_shortcut(self.neck, "fuse", "forward")

    def _pyramids(self, encoded: Encoded, questions: Inputs, size: int | None = None) -> Iterator[_Pyramid]:
        """For ``size`` queries at a time, or for all at once."""
        with self.amp_context(questions["text"]):
            texts = self.backbone.encode_text(questions["text"], questions["text_mask"])
        parts = (x.split(size) if size else [x] for x in (questions["clip_index"], texts, questions["text_mask"]))
        for index, text, text_mask in zip(*parts, strict=True):
            with self.amp_context(text):
                rows = EncodedClips(*(x.index_select(0, index) for x in encoded.clips))
                x, gates = self.backbone.stem(rows, (text, text_mask)), {}
                if self._neck_projects:
                    x, gates = self.neck.fuse(x, rows.mask, text, text_mask, encoded.streams, index)
                elif self.neck is not None:
                    streams = {name: (values[index], mask[index]) for name, (values, mask) in encoded.streams.items()}
                    x, gates = self.neck(x, rows.mask, text, text_mask, streams)
                levels, masks = self.backbone.pyramid(x, rows.mask, (text, text_mask))
            yield _Pyramid(levels, masks, gates)
