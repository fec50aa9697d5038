"""The late-fusion model: the video never reads the question, so a further question costs one product."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError
from ...registry import MODELS
from ...structures import TimeGrid
from ..base import Inputs, Samples
from ..composed import ComposedLocalizer, Outputs, all_spans, mean_gates
from ..layers import Cues, Frames, LearnedPrior, full_precision, idle_loss, masked_mean
from ..novelty import NO_EMBEDDINGS
from .candidates import Curves
from .exemplars import Exemplars, Similarities
from .head import MatchHead


class Encoded(NamedTuple):
    """All that is known of ``N`` clips before a question is read."""

    steps: Tensor  # (N, T, C)
    frames: Frames
    gates: dict[str, Tensor]  # by stream, (N, blocks)
    cues: Cues | None
    similarities: Similarities | None = None


class _Questions(NamedTuple):
    """All that is known of ``B`` questions before a clip is seen. The last two need a space shared with frames."""

    vectors: Tensor  # (B, C)
    pooled: Tensor  # (B, 2 * text_dim): what they were made of
    embeddings: Tensor | None  # (B, video_dim)
    prior_weight: Tensor | None  # (B,): the weight of the zero-shot prior


@MODELS.register_module()
class Match(ComposedLocalizer):
    """Video and question are encoded apart, and meet in a dot product.

    Where frames and text share a space, the model learns a correction to the zero-shot score.

    Args:
        backbone: A ``MatchBackbone``.
        head: A ``MatchHead``.
        stream_encoders: An encoder for each stream, by its name.
        neck: It fuses the streams with the video, and is given None for the text.
        exemplars: The options of ``Exemplars``, a nearest-neighbour memory, or None to have none.
        prior_weight: The weight of the zero-shot prior in the choice of a span, in logits for each of its deviations.
            From few labels the model learns its own answers by heart, and so undervalues that score.
        novel_prior_weight: This much more for each unit of a question's novelty (see ``NoveltyTest``).
        prior_width: That of a ``LearnedPrior``, or 0 for none. It is trained to answer alone, and its logits are added
            to the network's, as a product of experts.
        prior_questions: The learned prior takes the place of ``prior_weight`` in step with the distinct training
            questions, and wholly from this many on.
        **options: Those of ``BaseLocalizer``.
    """

    steps_per_pass, sizes, head_output = 2**18, ("width", "members"), Curves  # each step has ten candidate spans
    gives_probability, private_buffers, training_buffers = True, ("exemplars.",), ("backbone.recent",)

    def __init__(
        self,
        *,
        exemplars: dict | None = None,
        prior_weight: float = 0.0,
        novel_prior_weight: float = 3.0,
        prior_width: int = 0,
        prior_questions: int = 1000,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if not isinstance(self.head, MatchHead):
            raise ValueError("Match needs a MatchHead or a subclass of it; a head that reads levels is for GroundNLQ")
        self.prior_weight, self.novel_prior_weight = prior_weight, novel_prior_weight
        if prior_width < 0 or prior_questions < 1:
            raise ValueError("prior_width must be at least 0, and prior_questions at least 1")
        self.prior = LearnedPrior(prior_width, 5 + 2) if prior_width else None  # the fits and lengths of ``Curves``
        self.prior_questions = prior_questions
        sizes = dict(video_dim=self.backbone.video_dim, text_dim=2 * self.backbone.text_dim)
        self.exemplars = None if exemplars is None else Exemplars(**sizes, **exemplars)

    def encode(self, clips: Inputs) -> Encoded:
        video, mask = clips["video"], clips["video_mask"]
        with self.amp_context(video):
            streams = self.encode_streams(clips)
            x, gates = self.backbone.embed_steps(video, mask), {}
            if self.neck is not None:
                x, gates = self.neck(x, mask, None, None, streams)
            steps = self.backbone.relate_steps(x, mask)
        with full_precision(video):
            frames = Frames.of(clips)
            has_prior = self.prior and ("embeddings" in clips if self.training else self.reads_embeddings)
            cues = Cues.of(video, mask) if has_prior else None
            if self.training:
                return Encoded(steps, frames, gates, cues)
            similarities = self.exemplars.compare(frames, steps, self._probes) if self.exemplars else None
            steps = steps.mT.contiguous().mT  # a product with a few probes reads this order twice as fast
            return Encoded(steps, frames, gates, cues, similarities)

    def passes(self, encoded: Encoded, questions: Inputs, *, whole: bool = False) -> Iterator[Outputs]:
        columns: list[Any] = [questions["clip_index"], *self._encode_questions(questions)]
        size = None if whole else max(1, self.steps_per_pass // encoded.steps.shape[1])
        for start in range(0, len(columns[0]), size) if size else [0]:
            index, *some = (x[start : start + size] if size and x is not None else x for x in columns)
            curves = self._curves(encoded, _Questions(*some), index)
            yield Outputs(curves, {name: gate[index] for name, gate in encoded.gates.items()})

    def loss(self, inputs: Inputs, data_samples: Samples = ()) -> dict[str, Tensor]:
        """In training the model also remembers the batch. Only answers with ``query_ids (B,)`` become exemplars."""
        clips, questions = self.encode(inputs), self._encode_questions(inputs)
        index, spans = inputs["clip_index"], all_spans(inputs)
        with full_precision(spans):
            curves, prior = self._experts(clips, questions, index)
            losses = self.head.loss(curves, spans)
            if self.prior:
                losses["loss_prior"] = self.head.loss(prior, spans)["loss_span"] if prior else idle_loss(self.prior)
            losses |= self.head.negative_loss(
                clips.steps, *self.backbone.negatives(questions.pooled), index, curves, spans
            )
            if self.training and self.exemplars and "query_ids" in inputs:
                self.exemplars.observe(clips.frames, index, spans[:, 0], questions.pooled, inputs["query_ids"])
        return losses | mean_gates(clips.gates)

    @torch.no_grad()
    def timelines(self, clips: Sequence[tuple[Encoded, TimeGrid]], questions: Inputs) -> list[np.ndarray]:
        """Each step's probability, whose peak is near the best span's score."""
        vectors, _, embeddings, _ = self._encode_questions(questions)
        with full_precision(vectors):
            score = self.head.step_scorer(vectors)
            # The frames push all else out of the processor's cache, so they are read in one go.
            cosines = [
                None if embeddings is None else clip.frames.cosines(embeddings)[:, : grid.num_steps]
                for clip, grid in clips
            ]
            return [
                score(clip.steps[0, : grid.num_steps], own).sigmoid_().cpu().numpy()
                for (clip, grid), own in zip(clips, cosines, strict=True)
            ]

    @property
    def reads_embeddings(self) -> bool:
        return bool(self.backbone.reads_embeddings)

    @property
    def _prior_share(self) -> float:
        count = float(self.novelty.statistics.get("count", 0)) if self.prior else 0
        return min(1.0, count / self.prior_questions)

    def _encode_questions(self, questions: Inputs) -> _Questions:
        embeddings, prior_weight = questions.get("embeddings"), None
        if self.training:
            self.backbone.reads_embeddings.fill_(embeddings is not None)
        elif self.reads_embeddings and embeddings is None:
            raise InputError(NO_EMBEDDINGS)
        elif embeddings is not None and self.reads_embeddings:
            novelty = self.novelty(embeddings) - self.novelty.known_wording
            prior_weight = (1 - self._prior_share) * self.prior_weight + self.novel_prior_weight * novelty.clamp(0, 1)
        else:
            embeddings = None
        with full_precision(questions["text"]):
            pooled = self.backbone.pool_text(questions["text"], questions["text_mask"], embeddings)
            if self.training:
                self.backbone.text_scale.observe(pooled)
            return _Questions(self.backbone.embed_text(pooled), pooled, embeddings, prior_weight)

    def _probes(self, pooled: Tensor) -> Tensor:
        return self.head.step_probes(self.backbone.embed_text(pooled))

    def _curves(self, clips: Encoded, questions: _Questions, index: Tensor) -> Curves:
        curves, prior = self._experts(clips, questions, index)
        if prior is None or self.training:
            return curves
        share = self._prior_share
        return curves._replace(fits=curves.fits + share * prior.fits, lengths=curves.lengths + share * prior.lengths)

    def _experts(self, clips: Encoded, questions: _Questions, index: Tensor) -> tuple[Curves, Curves | None]:
        """The network's curves, and the learned prior's."""
        with full_precision(index):
            cosines = None if questions.embeddings is None else clips.frames.cosines(questions.embeddings, index)
            recalled = None
            if self.exemplars and clips.similarities:
                recalled = self.exemplars(clips.similarities, questions.pooled, index)
            curves = self.head(
                clips.steps, clips.frames.mask, questions.vectors, index, cosines, questions.prior_weight, recalled
            )
            if self.prior is None or clips.cues is None or cosines is None:
                return curves, None
            out, mask = self.prior(clips.cues, cosines, index), clips.frames.mask[index]
            return curves, Curves(out[..., :5].mT, masked_mean(out[..., 5:], mask), out[..., 0], mask)
