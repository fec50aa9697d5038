"""A split's questions, answered from a data root as ``ask`` answers them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import torch

from ..datasets import NLQDataset
from ..engine.devices import DeviceName, choose_device
from ..errors import InputError
from ..extractors.defaults import DEFAULT_ENCODER
from ..extractors.encoded_clip import EncodedClip
from ..extractors.naming import clip_videos
from ..extractors.questions import as_description
from ..structures import TRAINED, UNTRAINED, Prediction, Query
from .answer import MAX_MOMENTS, Answer, ranked_moments, with_moments
from .frozen import EncoderSource, FrozenModels
from .searchable import Searchable
from .trained import judged
from .untrained import UntrainedSearch

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class SplitSearch:
    """``encoder`` is the one that made the root's features. Any but the default one is loaded only if it is given.

    With ``as_steps`` the questions are to be decoded in order, so words of order in them are not read.
    """

    dataset: NLQDataset
    encoder: EncoderSource = None
    device: DeviceName = None
    max_spans: int = MAX_MOMENTS
    refine: bool = True
    as_steps: bool = False

    def untrained(self) -> list[Prediction]:
        dataset = self.dataset
        if not dataset.shares_space:
            video, text = dataset.joined.meta.kind, dataset.text.meta.kind
            if video is not None and video == text:
                raise InputError(
                    f"{dataset.text.path}: lacks the questions' embeddings; run `handtraj extract text` again"
                )
            raise InputError(
                f"{dataset.root.path}: has no untrained score, which needs frames and text from one encoder. Its frames"
                f" are of {video or 'an unknown one'}, and its text of {text or 'an unknown one'}"
            )
        predictions = []
        for indices in dataset.by_clip(range(len(dataset))).values():
            clips = self._clips(indices)
            predictions += [self._untrained(clips, dataset.queries[index]) for index in indices]
        return predictions

    def finished(self, predictions: Sequence[Prediction], model: Any) -> list[Prediction]:
        """A model's predictions with what ``ask`` adds: the whole untrained answer where it is due, and confidence.

        ``model`` is a ``BaseLocalizer`` or an ``ExportedModel``. Any other's own answers stay as they are.
        """
        dataset, by_uid = self.dataset, {prediction.uid: prediction for prediction in predictions}
        for indices in dataset.by_clip(range(len(dataset))).values():
            clips = cache(partial(self._clips, indices))
            for query in (query for index in indices if (query := dataset.queries[index]).uid in by_uid):
                if by_uid[query.uid].source == UNTRAINED:
                    by_uid[query.uid] = self._untrained(clips(), query)
                elif getattr(model, "gives_probability", False):
                    by_uid[query.uid] = self._judged(by_uid[query.uid], query, model, clips)
        return list(by_uid.values())

    def _untrained(self, clips: dict[str, Searchable], query: Query) -> Prediction:
        answer = self._search.answer(clips, query.text, self.max_spans, refine=self.refine, is_step=self.as_steps)
        [prediction] = answer.predictions.values()
        prediction = replace(prediction, annotation_uid=query.annotation_uid, query_idx=query.query_idx)
        return replace(prediction, confidence=answer.confidence, found=answer.found)

    def _judged(
        self, prediction: Prediction, query: Query, model: Any, clips: Callable[[], dict[str, Searchable]]
    ) -> Prediction:
        shared, text = self.dataset.shares_space, self.dataset.text
        answer = judged(
            Answer(query.text, None, ranked_moments({query.clip_uid: prediction}), {}, TRAINED),
            {},
            lambda: self._search.seen(clips(), query.text) if shared else None,
            is_taught=not shared or model.is_taught(torch.tensor(text.embedding(query.uid))[None]),
            is_step=self.as_steps,
        )
        return replace(with_moments(prediction, answer.moments), confidence=answer.confidence, found=answer.found)

    def _clips(self, indices: Sequence[int]) -> dict[str, Searchable]:
        inputs, search = self.dataset.inputs(indices), self._search
        query, grid = inputs["queries"][0], inputs["grid"]
        search.remember([as_description(one.text) for one in inputs["queries"]], inputs["embeddings"])
        scene, name = search.scene(inputs["video"], grid.step_sec, grid.start_sec), query.clip_uid
        needs_video = self.refine and search.frozen and scene.is_coarse and scene.between is None
        video = clip_videos(self.dataset.root, [name]).get(name) if needs_video else None
        duration_sec = query.duration_sec or grid.duration_sec
        clip = EncodedClip(name, inputs["video"], self.dataset.joined.meta, None, video, duration_sec)
        return {name: Searchable(clip, scene)}

    @cached_property
    def _search(self) -> UntrainedSearch:
        kind, root = self.dataset.joined.meta.kind, self.dataset.root.path
        frozen = FrozenModels(
            None,
            encoder=self.encoder,
            text_encoder=None,
            hand_model=None,
            method=None,
            cache=True,
            device=choose_device(self.device),
        )
        if self.encoder is not None:
            if frozen.encoder.kind != kind:
                raise InputError(f"{root}: its features are of '{kind}', and --encoder is '{frozen.encoder.kind}'")
            return UntrainedSearch(frozen)
        cause = f"pass '{kind}' with --encoder"
        if kind == DEFAULT_ENCODER:
            try:
                _ = frozen.unrelated
                return UntrainedSearch(frozen)
            except InputError as error:
                cause = str(error)
        logger.warning(
            "Without the encoder, 'before' and 'after' are not read and some answers have no confidence: %s", cause
        )
        return UntrainedSearch(None)
