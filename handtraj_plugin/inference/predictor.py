"""The one way from clips and questions to predictions: a model, then its post-processors."""

import heapq
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose

from ..datasets.collate import data_sample, nlq_collate, question_inputs
from ..datasets.nlq_dataset import clip_results
from ..errors import InputError
from ..extractors.questions import as_description
from ..extractors.wording import caption_words, plain_wording
from ..models import BaseLocalizer, ZeroShot
from ..models.base import Inputs, clip_inputs
from ..registry import TASK_UTILS, build
from ..structures import Clip, HandTrack, Moment, Prediction, Query
from ..structures.segments import Segmentation
from .extractors import FeatureExtractors
from .in_order import CANDIDATES, in_given_order
from .segmentation import Segmenter

logger = logging.getLogger(__name__)

#: It is given the search too, for the question, the clips and the zero-shot model.
PostProcessor = Callable[[Prediction, "Search"], Prediction]

_BATCH_QUERIES = 64


class Predictor:
    """Validation, ``test``, ``study``, ``ask`` and ``serve`` all answer through this class. Nothing else calls a model.

    Args:
        model: In eval mode.
        post_processors: Their configs, in the order in which they are applied.
        extractors: They embed the parts of a question, and encode further frames. Without them post-processors do
            what the stored features allow.
        pipeline: The test pipeline, for clips and questions that no data loader has prepared.
        min_spans: Raises the model's ``max_spans`` to this many.
        in_order: The queries of a call are steps in the order of doing, and are decoded together.
        skip_unreadable: An untaught question that the encoder cannot read gets no answer, and is not an error.
    """

    def __init__(
        self,
        model: BaseLocalizer,
        post_processors: Sequence[Any] = (),
        *,
        extractors: FeatureExtractors | None = None,
        pipeline: Compose | None = None,
        min_spans: int = 0,
        in_order: bool = False,
        skip_unreadable: bool = False,
    ) -> None:
        self.model, self.extractors, self.in_order = model, extractors, in_order
        self.pipeline, self.skip_unreadable = pipeline or Compose([]), skip_unreadable
        self.post_processors: list[PostProcessor] = [build(TASK_UTILS, config) for config in post_processors]
        self._has_warned = False

        named = [one.zero_shot for one in self.post_processors if hasattr(one, "zero_shot")]
        self.zero_shot: ZeroShot = model if isinstance(model, ZeroShot) else next(iter(named), None) or ZeroShot()

        own = max((part.max_spans for part in model.span_givers()), default=self.zero_shot.max_spans)
        self.max_spans = max(own, min_spans)
        self.candidates = max(self.max_spans, CANDIDATES if in_order else 0)
        self._span_givers = [part for part in model.span_givers() if part.max_spans != self.candidates]

    def __call__(self, clips: Iterable[Clip], queries: Sequence[Query], *, refine: bool = True) -> list[Prediction]:
        """For each query, the best moments among ``clips``. Without ``refine`` no video is read."""
        by_name = {clip.name: clip for clip in clips}
        predictions = self._processed([Search(self, by_name, query, refine, self.in_order) for query in queries])
        if self.in_order:
            predictions = in_given_order([_finished(one, self.candidates) for one in predictions], by_name)
        is_cut = self.in_order or len(by_name) > 1
        return [_finished(one, self.max_spans if is_cut else None) for one in predictions]

    def segment(self, clip: Clip, steps: Sequence[Query], segmenter: Segmenter | None = None) -> Segmentation:
        """Every occurrence of each step in the clip. No video is read."""
        if clip.is_partial:
            raise InputError(f"{clip.name}: is still being indexed, so a step might be yet to come")
        searches = [Search(self, {clip.name: clip}, step, refine=False, is_step=True) for step in steps]
        predictions = [_finished(one, None) for one in self._processed(searches)]
        texts = [step.text for step in steps]
        return (segmenter or Segmenter())(clip, texts, predictions, gives_probability=self.model.gives_probability)

    def _processed(self, searches: Sequence["Search"]) -> list[Prediction]:
        predictions = []
        for start in range(0, len(searches), _BATCH_QUERIES):
            batch = searches[start : start + _BATCH_QUERIES]
            for search, prediction in zip(batch, self.predict(self.model, batch, self.candidates), strict=True):
                prediction = self._if_understood(prediction, search)
                for post_processor in self.post_processors:
                    prediction = post_processor(prediction, search)
                predictions.append(prediction)
        return predictions

    def read(self, texts: Sequence[str], stored: Sequence[Query] = ()) -> list[Query]:
        """Typed questions, with the features that ``extract text`` and a data loader would give them.

        Those among ``stored`` have their features already, and need no encoder.
        """
        assert self.extractors is not None
        known = {query.text: query for query in stored}
        new = iter(self.extractors.queries([text for text in texts if text not in known]))
        queries = [replace(known.get(text) or next(new), query_idx=index) for index, text in enumerate(texts)]
        needs = self.extractors.needs
        if needs is None or needs.other_streams:
            return queries
        one_step = np.zeros((1, needs.features["video_dim"]), np.float32)
        tokens: list[Any] = [query.tokens for query in queries]
        results = clip_results(queries, one_step, tokens, needs.features["step_sec"])
        results = self.pipeline(results | dict(hand_track=HandTrack.empty()))
        return [replace(query, tokens=own) for query, own in zip(queries, results["texts"], strict=True)]

    def encoded(self, model: BaseLocalizer, clip: Clip, inputs: Inputs | None = None) -> Any:
        """The model's work on the clip, which is done once. A data loader's ``inputs`` spare the pipeline."""
        if model not in clip.encoded:
            if model is self.zero_shot:
                inputs = _frame_inputs(clip, self.blank_frames(clip.features))
            else:
                inputs = model.data_preprocessor(dict(inputs=inputs or self._clip_inputs(clip)))["inputs"]
            with torch.no_grad():
                clip.encoded[model] = model.encode(inputs) if model.encodes_once else inputs
        return clip.encoded[model]

    def blank_frames(self, frames: np.ndarray) -> np.ndarray:
        """``(T,)``: which of these show nothing, as far as the ``extractors`` can tell."""
        if self.extractors is None:
            return np.zeros(len(frames), bool)
        return self.extractors.references.is_blank(frames, self.zero_shot.blank_margin)

    def prepared(self, clip: Clip) -> Clip:
        """The clip, encoded ahead of any question, and without the hands that are then no longer needed."""
        clip = replace(clip, encoded={})
        self.encoded(self.model, clip)
        if self.post_processors and self.extractors and self.extractors.shares_space:
            self.encoded(self.zero_shot, clip)
        return replace(clip, hands=None)

    def predict(self, model: BaseLocalizer, searches: Sequence["Search"], count: int) -> list[Prediction]:
        """The model's own answer to each search. Those that ask about one clip share a pass."""
        askers: dict[str, list[int]] = {}
        for index, search in enumerate(searches):
            for name in search.shortlist(model, count):
                askers.setdefault(name, []).append(index)
        by_clip: list[dict[str, Prediction]] = [{} for _ in searches]
        for name, indices in askers.items():
            clip, queries = searches[0].clips[name], [searches[index].query for index in indices]
            for index, prediction in zip(indices, self._answer(model, clip, queries, count), strict=True):
                by_clip[index][name] = prediction
        return list(map(_merged, by_clip))

    def questions(self, model: BaseLocalizer, queries: Sequence[Query]) -> dict[str, torch.Tensor]:
        """The model's inputs for some queries about one clip."""
        inputs = dict(clip_index=torch.zeros(len(queries), dtype=torch.long))
        if queries[0].embedding is not None:
            inputs["embeddings"] = torch.from_numpy(np.stack([query.embedding for query in queries]))  # type: ignore[misc]
        if model is self.zero_shot:
            phases = [plain_wording(query.text).phase for query in queries]
            words = [caption_words(query.text) for query in queries]
            return inputs | dict(phases=torch.tensor(phases), caption_words=torch.tensor(words))
        inputs |= question_inputs([query.tokens for query in queries])  # type: ignore[misc]
        return model.data_preprocessor(dict(inputs=inputs))["inputs"]

    def _if_understood(self, prediction: Prediction, search: "Search") -> Prediction:
        """A model can be taught questions that the encoder cannot read, as it can any code. It cannot guess others."""
        is_taught = self.model is not self.zero_shot and prediction.is_taught and not prediction.is_new
        if is_taught or not search.unreadable:
            return prediction
        if not self.skip_unreadable:
            raise InputError(search.unreadable)
        if not self._has_warned:
            logger.warning("Some questions get no answer. %s", search.unreadable)
            self._has_warned = True
        return replace(prediction.with_moments([]), timeline=None)

    def _answer(self, model: BaseLocalizer, clip: Clip, queries: Sequence[Query], count: int) -> list[Prediction]:
        questions, encoded = self.questions(model, queries), self.encoded(model, clip)
        if model is self.zero_shot:
            questions["max_spans"] = torch.tensor(count)
        about = (replace(q, clip_uid=clip.name, duration_sec=q.duration_sec or clip.duration_sec) for q in queries)
        samples = [data_sample(query, clip.grid) for query in about]
        with ExitStack() as stack:
            for part in self._span_givers:  # for this call only, since the model may be the caller's
                stack.callback(setattr, part, "max_spans", part.max_spans)
                part.max_spans = self.candidates
            if model.encodes_once:
                return model.predictions(questions, samples, encoded)
            return model.predictions(questions | encoded, samples)

    def _clip_inputs(self, clip: Clip) -> Inputs:
        assert self.extractors is not None and self.extractors.needs is not None
        needs = self.extractors.needs
        needs.check(clip.video or clip.name, video_dim=clip.features.shape[1])
        if not clip.streams:
            needs.refuse_other_streams()
        query = Query(clip_uid=clip.name, annotation_uid="question", query_idx=0, text="")
        one_token = np.zeros((1, needs.features["text_dim"]), np.float32)
        features = np.asarray(clip.features, np.float32)
        results = clip_results([query], features, [one_token], clip.grid.step_sec, start_sec=clip.grid.start_sec)
        results = self.pipeline(results | dict(clip.streams, hand_track=clip.hands or HandTrack.empty()))
        inputs = clip_inputs(nlq_collate([results])["inputs"])
        return inputs | dict(video=_shared(results["video"]))


