"""An exported model in the place of a localizer."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.model import BaseModel
from torch import Tensor

from ..checkpoints.onnx_file import Session, unflatten
from ..checkpoints.reading import feature_mismatches, features_of, warn_of_method
from ..checkpoints.record import check_record, differences, record_of
from ..errors import InputError
from ..fileio.arrays import reading
from ..models.localizers.fallback import NO_EMBEDDINGS
from ..models.localizers.outputs import Outputs, decode
from ..registry import MODELS, build
from ..structures.data_sample import NLQDataSample
from .adapt import adapt_config
from .devices import DeviceName
from .runner import building

QUERY_INPUTS = ("text", "text_mask", "embeddings")
_DECODING = tuple(f"model.head.{name}=" for name in ("max_spans", "nms_sigma", "shift_steps"))
_STEPS_PER_RUN = {False: 2**13, True: 2**18}  # of all of a run's queries together, without and with late fusion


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
        self.stored = dict(meta=self.session.meta)

    def stand_in(self, cfg: Config, features: Mapping[str, Any]) -> None:
        """Become the model of ``cfg``, unless that or the dataset's ``features`` differ from the file's."""
        trained = features_of(self.stored)
        if found := feature_mismatches(trained, features):
            raise InputError(f"{self.path}: {'; '.join(found)}")
        warn_of_method(self.path, trained, features)
        adapt_config(cfg, self.stored)
        changed = differences(self.session.meta["record"], record_of(cfg), "model")
        if fixed := [one for one in changed if not one.startswith(_DECODING)]:
            raise InputError(f"{self.path}: was exported with {'; '.join(fixed)}, which is fixed in its graph")
        check_record(self.path, self.stored, cfg)
        with building(cfg), torch.device("meta"):
            outline = build(MODELS, cfg.model.to_dict())
            self._decoding = outline.head, outline.late_fusion  # in a tuple, so that nothing moves it to a device
        cfg.model, cfg.load_from = dict(type=lambda: self), None

    def forward(self, inputs: Mapping[str, Tensor], data_samples: Sequence[NLQDataSample], mode: str) -> Any:  # type: ignore[override]
        with reading(self.path):
            if missing := [name for name in self.session.inputs if name not in inputs]:
                unmade = f"reads {missing}, which no transform in the dataset's pipeline adds"
                raise InputError(NO_EMBEDDINGS if "embeddings" in missing else unmade)
            try:
                return decode(self._decoding[0], self._passes(inputs), data_samples)
            except InputError:
                raise
            except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
                raise InputError(f"its graph gives what its head cannot read: {error!r}") from None

    def _passes(self, inputs: Mapping[str, Tensor]) -> Iterator[Outputs]:
        size = max(1, _STEPS_PER_RUN[self._decoding[1]] // inputs["video"].shape[1])
        for clip in range(len(inputs["video"])):
            for rows in (inputs["clip_index"] == clip).nonzero()[:, 0].split(size):
                some = {name: inputs[name][rows if name in QUERY_INPUTS else [clip]] for name in self.session.inputs}
                named = self.session.run(some)
                if not all(x.isfinite().all() for x in named.values()):
                    raise InputError("gives NaN or infinity")
                yield unflatten(named)
