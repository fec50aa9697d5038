import numpy as np

from handtraj_plugin.evaluation.ensemble import ensemble
from handtraj_plugin.evaluation.recall import evaluate


def test_agreement_beats_one_confident_model(answer):
    runs = [
        [answer(0, (50, 60), (10, 20), scores=np.array([0.8, 0.6]), timeline=np.array([0.0, 1]))],
        [answer(0, (14, 20), scores=np.array([0.3]), timeline=np.array([1.0, 1]))],
    ]
    (fused,) = ensemble(runs)
    np.testing.assert_allclose(fused.spans_sec, [[10 + 4 / 3, 20], [50, 60]])
    np.testing.assert_allclose(fused.scores, [0.45, 0.4])
    assert fused.timeline.tolist() == [0.5, 1]


def test_a_model_with_itself_is_unchanged(answer):
    one = answer(0, (10, 20), (11, 20), (5, 5), (40, 50), scores=np.array([0.9, 0.5, 0.5, 0]))
    (fused,) = ensemble([[one]] * 3)
    assert fused.spans_sec.tolist() == one.spans_sec.tolist()
    np.testing.assert_allclose(fused.scores, one.scores)


def test_ranks_vote_where_scores_are_absent(answer, caplog):
    scored = answer(0, (1, 2), (10, 20), scores=np.array([900.0, 1]))
    fused, alone = ensemble([[scored, answer(1)], [answer(0, (10, 20))]])
    assert (fused.spans_sec.tolist(), fused.scores.tolist()) == ([[10, 20], [1, 2]], [0.75, 0.5])
    assert alone.spans_sec.shape == (0, 2)
    assert "1 of 2 queries are not in every file" in caplog.text


def test_independent_errors_cancel(query, answer):
    rng = np.random.default_rng(0)

    def guess(index):
        starts = rng.permutation([10 + rng.normal(), *rng.uniform(30, 900, 2)])
        return answer(index, *((start, start + 10) for start in starts))

    runs, queries = [[guess(index) for index in range(100)] for _ in range(3)], [query(index) for index in range(100)]
    *alone, together = (evaluate(run, queries)["overall"]["R1@0.5"] for run in (*runs, ensemble(runs)))
    assert together > max(alone) + 30


def test_cosines_never_vote_against_probabilities(answer):
    trained = answer(0, (50, 60), (10, 20), scores=np.array([0.9, 0.3]), source="trained", confidence=0.8, found=True)
    untrained = answer(0, (10, 20), scores=np.array([0.1]), source="untrained", confidence=0.2, found=False)
    (fused,) = ensemble([[trained], [untrained]])
    assert fused.spans_sec[0].tolist() == [10, 20]
    assert (fused.source, fused.confidence, fused.found) == (None, 0.5, None)
    (alike,) = ensemble([[trained], [trained]])
    assert (alike.source, alike.scores[0], alike.found) == ("trained", 0.9, True)


def test_one_member_that_knew_the_order_marks_the_whole(answer):
    (fused,) = ensemble([[answer(0, (1, 2), dropped=("hands",))], [answer(0, (1, 2), in_order=True)]])
    assert (fused.in_order, fused.dropped) == (True, ())
