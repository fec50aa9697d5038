"""``evaluate``, ``compare`` and ``ensemble``, through the command line."""

import json
import shutil
import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def files(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(samples / "v1" / "predictions.json", "one.json")
    (tmp_path / "two.json").write_text((tmp_path / "one.json").read_text().replace("[7.0,9.0]", "[0.0,4.0]"))
    (tmp_path / "other.json").write_text('{"results": []}')
    ids = [("kitchen", "a_0"), ("kitchen", "a_1"), ("garage", "b_0"), ("garage", "b_1")]
    rows = [{"query": "?", "video_id": clip, "query_id": uid, "timestamps": [[0, 4]]} for clip, uid in ids]
    (tmp_path / "val.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "train.csv").write_text("video,query,start,end\nattic,Q,1,2")
    (tmp_path / "test.csv").write_text("video,query\nattic,Q")


def test_evaluate(handtraj):
    status, out, err = handtraj("evaluate", "one.json", "--annotations", "val.jsonl")
    assert (status, out.splitlines()[1].split()) == (0, ["Overall", "4", "25.00", "25.00", "25.00", "25.00", "15.62"])
    assert "1 of 4 queries have no prediction" in err


def test_compare_takes_two_files_or_several_seeds(handtraj):
    def difference(*files):
        result = json.loads(handtraj("compare", *files, "--annotations", "val.jsonl", "--json")[1])
        return result["overall"]["R1@0.3"]["difference"], result["covers_seeds"]

    assert difference("one.json", "two.json") == (25, False)
    assert difference("--baseline", "one.json", "--candidate", "one.json", "two.json") == (12.5, True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate one.json --annotations train.csv", "one.json does not fit train.csv"),
        ("evaluate one.json --annotations test.csv", "test.csv: has no answers"),
        ("evaluate absent.json --annotations val.jsonl", "absent.json: cannot be read"),
        ("compare one.json --annotations val.jsonl", "give two files"),
        ("compare one.json two.json --annotations val.jsonl --metrics R2", "no metric 'R2'"),
        ("compare --baseline one.json ./one.json --candidate two.json --annotations val.jsonl", "given twice"),
        ("ensemble one.json --out new.json", "at least two"),
        ("ensemble one.json other.json --out new.json", "other.json: shares no query"),
        ("ensemble one.json two.json --out ./two.json", "is also an input"),
    ],
)
def test_mistakes_get_one_message(handtraj, command, message):
    status, out, err = handtraj(*command.split())
    assert (status, out) == (1, "")
    assert message in err


def test_the_commands_import_neither_torch_nor_mmengine():
    script = """
import sys
from handtraj_plugin.cli.main import build_parser, main
assert "ensemble" in build_parser().format_help()
assert not main("ensemble one.json two.json --out both.json".split())
assert not main("evaluate both.json --annotations val.jsonl".split())
assert not main("compare one.json both.json --annotations val.jsonl --format latex".split())
assert not {"torch", "mmengine"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_official_figures(handtraj, shared):
    folder = shared / "ego4d-nlq"
    command = ["evaluate", folder / "vslnet_val_predictions.json", "--annotations", folder / "nlq_val.json", "--json"]
    official = json.loads(handtraj(*command, "--submitted-only")[1])["overall"]
    expected = {"n": 3983, "R1@0.3": 2.11, "R1@0.5": 0.85, "R5@0.3": 7.18, "R5@0.5": 4.14, "mIoU": 2.79}
    assert official == pytest.approx(expected, abs=0.005)
    whole = json.loads(handtraj(*command)[1])
    assert {name: row["n"] for name, row in whole["groups"].items()} == {
        "HOI": 1928,
        "Quantity/State": 718,
        "Other": 1906,
    }
    assert (whole["missing"], len(whole["templates"])) == (569, 14)
    assert whole["overall"]["R1@0.3"] == pytest.approx(official["R1@0.3"] * 3983 / 4552)


def write_lines(path, entries):
    path.write_text("\n".join(map(json.dumps, entries)))


@pytest.fixture
def moments(tmp_path):
    """Six queries in Moment-DETR's form. Returns a writer of predictions that cover half of each second answer."""
    ids = [{"qid": qid, "vid": f"v{qid // 2}", "query": "Q"} for qid in range(6)]
    windows = [[[10 + 50 * (qid % 2), 20 + 50 * (qid % 2)], [100, 120]] for qid in range(6)]
    write_lines(tmp_path / "moments", [one | {"duration": 150, "relevant_windows": windows[one["qid"]]} for one in ids])

    def predict(span):
        write_lines(tmp_path / "p", [one | {"pred_relevant_windows": [[*span, 0.9]]} for one in ids])

    return predict


def test_metrics_and_any_answer_on_the_command_line(handtraj, moments):
    def overall(*words):
        return json.loads(handtraj(*words, "--annotations", "moments", "--json")[1])["overall"]

    moments([100, 110])
    result = overall("evaluate", "p", "--metrics", "R1@0.5", "R1@0.55", "mAP")
    assert result == {"n": 6, "R1@0.5": 100, "R1@0.55": 0, "mAP": pytest.approx(5)}
    moments([10, 20])
    assert [overall("evaluate", "p", *flag)["R1@0.7"] for flag in ([], ["--any-answer"])] == [50, 100]
    assert overall("compare", "p", "p", "--metrics", "R2@0.9", "--any-answer")["R2@0.9"]["candidate"] == 100


@pytest.mark.parametrize(
    ("scale", "refused", "unit"), [(1000, True, "milliseconds"), (30, True, "frames"), (1 / 150, False, "fractions")]
)
def test_times_in_another_unit_are_named(handtraj, moments, scale, refused, unit):
    moments([100 * scale, 110 * scale])
    for command in (["evaluate", "p"], ["compare", "p", "p"]):
        result = handtraj(*command, "--annotations", "moments")
        assert bool(result[0]) == refused and f"Are they {unit}" in result[2]


def test_milliseconds_are_suspected_where_clips_have_no_length(handtraj, tmp_path):
    assert "Are they" not in handtraj("evaluate", "one.json", "--annotations", "val.jsonl")[2]
    content = json.loads((tmp_path / "one.json").read_text())
    for result in content["results"]:
        result["predicted_times"] = [[1000 * time for time in span] for span in result["predicted_times"]]
    (tmp_path / "ms.json").write_text(json.dumps(content))
    assert "Are they milliseconds" in handtraj("evaluate", "ms.json", "--annotations", "val.jsonl")[2]


def test_qvhighlights_official_figures(handtraj, shared):
    folder = shared / "benchmarks" / "qvhighlights"
    files = folder / "sample_val_preds.jsonl", "--annotations", folder / "highlight_val_release.jsonl"
    overall = json.loads(handtraj("evaluate", *files, "--json")[1])["overall"]
    names = ["R1@0.5", "R1@0.7", "mAP", "mAP@0.5", "mAP@0.75"]
    assert [round(overall[name], 2) for name in names] == [53.94, 34.84, 32.2, 54.96, 31.01]
    official = json.loads((folder / "sample_val_preds_metrics_raw.json").read_text())["brief"]
    highlights = {name: value for name, value in official.items() if name.startswith("HL-")}
    assert len(highlights) == 6 and {name: round(overall[name], 2) for name in highlights} == highlights
