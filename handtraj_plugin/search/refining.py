"""A closer look at the best moments: the frames between those of the index, where they can be had."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..structures import TimeGrid
from .frozen import FrozenModels
from .searchable import Searchable, inverse_norms


def can_refine(one: Searchable, frozen: FrozenModels | None) -> bool:
    """Whether its features hold those frames, or they can be read from its video."""
    if one.scene is None or not one.scene.is_coarse or len(one.scene.frames) < 2:
        return False
    return one.scene.between is not None or (frozen is not None and one.clip.video is not None)


def rows_to_refine(
    clips: Mapping[str, Searchable], marks_sec: Mapping[str, Sequence[float]], count: int
) -> dict[str, list[int]]:
    """The ``count`` gaps that are nearest to the marks, by video. Gap ``i`` follows row ``i``."""
    gaps = []
    for name, marks in marks_sec.items():
        scene = clips[name].scene
        assert scene is not None
        times_sec = scene.grid.to_seconds(np.arange(len(scene.frames) - 1) + 0.5)
        distances = np.abs(times_sec[:, None] - np.array(marks)).min(1).round(3)
        gaps += [(distances[row], name, int(row)) for row in np.argsort(distances, kind="stable")[:count]]
    rows: dict[str, list[int]] = {name: [] for name in marks_sec}
    for _, name, row in sorted(gaps)[:count]:
        rows[name].append(row)
    return rows


def finer_cosines(
    one: Searchable, gaps: Sequence[int], embeddings: np.ndarray, frozen: FrozenModels | None
) -> tuple[np.ndarray, TimeGrid, np.ndarray]:
    """Each embedding's cosines at half the step, that grid, and the rarity on it.

    Only the frames in ``gaps`` are used, and the rest is interpolated, so the answer is the same whatever is cached.
    """
    scene, rows = one.scene, np.array(gaps, int)
    assert scene is not None
    grid = TimeGrid(2 * scene.grid.num_steps - 1, scene.grid.step_sec / 2, scene.grid.start_sec)
    coarse = [scene.rarity, *map(scene.cosines, embeddings)]
    fine = np.stack([np.interp(np.arange(grid.num_steps) / 2, np.arange(len(row)), row) for row in coarse])
    if len(rows):
        if scene.between is not None:
            frames = scene.between[rows]
        else:
            assert frozen is not None and one.clip.video is not None
            frames = frozen.frames_at(one.clip.video, grid.to_seconds(2 * rows + 1).tolist())
        fine[1:, 2 * rows + 1] = embeddings @ frames.T * inverse_norms(frames)
    return fine[1:], grid, fine[0]
