"""A localizer as an ONNX graph, for one clip of any length and any number of queries and tokens.

The graph is a trace, which takes seconds. A trace can take a size for a constant without a word, so each
graph is compared with its model at other sizes.
"""

import io
import json
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..errors import InputError
from ..models import ObjectEncoder, TrajectoryEncoder
from ..models.localizers.composed import ComposedLocalizer
from ..models.localizers.outputs import Outputs
from .onnx_file import META_KEY, Session, flatten, libraries

_OPSET = 17
_TRACED = dict(steps=22, queries=3, tokens=5, objects=2)
_COMPARED = dict.fromkeys(_TRACED, 1), dict(steps=75, queries=2, tokens=7, objects=3)
_TOLERANCE = 1e-3  # of an output's largest value

_Shape = tuple[int | str, ...]  # a name stands for a size that varies


def to_onnx(model: ComposedLocalizer, meta: Mapping[str, Any]) -> bytes:
    """The file's content, for a model in float32 and in eval mode on the CPU. The model is left as it was."""
    onnx, _ = libraries()
    shapes = _input_shapes(model)
    graph, example, buffer = _Graph(model, list(shapes)).eval(), _example(shapes, _TRACED), io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of sizes taken for constants, which the comparison judges
        outputs = graph.named(example)  # this also fills the caches, which the trace then reads as constants
        torch.onnx.export(
            graph,
            tuple(example.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(shapes),
            output_names=list(outputs),
            dynamic_axes={k: {i: n for i, n in enumerate(shape) if isinstance(n, str)} for k, shape in shapes.items()},
            opset_version=_OPSET,
            dynamo=False,
        )
        proto = onnx.ModelProto.FromString(buffer.getvalue())
        proto.metadata_props.add(key=META_KEY, value=json.dumps(meta))
        session = Session(content := proto.SerializeToString())
        for sizes in _COMPARED:
            inputs = _example(shapes, sizes)
            _compare(graph.named(inputs), session.run(inputs))
    return content


class _Graph(nn.Module):
    def __init__(self, model: ComposedLocalizer, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def named(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        clip_index = torch.zeros(inputs["text"].shape[0], dtype=torch.long)
        outputs = self.model.outputs(inputs := {**inputs, "clip_index": clip_index})
        if not (rule := self.model.fallback).moments:
            return flatten(outputs)
        taught = rule.is_taught(inputs["embeddings"])
        return flatten(Outputs(outputs.head, outputs.gates, *rule.judge(inputs))) | dict(taught=taught)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        with _Exportable():
            return tuple(self.named(dict(zip(self.names, tensors, strict=True))).values())


def _unflatten(x: Tensor, dim: int, sizes: tuple[int, ...]) -> Tensor:
    shape = x.shape
    return x.reshape(*shape[:dim], *sizes, *shape[dim % len(shape) + 1 :])


class _Exportable(TorchFunctionMode):
    """Other spellings of the operations that the exporter lacks, or gives fixed sizes or the wrong type."""

    spellings: Mapping[Any, Callable[..., Tensor]] = {
        Tensor.mT.__get__: lambda x: x.transpose(-2, -1),  # type: ignore[attr-defined]
        Tensor.cos: lambda x: (x + torch.pi / 2).sin(),  # ONNX Runtime 1.23 has no cosine in float64
        Tensor.cumsum: lambda x, dim: torch.cumsum(x.long() if x.dtype == torch.bool else x, dim),
        Tensor.unflatten: _unflatten,
    }

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.spellings.get(func, func)(*args, **(kwargs or {}))


def _input_shapes(model: ComposedLocalizer) -> dict[str, _Shape]:
    video_dim, text_dim = model.backbone.video_dim, model.backbone.text_dim
    arrays: dict[str, _Shape] = dict(video=(1, "steps", video_dim), text=("queries", "tokens", text_dim))
    for name, encoder in model.stream_encoders.items():
        if isinstance(encoder, TrajectoryEncoder):
            arrays[name] = 1, "steps", *encoder.projections.shape[:2]
        elif isinstance(encoder, ObjectEncoder):
            arrays[name] = 1, "steps", "objects", encoder.embed.in_features
        elif step_shape := getattr(encoder, "step_shape", None):
            arrays[name] = 1, "steps", *step_shape
        else:
            raise InputError(f"{type(encoder).__name__} needs a step_shape, the shape of one step of its input")
    shapes = arrays | {f"{name}_mask": shape[:-1] for name, shape in arrays.items()}
    if model.fallback.moments or model.reads_embeddings:
        shapes["embeddings"] = "queries", video_dim
    return shapes


def _example(shapes: Mapping[str, _Shape], sizes: Mapping[str, int]) -> dict[str, Tensor]:
    generator, inputs = torch.Generator().manual_seed(0), {}
    for name, shape in shapes.items():
        values = torch.rand([sizes[n] if isinstance(n, str) else n for n in shape], generator=generator)
        is_whole = name in ("video_mask", "text_mask")
        inputs[name] = (values < 0.7) | is_whole if name.endswith("_mask") else values - 0.5
    return inputs


def _compare(expected: Mapping[str, Tensor], found: Mapping[str, Tensor]) -> None:
    for name, tensor in expected.items():
        tolerance = _TOLERANCE * max(1, float(tensor.float().abs().max()))
        if tensor.shape != found[name].shape or not (tensor.float() - found[name].float()).abs().max() <= tolerance:
            raise InputError(f"the graph's '{name}' differs from the model's at another size")
