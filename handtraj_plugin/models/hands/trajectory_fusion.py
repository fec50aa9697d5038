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
        self, e_v: Tensor, window: Window, e_t: Tensor | None, text_mask: Tensor | None, streams: Mapping[str, tuple]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """``streams`` has each one's keys and values, the window of its seen steps, and that of the steps to attend."""
        mask, queries = window.mask, self.video_norm(e_v)
        sentence, gates = None, {}

        if self.reads_text and e_t is not None and text_mask is not None:
            e_t = self.text_norm(e_t)
            e_vt = self.text_attn(queries, e_t, text_mask)  # Eq. 4
            g_t = self.text_gate(e_vt, mask)
            e_v = torch.addcmul(e_v, g_t, e_vt)  # Eq. 5: E_v + g_t E_vt
            sentence, gates["text"] = masked_mean(e_t, text_mask), g_t.flatten()

        for name, (keys, values, seen, attended) in streams.items():
            attn: Attention = self.attns[name]  # type: ignore[assignment]
            e_vh = attn.attend(queries, keys, values, attended)  # Eq. 4
            e_vh = masked(e_vh, seen.in_reach & mask)
            g_h = self.gates[name](e_vh, mask, sentence, seen.mask)
            e_v = torch.addcmul(e_v, g_h, e_vh)  # Eq. 5: + g_h E_vh
            at_each_step = g_h.detach().mean(-1, keepdim=True).expand(*mask.shape, 1)
            gates[name] = masked_mean(at_each_step, mask).flatten()

        e_o = e_v if self.refine is None else self.refine(e_v, window)  # Eq. 6
        return e_o, gates


@MODELS.register_module()
class GatedTrajectoryFusion(nn.Module):
    """Adds the text and the named ``streams`` to the video tokens, each through its own attention and gate.

    ::

        E_vh, E_vt = CrossAttn(E_v, E_h), CrossAttn(E_v, E_t)       Eq. 4
        E_v'       = E_v + g_h E_vh + g_t E_vt                      Eq. 5, with the gates of gates.py
        E_o        = SelfAttn(E_v')                                 Eq. 6

    A new module returns the video tokens unchanged.

    Args:
        width: That of all tokens.
        num_heads: Of each attention.
        num_blocks: How often Eq. 4-6 are applied.
        streams: The names of the streams.
        window: The steps that attention to a stream covers. None makes it global.
        slopes: ALiBi's slope for each of its heads: the bias is ``-slope * distance``. None gives no bias.
        self_window: The steps that Eq. 6 covers. None makes it global.
        gate: ``'clip'``, the paper's, or ``'step'``. For ablations also ``'constant'`` or None, for the text as well.
        unseen_key: A step at which a stream has nothing is a learned key and value. Without it such steps are left
            out, and the softmax hides when a hand is seen.
        reads_text: Without it the text is left out.
        refine: Eq. 6. By default it goes with the text, since in late fusion the backbone's own blocks follow.
        fusion: For ablations. ``'add'`` and ``'concat'`` join each step with the stream's same step.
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
