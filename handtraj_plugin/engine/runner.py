"""mmengine's Runner as the commands use it: a quiet terminal, and the user's mistakes as one message."""

import io
import logging
import pkgutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch
from mmengine.config import Config
from mmengine.logging import MessageHub, MMLogger
from mmengine.model import is_model_wrapper
from mmengine.registry import DefaultScope
from mmengine.runner import BaseLoop, Runner
from mmengine.visualization import Visualizer

from ..errors import InputError, require
from .hardware import on_device
from .out_of_memory import explaining_memory
from .progress import ProgressHook

_NOISE = (  # mmengine's warnings about its own calls, and about what CheckedLoadHook has compared
    *("Exp name", '"FileClient"', '"HardDiskBackend"'),
    "The dataset metainfo from the resumed checkpoint",
)
_TRACKERS = dict(MLflowVisBackend="mlflow", WandbVisBackend="wandb")


def model_of(runner: Runner) -> torch.nn.Module:
    """Without the wrapper that several processes put around it."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


@contextmanager
def building(cfg: Config) -> Iterator[None]:
    """Turn an unknown type or option in the config into an ``InputError``."""
    try:
        yield
    except InputError:
        raise
    except (AssertionError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{cfg.filename or 'the config'}: {error}") from None


@contextmanager
def running(
    cfg: Config, device: torch.device | None = None, *, verbose: bool = False, progress: bool | str = True
) -> Iterator[Runner]:
    """A Runner that logs to its work folder. Standard error gets warnings and ``progress``, or with ``verbose`` all."""
    cfg.setdefault("experiment_name", f"{Path(cfg.filename or 'run').stem}_{uuid4().hex[:6]}")
    _require_trackers(str(cfg.get("visualizer")))
    if not hasattr(pkgutil, "find_loader"):  # Python 3.14 removed it, and mmengine 0.10 looks for mmcv with it
        pkgutil.find_loader = find_spec  # type: ignore[attr-defined, assignment]
    with ExitStack() as stack:
        stack.enter_context(_own_globals())
        stack.enter_context(on_device(cfg, device))
        with building(cfg), redirect_stdout(sys.stderr if verbose else io.StringIO()):
            # Without a file name, its dump of the config is named by the time, and cannot replace the user's own file.
            runner = Runner.from_cfg(Config(cfg.to_dict(), format_python_code=False))
        stack.callback(_close, runner)
        if runner.distributed:  # about the stride of an axis of length one
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "Grad strides do not match")
        for handler in runner.logger.handlers:
            if type(handler) is logging.StreamHandler:
                handler.setStream(sys.stderr)
                handler.setLevel(handler.level if verbose else max(handler.level, logging.WARNING))
                handler.addFilter(lambda record: not record.getMessage().startswith(_NOISE))
        if progress and not verbose and runner.rank == 0:
            runner.register_hook(hook := ProgressHook(progress if isinstance(progress, str) else ""))
            stack.callback(hook.close)
        try:
            with redirect_stdout(_Printed()), explaining_memory(runner):
                yield runner
        except InputError as error:  # from a loader's worker, it has a traceback before the message
            raise InputError(str(error).rpartition(f"{InputError.__name__}: ")[2].strip()) from None


@contextmanager
def _own_globals() -> Iterator[None]:
    """A Runner makes its logger, message hub, visualizer and scope the current ones. Give the caller's back."""
    kinds = (MMLogger, MessageHub, DefaultScope, Visualizer, *Visualizer.__subclasses__())
    before = [dict(kind._instance_dict) for kind in kinds]
    for kind in kinds:
        if kind is not DefaultScope:  # a Runner of the same name would take the caller's, and close them
            kind._instance_dict.clear()
    try:
        yield
    finally:
        for kind, instances in zip(kinds, before, strict=True):
            kind._instance_dict.clear()
            kind._instance_dict.update(instances)


class _Printed:
    """Standard error, without the line that mmengine prints, past its logger, as it opens a checkpoint."""

    _dropping = False

    def write(self, text: str) -> int:
        if not (self._dropping or text.startswith("Loads checkpoint by")):
            return sys.stderr.write(text)
        self._dropping = not text.endswith("\n")
        return len(text)

    def flush(self) -> None:
        sys.stderr.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


def _require_trackers(visualizer: str) -> None:
    if "TensorboardVisBackend" in visualizer:
        require("tensorboard", "tensorboard")
    for backend, package in _TRACKERS.items():
        if backend in visualizer and package not in sys.modules and not find_spec(package):
            raise InputError(f"{backend} needs {package}: pip install {package}")


def _close(runner: Runner) -> None:
    for loop in runner._train_loop, runner._val_loop, runner._test_loop:
        if isinstance(loop, BaseLoop):
            loop.dataloader._iterator = None  # which ends persistent workers
    runner.visualizer.close()
    for handler in runner.logger.handlers:
        handler.close()
