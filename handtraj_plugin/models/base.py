"""The contract between a model and every command."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from mmengine.model import BaseModel
from torch import Tensor

from ..errors import InputError
from ..structures import TRAINED, Prediction, TimeGrid
from ..structures.data_sample import NLQDataSample
from .layers import as_array
from .novelty import NoveltyTest

Inputs = Mapping[str, Tensor]
Samples = Sequence[NLQDataSample]
Shape = tuple[int | str, ...]  # a name stands for a size that varies

_HALF_TYPES = {False: None, True: torch.bfloat16, "bfloat16": torch.bfloat16, "float16": torch.float16}


class BaseLocalizer(BaseModel):
    """A subclass that writes ``loss`` and ``predict`` works in ``train``, ``test``, ``study``, ``ask`` and ``serve``.

    It can write ``encode`` and ``answer`` in the place of ``predict``. A clip is then encoded once for all questions.

    For ``B`` queries, ``inputs`` holds ``video (B, T, C)``, ``text (B, L, C)`` and each stream of the pipeline, all
    with a ``<name>_mask``; and ``embeddings (B, C)`` where frames and text share a space. In training it also holds
    the answers in steps: ``spans (B, 2)``, NaN for what never happens, and ``other_spans (B, K, 2)`` if a question has
    more. Each data sample has its ``query``, and the ``grid`` that turns steps into seconds.

    Args:
        fallback: The options of the ``NoveltyTest``, which tells the post-processor ``ZeroShotFallback`` which
            questions are out of distribution. With None, none is.
        amp: True, ``'bfloat16'`` or ``'float16'`` runs ``amp_context`` in 16 bits.
        data_preprocessor: By default an ``NLQDataPreprocessor``.
    """

    #: If true, video and streams have a row for each clip, and ``clip_index (B,)`` names each query's row.
    shares_clips = False
    #: The streams that it reads, or None for all that the pipeline adds.
    streams: Sequence[str] | None = None
    #: Whether its first score is the chance that the moment is there at all, from which ``found`` follows.
    gives_probability = False
    #: What its predictions give as their ``source``.
    source = TRAINED

    # The next five hold the beginnings of names.
    #: Non-persistent buffers that hold single training examples. They go in a private file.
    private_buffers: tuple[str, ...] = ()
    #: Likewise, those on which further training depends, but no answer.
    training_buffers: tuple[str, ...] = ()
    #: What a baseline's checkpoint lacks. It keeps its initial values in a warm start, and has its own learning rate.
    new_weights: tuple[str, ...] = ("stream_encoders.", "neck.")
    #: What ``--reset-heads`` starts afresh.
    head_weights: tuple[str, ...] = ("head.",)
    #: What any checkpoint may lack, since no answer depends on it.
    optional_weights: tuple[str, ...] = ()

    def __init__(
        self,
        *,
        fallback: Mapping[str, float] | None = MappingProxyType({}),
        amp: bool | str = False,
        data_preprocessor: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor or dict(type="handtraj_plugin.NLQDataPreprocessor"))
        if amp not in _HALF_TYPES:
            raise ValueError(f"amp must be False, True, 'bfloat16' or 'float16', not {amp!r}")
        self.amp = amp
        self.novelty = NoveltyTest(max_wording=torch.inf) if fallback is None else NoveltyTest(**fallback)

    def loss(self, inputs: Inputs, data_samples: Samples) -> dict[str, Tensor]:
        """Scalars by name. Those with ``loss`` in their name are summed and minimised, and all are logged."""
        raise NotImplementedError(f"{type(self).__name__} has no loss")

    def predict(self, inputs: Inputs, data_samples: Samples) -> Sequence[Any]:
        """For each query: spans ``(K, 2)`` in seconds, best first; scores ``(K,)``; and perhaps a timeline ``(T,)``.

        A fourth item can give the mean gate of each fusion block, as a list for each stream.
        """
        return self.answer(self.encode(inputs), inputs, data_samples)

    def encode(self, clips: Inputs) -> Any:
        """The work on the video and the streams that no question changes."""
        return clips

    def answer(self, encoded: Any, questions: Inputs, data_samples: Samples) -> Sequence[Any]:
        """The rest of ``predict``. ``questions`` has the text and ``clip_index``."""
        raise NotImplementedError(f"{type(self).__name__} has no predict")

    def timelines(self, clips: Sequence[tuple[Any, TimeGrid]], questions: Inputs) -> list[np.ndarray] | None:
        """Optional: ``(B, T)`` scores for each encoded clip, if they cost far less than ``answer``.

        A search of many videos then asks for spans only in those with the highest.
        """
        return None

    @property
    def encodes_once(self) -> bool:
        """Whether ``encode`` and ``answer`` can be called apart, as they cannot in a model with its own ``predict``."""
        return type(self).predict is BaseLocalizer.predict

    def span_givers(self) -> list[Any]:
        """The parts whose ``max_spans`` says how many spans an answer has."""
        return [part for part in self.modules() if isinstance(getattr(part, "max_spans", None), int)]

    def graph_inputs(self) -> dict[str, Shape]:
        """For ``export``: the shapes of one clip's inputs, without the masks."""
        raise InputError("only GroundNLQ and Match can, with any neck but their own predict")

    def graph_outputs(self, inputs: Inputs) -> dict[str, Tensor]:
        """For ``export``: the network's raw outputs by name."""
        raise NotImplementedError

    def decode_graph(self, outputs: Inputs, data_samples: Samples) -> Sequence[Any]:
        """What ``predict`` gives, from ``graph_outputs``. It reads no weights."""
        raise NotImplementedError

    def forward(self, inputs: Inputs, data_samples: Samples = (), mode: str = "predict") -> Any:
        """mmengine's entry. In the mode ``predict`` each sample gets the network's own ``prediction``."""
        if mode == "loss":
            losses = self.loss(self._as_read(inputs), data_samples)
            if not (isinstance(losses, dict) and any("loss" in name for name in losses)):
                raise InputError(f"{type(self).__name__}: loss must return a dict with 'loss' in a name")
            return losses
        if mode != "predict":
            raise ValueError(f"{type(self).__name__} has the modes 'loss' and 'predict', not {mode!r}")
        for sample, prediction in zip(data_samples, self.predictions(inputs, data_samples), strict=True):
            sample.prediction = prediction
        return data_samples

    @torch.no_grad()
    def predictions(self, inputs: Inputs, data_samples: Samples, encoded: Any = None) -> list[Prediction]:
        """``predict``, checked and clipped. With ``encoded`` clips, ``inputs`` needs only the questions."""
        if encoded is None:
            rows = list(self.predict(self._as_read(inputs), data_samples))
        else:
            rows = list(self.answer(encoded, inputs, data_samples))
        if len(rows) != len(data_samples):
            raise InputError(f"{type(self).__name__}: predict must return a (spans, scores) for each query")
        predictions = [self._prediction(sample, *row) for sample, row in zip(data_samples, rows, strict=True)]
        if not self.novelty.statistics:
            return predictions
        is_new, is_taught = self.novelty.verdicts(inputs)
        verdicts = zip(predictions, is_new.tolist(), is_taught.tolist(), strict=True)
        return [replace(one, is_new=new, is_taught=taught) for one, new, taught in verdicts]

    def private_state(self, *, training: bool = False) -> dict[str, Tensor]:
        starts = (*self.private_buffers, *(self.training_buffers if training else ()))
        return {name: value for name, value in self.named_buffers() if name.startswith(starts)}

    def amp_context(self, like: Tensor) -> AbstractContextManager:
        """Without ``amp`` nothing is set, so that a caller's own autocast holds."""
        return torch.autocast(like.device.type, _HALF_TYPES[self.amp]) if self.amp else nullcontext()

    def _as_read(self, inputs: Inputs) -> Inputs:
        """Unless the model ``shares_clips``, each query gets its own copy of its clip."""
        if self.shares_clips or "clip_index" not in inputs:
            return inputs
        per_query = {name: value[inputs["clip_index"]] for name, value in clip_inputs(inputs).items()}
        return {name: value for name, value in inputs.items() if name != "clip_index"} | per_query

    def _prediction(
        self, sample: NLQDataSample, spans: Any, scores: Any, timeline: Any = None, gates: Any = None
    ) -> Prediction:
        query, grid = sample.query, sample.grid
        spans, scores = as_array(spans).astype(float), as_array(scores)
        if scores.ndim != 1 or (spans.shape != (len(scores), 2) and spans.size + scores.size):
            raise InputError(f"a model must give spans (K, 2) and scores (K,), not {spans.shape} and {scores.shape}")
        if np.isnan(spans).any() or np.isnan(scores).any():
            raise InputError(f"the model gives NaN for '{query.uid}'")
        spans = np.maximum.accumulate(spans.reshape(-1, 2), axis=1)  # a reversed span is an empty one
        return Prediction(
            **query.ids,
            spans_sec=spans.clip(0, query.duration_sec or grid.duration_sec),
            scores=scores,
            timeline=None if timeline is None else as_array(timeline)[: grid.num_steps],
            gates=dict(gates or {}),
            source=self.source,
        )


def clip_inputs(inputs: Inputs) -> dict[str, Tensor]:
    """Those of a batch that have a row for each clip: the video, the streams, their masks, and ``step_sec``."""
    streams = [name for name in inputs if f"{name}_mask" in inputs and name != "text"]
    names = [*streams, *(f"{name}_mask" for name in streams), "step_sec"]
    return {name: inputs[name] for name in names if name in inputs}
