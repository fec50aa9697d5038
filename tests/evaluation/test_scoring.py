"""Several answers or none, any metric, and each benchmark's rules."""

from dataclasses import replace

import numpy as np
import pytest

from handtraj_plugin.errors import InputError
from handtraj_plugin.evaluation.compare import compare
from handtraj_plugin.evaluation.compare_format import format_comparison
from handtraj_plugin.evaluation.metric import NLQMetric
from handtraj_plugin.evaluation.recall import evaluate, format_scores
from handtraj_plugin.fileio.benchmark_registry import NLQ_METRICS, benchmarks

WRONG = (50, 60)


@pytest.fixture
def repeated(query, answer):
    """One question with two answers in clip c, and each row predicted as the other's. Then two that are no repeats."""
    queries = [
        query(0, text="Take the cup?"),
        query(1, text="take the  cup", span_sec=(30, 40)),
        query(2, text="take the cup", clip="d"),
        query(3, text="take the lid"),
    ]
    return [answer(0, (30, 40)), answer(1, (10, 20)), answer(2, (30, 40), clip="d"), answer(3, (30, 40))], queries


def test_own_labels_count_each_question_once_against_all_its_answers(repeated):
    predictions, queries = repeated
    result = evaluate(predictions, queries)
    assert (result["overall"]["n"], result["overall"]["R1@0.5"]) == (3, pytest.approx(100 / 3))
    assert "counts once" in format_scores(result)
    assert evaluate(predictions, queries, any_answer=True) == evaluate(predictions[1:], queries) == result
    assert compare([[]], [predictions], queries)["overall"]["R1@0.3"]["won"] == 1
    logged = NLQMetric(more_metrics=["R2@0.9"]).compute_metrics(list(zip(queries, predictions, strict=True)))
    assert logged["R1@0.3"] == logged["R2@0.9"] == pytest.approx(100 / 3)
    by_rows = evaluate(predictions, queries, any_answer=False)["overall"]
    assert (by_rows["n"], by_rows["R1@0.5"]) == (4, 0)


def test_rows_of_one_question_with_different_predictions_give_their_mean(repeated, answer):
    queries = repeated[1][:2]
    for order in (queries, queries[::-1]):
        assert evaluate([answer(0, (10, 20)), answer(1, WRONG)], order)["overall"]["R1@0.5"] == 50


def test_a_benchmark_counts_its_rows(repeated):
    predictions, queries = repeated[0], [replace(query, benchmark="ego4d-nlq") for query in repeated[1]]
    results = [evaluate(predictions, queries, any_answer=choice)["overall"] for choice in (None, True)]
    assert [(result["n"], result["R1@0.5"]) for result in results] == [(4, 0), (4, 50)]


def test_absence_goes_by_confidence_and_never_by_scores_of_two_scales(query, answer):
    queries = [query(0), query(1, span_sec=None, absent=True)]
    mixed = [answer(0, WRONG, scores=[0.1], source="untrained"), answer(1, WRONG, scores=[0.6], source="trained")]
    result = evaluate(mixed, queries)
    assert result["absent"]["AUROC"] is None and "1 trained, 1 untrained" in format_scores(result)
    sure = [replace(one, confidence=confidence) for one, confidence in zip(mixed, (0.5, 0.2), strict=True)]
    assert evaluate(sure, queries)["absent"] == {"n": 1, "AUROC": 100, "by": "confidence"}


def test_figures_with_the_order_given_or_a_stream_hidden_stay_apart(query, answer):
    plain, helped = [answer(0, WRONG)], [answer(0, (10, 20), in_order=True, dropped=("hands",))]
    result = evaluate(helped, [query(0)])
    assert result["in_order"] and "Queries (order given, no hands)" in format_scores(result)
    assert {"in_order", "dropped"}.isdisjoint(evaluate(plain, [query(0)]))
    text = format_comparison(compare([plain], [helped], [query(0)]))
    assert "Candidate (order given, no hands)" in text and "no fair comparison" in text
    with pytest.raises(InputError, match="cannot be averaged"):
        compare([plain], [plain, helped], [query(0)])


