import json
import re
from pathlib import Path

import numpy as np

from handtraj_plugin.apis import test as run_test
from handtraj_plugin.apis import train
from handtraj_plugin.apis.check import check


def write_gaze_task(root):
    """Generated clips with blank video, no hands and one question. Only where the wearer looks tells the answer."""
    rng = np.random.default_rng(0)
    for part in ("annotations", "video", "text", "hands", "gaze"):
        (root / part).mkdir()
    for split, count in ("train", 32), ("val", 20):
        lines = []
        for clip in (f"{split}{number}" for number in range(count)):
            np.save(root / f"video/{clip}.npy", np.zeros((30, 2)))
            np.save(root / f"text/{clip}_0.npy", np.ones((1, 2)))
            np.savez(root / f"hands/{clip}.npz", landmarks=np.zeros((0, 2, 21, 4)), times=[])
            start, times = rng.uniform(0, 14), np.arange(0, 16, 0.2)
            x = np.where((times > start) & (times < start + 2), 0.8, 0.4) + rng.normal(0, 0.05, len(times))
            rows = np.column_stack([times, x, rng.random(len(times)), np.ones(len(times))])
            header = "canonical_timestamp_s,norm_pos_x,norm_pos_y,confidence"
            np.savetxt(root / f"gaze/{clip}.csv", rows, "%.4f", ",", header=header, comments="")
            entry = dict(query="When did I look right?", query_id=f"{clip}_0", video_id=clip, duration=16)
            lines.append(json.dumps(entry | dict(timestamps=[[start, start + 2]])))
        (root / f"annotations/ego4d_nlq_{split}_v2.jsonl").write_text("\n".join(lines))


def test_gaze_added_by_config_carries_the_answer(tmp_path, tiny):
    write_gaze_task(tmp_path)
    options = tiny | {"train_cfg.max_epochs": 20, "train_cfg.val_begin": 99, "optim_wrapper.optimizer.lr": 0.005}
    checkpoint = train("small/handtraj_gaze", tmp_path, work_dir=tmp_path / "run", cfg_options=options)
    assert run_test("small/handtraj_gaze", checkpoint, tmp_path, cfg_options=tiny)["overall"]["R1@0.3"] >= 85
    for file in tmp_path.glob("gaze/*"):
        file.write_text("canonical_timestamp_s,norm_pos_x,norm_pos_y\n0,,")
    assert run_test("small/handtraj_gaze", checkpoint, tmp_path, cfg_options=tiny)["overall"]["R1@0.3"] <= 40
    for file in tmp_path.glob("gaze/val*"):
        file.unlink()
    assert check("small/handtraj_gaze", tmp_path).faults == [
        f"{tmp_path / 'gaze'}: has no gaze for 20 of 20 clips, such as val0.csv"
    ]


def test_the_manuals_third_stream_trains(own_root, tiny, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/contributing.md").read_text()
    module, config = re.findall(r"```python\n(.*?)```", page.partition("**A stream**")[2], re.DOTALL)
    for folder in (tmp_path / "my_package", own_root / "imu"):
        folder.mkdir()
    (tmp_path / "my_package/imu.py").write_text(module)
    (tmp_path / "imu.py").write_text(config)
    for path in own_root.glob("hands/*"):
        np.save(own_root / f"imu/{path.stem}.npy", np.arange(60.0).repeat(7).reshape(60, 7))
    monkeypatch.syspath_prepend(tmp_path)
    checkpoint = train(tmp_path / "imu.py", own_root, work_dir=tmp_path / "run", cfg_options=tiny)
    run_test(tmp_path / "imu.py", checkpoint, own_root, out=tmp_path / "out.json", cfg_options=tiny)
    assert set(json.loads((tmp_path / "out.json").read_text())["results"][0]["gates"]) == {"text", "hands", "imu"}
