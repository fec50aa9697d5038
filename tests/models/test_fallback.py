import pytest
import torch

from handtraj_plugin.models.localizers.fallback import Fallback

WORDS = torch.randn(600, 256, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("count", [1, 2, 12, 500])
def test_every_taught_wording_is_known_however_many_there_are(count):
    (rule := Fallback()).teach(WORDS[:count])
    assert not rule.is_new(3 * WORDS[:count]).any()
    assert rule.is_new(WORDS[500:]).all() == (count < 256)  # so many span every direction


def test_a_single_question_is_known_after_rounding():
    (rule := Fallback()).teach(WORDS[:1])
    assert rule.is_taught(WORDS[:1].bfloat16())


def test_a_warm_start_keeps_the_wordings_of_its_weights():
    (rule := Fallback()).teach(WORDS[:10])
    rule.teach(WORDS[10:13])
    assert rule.is_new(WORDS[:20]).tolist() == [False] * 13 + [True] * 7


def test_a_model_that_was_taught_no_embeddings_keeps_every_answer():
    assert not Fallback().is_new(WORDS).any()
