"""Feature stores and hands files."""

import io
import pickle
import zipfile

import lmdb
import numpy as np
import pytest
import torch

from handtraj_plugin.errors import InputError
from handtraj_plugin.fileio.features import FeatureMeta, FeatureStore
from handtraj_plugin.fileio.hands import read_hands

ARRAY = np.arange(12, dtype=np.float16).reshape(4, 3)


def save_lmdb(folder, array=ARRAY):
    np.savez_compressed(content := io.BytesIO(), features=array, other=np.zeros(1))
    with lmdb.open(str(folder)) as env, env.begin(write=True) as transaction:
        transaction.put(b"a.b", content.getvalue())


SAVERS = {
    "pt": lambda folder, array=ARRAY: torch.save(torch.tensor(array), folder / "a.b.pt"),
    "npy": lambda folder, array=ARRAY: np.save(folder / "a.b.npy", np.asfortranarray(array)),
    "npz": lambda folder, array=ARRAY: np.savez(folder / "a.b.npz", array),
    "lmdb": save_lmdb,
}


@pytest.mark.parametrize("form", SAVERS)
def test_every_form_reads_alike_in_workers_and_writes_nothing(tmp_path, form):
    SAVERS[form](tmp_path)
    (tmp_path / "lock.mdb").unlink(missing_ok=True)
    before, store = sorted(tmp_path.iterdir()), FeatureStore(tmp_path)
    assert store.keys() == {"a.b"} and store.read("a.b").dtype == np.float32
    copy = pickle.loads(pickle.dumps(store))
    loader = torch.utils.data.DataLoader(["a.b"] * 2, batch_size=None, num_workers=2, collate_fn=copy.read)
    assert [array.tolist() for array in loader] == [ARRAY.tolist()] * 2
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize("form", SAVERS)
def test_bad_features_are_named(tmp_path, form):
    SAVERS[form](tmp_path, np.array([[0, 1], [np.nan, 1]]))
    with pytest.raises(InputError, match=r"a\.b.*NaN.*row 1"):
        FeatureStore(tmp_path).read("a.b")
    with pytest.raises(InputError, match="no video features for 'c'"):
        FeatureStore(tmp_path).read("c")
    file = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=file.name):
        FeatureStore(tmp_path).read("a.b")


@pytest.mark.parametrize("suffix", ["pt", "npy"])
def test_objects_are_never_unpickled(tmp_path, suffix):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    torch.save(Touch(), tmp_path / "a.pt") if suffix == "pt" else np.save(tmp_path / "a.npy", np.array([Touch()]))
    with pytest.raises(InputError, match="never loaded"):
        FeatureStore(tmp_path).read("a")
    assert not (tmp_path / "touched").exists()


def test_limits(tmp_path):
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive, archive.open("features.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, dict(descr="<f4", fortran_order=False, shape=(10**9, 2304)))
    torch.save(torch.zeros(1, 1).expand(10**9, 2304), tmp_path / "view.pt")
    np.save(tmp_path / "long.npy", np.zeros((250_001, 1), np.float16))
    np.save(tmp_path / "half_a_day.npy", np.zeros((81_000, 1), np.float16))
    for part, key in ("video", "huge"), ("video", "view"), ("video", "long"), ("text", "half_a_day"):
        with pytest.raises(InputError, match=f"{key}.*past the limit"):
            FeatureStore(tmp_path, part).read(key)
    assert len(FeatureStore(tmp_path).read("half_a_day")) == 81_000


@pytest.mark.parametrize(
    "change, message",
    [
        (dict(landmarks=np.ones((3, 42, 4))), r"must be \(N, 2, 21, 4\)"),
        (dict(times=[0, 2, 1]), "rising"),
        (dict(times=[0, 1]), "one a row"),
        (dict(landmarks=np.full((3, 2, 21, 4), 300.0)), "pixels"),
        (dict(landmarks=np.full((3, 2, 21, 4), np.inf)), "NaN or infinity"),
        (dict(format_version=2), "upgrade"),
    ],
)
def test_bad_hands_are_named(tmp_path, change, message):
    np.savez(tmp_path / "clip.npz", **dict(landmarks=np.ones((3, 2, 21, 4)), times=[0, 1, 2]) | change)
    with pytest.raises(InputError, match=rf"clip\.npz: .*{message}"):
        read_hands(tmp_path / "clip.npz")


def test_version_1_files_still_open(samples):
    store, track = FeatureStore(samples / "v1/video"), read_hands(samples / "v1/hands.npz")
    assert store.meta == FeatureMeta("generated", 0.5) and store.read("clip").tolist() == ARRAY.tolist()
    assert track.times.tolist() == [0, 0.5, 1] and track.detected.sum((1, 2)).tolist() == [21, 0, 42]
    assert track.landmarks[2, 1, 20].tolist() == [0.25, 0.5, 0, 1]
