"""Objects as a stream."""

import json

import numpy as np
import pytest
import torch

from handtraj_plugin.apis import test as run_test
from handtraj_plugin.apis import train
from handtraj_plugin.apis.check import check
from handtraj_plugin.datasets.transforms import ObjectFeatures
from handtraj_plugin.models import ObjectEncoder
from handtraj_plugin.structures import Query, TimeGrid

TABLE, CLASSES = np.arange(1.0, 9).reshape(4, 2), np.array([[-1, 2, -1], [-1, -1, -1], [0, -1, 3]])


def write_task(root, clips=(("train", 24), ("val", 10))):
    """Generated clips with blank video. Each of two questions names an object, which is seen once among others."""
    rng = np.random.default_rng(0)
    for part in ("annotations", "video", "text", "objects"):
        (root / part).mkdir()
    np.save(root / "objects/classes.npy", rng.normal(size=(8, 12)))
    for split, count in clips:
        lines = []
        for clip in (f"{split}{number}" for number in range(count)):
            np.save(root / f"video/{clip}.npy", np.zeros((30, 2)))
            classes = rng.integers(2, 8, (30, rng.integers(2, 5)))
            classes[rng.random(classes.shape) < 0.4] = -1
            for wanted, start in enumerate(rng.permutation([rng.integers(1, 11), rng.integers(15, 26)]).tolist()):
                classes[np.arange(start, start + 4), rng.integers(classes.shape[1], size=4)] = wanted
                np.save(root / f"text/{clip}_{wanted}.npy", np.eye(2)[[wanted]])
                entry = dict(
                    query=f"Where is object {wanted}?", query_id=f"{clip}_{wanted}", video_id=clip, duration=16
                )
                lines.append(json.dumps(entry | dict(timestamps=[[(start - 0.4) * 16 / 30, (start + 3.4) * 16 / 30]])))
            np.savez(root / f"objects/{clip}.npz", classes=classes)
        (root / f"annotations/ego4d_nlq_{split}_v2.jsonl").write_text("\n".join(lines))


def test_only_objects_hold_the_answer(tmp_path):
    write_task(tmp_path)
    options = {"train_cfg.max_epochs": 5, "train_cfg.val_begin": 99}
    checkpoint = train("small/match_objects", tmp_path, work_dir=tmp_path / "run", cfg_options=options)
    assert run_test("small/match_objects", checkpoint, tmp_path)["overall"]["R1@0.3"] >= 85
    for file in tmp_path.glob("objects/val*"):
        np.savez(file, classes=np.load(file)["classes"][::-1])
    assert run_test("small/match_objects", checkpoint, tmp_path)["overall"]["R1@0.3"] <= 40


@pytest.mark.parametrize(
    "arrays",
    [
        dict(classes=CLASSES),
        dict(features=TABLE[CLASSES] * (CLASSES >= 0)[..., None]),
        dict(features=np.where((CLASSES >= 0)[..., None], TABLE[CLASSES], np.nan), mask=CLASSES >= 0),
        dict(classes=CLASSES.repeat(2, 0), times=np.arange(6) / 2),
    ],
)
def test_every_form_gives_each_step_its_objects(tmp_path, arrays):
    np.save(tmp_path / "classes.npy", TABLE)
    np.savez(tmp_path / "clip.npz", **arrays)
    query = Query(clip_uid="clip", annotation_uid="a", query_idx=0, text="?")
    grid = TimeGrid(3, 2.0, 0.1)  # at twice the stored speed, as time augmentation can make it
    results = ObjectFeatures()(dict(objects_dir=tmp_path, queries=[query], grid=grid, stored_step_sec=1))
    assert results["objects"].tolist() == [[[5, 6], [0, 0]], [[1, 2], [7, 8]], [[0, 0], [0, 0]]]
    assert results["objects_mask"].tolist() == [[True, False], [True, True], [False, False]]


def test_the_encoder_ignores_order_and_padding():
    torch.manual_seed(0)
    encoder, objects = ObjectEncoder(out_dim=4, in_dim=3, width=8), torch.randn(1, 2, 3, 3)
    mask = torch.tensor([[[True, True, False], [False, False, False]]])
    encoded, seen = encoder(objects, mask)
    torch.testing.assert_close(encoded, encoder(objects[:, :, :2].flip(2), mask[:, :, :2])[0])
    assert seen.tolist() == [[True, False]] and encoded[0, 0].any() and not encoded[0, 1].any()


def test_bad_objects_are_named(tmp_path):
    write_task(tmp_path, [("train", 7)])
    spoilt = {
        "below 8": dict(classes=np.full((30, 1), 8)),
        "width of 5": dict(features=np.ones((30, 1, 5))),
        "NaN": dict(features=np.full((30, 1, 12), np.nan)),
        "mask must be": dict(features=np.ones((30, 2, 12)), mask=np.ones(30)),
        "to 48.0 s, but the clip runs from 0.0 to 16.0 s": dict(classes=np.ones((90, 1), int)),
        "from 900.0 s, but the clip runs": dict(classes=np.ones((2, 1), int), times=[900, 915]),
    }
    for number, arrays in enumerate(spoilt.values(), 1):
        np.savez(tmp_path / f"objects/train{number}.npz", **arrays)
    faults = check("small/match_objects", tmp_path).faults
    assert [message for message, fault in zip(spoilt, faults, strict=True) if message not in fault] == []
