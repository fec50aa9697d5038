"""What ``handtraj test`` scores, and under which conditions."""

import json

import pytest

from handtraj_plugin.apis import test as run_test
from handtraj_plugin.errors import InputError
from handtraj_plugin.fileio.annotations import read_annotations
from handtraj_plugin.fileio.predictions import read_predictions


def test_hidden_hands_cost_accuracy_and_are_named(handtraj, checkpoint, data_root, tmp_path):
    command = "test", checkpoint, "--data-root", data_root, "--json"
    whole = json.loads(handtraj(*command)[1])
    hidden = json.loads(handtraj(*command, "--drop", "hands", "--out", tmp_path / "out.json")[1])
    assert hidden["overall"]["R1@0.3"] < whole["overall"]["R1@0.3"]
    assert {one.dropped for one in read_predictions(tmp_path / "out.json")} == {("hands",)}
    status, _, log = handtraj(*command, "--drop", "gaze")
    assert status == 1 and "only video and hands" in log


def test_a_given_order_is_kept_and_said(handtraj, checkpoint, data_root, tmp_path):
    status, out, _ = handtraj("test", checkpoint, "--data-root", data_root, "--in-order", "--out", tmp_path / "a.json")
    found = read_predictions(tmp_path / "a.json")
    assert status == 0 and "order" in out and all(one.in_order and one.text for one in found)
    middles = [one.spans_sec[0].mean() for one in found if one.clip_uid == found[0].clip_uid and one.found is not False]
    assert len(middles) > 1 and middles == sorted(middles)


def test_a_submission_gets_the_ten_spans_that_it_needs(checkpoint, data_root, tmp_path):
    run_test(checkpoint, data_root=data_root, out=tmp_path / "out.jsonl", progress=False)
    assert max(len(one.spans_sec) for one in read_predictions(tmp_path / "out.jsonl")) == 10


def test_the_training_split_is_scored_only_when_asked(checkpoint, own_root):
    (own_root / "annotations/nlq_val.json").unlink()
    with pytest.raises(InputError, match=r"has no val or test split.*--split train"):
        run_test(checkpoint, data_root=own_root)
    assert run_test(checkpoint, data_root=own_root, split="train", progress=False)["overall"]["n"] == 20


def test_a_csv_gets_a_table_of_the_first_spans(checkpoint, data_root, tmp_path):
    for name in "out.json", "out.csv":
        run_test(checkpoint, data_root=data_root, out=tmp_path / name, progress=False)
    table = sorted(query.span_sec for query in read_annotations(tmp_path / "out.csv"))
    spans = sorted(one.spans_sec[0].tolist() for one in read_predictions(tmp_path / "out.json"))
    assert table == [pytest.approx(span, abs=0.01) for span in spans]
    for name, cause in ("out.csv", "exists"), ("out.pkl", "ends in .json or .jsonl"):
        with pytest.raises(InputError, match=cause):
            run_test(checkpoint, data_root=data_root, out=tmp_path / name)