@dataclass(eq=False)
class Search:
    """One query on its way through the post-processors."""

    predictor: Predictor
    clips: dict[str, Clip]
    query: Query
    refine: bool = True
    is_step: bool = False  # of a procedure, so that its words of order are not read
    _best_steps: dict[tuple[BaseLocalizer, str], dict[Clip, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.indexed = self.clips  # as they were before any closer look

    @cached_property
    def unreadable(self) -> str | None:
        """Why the encoder can make nothing of the question, if so."""
        return self.predictor.extractors.unreadable(self.query.text) if self.predictor.extractors else None

    @property
    def has_zero_shot(self) -> bool:
        """Whether the question can be compared with the frames. Blank video says nothing."""
        if self.query.embedding is None or self.unreadable:
            return False
        return not all(clip.is_blank for clip in self.clips.values())

    def about(self, description: str) -> "Search":
        """A search for a part of the question. Any but the whole needs the predictor's ``extractors``."""
        embedding = self.query.embedding
        if description != as_description(self.query.text):
            assert self.predictor.extractors is not None
            embedding = self.predictor.extractors.embed(description)
        text = description if caption_words(self.query.text) else f"{description}?"  # a question's part is no caption
        return replace(self, query=replace(self.query, text=text, embedding=embedding))

    def among(self, names: Iterable[str]) -> "Search":
        return replace(self, clips={name: self.clips[name] for name in names})

    def zero_shot(self, count: int | None = None) -> Prediction:
        """The zero-shot model's ``count`` best moments."""
        count = count or self.predictor.candidates
        [prediction] = self.predictor.predict(self.predictor.zero_shot, [self], count)
        return prediction.with_moments(prediction.moments[:count])

    def best_steps(self, model: BaseLocalizer) -> dict[str, float] | None:
        """Each clip's highest score at any step, from a model that gives it far sooner than its spans."""
        known = self._best_steps.setdefault((model, self.query.text), {})
        if missing := [clip for clip in self.clips.values() if clip not in known]:
            encoded = [(self.predictor.encoded(model, clip), clip.grid) for clip in missing]
            questions = self.predictor.questions(model, [self.query])
            if not model.encodes_once or (timelines := model.timelines(encoded, questions)) is None:
                return None
            known |= {clip: float(timeline.max()) for clip, timeline in zip(missing, timelines, strict=True)}
        return {name: known[clip] for name, clip in self.clips.items()}

    def shortlist(self, model: BaseLocalizer, count: int) -> list[str]:
        """The clips that may hold the ``count`` best moments. A best step ranks them only roughly, so twice as many."""
        best = self.best_steps(model) if len(self.clips) > 2 * count else None
        return list(self.clips) if best is None else heapq.nlargest(2 * count, best, key=best.__getitem__)


def _merged(by_clip: dict[str, Prediction]) -> Prediction:
    """Several clips' moments in one list, best first. One that touches a better one is the same moment."""
    first = replace(next(iter(by_clip.values())), by_clip=by_clip)
    if len(by_clip) == 1:
        return first
    moments: list[Moment] = []
    for prediction in by_clip.values():
        kept: list[Moment] = []
        for one in prediction.moments:
            is_apart = all(one.start_sec > other.end_sec or one.end_sec < other.start_sec for other in kept)
            if is_apart and one.end_sec > one.start_sec:
                kept.append(one)
        moments += kept
    return first.with_moments(sorted(moments, key=lambda one: -one.score))


def _finished(prediction: Prediction, count: int | None) -> Prediction:
    """With at most ``count`` moments, and the timeline and gates of the first one's clip."""
    moments = prediction.moments[:count]
    by_clip = {one.video: prediction.by_clip[one.video] for one in moments}
    first = next(iter(by_clip.values()), prediction)
    of_first: dict[str, Any] = dict(clip_uid=first.clip_uid, timeline=first.timeline, gates=first.gates)
    return replace(prediction.with_moments(moments), by_clip=by_clip, grounds={}, **of_first)


def _frame_inputs(clip: Clip, is_blank: np.ndarray) -> Inputs:
    mask = torch.ones(1, len(clip.features), dtype=torch.bool)
    inputs = dict(video=_shared(clip.features), video_mask=mask, step_sec=torch.tensor([clip.grid.step_sec]))
    return inputs | dict(is_blank=torch.from_numpy(is_blank)[None])


def _shared(features: np.ndarray) -> torch.Tensor:
    """A batch of one that is no copy: the features of a folder are most of its memory."""
    return torch.from_numpy(np.require(features, np.float32, ["C", "W"]))[None]
