"""Batches whose queries share clips."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from torch.utils.data import Sampler

from ..registry import DATA_SAMPLERS


class SeededBatch(list[int]):
    """Indices, and a seed for their augmentation that does not depend on which worker loads them, or when."""

    def __init__(self, indices: Iterable[int], seed: int) -> None:
        super().__init__(indices)
        self.seed = seed


@DATA_SAMPLERS.register_module()
class ClipBatchSampler(Sampler[list[int]]):
    """Takes the dataset, seed, epoch and rank from mmengine's ``DefaultSampler``, and makes its own order.

    If the sampler shuffles, a batch is made of runs of up to ``queries_per_clip`` queries of one clip, and a few
    batches repeat where that gives every rank as many. If not, a batch is one clip, and no query repeats.

    Args:
        batch_size: The queries in a batch, at most. The loader's own is passed on.
        queries_per_clip: The length of a run. Its queries share the work on their clip.
    """

    def __init__(self, sampler: Any, batch_size: int, queries_per_clip: int = 1) -> None:
        if min(batch_size, queries_per_clip) < 1:
            raise ValueError("batch_size and queries_per_clip must be at least 1")
        self.sampler, self.batch_size, self.queries_per_clip = sampler, batch_size, min(queries_per_clip, batch_size)
        self._clips = list(sampler.dataset.by_clip(range(len(sampler.dataset))).values())

    def __iter__(self) -> Iterator[list[int]]:
        rank, world_size = self.sampler.rank, self.sampler.world_size
        if not self.sampler.shuffle:
            return iter([batch for clip in self._clips[rank::world_size] for batch in _cut(clip, self.batch_size)])
        rng = np.random.default_rng([self.sampler.seed, self.sampler.epoch])
        runs = [run for clip in self._clips for run in _cut(rng.permutation(clip).tolist(), self.queries_per_clip)]
        runs = [runs[i] for i in rng.permutation(len(runs))]
        if one_clip := self.queries_per_clip == self.batch_size > 1:
            runs.sort(key=len, reverse=True)  # or one short run would split every later one between two batches
        batches = _cut([index for run in runs for index in run], self.batch_size)
        if one_clip:
            rng.shuffle(batches)
        seeds = rng.integers(2**32, size=len(self) * world_size).tolist()
        return iter([SeededBatch(batches[i % len(batches)], seeds[i]) for i in range(rank, len(seeds), world_size)])

    def __len__(self) -> int:
        if not self.sampler.shuffle:
            return sum(1 for _ in self)
        return math.ceil(len(self.sampler.dataset) / (self.batch_size * self.sampler.world_size))


@DATA_SAMPLERS.register_module()
class WholeClipSampler(Sampler[list[int]]):
    """For training: a batch is the queries of one clip, or ``batch_size`` of them where it has more.

    Args:
        batch_size: The loader's own is passed on.
        min_batches: An epoch goes through the data again until it has this many, so that few clips get enough updates.
        max_batches: Where an epoch would have more, clips share a batch, as far as ``batch_size`` allows on average.
        max_steps: A long clip gets fewer queries in a batch, so that queries times steps stay within this.
    """

    def __init__(
        self,
        sampler: Any,
        batch_size: int,
        min_batches: int = 1,
        max_batches: int | None = None,
        max_steps: int | None = None,
    ) -> None:
        if min(batch_size, min_batches, 1 if max_batches is None else max_batches) < 1:
            raise ValueError("batch_size, min_batches and max_batches must be at least 1")
        self.sampler, self.batch_size, self.min_batches = sampler, batch_size, min_batches
        self._clips = list(sampler.dataset.by_clip(range(len(sampler.dataset))).values())
        self._max_steps = max_steps
        parts = sum(map(self._parts, self._clips))
        room = max(1, batch_size * parts // max(1, len(sampler.dataset)))
        self._clips_per_batch = min(room, math.ceil(parts / max_batches)) if max_batches else 1
        self._batches = math.ceil(parts / self._clips_per_batch)

    def __iter__(self) -> Iterator[list[int]]:
        rng, total = np.random.default_rng([self.sampler.seed, self.sampler.epoch]), len(self) * self.sampler.world_size
        batches: list[SeededBatch] = []
        while len(batches) < total:
            parts = [part for clip in self._clips for part in np.array_split(rng.permutation(clip), self._parts(clip))]
            for some in _cut(rng.permutation(len(parts)).tolist(), self._clips_per_batch):
                batches.append(SeededBatch(np.concatenate([parts[i] for i in some]).tolist(), int(rng.integers(2**32))))
        return iter(batches[self.sampler.rank : total : self.sampler.world_size])

    def __len__(self) -> int:
        return max(self.min_batches, math.ceil(self._batches / self.sampler.world_size))

    def _parts(self, clip: list[int]) -> int:
        size, dataset = self.batch_size, self.sampler.dataset
        if self._max_steps:
            size = min(size, max(1, self._max_steps // dataset.joined.steps(dataset.queries[clip[0]])))
        return math.ceil(len(clip) / size)


def _cut(indices: list[int], size: int) -> list[list[int]]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]
