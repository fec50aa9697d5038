"""Queries with their features, from a data root."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import Compose
from torch.utils.data import Dataset

from ..errors import InputError
from ..fileio.annotations import read_annotations
from ..fileio.data_root import DataRoot
from ..fileio.features import FeatureStore
from ..registry import DATASETS, TRANSFORMS, build
from ..structures import Query, TimeGrid, all_answers
from .memory import ArrayMemory
from .sampler import SeededBatch


def build_pipeline(transforms: Sequence[Any]) -> Compose:
    return Compose([build(TRANSFORMS, transform) for transform in transforms])


def clip_results(
    queries: Sequence[Query],
    video: np.ndarray,
    texts: Sequence[np.ndarray],
    step_sec: float,
    *,
    embeddings: np.ndarray | None = None,
    answers_sec: Sequence[np.ndarray] | None = None,
) -> dict:
    """What a pipeline starts from: one clip, and some of its queries.

    ``embeddings (B, C)`` are the queries in the frames' own space, where there is one. ``answers_sec`` is the queries'
    part of a whole split's ``all_answers``.
    """
    results = dict(queries=list(queries), video=video, texts=list(texts), grid=TimeGrid(len(video), step_sec))
    if embeddings is not None:
        results["embeddings"] = embeddings
    if all(query.is_labelled for query in queries):
        answers = all_answers(queries) if answers_sec is None else answers_sec
        results["spans_sec"] = np.array([spans[0] if len(spans) else (np.nan, np.nan) for spans in answers])
        results["other_spans_sec"] = [spans[1:] for spans in answers]
    return results


@DATASETS.register_module()
class NLQDataset(Dataset):
    """An index is a query. The queries of a batch that share a clip are loaded and transformed together.

    ``ann_file`` and the folders of ``data_prefix`` are relative to ``data_root`` unless absolute; a part that is not
    listed is the folder of its own name. ``step_sec`` applies where the video features have no ``meta.json`` that gives
    it. With ``shuffle_hands``, a control, each clip gets another clip's hands. ``clips`` keeps only those clips.
    Up to ``memory_mb`` of features stay in memory once read, in each process.

    The pipeline gets ``queries``, ``video``, ``texts``, ``grid``, ``hands_path``, and ``<part>_dir`` for each part in
    ``data_prefix``; ``embeddings`` where frames and text share a space; and where there are labels, ``spans_sec``, NaN
    for what never happens, and each question's ``other_spans_sec``.
    """

    def __init__(
        self,
        *,
        data_root: str,
        split: str,
        ann_file: str | None = None,
        data_prefix: Mapping[str, str] | None = None,
        step_sec: float = 16 / 30,
        pipeline: Sequence[Any] = (),
        shuffle_hands: bool = False,
        queries: Sequence[Query] | None = None,
        clips: Sequence[str] | None = None,
        memory_mb: float = 512,
    ) -> None:
        if not (isinstance(step_sec, int | float) and 0 < step_sec < np.inf):
            raise ValueError(f"step_sec must be a positive number such as 0.5333, not {step_sec!r}")
        self.root = DataRoot(data_root, data_prefix)
        self.folders = {part: self.root.folder(part) for part in ("video", "text", "hands", *(data_prefix or ()))}
        self.ann_file = self.root.annotations(split, ann_file)
        self.queries = list(read_annotations(self.ann_file) if queries is None else queries)
        donors = sorted({query.clip_uid for query in self.queries})  # before ``clips``, which may leave only one
        if clips is not None:
            wanted = set(clips)
            self.queries = [query for query in self.queries if query.clip_uid in wanted]
        self._answers = all_answers(self.queries)
        self.video, self.text = self.root.video, self.root.text
        self._memory = ArrayMemory(int(memory_mb * 2**20))
        self.step_sec = self.video.meta.step_sec or step_sec
        self.pipeline = build_pipeline(pipeline)
        if shuffle_hands and len(donors) < 2:
            raise InputError(f"{self.ann_file}: shuffle_hands needs two clips or more")
        ring = list(np.random.default_rng(0).permutation(donors))
        self._hands_of = dict(zip(ring, ring[1:] + ring[:1], strict=True)) if shuffle_hands else {}

    @cached_property
    def metainfo(self) -> dict[str, Any]:
        """The kind of features, which checkpoints record. The widths are those of the first query's."""
        return dict(
            video_dim=self.video.read(self.queries[0].clip_uid).shape[1],
            text_dim=self.text.read(self.queries[0].uid).shape[1],
            step_sec=self.step_sec,
            video_kind=self.video.meta.kind,
            text_kind=self.text.meta.kind,
        )

    @property
    def shares_space(self) -> bool:
        """Whether one encoder made frames and text, and stored each question's embedding."""
        kind = self.video.meta.kind
        return kind is not None and kind == self.text.meta.kind and bool(self.text.meta.extra.get("embeddings"))

    def by_clip(self, indices: Sequence[int]) -> dict[str, list[int]]:
        groups: dict[str, list[int]] = {}
        for index in indices:
            groups.setdefault(self.queries[index].clip_uid, []).append(index)
        return groups

    def hands_path(self, clip_uid: str) -> Path:
        return self.root.hands_path(self._hands_of.get(clip_uid, clip_uid))

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, index: int) -> dict:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[dict]:
        """The pipeline's results, one for each clip among ``indices``."""
        if isinstance(indices, SeededBatch):
            np.random.seed(indices.seed)  # transforms draw from numpy's global state, as is the rule in mm projects
        return [self._load(clip_uid, group) for clip_uid, group in self.by_clip(indices).items()]

    def _load(self, clip_uid: str, indices: list[int]) -> dict:
        queries = [self.queries[index] for index in indices]
        texts = [self._read(self.text, query.uid) for query in queries]
        results = clip_results(
            queries,
            self._read(self.video, clip_uid),
            texts,
            self.step_sec,
            embeddings=np.stack([self._embedding(query.uid) for query in queries]) if self.shares_space else None,
            answers_sec=[self._answers[index] for index in indices],
        )
        results |= {f"{part}_dir": folder for part, folder in self.folders.items()}
        return self.pipeline(results | dict(hands_path=self.hands_path(clip_uid)))

    def _embedding(self, uid: str) -> np.ndarray:
        return self._memory.get(("embedding", uid), partial(self.text.embedding, uid))

    def _read(self, store: FeatureStore, key: str) -> np.ndarray:
        array = self._memory.get((store.part, key), partial(store.read, key))
        width = self.metainfo[f"{store.part}_dim"]
        if array.shape[1] != width:
            raise InputError(f"{store.where(key)}: is {array.shape[1]} wide, where other features are {width}")
        return array
