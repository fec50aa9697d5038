"""Questions put to encoded clips, with a trained model or without one."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..extractors.encoded_clip import EncodedClip
from ..extractors.questions import as_description
from ..limits import MAX_QUERY_CHARS
from ..structures import Prediction, Query
from .answer import MAX_MOMENTS, Answer, Moment, ranked_moments
from .found import stands_out
from .frozen import FrozenModels
from .similarity import curve_answer, similarity_curve

if TYPE_CHECKING:
    from .trained_model import ModelClip

_BATCH_QUESTIONS = 16


@dataclass(frozen=True, eq=False)
class Searchable:
    """A clip, without its hands, and all that is known of it before the question."""

    clip: EncodedClip
    step_sec: float
    norms: np.ndarray  # (T,) of the features
    encoded: "ModelClip | None"

    def query(self, text: str, index: int = 0) -> Query:
        duration_sec = clip_duration_sec(self.clip)
        return Query(
            clip_uid=self.clip.name, annotation_uid="question", query_idx=index, text=text, duration_sec=duration_sec
        )


class _Question(NamedTuple):
    text: str
    tokens: np.ndarray | None
    embedding: np.ndarray | None


class Search:
    def __init__(self, frozen: FrozenModels) -> None:
        self.frozen, self._model = frozen, frozen.model

    def prepare(self, clip: EncodedClip, streams: Mapping[str, Any] | None = None) -> Searchable:
        step_sec, encoded = clip.meta.step_sec or self.frozen.step_sec, None
        if self._model:
            self._model.check(clip.video or clip.name, video_dim=clip.features.shape[1])
            encoded = self._model.encode(clip.features, hands=clip.hands, step_sec=step_sec, streams=streams)
        norms = np.sqrt(np.einsum("tc,tc->t", clip.features, clip.features))
        return Searchable(replace(clip, hands=None), step_sec, norms, encoded)

    def answer(self, clips: Mapping[str, Searchable], texts: Sequence[str], *, distinct: bool) -> list[Answer]:
        """Without ``distinct``, the moments of the one clip are the spans that ``handtraj test`` gives."""
        batches = (texts[start : start + _BATCH_QUESTIONS] for start in range(0, len(texts), _BATCH_QUESTIONS))
        answers = []
        for question in (question for batch in batches for question in self._encode(batch)):
            predictions = self._predict(clips, question)
            moments = ranked_moments(predictions, apart_sec=self.frozen.step_sec / 2 if distinct else None)
            found = bool(moments) and self._is_found(clips, question, moments[0])
            shown = {moment.video: predictions[moment.video] for moment in moments} if distinct else predictions
            answers.append(Answer(question.text, found, moments, shown))
        return answers

    def _encode(self, texts: Sequence[str]) -> list[_Question]:
        encoder = self.frozen.text_encoder
        if self._model is None:
            embedded = encoder.embed_texts([as_description(text) for text in texts])
            return [_Question(text, None, embedding) for text, embedding in zip(texts, embedded, strict=True)]
        shared = self.frozen.shares_space
        tokens, embeddings = encoder.encode_questions(texts) if shared else (encoder.encode_tokens(texts), None)
        self._model.check(encoder.source, text_dim=tokens[0].shape[1])
        return [
            _Question(text, tokens[i], None if embeddings is None else embeddings[i]) for i, text in enumerate(texts)
        ]

    def _predict(self, clips: Mapping[str, Searchable], question: _Question) -> dict[str, Prediction]:
        """For the clips that can hold one of the best moments."""
        if self._model is None:
            curves = {name: _curve(one, question) for name, one in clips.items()}
            best = heapq.nlargest(MAX_MOMENTS, curves, key=lambda name: curves[name].max())
            return {
                name: curve_answer(clips[name].query(question.text), curves[name], clips[name].step_sec)
                for name in best
            }
        embeddings = None if question.embedding is None else question.embedding[None]
        return {
            name: self._model.answer(one.encoded, [one.query(question.text)], [question.tokens], embeddings)[0]
            for name, one in clips.items()
        }

    def _is_found(self, clips: Mapping[str, Searchable], question: _Question, best: Moment) -> bool:
        if question.embedding is None:
            return True
        one = clips[best.video]
        rows = slice(int(best.start_sec / one.step_sec), int(best.end_sec / one.step_sec) + 1)
        frames = one.clip.features[rows] / one.norms[rows, None].clip(1e-12)
        texts = np.vstack([question.embedding, self.frozen.unrelated])
        curves = np.stack([similarity_curve(text, frames, np.ones(len(frames)), one.step_sec) for text in texts])
        score, *unrelated = curves[:, curves[0].argmax()]
        steps = sum(len(one.norms) for one in clips.values())
        return stands_out(score, np.array(unrelated), steps, least_spread=0.25 / np.sqrt(texts.shape[1]))


def _curve(one: Searchable, question: _Question) -> np.ndarray:
    assert question.embedding is not None
    return similarity_curve(question.embedding, one.clip.features, one.norms, one.step_sec)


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
