import pytest

from handtraj_plugin import InputError
from handtraj_plugin.fileio.overwrite import require_writable


def test_an_output_is_tried_without_a_trace(tmp_path):
    (tmp_path / "file").touch()
    require_writable(tmp_path / "new/folder/a.json")
    require_writable(tmp_path / "file", folder=False)
    for path, folder in ((tmp_path / "file/a.json", None), (tmp_path / "file", True), (tmp_path, False)):
        with pytest.raises(InputError, match="cannot be written"):
            require_writable(path, folder=folder)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
