import json
import logging
import os
import shutil

import numpy as np
import pytest

from handtraj_plugin import InputError, NLQInferencer
from handtraj_plugin.cli.main import main
from handtraj_plugin.extractors import cache as video_cache
from handtraj_plugin.extractors.encoders import build_encoder
from handtraj_plugin.extractors.hands.model import hand_model
from handtraj_plugin.fileio.annotations import read_annotations
from handtraj_plugin.fileio.features import FeatureMeta, FeatureStore
from handtraj_plugin.fileio.predictions import read_predictions

pytest_plugins = ["tests.media"]


@pytest.fixture(autouse=True)
def scans(tmp_path, monkeypatch):
    """An empty cache; lists, for each pass over a video, whether it made features and whether it made hands."""
    (tmp_path / "cache").mkdir()
    shutil.copy(hand_model(), tmp_path / "cache")
    monkeypatch.setenv("HANDTRAJ_CACHE", str(tmp_path / "cache"))
    passes, scan_video = [], video_cache.scan_video

    def recording(*args, **kwargs):
        passes.append((kwargs["encoder"] is not None, kwargs["detector"] is not None))
        return scan_video(*args, **kwargs)

    monkeypatch.setattr(video_cache, "scan_video", recording)
    return passes


@pytest.fixture
def video(tmp_path, colour_video):
    return colour_video(tmp_path / "a.mp4", "rrgbb")


def test_untrained_answers_say_what_they_are(handtraj, video, colours, tmp_path, scans):
    status, out, err = handtraj("ask", video, "the green one", "blue", "--json", *colours)
    assert status == 0 and "Untrained" in err and "do not use hands" in err
    answers = json.loads(out)
    assert [answer["query"] for answer in answers] == ["the green one", "blue"]
    np.testing.assert_allclose([answer["spans"][0][:2] for answer in answers], [[4, 6], [6, 10]], atol=0.5)

    out = handtraj("ask", video, "blue", "--report", tmp_path / "a.html", *colours)[1]
    assert out.startswith("blue\n  Found (untrained, confidence 70%):\n  00:06.1 to 00:10.0  score ")
    page = (tmp_path / "a.html").read_text()
    assert "Untrained" in page and "data:image/" in page
    assert scans == [(True, False), (False, True)]


def test_a_video_is_encoded_once_until_something_changes(video, colours, colour_video, tmp_path, scans):
    encoder = build_encoder(*colours[1::2])
    private = NLQInferencer(encoder=encoder, cache=False)
    assert private(video, "red") == private(video, ["red"]) and len(scans) == 1
    assert not (tmp_path / "cache/videos").exists()

    first = NLQInferencer(encoder=encoder)(video, "red")
    assert NLQInferencer(encoder=encoder)(video, "red") == first and len(scans) == 2
    for entry in (tmp_path / "cache/videos").rglob("*.npz"):
        entry.write_bytes(entry.read_bytes()[:100])
    assert NLQInferencer(encoder=encoder)(video, "red") == first and len(scans) == 3
    NLQInferencer(encoder=type(encoder)("another kind"))(video, "red")
    assert len(scans) == 4

    stat = video.stat()
    os.utime(colour_video(video, "bbgrr"), ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert private(video, "red")[0]["spans"][0][0] > 5


def test_untrained_on_stored_features_needs_their_encoder(handtraj, colours, tmp_path):
    store = FeatureStore(tmp_path / "root/video")
    store.write("a", np.eye(3, dtype=np.float32).repeat(4, 0))
    assert "needs features of its own encoder" in handtraj("ask", store.path / "a.npz", "green", *colours)[2]
    store.write_meta(FeatureMeta("colours", 60))
    assert "03:30.0 to 07:3" in handtraj("ask", store.path / "a.npz", "green", *colours)[1]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([" "], "question 1 is empty"),
        (["red", "x" * 2001], "question 2 has 2,001 characters"),
        (["red", "--config", "small/handtraj"], "both --config and --checkpoint"),
        (["red", "--report", "a.mp4"], "must end in .html"),
        (["red", "--text-encoder", "other"], "--encoder alone"),
    ],
)
def test_bad_arguments(handtraj, video, colours, scans, args, cause):
    status, out, err = handtraj("ask", video, *args, *colours)
    assert (status, out, scans) == (1, "", []) and cause in err


