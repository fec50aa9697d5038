"""GroundNLQ and the paper's model: the whole network reads each question."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor

from ...registry import MODELS
from ..base import Inputs, Samples
from ..composed import ComposedLocalizer, Outputs, all_spans, mean_gates
from ..hands.trajectory_fusion import GatedTrajectoryFusion
from ..layers import full_precision, pad_steps
from .backbone import EmbeddedVideo
from .head import SegmentHead
from .points import Points

_DEVICE_STEPS_PER_PASS = 2**17


class Encoded(NamedTuple):
    """What is known of ``N`` clips before a question is read."""

    video: EmbeddedVideo
    streams: dict[str, Any]  # each stream's features and mask, or the keys and values that our neck makes of them


class _Pyramid(NamedTuple):
    levels: list[Tensor]
    masks: list[Tensor]
    gates: dict[str, Tensor]


@MODELS.register_module()
class GroundNLQ(ComposedLocalizer):
    """Stem, neck, pyramid and head. With ``stream_encoders`` and a ``neck`` this is the paper's model (Figure 2).

    Args:
        backbone: A ``GroundNLQBackbone``.
        head: A ``SegmentHead``, or any module with its ``forward``, ``loss`` and ``predict``.
        stream_encoders: For the paper's model, ``hands`` has a ``TrajectoryEncoder``.
        neck: A ``GatedTrajectoryFusion``, or any module with its ``forward``.
        **options: Those of ``BaseLocalizer``.
    """

    steps_per_pass, sizes, head_output = 4096, ("width", "num_levels"), Points
    neck_refines = True  # Eq. 6 stays, whether or not the neck reads the text
    optional_weights = ("head.normaliser",)  # GroundNLQ's own files lack it

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if isinstance(self.head, SegmentHead):  # its norms belong to the pyramid, which GroundNLQ keeps
            self.head_weights = ("head.cls_", "head.reg_", "head.normaliser")
        self._projects_once = type(self.neck) is GatedTrajectoryFusion

    def encode(self, clips: Inputs) -> Encoded:
        with self.amp_context(clips["video"]):
            e_h = self.encode_streams(clips)  # Trajectory Encoder, Eq. 1-3
            e_h = {name: (pad_steps(features), pad_steps(mask)) for name, (features, mask) in e_h.items()}
            video = self.backbone.embed_video(clips["video"], clips["video_mask"])
            return Encoded(video, self.neck.project(e_h) if self._projects_once else e_h)

    def passes(self, encoded: Encoded, questions: Inputs, *, whole: bool = False) -> Iterator[Outputs]:
        mask = encoded.video.mask
        steps = self.steps_per_pass if mask.is_cpu else _DEVICE_STEPS_PER_PASS
        size = None if whole else max(1, steps // mask.shape[1])
        for levels, masks, gates in self._pyramids(encoded, questions, size):
            with self.amp_context(mask):
                points = self.head(levels, masks)  # Temporal Segment Prediction
            yield Outputs(points, gates)

    def loss(self, inputs: Inputs, data_samples: Samples = ()) -> dict[str, Tensor]:
        [(levels, masks, gates)] = self._pyramids(self.encode(inputs), inputs)
        takes_all_answers = type(self.head).loss is SegmentHead.loss
        spans = all_spans(inputs) if takes_all_answers else inputs["spans"]
        with self.amp_context(spans):
            points = self.head(levels, masks, spans) if type(self.head) is SegmentHead else self.head(levels, masks)
        with full_precision(spans):
            return self.head.loss(points, spans) | mean_gates(gates)

    def _pyramids(self, encoded: Encoded, questions: Inputs, size: int | None = None) -> Iterator[_Pyramid]:
        """For ``size`` queries at a time, or for all at once."""
        with self.amp_context(questions["text"]):
            texts = self.backbone.encode_text(questions["text"], questions["text_mask"])  # Text Encoder
        parts = (x.split(size) if size else [x] for x in (questions["clip_index"], texts, questions["text_mask"]))
        for index, e_t, text_mask in zip(*parts, strict=True):
            with self.amp_context(e_t):
                video = EmbeddedVideo(*(x.index_select(0, index) for x in encoded.video))
                e_v = self.backbone.stem(video, (e_t, text_mask))  # Video Encoder
                e_o, gates = self._fuse(e_v, video.mask, e_t, text_mask, encoded.streams, index)
                levels, masks = self.backbone.pyramid(e_o, video.mask, (e_t, text_mask))
            yield _Pyramid(levels, masks, gates)

    def _fuse(
        self, e_v: Tensor, mask: Tensor, e_t: Tensor, text_mask: Tensor, streams: dict[str, Any], index: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Trajectory Fusion, Eq. 4-6. The baseline has none."""
        if self.neck is None:
            return e_v, {}
        if self._projects_once:
            return self.neck.fuse(e_v, mask, e_t, text_mask, streams, index)
        e_h = {name: (features[index], seen[index]) for name, (features, seen) in streams.items()}
        return self.neck(e_v, mask, e_t, text_mask, e_h)
