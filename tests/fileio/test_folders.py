import os

import pytest
from platformdirs.macos import MacOS

from handtraj_plugin.fileio import folders


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("HANDTRAJ_CACHE", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def test_labels_and_caches_stay_where_they_are_on_other_systems(home, monkeypatch):
    monkeypatch.setattr(folders, "PlatformDirs", MacOS)
    assert folders.data_dir() == home / "Library/Application Support/handtraj"
    assert folders.cache_dir() == home / "Library/Caches/handtraj"
    for folder in (earlier := (home / ".local/share/handtraj", home / ".cache/handtraj")):
        folder.mkdir(parents=True)
    assert (folders.data_dir(), folders.cache_dir()) == earlier
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "mine"))
    assert folders.data_dir() == home / "mine/handtraj"


@pytest.mark.skipif(os.name != "posix", reason="reads permission bits")
@pytest.mark.parametrize(("before", "after"), [(None, 0o700), (0o755, 0o700), (0o1777, 0o1777)])
def test_the_cache_is_private_unless_it_is_everyones_folder(home, monkeypatch, before, after):
    monkeypatch.setenv("HANDTRAJ_CACHE", str(top := home / "cache"))
    if before:
        (top / "videos").mkdir(parents=True)
        top.chmod(before)
    assert [path.stat().st_mode & 0o7777 for path in (folders.video_cache_dir(), top)] == [0o700, after]
