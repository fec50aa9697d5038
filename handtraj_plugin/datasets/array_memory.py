"""Arrays that are read again in every epoch."""

from collections.abc import Callable, Hashable

import numpy as np
from torch.utils.data import get_worker_info


class ArrayMemory:
    """Keeps the first arrays that fit in ``max_bytes``, and hands out copies, which a transform may change.

    Nothing is evicted: every epoch reads everything, so an array that made room would be needed before its successor.
    """

    def __init__(self, max_bytes: int) -> None:
        self._free_bytes = max_bytes
        self._arrays: dict[Hashable, np.ndarray] = {}

    def get(self, key: Hashable, read: Callable[[], np.ndarray]) -> np.ndarray:
        if key not in self._arrays:
            if (array := read()).nbytes > self._free_bytes or get_worker_info():  # a worker lasts one epoch
                return array
            self._arrays[key] = array
            self._free_bytes -= array.nbytes
        return self._arrays[key].copy()
