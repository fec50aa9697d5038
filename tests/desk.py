"""A fixture for the tests of the page's labels, without a server or videos."""

import csv
import io
from dataclasses import replace

import pytest

from handtraj_plugin.fileio.annotations import read_labels
from handtraj_plugin.serve.labels import sheet_file
from handtraj_plugin.serve.labels.history import History
from handtraj_plugin.serve.labels.row import Row
from handtraj_plugin.serve.labels.store import HISTORY_FILE, LabelStore


class Desk:
    """A folder of labels, its videos by name, and a person with a spreadsheet."""

    def __init__(self, folder):
        self.folder, self.videos = folder, {"a.mp4": "A" * 8, "cam/b.mp4": "B" * 8}
        self.history = folder / HISTORY_FILE
        self.restart()

    def restart(self):
        self.store = LabelStore(self.folder, lambda: self.videos)

    def row(self, question, span=(1.0, 2.0), video="a.mp4"):
        return Row(video, self.videos[video], question, span)

    def add(self, *parts):
        return self.store.add([self.row(*parts)], self.store.revision())[0]

    def correct(self, key, seen=None, **fields):
        """On a page that shows the revision ``seen``, by default the newest."""
        return self.store.edit([key], lambda row: replace(row, **fields), seen or self.store.revision())

    def remove(self, key, seen=None):
        return self.store.edit([key], lambda _: None, seen or self.store.revision())

    def versions(self):
        """Of each conflict, the question and span as stored and in the other version."""
        pairs = [(one.kept, one.other) for one in self.store.view().conflicts.values()]
        return [tuple(row and (row.question, row.span_sec) for row in pair) for pair in pairs]

    def choose(self, choice):
        view = self.store.view()
        self.store.choose(list(view.conflicts), choice, view.revision)

    def gather(self, *others):
        for other in others:
            (history := History(other.history)).read()
            self.store.take_from(history)

    def labels(self):
        """The store and the file must agree."""
        labels = [(row.video, row.question, row.span_sec) for row in self.store.rows().values()]
        assert self.store.sheet_error is None and read_labels(self.store.path) == labels
        return labels

    def questions(self):
        return [question for _, question, _ in self.labels()]

    def open_sheet(self):
        self.store.rows()
        return list(csv.DictReader(io.StringIO(self.store.path.read_text("utf-8-sig"))))

    def save_sheet(self, rows, **form):
        with self.store.path.open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.DictWriter(file, list({name: None for row in rows for name in row}), **form)
            writer.writeheader()
            writer.writerows(rows)
        self.store.rows()

    def undo(self):
        self.store.set_undone([step for step in self.store.view().steps if not step.is_undone][-1].number, True)


@pytest.fixture(scope="module")
def new_desk(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sheet_file, "_SETTLE_SEC", 0)
        yield lambda folder=None: Desk(folder or tmp_path_factory.mktemp("labels"))


@pytest.fixture
def desk(new_desk):
    return new_desk()
