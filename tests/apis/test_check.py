import importlib
import json
import re
import shutil

import numpy as np
import pytest

from handtraj_plugin.apis.check import build_dataset, check, require_usable
from handtraj_plugin.datasets import NLQDataset
from handtraj_plugin.engine.config import load_config
from handtraj_plugin.errors import InputError
from handtraj_plugin.fileio.annotations import read_annotations
from handtraj_plugin.video.origin import Origin, fingerprint


def edit(path, change):
    content = json.loads(path.read_text())
    change(content["videos"])
    path.write_text(json.dumps(content))


def queries(video):
    return video["clips"][0]["annotations"][0]["language_queries"]


def test_a_sound_root_passes_with_its_detection_rates(handtraj, data_root):
    status, out, _ = handtraj("check", "small/handtraj", "--data-root", data_root)
    overall, inside = map(float, re.search(r"nlq_train.*in ([\d.]+)% of steps overall and ([\d.]+)%", out).groups())
    assert status == 0 and "Faults: none" in out and 30 < overall < 55 < inside


def test_every_problem_is_listed_at_once(handtraj, own_root):
    (own_root / "video/generated-train-000.npz").unlink()
    np.savez(own_root / "video/generated-train-001.npz", np.ones((32, 112)))
    np.savez(own_root / "video/generated-val-000.npz", np.ones((112, 9)))
    np.savez(own_root / "video/generated-val-001.npz", np.full((112, 32), np.nan))
    np.savez(own_root / "video/generated-val-002.npz", np.ones((60, 32)))
    (own_root / "text/generated-val-000_1.npz").write_text("broken")
    (own_root / "hands/generated-val-000.npz").unlink()
    np.savez(own_root / "hands/generated-val-001.npz", landmarks=np.full((1, 2, 21, 4), 500), times=[0])
    np.savez(own_root / "hands/generated-val-002.npz", landmarks=np.ones((2, 2, 21, 4)), times=[0, 1700])
    train = json.loads((own_root / "annotations/nlq_train.json").read_text())["videos"]

    def spoil(videos):
        queries(videos[0])[2].update(clip_start_sec=9, clip_end_sec=3)
        queries(videos[0])[3].update(clip_start_sec=9, clip_end_sec=9)
        queries(videos[0])[4].update(clip_start_sec=609, clip_end_sec=612)
        videos.append(train[3])

    edit(own_root / "annotations/nlq_val.json", spoil)
    status, out, _ = handtraj("check", "small/handtraj", "--data-root", own_root)
    expected = [
        "video: has no video features for 'generated-train-000'",
        "generated-train-001.npz: looks transposed",
        "generated-val-000.npz: has a width of 9",
        "generated-val-001.npz: holds NaN",
        "the clip lasts 59.7 s; a step of 0.9956 s would fit",
        "generated-val-000_1.npz: cannot be read",
        "hands: has no hands for 'generated-val-000'",
        "generated-val-001.npz: landmarks look like pixels",
        "generated-val-002.npz: times reach 1,700",
        "generated-val-000_4 starts at 609 s, after its clip",
        "generated-val-000_2: the answer is reversed",
        "'generated-train-003' is also in nlq_train.json",
    ]
    assert [line for line in expected if line not in out] == []
    assert status == 1 and f"Faults: {len(expected)}" in out and "empty" in out


def test_folders_keyed_by_video_are_recognised(own_root):
    def rename(videos):
        for video in videos:
            video["clips"][0]["clip_uid"] += "-clip"

    edit(own_root / "annotations/nlq_val.json", rename)
    faults = check("small/handtraj", own_root).faults
    assert len(faults) == 2 and all("is keyed by video_uid" in fault for fault in faults)


def test_ego4ds_oddities_are_no_faults(own_root):
    def odd(videos):
        entries = queries(videos[0])
        del entries[0]["query"], entries[1]["template"]
        entries[2]["clip_end_sec"] = 61
        entries[3]["clip_end_sec"] = entries[3]["clip_start_sec"]

    edit(own_root / "annotations/nlq_val.json", odd)
    findings = check("small/handtraj", own_root)
    assert findings.faults == [] and len(findings.notes) == 2


