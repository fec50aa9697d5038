import pytest
import torch

from handtraj_plugin.models.novelty import NoveltyTest

WORDS = torch.randn(600, 256, generator=torch.Generator().manual_seed(0))


def is_new(rule, embeddings):
    return rule.verdicts(dict(embeddings=embeddings))[0]


@pytest.mark.parametrize("count", [1, 2, 12, 500])
def test_every_taught_wording_is_known_however_many_there_are(count):
    (rule := NoveltyTest()).fit(WORDS[:count])
    assert not is_new(rule, 3 * WORDS[:count]).any()
    assert is_new(rule, WORDS[500:]).all() == (count < 256)  # so many span every direction


def test_a_single_question_is_known_after_rounding():
    (rule := NoveltyTest()).fit(WORDS[:1])
    assert rule.verdicts(dict(embeddings=WORDS[:1].bfloat16()))[1]


def test_a_warm_start_keeps_the_wordings_of_its_weights():
    (rule := NoveltyTest()).fit(WORDS[:10])
    rule.fit(WORDS[10:13])
    assert is_new(rule, WORDS[:20]).tolist() == [False] * 13 + [True] * 7


def test_a_model_that_was_taught_no_embeddings_keeps_every_answer():
    assert not is_new(NoveltyTest(), WORDS).any()
