"""From the published features to a submission."""

import json

import numpy as np
import pytest
from mmengine.config import Config

from handtraj_plugin import config_path
from handtraj_plugin.apis.evaluation import ensemble_files, evaluate_file
from handtraj_plugin.datasets import NLQDataset
from handtraj_plugin.evaluation.recall import evaluate
from handtraj_plugin.fileio.annotations import read_annotations
from handtraj_plugin.fileio.predictions import write_predictions
from handtraj_plugin.structures import Prediction

ENTRY = {"qid": 7, "query": "A dog", "duration": 10, "vid": "x", "relevant_windows": [[2, 6]]}
RATINGS = {"relevant_clip_ids": [1, 2], "saliency_scores": [[4, 2], [3, 4]]}


@pytest.fixture
def annotations(tmp_path):
    (path := tmp_path / "annotations" / "highlight_val_release.jsonl").parent.mkdir()
    path.write_text(json.dumps(ENTRY | RATINGS))
    return path


def predicted(**fields):
    spans = np.array([[2, 6], *([start / 2, start / 2 + 1] for start in range(11))], float)
    return Prediction(clip_uid="x", annotation_uid="7", query_idx=0, spans_sec=spans, **fields)


def test_highlights_worked_by_hand(annotations):
    # The best stretch is no highlight. Then come the first annotator's only very good one, and the second's.
    scores = evaluate([predicted(saliency=np.array([9, 8, 7, 0, 0]))], read_annotations(annotations))["overall"]
    assert scores["HL-min-VeryGood-mAP"] == pytest.approx(100 * (1 / 2 + 1 / 3) / 2)
    assert (scores["HL-min-Fair-mAP"], scores["HL-min-Fair-Hit1"]) == (pytest.approx(100 * 2 / 3), 0)


def test_a_submission_has_ten_spans_and_a_score_for_every_two_seconds(annotations, tmp_path):
    queries, out = read_annotations(annotations), tmp_path / "submission.jsonl"
    prediction = predicted(scores=np.linspace(1, 0.1, 12), timeline=np.array([0, 0, 1, 0.8, 0.5, 0.5, 0, 0, 0, 0]))
    write_predictions(out, [prediction], queries)
    line = json.loads(out.read_text())
    assert (line["qid"], line["query"], line["vid"], line["pred_relevant_windows"][0]) == (7, "A dog", "x", [2, 6, 1])
    assert (len(line["pred_relevant_windows"]), line["pred_saliency_scores"]) == (10, [0, 0.9, 0.5, 0, 0])
    assert evaluate_file(out, annotations) == evaluate([prediction], queries)
    write_predictions(tmp_path / "same.json", [prediction], queries)
    ensemble_files([out, tmp_path / "same.json"], tmp_path / "fused.jsonl")
    fused = json.loads((tmp_path / "fused.jsonl").read_text())
    assert all(fused[key] == line[key] for key in ("qid", "pred_relevant_windows", "pred_saliency_scores"))


def test_the_published_features_are_found_and_each_row_is_the_middle_of_its_two_seconds(annotations, tmp_path):
    for folder, name, arrays in [
        ("clip", "x", dict(features=np.arange(5.0)[:, None])),
        ("slowfast", "x", dict(features=np.arange(6.0)[:, None])),
        ("text", "qid7", dict(last_hidden_state=np.ones((3, 4)), pooler_output=np.ones(4))),
    ]:
        (tmp_path / folder).mkdir()
        np.savez(tmp_path / folder / f"{name}.npz", **arrays)
    options = Config.fromfile(config_path("_base_/datasets/qvhighlights")).dataset
    clip = NLQDataset(data_root=tmp_path, split="val", data_prefix=dict(video=["clip", "slowfast"]), **options)[0]
    assert clip["video"].tolist() == [[row, row] for row in range(5)] and clip["texts"][0].shape == (3, 4)
    assert clip["grid"].to_seconds(np.arange(5)).tolist() == [1, 3, 5, 7, 9]
