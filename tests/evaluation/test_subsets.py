"""``compare --by``."""

import json

import numpy as np
import pytest

from handtraj_plugin.fileio.annotations import read_annotations, write_labels
from handtraj_plugin.fileio.predictions import write_predictions
from handtraj_plugin.structures import Prediction

ANSWERS = {"Where did I first put it?": (2, 3), "stir": (40, 44), "What did I cut before lunch?": (70, 80)}


@pytest.fixture
def compared(handtraj, tmp_path):
    """Five clips of 180 s, with a hand until 42 s. The candidate wins the first question of each."""
    for folder in ("annotations", "video", "hands"):
        (tmp_path / folder).mkdir()
    labels = tmp_path / "annotations" / "val.csv"
    write_labels(labels, [(clip, *row) for clip in "abcde" for row in (*ANSWERS.items(), ("fly", None))])
    (tmp_path / "video" / "meta.json").write_text('{"step_sec": 1}')
    for clip in "abcde":
        np.save(tmp_path / "video" / f"{clip}.npy", np.ones((180, 1)))
        landmarks = np.tile([0.5, 0.5, 0, 1], (43, 2, 21, 1))
        np.savez(tmp_path / "hands" / f"{clip}.npz", landmarks=landmarks, times=np.arange(43))
    ids = [dict(clip_uid=q.clip_uid, annotation_uid=q.annotation_uid, query_idx=0) for q in read_annotations(labels)]
    for name, span in (("a.json", (9, 10)), ("b.json", (2, 3))):
        write_predictions(tmp_path / name, [Prediction(**one, spans_sec=np.array([span])) for one in ids])
    return lambda *words: handtraj("compare", tmp_path / "a.json", tmp_path / "b.json", *words)


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("length", {"up to 1 s": (5, 100), "1 to 4 s": (5, 0), "over 4 s": (5, 0)}),
        ("position", {"first third": (10, 50), "middle third": (5, 0)}),
        ("hands", {"none": (5, 0), "half or more": (5, 0), "all": (5, 100)}),
        ("order", {"first": (5, 100), "before": (5, 0), "none": (5, 0)}),
    ],
)
def test_each_part_has_its_difference_and_interval(compared, tmp_path, by, expected):
    rows = json.loads(compared("--data-root", tmp_path, "--by", by, "--json")[1])["by"][by]["rows"]
    assert {name: (row["n"], row["R1@0.3"]["difference"]) for name, row in rows.items()} == expected
    assert list(rows) == list(expected) and all(
        bool(row["R1@0.3"]["interval"]) == bool(row["R1@0.3"]["won"] + row["R1@0.3"]["lost"]) for row in rows.values()
    )


def test_the_root_is_the_one_that_holds_the_annotations(compared, tmp_path):
    labels = tmp_path / "annotations" / "val.csv"
    assert "Position in the clip: R1@0.3" in compared("--annotations", labels, "--by", "position", "hands")[1]
    (alone := tmp_path / "video" / "val.csv").write_text(labels.read_text())
    assert "Position up to the clip's last answer" in compared("--annotations", alone, "--by", "position")[1]
    assert "needs a --data-root with hands" in compared("--annotations", alone, "--by", "hands")[2]
