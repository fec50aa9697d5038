from contextlib import nullcontext

import pytest
import torch

from handtraj_plugin.checkpoints.weights import fit_weights
from handtraj_plugin.datasets.collate import data_sample
from handtraj_plugin.engine.config import load_config
from handtraj_plugin.models.preprocessor import NLQDataPreprocessor, bucket
from handtraj_plugin.registry import MODELS, build
from handtraj_plugin.structures import Query, TimeGrid

FUSED = ["small/handtraj", "small/handtraj_plus"]
ALL = ["small/groundnlq", *FUSED, "small/match", "small/handtraj_match"]
WITH_HANDS = [*FUSED, "small/handtraj_match"]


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
    if hasattr(points, "fits"):
        return torch.cat([points.logits[query, :, None], points.fits[query].T], 1)[points.mask[query]]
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


@pytest.mark.parametrize("amp", [False, True, "float16"])
@pytest.mark.parametrize("config", WITH_HANDS)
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


def test_a_callers_own_autocast_holds():
    inputs = batch(model := make("small/handtraj"))
    with torch.autocast("cpu", torch.bfloat16):
        points = model(inputs)
    torch.testing.assert_close(points, make("small/handtraj", **{"model.amp": True})(inputs), atol=0, rtol=0)


@pytest.mark.parametrize("config", ALL)
def test_buckets_make_few_shapes_and_change_no_answer(config):
    model, padder = make(config), NLQDataPreprocessor(buckets=True)
    padded = padder(dict(inputs=(inputs := batch(model))))["inputs"]
    assert (padded["video"].shape[1], padded["text"].shape[1]) == (128, 16)
    torch.testing.assert_close(valid(model(padded), 1), valid(model(inputs), 1), atol=1e-4, rtol=0)
    assert len(set(map(bucket, range(400, 2561)))) == 11 and all(0 <= bucket(n) - n < n / 4 for n in range(256, 2561))
    assert model.data_preprocessor(dict(inputs=inputs))["inputs"]["video"].shape[1] == 70  # not on a CPU


@pytest.mark.parametrize("config", ["small/handtraj", "small/handtraj_match"])
def test_a_reversed_motion_is_not_encoded_like_the_forward_one(config):
    def difference(model):
        encoder, inputs = model.stream_encoders["hands"], batch(model, seen=1)
        hands, mask = inputs["hands"][:1], inputs["hands_mask"][:1]
        return (encoder(hands, mask)[0] - encoder(hands.flip(1), mask.flip(1))[0].flip(1)).abs().mean()

    assert difference(make(config, **{"model.stream_encoders.hands.leads": None})) < 1e-5
    assert difference(make(config)) > 0.05


@pytest.mark.parametrize("config", WITH_HANDS)
def test_the_presence_control_sees_a_short_gap(config):
    def change(**options):
        model = make(f"{config}_presence", **options)
        inputs = batch(model) | dict(hands_mask=torch.ones_like(batch(model)["hands_mask"]))
        with_gap = inputs["hands_mask"].index_fill(1, torch.tensor([20]), False)
        return (model(inputs).logits - model(inputs | dict(hands_mask=with_gap)).logits).abs().max()

    assert change() > 1e-3
    if config == "small/handtraj":  # the others' gates are told too
        assert change(**{"model.neck.unseen_key": False}) < 1e-5


@pytest.mark.parametrize("config", ALL)
def test_every_answer_is_taught_and_none_teaches_only_no(config):
    """The loss pushes the scores up in each answer's middle, and without an answer nowhere."""
    model, nothing = make(config, scrambled=False), torch.full((1, 2), torch.nan)

    def raised(**labels):
        inputs, outputs = batch(model, steps=(70,), tokens=(3,), clip_index=(0,)) | labels, []
        with model.head.register_forward_hook(lambda *args: outputs.append(args[2])):
            loss = model.parse_losses(model(inputs, mode="loss"))[0]
        rising = torch.autograd.grad(loss, outputs[0].logits, allow_unused=True)[0][0] < -1e-4
        steps = getattr(outputs[0], "steps", torch.arange(70))[rising]
        return [bool(((steps > start) & (steps < end)).any()) for start, end in ((3, 10), (40, 48))], loss

    assert raised()[0] == [True, False]
    assert raised(other_spans=torch.stack([torch.tensor([[40.0, 48.0]]), nothing], 1))[0] == [True, True]
    where, loss = raised(spans=nothing)
    assert where == [False, False] and loss.isfinite() and loss > 0


@pytest.mark.parametrize("config", ALL)
def test_an_encoded_clip_answers_further_questions_alike(config):
    inputs = batch(model := make(config))
    query = Query(clip_uid="clip", annotation_uid="a", query_idx=0, text="?")
    samples = [data_sample(query, TimeGrid(70, 0.5))] * 3
    encoded = model.encode({name: x for name, x in inputs.items() if name.startswith(("video", "hands"))})
    again = model.answer(encoded, {name: inputs[name] for name in ("text", "text_mask", "clip_index")}, samples)
    for one, other in zip(model.predict(inputs, samples), again, strict=True):
        assert len(one[1]) == 5 and (one[0] == other[0]).all()


@pytest.mark.parametrize("config", WITH_HANDS)
def test_presence_only_ignores_the_pose_and_not_the_mask(config):
    model = make(f"{config}_presence")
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
