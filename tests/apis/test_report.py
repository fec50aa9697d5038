import base64
import json
import re

import cv2
import numpy as np
import pytest

from handtraj_plugin.apis.report import write_report
from handtraj_plugin.fileio.annotations import read_annotations
from handtraj_plugin.fileio.features import FeatureMeta, FeatureStore
from handtraj_plugin.fileio.hands import write_hands
from handtraj_plugin.fileio.predictions import write_predictions
from handtraj_plugin.report import cards
from handtraj_plugin.report.skeleton import snapshots
from handtraj_plugin.structures import HandTrack, Prediction, Query

MARKUP = "</script><!--<img src=x> $title & more"


def predict(query, *spans):
    ids = {"clip_uid": query.clip_uid, "annotation_uid": query.annotation_uid, "query_idx": query.query_idx}
    return Prediction(**ids, spans_sec=np.array(spans), timeline=np.array([0.1, 0.4]), gates={"hands": [0.25]})


def data_of(path):
    return json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', path.read_text("utf-8"))[1])


def decode(uri):
    return cv2.imdecode(np.frombuffer(base64.b64decode(uri.split(",")[1]), np.uint8), cv2.IMREAD_COLOR).astype(int)


@pytest.fixture
def root(tmp_path):
    """A test split of one 4 s video that brightens by 50 a second, with a right hand in its first half."""
    av = pytest.importorskip("av")
    with av.open(tmp_path / "kitchen.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=10, width=96, height=64)
        for index in range(40):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((64, 96, 3), 5 * index, np.uint8))))
        container.mux(stream.encode())
    landmarks = np.zeros((40, 2, 21, 4))
    landmarks[:20, 1] = np.random.default_rng(0).uniform(0.3, 0.9, (21, 4))
    track = HandTrack(landmarks, np.arange(40) / 10)
    write_hands(tmp_path / "hands" / "kitchen.npz", track, source=str(tmp_path / "kitchen.mp4"))
    (tmp_path / "annotations").mkdir()
    (tmp_path / "annotations" / "val.csv").write_text("video,query,start,end\nattic,Q,1,2")
    (tmp_path / "annotations" / "test.csv").write_text("video,query,start,end\nkitchen,What?,0,4\nkitchen,Who?,3,4")
    queries = read_annotations(tmp_path / "annotations" / "test.csv")
    write_predictions(tmp_path / "p.json", [predict(query, (0, 4)) for query in queries])
    write_predictions(tmp_path / "old.json", [predict(query, (3, 4)) for query in queries])
    return tmp_path


@pytest.fixture
def report(root, handtraj):
    return lambda *options: handtraj("report", root / "p.json", "--data-root", root, "--out", root / "r.html", *options)


def test_the_split_the_hands_and_the_video_are_found(root, report):
    assert report("--baseline", root / "old.json")[0] == 0
    (clip,), (won, lost) = data_of(root / "r.html").values()
    assert clip["duration"] == pytest.approx(4, abs=0.05)
    assert clip["hands"]["share"] == pytest.approx(0.5, abs=0.02)
    assert [(card["hit1"], card["baseline_hit1"]) for card in (won, lost)] == [(True, False), (False, True)]
    assert (lost["answer"], lost["baseline"], lost["iou"], lost["gates"]) == ([3, 4], [3, 4], 0.25, {"hands": [0.25]})
    times, images = zip(*((time, decode(uri)) for time, uri in won["frames"]), strict=True)
    assert times == (0.5, 1.5, 2.5, 3.5)
    assert [image[0, 0, 0] for image in images] == pytest.approx([25, 75, 125, 175], abs=6)
    assert [(image[..., 1] - image[..., 2]).max() > 40 for image in images] == [True, True, False, False]
    page = (root / "r.html").read_text("utf-8")
    assert "Against the baseline" in page
    assert not re.search(r"(src|href)=\"(?!data:)|url\(|@import", page)


def test_a_timeline_is_as_long_as_the_features(root, report):
    store = FeatureStore(root / "video")
    store.write("kitchen", np.zeros((9, 2)))
    store.write_meta(FeatureMeta(step_sec=0.5))
    report()
    assert data_of(root / "r.html")["clips"][0]["duration"] == 4.5


def test_frames_are_bounded_and_a_broken_video_costs_only_its_frames(root, report, monkeypatch):
    monkeypatch.setattr(cards, "MAX_ILLUSTRATED", 1)
    report("--videos", root)
    assert ["frames" in card for card in data_of(root / "r.html")["questions"]] == [True, False]
    assert "only the first 1 questions" in (root / "r.html").read_text("utf-8")
    (root / "kitchen.mp4").write_text("not a video")
    status, _, err = report()
    assert status == 0 and "No frames for the clip 'kitchen'" in err
    assert data_of(root / "r.html")["clips"][0]["hands"]


def test_mistakes_get_one_message(root, report):
    for options, message in [
        (["--out", root / "p.json"], "must end in .html"),
        (["--videos", root / "hands"], "no video named after"),
        (["--videos", root / "absent"], "no such folder"),
        (["--annotations", root / "annotations" / "val.csv"], "wrong split"),
    ]:
        status, _, err = report(*options)
        assert status == 1 and message in err
    (root / "annotations" / "test.csv").unlink()
    assert "none of the predictions is for a query in val.csv" in report()[2]


@pytest.fixture
def queries():
    fields = {"clip_uid": MARKUP, "annotation_uid": "a", "template": MARKUP, "span_sec": (1, 2), "duration_sec": 9}
    return [Query(text=MARKUP + "!" * index, query_idx=index, **fields) for index in range(45)]


def test_text_stays_text(queries, tmp_path):
    write_report(
        out := tmp_path / "r.html", [predict(queries[0], (1, 2))], queries, title=MARKUP, note=MARKUP + "\ud800"
    )
    assert "<img" not in out.read_text("utf-8")
    assert data_of(out)["questions"][0]["text"] == MARKUP
    assert "44 questions have no prediction" in out.read_text("utf-8")


def test_hands_in_metres_are_drawn_in_a_corner(root):
    landmarks = np.zeros((1, 2, 21, 4))
    landmarks[:, 1] = np.random.default_rng(0).uniform(0.3, 0.9, (21, 4))
    ((_, uri),) = snapshots(root / "kitchen.mp4", [2], HandTrack(landmarks, np.array([2.0]), on_picture=False))
    is_green = (image := decode(uri))[..., 1] - image[..., 2] > 40
    assert is_green[:32, :32].sum() == is_green.sum() > 0
