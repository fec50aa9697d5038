"""GroundNLQ and the paper's model: the whole network reads each question."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import functional as F

from ...errors import InputError
from ...registry import MODELS
from ..base import Inputs, Samples
from ..composed import ComposedLocalizer, Outputs, all_spans, mean_gates
from ..hands.trajectory_fusion import GatedTrajectoryFusion
from ..layers import SMALL_START, Cues, Frames, full_precision, masked, masked_mean, pad_steps
from ..novelty import NO_EMBEDDINGS
from .backbone import EmbeddedVideo
from .head import SegmentHead
from .inputs import InputNorm
from .points import Points
from .saliency import Salience, Saliency

_DEVICE_STEPS_PER_PASS = 2**17


class Encoded(NamedTuple):
    """What is known of ``N`` clips before a question is read."""

    video: EmbeddedVideo
    streams: dict[str, Any]  # each stream's features and mask, or the keys and values that our neck makes of them
    frames: Frames | None  # for the zero-shot score
    cues: Cues | None


class _Pyramid(NamedTuple):
    levels: list[Tensor]
    masks: list[Tensor]
    gates: dict[str, Tensor]
    salience: Salience | None


@MODELS.register_module()
class GroundNLQ(ComposedLocalizer):
    """Stem, neck, pyramid and head. With ``stream_encoders`` and a ``neck`` this is the paper's model (Figure 2).

    The published models start from pretrained weights. The options after ``neck`` let them learn from scratch.

    Args:
        backbone: A ``GroundNLQBackbone``.
        head: A ``SegmentHead``, or any module with its ``forward``, ``loss`` and ``predict``.
        stream_encoders: For the paper's model, ``hands`` has a ``TrajectoryEncoder``.
        neck: A ``GatedTrajectoryFusion``, or any module with its ``forward``.
        standardise: Centre each clip's frames, standardise the tokens, and add each step's place in its clip.
            Pretrained weights that lacked this do not fit such inputs.
        channel_dropout: With ``standardise``, the share of the frames' channels that a clip loses in training.
        video_dropout: With ``standardise``, the share of training queries that lose the video, but not the streams.
        text_dropout: That of standardised tokens and sentence vectors.
        saliency_weight: That of the losses of a ``Saliency`` after the neck, or 0 to have none.
        saliency_start: Its first share in the steps: 1 from scratch, or 0 to begin with a checkpoint's answers.
        prior_width: That of its ``LearnedPrior``, or 0 for none.
        **options: Those of ``BaseLocalizer``.
    """

    steps_per_pass, sizes, head_output = 4096, ("width", "num_levels"), Points
    new_weights = (*ComposedLocalizer.new_weights, "saliency.")
    neck_refines = True  # Eq. 6 stays, whether or not the neck reads the text
    optional_weights = ("head.normaliser",)  # GroundNLQ's own files lack it

    def __init__(
        self,
        *,
        standardise: bool = False,
        channel_dropout: float = 0.0,
        video_dropout: float = 0.0,
        text_dropout: float = 0.0,
        saliency_weight: float = 0.0,
        saliency_start: float = 1.0,
        prior_width: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if not all(0 <= share < 1 for share in (channel_dropout, video_dropout, text_dropout)):
            raise ValueError("a dropout must be at least 0 and under 1")
        if min(saliency_weight, prior_width) < 0:
            raise ValueError("saliency_weight and prior_width must be at least 0")
        self.input_norm: InputNorm | None = None
        self.saliency: Saliency | None = None
        self.saliency_weight = saliency_weight
        if standardise:
            self.input_norm = InputNorm(
                text_dim=self.backbone.text_dim,
                width=self.backbone.width,
                channel_dropout=channel_dropout,
                text_dropout=text_dropout,
                video_dropout=video_dropout,
            )
            for embed in self.backbone.video_embed, self.backbone.text_embed:
                embed.convs[0].weight.data *= SMALL_START
        if saliency_weight:
            self.saliency = Saliency(
                text_dim=self.backbone.text_dim,
                width=self.backbone.width,
                prior_width=prior_width,
                text_dropout=text_dropout,
                start=saliency_start,
            )
        if isinstance(self.head, SegmentHead):  # its norms belong to the pyramid, which GroundNLQ keeps
            self.head_weights = ("head.cls_", "head.reg_", "head.normaliser")
        self._projects_once = type(self.neck) is GatedTrajectoryFusion

    @property
    def reads_embeddings(self) -> bool:
        return self.saliency is not None and bool(self.saliency.reads_embeddings)

    def encode(self, clips: Inputs) -> Encoded:
        video, mask = clips["video"], clips["video_mask"]
        frames = Frames.of(clips) if self._uses_embeddings(clips) else None
        cues = Cues.of(video, mask) if frames and self.saliency and self.saliency.prior else None
        with self.amp_context(video):
            e_h = self.encode_streams(clips)  # Trajectory Encoder, Eq. 1-3
            e_h = {name: (pad_steps(features), pad_steps(seen)) for name, (features, seen) in e_h.items()}
            video = self.input_norm.frames(video, mask) if self.input_norm else video
            e_h = self.neck.project(e_h) if self._projects_once else e_h
            return Encoded(self.backbone.embed_video(video, mask), e_h, frames, cues)

    def passes(self, encoded: Encoded, questions: Inputs, *, whole: bool = False) -> Iterator[Outputs]:
        mask = encoded.video.mask
        steps = self.steps_per_pass if mask.is_cpu else _DEVICE_STEPS_PER_PASS
        size = None if whole else max(1, steps // mask.shape[1])
        for levels, masks, gates, _ in self._pyramids(encoded, questions, size):
            with self.amp_context(mask):
                points = self.head(levels, masks)  # Temporal Segment Prediction
            yield Outputs(points, gates)

    def loss(self, inputs: Inputs, data_samples: Samples = ()) -> dict[str, Tensor]:
        if self.saliency and self.training:
            self.saliency.reads_embeddings.fill_("embeddings" in inputs)
        [(levels, masks, gates, salience)] = self._pyramids(self.encode(inputs), inputs)
        takes_all_answers = type(self.head).loss is SegmentHead.loss
        spans = all_spans(inputs) if takes_all_answers else inputs["spans"]
        with self.amp_context(spans):
            points = self.head(levels, masks, spans) if type(self.head) is SegmentHead else self.head(levels, masks)
        with full_precision(spans):
            losses = self.head.loss(points, spans) | mean_gates(gates)
            if self.saliency and salience:
                more = self.saliency.loss(salience, masks[0], self._sentences(inputs), all_spans(inputs))
                losses |= {name: self.saliency_weight * loss for name, loss in more.items()}
        return losses

    def _pyramids(self, encoded: Encoded, questions: Inputs, size: int | None = None) -> Iterator[_Pyramid]:
        """For ``size`` queries at a time, or for all at once."""
        tokens, text_masks = questions["text"], questions["text_mask"]
        with self.amp_context(tokens):
            tokens = self.input_norm.tokens(tokens, text_masks) if self.input_norm else tokens
            texts = self.backbone.encode_text(tokens, text_masks)  # Text Encoder
        columns = [questions["clip_index"], texts, text_masks]
        if self.saliency:
            columns.append(self.saliency.embed_questions(self._sentences(questions)))
        if encoded.frames:
            columns.append(questions["embeddings"])
        for index, e_t, text_mask, *vectors in zip(*(x.split(size) if size else [x] for x in columns), strict=True):
            with self.amp_context(e_t):
                video, salience = EmbeddedVideo(*(x.index_select(0, index) for x in encoded.video)), None
                video = self.input_norm.steps(video) if self.input_norm else video
                e_v = self.backbone.stem(video, (e_t, text_mask))  # Video Encoder
                e_o, gates = self._fuse(e_v, video.mask, e_t, text_mask, encoded.streams, index)
                if self.saliency:
                    cosines = encoded.frames.cosines(vectors[1], index) if encoded.frames else None
                    e_o, salience = self.saliency(e_o, video.mask, vectors[0], cosines, encoded.cues, index)
                levels, masks = self.backbone.pyramid(e_o, video.mask, (e_t, text_mask))
            yield _Pyramid(levels, masks, gates, salience)

    def _uses_embeddings(self, inputs: Inputs) -> bool:
        """In training the data decides, and afterwards what the model was trained with."""
        return self.saliency is not None and "embeddings" in inputs if self.training else self.reads_embeddings

    def _sentences(self, questions: Inputs) -> Tensor:
        """``(B, text_dim)``: each question's embedding, or else its mean token."""
        if not self._uses_embeddings(questions):
            with full_precision(text := questions["text"]):
                return masked_mean(masked(text, questions["text_mask"]), questions["text_mask"])
        if "embeddings" not in questions:
            raise InputError(NO_EMBEDDINGS)
        spare = self.backbone.text_dim - self.backbone.video_dim
        return F.pad(F.normalize(questions["embeddings"], dim=-1), (0, spare))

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
