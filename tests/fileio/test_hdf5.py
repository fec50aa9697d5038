"""Features as benchmarks publish them: in one HDF5 file, or named with the video's suffix."""

import h5py
import numpy as np
import pytest

from handtraj_plugin import InputError
from handtraj_plugin.apis.check import check
from handtraj_plugin.fileio.features import FeatureStore

ROWS = np.arange(12, dtype=np.float64).reshape(4, 3)


@pytest.mark.parametrize("named", [".", "c3d.hdf5"])
def test_a_clip_is_an_array_or_a_group_that_holds_one(tmp_path, named):
    with h5py.File(tmp_path / "c3d.hdf5", "w") as file:
        file["v_a/c3d_features"], file["s13.avi"], file["b.c/features"], file["b.c/times"] = ROWS, ROWS, ROWS, [1]
    store = FeatureStore(tmp_path / named)
    for key in ("v_a", "s13", "b.c"):
        assert key in store and store.shape(key) == (4, 3)
        np.testing.assert_array_equal(store.read(key), ROWS.astype(np.float32), strict=True)
        np.testing.assert_array_equal(store.read(key, slice(1, 3)), ROWS[1:3])
    assert "b" not in store


def test_a_root_of_hdf5_files_passes_its_check(own_root):
    for part in ("video", "text"):
        store = FeatureStore(own_root / part, part)
        with h5py.File(own_root / f"{part}.h5", "w") as file:
            file.update({key: store.read(key) for key in store.keys()})  # noqa: SIM118
    options = {"dataset.data_prefix.video": "video.h5", "dataset.data_prefix.text": "text.h5"}
    assert check("small/handtraj", own_root, cfg_options=options).faults == []


def test_what_is_not_a_stored_array_of_numbers_is_refused(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["a"] = ROWS
    with h5py.File(path := tmp_path / "all.h5", "w") as file:
        file["link"], file["words"], file["two/a"], file["two/b"] = h5py.ExternalLink("other.h5", "a"), "hi", ROWS, ROWS
        file.create_dataset("outside", (4, 3), "f4", external=[(str(tmp_path / "other.h5"), 0, 48)])
        file.create_dataset("huge", (200_000, 200_000), "f4", chunks=True)
    causes = dict(link="stored in this file", outside="stored in this", words="of numbers", two="a, b", huge="limit")
    for key, cause in causes.items():
        with pytest.raises(InputError, match=f"all.h5.{key}: .*{cause}"):
            FeatureStore(path).read(key)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match=r"all\.h5: cannot be read"):
        FeatureStore(path).read("two")


def test_a_videos_suffix_may_stay_in_the_name(tmp_path):
    for name, value in {"a.avi": 1, "b.avi": 2, "b": 3, "c.avi": 4, "c.mp4": 5}.items():
        np.save(tmp_path / f"{name}.npy", np.full((1, 1), value))
    store = FeatureStore(tmp_path)
    assert [store.read(key).item() for key in ("a", "b", "b.avi")] == [1, 3, 2]
    with pytest.raises(InputError, match=r"c\.mp4\.npy is there too"):
        store.read("c")
