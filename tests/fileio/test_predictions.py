import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handtraj_plugin.apis.evaluation import ensemble_files
from handtraj_plugin.errors import InputError
from handtraj_plugin.fileio.predictions import read_predictions, write_predictions
from handtraj_plugin.structures import Prediction

IDS = {"clip_uid": "c", "annotation_uid": "a", "query_idx": 0}


def results(*changes, **top):
    return json.dumps({"results": [IDS | {"predicted_times": [[1, 2]]} | change for change in changes], **top})


def test_version_1_opens(samples):
    full, empty, bare = read_predictions(samples / "v1" / "predictions.json")
    assert (full.clip_uid, full.uid, full.spans_sec.tolist()) == ("kitchen", "a_0", [[1.5, 4], [20, 26.25]])
    assert (full.scores.tolist(), full.timeline.tolist()) == ([0.75, 0.125], [0.75, 0, 0.125, 0])
    assert full.gates == {"hands": [0.5, 0.25], "text": [0.625, 0.5]}
    assert empty.spans_sec.shape == (0, 2)
    assert (bare.scores, bare.timeline, bare.gates) == (None, None, {})


@given(st.lists(st.lists(st.floats(0, 1e5), min_size=2, max_size=2).map(sorted), max_size=5), st.integers(1, 2000))
def test_a_written_file_is_a_challenge_file_and_reads_back(tmp_path_factory, spans, steps):
    path, timeline = tmp_path_factory.getbasetemp() / "written.json", np.zeros(steps, np.float32)
    timeline[steps // 3] = 0.5
    write_predictions(path, [Prediction(**IDS, spans_sec=np.reshape(spans, (-1, 2)), timeline=timeline)])
    content = json.loads(path.read_text())
    assert (content["version"], content["challenge"]) == ("1.0", "ego4d_nlq_challenge")
    assert np.shape(content["results"][0]["predicted_times"]) == (max(len(spans), 1), 2)
    (read,) = read_predictions(path)
    assert read.spans_sec.tolist() == spans
    assert (len(read.timeline), read.timeline.max()) == (min(steps, 256), 0.5)
    assert read.timeline.argmax() == pytest.approx(steps // 3 * len(read.timeline) / steps, abs=1)


def test_other_models_triples_and_empty_lists(tmp_path):
    content = results({"predicted_times": [[1, 2, 0.5], [3, 4, 0.25]]}, {"query_idx": 1, "predicted_times": []})
    (path := tmp_path / "p.json").write_text(content + "\r\n", encoding="utf-8-sig")
    triples, empty = read_predictions(path)
    assert (triples.spans_sec.tolist(), triples.scores.tolist()) == ([[1, 2], [3, 4]], [0.5, 0.25])
    assert empty.spans_sec.shape == (0, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (results({}, {}), r"results\[1\]: is a duplicate"),
        (results({"predicted_times": [[2, 1]]}), "reversed"),
        (results({"predicted_times": [[1, float("inf")]]}), "finite"),
        (results({"predicted_times": [1, 2]}), "spans must all be"),
        (results({"scores": [1, 2]}), "2 scores for 1 spans"),
        (results({"query_idx": 0.5}), "whole number"),
        (results({"clip_uid": None}), "'clip_uid' must be text"),
        (results({"gates": {"hands": 1}}), "'hands' must be a list"),
        (results(format_version=2), "upgrade"),
        (results(challenge="ego4d_vq2d_challenge"), "is for the challenge"),
        ('{"videos": []}', "not a prediction file"),
        (results({})[:-9], "cut off"),
    ],
)
def test_bad_files(tmp_path, content, message):
    (path := tmp_path / "p.json").write_text(content)
    with pytest.raises(InputError, match=rf"p\.json: .*{message}"):
        read_predictions(path)


def test_a_bad_prediction_leaves_the_old_file(tmp_path):
    (path := tmp_path / "p.json").write_text("old")
    with pytest.raises(InputError, match=r"not written.*'a_0'.*finite"):
        write_predictions(path, [Prediction(**IDS, spans_sec=np.array([[0, np.nan]]))])
    assert path.read_text() == "old"


def test_an_ensemble_of_goal_step_files_is_one_too(tmp_path):
    one = Prediction(clip_uid="clip", annotation_uid="a", query_idx=0, spans_sec=np.array([[1.0, 2.0]]))
    for name in "ab":
        write_predictions(tmp_path / f"{name}.json", [one], challenge="ego4d_goalstep_challenge")
    ensemble_files([tmp_path / "a.json", tmp_path / "b.json"], tmp_path / "both.json")
    assert json.loads((tmp_path / "both.json").read_text())["challenge"] == "ego4d_goalstep_challenge"


@pytest.mark.parametrize("name", ["answers.json", "answers.jsonl"])
def test_what_gave_an_answer_and_under_which_conditions_is_kept(tmp_path, name):
    fields = dict(source="trained", confidence=0.25, found=False, in_order=True, dropped=("hands",))
    fields |= dict(text="Where is the salt?", out_of_order=True)
    plain = dict(text=None, out_of_order=False, source=None, confidence=None, found=None, in_order=False, dropped=())
    for stated in (plain, fields):
        one = Prediction(clip_uid="c", annotation_uid="7", query_idx=0, spans_sec=np.array([[1.0, 2]]), **stated)
        write_predictions(tmp_path / name, [one])
        (back,) = read_predictions(tmp_path / name)
        assert {key: getattr(back, key) for key in stated} == stated
    head = json.loads((tmp_path / name).read_text())
    assert (head["in_order"], head["dropped"]) == (True, ["hands"])
