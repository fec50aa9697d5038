"""mmengine's Runner as the commands use it: logs on standard error, and the user's mistakes as one message."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from uuid import uuid4

import torch
from mmengine.config import Config
from mmengine.device import utils as mmengine_device
from mmengine.runner import Runner

from ..errors import InputError, require
from .memory import keep_freed_memory

_NOISE = ("Exp name", '"FileClient"', '"HardDiskBackend"')  # the last two are mmengine's warnings about its own calls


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
def _on_device(device: torch.device | None) -> Iterator[None]:
    """The Runner has no option for its device: it asks mmengine, which chose one when it was imported."""
    before = mmengine_device.DEVICE
    mmengine_device.DEVICE = device.type if device else before
    try:
        with torch.cuda.device(device.index if device and device.type == "cuda" and device.index else -1):
            yield
    finally:
        mmengine_device.DEVICE = before


@contextmanager
def running(cfg: Config, device: torch.device | None = None) -> Iterator[Runner]:
    with _on_device(device), _running(cfg) as runner:
        yield runner


@contextmanager
def _running(cfg: Config) -> Iterator[Runner]:
    """A Runner whose opening account of the machine and the config goes only to the log file."""
    cfg.setdefault("experiment_name", f"{Path(cfg.filename or 'run').stem}_{uuid4().hex[:6]}")
    if "TensorboardVisBackend" in str(cfg.get("visualizer")):
        require("tensorboard", "tensorboard")
    keep_freed_memory()
    with building(cfg), redirect_stdout(io.StringIO()):
        # Without a file name, its dump of the config is named by the time, and cannot replace the user's own file.
        runner = Runner.from_cfg(Config(cfg.to_dict(), format_python_code=False))
    for handler in runner.logger.handlers:
        if type(handler) is logging.StreamHandler:
            handler.setStream(sys.stderr)
            handler.addFilter(lambda record: not record.getMessage().startswith(_NOISE))
    try:
        with redirect_stdout(sys.stderr):
            yield runner
    except InputError as error:  # from a loader's worker, it has a traceback before the message
        raise InputError(str(error).rpartition(f"{InputError.__name__}: ")[2].strip()) from None
    finally:
        runner.visualizer.close()
        for handler in runner.logger.handlers:
            handler.close()
