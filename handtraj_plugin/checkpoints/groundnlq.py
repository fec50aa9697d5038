"""GroundNLQ's checkpoints, in our names and shapes."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

_RENAMES = (
    (r"\.vid_embd\.(\d+)\.conv", r".video_embed.convs.\1"),
    (r"\.txt_embd\.(\d+)\.conv", r".text_embed.convs.\1"),
    (r"\.vid_embd_norm", ".video_embed.norms"),
    (r"\.txt_embd_norm", ".text_embed.norms"),
    (r"\.txt_stem", ".text_blocks"),
    (r"\.vid_stem", ".stem_blocks"),
    (r"\.branch", ".pyramid_blocks"),
    (r"(query|key|value)_conv\.conv", r"\1_conv.0"),
    (r"(query|key|value)_norm", r"\1_conv.1"),
    (r"\.mlp\.3", ".mlp.2"),
    (r"\.drop_path_", ".add_"),
    (r"^neck\.fpn_norms", "head.level_norms"),
    (r"^(cls|reg)_head\.head\.(\d+)\.conv", r"head.\1_tower.convs.\2"),
    (r"^(cls|reg)_head\.norm", r"head.\1_tower.norms"),
    (r"^(cls|reg)_head\.(cls|offset)_head\.conv", r"head.\1_out"),
)
_KEEPS_KERNEL = re.compile(r"(convs\.\d+|_conv\.0|_out)\.weight$")


def is_groundnlq(weights: Mapping[str, Tensor]) -> bool:
    return "backbone.vid_embd.0.conv.weight" in weights


def from_groundnlq(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    converted, scales = {}, {}
    for name, value in weights.items():
        if match := re.fullmatch(r"reg_head\.scale\.(\d+)\.scale", name):
            scales[int(match[1])] = value.flatten()
            continue
        for old, new in _RENAMES:
            name = re.sub(old, new, name)
        # Its linear layers are (out, in, 1) convolutions, and its norms and scales are (1, C, 1).
        converted[name] = value if value.ndim != 3 or _KEEPS_KERNEL.search(name) else value.squeeze(2).squeeze(0)
    if scales:
        converted["head.reg_scales"] = torch.cat([scales[level] for level in sorted(scales)])
    return converted
