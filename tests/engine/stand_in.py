"""An accelerator for a machine without one. Importing this cannot be undone, so do it in a process of its own.

Its tensors wrap the CPU's. As on CUDA, they do not mix with CPU tensors other than scalars, and are no numpy arrays.
``waits`` counts the calls at which the host would wait for a GPU. It says nothing of speed, memory or rounding.
"""

import sys
from collections import Counter
from functools import partial
from pathlib import Path

import torch
from mmengine.device import utils as mmengine_device
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map

NAME = "standin"
aten = torch.ops.aten
waits = Counter()  # by what waits, and where
operations = Counter()  # that ran on it, by name

_INDEXING = (aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default)
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd
_FACTORIES = "empty empty_strided zeros ones full arange linspace eye rand randn randint randperm scalar_tensor"


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


backend_registration._setup_privateuseone_for_python_backend(NAME, _Backend())
torch.autograd.set_multithreading_enabled(False)
mmengine_device.DEVICE = NAME  # the default device
DEVICE = torch.device(NAME, 0)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        with torch.inference_mode(held.is_inference()):
            layout = dict(strides=held.stride(), storage_offset=held.storage_offset(), dtype=held.dtype)
            self = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        self.held = held
        return self

    @classmethod
    def __torch_dispatch__(cls, operation, _, args=(), kwargs=None):
        return _run(operation, *args, **(kwargs or {}))

    def tolist(self):
        return self.cpu().tolist()

    def data_ptr(self):
        return self.held.data_ptr()

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    def __reduce_ex__(self, protocol):
        return self.cpu().__reduce_ex__(protocol)

    def __repr__(self):
        return f"OnDevice({self.held})"


def _wait(what):
    frame = sys._getframe()
    while frame.f_back and (frame.f_code.co_filename == __file__ or frame.f_globals["__name__"].startswith("torch.")):
        frame = frame.f_back
    waits[f"{what} at {'/'.join(Path(frame.f_code.co_filename).parts[-2:])}:{frame.f_lineno}"] += 1


def _is_on_host(value):
    return isinstance(value, torch.Tensor) and not isinstance(value, OnDevice)


def _check(operation, args, kwargs):
    """Raise what CUDA would, and count what would make the host wait."""
    if operation is aten.copy_.default:
        return _check_copy(_is_on_host(args[1]), _is_on_host(args[0]), args[2:] and args[2])
    if operation is aten._to_copy.default:
        to_host = kwargs.get("device", DEVICE).type == "cpu"
        return _check_copy(_is_on_host(args[0]), to_host, kwargs.get("non_blocking"))
    if operation in _INDEXING:
        indices = [one for one in args[1] if one is not None]
        if _is_on_host(args[0]):
            raise RuntimeError(f"{operation}: a CPU tensor is indexed from {DEVICE}")
        if any(one.dtype == torch.bool or _is_on_host(one) for one in indices):
            _wait("an index of booleans or from the host")
        args = (args[0], *args[2:])
    elif (_READS_VALUES & {*operation.tags} and not kwargs.get("output_size")) or "check_errors" in str(operation):
        _wait(operation)
    is_written = operation._schema.is_mutable and _is_on_host(args[0])
    if is_written or any(_is_on_host(one) and one.ndim for one in tree_leaves((args, kwargs))):
        raise RuntimeError(f"{operation}: expected all tensors to be on the same device, but found {DEVICE} and cpu")


def _check_copy(from_host, to_host, non_blocking):
    if from_host != to_host and not (from_host and non_blocking):
        _wait("a copy to the host" if to_host else "a copy to the device")


def _run(operation, *args, **kwargs):
    if operation is aten._has_compatible_shallow_copy_type.default:  # ``Module.to`` asks
        return _is_on_host(args[0]) == _is_on_host(args[1])
    if torch.is_inference_mode_enabled() and operation.has_kernel_for_dispatch_key(_COMPOSITE):
        return operation._op_dk(_COMPOSITE, *args, **kwargs)  # which autograd otherwise takes apart
    _check(operation, args, kwargs)
    operations[operation.__name__] += 1
    given = {}

    def unwrapped(value):
        if isinstance(value, torch.Tensor):
            given[id(held := getattr(value, "held", value))] = value
            return held
        return torch.device("cpu") if isinstance(value, torch.device) else value

    def wrapped(value):
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in given:
            return value if kwargs.get("device") == torch.device("cpu") else OnDevice(value)
        if (own := given[id(value)]).shape != value.shape:  # it was resized in place
            with torch._C._DisableTorchDispatch():
                own.data = OnDevice(value)
        return own

    held_args, held_kwargs = tree_map(unwrapped, (args, kwargs))
    return tree_map(wrapped, operation(*held_args, **held_kwargs))


def _copy_from(source, target, non_blocking=False):
    """``torch.tensor(..., device=...)`` comes this way."""
    return _run(aten.copy_.default, target, source, non_blocking)


def _load(file, map_location=None, *, load=torch.load, **options):
    """It has no storage of its own to load into."""
    if str(map_location).partition(":")[0] != NAME:
        return load(file, map_location, **options)
    return tree_map(lambda x: x.to(DEVICE) if _is_on_host(x) else x, load(file, "cpu", **options))


torch.load = _load
_kernels, _autocast = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
_kernels.impl("_copy_from", _copy_from, "PrivateUse1")
for _packet in (getattr(aten, name) for name in _FACTORIES.split()):
    for _factory in (getattr(_packet, name) for name in _packet.overloads()):
        if any(argument.name == "device" for argument in _factory._schema.arguments):
            _kernels.impl(_factory, partial(_run, _factory), "PrivateUse1")
_autocast.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")  # it stays in float32
