import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest

from handtraj_plugin.fileio.annotations import read_annotations
from handtraj_plugin.fileio.features import FeatureStore
from handtraj_plugin.fileio.hands import read_hands

pytest_plugins = ["tests.media"]


@pytest.fixture
def extract(handtraj, tmp_path, monkeypatch):
    monkeypatch.setattr("handtraj_plugin.apis.extract.video_cache_dir", lambda: tmp_path / "cache")
    return lambda *args: handtraj("extract", *args, "--data-root", tmp_path / "root")


@pytest.fixture
def videos(tmp_path, colour_video):
    colour_video(tmp_path / "videos/a.mp4", "r")
    colour_video(tmp_path / "videos/day 2/b.v2.MOV", "gb")
    (tmp_path / "videos/._a.mp4").write_text("macOS leaves these on memory cards")
    return tmp_path / "videos"


def test_hands_go_on_past_a_broken_video_and_a_rerun_does_what_changed(extract, videos, tmp_path, colour_video):
    (videos / "broken.mp4").write_bytes((videos / "a.mp4").read_bytes()[:900])
    status, out, err = extract("hands", videos, videos / "a.mp4")
    assert status == 1 and "broken.mp4: is cut off" in err and "a.mp4: a hand in 0% of 4 steps" in out
    folder = tmp_path / "root/hands"
    assert sorted(path.name for path in folder.iterdir()) == ["a.npz", "b.v2.npz"]
    with np.load(folder / "a.npz") as file:
        assert file["source"] == str(videos / "a.mp4") and file["frame_size"].tolist() == [48, 32]

    (videos / "broken.mp4").unlink()
    status, out, err = extract("hands", shutil.copytree(videos, tmp_path / "copied", copy_function=shutil.copyfile))
    assert (status, out) == (0, "") and "2 skipped" in err
    colour_video(videos / "a.mp4", "rgb")
    assert extract("hands", videos)[1] == "a.mp4: a hand in 0% of 12 steps and 0% of 45 frames\n"
    assert "settings changed" in extract("hands", videos / "a.mp4", "--per-step", 1)[2]
    assert len(read_hands(folder / "a.npz").times) == 12

    status, _, err = extract("hands", colour_video(tmp_path / "elsewhere/a.mp4", "b"))
    assert status == 1 and "another video with the name" in err
    assert len(read_hands(folder / "a.npz").times) == 12


def test_another_tools_file_is_left_alone(extract, videos, tmp_path):
    path = tmp_path / "root/hands/a.npz"
    path.parent.mkdir(parents=True)
    np.savez(path, landmarks=np.zeros((1, 2, 21, 4)), times=[0.0])
    before = path.read_bytes()
    status, _, err = extract("hands", videos / "a.mp4")
    assert status == 1 and "a.npz: was not written by" in err and path.read_bytes() == before


def test_two_videos_with_one_name_stop_the_run(extract, videos, tmp_path):
    shutil.copy(videos / "a.mp4", videos / "day 2/A.mkv")
    status, _, err = extract("hands", videos)
    assert status == 1 and "a.mp4" in err and "A.mkv" in err and not (tmp_path / "root").exists()


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["missing.mp4"], "missing.mp4: no such file"),
        (["--step-sec", "nan"], "step"),
        (["--per-step", "0"], "frames a step"),
        (["--confidence", "50"], "confidence"),
        (["--workers", "0"], "worker"),
    ],
)
def test_bad_arguments(extract, videos, args, cause):
    status, _, err = extract("hands", videos, *args)
    assert status == 1 and cause in err


@pytest.mark.parametrize(("part", "module"), [("hands", "av"), ("hands", "mediapipe"), ("video", "transformers")])
def test_a_missing_extra_is_named(extract, videos, monkeypatch, part, module):
    monkeypatch.setitem(sys.modules, module, None)
    status, _, err = extract(part, videos)
    assert status == 1 and err.count("'video' extra") == 1


def test_slurm_tasks_split_the_videos(extract, videos, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "2")
    monkeypatch.setenv("SLURM_STEP_ID", "0")
    for rank, name in enumerate(["a.mp4", "b.v2.MOV"]):
        monkeypatch.setenv("SLURM_PROCID", str(rank))
        assert [line.split(":")[0] for line in extract("hands", videos)[1].splitlines()] == [name]


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_under_torchrun_a_failing_rank_waits_for_the_others(tmp_path, colour_video):
    video = colour_video(tmp_path / "b.mp4", "rgb" * 5)
    (tmp_path / "root/hands").mkdir(parents=True)
    np.savez(tmp_path / "root/hands/a.npz")  # so that rank 0 fails at once
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = ["handtraj_plugin", "extract", "hands", shutil.copy(video, tmp_path / "a.mp4"), video]
    result = subprocess.run(
        [sys.executable, "-m", *launch, "-m", *command, "--data-root", tmp_path / "root", "--no-cache"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert result.returncode and result.stdout.count("b.mp4: a hand in") == 1, result.stderr


def test_video_features_record_their_kind_and_are_never_mixed(extract, videos, tmp_path, colours):
    assert extract("video", videos, *colours, "--step-sec", 0.1)[0] == 0
    store = FeatureStore(tmp_path / "root/video")
    assert (store.meta.kind, store.meta.step_sec) == ("colours", 0.1)
    assert store.read("b.v2").argmax(1).tolist() == [1] * 20 + [2] * 20
    assert extract("video", videos, *colours, "--step-sec", 0.1)[:2] == (0, "")
    meta = (store.path / "meta.json").read_text()
    for change in (["--step-sec", 0.2], ["--step-sec", 0.1, "--encoder", "other"]):
        status, _, err = extract("video", videos, *colours, *change)
        assert status == 1 and "holds features of 'colours' at a step of 0.1 s" in err
    assert (store.path / "meta.json").read_text() == meta
    (store.path / "meta.json").unlink()
    assert "an unknown encoder" in extract("video", videos, *colours)[2]


def test_text_is_encoded_again_only_where_it_changed(extract, tmp_path, colours):
    assert "no train split" in extract("text", *colours)[2]
    path = tmp_path / "root/annotations/ego4d_nlq_val_v2.jsonl"
    path.parent.mkdir(parents=True)
    for texts, count in ((["red", "red", "blue"], 3), (["red", "red", "blue"], 0), (["red", "not green", "blue"], 1)):
        lines = [json.dumps(dict(query_id=f"q_{i}", video_id="a", query=text)) for i, text in enumerate(texts)]
        path.write_text("\n".join(lines))
        assert extract("text", *colours)[1].startswith(f"{count} new")
    store = FeatureStore(tmp_path / "root/text", "text")
    tokens = [store.read(query.uid).tolist() for query in read_annotations(path)]
    assert store.meta.kind == "colours" and tokens == [[[1, 0, 0]], [[0, 0, 0], [0, 1, 0]], [[0, 0, 1]]]
    path.with_name("ego4d_nlq_train_v2.jsonl").write_text(lines[0].replace("red", "blue"))
    assert "different question in another split" in extract("text", *colours)[2]