def test_groundnlq_weights_take_new_questions(handtraj, samples, tiny_models, video, tmp_path):
    np.save(tmp_path / "clip.npy", np.load(samples / "groundnlq/plain.npz")["T65/video"])
    model = ["--config", "ego4d/groundnlq_released", "--checkpoint", samples / "groundnlq/plain.pth.tar"]
    model += ["--cfg-options", "model.backbone.width=16", "--json"]
    ask = ["ask", tmp_path / "clip.npy", "Where is the cup?", "where is the cup.", "Who left?", *model]
    assert "Pass --text-encoder" in handtraj(*ask)[2]
    status, out, _ = handtraj(*ask, "--text-encoder", tiny_models["clip"])
    cup, same, other = (np.array(answer["spans"]) for answer in json.loads(out))
    assert status == 0 and cup.shape == (5, 3) and np.allclose(cup, same) and not np.allclose(cup, other)

    assert "does not say which encoder made its video features" in handtraj("ask", video, "cup", *model)[2]
    assert "not 6" in handtraj("ask", video, "cup", *model, "--encoder", tiny_models["clip"])[2]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, colour_video, tiny_models):
    """A data root made from videos and a CSV, with a model trained and tested on it."""
    root = tmp_path_factory.mktemp("own")
    (root / "annotations").mkdir()
    for split, order in (("train", "rgbrg"), ("val", "bgrbg")):
        colour_video(root / f"videos/{split}.mp4", order)
        rows = f"video,query,start,end\n{split}.mp4,green,0:02,0:04\n{split}.mp4,third colour,4,6\n"
        (root / f"annotations/{split}.csv").write_text(rows)
    (root / "hands").mkdir()  # from another detector: these videos have no hands to learn from
    np.savez(
        root / "hands/train.npz", landmarks=np.random.default_rng(0).random((20, 2, 21, 4)), times=np.arange(20) / 2
    )
    encoder = ["--encoder", tiny_models["siglip"]]
    for command in (
        ["extract", "hands", root / "videos/val.mp4"],
        ["extract", "video", root / "videos", "--step-sec", 0.5, *encoder],
        ["extract", "text", *encoder],
        ["train", "small/handtraj_plus", "--work-dir", root / "run", "--cfg-options", "train_cfg.max_epochs=2"],
        ["test", "small/handtraj_plus", root / "run/last.pth", "--out", root / "val.json"],
    ):
        assert main([str(word) for word in (*command, "--data-root", root)]) == 0
    logging.getLogger("handtraj_plugin").handlers.clear()  # they hold this fixture's captured stream
    return root


def test_a_trained_model_answers_as_it_did_in_testing(trained, tiny_models, scans):
    queries = read_annotations(trained / "annotations/val.csv")
    tested = {prediction.uid: prediction.spans_sec for prediction in read_predictions(trained / "val.json")}
    questions, expected = [query.text for query in queries], [tested[query.uid] for query in queries]
    ask = NLQInferencer("small/handtraj_plus", trained / "run/last.pth", encoder=tiny_models["siglip"])
    for answers in (
        ask(trained / "videos/val.mp4", questions),
        ask(trained / "video/val.npz", questions),
        ask("val", questions, data_root=trained),
    ):
        np.testing.assert_allclose([np.array(answer["spans"])[:, :2] for answer in answers], expected, atol=0.01)
    assert scans == [(True, True)]


def test_a_trained_model_uses_the_hands_given(trained, tiny_models, tmp_path):
    ask = NLQInferencer("small/handtraj_plus", trained / "run/last.pth", encoder=tiny_models["siglip"])
    features = shutil.copytree(trained / "video", tmp_path / "video") / "val.npz"
    with pytest.raises(InputError, match="needs hands"):
        ask(features, "green")
    assert ask(features, "green", hands=trained / "hands/train.npz") != ask(trained / "video/val.npz", "green")


def test_a_trained_model_refuses_other_features(handtraj, trained, tiny_models, tmp_path, scans):
    model = ["--config", "small/handtraj_plus", "--checkpoint", trained / "run/last.pth"]
    ask = ["ask", trained / "videos/val.mp4", "green", *model]
    assert "pass that model with --encoder" in handtraj(*ask)[2]
    assert "does not fit" in handtraj(*ask, "--encoder", tiny_models["clip"])[2]
    assert (
        "does not fit" in handtraj(*ask, "--encoder", tiny_models["siglip"], "--text-encoder", tiny_models["clip"])[2]
    )
    assert scans == []
    store = FeatureStore(shutil.copytree(trained / "video", tmp_path / "video"))
    for meta in (FeatureMeta("other", 0.5), FeatureMeta(store.meta.kind, 1.0)):
        store.write_meta(meta)
        assert "val.npz: does not fit" in handtraj("ask", store.path / "val.npz", "green", *model)[2]
