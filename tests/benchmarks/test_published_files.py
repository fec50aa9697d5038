"""The benchmarks' published files, each under a name that says nothing."""

import json

import numpy as np
import pytest

from handtraj_plugin.apis.evaluation import evaluate_file
from handtraj_plugin.datasets import NLQDataset
from handtraj_plugin.errors import InputError
from handtraj_plugin.fileio.annotations import read_annotations
from handtraj_plugin.fileio.predictions import write_predictions
from handtraj_plugin.structures import Prediction


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        (tmp_path / "file").write_text("\ufeff" + text, encoding="utf-8", newline="\r\n")
        return read_annotations(tmp_path / "file", **options)

    return read


def lines(*entries):
    return "\n".join(map(json.dumps, entries))


def summary(queries):
    return [(query.clip_uid, query.uid, query.text, query.span_sec, query.duration_sec) for query in queries]


def step(text, start, end, *substeps):
    return {"step_description": text, "start_time": start, "end_time": end, "segments": substeps}


def test_goal_step(read):
    steps = [step("Knead ", 60, 70, step("Press", 61, 62)), step("Bake", 80, 99)]
    videos = [{"video_uid": "v", "start_time": 50.5, "end_time": 100, "segments": steps}]
    queries = read({"videos": [*videos, {"video_uid": "w", "start_time": 0, "end_time": 9, "segments": []}]})
    assert summary(queries) == [
        ("v", "v_50.5_100_0", "Knead", (60, 70), 100),
        ("v", "v_50.5_100_1", "Press", (61, 62), 100),
        ("v", "v_50.5_100_2", "Bake", (80, 99), 100),
    ]
    test = {"videos": [{"video_uid": "v", "step_segments": [{"step_description": "Bake", "segment_count": 1}]}]}
    assert summary(read(test)) == [("v", "v_0", "Bake", None, None)]
    osgnet = {"query": "Bake", "query_id": "v_50.5_100_2", "video_id": "v", "duration": 49.5, "query_type": "goal_step"}
    (late,) = read(lines(osgnet | {"timestamps": [[80, 99]]}))
    assert late.benchmark == queries[0].benchmark == "goal-step" and summary([late]) == summary(queries[2:])
    asked = [{"query": "Bake", "clip_start_sec": 80, "clip_end_sec": 99}]
    annotations = [{"annotation_uid": "v_50.5_100", "language_queries": asked}]
    clip = {"clip_uid": "v", "video_start_sec": 50.5, "video_end_sec": 100, "annotations": annotations}
    (converted,) = read({"description": "Goal step annotations", "videos": [{"video_uid": "v", "clips": [clip]}]})
    assert (converted.benchmark, converted.duration_sec, converted.flaw()) == ("goal-step", 100, None)


def test_tacos_times_are_frames(read):
    video = {"timestamps": [[50, 100], [0, 25]], "sentences": ["Cut", "Wash"], "fps": 25, "num_frames": 250}
    queries = read({"s1-d2.avi": video})
    assert summary(queries) == [("s1-d2", "s1-d2_0", "Cut", (2, 4), 10), ("s1-d2", "s1-d2_1", "Wash", (0, 1), 10)]
    assert queries[0].benchmark == "tacos"
    assert read({"s1-d2": video | {"duration": 10}}) == queries
    assert read({"v": video | {"duration": 120}})[0].span_sec == (50, 100)


def test_activitynet_keeps_its_flaws_and_its_two_validation_files_apart(read):
    video = {"duration": 50, "timestamps": [[1, 50.01], [30, 20]], "sentences": ["A man runs.", " He stops."]}
    overlong, backwards = read({"v_a": video})
    assert (overlong.span_sec, overlong.flaw(), overlong.benchmark) == ((1, 50.01), None, "activitynet-captions")
    assert (backwards.clip_uid, backwards.text) == ("v_a", "He stops.") and "reversed" in backwards.flaw()
    (other,) = read({"v_a": {"duration": 50, "sentences": ["Someone jogs."]}})
    assert other.uid != overlong.uid and not other.is_labelled


@pytest.mark.parametrize(
    ("name", "durations", "expected"),
    [
        ("charades.json", '{"AB1": {"subset": "training", "duration": 30.5}}', 30.5),
        ("Charades_v1_test.csv", 'id,script,actions,length\nAB1,"Sits, then ""eats""",c1 0 2;c2 1 3,30.50\n', 30.5),
        ("notes.json", "{", None),
    ],
)
def test_charades(read, tmp_path, name, durations, expected):
    (tmp_path / name).write_text(durations)
    queries = read("AB1 2.5 9.0##a person sits, then eats.\nCD2 8.0 7.5##opens ## it\n\nAB1 0 1##stands\n")
    assert summary(queries) == [
        ("AB1", "AB1_0", "a person sits, then eats.", (2.5, 9), expected),
        ("CD2", "CD2_0", "opens ## it", (8, 7.5), None),
        ("AB1", "AB1_1", "stands", (0, 1), expected),
    ]
    assert queries[0].benchmark == "charades-sta"


