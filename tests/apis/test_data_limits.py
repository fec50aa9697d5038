"""What is only noted, and what is left free."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from handtraj_plugin.apis.check import check
from handtraj_plugin.fileio.features import FeatureStore


@pytest.mark.parametrize(("times", "note"), [([0, 20], "times end at 20.0"), ([40, 59], "times begin at 40.0")])
def test_a_stream_that_covers_under_half_of_its_clip_is_only_noted(own_root, times, note):
    np.savez(own_root / "hands/generated-val-001.npz", landmarks=np.ones((2, 2, 21, 4)), times=times)
    findings = check("small/handtraj", own_root)
    assert not findings.faults and [note in line for line in findings.notes] == [True]


@pytest.mark.parametrize(("free_gib", "copies"), [(9, 0), (11, 1)])
def test_unpacking_leaves_the_disk_ten_gib(tmp_path, monkeypatch, free_gib, copies):
    monkeypatch.setenv("HANDTRAJ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_gib * 2**30))
    np.savez_compressed(tmp_path / "clip.npz", np.ones((600, 500), np.float32))
    assert FeatureStore(tmp_path, unpack=True).read("clip").all()
    assert len(list(tmp_path.glob("cache/unpacked/*"))) == copies
