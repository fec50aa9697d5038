"""The ONNX file: a graph, and a checkpoint's ``meta`` as JSON. The file may be a stranger's."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError, require
from .migrations import upgrade
from .reading import check_meta

MAX_BYTES = 2**31 - 1  # of any protobuf message
META_KEY = "handtraj_plugin"


def libraries() -> tuple[ModuleType, ModuleType]:
    """onnx and ONNX Runtime. The latter reports its use to Microsoft, unless told otherwise before it is imported."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnx, runtime = require("onnx", "onnx"), require("onnxruntime", "onnx")
    runtime.disable_telemetry_events()
    return onnx, runtime


class Session:
    """A file's ``meta``, and its graph under ONNX Runtime on the CPU. Errors don't name the file."""

    def __init__(self, content: bytes) -> None:
        onnx, runtime = libraries()
        self.meta = _checked_meta(onnx, content)
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        options.add_session_config_entry("session.load_model_format", "ONNX")  # the format that was checked
        try:
            self._session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=False)
        except Exception as error:  # its errors share no other base
            raise InputError(f"cannot be loaded by ONNX Runtime: {error}") from None
        self.inputs: Sequence[str] = [one.name for one in self._session.get_inputs()]

    @classmethod
    def open(cls, path: Path) -> "Session":
        if path.stat().st_size > MAX_BYTES:
            raise InputError("is past the limit of 2 GiB")
        return cls(path.read_bytes())

    def run(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        names = [one.name for one in self._session.get_outputs()]
        given = {name: inputs[name].numpy() for name in self.inputs}
        try:
            arrays = self._session.run(names, given)
            return {name: torch.from_numpy(array) for name, array in zip(names, arrays, strict=True)}
        except Exception as error:
            raise InputError(f"fails under ONNX Runtime: {' '.join(str(error).split())}") from None


def _checked_meta(onnx: ModuleType, content: bytes) -> dict[str, Any]:
    from google.protobuf.message import DecodeError

    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError:
        model = None
    if model is None or not model.graph.node:
        raise InputError("is cut off, damaged or not an ONNX file")
    for part in _parts(model):
        if isinstance(part, onnx.TensorProto) and (part.external_data or part.data_location):
            raise InputError("keeps data in other files, which are never loaded")
        if isinstance(part, onnx.NodeProto) and (part.domain or part.op_type in ("Loop", "Scan")):
            raise InputError(f"uses the operator {part.op_type!r:.60}; custom operators and loops are never run")
    text = next((entry.value for entry in model.metadata_props if entry.key == META_KEY), None)
    if text is None:
        raise InputError("does not describe its pipeline: it was not written by `handtraj export`, or is cut off")
    try:
        meta = json.loads(text)
    except (RecursionError, ValueError):
        meta = None
    if not isinstance(meta, dict) or not meta.get("record"):
        raise InputError("is damaged: its metadata is no record of a model")
    check_meta(meta)
    upgrade(dict(meta=meta))
    return meta


def _parts(message: Any) -> Iterator[Any]:
    """A protobuf message and all those within it: tensors also hide in attributes, branches and functions."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(inner)
