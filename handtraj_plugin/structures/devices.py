"""Which device to compute on, and in which precision."""

import torch


def default_device() -> torch.device:
    """The accelerator where there is one, as mmengine's Runner chooses it."""
    from mmengine.device import get_device

    return torch.device(get_device())


def fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Where it is emulated, it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