def test_only_what_the_config_needs_must_exist(own_root, tmp_path):
    (own_root / "hands").rename(tmp_path / "gone")
    assert check("small/groundnlq", own_root).faults == []
    assert check("small/handtraj", own_root).faults != []


def usable(root, loaders=("train_dataloader", "val_dataloader"), config="small/handtraj", **options):
    return require_usable(load_config(config, data_root=root, cfg_options=options), loaders)


def test_whole_videos_are_sliced_once_their_offset_is_stated(own_root):
    def move(videos):
        for video in videos:
            clip = video["clips"][0]
            clip.update(clip_uid=f"{clip['clip_uid']}-clip", video_start_sec=32, video_end_sec=91.7)
            np.savez(own_root / f"video/{video['video_uid']}.npz", np.ones((400, 32)))

    edit(own_root / "annotations/nlq_val.json", move)
    assert "offset_sec=0.533" in check("small/groundnlq", own_root).faults[0]
    assert check("small/groundnlq", own_root, cfg_options={"dataset.data_prefix.video.offset_sec": 0.533}).faults == []


@pytest.mark.parametrize(
    "name, arrays, message",
    [
        ("video/generated-val-002.npz", dict(features=np.full((112, 32), np.nan)), "NaN"),
        ("video/generated-val-002.npz", dict(features=np.ones((50, 32))), "the clip lasts"),
        ("text/generated-val-002_4.npz", dict(features=np.ones((3, 5))), "width of 5"),
        ("hands/generated-val-002.npz", dict(times=[5000, 5059]), "5,059.0 s from 5,000.0 s.* 0.0 to 59.7 s"),
        ("hands/generated-val-002.npz", dict(times=[0, 59_000]), "milliseconds"),
        ("hands/generated-val-002.npz", dict(times=[-55, 4]), "another clock"),
        ("hands/generated-val-002.npz", dict(times=[1.7e9, 1.8e9]), "past the limit.* 0.0 to 59.7 s"),
    ],
)
def test_runs_look_at_every_clip_first(own_root, name, arrays, message):
    np.savez(own_root / name, landmarks=np.ones((2, 2, 21, 4)), **arrays)
    for loaders in ["train_dataloader", "val_dataloader"], ["test_dataloader"]:
        with pytest.raises(InputError, match=f"{name}: .*{message}"):
            usable(own_root, loaders)


def test_a_large_root_is_judged_by_its_headers(own_root, monkeypatch):
    monkeypatch.setattr(importlib.import_module("handtraj_plugin.apis.check"), "_QUICK_BYTES", 1)
    np.savez(own_root / "video/generated-val-001.npz", np.full((112, 32), np.nan))
    np.savez(own_root / "video/generated-val-002.npz", np.ones((50, 32)))
    np.savez(own_root / "hands/generated-val-001.npz", landmarks=np.ones((1, 2, 21, 4)), times=[900])
    with pytest.raises(InputError, match=r"(?s)val-002.*50 rows.*val-001.*times reach 900.*allow_misfit"):
        usable(own_root)
    assert usable(own_root, **{"dataset.allow_misfit": True})["video_dim"] == 32


@pytest.mark.parametrize(
    "times, message",
    [
        (np.arange(0, 600, 0.5), None),
        (np.arange(5000, 5060, 0.5), "5,059.5 s from 5,000.0 s, but the clip runs from 0.0 to 59.7 s"),
        (np.arange(0, 60_000, 500), "milliseconds"),
        ([], "has no rows"),
    ],
)
def test_gaze_must_meet_its_clip(own_root, times, message):
    (own_root / "gaze").mkdir()
    for clip in ("generated-train-001", "generated-val-001"):
        rows = "".join(f"{time},0.5,0.5\n" for time in times)
        (own_root / f"gaze/{clip}.csv").write_text(f"canonical_timestamp_s,norm_pos_x,norm_pos_y\n{rows}")
    faults = check("small/handtraj_gaze", own_root).faults
    assert [".csv: " in fault and message in fault for fault in faults] == ([True, True] if message else [])


