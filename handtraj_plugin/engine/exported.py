"""An exported model in the place of a localizer."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from ..checkpoints.differences import differences
from ..checkpoints.onnx_file import Session
from ..checkpoints.private import announced_private_file
from ..checkpoints.record import record_of, stored_record
from ..errors import InputError, naming
from ..fileio.arrays import reading
from ..models import BaseLocalizer
from ..models.base import Inputs, Samples
from ..models.novelty import NO_EMBEDDINGS
from ..models.options import DECODING
from ..registry import MODELS, build
from ..structures import Prediction
from .devices import DeviceName
from .launch import is_launched
from .runner import building

_STEPS_PER_PASS = 2**15  # of all of a pass's queries together


class ExportedLocalizer(BaseLocalizer):
    """Runs the file's graph, and has the recorded model decode it. ``stored`` is like a checkpoint without weights.

    It is not registered, so no record can name it.
    """

    shares_clips = True

    def __init__(
        self, path: str | Path, *, amp: bool = False, device: DeviceName = None, launcher: str | None = None
    ) -> None:
        super().__init__()
        with reading(path):
            if amp or is_launched(launcher) or str(device or "auto") not in ("auto", "cpu"):
                raise InputError("runs in one process, on the CPU and in float32; for anything else use its checkpoint")
            self.path, self.session = path, Session.open(Path(path))
        self.stored = dict(meta=self.session.meta)
        if private := announced_private_file(path, self.session.meta):  # the same graph, with the exemplars
            with reading(private):
                self.session = Session.open(private)

    def take_decoding(self, cfg: Config) -> None:
        """Decode as the model of ``cfg`` does, unless its network differs from the file's."""
        changed = differences(stored_record(self.stored["meta"]), record_of(cfg), "model")
        if fixed := [str(one) for one in changed if not DECODING.fullmatch(one.key)]:
            raise InputError(f"{self.path}: was exported with {'; '.join(fixed)}, which is fixed in its graph")
        with building(cfg), torch.device("meta"):
            outline = build(MODELS, cfg.model.to_dict())
        if not isinstance(outline, BaseLocalizer):
            raise InputError(f"{self.path}: is damaged: it records a model that cannot be exported")
        self._decode, self._span_givers = outline.decode_graph, outline.span_givers()  # no child, so it is never moved
        self.gives_probability, self.streams = outline.gives_probability, outline.streams

    def span_givers(self) -> list[Any]:
        return self._span_givers

    def predictions(self, inputs: Inputs, data_samples: Samples, encoded: Any = None) -> list[Prediction]:
        """For one clip."""
        with naming(self.path):
            return list(self._predictions({**inputs, **(encoded or {})}, data_samples))

    def _predictions(self, inputs: Inputs, data_samples: Samples) -> Iterator[Prediction]:
        if missing := [name for name in self.session.inputs if name not in inputs]:
            unmade = f"reads {missing}, which no transform in the dataset's pipeline adds"
            raise InputError(NO_EMBEDDINGS if "embeddings" in missing else unmade)
        size = max(1, _STEPS_PER_PASS // inputs["video"].shape[1])
        for start in range(0, len(data_samples), size):
            rows = slice(start, start + size)
            questions = {name: inputs[name][rows] for name in ("text", "text_mask", "embeddings") if name in inputs}
            outputs, samples = self.session.run({**inputs, **questions}), data_samples[rows]
            if not all(x.isfinite().all() for x in outputs.values()):
                raise InputError("gives NaN or infinity")
            yield from self._decoded(outputs, samples)

    def _decoded(self, outputs: Inputs, samples: Samples) -> list[Prediction]:
        """A graph can give anything, so a failure here cannot be pinned on the file or on the head."""
        try:
            is_new = outputs["untrained"].tolist() if "untrained" in outputs else [False] * len(samples)
            is_taught = outputs["taught"].tolist() if "taught" in outputs else [True] * len(samples)
            return [
                replace(self._prediction(sample, *row), is_new=bool(new), is_taught=bool(taught))
                for sample, row, new, taught in zip(
                    samples, self._decode(outputs, samples), is_new, is_taught, strict=True
                )
            ]
        except InputError:
            raise
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"decoding its graph's outputs failed: {error!r}. If the file is as `handtraj export` wrote it,"
                " the fault is handtraj's, so please report it"
            ) from error