def test_moment_detr(read):
    entries = [
        {"qid": 7, "query": "A dog", "duration": 150, "vid": "x_60.0_210.0", "relevant_windows": [[2, 8], [20, 30]]},
        {"qid": "s1_3", "query": "Cut", "duration": 9, "vid": "s1", "relevant_windows": [[10, 11], [1, 2]]},
    ]
    queries = read(lines(*entries))
    assert summary(queries) == [("x_60.0_210.0", "7_0", "A dog", (2, 8), 150), ("s1", "s1_3", "Cut", (1, 2), 9)]
    assert (queries[0].more_spans_sec, queries[0].benchmark) == (((20, 30),), "moment-detr")
    assert read(entries) == queries
    assert not read(lines({"qid": 1, "query": "Q", "vid": "v"}))[0].is_labelled
    faults = []
    assert read("{cut off\n" + lines(*entries), on_fault=faults.append) == queries
    assert len(faults) == 1 and "line 1: is not valid JSON" in faults[0]


EPIC = "narration_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,start_frame,stop_frame"


def test_epic_kitchens(read, tmp_path):
    content = f"{EPIC},narration,all_nouns\nP01_11_10,P01_11,,00:01:05.50,01:00:00.00,1,9,take lid,\"['a', 'b']\"\n"
    assert summary(read(content)) == [("P01_11", "P01_11_10", "take lid", (65.5, 3600), None)]
    (tmp_path / "EPIC_100_video_info.csv").write_text("video_id,duration,fps\nP01_11,3700.5,59.94\n")
    assert [(query.duration_sec, query.benchmark) for query in read(content)] == [(3700.5, "epic-kitchens")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{EPIC}\nP01_1_0,P01_1,,00:00:01.00,00:00:02.00,1,9", "has no narrations"),
        ("AB1 1 2##sits\nAB1 two 3##stands", "line 2: must be 'video start end##sentence'"),
        ({"v": {"timestamps": [[1, 2]], "sentences": ["A", "B"]}}, "video v: has 1 timestamps for 2 sentences"),
        ({"v": {"timestamps": [[1, 2]], "sentences": ["A"], "fps": 0}}, "fps must be above 0"),
        ({"v": {"timestamps": [[1]], "sentences": ["A"]}}, r"video v, sentence 0: an answer must be \[start, end\]"),
        ({"videos": [{"segments": []}]}, r"videos\[0\]: has no 'video_uid'"),
        (lines({"qid": 1, "vid": "v", "query": "Q", "pred_relevant_windows": []}), "is a prediction"),
        (lines({"qid": 1.5, "vid": "v", "query": "Q"}), "qid must be"),
        (["v_a", "v_b"], "in any of these forms: .*Goal-Step"),
    ],
)
def test_bad_files(read, content, message):
    with pytest.raises(InputError, match=f"file: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("name", "count", "flawed"),
    [
        ("goalstep/goalstep_valid.json", 7696, 0),
        ("goalstep/ego4d_goal_step_val_v2.jsonl", 7696, 0),
        ("tacos/test.json", 4001, 0),
        ("charades-sta/charades_sta_test.txt", 3720, 0),
        ("qvhighlights/highlight_val_release.jsonl", 1550, 0),
        ("epic-kitchens/EPIC_100_validation.csv", 9668, 0),
    ],
)
def test_published_files(shared, name, count, flawed):
    queries = read_annotations(shared / "benchmarks" / name)
    assert (len(queries), sum(query.flaw() is not None for query in queries)) == (count, flawed)


def test_snags_one_file_gives_each_split(tmp_path):
    def video(*annotations):
        return {"fps": 30, "num_frames": 300, "annotations": [{"sentence": "Cut ", **one} for one in annotations]}

    content = {
        "train": {"a": video({"segment": [-1, 2], "sentence_id": "own_3"}, {"segment": [11, 12]}), "unused": {}},
        "val_1": {"b": video({"segment": [8, 10.5]})},
        "val_2": {"b": video({"segment": [1, 3]})},
    }
    for folder in ("annotations", "text"):
        (tmp_path / folder).mkdir()
    (path := tmp_path / "annotations" / "anet_1.3.json").write_text(json.dumps(content))
    np.save(tmp_path / "text" / "b_0000.npy", np.ones((2, 3)))
    train, val, test = (NLQDataset(data_root=tmp_path, split=split) for split in ("train", "val", "test"))
    assert summary(train.queries + val.queries + test.queries) == [
        ("a", "own_3", "Cut", (0, 2), 10),
        ("b", "b_0000_0", "Cut", (8, 10), 10),
        ("b", "val_2-b_0000_0", "Cut", (1, 3), 10),
    ]
    assert val.text.shape(val.queries[0].uid) == (2, 3)
    answer = Prediction(clip_uid="b", annotation_uid="b_0000", query_idx=0, spans_sec=np.array([[9, 10]]))
    write_predictions(tmp_path / "answers.json", [answer])
    result = evaluate_file(tmp_path / "answers.json", path)
    assert (result["overall"]["n"], result["overall"]["R1@0.5"], result["missing"]) == (1, 100, 0)
