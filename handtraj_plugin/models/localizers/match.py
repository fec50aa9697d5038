"""The late-fusion model: the video never reads the question, so a further question costs one product."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError
from ...registry import MODELS
from ...structures import TimeGrid
from ..heads.candidates import Curves
from ..heads.match_head import MatchHead
from ..layers import full_precision, of_every_rank
from .base import Samples
from .composed import ComposedLocalizer, all_spans, mean_gates
from .cosine import Frames
from .exemplars import Exemplars, Resemblances
from .fallback import NO_EMBEDDINGS
from .located import Inputs
from .outputs import Outputs


class Encoded(NamedTuple):
    """All that is known of ``N`` clips before a question is read."""

    steps: Tensor  # (N, T, C)
    frames: Frames
    gates: dict[str, Tensor]  # by stream, (N, blocks)
    resemblances: Resemblances | None = None


class _Questions(NamedTuple):
    """All that is known of ``B`` questions before a clip is seen. The last two need a space shared with frames."""

    vectors: Tensor  # (B, C)
    pooled: Tensor  # (B, 2 * text_dim): what they were made of
    embeddings: Tensor | None  # (B, video_dim)
    lean: Tensor | None  # (B,): the further weight of the untrained score


@MODELS.register_module()
class Match(ComposedLocalizer):
    """Its backbone is a ``MatchBackbone`` and its head a ``MatchHead``. A neck is given None for the text.

    ``exemplars`` has the options of its ``Exemplars``, if it is to have any. Where frames and text share a space, the
    model learns a correction to the untrained score. From few labels it learns its own answers by heart, and so
    undervalues that score: ``lean`` gives it further weight in the choice of a span, in logits for each of its
    deviations, and ``novel_lean`` more again for each unit by which a wording is not a known one (see ``Fallback``).
    """

    steps_per_pass, sizes = 2**18, ("width", "members")  # each step has ten candidate spans
    gives_probability, private_buffers, training_buffers = True, ("exemplars.",), ("backbone.recent",)

    def __init__(
        self, *, exemplars: dict | None = None, lean: float = 0.0, novel_lean: float = 3.0, **options: Any
    ) -> None:
        super().__init__(**options)
        if not isinstance(self.head, MatchHead):
            raise ValueError("Match needs a MatchHead or a subclass of it; a head that reads levels is for GroundNLQ")
        self.lean, self.novel_lean = lean, novel_lean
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
            if self.training:
                return Encoded(steps, frames, gates)
            resemblances = self.exemplars.compare(frames, steps, self._probes) if self.exemplars else None
            steps = steps.mT.contiguous().mT  # a product with a few probes reads this order twice as fast
            return Encoded(steps, frames, gates, resemblances)

    def passes(self, encoded: Encoded, questions: Inputs, *, whole: bool = False) -> Iterator[Outputs]:
        parts: list[Any] = [(questions["clip_index"], *self._encode_questions(questions))]
        if not whole:
            size, [columns] = max(1, self.steps_per_pass // encoded.steps.shape[1]), parts
            starts = range(0, len(columns[0]), size)
            parts = [[None if x is None else x[start : start + size] for x in columns] for start in starts]
        for index, *some in parts:
            curves = self._curves(encoded, _Questions(*some), index)
            yield Outputs(curves, {name: gate[index] for name, gate in encoded.gates.items()})

    def loss(self, inputs: Inputs, data_samples: Samples = ()) -> dict[str, Tensor]:
        """In training the model also remembers the batch. Only answers with ``query_ids (B,)`` become exemplars."""
        clips, questions = self.encode(inputs), self._encode_questions(inputs)
        index, spans = inputs["clip_index"], all_spans(inputs)
        with full_precision(spans):
            curves = self._curves(clips, questions, index)
            losses = self.head.loss(curves, spans)
            losses |= self.head.rival_loss(clips.steps, *self.backbone.rivals(questions.pooled), index, curves, spans)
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

    def _encode_questions(self, questions: Inputs) -> _Questions:
        embeddings, lean = questions.get("embeddings"), None
        if self.training:
            self.backbone.reads_embeddings.fill_(embeddings is not None)
        elif self.reads_embeddings and embeddings is None:
            raise InputError(NO_EMBEDDINGS)
        elif embeddings is not None and self.reads_embeddings:
            novelty = self.fallback.novelty(embeddings) - self.fallback.known_wording
            lean = self.lean + self.novel_lean * novelty.clamp(0, 1)
        else:
            embeddings = None
        with full_precision(questions["text"]):
            pooled = self.backbone.pool_text(questions["text"], questions["text_mask"], embeddings)
            if self.training:
                self.backbone.text_scale.observe(torch.cat(of_every_rank(pooled)))
            return _Questions(self.backbone.embed_text(pooled), pooled, embeddings, lean)

    def _probes(self, pooled: Tensor) -> Tensor:
        return self.head.step_probes(self.backbone.embed_text(pooled))

    def _curves(self, clips: Encoded, questions: _Questions, index: Tensor) -> Curves:
        with full_precision(index):
            cosines = None if questions.embeddings is None else clips.frames.cosines(questions.embeddings, index)
            recalled = None
            if self.exemplars and clips.resemblances:
                recalled = self.exemplars(clips.resemblances, questions.pooled, index)
            return self.head(
                clips.steps, clips.frames.mask, questions.vectors, index, cosines, questions.lean, recalled
            )
