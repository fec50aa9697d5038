"""Questions put to encoded clips, with a trained model or without one."""

import heapq
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..extractors.encoded_clip import EncodedClip
from ..extractors.questions import as_description
from ..limits import MAX_QUERY_CHARS
from ..structures import TRAINED, UNTRAINED, Prediction, Query
from ..structures.peaks import smoothed
from .answer import MAX_MOMENTS, Answer, Moment, ranked_moments
from .found import COSINE_MARGIN, LIKELY, LOGIT_MARGIN, UNLIKELY, stands_out
from .frozen import FrozenModels
from .similarity import curve_answer

if TYPE_CHECKING:
    from ..models.localizers.located import Inputs
    from .trained_model import ModelClip

_BATCH_QUESTIONS = 16
_SHORTLIST = 2 * MAX_MOMENTS  # a trained model's best step only roughly ranks clips
_AROUND_SEC = 2.0  # more than the curve is smoothed over


@dataclass(frozen=True, eq=False)
class Searchable:
    """A clip, without its hands, and all that is known of it before the question."""

    clip: EncodedClip
    step_sec: float
    norms: np.ndarray  # (T,) of the features
    encoded: "ModelClip | None"

    def curve(self, embedding: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """The untrained score of each step."""
        products = self.clip.features[rows] @ embedding.astype(self.clip.features.dtype)
        return smoothed(products / (self.norms[rows] * np.linalg.norm(embedding)).clip(1e-12), self.step_sec)

    def query(self, text: str) -> Query:
        duration_sec = clip_duration_sec(self.clip)
        return Query(
            clip_uid=self.clip.name, annotation_uid="question", query_idx=0, text=text, duration_sec=duration_sec
        )


class _Question(NamedTuple):
    text: str
    embedding: np.ndarray | None  # in the frames' space
    inputs: "Inputs | None"  # the trained model's, if the answer is to be its own


class Search:
    """Only the few clips that can hold a best moment get spans, so a question costs one pass over the features."""

    def __init__(self, frozen: FrozenModels) -> None:
        self.frozen, self._model = frozen, frozen.model

    def prepare(self, clip: EncodedClip, streams: Mapping[str, Any] | None = None) -> Searchable:
        step_sec, encoded = clip.meta.step_sec or self.frozen.step_sec, None
        if self._model:
            self._model.check(clip.video or clip.name, video_dim=clip.features.shape[1])
            encoded = self._model.encode(clip.features, hands=clip.hands, step_sec=step_sec, **(streams or {}))
        norms = np.linalg.norm(clip.features, axis=1)
        return Searchable(replace(clip, hands=None), step_sec, norms, encoded)

    def answer(
        self, clips: Mapping[str, Searchable], texts: Sequence[str], *, distinct: bool, refine: bool = True
    ) -> list[Answer]:
        """Without ``distinct``, the moments of the one clip are the spans that ``handtraj test`` gives."""
        batches = (texts[start : start + _BATCH_QUESTIONS] for start in range(0, len(texts), _BATCH_QUESTIONS))
        answers = []
        for question in (question for batch in batches for question in self._encode(batch)):
            predictions = self._predict(clips, question)
            moments = ranked_moments(predictions, apart_sec=self.frozen.step_sec / 2 if distinct else None)
            found = bool(moments) and self._is_found(clips, question, moments)
            shown = {moment.video: predictions[moment.video] for moment in moments} if distinct else predictions
            answers.append(Answer(question.text, found, moments, shown, TRAINED if question.inputs else UNTRAINED))
        return answers

    def _encode(self, texts: Sequence[str]) -> list[_Question]:
        encoder, model = self.frozen.text_encoder, self._model
        shared = self.frozen.shares_space
        if model is None:
            embedded = encoder.embed_texts([as_description(text) for text in texts])
            return [_Question(text, embedding, None) for text, embedding in zip(texts, embedded, strict=True)]
        tokens, embeddings = encoder.encode_questions(texts) if shared else (encoder.encode_tokens(texts), None)
        model.check(encoder.source, text_dim=tokens[0].shape[1])
        questions = []
        for text, one, embedding in zip(
            texts, tokens, repeat(None) if embeddings is None else embeddings, strict=False
        ):
            inputs = model.encode_texts([one], None if embedding is None else embedding[None])
            questions.append(_Question(text, embedding, None if model.is_new(inputs) else inputs))
        return questions

    def _predict(self, clips: Mapping[str, Searchable], question: _Question) -> dict[str, Prediction]:
        if self._model is None or question.inputs is None:
            return _predict_untrained(clips, question)
        encoded = {name: one.encoded for name, one in clips.items() if one.encoded}
        names = list(encoded)
        if len(names) > _SHORTLIST and (timelines := self._model.timelines(encoded.values(), question.inputs)):
            promise = {name: timeline.max() for name, timeline in zip(names, timelines, strict=True)}
            names = heapq.nlargest(_SHORTLIST, names, key=promise.__getitem__)
        return {
            name: self._model.answer(encoded[name], [clips[name].query(question.text)], question.inputs)[0]
            for name in names
        }

    def _is_found(self, clips: Mapping[str, Searchable], question: _Question, moments: Sequence[Moment]) -> bool | None:
        model, best = self._model, clips[moments[0].video]
        num_steps = sum(len(one.norms) for one in clips.values())
        if model and question.inputs:
            if not model.model.gives_probability:
                return None
            if model.is_taught(question.inputs) and not UNLIKELY <= moments[0].score < LIKELY:
                return moments[0].score >= LIKELY
        if question.embedding is None:
            assert model and question.inputs and best.encoded
            texts = question.inputs, model.encode_texts(self.frozen.unrelated)
            own, unrelated = (model.timelines([best.encoded], some) for some in texts)
            if own is None or unrelated is None:
                return None
            [logits], others = (np.log(x / (1 - x)) for x in (y[0].clip(1e-7, 1 - 1e-7) for y in (own, unrelated)))
            return stands_out(logits.max(), others[:, logits.argmax()], num_steps, LOGIT_MARGIN)
        listed = [clips[name] for name in dict.fromkeys(moment.video for moment in moments)] if model else [best]
        one, curve = max(((one, one.curve(question.embedding)) for one in listed), key=lambda pair: pair[1].max())
        peak, reach = int(curve.argmax()), math.ceil(_AROUND_SEC / one.step_sec)
        rows = slice(max(0, peak - reach), peak + reach + 1)
        unrelated_scores = np.array([one.curve(other, rows)[peak - rows.start] for other in self.frozen.unrelated])
        chance_spread = len(question.embedding) ** -0.5  # of the cosines of random directions
        return stands_out(curve[peak], unrelated_scores, num_steps, COSINE_MARGIN, least_spread=chance_spread / 4)


def _predict_untrained(clips: Mapping[str, Searchable], question: _Question) -> dict[str, Prediction]:
    assert question.embedding is not None
    curves = {name: one.curve(question.embedding) for name, one in clips.items()}
    return {
        name: curve_answer(clips[name].query(question.text), curves[name], clips[name].step_sec)
        for name in heapq.nlargest(MAX_MOMENTS, curves, key=lambda name: curves[name].max())
    }


def clip_duration_sec(clip: EncodedClip) -> float:
    return clip.duration_sec or len(clip.features) * (clip.meta.step_sec or 0)


def checked_questions(questions: str | Sequence[str]) -> list[str]:
    texts = [questions] if isinstance(questions, str) else list(questions)
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str) or not text.strip() or text != text.encode(errors="replace").decode():
            raise InputError(f"question {number} is empty or not text")
        if len(text) > MAX_QUERY_CHARS:
            raise InputError(f"question {number} has {len(text):,} characters, past the limit of {MAX_QUERY_CHARS:,}")
    return texts
