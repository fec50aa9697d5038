"""Two models, compared on the same questions, in videos that were held out from both.

A run keeps each held-out question's first moment, not its score, so that it can be judged by today's labels.
"""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..fileio.annotations import read_annotations
from ..fileio.data_root import DataRoot
from ..fileio.predictions import read_predictions
from ..structures.spans import span_iou
from .labels.row import Row

FirstMoments = list[tuple[str, str, list[float] | None]]  # a video's fingerprint, a question, and the span found
_MIN_IOU = 0.3
_MAX_CHANCE = 0.15  # that a lead is luck; three questions to none are enough


class Comparison(NamedTuple):
    questions: int  # that have an answer now
    shared: int  # of those, how many were held out from both models
    new: int  # of those, how many each gets right first time
    in_use: int
    split: int  # those that only one of them gets right

    @property
    def verdict(self) -> str:
        """The user is asked where most questions cannot be put to both, or a lead may be luck (McNemar's test)."""
        if 2 * self.shared < self.questions:
            return "uncompared"
        fewer = (self.split - abs(self.new - self.in_use)) // 2
        if sum(math.comb(self.split, count) for count in range(fewer + 1)) / 2**self.split > _MAX_CHANCE:
            return "tie"
        return "best" if self.new > self.in_use else "earlier"


def first_moments(predictions: Path, root: Path, contents: Mapping[str, str]) -> FirstMoments:
    """For predictions on the training split of ``root``. ``contents`` gives each clip's fingerprint."""
    questions = {query.uid: query.question_key[1] for query in read_annotations(DataRoot(root).annotations("train"))}
    return [
        (contents[one.clip_uid], questions[one.uid], next(iter(one.spans_sec.tolist()), None))
        for one in read_predictions(predictions)
    ]


def held_out(result: Path, model: str) -> FirstMoments:
    """What a run's ``result`` has of a model. Runs of earlier versions have nothing."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return [(video, question, span) for video, question, span in json.loads(result.read_bytes())["held_out"][model]]
    return []


def videos_of(moments: FirstMoments) -> set[str]:
    return {video for video, *_ in moments}


def compared(new: FirstMoments, in_use: FirstMoments, labels: Sequence[Row]) -> Comparison:
    answers = defaultdict(list)
    for label in labels:
        if label.span_sec:
            answers[label.content, label.subject[1]].append(label.span_sec)

    def judged(moments: FirstMoments) -> dict[tuple[str, str], bool]:
        return {
            (video, question): bool(
                span and span_iou(np.array(span), np.array(answers[video, question])).max() > _MIN_IOU
            )
            for video, question, span in moments
            if (video, question) in answers
        }

    new_hits, in_use_hits = judged(new), judged(in_use)
    shared = new_hits.keys() & in_use_hits.keys()
    new_right, in_use_right = (sum(hits[key] for key in shared) for hits in (new_hits, in_use_hits))
    split = sum(new_hits[key] != in_use_hits[key] for key in shared)
    return Comparison(len(answers), len(shared), new_right, in_use_right, split)
