"""``test --show-dir``."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

from handtraj_plugin.apis.figures import write_figures
from handtraj_plugin.datasets import NLQDataset
from handtraj_plugin.structures import Prediction, Query

pytest_plugins = ["tests.media"]
CLIP, SVG = "generated-val-000", "{http://www.w3.org/2000/svg}"


def contents(path):
    """A figure's texts, and its number of frames."""
    tree = ElementTree.parse(path)
    return [one.text for one in tree.iter(f"{SVG}text")], len(list(tree.iter(f"{SVG}image")))


def drawn(root, folder, spans, *, text="Where?", truth=(1, 3), **more):
    ids = dict(clip_uid=CLIP, annotation_uid=CLIP, query_idx=0)
    rows = [Query(**ids | dict(query_idx=row), text=text, span_sec=truth) for row in range(2)]  # one question
    predictions = [
        Prediction(**ids | dict(query_idx=row), spans_sec=np.reshape(spans, (-1, 2)), **more) for row in (0, 1)
    ]
    write_figures(folder, predictions, NLQDataset(data_root=root, split="val", queries=rows), "svg", [0], {})
    [path] = folder.iterdir()
    return contents(path)


def test_each_question_gets_a_figure_of_the_answer_that_was_scored(handtraj, checkpoint, data_root, tmp_path):
    command = ["test", checkpoint, "--data-root", data_root, "--out", tmp_path / "out.json", "--show-dir", tmp_path]
    assert handtraj(*command, "--cfg-options", f"dataset.clips=[{CLIP}]")[0] == 0
    results = json.loads((tmp_path / "out.json").read_text())["results"]
    for path, result in zip(sorted(tmp_path.glob("*.svg")), results, strict=True):
        texts, frames = contents(path)
        assert "{:.1f} to {:.1f} s".format(*result["predicted_times"][0]) in "".join(texts) and frames == 0
        assert {"Score", "Truth", "Span 5", "Hands", "Mean gate", "hands 2"} <= set(texts)


@pytest.mark.parametrize("span, frames", [((1, 3), 5), ((4, 8), 10)])
def test_a_miss_also_shows_the_true_frames(own_root, colour_video, tmp_path, span, frames):
    colour_video(own_root / f"clips/{CLIP}.mp4", "rgb")
    assert drawn(own_root, tmp_path / "figures", span)[1] == frames


def test_a_figure_needs_no_video_hands_scores_or_labels(own_root, tmp_path, caplog):
    shutil.rmtree(own_root / "hands")
    (own_root / "clips").mkdir()
    (own_root / f"clips/{CLIP}.mp4").write_bytes(b"no video")
    texts, frames = drawn(own_root, tmp_path / "figures", (1, 2), truth=None)
    assert frames == 0 and "Span 1" in texts and not {"Truth", "Hands", "Score", "Mean gate"} & set(texts)
    assert caplog.text.count("Drawing without frames") == 1


def test_a_question_stays_text_and_a_hidden_stream_is_named(data_root, tmp_path, recwarn):
    text = r"../<b>$5 or $\frac 鍋?"
    texts, _ = drawn(data_root, tmp_path, (), text=text, dropped=("hands",))
    assert text in texts and "answer (no hands): none" in "".join(texts) and not recwarn


def test_a_folder_that_cannot_be_written_is_refused_first(handtraj, tmp_path):
    (tmp_path / "file").touch()
    assert "file/figures: cannot be written" in handtraj("test", "a.pth", "--show-dir", tmp_path / "file/figures")[2]


def test_chosen_questions_are_drawn_beside_a_baseline(handtraj, checkpoint, data_root, tmp_path):
    command, baseline = ["test", checkpoint, "--data-root", data_root], tmp_path / "baseline.json"
    assert handtraj(*command, "--drop", "hands", "--out", baseline)[0] == 0
    command += ["--show-dir", tmp_path / "figures", "--show-baseline", baseline, "--show-only"]
    assert handtraj(*command, f"{CLIP}_1", f"{CLIP}_3")[0] == 0
    first, _ = (contents(path)[0] for path in sorted((tmp_path / "figures").iterdir()))
    assert first.count("Baseline") == 2 and "baseline's IoU" in "".join(first)  # its skeletons, and its span
    assert "no question has the id, the clip or the words 'zebra'" in handtraj(*command, "zebra")[2]
