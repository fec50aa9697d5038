import json
import re

import numpy as np

from handtraj_plugin.apis.check import check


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
