import zlib

import pytest
import torch
from torch.nn import functional as F

from handtraj_plugin.models.layers.cosine import Frames
from handtraj_plugin.models.match.exemplars import Exemplars

LOOKS, WORDS = torch.randn(2, 30, 64, generator=torch.Generator().manual_seed(0))


def clip(things, scene=0.0):
    """Each thing is shown for five steps."""
    frames = (LOOKS[things] + scene).repeat_interleave(5, 0)[None]
    return frames, torch.ones(frames.shape[:2], dtype=torch.bool)


def teach(memory, things, name="clip", frames=None):
    spans = 5 * torch.arange(len(things))[:, None] + torch.tensor([-0.5, 4.5])
    shown, mask = clip(things)
    ids = torch.tensor([zlib.crc32(f"{name}_{thing}".encode()) for thing in things])
    frames, index = shown if frames is None else frames, torch.zeros(len(things), dtype=torch.long)
    memory.observe(Frames.of(dict(video=frames, video_mask=mask)), index, spans, WORDS[things], ids)


def compare(memory, frames, mask, steps=None):
    """The network's logit is the product of ``steps`` and a question. By default it has no opinion."""
    steps = torch.zeros_like(frames) if steps is None else steps
    return memory.compare(Frames.of(dict(video=frames, video_mask=mask)), steps, lambda questions: questions)


def recall(memory, frames, mask, questions, steps=None):
    found = compare(memory, frames, mask, steps)
    return memory(found, questions, torch.zeros(len(questions), dtype=torch.long))


def test_one_example_is_found_again_in_another_order_and_scene_and_by_similar_wording():
    memory, things = Exemplars(video_dim=64, text_dim=64), list(range(20))
    teach(memory, things)
    curves = recall(memory, *clip(things[::-1], scene=LOOKS[29]), WORDS[things] + 0.5 * WORDS[28])
    assert (curves.argmax(1) // 5).tolist() == things[::-1]
    unrelated = recall(memory, *clip(things), WORDS[20:28])
    assert unrelated.std(1).mean() < curves.std(1).mean()


def test_an_answer_that_is_cut_out_of_one_batch_is_not_forgotten():
    memory = Exemplars(video_dim=64, text_dim=64)
    teach(memory, [0, 1])
    before, (frames, mask) = memory.prototypes.clone(), clip([1])
    shown, nowhere = Frames.of(dict(video=frames, video_mask=mask)), torch.full((1, 2), torch.nan)
    memory.observe(shown, torch.tensor([0]), nowhere, WORDS[:1], torch.tensor([zlib.crc32(b"clip_0")]))
    assert torch.equal(memory.prototypes, before)


@pytest.mark.parametrize(
    "lessons, least, most", [([[0, 2, 3], [1, 4, 5]], 0.6, 3 / 4), ([[0, 1, 2], [3, 4, 5]], 0.3, 3 / 7)]
)
def test_an_answer_loses_to_its_lookalike_only_if_they_happened_in_one_clip(lessons, least, most):
    """Each twin claims at most half of a step, and the unseen rival has a sixth."""
    memory = Exemplars(video_dim=64, text_dim=64)
    for things in lessons:
        teach(memory, things)
    place = {int(thing): place for place, thing in enumerate((memory.questions[:6] @ WORDS.T).argmax(1))}
    memory.prototypes[place[1]] = memory.prototypes[place[0]]
    wins = compare(memory, *clip([7, 0, 0, 0, 8, 9, 10, 11])).wins[0]
    assert least < wins[place[0]].max() <= most


def test_a_step_that_the_network_gives_to_a_question_of_the_same_clip_counts_against_the_one_asked():
    memory, (frames, mask) = Exemplars(video_dim=64, text_dim=64), clip([0, 0, 7, 8, 0, 0])
    teach(memory, [0, 1, 2])
    for taken, best in (slice(0, 10), range(20, 30)), (slice(20, 30), range(10)):
        steps = torch.zeros_like(frames)
        steps[:, taken] = 0.2 * WORDS[1]
        assert recall(memory, frames, mask, WORDS[:1], steps).argmax() in best


def test_a_question_with_more_exemplars_than_are_read_still_heeds_its_negatives():
    memory, (frames, mask) = Exemplars(video_dim=64, text_dim=64), clip([0, 0, 7, 8, 0, 0])
    for number in range(100):
        teach(memory, [0, 1, 2], f"clip{number}")
    steps = torch.zeros_like(frames)
    steps[:, :10] = 0.2 * WORDS[1]
    curve = recall(memory, frames, mask, WORDS[:1], steps)[0]
    assert curve[24] > curve[5] + 1


def test_each_question_of_a_batch_reads_its_own_clip():
    memory, clips = Exemplars(video_dim=64, text_dim=64), [clip([3, 1, 2]), clip([2, 5, 3])]
    teach(memory, list(range(20)))
    both = compare(memory, *map(torch.cat, zip(*clips, strict=True)))
    alone = [recall(memory, *clips[i], WORDS[[thing]]) for i, thing in [(1, 2), (0, 2), (1, 3)]]
    torch.testing.assert_close(
        memory(both, WORDS[[2, 2, 3]], torch.tensor([1, 0, 1])), torch.cat(alone), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("things", [[3, 1], [3, 1, 2]])
def test_padding_and_what_lies_under_it_change_nothing(things):
    memory = Exemplars(video_dim=64, text_dim=64)
    teach(memory, list(range(20)))
    frames, mask = clip(things)
    padded = recall(memory, F.pad(frames, (0, 0, 0, 9), value=torch.nan), F.pad(mask, (0, 9)), WORDS[:3])
    assert padded.isfinite().all()
    torch.testing.assert_close(padded[:, :-9], recall(memory, frames, mask, WORDS[:3]), atol=1e-4, rtol=0)


def test_an_answer_is_kept_once_and_the_longest_unseen_gives_way():
    memory = Exemplars(video_dim=64, text_dim=64, capacity=6)
    for things in [0, 1], [2, 3], [0, 1], [0, 1], [4, 5], [6, 7]:
        teach(memory, things)
    assert sorted((memory.questions @ WORDS.T).argmax(1).tolist()) == [0, 1, 4, 5, 6, 7]
    teach(memory, list(range(8, 20)))  # more than it holds
    assert sorted((memory.questions @ WORDS.T).argmax(1).tolist()) == list(range(8, 14))


@pytest.mark.parametrize("frame", [torch.zeros(64), LOOKS[0]], ids=["blank", "frozen"])
def test_video_that_never_changes_teaches_nothing_and_favours_no_step(frame):
    memory, (frames, mask) = Exemplars(video_dim=64, text_dim=64), clip([0, 1, 2])
    still = frame.expand_as(frames)
    teach(memory, [0, 1, 2], "still", still)
    never = torch.tensor([0]), torch.full((1, 2), torch.nan), WORDS[:1], torch.tensor([7])
    memory.observe(Frames.of(dict(video=frames, video_mask=mask)), *never)
    assert compare(memory, frames, mask) is None
    teach(memory, [0, 1, 2])
    assert recall(memory, still, mask, WORDS[:3]).std(1).max() < 0.01 < recall(memory, frames, mask, WORDS[:3]).std()


@pytest.mark.parametrize("name, value", [("capacity", 0), ("capacity", 2.5), ("capacity", 9000), ("weight", "much")])
def test_an_impossible_option_is_refused_before_training(name, value):
    with pytest.raises(ValueError, match=f"exemplars.{name} must be"):
        Exemplars(video_dim=4, text_dim=4, **{name: value})
