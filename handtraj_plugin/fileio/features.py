"""Video and text features: a folder of ``.pt``, ``.npy`` or ``.npz`` files, or an LMDB in GroundNLQ's format."""

import io
import json
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import lmdb
import numpy as np

from ..errors import InputError
from ..limits import MAX_CLIP_STEPS, MAX_QUERY_TOKENS
from .arrays import Npz, check_size, read_npy, read_torch, reading
from .atomic import atomic_write, write_text

FORMAT_VERSION = 1
_SUFFIXES = (".pt", ".npy", ".npz")
_PARTS = {"video": ("features", MAX_CLIP_STEPS, "steps"), "text": ("token_features", MAX_QUERY_TOKENS, "tokens")}
_lmdb_lock = threading.Lock()


@dataclass(frozen=True)
class FeatureMeta:
    """A store's ``meta.json``: which encoder made the features, the seconds between rows, and any other keys."""

    kind: str | None = None
    step_sec: float | None = None
    extra: dict[str, Any] = field(default_factory=dict)


class FeatureStore:
    """``(rows, width)`` arrays by key. It keeps nothing open, so it can be pickled, forked and used read-only."""

    def __init__(self, path: str | Path, part: Literal["video", "text"] = "video") -> None:
        self.path = Path(path)
        self.part = part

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
            return set(self._files)
        with self._transaction() as transaction:
            return {key.decode(errors="replace") for key in transaction.cursor().iternext(values=False)}

    def where(self, key: str) -> str:
        """The entry's name in messages."""
        return f"{self.path}[{key}]" if self._is_lmdb else str(self._files.get(key, [self.path / key])[0])

    def read(self, key: str) -> np.ndarray:
        """The entry as finite float32."""
        source = self._source(key)
        _, max_rows, unit = _PARTS[self.part]
        with reading(self.where(key)):
            array = self._decode(source)
            if array.ndim != 2 or not array.size or array.dtype.kind not in "fiu":
                raise InputError(f"must be a ({unit}, width) array of numbers, not {array.dtype} {array.shape}")
            if len(array) > max_rows:
                raise InputError(f"has {len(array):,} {unit}, past the limit of {max_rows:,}")
            array = np.ascontiguousarray(array, dtype=np.float32)
            if not np.isfinite(array).all():
                raise InputError(f"holds NaN or infinity, first in row {np.isfinite(array).all(1).argmin()}")
        return array

    def embedding(self, key: str) -> np.ndarray:
        """``(C,)``: a question in the frames' space, which ``handtraj extract text`` stores beside its tokens."""
        source = self._source(key)
        with reading(self.where(key)), Npz(source) as archive:
            return archive.array("embedding").astype(np.float32)

    def write(self, key: str, array: np.ndarray, **notes: Any) -> None:
        """Add ``<key>.npz``, atomically. ``notes`` become further arrays in it."""
        if self._is_lmdb:
            raise InputError(f"{self.path}: is an LMDB, which is only read; write to another folder")
        with atomic_write(self.path / f"{key}.npz") as file:
            notes[_PARTS[self.part][0]] = array
            np.savez(file, **notes)
        self.__dict__.pop("_files", None)

    def write_meta(self, meta: FeatureMeta) -> None:
        content = {"format_version": FORMAT_VERSION, "kind": meta.kind, "step_sec": meta.step_sec, **meta.extra}
        write_text(self.path / "meta.json", json.dumps({k: v for k, v in content.items() if v is not None}, indent=1))
        self.__dict__.pop("meta", None)

    @property
    def _is_lmdb(self) -> bool:
        return (self.path / "data.mdb").is_file() or self.path.is_file()

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        if not self.path.is_dir():
            raise InputError(f"{self.path}: no such folder of {self.part} features (`handtraj extract` makes one)")
        files: dict[str, list[Path]] = {}
        for file in sorted(self.path.iterdir()):
            if file.suffix in _SUFFIXES:
                files.setdefault(file.stem, []).append(file)
        return files

    @contextmanager
    def _transaction(self) -> Iterator[Any]:
        # lmdb refuses to have one path open twice in a process, and opening takes microseconds: open for each read.
        file = self.path / "data.mdb" if self.path.is_dir() else self.path
        try:
            with _lmdb_lock, lmdb.open(str(file), subdir=False, readonly=True, lock=False) as env:
                if file.stat().st_size < (env.info()["last_pgno"] + 1) * env.stat()["psize"]:
                    raise InputError(f"{file}: is cut off")  # reading past the end of the map would kill the process
                with env.begin() as transaction:
                    yield transaction
        except lmdb.Error as error:
            raise InputError(f"{file}: cannot be read as an LMDB: {error}") from None

    def _source(self, key: str) -> Path | io.BytesIO:
        if self._is_lmdb:
            with self._transaction() as transaction:
                if (value := transaction.get(key.encode())) is not None:
                    return io.BytesIO(value)
        elif files := self._files.get(key):
            if len(files) > 1:
                raise InputError(f"{files[0]}: {files[1].name} is there too; keep one of them")
            return files[0]
        raise InputError(f"{self.path}: has no {self.part} features for '{key}'")

    def _decode(self, source: Path | io.BytesIO) -> np.ndarray:
        if isinstance(source, io.BytesIO) or source.suffix == ".npz":
            with Npz(source) as archive:
                return archive.array(archive.names[0] if len(archive.names) == 1 else _PARTS[self.part][0])
        if source.suffix == ".npy":
            with source.open("rb") as file:
                return read_npy(file)
        import torch

        tensor = read_torch(source)
        if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided:
            raise InputError(f"must hold one dense tensor, not a {type(tensor).__name__}")
        check_size(tuple(tensor.shape), tensor.element_size())
        return tensor.detach().float().numpy()
