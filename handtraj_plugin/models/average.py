"""The weight average."""

import torch
from mmengine.model import MomentumAnnealingEMA
from torch import nn

from ..registry import MODELS


@MODELS.register_module()
class FusedAnnealingEMA(MomentumAnnealingEMA):
    """mmengine's ``MomentumAnnealingEMA``, in one call to the device where that makes one for each tensor."""

    @torch.no_grad()
    def update_parameters(self, model: nn.Module) -> None:
        if not (steps := int(self.steps)) or self.update_buffers or self.interval != 1:
            super().update_parameters(model)
            return
        momentum = max(self.momentum, self.gamma / (self.gamma + steps))
        torch._foreach_lerp_(list(self.avg_parameters.values()), list(model.parameters()), momentum)
        for average, buffer in zip(self.module.buffers(), model.buffers(), strict=True):
            average.copy_(buffer)
        self.steps += 1
