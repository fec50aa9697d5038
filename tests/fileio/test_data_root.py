"""A root's parts, joined video sources and the unpacked copies."""

import io
import json
from unicodedata import normalize

import lmdb
import numpy as np
import openpyxl
import pytest
import torch

from handtraj_plugin.errors import InputError
from handtraj_plugin.fileio import unpacking
from handtraj_plugin.fileio.data_root import DataRoot
from handtraj_plugin.fileio.features import FeatureStore
from handtraj_plugin.structures import Query

CLIP = Query(
    clip_uid="clip",
    annotation_uid="a",
    query_idx=0,
    text="?",
    duration_sec=32,
    video_uid="video",
    video_start_sec=100.1,
)


def clock(path, seconds, step_sec, offset_sec=0.0):
    """Features that hold their own time."""
    times = (offset_sec + step_sec * np.arange(round((seconds - offset_sec) / step_sec)))[:, None]
    path.parent.mkdir(exist_ok=True)
    {".pt": lambda: torch.save(torch.tensor(times), path), ".npy": lambda: np.save(path, times)}.get(
        path.suffix, lambda: np.savez_compressed(path, times)
    )()


def put(folder, key, **arrays):
    np.savez_compressed(content := io.BytesIO(), **arrays)
    with lmdb.open(str(folder), map_size=2**25) as env, env.begin(write=True) as transaction:
        transaction.put(key.encode(), content.getvalue())


def test_labels_without_a_split_are_for_training(tmp_path):
    root = DataRoot(tmp_path)
    (tmp_path / "annotations").mkdir()
    for name in ("labels.csv", "annotations/highlight_train_release.jsonl"):
        (tmp_path / name).touch()
        assert root.annotations("train") == tmp_path / name and not root.has_split("val")
    (tmp_path / name).rename(tmp_path / "annotations/val.xlsx")
    assert root.has_split("val") and not root.has_split("train")


@pytest.mark.parametrize("suffix", [".pt", ".npy", ".npz"])
def test_sources_are_joined_at_the_same_moments(tmp_path, suffix):
    clock(tmp_path / f"whole/video{suffix}", 300, 16 / 30, 16 / 30)
    clock(tmp_path / f"slow/clip{suffix}", 32, 2, 1)
    clock(tmp_path / f"fast/clip{suffix}", 32, 0.1)
    (tmp_path / "fast/meta.json").write_text(json.dumps(dict(step_sec=0.1)))
    sources = [dict(path="whole", offset_sec=16 / 30), dict(path="slow", step_sec=2, offset_sec=1), "fast"]
    features = DataRoot(tmp_path, dict(video=sources)).joined_video(16 / 30).read(CLIP)
    errors = np.abs(features - [100.1, 0, 0] - np.arange(60)[:, None] * 16 / 30).max(0)
    assert features.shape == (60, 3) and features.dtype == np.float32 and (errors <= [0.27, 1.001, 0.051]).all()


def test_an_offset_moves_a_clips_own_rows(tmp_path):
    clock(tmp_path / "video/clip.npy", 32, 0.5, 1)
    features = DataRoot(tmp_path, dict(video=dict(offset_sec=1))).joined_video(0.5).read(CLIP)
    assert features[:, 0].tolist() == [1, 1, *np.arange(1, 32, 0.5)]


@pytest.mark.parametrize(
    "video, message",
    [
        (["video", "other"], r"other.clip\.npy: 32 rows of 0.5 s end at 16.0 s.*0.0 to 32.0 s"),
        (dict(path="whole", offset_sec=0), r"video\.npy: .* end at 110.0 s.*100.1 to 132.1 s"),
        (dict(offset=1), "data_prefix.video: has no key 'offset'"),
        (dict(step_sec="16/30"), "step_sec must be a positive number"),
        (dict(offset_sec="late"), "offset_sec must be a number"),
        (dict(offset_sec=1e12), "past the limit"),
        ([], "must be the name of a folder"),
    ],
)
def test_sources_that_dont_fit_are_named(tmp_path, video, message):
    for name, seconds, step_sec in ("video/clip", 32, 0.5), ("other/clip", 32, 1), ("whole/video", 110, 0.5):
        clock(tmp_path / f"{name}.npy", seconds, step_sec)
    with pytest.raises(InputError, match=message):
        DataRoot(tmp_path, dict(video=video)).joined_video(0.5).read(CLIP)


