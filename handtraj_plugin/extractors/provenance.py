"""The provenance of extracted files, by which a rerun knows which to skip, redo or leave alone."""

import json
import math
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..fileio.arrays import Npz, reading
from ..fileio.features import FeatureMeta, FeatureStore
from ..video.origin import Origin
from ..video.reader import READER_VERSION, is_plain


def provenance(**inputs: Any) -> str:
    """The value of a file's ``recipe`` key: all that its content depends on. Only this package writes that key."""
    return json.dumps(inputs, sort_keys=True)


def is_finished(path: Path, wanted: str, video: Path | None = None) -> bool:
    """Whether ``path`` has the provenance ``wanted``. Raises where it exists and must not be replaced."""
    for other in (path.with_suffix(".pt"), path.with_suffix(".npy")):
        if other.exists():
            raise InputError(f"{other}: was not written by `handtraj extract`; move it away to extract this again")
    if not path.exists():
        return False
    try:
        with reading(path), Npz(path) as archive:
            if "recipe" not in archive.names:
                raise InputError("was not written by `handtraj extract`")
            made_by, asked = json.loads(str(archive.array("recipe"))), json.loads(wanted)
            origin = Origin.read(archive, path)
        if video and origin and origin.source and origin.fingerprint != asked.get("video") and not origin.is_at(video):
            raise InputError(f"{path}: is of {origin.last_seen() or 'a video'}, which is not {video}")
    except InputError as error:
        raise InputError(f"{error}; move it away to extract this again") from None
    unrecorded = {"method": "exact", "version": 1, "encoder": asked.get("encoder")}  # by the first release
    if _comparable(unrecorded | made_by) != _comparable(unrecorded | asked):
        return False
    if not (video and origin):
        return True
    if origin.damage:  # a sound copy can have the same identity. The cache has the result if nothing has changed
        return False
    if is_same := origin.is_of(video) and (origin.reader == READER_VERSION or is_plain(video)):
        origin.remember(video)
    return is_same


def _comparable(inputs: dict[str, Any]) -> dict[str, Any]:
    """This package's encoders are known by their class alone, wherever its module was at the time."""
    module, _, name = str(inputs["encoder"]).rpartition(".")
    return inputs | {"encoder": name} if module.startswith("handtraj_plugin.") else inputs


def stored_method(store: FeatureStore) -> str | None:
    """How the folder's features were made, or None while it holds none."""
    # Keys first: another rank writes meta.json before its first features.
    return str(store.meta.extra.get("method", "exact")) if store.path.exists() and store.keys() else None


def claim(store: FeatureStore, kind: str, step_sec: float | None = None, method: str = "exact") -> None:
    """Mark the folder as holding this kind of features, unless it already holds another."""
    held, meta = stored_method(store), store.meta
    is_alike = meta.kind == kind and math.isclose(meta.step_sec or 0, step_sec or 0)
    if is_alike and meta.extra.get("method", "exact") == method:
        return
    if held and is_alike:
        raise InputError(
            f"{store.path}: holds features made by the {held} method, and {method} ones would not match them."
            " Leave out --method, use another --data-root, or move that folder away"
        )
    if held:
        raise InputError(
            f"{store.path}: holds features of {_describe(meta.kind, meta.step_sec)}, and those of"
            f" {_describe(kind, step_sec)} would not match them. Pass the same --encoder"
            f"{' and --step-sec' if step_sec else ''}, use another --data-root, or move that folder away"
        )
    store.write_meta(FeatureMeta(kind, step_sec, meta.extra | ({"method": method} if step_sec else {})))


def _describe(kind: str | None, step_sec: float | None) -> str:
    return (f"'{kind}'" if kind else "an unknown encoder") + (f" at a step of {step_sec:.10g} s" if step_sec else "")
