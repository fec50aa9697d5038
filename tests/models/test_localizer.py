from contextlib import nullcontext

import pytest
import torch

from handtraj_plugin.apis import load_config
from handtraj_plugin.engine.checkpoints import fit_weights
from handtraj_plugin.registry import MODELS, build

FUSED = ["small/handtraj", "small/handtraj_plus"]
ALL = ["small/groundnlq", *FUSED]


def make(config, *, scrambled=True, **options):
    torch.manual_seed(0)
    sizes = dict(video_dim=6, text_dim=5, width=16)
    cfg = load_config(config, cfg_options={f"model.backbone.{k}": v for k, v in sizes.items()} | options)
    model = build(MODELS, cfg.model).eval()
    if scrambled:  # or the branches that start at zero would hide faults
        for parameter in model.parameters():
            parameter.data += 0.2 * torch.randn_like(parameter)
    return model


def batch(model, steps=(70, 33), tokens=(4, 7, 1), clip_index=(0, 1, 0), seen=0.4):
    torch.manual_seed(1)
    inputs = dict(clip_index=torch.tensor(clip_index), spans=torch.tensor([[3.2, 9.5]] * len(tokens)))
    for name, lengths, width in ("video", steps, 6), ("text", tokens, 5):
        inputs[name] = torch.randn(len(lengths), max(lengths), width)
        inputs[f"{name}_mask"] = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    for name, encoder in model.stream_encoders.items():
        shape = (len(steps), max(steps), *encoder.projections.shape[:2])
        inputs[name] = torch.randn(shape)
        at_step = inputs["video_mask"] & (torch.rand(shape[:2]) < seen)
        inputs[f"{name}_mask"] = at_step[..., None] & (torch.rand(shape[:3]) < 0.7)
    return inputs


def alone(inputs, query):
    clip = inputs["clip_index"][query]
    steps, tokens = inputs["video_mask"][clip].sum(), inputs["text_mask"][query].sum()
    single = {k: v[clip, None, :steps] for k, v in inputs.items() if k.startswith(("video", "hands"))}
    single |= {k: inputs[k][query, None, :tokens] for k in ("text", "text_mask")}
    return single | dict(clip_index=torch.tensor([0]))


def valid(points, query):
    return torch.cat([points.logits[query, :, None], points.offsets[query]], 1)[points.mask[query]]


@pytest.mark.parametrize("steps", [(70, 33), (64, 63), (1, 130)])
@pytest.mark.parametrize("config", ALL)
def test_an_answer_does_not_depend_on_its_batch(config, steps):
    model = make(config)
    inputs = batch(model, steps)
    together = model(inputs)
    for query in range(3):
        torch.testing.assert_close(valid(together, query), valid(model(alone(inputs, query)), 0), atol=1e-4, rtol=0)


@pytest.mark.parametrize("config", ALL)
def test_values_under_a_mask_change_nothing(config):
    model = make(config)
    inputs = batch(model)
    spoilt = {
        name: value.masked_fill(~inputs[f"{name}_mask"][..., None], torch.nan) if f"{name}_mask" in inputs else value
        for name, value in inputs.items()
    }
    assert spoilt["video"].isnan().any()
    torch.testing.assert_close(model(spoilt), model(inputs), atol=0, rtol=0)
    model.parse_losses(model(spoilt, mode="loss"))[0].backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("amp", [False, True])
@pytest.mark.parametrize("config", FUSED)
def test_without_hands_training_is_finite_and_the_branch_adds_nothing(config, amp):
    model = make(config, **{"model.amp": amp})
    inputs = batch(model, seen=0)
    loss = model.parse_losses(model(inputs, mode="loss"))[0]
    loss.backward()
    assert loss.isfinite() and all(parameter.grad.isfinite().all() for parameter in model.parameters())
    before = model(inputs)
    for name, parameter in model.named_parameters():
        parameter.data += "hands" in name
    torch.testing.assert_close(model(inputs), before, atol=0, rtol=0)


@pytest.mark.parametrize("config", FUSED)
def test_a_fused_model_starts_as_its_baseline_and_every_new_parameter_learns(config):
    baseline, fused = make("small/groundnlq"), make(config, scrambled=False)
    fused.load_state_dict(fit_weights({"state_dict": baseline.state_dict()}, fused, warm_start=True))
    inputs = batch(fused)
    torch.testing.assert_close(fused(inputs), baseline(inputs), atol=1e-6, rtol=0)

    optimizer = torch.optim.Adam(fused.parameters(), lr=1e-2)
    for _ in range(3):
        optimizer.zero_grad()
        fused.parse_losses(fused(inputs, mode="loss"))[0].backward()
        optimizer.step()
    new = {k: p for k, p in fused.named_parameters() if k.startswith(("neck", "stream_encoders"))}
    assert len(new) > 50
    assert [name for name, parameter in new.items() if parameter.grad.abs().max() < 1e-12] == []


def test_a_clip_is_encoded_once_for_all_its_queries():
    model, rows = make("small/handtraj"), []
    backbone = model.backbone
    for module in backbone.video_embed, backbone.stem_blocks[0].attn, model.stream_encoders["hands"]:
        module.register_forward_pre_hook(lambda _, args: rows.append(len(args[0])))
    model(batch(model, steps=(40,), tokens=(3,) * 5, clip_index=(0,) * 5))
    assert rows == [1, 1, 1]


def test_bfloat16_keeps_outputs_in_float32_and_near():
    inputs = batch(exact := make("small/handtraj"))
    points, reference = make("small/handtraj", **{"model.amp": True})(inputs), exact(inputs)
    assert points.logits.dtype == points.offsets.dtype == points.steps.dtype == torch.float32
    assert 0 < (valid(points, 0) - valid(reference, 0)).abs().mean() < 0.05


def test_presence_only_ignores_the_pose_and_not_the_mask():
    model = make("small/handtraj_plus", **{"model.stream_encoders.hands.presence_only": True})
    inputs = batch(model)
    assert torch.equal(model(inputs).logits, model(inputs | dict(hands=inputs["hands"] * 3 + 1)).logits)
    assert not torch.equal(model(inputs).logits, model(inputs | dict(hands_mask=inputs["hands_mask"].flip(1))).logits)


@pytest.mark.parametrize("config", ALL)
def test_the_loss_needs_no_value_on_the_host_and_no_particular_device(config, monkeypatch):
    """A tensor on the meta device has no values, so reading one raises, and so does mixing it with a CPU tensor."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it refuses the meta device
    model = make(config).train()
    inputs = {name: value.to("meta") for name, value in batch(model).items()}
    loss = model.parse_losses(model.to("meta")(inputs, mode="loss"))[0]
    loss.backward()
    assert all(parameter.grad.is_meta for parameter in model.parameters())
