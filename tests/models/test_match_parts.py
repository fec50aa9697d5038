import numpy as np
import pytest
import torch

from handtraj_plugin.models.layers import Standardiser
from handtraj_plugin.models.match.backbone import MatchBackbone
from handtraj_plugin.models.match.candidates import Curves, _highest, candidates, pick_spans, span_logits
from handtraj_plugin.models.match.head import MatchHead
from handtraj_plugin.structures import span_iou


@pytest.mark.filterwarnings("error:Sparse")
@pytest.mark.parametrize("steps", [1, 2, 37, 300])
def test_a_spans_logit_is_its_plain_sum(steps):
    torch.manual_seed(0)
    mask = (torch.arange(steps + 3) < steps)[None]
    fits, lengths = torch.randn(1, 5, steps + 3) * mask, torch.randn(1, 2)
    logits, spans = span_logits(Curves(fits, lengths, fits[:, 0], mask))
    for logit, start, stop in zip(logits[0, ::7], spans.starts[::7].tolist(), spans.stops[::7].tolist(), strict=True):
        if stop > steps:
            assert logit < -1e8
            continue
        (inside, before, after, first, last), size = fits[0], stop - start
        side, log = max(size // 2, 2), np.log(size) - 2
        sides = (before[max(start - side, 0) : start].sum() + after[stop : stop + side].sum()) / side
        length = lengths[0, 0] * log + lengths[0, 1] * log**2 + np.log(max(size // 5, 1) / size)
        expected = inside[start:stop].mean() + sides + first[start] + last[stop - 1] + length
        assert float(logit) == pytest.approx(float(expected), abs=1e-3)
    for answer in np.sort(np.random.default_rng(0).integers(steps, size=(50, 2))) + np.array([0, 1]):
        assert span_iou(torch.stack([spans.starts, spans.stops], 1).numpy(), answer).max() > 0.7


@pytest.mark.parametrize("steps, rows", [(1, 1), (2, 3), (37, 1), (37, 3)])
def test_a_cpu_sums_and_differentiates_as_other_devices_do(steps, rows):
    torch.manual_seed(0)
    sums = candidates(steps, torch.device("cpu")).logits
    assert (sums.places.diff() > 0).all() and sums.places.min() >= 0 and sums.places.max() < sums.width
    table, slopes = torch.randn(rows, sums.width, requires_grad=True), torch.randn(rows, len(sums.places))
    with torch.autocast("cpu"):  # a caller's own
        sparse, gathered = ((x, *torch.autograd.grad(x, table, slopes)) for x in (sums(table), sums.gathered(table)))
    torch.testing.assert_close(sparse, gathered)


def test_the_first_span_is_where_most_chance_lies_and_no_moment_repeats():
    starts, stops = np.array([0, 50, 51, 52, 90, 54]), np.array([10, 60, 61, 62, 95, 56])
    spans, chances = pick_spans(np.log([0.3, 0.2, 0.2, 0.2, 0.05, 0.05]), starts, stops, 5)
    np.testing.assert_allclose(spans, [[51, 61], [0, 10], [90, 95]])
    np.testing.assert_allclose(chances, [0.6, 0.3, 0.05])


def test_moments_are_those_of_all_rows_however_they_were_batched():
    torch.manual_seed(0)
    rows, scale = torch.randn(40, 3) * torch.tensor([1, 2, 3]) + 1, Standardiser(3)
    for part in rows.split([1, 7, 32]):
        scale.observe(part)
    torch.testing.assert_close(scale(rows).std(0, correction=0), torch.ones(3), atol=1e-3, rtol=0)


@pytest.mark.parametrize("word", range(3))
def test_beside_the_embedding_every_word_has_a_say(word):
    torch.manual_seed(0)
    backbone = MatchBackbone(video_dim=6, text_dim=6, width=8).eval()
    text, mask, embedding = torch.randn(1, 3, 6), torch.ones(1, 3, dtype=torch.bool), torch.randn(1, 6)
    other = text.index_fill(1, torch.tensor([word]), 1.0)
    assert not torch.allclose(*(backbone.embed_text(backbone.pool_text(x, mask, embedding)) for x in (text, other)))


def test_members_are_trained_apart_and_answer_as_their_mean():
    torch.manual_seed(0)
    head, mask, index = MatchHead(width=12, members=3), torch.ones(2, 9, dtype=torch.bool), torch.tensor([1, 0, 1, 1])
    steps, queries, cosines = torch.randn(2, 9, 12), torch.randn(4, 12), torch.randn(4, 9)
    apart = head.train()(steps, mask, queries, index, cosines).fits.unflatten(0, (3, 4))
    steps_of_first = steps + torch.randn(2, 9, 12) * (torch.arange(12) < 4)
    changed = head(steps_of_first, mask, queries, index, cosines).fits.unflatten(0, (3, 4))
    assert not torch.allclose(changed[0], apart[0]) and torch.allclose(changed[1:], apart[1:])
    together = head.eval()(steps, mask, queries, index, cosines)
    torch.testing.assert_close(together.fits, apart.mean(0), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(head.step_scorer(queries)(steps[0], cosines)[1], together.logits[1])


@pytest.mark.parametrize("option", ["video_dropout", "channel_dropout"])
def test_dropout_varies_the_steps_and_keeps_their_mean(option):
    torch.manual_seed(0)
    backbone = MatchBackbone(
        video_dim=16, width=8, members=2, **{"video_dropout": 0.0, "channel_dropout": 0.0, option: 0.6}
    )
    video, mask = torch.randn(1, 7, 16), torch.ones(1, 7, dtype=torch.bool)
    draws = torch.cat([backbone.embed_steps(video, mask) for _ in range(1000)]).detach()
    plain = backbone.eval().embed_steps(video, mask)[0]
    assert (draws.mean(0) - plain).norm() < 0.1 * plain.norm() < 0.2 * (draws[0] - plain).norm()


@pytest.mark.parametrize(
    "options, message", [(dict(width=10, members=4), "multiple of members"), (dict(channel_dropout=1), "under 1")]
)
def test_impossible_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        MatchBackbone(**options)


@pytest.mark.parametrize("size", [5, 16, 17, 31, 32, 1000])
def test_the_shortlist_has_the_highest_values_wherever_they_lie(size):
    noise = np.random.default_rng(size).normal(size=size)
    for values in noise, np.sort(noise), np.sort(noise)[::-1], noise.round(), np.zeros(size):
        places = _highest(values, 16)
        assert len(set(places)) == len(places)
        assert sorted(values[places]) == sorted(values)[-16:]


def test_masked_rows_leave_no_trace_in_the_statistics():
    rows, mask, scale = torch.randn(4, 10, 3) + 5, torch.arange(40).view(4, 10) % 3 > 0, Standardiser(3)
    scale.observe(rows, torch.zeros_like(mask))
    for some, valid in zip(rows.masked_fill(~mask[..., None], torch.nan), mask, strict=True):
        scale.observe(some[None], valid[None])
    assert scale.count == mask.sum()
    torch.testing.assert_close((scale.variance, scale.mean), torch.var_mean(rows[mask], 0, correction=0))
