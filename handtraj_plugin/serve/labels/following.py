"""Which of the folder's videos a label is of, whatever that video is called now."""

import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from .row import Row


class Videos:
    """``contents`` gives the fingerprint of each video in the folder, by name."""

    def __init__(self, contents: Mapping[str, str]) -> None:
        self.contents = dict(contents)
        self._names = {content: name for name, content in reversed(self.contents.items())}

    def has(self, row: Row) -> bool:
        return row.content in self._names

    def followed(self, row: Row) -> Row:
        """The label under its video's present name. Without a video, it never bears the name of another."""
        if row.content is None:
            name = self._meant_by(row.video)
            return replace(row, video=name, content=self.contents[name]) if name else row
        if self.contents.get(row.video) == row.content:
            return row
        if self.has(row):
            return replace(row, video=self._names[row.content])
        if row.video in self.contents:
            path = PurePosixPath(row.video)
            return replace(row, video=str(path.with_stem(f"{path.stem} (replaced {row.content[:6]})")))
        return row

    def _meant_by(self, typed: str) -> str | None:
        """People leave out folders and the extension. That will do where only one video fits."""
        if typed in self.contents:
            return typed
        ending = _plain(typed)
        fitting = [
            name
            for name in self.contents
            if _plain(name).endswith(ending) or _plain(name).rpartition(".")[0].endswith(ending)
        ]
        return fitting[0] if len(fitting) == 1 else None


def _plain(path: str) -> str:
    return "/" + unicodedata.normalize("NFC", path).replace("\\", "/").casefold().strip()
