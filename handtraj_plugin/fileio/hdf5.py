"""Features in one HDF5 file: for each clip an array, or a group that holds one, as in ActivityNet's C3D features."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError
from .arrays import check_size, reading

SUFFIXES = (".h5", ".hdf5")


def member_names(path: Path) -> list[str]:
    with reading(path), _open(path) as file:
        return list(file)


@contextmanager
def open_array(path: Path, name: str, array_name: str) -> Iterator[Any]:
    """The member, which is read as it is sliced. Of a group, its only array or else that called ``array_name``."""
    import h5py

    with _open(path) as file:
        if isinstance(member := _own_member(file, name), h5py.Group):
            if len(names := list(member)) != 1 and array_name not in names:
                raise InputError(f"has no array '{array_name}' (it has: {', '.join(names) or 'none'})")
            member = _own_member(member, names[0] if len(names) == 1 else array_name)
        if not isinstance(member, h5py.Dataset) or member.shape is None or member.external or member.is_virtual:
            raise InputError("must be an array that is stored in this file")
        check_size(member.shape, member.dtype.itemsize)
        yield member


def _own_member(group: Any, name: str) -> Any:
    """None for a link, which can lead to any other file."""
    import h5py

    try:
        return group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None
    except KeyError:
        raise InputError("is damaged") from None


def _open(path: Path) -> Any:
    import h5py  # slow to import

    return h5py.File(path, "r", locking=False)  # shared and read-only disks often have no locks
