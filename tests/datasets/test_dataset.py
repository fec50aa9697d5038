from collections import Counter

import numpy as np
import pytest
from mmengine.dataset import DefaultSampler

from handtraj_plugin import NLQInferencer
from handtraj_plugin.apis.check import build_dataset
from handtraj_plugin.datasets import ClipBatchSampler, NLQDataset, nlq_collate
from handtraj_plugin.datasets.sampler import WholeClipSampler
from handtraj_plugin.datasets.transforms import HandLandmark
from handtraj_plugin.engine.config import load_config
from handtraj_plugin.errors import InputError
from handtraj_plugin.extractors.encoders import FrozenEncoder
from handtraj_plugin.fileio.data_root import DataRoot
from handtraj_plugin.inference.stored import root_clip
from handtraj_plugin.registry import MODELS, build
from handtraj_plugin.structures import HandTrack


@pytest.fixture
def dataset(data_root):
    return NLQDataset(data_root=data_root, split="train", pipeline=[dict(type="HandLandmark")])


def batches(dataset, rank=0, world_size=1, epoch=0, shuffle=True, **options):
    sampler = DefaultSampler(dataset, shuffle=shuffle, seed=0)
    sampler.rank, sampler.world_size, sampler.epoch = rank, world_size, epoch
    found = list(sampler := ClipBatchSampler(sampler, **options))
    assert len(found) == len(sampler)
    return found


def test_a_batch_holds_each_clip_once(dataset):
    inputs, samples = nlq_collate(dataset.__getitems__([0, 7, 1]), round_steps=32).values()
    assert inputs["video"].shape == (2, 128, 32) and inputs["hands"].shape == (2, 128, 42, 4)
    assert inputs["clip_index"].tolist() == [0, 0, 1] and inputs["video_mask"].sum(1).tolist() == [112, 112]
    assert [sample.query for sample in samples] == [dataset.queries[i] for i in (0, 1, 7)]
    np.testing.assert_allclose(inputs["spans"][2] * 16 / 30, dataset.queries[7].span_sec, rtol=1e-6)


@pytest.mark.parametrize("world_size", [1, 3])
def test_training_ranks_get_equal_shares_of_every_query(dataset, world_size):
    shares = [batches(dataset, rank, world_size, batch_size=3, queries_per_clip=2) for rank in range(world_size)]
    counts = Counter(index for share in shares for batch in share for index in batch)
    assert len({len(share) for share in shares}) == 1 and set(counts) == set(range(20))
    assert counts.total() < 20 + 3 * (world_size - 1) + 1
    assert shares[0] != batches(dataset, 0, world_size, epoch=1, batch_size=3, queries_per_clip=2)


def test_queries_of_a_clip_stay_together(dataset):
    assert all(len(dataset.by_clip(batch)) == 1 for batch in batches(dataset, batch_size=5, queries_per_clip=5))
    pairs = batches(dataset, batch_size=2, queries_per_clip=2)
    assert sum(len(dataset.by_clip(batch)) == 1 for batch in pairs) == 8  # each clip's fifth query is left over
    assert any(len(dataset.by_clip(batch)) > 1 for batch in batches(dataset, batch_size=5))


def test_testing_ranks_get_each_query_once(dataset):
    shares = [batch for rank in range(3) for batch in batches(dataset, rank, 3, shuffle=False, batch_size=4)]
    assert sorted(index for batch in shares for index in batch) == list(range(20))


def test_shuffled_hands_come_from_other_clips(data_root, dataset):
    shuffled = NLQDataset(data_root=data_root, split="train", shuffle_hands=True)
    clips = list(dataset.by_clip(range(20)))
    donors = [shuffled.hands_path(clip).stem for clip in clips]
    assert sorted(donors) == clips and all(donor != clip for donor, clip in zip(donors, clips, strict=True))


def test_parts_can_lie_elsewhere_and_meta_gives_the_step(own_root, tmp_path):
    (own_root / "video").rename(tmp_path / "elsewhere")
    options = dict(data_root=own_root, split="val", data_prefix=dict(video=tmp_path / "elsewhere"), step_sec=0.25)
    assert NLQDataset(**options)[0]["grid"].step_sec == 16 / 30
    (tmp_path / "elsewhere/meta.json").unlink()
    assert NLQDataset(**options)[0]["grid"].step_sec == 0.25


def test_a_clip_of_another_width_is_named(own_root):
    np.savez(own_root / "video/generated-val-001.npz", features=np.ones((112, 7)))
    with pytest.raises(InputError, match=r"generated-val-001\.npz: is 7 wide"):
        NLQDataset(data_root=own_root, split="val")[5]


