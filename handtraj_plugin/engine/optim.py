"""The optimizer's parameter groups, and a step that does not wait for the device."""

from collections import defaultdict
from typing import Any

import torch
from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper
from torch import Tensor, nn

from ..models import BaseLocalizer
from ..registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS


@OPTIM_WRAPPERS.register_module()
class AsyncOptimWrapper(OptimWrapper):
    """Keeps the clipped gradient's norm as a tensor, where mmengine's wrapper copies it to the host in mid-step.

    Args:
        loss_scale: For float16, on any device. It scales the loss, and skips a step whose gradients overflow.
    """

    grad_norm: Tensor | None = None

    def __init__(self, *args: Any, loss_scale: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        device = self.optimizer.param_groups[0]["params"][0].device
        self.loss_scaler = torch.amp.GradScaler(device.type, enabled=loss_scale)

    def backward(self, loss: Tensor, **kwargs: Any) -> None:
        super().backward(self.loss_scaler.scale(loss), **kwargs)

    def step(self, **kwargs: Any) -> None:
        if self.clip_grad_kwargs:
            self.loss_scaler.unscale_(self.optimizer)
            self._clip_grad()
        self.loss_scaler.step(self.optimizer, **kwargs)
        self.loss_scaler.update()

    def state_dict(self) -> dict:
        scaler = self.loss_scaler.state_dict()
        return super().state_dict() | ({"loss_scaler": scaler} if scaler else {})

    def load_state_dict(self, state_dict: dict) -> None:
        if scaler := state_dict.pop("loss_scaler", None):
            self.loss_scaler.load_state_dict(scaler)
        super().load_state_dict(state_dict)

    def _clip_grad(self) -> None:
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        self.grad_norm = self.clip_func(parameters, **self.clip_grad_kwargs)


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class NLQOptimConstructor(DefaultOptimWrapperConstructor):
    """Decays only linear and convolution weights, and scales the rate of the stream encoders and the neck.

    Args:
        paramwise_cfg: ``dict(new_lr_mult=...)``, the factor on that rate.
    """

    def __init__(self, optim_wrapper_cfg: dict, paramwise_cfg: dict | None = None) -> None:
        super().__init__(optim_wrapper_cfg, {"new_lr_mult": 1.0, **(paramwise_cfg or {})})
        if len(self.paramwise_cfg) > 1:
            raise ValueError(f"paramwise_cfg takes only new_lr_mult, not all of {', '.join(self.paramwise_cfg)}")

    def add_params(self, params: list[dict], module: nn.Module, *_: object, **__: object) -> None:
        decayed = {id(layer.weight) for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv1d)}
        new_weights = getattr(module, "new_weights", BaseLocalizer.new_weights)
        groups = defaultdict(list)
        for name, parameter in module.named_parameters():
            groups[name.startswith(new_weights), id(parameter) in decayed].append(parameter)
        for (is_new, decays), members in sorted(groups.items()):
            lr = self.base_lr * (self.paramwise_cfg["new_lr_mult"] if is_new else 1)
            params.append(dict(params=members, lr=lr) | ({} if decays else dict(weight_decay=0.0)))