def test_absent_queries_are_counted_and_told_apart_by_score(query, answer):
    queries = [query(0), query(1), *(query(index, span_sec=None, absent=True) for index in (2, 3, 4))]
    predictions = [
        answer(0, (10, 20), scores=[0.9]),
        answer(1, WRONG, scores=[0.5]),
        answer(2, WRONG, scores=[0.5]),  # the one tie among four pairs
        answer(3),
    ]
    result = evaluate(predictions, queries)
    assert (result["overall"]["n"], result["overall"]["R1@0.3"], result["missing"]) == (2, 50, 0)
    assert result["absent"] == {"n": 3, "AUROC": 87.5, "by": "score"}
    assert "87.5%" in format_scores(result)
    assert evaluate([answer(0, WRONG), answer(2, WRONG)], queries)["absent"]["AUROC"] is None
    assert evaluate(predictions[2:], queries[2:])["overall"]["n"] == 0
    compared = compare([predictions[1:]], [predictions], queries)
    assert (compared["overall"]["n"], compared["overall"]["R1@0.3"]["difference"]) == (2, 50)
    assert "never happens are left out of these figures: 3" in format_comparison(compared)
    logged = NLQMetric().compute_metrics(list(zip(queries, predictions, strict=False)))
    assert (logged["R1@0.3"], logged["absent/AUROC"]) == (50, 87.5)


def test_any_rank_and_threshold(query, answer):
    predictions = [answer(0, *[WRONG] * 7, (10, 18))]
    result = evaluate(predictions, [query(0)], metrics=["R7@0.1", "r8@.70", "R100@0.9"])
    assert result["overall"] == {"n": 1, "R7@0.1": 0, "R8@0.7": 100, "R100@0.9": 0}
    for name in ("R1", "R0@0.5", "R1@50", "R1@0", "AP", "mIoU@0.5"):
        with pytest.raises(InputError, match="no metric"):
            evaluate(predictions, [query(0)], metrics=[name])


def test_average_precision_worked_by_hand(query, answer):
    queries = [query(0, more_spans_sec=((30, 40), (70, 80)))]
    # By score: a hit, its duplicate, a miss, and a hit up to an IoU of 0.7. The third answer is never found.
    predictions = [answer(0, (30, 37), (10, 20), (10, 20), WRONG, scores=[0.1, 0.9, 0.8, 0.7])]
    result = evaluate(predictions, queries, metrics=["mAP@0.7", "mAP@0.75", "mAP", "R1@0.5"])["overall"]
    assert list(result.values()) == pytest.approx([1, 50, 100 / 3, (50 + 100 / 3) / 2, 100])
    eleventh = [answer(0, *[WRONG] * 10, (10, 20), scores=np.arange(11))]
    assert evaluate(eleventh, queries, metrics=["mAP"])["overall"]["mAP"] == 0


@pytest.mark.parametrize(
    ("benchmark", "expected"),
    [(None, 0), ("tacos", 50), ("charades-sta", 50), ("activitynet-captions", 50), ("moment-detr", 50)],
)
def test_an_iou_at_the_threshold(query, answer, benchmark, expected):
    queries = [query(0, benchmark=benchmark), query(1, benchmark=benchmark, span_sec=WRONG)]
    assert evaluate([answer(0, (10, 15)), answer(1, (10, 20))], queries)["overall"]["R1@0.5"] == expected


def test_conventions(query, answer):
    assert all(set(NLQ_METRICS) <= set(benchmark.metrics) for benchmark in benchmarks().values())
    narrations = [
        query(i, text="cut", benchmark="epic-kitchens", span_sec=span) for i, span in enumerate([(1, 2), WRONG])
    ]
    predictions = [answer(0, WRONG), answer(1, WRONG)]
    assert evaluate(predictions, narrations)["overall"]["R1@0.5"] == 100
    assert evaluate(predictions, narrations, any_answer=False)["overall"]["R1@0.5"] == 50
    with pytest.raises(InputError, match="scored differently"):
        evaluate([], [query(0), query(1, benchmark="tacos")])


@pytest.mark.parametrize("any_answer", [False, True])
def test_flawed_answers_are_misses(query, answer, any_answer):
    queries = [query(0, duration_sec=45), query(1, span_sec=(20, 10)), query(2, span_sec=WRONG, duration_sec=45)]
    result = evaluate([answer(0, (10, 20)), answer(1, (10, 20)), answer(2, WRONG)], queries, any_answer=any_answer)
    assert (result["overall"]["n"], result["overall"]["R1@0.3"], result["flawed"]) == (3, pytest.approx(100 / 3), 2)
