"""The optimizer's parameter groups, and a step that does not wait for the device."""

from collections import defaultdict
from collections.abc import Sequence

from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper
from torch import Tensor, nn

from ..registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS
from .checkpoints import NEW_MODULES


@OPTIM_WRAPPERS.register_module()
class AsyncOptimWrapper(OptimWrapper):
    """Keeps the clipped gradient's norm as a tensor, where mmengine's wrapper copies it to the host in mid-step."""

    grad_norm: Tensor | None = None

    def _clip_grad(self) -> None:
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        self.grad_norm = self.clip_func(parameters, **self.clip_grad_kwargs)


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class NLQOptimConstructor(DefaultOptimWrapperConstructor):
    """Decays only linear and convolution weights.

    ``paramwise_cfg`` takes ``new_lr_mult``, the factor on the rate of the parameters that begin with one of
    ``new_modules``: by default the stream encoders and the neck.
    """

    def __init__(self, optim_wrapper_cfg: dict, paramwise_cfg: dict | None = None) -> None:
        super().__init__(optim_wrapper_cfg, {"new_lr_mult": 1.0, "new_modules": NEW_MODULES, **(paramwise_cfg or {})})

    def add_params(self, params: list[dict], module: nn.Module, *_: object, **__: object) -> None:
        new_modules: Sequence[str] = self.paramwise_cfg["new_modules"]
        decayed = {id(layer.weight) for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv1d)}
        groups = defaultdict(list)
        for name, parameter in module.named_parameters():
            groups[name.startswith(tuple(new_modules)), id(parameter) in decayed].append(parameter)
        for (is_new, decays), members in sorted(groups.items()):
            lr = self.base_lr * (self.paramwise_cfg["new_lr_mult"] if is_new else 1)
            params.append(dict(params=members, lr=lr) | ({} if decays else dict(weight_decay=0.0)))
