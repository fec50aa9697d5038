"""The path through a localizer whose video never reads the question."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...structures import TimeGrid
from ...structures.peaks import smoothed
from ..heads.candidates import Curves
from ..heads.match_head import products
from ..layers import full_precision
from .exemplars import Resemblances
from .outputs import Inputs, Outputs, all_spans

if TYPE_CHECKING:
    from .nlq_localizer import NLQLocalizer

_STEPS_PER_PASS = 2**18  # of all of a pass's queries together: each step has ten candidate spans


class EncodedSteps(NamedTuple):
    """All that is known of ``N`` clips before a question is read."""

    steps: Tensor  # (N, T, C)
    mask: Tensor
    gates: dict[str, Tensor]  # by stream, (N, blocks)
    frames: Tensor  # the input itself, not a copy
    inverse_norms: Tensor  # (N, T), of the frames; 0 for a blank one
    novelty: Tensor  # (N,), of the scene
    resemblances: Resemblances | None = None


class EncodedQueries(NamedTuple):
    """All that is known of ``B`` questions before a clip is seen. The last two need a space shared with frames."""

    vectors: Tensor  # (B, C)
    pooled: Tensor  # (B, 2 * text_dim): what they were made of
    embeddings: Tensor | None  # (B, video_dim) unit vectors
    novelty: Tensor | None  # (B,), of the wording


class LateFusion:
    """Runs ``model``'s parts as ``match`` does. It holds nothing of its own."""

    def __init__(self, model: "NLQLocalizer") -> None:
        self.model = model

    def encode(self, inputs: Inputs) -> EncodedSteps:
        model, video, mask = self.model, inputs["video"], inputs["video_mask"]
        with model.amp_context(video):
            streams = model.encode_streams(inputs)
            x, gates = model.backbone.embed_steps(video, mask), {}
            if model.neck:
                x, gates = model.neck(x, mask, None, None, streams)
            steps = model.backbone.relate_steps(x, mask)
        with full_precision(video):
            scales = inverse_norms(video, mask)
            if model.training:
                return EncodedSteps(steps, mask, gates, video, scales, video.new_zeros(len(video)))
            novelty = model.fallback.scene_novelty(video, mask)
            resemblances = (
                model.exemplars.compare(video, mask, scales, steps, self._probes) if model.exemplars else None
            )
            steps = steps.mT.contiguous().mT  # a product with a few probes reads this order twice as fast
            return EncodedSteps(steps, mask, gates, video, scales, novelty, resemblances)

    def encode_queries(self, inputs: Inputs) -> EncodedQueries:
        """What ``timelines`` can use again for any clip. No video is needed."""
        training, backbone, wording = self.model.training, self.model.backbone, self.model.fallback.wording
        with full_precision(inputs["text"]):
            embeddings = novelty = None
            # Weights that were trained without embeddings would take every wording for unknown.
            if "embeddings" in inputs and (training or wording.count > 0 or backbone.text_scale.count == 0):
                embeddings = F.normalize(inputs["embeddings"], dim=-1)
                novelty = None if training else wording(embeddings)
            pooled = backbone.pool_text(inputs["text"], inputs["text_mask"], embeddings)
            if training:
                backbone.text_scale.observe(pooled)
            return EncodedQueries(backbone.embed_text(pooled), pooled, embeddings, novelty)

    def outputs(self, clips: EncodedSteps, inputs: Inputs) -> Outputs:
        return self._outputs(clips, self.encode_queries(inputs), inputs["clip_index"])

    def passes(self, clips: EncodedSteps, inputs: Inputs) -> Iterator[Outputs]:
        """``outputs``, for as many queries at a time as is fast."""
        self.model.fallback.require(inputs.get("embeddings"))
        queries, size = self.encode_queries(inputs), max(1, _STEPS_PER_PASS // clips.mask.shape[1])
        for start in range(0, len(queries.vectors), size):
            some: list[Any] = [None if x is None else x[start : start + size] for x in queries]
            yield self._outputs(clips, EncodedQueries(*some), inputs["clip_index"][start : start + size])

    def loss(self, clips: EncodedSteps, inputs: Inputs) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The losses and the gates. In training the model also remembers the batch."""
        model, index, spans, queries = self.model, inputs["clip_index"], all_spans(inputs), self.encode_queries(inputs)
        with full_precision(spans):
            curves = self._curves(clips, queries, index, _cosines(clips, queries, index))
            losses = model.head.loss(curves, spans)
            losses |= model.head.rival_loss(clips.steps, *model.backbone.rivals(queries.pooled), index, curves, spans)
            if model.training:
                model.fallback.observe(inputs)
            if model.training and model.exemplars and "query_ids" in inputs:
                answers = index, spans[:, 0], queries.pooled, inputs["query_ids"]
                model.exemplars.observe(clips.frames, clips.mask, clips.inverse_norms, *answers)
        return losses, clips.gates

    @torch.no_grad()
    def timelines(self, clips: Sequence[tuple[EncodedSteps, TimeGrid]], queries: EncodedQueries) -> list[np.ndarray]:
        """``(B, T)`` for each single clip. The peak is near the best span's score.

        A folder has hundreds of clips, so little is done for each beyond its two products.
        """
        with full_precision(queries.vectors):
            score = self.model.head.step_scorer(queries.vectors)

            def chances(clip: EncodedSteps, grid: TimeGrid, cosines: Tensor | None) -> np.ndarray:
                return score(clip.steps[0, : grid.num_steps], cosines).sigmoid_().cpu().numpy()

            if queries.embeddings is None or queries.novelty is None or not clips:
                return [chances(clip, grid, None) for clip, grid in clips]
            scenes, timelines = torch.stack([clip.novelty for clip, _ in clips]), []
            any_new = self.model.fallback.is_new(queries.novelty, scenes).any(1).tolist()
            # The frames push all else out of the processor's cache, so they are read in one go.
            with_frames = [F.linear(clip.frames, queries.embeddings) for clip, _ in clips]
            for (clip, grid), found, is_new in zip(clips, with_frames, any_new, strict=True):
                cosines = (found.mT * clip.inverse_norms)[0, :, : grid.num_steps]
                timelines.append(curves := chances(clip, grid, cosines))
                if is_new:
                    for row in np.flatnonzero(self._falls_back(clip, queries.novelty, 0).cpu()):
                        curves[row] = smoothed(cosines[row].cpu().numpy(), grid.step_sec)
            return timelines

    def is_unknown(self, clips: EncodedSteps, queries: EncodedQueries, index: Tensor) -> Tensor:
        """``(B,)``: the queries that get the untrained answer. Blank video has none."""
        if queries.novelty is None:
            return torch.zeros_like(index, dtype=torch.bool)
        return self._falls_back(clips, queries.novelty, index)

    def is_new_scene(self, clip: EncodedSteps) -> bool:
        """Whether one clip is unknown however familiar the question. Training without embeddings kept no scenes."""
        return bool(self.model.fallback.scenes.count and self._falls_back(clip, torch.zeros_like(clip.novelty), 0))

    def _falls_back(self, clips: EncodedSteps, wording: Tensor, index: Tensor | int) -> Tensor:
        return self.model.fallback.is_new(wording, clips.novelty[index]) & (clips.inverse_norms.sum(1) > 0)[index]

    def _probes(self, pooled: Tensor) -> Tensor:
        return self.model.head.step_probes(self.model.backbone.embed_text(pooled))

    def _curves(self, clips: EncodedSteps, queries: EncodedQueries, index: Tensor, cosines: Tensor | None) -> Curves:
        model, recalled = self.model, None
        lean = None if queries.novelty is None else model.fallback.lean(queries.novelty)
        if model.exemplars and clips.resemblances:
            recalled = model.exemplars(clips.resemblances, queries.pooled, index)
        return model.head(clips.steps, clips.mask, queries.vectors, index, cosines, lean, recalled)

    def _outputs(self, clips: EncodedSteps, queries: EncodedQueries, index: Tensor) -> Outputs:
        with full_precision(index):
            cosines = _cosines(clips, queries, index)
            curves = self._curves(clips, queries, index, cosines)
        gates = {name: gate[index] for name, gate in clips.gates.items()}
        return Outputs(curves, gates, cosines, None if cosines is None else self.is_unknown(clips, queries, index))


def inverse_norms(frames: Tensor, mask: Tensor) -> Tensor:
    norms = torch.linalg.vector_norm(frames, dim=-1)
    return torch.where(mask & (norms > 1e-12), 1 / norms, 0)


def _cosines(clips: EncodedSteps, queries: EncodedQueries, clip_index: Tensor) -> Tensor | None:
    """``(B, T)``: the untrained score."""
    if queries.embeddings is None:
        return None
    found = products(queries.embeddings[:, None], clips.frames, clip_index)[:, 0] * clips.inverse_norms[clip_index]
    return torch.where(clips.mask[clip_index], found, 0)
