import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from handtraj_plugin.models import SegmentHead
from handtraj_plugin.models.groundnlq.points import MAX_POSITIVES, assign, rank_loss
from handtraj_plugin.structures import span_iou

HEAD = SegmentHead(width=4, num_levels=4)
LEVELS = [torch.zeros(1, 200 >> level, 4) for level in range(4)]
POINTS = HEAD(LEVELS, [torch.ones(level.shape[:2], dtype=torch.bool) for level in LEVELS])


def targets(start, end, at_least_one=True):
    return assign(POINTS, torch.tensor([[start, end]]), top_stride=8, at_least_one=at_least_one)


@given(start=st.floats(0, 210), length=st.floats(0, 2) | st.floats(0, 200))
def test_every_answer_gets_a_positive_point(start, length):
    positive, offsets = targets(start, start + length)
    assert (positive & POINTS.mask).any() and positive.sum() <= MAX_POSITIVES and offsets.min() >= 0
    released, _ = targets(start, start + length, at_least_one=False)
    assert not released.any() or torch.equal(released, positive)


def test_an_answer_between_two_steps_takes_the_nearer_except_as_released():
    assert POINTS.steps[targets(10.6, 10.9)[0][0]].tolist() == [11]
    assert not targets(10.6, 10.9, at_least_one=False)[0].any()


@pytest.mark.parametrize("span", [(10.2, 12.9), (30.0, 55.5), (1.0, 190.0)])
def test_perfect_outputs_decode_to_the_answer_without_a_shift(span):
    positive, offsets = targets(*span)
    [(spans, scores, timeline)] = HEAD.predict(POINTS._replace(logits=20 * positive - 10.0, offsets=offsets))
    assert span_iou(spans[0], torch.tensor(span).numpy()) == pytest.approx(1)
    assert scores[0] > 0.99 and len(timeline) == 200 and timeline[round(sum(span) / 2)] > 0.99 > timeline[-1]


def test_the_ranking_loss_is_a_softmax_over_valid_points():
    logits = torch.tensor([[0.0, 1.0, 2.0, 50.0]] * 2)
    positive = torch.tensor([[True, True, False, False], [False] * 4])
    loss = rank_loss(logits, positive, torch.tensor([[True, True, True, False]] * 2))
    assert loss.tolist() == pytest.approx([-logits[0, :3].softmax(0)[:2].sum().log().item(), 0])


@given(start=st.floats(0, 37), length=st.floats(0, 40))
def test_offsets_at_the_positive_points_alone_give_the_same_loss_and_gradients(start, length):
    torch.manual_seed(0)
    head, spans = SegmentHead(width=8, num_levels=4), torch.tensor([[start, start + length], [0.0, 1.5]])
    for parameter in head.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    masks = [(torch.arange(37) < torch.tensor([[37], [20]]))[:, :: 2**level] for level in range(4)]
    levels, results = [torch.randn(*mask.shape, 8, requires_grad=True) for mask in masks], []
    for points in (head(levels, masks), head(levels, masks, spans)):
        head.normaliser.fill_(1)
        loss = sum(head.loss(points, spans).values())
        results.append([loss, *torch.autograd.grad(loss, [*levels, *head.parameters()])])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
