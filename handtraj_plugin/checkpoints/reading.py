"""Reading a checkpoint safely, in today's format."""

import shutil
from pathlib import Path
from typing import Any

from torch import Tensor, strided

from ..errors import InputError
from ..fileio.arrays import read_torch, reading
from .features import check_features
from .migrations import FORMAT_VERSION, upgrade
from .private import PRIVATE_NAME, private_file
from .record import is_plain, is_record

MAX_BYTES = 8 * 2**30


def is_exported(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".onnx"


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Ours or GroundNLQ's, in today's format. Only tensors and plain data are loaded."""
    with reading(path):
        if is_exported(path):
            raise InputError("is an exported model, which only answers questions; give its checkpoint")
        checkpoint = read_torch(Path(path), MAX_BYTES)
        if not (isinstance(checkpoint, dict) and is_tensors(checkpoint.get("state_dict"))):
            raise InputError("is not a checkpoint: it has no 'state_dict' of tensors")
        check_meta(checkpoint.get("meta", {}))
        upgrade(checkpoint)
        parts = [checkpoint.get(key, {}) for key in ("state_dict", "taught", "private")]
        if not all(map(is_tensors, parts)):
            raise InputError("is damaged: what it remembers of training is not tensors")
        declared = sum(tensor.numel() for part in parts for tensor in part.values())
        if declared > 2 * Path(path).stat().st_size + 2**20:  # views can repeat one stored number without end
            raise InputError(f"declares {declared:,} weights, more than it holds")
    return checkpoint


def move_checkpoint(path: str | Path, target: str | Path) -> None:
    """Move a checkpoint to the file ``target``, and put its private file beside that."""
    if private := private_file(path, read_checkpoint(path)["meta"]):
        shutil.copy(private, Path(target).parent)
    shutil.move(path, target)


def is_tensors(value: Any) -> bool:
    return isinstance(value, dict) and all(type(k) is str and _is_dense(v) for k, v in value.items())


def _is_dense(value: Any) -> bool:
    """A tensor of real numbers, each of them stored: no model can take another kind."""
    is_strided = isinstance(value, Tensor) and value.layout == strided
    return is_strided and not (value.is_meta or value.is_nested or value.is_quantized or value.is_complex())


def check_meta(meta: Any) -> None:
    if not isinstance(meta, dict):
        raise InputError("is not a checkpoint: its 'meta' is not a dict")
    if (version := meta.get("format_version", 1)) not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"has format version {version}; upgrade handtraj_plugin to read it")
    settings = meta.get("settings", {})
    if not (is_record(meta.get("record", {})) and isinstance(settings, dict) and is_plain(settings)):
        raise InputError("is damaged: its record of the model is not a small tree of plain data")
    if "private" in meta and not PRIVATE_NAME.fullmatch(str(meta["private"])):
        raise InputError("is damaged: it names an impossible private file")
    trained_on = meta.get("trained_on", [])
    if not (isinstance(trained_on, list) and all(isinstance(one, str) for one in trained_on)):
        raise InputError("is damaged: its signatures of the training clips are no list of text")
    check_features(meta.get("dataset_meta") or {})
