"""The paper's trajectory fusion (Eq. 4-6), for any number of named streams."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from ...registry import MODELS
from ..layers import Attention, TextAttention, TransformerBlock, Window, head_slopes, masked, masked_mean
from .gates import build_gate
from .stepwise import Addition, Concatenation


class ProjectedStream(NamedTuple):
    """A stream's mask, and its keys and values for each block. None of it depends on the query."""

    mask: Tensor
    keys: list[Tensor]
    values: list[Tensor]


def _joiner(fusion: str, width: int, num_heads: int) -> nn.Module:
    if fusion == "attention":
        return Attention(width, num_heads)
    if fusion in ("add", "concat"):
        return Addition(width) if fusion == "add" else Concatenation(width)
    raise ValueError(f"fusion must be 'attention', 'add' or 'concat', not {fusion!r}")


class FusionBlock(nn.Module):
    def __init__(
        self,
        width: int,
        num_heads: int,
        streams: Sequence[str],
        *,
        gate: str | None,
        fusion: str,
        reads_text: bool,
        refine: bool,
    ) -> None:
        super().__init__()
        self.reads_text = reads_text
        is_video_read = reads_text or fusion != "add"
        self.video_norm = nn.LayerNorm(width) if is_video_read else nn.Identity()
        if reads_text:
            self.text_norm, self.text_attn = nn.LayerNorm(width), TextAttention(width, num_heads)
            self.text_gate = build_gate("clip" if gate == "step" else gate, width)
        self.attns = nn.ModuleDict({name: _joiner(fusion, width, num_heads) for name in streams})
        self.gates = nn.ModuleDict({name: build_gate(gate, width, reads_text) for name in streams})
        self.refine = TransformerBlock(width, num_heads, 4 * width, identity=True) if refine else None
        for module in self.modules():
            if isinstance(module, Attention | Addition):
                module.proj.zero_()

    def forward(
        self, x: Tensor, window: Window, text: Tensor | None, text_mask: Tensor | None, streams: Mapping[str, tuple]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        mask, normed, query, gates = window.mask, self.video_norm(x), None, {}
        if self.reads_text and text is not None and text_mask is not None:
            text = self.text_norm(text)
            update, query = self.text_attn(normed, text, text_mask), masked_mean(text, text_mask)  # Eq. 4
            gate = self.text_gate(update, mask)
            x = torch.addcmul(x, gate, update)  # Eq. 5
            gates["text"] = gate.flatten()
        for name, (key, value, stream_window, *keys_window) in streams.items():
            attn: Attention = self.attns[name]  # type: ignore[assignment]
            in_reach = stream_window.in_reach & mask
            update = masked(attn.attend(normed, key, value, *(keys_window or [stream_window])), in_reach)  # Eq. 4
            gate = self.gates[name](update, mask, query, stream_window.mask)
            x = torch.addcmul(x, gate, update)  # Eq. 5
            gates[name] = masked_mean(gate.detach().mean(-1, keepdim=True).expand(*mask.shape, 1), mask).flatten()
        return x if self.refine is None else self.refine(x, window), gates  # Eq. 6


@MODELS.register_module()
class GatedTrajectoryFusion(nn.Module):
    """Adds the text and the named ``streams`` to the video tokens, each through its own attention and gate.

    A new module returns the video tokens unchanged. Attention to a stream covers ``window`` steps with a bias of
    ``-slope * distance``, and self-attention covers ``self_window``; None makes either global, or unbiased.
    ``gate`` is ``'clip'``, the paper's, or ``'step'``. With ``unseen_key``, a step at which a stream has nothing is a
    learned key and value; without it such steps are left out, and the softmax hides when a hand is seen.
    Without ``reads_text`` the text is left out. ``refine`` is Eq. 6, and by default goes with the text, since in late
    fusion the backbone's own blocks follow.

    For ablations, ``gate`` can also be ``'constant'`` or None, for the text as well; and ``fusion`` can be ``'add'`` or
    ``'concat'``, which join each step with the stream's same step.
    """

    slopes: Tensor | None

    def __init__(
        self,
        *,
        width: int = 384,
        num_heads: int = 4,
        num_blocks: int = 2,
        streams: Sequence[str] = ("hands",),
        window: int | None = 33,
        slopes: Sequence[float] | None = (4, 2, 1, 0.25),
        self_window: int | None = 9,
        gate: str | None = "clip",
        unseen_key: bool = True,
        reads_text: bool = True,
        refine: bool | None = None,
        fusion: str = "attention",
    ) -> None:
        super().__init__()
        if "text" in streams or num_blocks < 1:
            raise ValueError("num_blocks must be at least 1, and no stream can be called 'text'")
        self.streams, self.window, self.self_window = tuple(streams), window, self_window
        self.register_buffer("slopes", head_slopes(slopes, num_heads), persistent=False)
        refine = reads_text if refine is None else refine
        self.blocks = nn.ModuleList(
            FusionBlock(width, num_heads, streams, gate=gate, fusion=fusion, reads_text=reads_text, refine=refine)
            for _ in range(num_blocks)
        )
        self.unseen = nn.Parameter(torch.zeros(len(streams), width)) if unseen_key else None

    def forward(
        self,
        video: Tensor,
        video_mask: Tensor,
        text: Tensor | None,
        text_mask: Tensor | None,
        streams: Mapping[str, tuple[Tensor, Tensor]],
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """``E_o (B, T, C)``, and for ``'text'`` and each stream the mean gates ``(B, num_blocks)``.

        ``video`` is ``(B, T, C)``, ``text`` is ``(B, L, C)``, and each stream is ``(B, T, C)`` with its ``(B, T)``
        mask.
        """
        rows = torch.arange(len(video), device=video.device)
        text = None if text is None or text_mask is None else masked(text, text_mask)
        return self.fuse(masked(video, video_mask), video_mask, text, text_mask, self.project(streams), rows)

    def project(self, streams: Mapping[str, tuple[Tensor, Tensor]]) -> dict[str, ProjectedStream]:
        """The part of ``forward`` that can be done once for each clip."""
        projected = {}
        for index, name in enumerate(self.streams):
            x, mask = streams[name]
            x = masked(x, mask) if self.unseen is None else torch.where(mask[..., None], x, self.unseen[index])
            attns = [cast(Attention, b.get_submodule(f"attns.{name}")) for b in self.blocks]
            projected[name] = ProjectedStream(mask, [a.key(x) for a in attns], [a.value(x) for a in attns])
        return projected

    def fuse(
        self,
        video: Tensor,
        video_mask: Tensor,
        text: Tensor | None,
        text_mask: Tensor | None,
        streams: Mapping[str, ProjectedStream],
        clip_index: Tensor,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The rest of ``forward``, for finite inputs. Query ``b`` reads row ``clip_index[b]`` of each stream."""
        window = Window(video_mask, self.self_window)
        windows = {}
        every_step = None if self.unseen is None else Window(video_mask, self.window, self.slopes)
        for name, stream in streams.items():
            seen = Window(stream.mask[clip_index] & video_mask, self.window, None if every_step else self.slopes)
            windows[name] = seen, every_step or seen
        gates = []
        for i, block in enumerate(self.blocks):
            inputs = {
                name: (s.keys[i].index_select(0, clip_index), s.values[i].index_select(0, clip_index), *windows[name])
                for name, s in streams.items()
            }
            video, block_gates = block(video, window, text, text_mask, inputs)
            gates.append(block_gates)
        means = {name: torch.stack([g[name] for g in gates], 1).detach().float() for name in gates[0]}
        return masked(video, video_mask), means