def test_flawed_answers_are_skipped_in_training_only(own_root, caplog):
    def spoil(videos):
        duration_sec = 112 * 16 / 30
        queries(videos[0])[0].update(clip_start_sec=duration_sec + 0.046, clip_end_sec=duration_sec + 0.046)
        queries(videos[1])[1].update(clip_start_sec=70, clip_end_sec=75)

    for split in ("train", "val"):
        edit(own_root / f"annotations/nlq_{split}.json", spoil)
    with pytest.raises(InputError, match=r"^.*train-001_1 starts at 70 s.*\n.*val-001_1 .*\n.*skip_flawed=True$"):
        usable(own_root)
    usable(own_root, ["test_dataloader"])
    usable(own_root, **{"dataset.skip_flawed": True})
    assert "1 answers are flawed, and skipped in training" in caplog.text
    cfg = load_config("small/handtraj", data_root=own_root, cfg_options={"dataset.skip_flawed": True})
    sizes = [len(build_dataset(loader, split="train")) for loader in (cfg.train_dataloader, cfg.test_dataloader)]
    assert sizes == [19, 20]


def test_own_labels_are_compared_with_their_features(tmp_path):
    (tmp_path / "labels.csv").write_text("video,query,start,end\na,Keys?,none,\na,Mug?,3,50\na,Tap?,40,45\n")
    for part in ("video", "text"):
        (tmp_path / part).mkdir()
    for query in read_annotations(tmp_path / "labels.csv"):
        np.save(tmp_path / f"text/{query.uid}.npy", np.ones((1, 2)))
    np.save(tmp_path / "video/a.npy", np.ones((90, 2)))
    findings = check("small/groundnlq", tmp_path)
    assert not findings.faults and "1 answers end after their clip, such as 'Mug?'" in findings.notes[0]
    assert usable(tmp_path, ["train_dataloader"], "ego4d/groundnlq")["video_dim"] == 2
    np.save(tmp_path / "video/a.npy", np.ones((60, 2)))
    assert "an answer starts at 40 s" in check("small/groundnlq", tmp_path).faults[0]
    skipped = NLQDataset(data_root=tmp_path, split="train", skip_flawed=True).skipped
    assert [query.text for query in skipped] == ["Tap?"]


def test_stale_parts_are_faults_to_check_and_to_a_run(own_root, tmp_path):
    (video := tmp_path / "video.mp4").write_bytes(b"as it was")
    names = ["hands/generated-val-001.npz", "text/generated-val-001_0.npz", "video/generated-val-001.npz"]
    for name in names:
        recipe = dict(text="Something else?") if "text" in name else dict(video=fingerprint(video))
        notes = Origin.of(video, own_root / name).notes()
        np.savez(own_root / name, **dict(np.load(own_root / name)), recipe=json.dumps(recipe), **notes)
    assert len(check("small/handtraj", own_root).faults) == 1
    video.write_bytes(b"replaced by another")
    faults = check("small/handtraj", own_root).faults
    assert [fault.partition(": is stale")[0] for fault in faults] == [str(own_root / name) for name in names]
    with pytest.raises(InputError, match=r"(?s)(is stale.*){3}"):
        usable(own_root)


def test_validation_is_checked_after_a_fault_in_training(own_root):
    (own_root / "annotations/nlq_train.json").write_text("{")
    (own_root / "hands/generated-val-001.npz").unlink()
    faults = check("small/handtraj", own_root).faults
    assert len(faults) == 2 and "nlq_train.json" in faults[0] and "generated-val-001" in faults[1]


def test_a_misspelt_part_is_found_beside_ones_own_transform(data_root):
    for part, expected in ("video2", ["data_prefix.video2"]), ("gaze2", []):
        cfg = load_config("small/groundnlq", data_root=data_root)
        cfg.val_dataloader.dataset.update(
            data_prefix={part: "x", "gaze2": "y"}, pipeline=[lambda results: results | dict(seen=results["gaze2_dir"])]
        )
        cfg.train_dataloader = None
        assert [fault.partition(":")[0] for fault in check(cfg).faults] == expected


def test_a_reworded_question_is_told_its_remedy(handtraj, samples, tmp_path):
    root = shutil.copytree(samples / "v1_match/root", tmp_path / "root")
    (labels := root / "annotations/val.csv").write_text(labels.read_text().replace("red", "crimson"))
    status, out, _ = handtraj("check", "small/match", "--data-root", root)
    assert status == 1 and "run `handtraj extract text` again" in out
