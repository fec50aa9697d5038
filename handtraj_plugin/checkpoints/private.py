"""The file beside a model that holds its single training examples, so that the model's own file can be handed on."""

import hashlib
import io
import logging
import mmap
import re
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..fileio.atomic import atomic_path

PRIVATE_NAME = re.compile(r"exemplars-[0-9a-f]{16}\.(pth|onnx)\.private")

logger = logging.getLogger("handtraj_plugin")


def as_content(tensors: Mapping[str, Tensor]) -> bytes:
    torch.save({name: value.cpu() for name, value in tensors.items()}, buffer := io.BytesIO())
    return buffer.getvalue()


def write_private(folder: Path, content: bytes, suffix: str) -> str:
    """Returns the file's name, for the model's ``meta['private']``. It follows the content, so none is mixed up."""
    name = f"exemplars-{hashlib.sha256(content).hexdigest()[:16]}{suffix}.private"
    with atomic_path(folder / name) as partial:
        partial.touch(0o600)
        partial.write_bytes(content)
    return name


def remove_unused(folder: Path, names: Collection[str]) -> set[str]:
    """Delete those of these private files that no checkpoint in the folder names, whatever it is called.

    Returns the rest.
    """
    used: set[str] = set()
    for path in folder.iterdir() if len(names) > 1 else ():
        if path.is_file() and not PRIVATE_NAME.fullmatch(path.name) and zipfile.is_zipfile(path):
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                used |= {name for name in names if content.find(name.encode()) >= 0}  # torch compresses nothing
    for name in set(names) - used if used else ():
        (folder / name).unlink(missing_ok=True)
    return used or set(names)


def private_file(model_file: str | Path, meta: Mapping[str, Any]) -> Path | None:
    """The model's private file, if it has one and that lies beside it."""
    places = [Path(model_file), Path(model_file).resolve()] if meta.get("private") else []
    return next((path for place in places if (path := place.with_name(meta["private"])).is_file()), None)


def announced_private_file(model_file: str | Path, meta: Mapping[str, Any]) -> Path | None:
    """``private_file``, for use. The user is told whether it was found, as the answers differ."""
    if path := private_file(model_file, meta):
        logger.info("Using the private file %s, which holds examples from training.", path)
    elif meta.get("private"):
        logger.warning("%s: its private file, %s, is not beside it. Going on without.", model_file, meta["private"])
    return path
