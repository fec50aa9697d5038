"""What lets the models learn from few labels, and from questions that never recur."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from handtraj_plugin.checkpoints.onnx_graph import to_onnx
from handtraj_plugin.checkpoints.record import record_of
from handtraj_plugin.checkpoints.weights import fit_weights
from handtraj_plugin.datasets.sampler import WholeClipSampler
from handtraj_plugin.engine.config import load_config
from handtraj_plugin.errors import InputError
from handtraj_plugin.models.layers import Cues, Frames
from handtraj_plugin.models.match.exemplars import Exemplars
from handtraj_plugin.registry import MODELS, build
from handtraj_plugin.structures import span_iou

BOTH = ["small/groundnlq", "small/match"]
DIM, STEPS = 32, 48


def make(config, **options):
    torch.manual_seed(0)
    sizes = {"model.backbone.video_dim": DIM, "model.backbone.text_dim": DIM, "model.backbone.width": 16}
    return build(MODELS, load_config(config, cfg_options=sizes | options).model)


def clip(questions, looks, spans, *, common=0.0, embeddings=False):
    """One clip in which question ``b`` has ``looks[b]`` during each of ``spans[b]``, on top of a ``common`` part."""
    video = 0.5 * torch.randn(STEPS, DIM)
    for look, own in zip(looks, spans, strict=True):
        for start, stop in own:
            video[start:stop] += look
    count, spans = len(questions), torch.tensor(spans) - 0.5
    inputs = dict(video=(video + common * torch.randn(DIM))[None], text=questions[:, None] + common)
    inputs |= {f"{name}_mask": torch.ones(value.shape[:2], dtype=torch.bool) for name, value in inputs.items()}
    inputs |= dict(clip_index=torch.zeros(count, dtype=torch.long), spans=spans[:, 0], other_spans=spans[:, 1:])
    return inputs | (dict(embeddings=questions) if embeddings else {})


def scattered(count, answers=1):
    starts = 8 * torch.randperm(STEPS // 8)[: count * answers].view(count, answers)
    return torch.stack([starts + 1, starts + 7], -1).tolist()


def train(model, batches, steps):
    optimizer = torch.optim.Adam(model.parameters(), 1e-2, fused=True)
    for _ in range(steps):
        optimizer.zero_grad()
        model.parse_losses(model(batches(), mode="loss"))[0].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return model.eval()


def test_the_baseline_learns_although_frames_and_tokens_share_a_large_common_part():
    def recall(**options):
        model = make("small/groundnlq", **options)
        questions, looks = torch.randn(2, 4, DIM)
        train(model, batches := lambda: clip(questions, looks, scattered(4), common=30), 60)
        tests = [batches() for _ in range(8)]
        found = [[row[0][0] for row in model.head.predict(model(inputs))] for inputs in tests]
        return (span_iou(np.array(found), np.array([inputs["spans"].numpy() for inputs in tests])) > 0.3).mean()

    assert recall() > 0.8
    assert recall(**{"model.standardise": False, "model.saliency_weight": 0}) < 0.5


@pytest.fixture(scope="module", params=BOTH)
def on_new_wording(request):
    """A model that has never met a question twice, and a maker of its batches. Each question has two answers."""

    def batches():
        questions = torch.randn(2, DIM)
        return clip(questions, questions, scattered(2, answers=2), embeddings=True)

    model = make(request.param)
    model.novelty.fit(torch.randn(1000, DIM))
    return train(model, batches, 80), batches


def test_both_answers_to_a_new_question_come_first(on_new_wording):
    model, batches = on_new_wording
    hits = []
    for inputs in [batches() for _ in range(10)]:
        answers = torch.cat([inputs["spans"][:, None], inputs["other_spans"]], 1).numpy()
        for (spans, *_), true in zip(model.head.predict(model(inputs)), answers, strict=True):
            hits.append((span_iou(spans[:2, None], true).max(0) > 0.3).all())
    assert np.mean(hits) > 0.7


def test_the_learned_prior_has_a_say_and_padding_has_none(on_new_wording):
    model, batches = on_new_wording

    def answers(inputs):
        return np.array([row[0][0] for row in model.head.predict(model(inputs))])

    inputs = batches()
    padded = dict(video=F.pad(inputs["video"], (0, 0, 0, 9), value=torch.nan))
    padded["video_mask"] = F.pad(inputs["video_mask"], (0, 9))
    np.testing.assert_allclose(answers(inputs | padded), answers(inputs), atol=1e-3)
    with getattr(model, "saliency", model).prior.register_forward_hook(lambda *args: 0 * args[2]):
        without = answers(inputs)
    assert np.abs(without - answers(inputs)).max() > 0.01


def test_a_model_that_read_embeddings_needs_them_and_exports(on_new_wording):
    model, batches = on_new_wording
    with pytest.raises(InputError, match="embedding"):
        model({name: value for name, value in batches().items() if name != "embeddings"})
    pytest.importorskip("onnxruntime")
    assert to_onnx(
        model, dict(record=record_of(load_config("small/match")))
    )  # it compares the graph with the model at other sizes


@pytest.mark.parametrize("level", [0.0, 1.0])
def test_blank_or_frozen_video_has_no_change_points(level):
    cues = Cues.of(level * torch.randn(DIM).expand(1, STEPS, DIM), torch.ones(1, STEPS, dtype=torch.bool))
    assert cues.values.abs().max() < 0.01


def test_a_cut_is_a_change_point_at_every_reach():
    video = torch.randn(2, DIM).repeat_interleave(STEPS // 2, 0)[None]
    values = Cues.of(video, torch.ones(1, STEPS, dtype=torch.bool)).values[0, :, 1:]
    torch.testing.assert_close(values[STEPS // 2], torch.full((3,), -3.0))
    torch.testing.assert_close(values[10], torch.full((3,), 3.0))


def test_handtraj_plus_begins_with_the_answers_of_the_published_baseline():
    baseline, plus = make("ego4d/groundnlq").eval(), make("ego4d/handtraj_plus").eval()
    plus.load_state_dict(fit_weights({"state_dict": baseline.state_dict()}, plus, warm_start=True))
    inputs = clip(*torch.randn(2, 2, DIM), scattered(2))
    hands = torch.randn(1, STEPS, *plus.stream_encoders["hands"].step_shape)
    inputs |= dict(hands=hands, hands_mask=torch.ones(hands.shape[:3], dtype=torch.bool))
    assert plus.saliency is not None and baseline.saliency is None and baseline.input_norm is None
    torch.testing.assert_close(plus(inputs), baseline(inputs))


def test_exemplars_are_grouped_by_clip_and_keep_quiet_about_a_question_unlike_theirs():
    torch.manual_seed(0)
    frames = Frames.of(dict(video=torch.randn(2, STEPS, DIM), video_mask=torch.ones(2, STEPS, dtype=torch.bool)))
    questions, index = torch.randn(5, 256), torch.tensor([0, 0, 1, 1])

    def logits(power):
        memory = Exemplars(video_dim=DIM, text_dim=256, capacity=4, reach_power=power)
        memory.observe(frames, index, torch.tensor([[2.0, 8], [20, 30]] * 2), questions[:4], torch.arange(4))
        assert memory.ages.tolist() == [0, 0, 1, 1]
        similarities = memory.compare(frames, torch.zeros(2, STEPS, 256), lambda rows: rows)
        return memory(similarities, questions[[0, 4]], torch.tensor([0, 0]))

    full, reaching = logits(0), logits(2)
    torch.testing.assert_close(reaching[0], full[0])
    assert reaching[1].std() < 0.05 * full[1].std()


@pytest.mark.parametrize(("clips", "batch_size", "batches"), [(8, 16, 8), (40, 16, 10), (40, 4, 20)])
def test_clips_share_a_batch_only_on_a_large_set_and_within_the_batch_size(clips, batch_size, batches):
    class Dataset(list):
        def by_clip(self, indices):
            return {clip: [2 * clip, 2 * clip + 1] for clip in range(clips)}

    order = SimpleNamespace(dataset=Dataset(range(2 * clips)), seed=0, epoch=0, rank=0, world_size=1)
    epoch = list(sampler := WholeClipSampler(order, batch_size, max_batches=10))
    assert len(epoch) == len(sampler) == batches and max(map(len, epoch)) <= batch_size
    assert sorted(index for batch in epoch for index in batch) == list(range(2 * clips))