def test_text_may_be_named_features(tmp_path):
    put(tmp_path, "a_0", mask=np.zeros(2), features=np.ones((2, 3)))
    put(tmp_path, "a_1", features=np.zeros(3), token_features=np.ones((4, 3)))
    assert [FeatureStore(tmp_path, "text").read(key).sum() for key in ("a_0", "a_1")] == [6, 12]


@pytest.mark.parametrize("stored, asked", [("NFD", "NFC"), ("NFC", "NFD")])
def test_accents_match_in_either_form(tmp_path, stored, asked):
    stored, asked, root = normalize(stored, "café"), normalize(asked, "café"), DataRoot(tmp_path)
    for part in ("video", "hands"):
        clock(tmp_path / f"{part}/{stored}.npz", 3, 1)
    put(tmp_path / "text", stored, features=np.ones((3, 1)))
    assert all(asked in store and len(store.read(asked)) == 3 for store in (root.video, root.text))
    assert root.hands_path(asked).is_file()


def test_unpacked_copies_are_used_but_never_trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDTRAJ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(unpacking, "_SPARE_BYTES", 0)
    array = np.asfortranarray(np.arange(600 * 500, dtype=np.float32).reshape(600, 500) % 97)
    put(tmp_path / "video", "clip", features=array)
    assert (FeatureStore(tmp_path / "video").read("clip") == array).all() and not (tmp_path / "cache").exists()
    store = FeatureStore(tmp_path / "video", unpack=True)
    store.read("clip")[:] = 0
    with monkeypatch.context() as patch:
        patch.delattr(unpacking, "_inflate")
        assert (store.read("clip") == array).all()
    (copy,) = tmp_path.glob("cache/unpacked/*")
    copy.write_bytes(copy.read_bytes()[:-4] + b"1234")
    assert (store.read("clip") == array).all()
    put(tmp_path / "video", "clip", features=array + 1)
    monkeypatch.setenv("HANDTRAJ_CACHE", str(copy))  # a file, in which nothing can be kept
    assert (store.read("clip") == array + 1).all()


def test_damage_inside_a_large_entry_is_named(tmp_path):
    np.savez_compressed(path := tmp_path / "clip.npz", np.random.default_rng(0).random((600, 500), np.float32))
    content = bytearray(path.read_bytes())
    content[500_000:500_004] = b"oops"
    path.write_bytes(content)
    assert FeatureStore(tmp_path).shape("clip") == (600, 500)
    with pytest.raises(InputError, match=r"clip\.npz: is damaged"):
        FeatureStore(tmp_path).read("clip")


@pytest.mark.parametrize(("split", "stem"), [("val", "val"), ("train", "labels")])
def test_two_files_for_one_split_must_agree(tmp_path, split, stem):
    (folder := tmp_path / "annotations").mkdir()
    (folder / f"{stem}.csv").write_text("video,query,start,end\na,Where?,1,2\n")
    book = openpyxl.Workbook()
    book.active.append(["video", "query", "start", "end"])
    book.active.append(["a", "Where?", 1, 2])
    book.save(folder / f"{stem}.xlsx")
    assert DataRoot(tmp_path).annotations(split).name == f"{stem}.csv"
    book.active["D2"] = 3
    book.save(folder / f"{stem}.xlsx")
    with pytest.raises(InputError, match=rf"{stem}\.csv and .*{stem}\.xlsx could each be the {split} split"):
        DataRoot(tmp_path).annotations(split)
    assert DataRoot(tmp_path).annotations(split, f"annotations/{stem}.xlsx").name == f"{stem}.xlsx"
