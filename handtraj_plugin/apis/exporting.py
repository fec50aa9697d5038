"""``handtraj export``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..checkpoints.onnx_graph import to_onnx
from ..checkpoints.reading import FORMAT_VERSION, features_of, fit_weights, is_exported, read_checkpoint
from ..checkpoints.record import record_of
from ..engine.config import ConfigSource
from ..engine.recorded_config import checkpoint_config
from ..engine.runner import building
from ..errors import InputError
from ..fileio.arrays import reading
from ..fileio.atomic import atomic_write
from ..fileio.overwrite import refuse_overwrite, require_writable
from ..registry import MODELS, build


def export(
    checkpoint: str | Path,
    out: str | Path,
    *,
    config: ConfigSource | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> Path:
    """Write the checkpoint's model as one ONNX file. ``config`` is for a checkpoint that records no model."""
    refuse_overwrite(out, [checkpoint])
    if not is_exported(out):
        raise InputError(f"{out}: must end in .onnx, by which `handtraj test` knows it")
    require_writable(out, folder=False)
    stored = read_checkpoint(checkpoint)
    cfg, features = checkpoint_config(checkpoint, stored, config, cfg_options=cfg_options), features_of(stored)
    if not (record := record_of(cfg)):
        raise InputError(f"{cfg.filename}: cannot be recorded: its model and test loader must be plain data")
    record["training"] = stored.get("meta", {}).get("record", {}).get("training", record["training"])
    cfg.model.pop("amp", None)
    with building(cfg):
        model = build(MODELS, cfg.model).eval()
    with reading(checkpoint):
        model.load_state_dict(fit_weights(stored, model))
    try:
        content = to_onnx(model, dict(format_version=FORMAT_VERSION, record=record, dataset_meta=features))
    except (InputError, RuntimeError) as error:
        raise InputError(f"{checkpoint}: cannot be exported: {error}") from None
    with atomic_write(out) as file:
        file.write(content)
    return Path(out)
