"""The contract between a model and every command."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from mmengine.model import BaseModel
from torch import Tensor

from ...errors import InputError
from ...structures import TimeGrid
from ...structures.data_sample import NLQDataSample
from .fallback import Fallback
from .located import Inputs, Located, to_prediction

Samples = Sequence[NLQDataSample]
_HALF_TYPES = {False: None, True: torch.bfloat16, "bfloat16": torch.bfloat16, "float16": torch.float16}


class BaseLocalizer(BaseModel):
    """A subclass that writes ``loss`` and ``predict`` works in ``train``, ``test``, ``study``, ``ask`` and ``serve``.

    For ``B`` queries, ``inputs`` holds ``video (B, T, C)``, ``text (B, L, C)`` and each stream of the pipeline, all
    with a ``<name>_mask``; and ``embeddings (B, C)`` where frames and text share a space. In training it also holds
    the answers in steps: ``spans (B, 2)``, NaN for what never happens, and ``other_spans (B, K, 2)`` if a question has
    more. Each data sample has its ``query``, and the ``grid`` that turns steps into seconds.

    ``fallback`` has the options of ``Fallback``. With ``amp``, True or ``'float16'``, ``amp_context`` is in 16 bits.
    """

    #: If true, video and streams have a row for each clip, and ``clip_index (B,)`` names each query's row.
    shares_clips = False
    #: The streams that it reads, or None for all that the pipeline adds.
    streams: Sequence[str] | None = None
    #: Whether its first score is the chance that the moment is there at all, from which ``found`` follows.
    gives_probability = False
    #: How the names start of the non-persistent buffers that hold single training examples. They go in a private file.
    private_buffers: tuple[str, ...] = ()
    #: Likewise, for those on which further training depends, but no answer.
    training_buffers: tuple[str, ...] = ()

    def __init__(
        self, *, fallback: dict | None = None, amp: bool | str = False, data_preprocessor: dict | None = None
    ) -> None:
        super().__init__(data_preprocessor or dict(type="handtraj_plugin.NLQDataPreprocessor"))
        if amp not in _HALF_TYPES:
            raise ValueError(f"amp must be False, True, 'bfloat16' or 'float16', not {amp!r}")
        self.amp, self.fallback = amp, Fallback(**(fallback or {}))

    def loss(self, inputs: Inputs, data_samples: Samples) -> dict[str, Tensor]:
        """Scalars by name. Those with ``loss`` in their name are summed and minimised, and all are logged."""
        raise NotImplementedError(f"{type(self).__name__} has no loss")

    def predict(self, inputs: Inputs, data_samples: Samples) -> Sequence[tuple]:
        """For each query: spans ``(K, 2)`` in seconds, best first; scores ``(K,)``; and perhaps a timeline ``(T,)``."""
        raise NotImplementedError(f"{type(self).__name__} has no predict")

    def encode(self, clips: Inputs) -> Any:
        """Optional, with ``answer``: the work on the video and the streams that no question changes."""
        return {name: value for name, value in clips.items() if _is_of_clip(name, clips)}

    def answer(self, encoded: Any, questions: Inputs, data_samples: Samples) -> Sequence[tuple]:
        """As ``predict``, for encoded clips. ``questions`` has the text and ``clip_index``."""
        return self.predict(self._as_read({**questions, **encoded}), data_samples)

    def timelines(self, clips: Sequence[tuple[Any, TimeGrid]], questions: Inputs) -> list[np.ndarray] | None:
        """Optional: ``(B, T)`` scores for each encoded clip, if they cost far less than ``answer``.

        A search of many videos then asks for spans only in those with the highest.
        """
        return None

    def forward(self, inputs: Inputs, data_samples: Samples = (), mode: str = "predict") -> Any:
        """mmengine's entry. In the mode ``predict`` each sample gets a ``prediction``, and they are returned."""
        if mode == "loss":
            losses = self.loss(self._as_read(inputs), data_samples)
            if not (isinstance(losses, dict) and any("loss" in name for name in losses)):
                raise InputError(f"{type(self).__name__}: loss must return a dict with 'loss' in a name")
            return losses
        if mode != "predict":
            raise ValueError(f"{type(self).__name__} has the modes 'loss' and 'predict', not {mode!r}")
        with torch.no_grad():
            if len(own := list(self.predict(self._as_read(inputs), data_samples))) != len(data_samples):
                raise InputError(f"{type(self).__name__}: predict must return a (spans, scores) for each query")
            rows = self.fallback([Located(*row) for row in own], inputs, data_samples)
        for sample, row in zip(data_samples, rows, strict=True):
            sample.prediction = to_prediction(row, sample)
        return data_samples

    def is_taught(self, embedding: Tensor) -> bool:
        """Whether no part is new of the wording of one question, ``(1, C)``."""
        return bool(self.fallback.is_taught(embedding))

    def private_state(self, *, training: bool = False) -> dict[str, Tensor]:
        starts = (*self.private_buffers, *(self.training_buffers if training else ()))
        return {name: value for name, value in self.named_buffers() if name.startswith(starts)}

    def amp_context(self, like: Tensor) -> AbstractContextManager:
        """Without ``amp`` nothing is set, so that a caller's own autocast holds."""
        return torch.autocast(like.device.type, _HALF_TYPES[self.amp]) if self.amp else nullcontext()

    def _as_read(self, inputs: Inputs) -> Inputs:
        if self.shares_clips or (index := inputs.get("clip_index")) is None:
            return inputs
        return {name: x[index] if _is_of_clip(name, inputs) else x for name, x in inputs.items() if x is not index}


def _is_of_clip(name: str, inputs: Inputs) -> bool:
    stem = name.removesuffix("_mask")
    return stem != "text" and f"{stem}_mask" in inputs


def has_shortcut(module: object, shortcut: str, *plain: str) -> bool:
    """Whether the optional method ``shortcut`` can stand for the methods ``plain``: no subclass has changed those."""
    for kind in type(module).__mro__:
        if shortcut in vars(kind):
            return True
        if any(name in vars(kind) for name in plain):
            break
    return False
