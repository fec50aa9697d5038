"""An exported model in the place of a localizer."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.model import BaseModel
from torch import Tensor

from ..checkpoints.differences import differences
from ..checkpoints.features import feature_mismatch, features_of
from ..checkpoints.onnx_file import Session, unflatten
from ..checkpoints.private import announced_private_file
from ..checkpoints.record import record_of, stored_record
from ..errors import InputError
from ..fileio.arrays import reading
from ..models.localizers.composed import ComposedLocalizer
from ..models.localizers.fallback import NO_EMBEDDINGS
from ..models.localizers.located import to_prediction
from ..models.localizers.outputs import Outputs, decode
from ..registry import MODELS, build
from ..structures.data_sample import NLQDataSample
from .devices import DeviceName
from .fitted_config import DECODING
from .runner import building

QUERY_INPUTS = ("text", "text_mask", "embeddings")


class ExportedModel(BaseModel):
    """Runs the file's graph, and decodes as the localizer does. ``stored`` is like a checkpoint without weights.

    It is not registered, so no record can name it.
    """

    def __init__(
        self, path: str | Path, *, amp: bool = False, device: DeviceName = None, launcher: str | None = None
    ) -> None:
        super().__init__()
        is_launched = launcher != "none" if launcher else torch.distributed.is_torchelastic_launched()
        with reading(path):
            if amp or is_launched or str(device or "auto") not in ("auto", "cpu"):
                raise InputError(
                    "runs in one process, on the CPU and in float32; for anything else test its checkpoint"
                )
            self.path, self.session = path, Session.open(Path(path))
        self._not_taught: set[bytes] = set()  # embeddings
        self.stored = dict(meta=self.session.meta)
        if private := announced_private_file(path, self.session.meta):  # the same graph, with the exemplars
            with reading(private):
                self.session = Session.open(private)

    def stand_in(self, cfg: Config, features: Mapping[str, Any]) -> None:
        """Become the model of ``cfg``, unless that or the dataset's ``features`` differ from the file's."""
        any_method = cfg.test_dataloader.dataset.get("allow_misfit", False)
        if mismatch := feature_mismatch(features_of(self.stored), features, any_method=any_method):
            raise InputError(f"{self.path}: {mismatch}")
        changed = differences(stored_record(self.stored["meta"]), record_of(cfg), "model")
        if fixed := [str(one) for one in changed if not (DECODING.fullmatch(one.key) or "shift_steps" in one.key)]:
            raise InputError(f"{self.path}: was exported with {'; '.join(fixed)}, which is fixed in its graph")
        with building(cfg), torch.device("meta"):
            outline = build(MODELS, cfg.model.to_dict())
        if not isinstance(outline, ComposedLocalizer):
            raise InputError(f"{self.path}: is damaged: it records a model that cannot be exported")
        self._decoding = outline.head, outline.steps_per_pass  # in a tuple, so that nothing moves it to a device
        self.gives_probability = outline.gives_probability
        cfg.model, cfg.load_from = dict(type=lambda: self), None

    def forward(self, inputs: Mapping[str, Tensor], data_samples: Sequence[NLQDataSample], mode: str) -> Any:  # type: ignore[override]
        with reading(self.path):
            if missing := [name for name in self.session.inputs if name not in inputs]:
                unmade = f"reads {missing}, which no transform in the dataset's pipeline adds"
                raise InputError(NO_EMBEDDINGS if "embeddings" in missing else unmade)
            try:
                rows = decode(self._decoding[0], self._passes(inputs), data_samples)
                for sample, row in zip(data_samples, rows, strict=True):
                    sample.prediction = to_prediction(row, sample)
                return data_samples
            except InputError:
                raise
            except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
                raise InputError(f"its graph gives what its head cannot read: {error!r}") from None

    def is_taught(self, embedding: Tensor) -> bool:
        """As ``BaseLocalizer``'s, for a question that the graph has answered."""
        return embedding.float().numpy().tobytes() not in self._not_taught

    def _passes(self, inputs: Mapping[str, Tensor]) -> Iterator[Outputs]:
        size = max(1, self._decoding[1] // inputs["video"].shape[1])
        for clip in range(len(inputs["video"])):
            for rows in (inputs["clip_index"] == clip).nonzero()[:, 0].split(size):
                some = {name: inputs[name][rows if name in QUERY_INPUTS else [clip]] for name in self.session.inputs}
                named = self.session.run(some)
                if not all(x.isfinite().all() for x in named.values()):
                    raise InputError("gives NaN or infinity")
                if "taught" in named:
                    self._not_taught |= {row.numpy().tobytes() for row in some["embeddings"][~named["taught"]]}
                yield unflatten(named)
