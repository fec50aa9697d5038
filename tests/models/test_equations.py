"""The fast encoder and neck against a plain transcription of the paper, one unpadded clip at a time."""

import pytest
import torch
from torch.nn import functional as F

from handtraj_plugin.models import GatedTrajectoryFusion, TrajectoryEncoder
from handtraj_plugin.models.layers import Linear, Window

SLOPES = (4, 2, 1, 0.25)
SETTINGS = [dict(window=9, slopes=SLOPES), dict(window=75, slopes=SLOPES), dict(window=None, slopes=None)]


def scrambled(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        parameter.data = 0.3 * torch.randn_like(parameter)
    return module.double()


def attention(layer, queries, keys, valid, window=None, slopes=None, leads=(0, 0, 0, 0)):
    """Zero for a query that has no key."""
    q, k, v = (x.view(len(x), 4, -1) for x in (layer.query(queries), layer.key(keys), layer.value(keys)))
    scores = torch.einsum("ihd,jhd->hij", q, k) / q.shape[-1] ** 0.5
    ahead = torch.arange(len(keys)) - torch.arange(len(queries))[:, None]
    if slopes:
        scores = scores - torch.tensor(slopes)[:, None, None] * (ahead - torch.tensor(leads)[:, None, None]).abs()
    allowed = valid & (ahead.abs() <= (window // 2 if window else torch.inf))
    weights = scores.masked_fill(~allowed, -torch.inf).softmax(-1).nan_to_num()
    return layer.proj(torch.einsum("hij,jhd->ihd", weights, v).flatten(1)) * allowed.any(1, keepdim=True)


def transformer(block, x, valid, **settings):
    x = x + attention(block.attn, block.ln1(x), block.ln1(x), valid, **settings)
    return x + block.mlp(block.ln2(x))


@pytest.mark.parametrize("landmarks, channels", [(42, 4), (2, 30)])
@pytest.mark.parametrize("settings", [*SETTINGS, dict(window=9, slopes=SLOPES, leads=(-1, 1, -3, 0))])
def test_equations_1_to_3(settings, landmarks, channels):
    options = dict(num_landmarks=landmarks, in_dim=channels, leads=None, enlarge=False) | settings
    encoder = scrambled(TrajectoryEncoder(out_dim=16, width=32, **options))
    raw = torch.randn(2, 50, landmarks, channels).double()
    mask = (torch.rand(2, 50, 1) < 0.5) & (torch.rand(2, 50, landmarks) < 0.6)
    fast, fast_mask = encoder(raw, mask)
    centred = 4 * (raw - torch.tensor([0.5, 0.5, 0, 1])) if landmarks == 42 else raw
    for r, detected, out, seen in zip(centred, mask, fast, fast_mask, strict=True):
        x = torch.einsum("lfd,tlf->tld", encoder.projections, r) + encoder.positions  # Eq. 1
        s = torch.cat([attention(encoder.pool, encoder.query[None], x[t], detected[t]) for t in range(50)])  # Eq. 2
        e_h = encoder.proj(encoder.norm(transformer(encoder.temporal, s, detected.any(1), **settings)))  # Eq. 3
        assert torch.equal(seen, detected.any(1))
        torch.testing.assert_close(out, e_h * seen[:, None])


@pytest.mark.parametrize("unseen_key", [False, True])
@pytest.mark.parametrize("settings", SETTINGS)
def test_equations_4_to_6(settings, unseen_key):
    neck = scrambled(GatedTrajectoryFusion(width=16, self_window=settings["window"], unseen_key=unseen_key, **settings))
    video, text, hands = (torch.randn(2, length, 16).double() for length in (60, 5, 60))
    steps, tokens = torch.tensor([60, 41]), torch.tensor([3, 5])
    seen = (torch.rand(2, 60) < 0.4) & (torch.arange(60) > 20)
    masks = torch.arange(60) < steps[:, None], torch.arange(5) < tokens[:, None]
    fast, gates = neck(video, masks[0], text, masks[1], {"hands": (hands, seen)})
    for b, (t, n) in enumerate(zip(steps, tokens, strict=True)):
        e_v, e_t, e_h = video[b, :t], text[b, :n], hands[b, :t]
        for i, block in enumerate(neck.blocks):
            e_vh = attention(block.attns["hands"], block.video_norm(e_v), e_h, seen[b, :t], **settings)  # Eq. 4
            if unseen_key:  # every step is a key, as long as a hand is in reach
                every = torch.where(seen[b, :t, None], e_h, neck.unseen[0])
                in_reach = e_vh.any(1, keepdim=True)
                e_vh = in_reach * attention(
                    block.attns["hands"], block.video_norm(e_v), every, masks[0][b, :t], **settings
                )
            e_vt = attention(block.text_attn, block.video_norm(e_v), block.text_norm(e_t), masks[1][b, :n])
            g_h, g_t = (
                torch.sigmoid(mlp[2](F.gelu(mlp[0](e.mean(0)))))
                for mlp, e in ((block.gates["hands"], e_vh), (block.text_gate, e_vt))
            )
            e_v = e_v + g_h * e_vh + g_t * e_vt  # Eq. 5
            e_v = transformer(block.refine, e_v, masks[0][b, :t], window=settings["window"])  # Eq. 6
            assert [gates["hands"][b, i], gates["text"][b, i]] == pytest.approx([g_h.item(), g_t.item()], abs=1e-6)
        torch.testing.assert_close(fast[b, :t], e_v, atol=1e-6, rtol=0)


@pytest.mark.parametrize("size", [3, 33, 75])
def test_windowed_attention_has_the_right_gradient(size):
    torch.manual_seed(0)
    window = Window(torch.ones(2, 37, dtype=torch.bool), size)
    tensors = [torch.randn(2, 37, 2, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    assert torch.autograd.gradcheck(lambda *x: window.attend(*x, 1), tensors, fast_mode=True)


def test_a_large_linear_layer_equals_torchs():
    layer, x = Linear(128, 256), torch.randn(3, 200, 128)
    torch.testing.assert_close(layer(x), F.linear(x, layer.weight, layer.bias), atol=1e-5, rtol=0)
