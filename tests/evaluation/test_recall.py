import pytest

from handtraj_plugin.errors import InputError
from handtraj_plugin.evaluation.recall import evaluate

WRONG = (50, 60)


def test_figures_worked_by_hand(query, answer, caplog):
    predictions = [
        answer(0, (10, 20)),
        answer(1, (10, 15)),  # an IoU of exactly 0.5 is not above 0.5
        answer(2, *[WRONG] * 4, (10, 14)),
        answer(3, *[WRONG] * 5, (10, 20)),
        answer(4),
    ]
    queries = [query(index) for index in range(10)]
    overall = {"n": 10, "R1@0.3": 20, "R1@0.5": 10, "R5@0.3": 30, "R5@0.5": 10, "mIoU": 15}
    assert evaluate(predictions, queries, any_answer=False) == {
        "overall": overall,
        "groups": {},
        "templates": {},
        "missing": 5,
    }
    assert "5 of 10 queries have no prediction and count as misses" in caplog.text
    submitted = evaluate(predictions, queries, submitted_only=True)
    assert submitted["overall"] == {name: 2 * value for name, value in overall.items()} | {"n": 5}


def test_groups(query, answer):
    templates = ["Place: Where did I put X?", "where is my object X", "Objects: How many X's? (quantity question)"]
    queries = [
        query(index, template=name) for index, name in enumerate([*templates, "Objects: Where is object X?", None])
    ]
    result = evaluate([answer(0, (10, 20)), answer(2, (10, 20))], queries)
    groups = {name: (row["n"], row["R1@0.3"]) for name, row in result["groups"].items()}
    assert groups == {"HOI": (2, 50), "Quantity/State": (1, 100), "Other": (2, 0)}
    assert result["templates"]["(no template)"]["n"] == 1
    own = evaluate([], [query(0, template="Cooking")])
    assert (own["groups"], list(own["templates"])) == ({}, ["Cooking"])


def test_predictions_that_cannot_be_scored(query, answer):
    for predictions, message in [
        ([answer(0), answer(0)], "duplicate"),
        ([answer(0), answer(9)], "1 of 2 predictions have ids unknown.*'a_9'.*another version"),
        ([answer(0, clip="elsewhere")], "wrong split"),
        ([answer(0, (2, 1))], "reversed"),
        ([answer(0, (1, float("nan")))], "non-finite"),
        ([], "no predictions"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(predictions, [query(0)], submitted_only=True)
    with pytest.raises(InputError, match="no answers"):
        evaluate([answer(0)], [query(0, span_sec=None)])
