"""Queries with their features, from a data root."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from mmengine.dataset import Compose
from torch.utils.data import Dataset

from ..errors import InputError
from ..fileio.annotations import of_split, read_annotations
from ..fileio.data_root import PARTS, DataRoot
from ..fileio.features import FeatureStore
from ..fileio.hands import stored_hand_method
from ..registry import DATASETS, TRANSFORMS, build
from ..structures import Query, TimeGrid, all_answers
from .array_memory import ArrayMemory
from .sampler import SeededBatch
from .transforms import HandLandmark, ObjectFeatures

_T = TypeVar("_T")


def build_pipeline(transforms: Sequence[Any]) -> Compose:
    return Compose([build(TRANSFORMS, transform) for transform in transforms])


def refuse_unknown_parts(root: DataRoot, readers: Sequence[object]) -> None:
    """Only a dataset or transform of the user's own can read a part that we do not know."""
    is_ours = all(type(one).__module__.startswith(str(__package__)) for one in readers)
    if is_ours and (unknown := set(root.data_prefix) - set(PARTS)):
        raise InputError(NLQDataset.unknown_part(min(unknown)))


def clip_results(
    queries: Sequence[Query],
    video: np.ndarray,
    texts: Sequence[np.ndarray],
    step_sec: float,
    *,
    embeddings: np.ndarray | None = None,
    answers_sec: Sequence[np.ndarray] | None = None,
    start_sec: float = 0.0,
) -> dict:
    """What a pipeline starts from: one clip, and some of its queries.

    ``embeddings (B, C)`` are the queries in the frames' own space, where there is one. ``answers_sec`` is the queries'
    part of a whole split's ``all_answers``.
    """
    video, *texts = (np.asarray(x, np.float32) if isinstance(x, list | tuple) else x for x in (video, *texts))
    results = dict(queries=list(queries), video=video, texts=texts, grid=TimeGrid(len(video), step_sec, start_sec))
    results["stored_step_sec"] = step_sec  # the grid's changes with time augmentation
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

    The pipeline gets ``queries``, ``video``, ``texts``, ``grid``, ``stored_step_sec``, ``hands_path``, ``hands_format``
    and ``<part>_dir`` for each part; ``embeddings`` where frames and text share a space; and where there are labels,
    ``spans_sec``, NaN for what never happens, and each question's ``other_spans_sec``.

    Args:
        data_root: The folder of annotations, features and streams.
        split: ``train``, ``val`` or ``test``.
        ann_file: In the place of the split's own, relative to ``data_root`` unless absolute.
        more_splits: Further splits to add, each with its ``ann_file`` or None.
        data_prefix: Where the parts lie: see ``DataRoot``. A key of your own needs a transform of your own.
        step_sec: For video features whose step is not given otherwise.
        centred_rows: Each row of other people's features stands for the middle of its step.
        pipeline: The transforms.
        shuffle_hands: A control, in which each clip gets another clip's hands.
        queries: Annotations that have been read already.
        clips: Keep only these clips.
        skip_flawed: Answers that nothing can find are no fault. Training leaves them out, as ``skipped``.
        test_mode: Such answers stay, to be scored as misses. By default, in any split but ``train``.
        allow_misfit: Accept a mismatch: times that don't fit their clip's, or another method than a checkpoint's.
        memory_mb: This much of the features stays in the main process's memory once read.
        unpack: Keep large compressed features unpacked in the cache folder.
    """

    def __init__(
        self,
        *,
        data_root: str,
        split: str,
        ann_file: str | None = None,
        more_splits: Mapping[str, str | None] | None = None,
        data_prefix: Mapping[str, Any] | None = None,
        step_sec: float = 16 / 30,
        centred_rows: bool = False,
        pipeline: Sequence[Any] = (),
        shuffle_hands: bool = False,
        queries: Sequence[Query] | None = None,
        clips: Sequence[str] | None = None,
        skip_flawed: bool = False,
        test_mode: bool | None = None,
        allow_misfit: bool = False,
        memory_mb: float = 512,
        unpack: bool = True,
    ) -> None:
        if not (isinstance(step_sec, int | float) and 0 < step_sec < np.inf):
            raise ValueError(f"step_sec must be a positive number such as 0.5333, not {step_sec!r}")
        self.root = DataRoot(data_root, data_prefix, unpack=unpack)
        self.folders = {part: self.root.folder(part) for part in (*PARTS, *(data_prefix or ()))}
        self.pipeline = build_pipeline(pipeline)
        refuse_unknown_parts(self.root, [self, *self.pipeline.transforms])
        self.video, self.text = self.root.video, self.root.text
        self.joined = self.root.joined_video(step_sec, centred=centred_rows)
        self.step_sec, self.skip_flawed, self.allow_misfit = self.joined.step_sec, skip_flawed, allow_misfit
        self.split, self.ann_file = split, self.root.annotations(split, ann_file)
        self.queries = of_split(read_annotations(self.ann_file) if queries is None else queries, split, self.ann_file)
        for other, named in (more_splits or {}).items():
            path, known = self.root.annotations(other, named), {query.uid for query in self.queries}
            self.queries = [
                *self.queries,
                *(q for q in of_split(read_annotations(path), other, path) if q.uid not in known),
            ]
        donors = sorted({query.clip_uid for query in self.queries})  # before ``clips``, which may leave only one
        if clips is not None:
            wanted = set(clips)
            self.queries = [query for query in self.queries if query.clip_uid in wanted]
        self.skipped: list[Query] = []
        if skip_flawed and not (split != "train" if test_mode is None else test_mode):
            self.skipped = [query for query in self.queries if self.flaw(query) or self.starts_past_features(query)]
            skipped = {query.uid for query in self.skipped}
            self.queries = [query for query in self.queries if query.uid not in skipped]
            if not self.queries:
                raise InputError(f"{self.ann_file}: every answer is flawed; are its times seconds within each clip?")
        self._answers = all_answers(self.queries)
        self._memory = ArrayMemory(int(memory_mb * 2**20))
        if shuffle_hands and len(donors) < 2:
            raise InputError(f"{self.ann_file}: shuffle_hands needs two clips or more")
        ring = list(np.random.default_rng(0).permutation(donors))
        self._hands_of = dict(zip(ring, ring[1:] + ring[:1], strict=True)) if shuffle_hands else {}

    @cached_property
    def metainfo(self) -> dict[str, Any]:
        """The kind of features, which checkpoints record. The widths are those of the first query's."""
        first, objects = self.queries[0], self.transform_of(ObjectFeatures)
        features = dict(
            video_dim=sum(source.store.shape(source.key(first))[1] for source in self.joined.sources),
            text_dim=self.text.shape(first.uid)[1],
            step_sec=self.step_sec,
            video_kind=self.joined.meta.kind,
            text_kind=self.text.meta.kind,
            video_method=self.video.meta.extra.get("method", "exact"),
        )
        if self.transform_of(HandLandmark):
            features["hand_method"] = stored_hand_method(self.folders["hands"])
        if objects:
            features["objects_dim"] = objects.width(self.folders["objects"])
        return features

    @cached_property
    def shares_space(self) -> bool:
        """Whether one encoder made frames and text, and stored each question's embedding."""
        kind = self.joined.meta.kind
        return kind is not None and kind == self.text.meta.kind and bool(self.text.meta.extra.get("embeddings"))

    def question_embeddings(self, most: int = 2**15) -> np.ndarray:
        """The embeddings of the distinct questions, or of ``most`` of them, for a dataset that ``shares_space``."""
        uids = list({query.text: query.uid for query in self.queries}.values())
        return np.stack([self._embedding(uid) for uid in uids[:: -(-len(uids) // most)]])

    def transform_of(self, kind: type[_T]) -> _T | None:
        return next((step for step in self.pipeline.transforms if isinstance(step, kind)), None)

    @staticmethod
    def unknown_part(part: str) -> str:
        return (
            f"data_prefix.{part}: no transform reads such a part. The parts: {', '.join(PARTS)}. To join several"
            " kinds of features, list them: dataset.data_prefix.video=[one,other]"
        )

    def flaw(self, query: Query) -> str | None:
        """Why nothing can find the answer, as far as the annotations tell. Rounding within a step is no flaw."""
        if not query.benchmark and query.span_sec and query.span_sec[0] == query.span_sec[1]:  # benchmarks have such
            return "is empty: it ends where it starts"
        return query.flaw(self.step_sec)

    def starts_past_features(self, query: Query) -> bool:
        """For annotations that give no duration. Features that cannot be read are reported elsewhere."""
        with suppress(InputError):
            if query.span_sec and not query.duration_sec:
                return query.span_sec[0] > (self.joined.steps(query) + 1) * self.step_sec
        return False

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
        return [self.pipeline(self.inputs(group)) for group in self.by_clip(indices).values()]

    def inputs(self, indices: Sequence[int]) -> dict:
        """What the pipeline gets for some queries of one clip."""
        queries = [self.queries[index] for index in indices]
        clip_uid = queries[0].clip_uid
        results = clip_results(
            queries,
            self.features(queries[0]),
            [self._read(self.text, query.uid, partial(self.text.read, query.uid)) for query in queries],
            self.step_sec,
            embeddings=np.stack([self._embedding(query.uid) for query in queries]) if self.shares_space else None,
            answers_sec=[self._answers[index] for index in indices],
            start_sec=self.joined.start_sec(queries[0]),
        )
        results |= {f"{part}_dir": folder for part, folder in self.folders.items()}
        return results | dict(hands_path=self.hands_path(clip_uid), hands_format=self.root.hands_format)

    def features(self, query: Query) -> np.ndarray:
        """``(T, C)``, of the query's clip."""
        return self._read(self.video, query.clip_uid, partial(self.joined.read, query))

    def _embedding(self, uid: str) -> np.ndarray:
        return self._memory.get(("embedding", uid), partial(self.text.embedding, uid))

    def _read(self, store: FeatureStore, key: str, read: Callable[[], np.ndarray]) -> np.ndarray:
        array, width = self._memory.get((store.part, key), read), self.metainfo[f"{store.part}_dim"]
        if array.shape[1] != width:
            raise InputError(f"{store.where(key)}: is {array.shape[1]} wide, where other features are {width}")
        return array
