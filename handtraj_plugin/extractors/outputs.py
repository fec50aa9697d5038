"""What extracted files say about their origin, so that a rerun knows which to skip, redo or leave alone."""

import json
import math
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..fileio.arrays import Npz, reading
from ..fileio.features import FeatureMeta, FeatureStore


def recipe(**ingredients: Any) -> str:
    """The value of a file's ``recipe`` key: all that its content depends on. Only this package writes that key."""
    return json.dumps(ingredients, sort_keys=True)


def is_finished(path: Path, wanted: str, video: Path | None = None) -> bool:
    """Whether ``path`` was made by the recipe ``wanted``. Raises where it exists and must not be replaced."""
    for other in (path.with_suffix(".pt"), path.with_suffix(".npy")):
        if other.exists():
            raise InputError(f"{other}: was not written by `handtraj extract`; move it away to extract this again")
    if not path.exists():
        return False
    try:
        with reading(path), Npz(path) as archive:
            if "recipe" not in archive.names:
                raise InputError("was not written by `handtraj extract`")
            if (made_by := str(archive.array("recipe"))) == wanted:
                return True
            is_same_content = json.loads(made_by).get("video") == json.loads(wanted).get("video")
            if video and not is_same_content and (source := str(archive.array("source"))) != str(video.resolve()):
                raise InputError(f"is of {source}, another video with the name of {video}")
    except InputError as error:
        raise InputError(f"{error}; move it away to extract this again") from None
    return False


def claim(store: FeatureStore, kind: str, step_sec: float | None = None) -> None:
    """Mark the folder as holding this kind of features, unless it already holds another."""
    # Keys first: another rank writes meta.json before its first features.
    holds_features, meta = store.path.exists() and store.keys(), store.meta
    if meta.kind == kind and math.isclose(meta.step_sec or 0, step_sec or 0):
        return
    if holds_features:
        raise InputError(
            f"{store.path}: holds features of {_describe(meta.kind, meta.step_sec)}, and those of"
            f" {_describe(kind, step_sec)} would not match them. Pass the same --encoder"
            f"{' and --step-sec' if step_sec else ''}, use another --data-root, or move that folder away"
        )
    store.write_meta(FeatureMeta(kind, step_sec, meta.extra))


def _describe(kind: str | None, step_sec: float | None) -> str:
    return (f"'{kind}'" if kind else "an unknown encoder") + (f" at a step of {step_sec:.10g} s" if step_sec else "")


def source_video(path: Path) -> Path | None:
    """The video that a hands file was made from, if it says so and the video is still there."""
    with reading(path), Npz(path) as archive:
        source = Path(str(archive.array("source"))) if "source" in archive.names else None
    return source if source and source.is_file() else None
