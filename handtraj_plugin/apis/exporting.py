"""``handtraj export``."""

import copy
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..checkpoints.features import features_of
from ..checkpoints.migrations import FORMAT_VERSION
from ..checkpoints.onnx_graph import to_onnx
from ..checkpoints.private import write_private
from ..checkpoints.reading import is_exported, read_checkpoint
from ..checkpoints.record import record_of
from ..checkpoints.weights import fit_weights, load_private, load_taught
from ..engine.config import ConfigSource
from ..engine.fitted_config import checkpoint_config
from ..engine.runner import building
from ..errors import InputError, naming
from ..fileio.atomic import atomic_write
from ..fileio.overwrite import refuse_overwrite, require_writable
from ..models import BaseLocalizer
from ..registry import MODELS, build

logger = logging.getLogger("handtraj_plugin")


def export(
    checkpoint: str | Path,
    out: str | Path,
    *,
    config: ConfigSource | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> Path:
    """Write the checkpoint's model as one ONNX file. ``config`` is for a checkpoint that records no model.

    That file holds no training example. Where the checkpoint has exemplars, a private file beside it gets them.
    """
    refuse_overwrite(out, [checkpoint])
    if not is_exported(out):
        raise InputError(f"{out}: must end in .onnx, by which `handtraj test` knows it")
    require_writable(out, folder=False)
    stored = read_checkpoint(checkpoint)
    cfg, features = checkpoint_config(checkpoint, stored, config, cfg_options=cfg_options), features_of(stored)
    if not {"model", "dataset"} <= (record := record_of(cfg)).keys():
        raise InputError(f"{cfg.filename}: cannot be recorded: its model and test loader must be plain data")
    record["training"] = stored["meta"].get("record", {}).get("training", record.get("training", {}))
    cfg.model.pop("amp", None)
    with building(cfg):
        model = build(MODELS, cfg.model).eval()
    if not isinstance(model, BaseLocalizer):
        raise InputError(f"{cfg.filename}: its model must be a subclass of handtraj_plugin.models.BaseLocalizer")
    with naming(checkpoint):
        model.load_state_dict(fit_weights(stored, model))
        load_taught(model, stored)
    load_private(whole := copy.deepcopy(model), checkpoint, stored)
    meta = dict(format_version=FORMAT_VERSION, record=record, dataset_meta=features)
    meta["trained_on"] = stored["meta"].get("trained_on", [])
    try:
        if any(not value.equal(model.get_buffer(name)) for name, value in whole.private_state().items()):
            meta["private"] = write_private(Path(out).parent, to_onnx(whole, meta), ".onnx")
            logger.info("Wrote the private file %s beside it. Hand on only %s.", meta["private"], Path(out).name)
        content = to_onnx(model, meta)
    except (AttributeError, InputError, RuntimeError) as error:
        raise InputError(f"{checkpoint}: cannot be exported: {error}") from None
    with atomic_write(out) as file:
        file.write(content)
    return Path(out)
