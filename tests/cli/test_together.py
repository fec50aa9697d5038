"""Commands on one another's output: one's own videos, their data root, and a model trained on it."""

import json
import os
import pickle
import re
import shutil
import sys
import unicodedata
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from handtraj_plugin import InputError, NLQInferencer, apis
from handtraj_plugin.apis import study
from handtraj_plugin.apis.extract import extract_text
from handtraj_plugin.datasets import nlq_dataset
from handtraj_plugin.engine.config import load_config
from handtraj_plugin.extractors.cache import VideoCache
from handtraj_plugin.extractors.encoders import FrozenEncoder
from handtraj_plugin.extractors.entries import Entries
from handtraj_plugin.fileio.data_root import DataRoot
from handtraj_plugin.fileio.features import FeatureMeta
from handtraj_plugin.fileio.predictions import read_predictions
from handtraj_plugin.serve.session import Session
from handtraj_plugin.structures import Query

pytest_plugins = ["tests.media"]
CAFE = unicodedata.normalize("NFD", "café")
LABELS = "video,query,start,end\ncafé,red,0,2\ncafé,green,2,4\nhall,red,0,2\nhall,red,4,6\n"


class Colours(FrozenEncoder):
    """Its default method is not the one that the root's features have."""

    methods = ("fastest", "fast", "exact")

    def encode_frames(self, frames):
        return np.stack([frame.mean((0, 1), dtype=np.float32) / 255 for frame in frames])

    def encode_tokens(self, texts):
        return [np.float32([[colour in text for colour in ("red", "green", "blue")]]) for text in texts]

    def embed_texts(self, texts):
        return np.concatenate(self.encode_tokens(texts))


@pytest.fixture(scope="module")
def day(tmp_path_factory, colour_video):
    """One of its videos has a decomposed name, and lies in a linked folder."""
    top = tmp_path_factory.mktemp("own")
    colour_video(top / "day/hall.mp4", "rbr")
    (top / "day/linked").symlink_to(colour_video(top / f"elsewhere/{CAFE}.mp4", "rgb").parent)
    return top / "day"


@pytest.fixture(scope="module")
def root(day):
    """A data root without hands, and a ``run`` on it whose text features were named by their whole path."""
    root, encoder = DataRoot(day.with_name("root")), Colours("colours")
    for video in (day / "hall.mp4", day / f"linked/{CAFE}.mp4"):
        root.video.write(
            video.stem, VideoCache(Entries(None), encoder, 0.5).encode(video, None).features, source=str(video)
        )
    root.video.write_meta(FeatureMeta("colours", 0.5, {"method": "fast"}))
    (root.path / "labels.csv").write_text(LABELS, "utf-8")
    extract_text(root, encoder)
    shutil.copytree(root.path / "text", root.path / "words")
    options = {"train_cfg.max_epochs": 1, "dataset.data_prefix.text": str(root.path / "words")}
    apis.train("small/match", root.path, work_dir=root.path / "run", progress=False, cfg_options=options)
    return root.path


@pytest.mark.parametrize("given", [False, True])
def test_a_report_finds_the_videos_that_extract_does(handtraj, day, root, tmp_path, given):
    apis.test(data_root=root, untrained=True, out=tmp_path / "p.json")
    options = ["--data-root", root, "--out", tmp_path / "r.html", *["--videos", day] * given]
    assert handtraj("report", tmp_path / "p.json", *options)[0] == 0
    data = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', (tmp_path / "r.html").read_text("utf-8"))[1])
    assert [len(card.get("frames", ())) for card in data["questions"]] == [4] * 3  # one question is repeated
    assert [clip["duration"] for clip in data["clips"]] == [6, 6]


def test_a_report_reads_hands_that_the_config_declares(handtraj, root, tmp_path):
    apis.test(data_root=root, untrained=True, out=tmp_path / "p.json")
    np.savez(tmp_path / "hall.npz", landmarks=np.random.default_rng(0).random((6, 2, 26, 3)) / 10, times=range(6))
    command = ["report", tmp_path / "p.json", "--data-root", root, "--out", tmp_path / "r.html", "--cfg-options"]
    options = [f"dataset.data_prefix.hands.{one}" for one in (f"path={tmp_path}", "joints=hololens", "units=metres")]
    assert "data_prefix.hands.joints" in handtraj(*command, options[0])[2]
    assert handtraj(*command, *options)[0] == 0
    assert handtraj(*command, "dataset.data_prefix.hand=a")[0] == handtraj(*command, "model.amp=True")[0] == 1


def test_an_option_may_stand_between_files_and_questions(handtraj, day, colours, tmp_path):
    videos = day / "hall.mp4", day / f"linked/{CAFE}.mp4"
    [answer] = json.loads(handtraj("ask", *videos, "--json", "green", "--cut", tmp_path / "cut", *colours)[1])
    assert answer["query"] == "green" and "_café_" in answer["clips"][0]
    for words in (["ask", *videos, "--jsn", "green"], ["doctor", "green"]):
        with pytest.raises(SystemExit, match="2"):
            handtraj(*words)


def test_a_moved_root_keeps_a_folder_that_was_named_by_its_whole_path(root, tmp_path):
    moved = shutil.copytree(root, tmp_path / "moved", ignore=shutil.ignore_patterns("text"))
    assert apis.test(moved / "run/last.pth", data_root=moved, split="train")["overall"]["n"] == 3


def test_test_takes_metrics_and_any_answer(handtraj, root):
    command = ["test", root / "run/last.pth", "--data-root", root, "--split", "train", "--json"]
    scores = json.loads(handtraj(*command, "--metrics", "R3@0.1", "--any-answer")[1])
    assert scores["any_answer"] and scores["overall"]["R3@0.1"] > 0 and "R1@0.5" in scores["overall"]


