"""Questions put to encoded clips. Each goes to the trained model, or gets the untrained answer."""

import heapq
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..extractors.encoded_clip import EncodedClip
from ..extractors.questions import as_description
from ..extractors.wording import read_wording
from ..limits import MAX_QUERY_CHARS
from ..structures import TRAINED, Prediction
from ..structures.in_order import CANDIDATES
from ..video.reader import recorded_at
from .answer import MAX_MOMENTS, Answer, ranked_moments
from .frozen import FrozenModels
from .order import Chronology, in_given_order
from .searchable import Searchable
from .trained import AGAIN_SHARE, judged
from .untrained import UntrainedSearch

if TYPE_CHECKING:
    from ..models.localizers.located import Inputs

_BATCH_QUESTIONS = 16
_SHORTLIST = 2 * MAX_MOMENTS  # a trained model's best step only roughly ranks clips


class Search:
    """Only the few clips that can hold a best moment get spans, so a question costs one pass over the features."""

    def __init__(self, frozen: FrozenModels) -> None:
        self.frozen, self._model, self._untrained = frozen, frozen.model, UntrainedSearch(frozen)

    def prepare(self, clip: EncodedClip, streams: Mapping[str, Any] | None = None) -> Searchable:
        step_sec, encoded, time = clip.meta.step_sec or self.frozen.step_sec, None, None
        if self._model:
            self._model.check(clip.video or clip.name, video_dim=clip.features.shape[1])
            encoded = self._model.encode(clip.features, hands=clip.hands, step_sec=step_sec, **(streams or {}))
        with suppress(InputError):
            time = recorded_at(clip.video) if clip.video else None
        start_sec = (streams or {}).get("start_sec", 0.0)
        scene = self._untrained.scene(clip.features, step_sec, start_sec) if self.frozen.shares_space else None
        return Searchable(replace(clip, hands=None), scene, encoded, time)

    def answer(
        self,
        clips: Mapping[str, Searchable],
        texts: Sequence[str],
        *,
        distinct: bool,
        refine: bool = True,
        in_order: bool = False,
    ) -> list[Answer]:
        """Without ``distinct``, a trained model's moments in the one clip are the spans that ``handtraj test`` gives.

        With ``in_order`` the texts are steps in the order of doing, and words of order in them are not read.
        """
        batches = (texts[start : start + _BATCH_QUESTIONS] for start in range(0, len(texts), _BATCH_QUESTIONS))
        count = CANDIDATES if in_order else MAX_MOMENTS
        answers = [
            self._untrained.answer(clips, text, count, refine=refine, is_step=in_order)
            if inputs is None
            else self._trained(clips, text, inputs, count, distinct=distinct, is_step=in_order)
            for text, inputs in zip(texts, (one for batch in batches for one in self._encode(batch)), strict=True)
        ]
        if in_order:
            answers = [
                replace(answer, moments=answer.moments[:MAX_MOMENTS])
                for answer in in_given_order(answers, Chronology(clips))
            ]
        return list(map(_of_listed_videos, answers)) if distinct else answers

    def _encode(self, texts: Sequence[str]) -> "list[Inputs | None]":
        """The trained model's inputs for each question, or None if it is due the untrained answer."""
        encoder, model = self.frozen.text_encoder, self._model
        if model is None:
            return [None] * len(texts)
        shared = self.frozen.shares_space
        with self._untrained.text_turn:
            tokens, embeddings = encoder.encode_questions(texts) if shared else (encoder.encode_tokens(texts), None)
        model.check(encoder.source, text_dim=tokens[0].shape[1])
        if embeddings is None:
            return [model.encode_texts([one]) for one in tokens]
        self._untrained.remember(list(map(as_description, texts)), embeddings)
        encoded = [model.encode_texts([one], row[None]) for one, row in zip(tokens, embeddings, strict=True)]
        return [None if model.is_new(inputs) else inputs for inputs in encoded]

    def _trained(
        self, clips: Mapping[str, Searchable], text: str, inputs: "Inputs", count: int, *, distinct: bool, is_step: bool
    ) -> Answer:
        assert self._model is not None
        predictions = self._predict(clips, text, inputs)
        moments = ranked_moments(predictions, apart_sec=self.frozen.step_sec / 2 if distinct else None)
        answer = Answer(text, None, moments, predictions, TRAINED)
        if self._model.model.gives_probability:
            listed = {one.video: clips[one.video] for one in moments[:MAX_MOMENTS]}
            seen = partial(self._untrained.seen, listed, text)
            answer = judged(answer, clips, seen, is_taught=self._model.is_taught(inputs), is_step=is_step)
        return replace(answer, moments=answer.moments[:count]) if distinct else answer

    def _predict(self, clips: Mapping[str, Searchable], text: str, inputs: "Inputs") -> dict[str, Prediction]:
        assert self._model is not None
        encoded = {name: one.encoded for name, one in clips.items() if one.encoded}
        names = list(encoded)
        if len(names) > _SHORTLIST and (timelines := self._model.timelines(encoded.values(), inputs)):
            promise = {name: timeline.max() for name, timeline in zip(names, timelines, strict=True)}
            names = heapq.nlargest(_SHORTLIST, names, key=promise.__getitem__)
            if pick := read_wording(text).pick:  # the first or last time may be any of a great many
                least = AGAIN_SHARE * promise[names[0]]
                likely = [name for name in Chronology(clips).videos if promise[name] >= least]
                names = list(dict.fromkeys([*names, *likely[::-pick][:MAX_MOMENTS]]))
        return {name: self._model.answer(encoded[name], [clips[name].query(text)], inputs)[0] for name in names}


def _of_listed_videos(answer: Answer) -> Answer:
    return replace(answer, predictions={one.video: answer.predictions[one.video] for one in answer.moments})


def checked_questions(questions: str | Sequence[str]) -> list[str]:
    texts = [questions] if isinstance(questions, str) else list(questions)
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str) or not text.strip() or text != text.encode(errors="replace").decode():
            raise InputError(f"question {number} is empty or not text")
        if len(text) > MAX_QUERY_CHARS:
            raise InputError(f"question {number} has {len(text):,} characters, past the limit of {MAX_QUERY_CHARS:,}")
    return texts
