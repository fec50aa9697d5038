"""Each ablation changes what it says, and keeps what every encoder and neck promises."""

import pytest
import torch

from handtraj_plugin.engine.config import load_config
from handtraj_plugin.models import GatedTrajectoryFusion, TrajectoryEncoder
from handtraj_plugin.models.layers import masked
from handtraj_plugin.registry import MODELS, build

ENCODER_OPTIONS = {
    "joint": dict(attention="joint"),
    "no_temporal": dict(attention="spatial"),
    "mean_pool": dict(pooling="mean"),
    "shared_projection": dict(shared_projection=True),
    "no_mask": dict(mask_undetected=False),
}
NECK_OPTIONS = {
    "no_gate": dict(gate=None),
    "constant_gate": dict(gate="constant"),
    "concat": dict(fusion="concat"),
    "add": dict(fusion="add"),
    "no_text": dict(reads_text=False),
    "no_refine": dict(refine=False),
}


def scrambled(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        parameter.data = 0.3 * torch.randn_like(parameter)
    return module


def encoder(**options):
    sizes = dict(out_dim=8, width=8, hidden=8, window=5, leads=[-1, 1, 0, 2], enlarge=True)
    return scrambled(TrajectoryEncoder(**sizes | options))


def hands(steps=12):
    torch.manual_seed(1)
    return torch.rand(2, steps, 42, 4), (torch.rand(2, steps, 1) < 0.7) & (torch.rand(2, steps, 42) < 0.8)


def neck_inputs():
    torch.manual_seed(1)
    video, text, stream = torch.randn(2, 12, 8), torch.randn(2, 3, 8), torch.randn(2, 12, 8)
    every = torch.ones(2, 12, dtype=torch.bool)
    return dict(video=video, video_mask=every, text=text, text_mask=every[:, :3], streams={"hands": (stream, every)})


@pytest.mark.parametrize("size", ["small", "ego4d"])
def test_an_ablation_differs_from_the_papers_model_in_its_option_alone(size):
    for part, ablations in ("stream_encoders.hands", ENCODER_OPTIONS), ("neck", NECK_OPTIONS):
        for name, options in ablations.items():
            expected = load_config(f"{size}/handtraj")
            expected.merge_from_dict({f"model.{part}": options})
            assert load_config(f"{size}/handtraj_{name}").to_dict() == expected.to_dict()


@pytest.mark.parametrize("options", [*ENCODER_OPTIONS.values(), dict(landmark_positions=False)])
def test_an_encoder_ignores_padding_and_what_lies_under_the_mask(options):
    model, (values, mask) = encoder(**options), hands()
    mask[:, 9:] = False
    padded = model(values.masked_fill(~mask[..., None], torch.nan), mask)[0]
    torch.testing.assert_close(padded[:1, :9], model(values[:1, :9], mask[:1, :9])[0])
    assert not torch.allclose(padded, encoder()(values, mask)[0], atol=1e-3)


@pytest.mark.parametrize("window", [5, None])
def test_joint_attention_is_one_softmax_over_landmarks_and_steps(window):
    model = encoder(attention="joint", pooling="mean", num_landmarks=3, window=window, enlarge=False)
    values, mask = (x[:1, :, :3] for x in hands())
    x = (torch.einsum("tlf,lfc->tlc", values[0], model.projections) + model.positions).flatten(0, 1)
    step, block = torch.arange(12).repeat_interleave(3), model.temporal
    ahead = step - step[:, None]
    q, k, v = (layer(block.ln1(x)).view(36, 4, 2) for layer in (block.attn.query, block.attn.key, block.attn.value))
    scores = torch.einsum("ihd,jhd->hij", q, k) / 2**0.5
    scores = scores - model.slopes[:, None, None] * (ahead - model.leads[:, None, None]).abs()
    weights = scores.masked_fill(~mask.flatten() | (ahead.abs() > (2 if window else 12)), -1e9).softmax(-1)
    x = x + block.attn.proj(torch.einsum("hij,jhd->ihd", weights, v).flatten(1))
    x = masked((x + block.mlp(block.ln2(x))).view(1, 12, 3, 8), mask).sum(2) / mask.sum(2, keepdim=True).clamp(min=1)
    torch.testing.assert_close(model(values, mask)[0], masked(model.proj(model.norm(x)), mask.any(2)))


def test_pooling_joint_tokens_is_equation_2():
    joint, spatial = encoder(attention="joint"), encoder(attention="spatial")
    spatial.load_state_dict({name: x for name, x in joint.state_dict().items() if not name.startswith("temporal")})
    for layer in joint.temporal.attn.proj, joint.temporal.mlp[2]:  # the block now returns its input
        layer.weight.data.zero_(), layer.bias.data.zero_()
    torch.testing.assert_close(joint(*hands()), spatial(*hands()), atol=1e-4, rtol=0)


@pytest.mark.parametrize("options", NECK_OPTIONS.values())
def test_a_new_neck_returns_the_video(options):
    inputs = neck_inputs()
    torch.testing.assert_close(GatedTrajectoryFusion(width=8, **options)(**inputs)[0], inputs["video"])


@pytest.mark.parametrize("fusion, reached", [("attention", [4, 5, 6]), ("add", [5]), ("concat", [5])])
def test_only_attention_reads_the_hands_of_other_steps(fusion, reached):
    neck = scrambled(GatedTrajectoryFusion(width=8, window=3, fusion=fusion, gate=None, refine=False))
    before, gates = neck(**(inputs := neck_inputs()))
    inputs["streams"]["hands"][0][:, 5] += 1
    assert (neck(**inputs)[0] != before).any(2)[0].nonzero().flatten().tolist() == reached
    assert all(torch.allclose(gate, torch.ones(())) for gate in gates.values())


def test_a_constant_gate_is_the_same_for_every_clip():
    gates = scrambled(GatedTrajectoryFusion(width=8, gate="constant"))(**neck_inputs())[1]
    assert all(torch.equal(*gate) and gate[0, 0] != gate[0, 1] for gate in gates.values())


def test_the_papers_model_keeps_equation_6_without_the_text():
    def parts(config):
        model = build(MODELS, load_config(config, cfg_options={"model.backbone.width": 16}).model)
        return {name for name, _ in model.neck.blocks[0].named_children()}

    assert parts("small/handtraj") - parts("small/handtraj_no_text") == {"text_norm", "text_attn", "text_gate"}


def test_a_neck_that_does_not_read_the_text_may_still_be_given_it():
    neck, inputs = scrambled(GatedTrajectoryFusion(width=8, reads_text=False)), neck_inputs()
    torch.testing.assert_close(neck(**inputs), neck(**inputs | dict(text=None, text_mask=None)))
