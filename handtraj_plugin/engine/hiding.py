"""Testing a model without one of its inputs."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..errors import InputError


class HideStreamsHook(Hook):
    """Each of the named streams reaches the model as if it had never been detected, and ``video`` as blank."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    def before_test_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        inputs = data_batch["inputs"]
        streams = [name for name in inputs if f"{name}_mask" in inputs and name != "text"]
        for name in self.names:
            if name not in streams:
                raise InputError(f"--drop {name}: the model is given no such stream, only {' and '.join(streams)}")
            for key in [name] if name == "video" else [name, f"{name}_mask"]:
                inputs[key] = torch.zeros_like(inputs[key])
