"""Video and text features: a folder of ``.pt``, ``.npy`` or ``.npz`` files, an HDF5 file, or GroundNLQ's LMDB."""

import json
import math
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from unicodedata import normalize

import lmdb
import numpy as np

from ..errors import InputError
from ..limits import MAX_CLIP_STEPS, MAX_QUERY_TOKENS
from ..structures.query import published_ids
from . import hdf5
from .arrays import BufferFile, Npz, check_size, read_header, read_npy, read_torch, reading
from .atomic import atomic_write, write_text
from .clip_ids import clip_name
from .unpacking import unpacked_array

FORMAT_VERSION = 1
_SUFFIXES = (".pt", ".npy", ".npz")
_PARTS = {"video": ("features", MAX_CLIP_STEPS, "steps"), "text": ("token_features", MAX_QUERY_TOKENS, "tokens")}
_OTHER_NAMES = ("features", "last_hidden_state")  # under which other projects store a query's tokens
_lmdb_lock = threading.Lock()


@dataclass(frozen=True)
class FeatureMeta:
    """A store's ``meta.json``: which encoder made the features, the seconds between rows, and any other keys."""

    kind: str | None = None
    step_sec: float | None = None
    extra: dict[str, Any] = field(default_factory=dict)


class FeatureStore:
    """``(rows, width)`` arrays by key. It keeps nothing open, so it can be pickled, forked and used read-only.

    With ``unpack``, large compressed entries are kept unpacked in the cache folder. Accents in a key match in either
    of Unicode's forms.
    """

    def __init__(self, path: str | Path, part: Literal["video", "text"] = "video", *, unpack: bool = False) -> None:
        self.path = Path(path)
        self.part, self.unpack = part, unpack
        self._shapes: dict[str, tuple[int, int]] = {}

    @cached_property
    def meta(self) -> FeatureMeta:
        path = self.path / "meta.json"
        if not path.is_file():
            return FeatureMeta()
        with reading(path):
            meta = json.loads(path.read_bytes())
            if not isinstance(meta, dict):
                raise InputError("must hold a JSON object")
            if (version := meta.pop("format_version", 1)) != FORMAT_VERSION:
                raise InputError(f"has format version {version}; upgrade handtraj_plugin to read it")
            kind, step_sec = meta.pop("kind", None), meta.pop("step_sec", None)
            if step_sec is not None and not (isinstance(step_sec, int | float) and 0 < step_sec < math.inf):
                raise InputError(f"step_sec must be a positive number, not {step_sec!r}")
        return FeatureMeta(None if kind is None else str(kind), step_sec, meta)

    def keys(self) -> set[str]:
        if not self._is_lmdb:
            return {_stem(file) for files in self._files.values() for file in files}
        with self._transaction() as transaction:
            return {bytes(key).decode(errors="replace") for key in transaction.cursor().iternext(values=False)}

    def __contains__(self, key: str) -> bool:
        return normalize("NFC", key) in self._names

    def where(self, key: str) -> str:
        """The entry's name in messages."""
        return f"{self.path}[{key}]" if self._is_lmdb else str((self._files_of(key) or [self.path / key])[0])

    def shape(self, key: str) -> tuple[int, int]:
        """The entry's shape, from its header where the format has one."""
        if key not in self._shapes:
            with self._source(key) as source:
                if isinstance(source, Npz):
                    self._shapes[key] = self._checked(*source.header(self._array_name(source)))
                else:
                    self._shapes[key] = self._checked(*_layout(_load(source, lazily=True)))
        return self._shapes[key]

    def read(self, key: str, rows: slice | None = None) -> np.ndarray:
        """The entry, or some of its rows, as finite float32."""
        with self._source(key) as source:
            if isinstance(source, Npz):
                stored = unpacked_array(source, self._array_name(source), keep=self.unpack)
            else:
                stored = _load(source, lazily=rows is not None)
            self._shapes[key] = self._checked(*_layout(stored))
            part = stored[rows or slice(None)]
            part = part if isinstance(part, np.ndarray) else part.float().numpy()
            array = np.array(part, np.float32, order="C") if rows else np.ascontiguousarray(part, np.float32)
            if not np.isfinite(array).all():
                first = np.isfinite(array).all(1).argmin() + (rows.start or 0 if rows else 0)
                raise InputError(f"holds NaN or infinity, first in row {first}")
        return array

    def embedding(self, key: str) -> np.ndarray:
        """``(C,)``: a question in the frames' space, which ``handtraj extract text`` stores beside its tokens."""
        with self._source(key) as source:
            if not isinstance(source, Npz):
                raise InputError("has no embedding; run `handtraj extract text`")
            if not np.isfinite(embedding := source.array("embedding").astype(np.float32)).all():
                raise InputError("its embedding holds NaN or infinity")
        return embedding

    def question(self, key: str) -> str | None:
        """The wording that ``handtraj extract text`` made the entry from."""
        with self._source(key) as source:
            if isinstance(source, Npz) and "recipe" in source.names:
                recipe = json.loads(str(source.array("recipe")))
                return recipe.get("text") if isinstance(recipe, dict) else None
        return None

    def write(self, key: str, array: np.ndarray, **notes: Any) -> None:
        """Add ``<key>.npz``, atomically. ``notes`` become further arrays in it."""
        if self._is_lmdb:
            raise InputError(f"{self.path}: is an LMDB, which is only read; write to another folder")
        with atomic_write(self.path / f"{key}.npz") as file:
            notes[_PARTS[self.part][0]] = array
            np.savez(file, **notes)
        self._shapes.clear()
        for listing in ("_files", "_names"):
            self.__dict__.pop(listing, None)

    def write_meta(self, meta: FeatureMeta) -> None:
        content = {"format_version": FORMAT_VERSION, "kind": meta.kind, "step_sec": meta.step_sec, **meta.extra}
        write_text(self.path / "meta.json", json.dumps({k: v for k, v in content.items() if v is not None}, indent=1))
        self.__dict__.pop("meta", None)

    @property
    def _is_lmdb(self) -> bool:
        return (self.path / "data.mdb").is_file() or (self.path.is_file() and not _is_hdf5(self.path))

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        """By key. A member of an HDF5 file is a path below that file."""
        if not self.path.exists():
            raise InputError(f"{self.path}: no such folder of {self.part} features (`handtraj extract` makes one)")
        files: dict[str, list[Path]] = {}
        for file in sorted(self.path.iterdir(), key=str) if self.path.is_dir() else [self.path]:
            if file.suffix in _SUFFIXES:
                files.setdefault(normalize("NFC", file.stem), []).append(file)
            elif _is_hdf5(file) and not file.name.startswith("."):
                for name in hdf5.member_names(file):
                    files.setdefault(normalize("NFC", name), []).append(file / name)
        stems = set(files)
        for stem in sorted(stems) if self.part == "video" else ():  # a.avi.npy is for the clip a
            if (name := clip_name(stem)) not in stems:
                files.setdefault(name, []).extend(files[stem])
        for stem in list(files) if self.part == "text" else ():  # as benchmarks publish them: qid7.npz is for 7_0
            for name in (stem, stem.removeprefix("qid")):
                files.setdefault("{}_{}".format(*published_ids(name)), files[stem])
        return files

    @cached_property
    def _names(self) -> set[str]:
        return {normalize("NFC", key) for key in self.keys()} if self._is_lmdb else set(self._files)

    def _files_of(self, key: str) -> list[Path]:
        files = self._files.get(normalize("NFC", key), [])
        return [file for file in files if _stem(file) == key] or files

    @contextmanager
    def _transaction(self) -> Iterator[Any]:
        # lmdb refuses to have one path open twice in a process, and opening takes microseconds: open for each read.
        file = self.path / "data.mdb" if self.path.is_dir() else self.path
        try:
            with _lmdb_lock, lmdb.open(str(file), subdir=False, readonly=True, lock=False) as env:
                if file.stat().st_size < (env.info()["last_pgno"] + 1) * env.stat()["psize"]:
                    raise InputError(f"{file}: is cut off")  # reading past the end of the map would kill the process
                with env.begin(buffers=True) as transaction:
                    yield transaction
        except lmdb.Error as error:
            raise InputError(f"{file}: cannot be read as an LMDB: {error}") from None

    @contextmanager
    def _source(self, key: str) -> Iterator[Any]:
        """The entry as an open archive, an HDF5 array, or a file of another form. Errors within the block name it."""
        if self._is_lmdb:
            with self._transaction() as transaction:
                for name in (key, normalize("NFC", key), normalize("NFD", key)):
                    if (value := transaction.get(name.encode())) is not None:
                        with reading(self.where(key)), BufferFile(value) as file, Npz(file) as archive:
                            yield archive
                        return
        elif files := self._files_of(key):
            if len(files) > 1:
                raise InputError(f"{files[0]}: {files[1].relative_to(self.path)} is there too; keep one of them")
            with reading(files[0]), self._open(files[0]) as source:
                yield source
            return
        raise InputError(f"{self.path}: has no {self.part} features for '{key}'")

    def _open(self, file: Path) -> AbstractContextManager[Any]:
        if _is_hdf5(file.parent):
            return hdf5.open_array(file.parent, file.name, _PARTS[self.part][0])
        return Npz(file) if file.suffix == ".npz" else nullcontext(file)

    def _array_name(self, archive: Npz) -> str:
        names = (_PARTS[self.part][0], *(_OTHER_NAMES if self.part == "text" else ()))
        return archive.names[0] if len(archive.names) == 1 else next((n for n in names if n in archive.names), names[0])

    def _checked(self, shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, int]:
        _, max_rows, unit = _PARTS[self.part]
        if len(shape) != 2 or 0 in shape or dtype.kind not in "fiu":
            raise InputError(f"must be a ({unit}, width) array of numbers, not {dtype} {shape}")
        if shape[0] > max_rows:
            raise InputError(f"has {shape[0]:,} {unit}, past the limit of {max_rows:,}")
        return shape[0], shape[1]


def _is_hdf5(path: Path) -> bool:
    return path.suffix.lower() in hdf5.SUFFIXES and path.is_file()


def _stem(file: Path) -> str:
    return file.name if _is_hdf5(file.parent) else file.stem


def _load(path: Any, *, lazily: bool) -> Any:
    """An array or a tensor. ``lazily``, only the rows that are then used are read from the disk."""
    if not isinstance(path, Path):  # HDF5's array, which is always read so
        return path
    if path.suffix == ".npy":
        with path.open("rb") as file:
            if not lazily:
                return read_npy(file)
            read_header(file)
        return np.load(path, mmap_mode="r")
    import torch

    tensor = read_torch(path, lazily=lazily)
    if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided:
        raise InputError(f"must hold one dense tensor, not a {type(tensor).__name__}")
    check_size(tuple(tensor.shape), tensor.element_size())
    return tensor.detach()


def _layout(stored: Any) -> tuple[tuple[int, ...], np.dtype]:
    return tuple(stored.shape), stored.dtype if isinstance(stored.dtype, np.dtype) else np.dtype(np.float32)
