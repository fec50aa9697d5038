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
from ..models.base import BaseLocalizer, Shape
from .onnx_file import META_KEY, Session, libraries

_OPSET = 17
_TRACED = dict(steps=22, queries=3, tokens=5, objects=2)
_COMPARED = dict.fromkeys(_TRACED, 1), dict(steps=75, queries=2, tokens=7, objects=3)
_TOLERANCE = 1e-3  # of an output's largest value


def to_onnx(model: BaseLocalizer, meta: Mapping[str, Any]) -> bytes:
    """The file's content, for a model in float32 and in eval mode on the CPU. The model is left as it was."""
    onnx, _ = libraries()
    shapes = model.graph_inputs()
    shapes |= {f"{name}_mask": shape[:-1] for name, shape in shapes.items() if name != "embeddings"}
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
    def __init__(self, model: BaseLocalizer, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def named(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        clip_index = torch.zeros(inputs["text"].shape[0], dtype=torch.long)
        return self.model.graph_outputs({**inputs, "clip_index": clip_index})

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


def _example(shapes: Mapping[str, Shape], sizes: Mapping[str, int]) -> dict[str, Tensor]:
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