def test_square_hands_have_one_shape_in_any_frame():
    pixels = np.random.default_rng(0).uniform(-100, 100, (1, 2, 21, 4)) * [1, 1, 1, 0]
    expected = (pixels / 800 + [0.5, 0.5, 0, 1]).reshape(1, 42, 4) * (np.arange(42) != 3)[:, None]
    for width, height in (800, 450), (400, 800):
        landmarks = pixels / [width, height, width, 1] + [0.5, 0.5, 0, 1]
        landmarks[0, 0, 3, 3] = 0
        for stored, given in ((width, height), (1, 9)), (None, (width, height)):
            results = dict(hand_track=HandTrack(landmarks, [0.0], stored), num_steps=1, step_sec=1)
            np.testing.assert_allclose(
                HandLandmark(square=True, frame_size=given)(results)["hands"], expected, atol=1e-6
            )
            assert np.abs(HandLandmark()(results)["hands"] - expected).max() > 0.05


def test_remembered_arrays_are_bounded_and_safe_from_callers(own_root):
    kept, bounded = (NLQDataset(data_root=own_root, split="val", memory_mb=size) for size in (1, 0.01))
    first, expected = kept[0], bounded[0]
    first["video"][:], first["texts"][0][:] = 0, 0
    (own_root / "video/generated-val-000.npz").write_text("gone")
    for key in ("video", "texts"):
        assert np.array_equal(kept[0][key], expected[key]) and np.any(expected[key])
    with pytest.raises(InputError, match="generated-val-000"):
        bounded[0]


def test_an_unknown_part_needs_a_transform_that_could_read_it(data_root):
    options = dict(data_root=data_root, split="val", data_prefix=dict(video2="video"))
    with pytest.raises(InputError, match=r"data_prefix\.video2: no transform reads"):
        NLQDataset(**options, pipeline=[dict(type="HandLandmark")])
    assert NLQDataset(**options, pipeline=[lambda results: results])[0]["video2_dir"] == data_root / "video"


def test_a_stored_clip_is_what_the_dataset_reads(own_root):
    (own_root / "slow").mkdir()
    for path in own_root.glob("video/*.npz"):
        np.save(own_root / f"slow/{path.stem}.npy", np.arange(30.0)[:, None])
    parts = dict(video=["video", dict(path="slow", step_sec=2)], hands=dict(units="metres"))
    dataset = NLQDataset(data_root=own_root, split="val", data_prefix=parts, pipeline=[dict(type="HandLandmark")])
    predictor = NLQInferencer(encoder=FrozenEncoder(None)).predictor  # joined features are of no one kind
    results, clip = (
        dataset[0],
        root_clip(DataRoot(own_root, parts), "generated-val-000", {}, predictor, with_hands=True),
    )
    assert np.array_equal(clip.features, results["video"]) and dataset.metainfo["video_dim"] == 33
    assert clip.grid == results["grid"] and clip.streams["queries"] == dataset.queries[:1]
    assert results["frame_size"] == (1, 1)
    assert np.array_equal(HandLandmark()(dict(hand_track=clip.hands, grid=results["grid"]))["hands"], results["hands"])


@pytest.mark.parametrize("name", ["small/handtraj", "small/handtraj_plus", "small/handtraj_match"])
def test_another_trackers_hands_reach_every_kind_of_model(own_root, name):
    for path in own_root.glob("hands/*train-000*"):
        with np.load(path) as file:
            landmarks, times = file["landmarks"][:, :, [8, 5, 4, 12, 9]] - [0.5, 0.5, -0.4, 0], file["times"]
        np.savez(path, landmarks=landmarks, times=times)
    declared = dict(joints=["index_tip", "index_mcp", "thumb_tip", "middle_tip", "middle_mcp"], units="metres")
    options = {"dataset.data_prefix.hands": declared, "model.backbone": dict(video_dim=32, text_dim=32)}
    cfg = load_config(name, data_root=own_root, cfg_options=options)
    batch = nlq_collate([build_dataset(cfg.train_dataloader)[0]])
    assert batch["inputs"]["hands"][batch["inputs"]["hands_mask"]].std() > 0.01
    assert all(loss.isfinite().all() for loss in build(MODELS, cfg.model)(**batch, mode="loss").values())


def test_a_dataset_unpacks_large_features_unless_told_not_to(own_root, tmp_path, monkeypatch):
    monkeypatch.setenv("HANDTRAJ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("handtraj_plugin.fileio.unpacking._SPARE_BYTES", 0)
    np.savez_compressed(own_root / "video/generated-val-000.npz", np.ones((112, 2400), np.float32))
    for options, copies in (dict(unpack=False), 0), ({}, 1):
        assert NLQDataset(data_root=own_root, split="val", **options)[0]["video"].all()
        assert len(list(tmp_path.glob("cache/unpacked/*"))) == copies


def test_a_long_clip_gets_fewer_queries_in_a_batch(data_root):
    dataset = NLQDataset(data_root=data_root, split="train")
    order, steps = DefaultSampler(dataset, seed=0), dataset.joined.steps(dataset.queries[0])
    for max_steps, most in (None, 5), (2 * steps, 2), (1, 1):
        batches = list(WholeClipSampler(order, 16, max_steps=max_steps))
        assert max(map(len, batches)) == most and sorted(np.concatenate(batches)) == list(range(20))