def test_a_checkpoint_in_a_configs_place_is_named(root):
    with pytest.raises(InputError, match="is a model, where a config is due"):
        load_config(root / "run/last.pth")


@pytest.mark.parametrize("checkpoint", [None, "run/last.pth"])
def test_ask_refuses_an_unknown_part(root, checkpoint):
    options = dict(encoder=Colours("colours"), cfg_options={"dataset.data_prefix.video2": "video"})
    with pytest.raises(InputError, match=r"data_prefix\.video2"):
        NLQInferencer(checkpoint=checkpoint and root / checkpoint, **options)("hall", "red", data_root=root)


def test_ask_follows_the_checkpoints_method_and_testing_on_another_is_refused(day, root, tmp_path):
    library = NLQInferencer(checkpoint=root / "run/last.pth", encoder=Colours("colours")).library(day)
    library.index()
    assert library.clip("hall.mp4", hands=False).method == "fast"
    DataRoot(shutil.copytree(root, tmp_path / "root")).video.write_meta(FeatureMeta("colours", 0.5))
    options = dict(data_root=tmp_path / "root", split="train")
    with pytest.raises(InputError, match="the method fast, not exact"):
        apis.test(root / "run/last.pth", **options)
    assert apis.test(root / "run/last.pth", **options, cfg_options={"dataset.allow_misfit": True})


def test_a_video_with_a_new_date_is_encoded_again(day, tmp_path):
    cache, video = VideoCache(Entries(tmp_path), Colours("colours"), 0.5), tmp_path / "a.mp4"
    shutil.copy(day / "hall.mp4", video)
    cache.encode(video, None)
    assert cache.has(video)
    os.utime(video, (1, 1))
    assert not cache.has(video)


def test_the_server_keeps_a_given_checkpoint_and_can_return_to_it(day, root, tmp_path):
    """Even one that needs its config."""
    stored = torch.load(root / "run/last.pth", weights_only=True)
    del stored["meta"]["record"]
    torch.save(stored, given := tmp_path / "given.pth")
    library = NLQInferencer("small/match", given, encoder=Colours("colours")).library(day)
    session = Session(library, day, work_dir=tmp_path)
    (own := tmp_path / "runs/mine/model.pth").parent.mkdir(parents=True)
    shutil.copy(root / "run/last.pth", own)
    session.workspace.remember(model="runs/mine/model.pth", is_own=True)
    session.models.resume()
    library.index()
    assert library.checkpoint == given
    for name, expected in ("mine", own), ("given", given):
        session.models.choose(name)
        session.models.switching.wait()
        assert library.checkpoint == expected and session.ask("red")["moments"]


def test_groundnlq_without_a_shared_space_cannot_tell_whether_it_is_found(root, tiny, tmp_path):
    other = DataRoot(shutil.copytree(root, tmp_path / "root"))
    other.video.write_meta(FeatureMeta("other", 0.5))
    checkpoint = apis.train("small/groundnlq", other.path, work_dir=tmp_path, progress=False, cfg_options=tiny)
    ask = NLQInferencer(checkpoint=checkpoint, text_encoder=Colours("colours"))
    assert ask("hall", "a zebra", data_root=other.path)[0]["found"] is None


def test_a_studys_folds_keep_a_videos_clips_together(monkeypatch):
    monkeypatch.setattr(study, "clip_signatures", lambda dataset: {})
    ids = [dict(video_uid=clip[0], clip_uid=clip, annotation_uid=clip) for clip in ("a1", "b1", "a2", "b2")]
    dataset = SimpleNamespace(queries=[Query(**one, query_idx=0, text="?") for one in ids])
    assert study._folds(dataset, "video") == [["a1", "a2"], ["b1", "b2"]]


def test_a_config_sent_to_a_worker_brings_its_imports(tmp_path, monkeypatch):
    (tmp_path / "own_parts.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    cfg = load_config("small/match")
    cfg.custom_imports = dict(imports=["own_parts"])
    load_config(pickle.loads(pickle.dumps(cfg)))
    assert sys.modules.pop("own_parts", None)


def test_a_fault_that_only_a_loaders_worker_meets_is_one_line(root, monkeypatch):
    """The quick checks, which come first, read only part of a large root."""
    inputs, main = nlq_dataset.NLQDataset.inputs, os.getpid()

    def failing(self, indices):
        if os.getpid() != main:
            raise InputError("late.npz: is damaged")
        return inputs(self, indices)

    monkeypatch.setattr(nlq_dataset.NLQDataset, "inputs", failing)
    options = {
        "test_dataloader.num_workers": 1,
        "test_dataloader.multiprocessing_context": "fork",
        "dataset.split": "train",
    }
    with pytest.raises(InputError, match=r"^late\.npz: is damaged$"):
        apis.test(root / "run/last.pth", data_root=root, cfg_options=options)


def test_ask_and_test_place_rows_between_steps_alike(root, tmp_path):
    options, model = {"dataset.data_prefix.video.offset_sec": 0.25}, root / "run/last.pth"
    apis.test(model, data_root=root, split="train", out=tmp_path / "p.json", cfg_options=options)
    tested = next(one for one in read_predictions(tmp_path / "p.json") if one.clip_uid == "hall").spans_sec[0]
    asks = (NLQInferencer(checkpoint=model, encoder=Colours("colours"), cfg_options=one) for one in (options, {}))
    late, plain = (ask("hall", "red", data_root=root)[0]["spans"][0][:2] for ask in asks)
    assert late == pytest.approx(tested, abs=0.01) and late != pytest.approx(plain, abs=0.01)
