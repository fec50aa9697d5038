import pytest
from mmengine.evaluator import Evaluator

from handtraj_plugin.errors import InputError
from handtraj_plugin.evaluation import metric as module
from handtraj_plugin.evaluation.metric import NLQMetric
from handtraj_plugin.fileio.predictions import read_predictions
from handtraj_plugin.structures import NLQDataSample


@pytest.fixture
def samples(query, answer):
    return [
        {
            "query": query(index, template="Place: Where did I put X?"),
            "prediction": answer(index, (10, 20) if index == 3 else (0, 1), gates={"hands": [index / 10, 0.5]}),
        }
        for index in range(4)
    ]


def test_in_a_bare_evaluator(samples, tmp_path):
    evaluator = Evaluator({"type": "handtraj_plugin.NLQMetric", "out_file": tmp_path / "p.json"})
    for _ in range(2):  # nothing is left over from an epoch
        evaluator.process([NLQDataSample(metainfo={"query": s["query"]}, prediction=s["prediction"]) for s in samples])
        logged = evaluator.evaluate(4)
    names = ["R1@0.3", "mIoU", "HOI/R1@0.5", "where_did_i_put_x/R1@0.3", "gate/hands_1", "gate/hands_2"]
    assert [logged[f"nlq/{name}"] for name in names] == pytest.approx([25, 25, 25, 25, 0.15, 0.5])
    assert evaluator.metrics[0].scores["groups"]["HOI"]["n"] == 4
    assert [one.uid for one in read_predictions(tmp_path / "p.json")] == ["a_0", "a_1", "a_2", "a_3"]


@pytest.mark.parametrize("shares", [([1], [0, 2, 3]), ([], [0, 1, 2, 3]), ([0, 3], [1, 0], [2, 1])])
def test_uneven_or_padded_ranks_count_each_query_once(samples, shares, monkeypatch):
    ranks = [NLQMetric() for _ in shares]
    for rank, share in zip(ranks, shares, strict=True):
        rank.process(None, [samples[index] for index in share])
    monkeypatch.setattr(module, "all_gather_object", lambda own: [own, *(rank.results for rank in ranks[1:])])
    assert ranks[0].evaluate(4)["nlq/R1@0.3"] == 25
    assert [prediction.query_idx for prediction in ranks[0].predictions] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("seen", "message"), [([0, 1, 2], "3 distinct queries .* of 4"), ([0, 1, 2, 2], "'a_2' twice")]
)
def test_lost_or_repeated_queries_are_refused(samples, seen, message):
    (metric := NLQMetric()).process(None, [samples[index] for index in seen])
    with pytest.raises(InputError, match=message):
        metric.evaluate(4)


def test_answers_from_a_file(answer, tmp_path):
    (path := tmp_path / "a.jsonl").write_text(
        '{"query": "Q", "query_id": "a_0", "video_id": "c", "timestamps": [[0, 4]]}'
    )
    (metric := NLQMetric(path, prefix="own")).process(None, [{"prediction": answer(0, (0, 3))}])
    assert metric.evaluate(1)["own/mIoU"] == 75
    with pytest.raises(InputError, match="also an input"):
        NLQMetric(path, out_file=path)


def test_an_unannotated_split_is_only_written(query, answer, tmp_path):
    metric = NLQMetric(out_file=tmp_path / "p.json")
    metric.process(None, [{"query": query(0, span_sec=None, benchmark="goal-step"), "prediction": answer(0, (1, 2))}])
    assert (metric.evaluate(1), metric.scores) == ({}, None)
    assert read_predictions(tmp_path / "p.json")[0].spans_sec.tolist() == [[1, 2]]
    assert '"challenge": "ego4d_goalstep_challenge"' in (tmp_path / "p.json").read_text()
