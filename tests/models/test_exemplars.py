import zlib

import pytest
import torch
from torch.nn import functional as F

from handtraj_plugin.models.localizers.exemplars import Exemplars
from handtraj_plugin.models.localizers.late_fusion import inverse_norms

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
    memory.observe(frames, mask, inverse_norms(frames, mask), index, spans, WORDS[things], ids)


def recall(memory, frames, mask, questions):
    found = memory.compare(frames, mask, inverse_norms(frames, mask))
    return memory(found, questions, torch.zeros(len(questions), dtype=torch.long))


def test_one_example_is_found_again_in_another_order_and_scene_and_by_similar_wording():
    memory, things = Exemplars(video_dim=64, text_dim=64), list(range(20))
    teach(memory, things)
    curves = recall(memory, *clip(things[::-1], scene=LOOKS[29]), WORDS[things] + 0.5 * WORDS[28])
    assert (curves.argmax(1) // 5).tolist() == things[::-1]
    unrelated = recall(memory, *clip(things), WORDS[20:28])
    assert unrelated.std(1).mean() < curves.std(1).mean()


def test_padding_and_what_lies_under_it_change_nothing():
    memory = Exemplars(video_dim=64, text_dim=64)
    teach(memory, list(range(20)))
    frames, mask = clip([3, 1, 2])
    padded = recall(memory, F.pad(frames, (0, 0, 0, 9), value=torch.nan), F.pad(mask, (0, 9)), WORDS[:3])
    assert padded.isfinite().all()
    torch.testing.assert_close(padded[:, :15], recall(memory, frames, mask, WORDS[:3]), atol=1e-4, rtol=0)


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
    memory.observe(frames, mask, inverse_norms(frames, mask), *never)
    assert memory.compare(frames, mask, inverse_norms(frames, mask)) is None
    teach(memory, [0, 1, 2])
    assert recall(memory, still, mask, WORDS[:3]).std(1).max() < 0.01 < recall(memory, frames, mask, WORDS[:3]).std()


@pytest.mark.parametrize("name, value", [("capacity", 0), ("capacity", 2.5), ("capacity", 9000), ("weight", "much")])
def test_an_impossible_option_is_refused_before_training(name, value):
    with pytest.raises(ValueError, match=f"exemplars.{name} must be"):
        Exemplars(video_dim=4, text_dim=4, **{name: value})
