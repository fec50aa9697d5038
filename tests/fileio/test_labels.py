"""One's own labels: headings, times, workbooks, and the file that a program keeps."""

import csv
import datetime
import io
import os
import unicodedata
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handtraj_plugin.errors import InputError
from handtraj_plugin.fileio import workbooks
from handtraj_plugin.fileio.annotations import read_annotations, read_labels, write_labels
from handtraj_plugin.fileio.clip_ids import clip_uids

HEADER = "video,query,start,end"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("labels") / "labels.csv"


@pytest.fixture
def read(path):
    def read(*lines):
        path.write_text("\n".join(lines), encoding="utf-8")
        return read_annotations(path)

    return read


def test_none_means_that_it_never_happens(read):
    queries = read(HEADER, "a,Q,1,2", "a,Q,5,6", "a,R,None,", "b,Q,NONE,none", "b,R,none")
    assert [(q.span_sec, q.absent) for q in queries] == [((1, 2), False), ((5, 6), False), *[(None, True)] * 3]
    assert [query.query_idx for query in queries] == [0, 1, 0, 0, 0]
    assert read(HEADER, "a,Q,none,")[0].is_labelled


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("clip_start_sec,clip_end_sec", "65,90.5"),
        ("From,To", "1:05,1:30.5"),
        ("Start (mm:ss),stop", "1:05,90.5"),
        ("Begin [hh:mm:ss.ms],End (h:mm:ss)", "00:01:05,0:01:30.500"),
        ("start (ms),EndTimeMs", "65000,90500"),
        ("Onset (min),Offset in seconds", "1:05,90.5"),
        ("t_start,stop_timestamp", "1m5s,1 min 30.5 sec"),
        ("In,Out", "1m05,90500ms"),
        ("start,end", "1'05,90.5 s"),
        ("video_start_sec,video_end_sec,clip_start_sec,clip_end_sec", "165,190.5,65,90.5"),
        ("From,To,start,end", "Ann,Bob,65,90.5"),
        ("start,end,rating", '1:05,"1:30,500",3'),
    ],
)
def test_headings_and_times_as_people_write_them(read, headings, cells):
    assert read(f"video,query,{headings}", f"a,Q,{cells}") == read(HEADER, "a,Q,65,90.5")


@pytest.mark.parametrize(
    ("headings", "cells", "span"),
    [
        ("start (min),end (minutes)", "1.5,2", (90, 120)),
        ("start (hh:mm),end (hh:mm)", "0:05,1:30", (300, 5400)),
        ("start,end", "1.5m,1h2m3s", (90, 3723)),
        ("start,end", "1 300,1\xa0300.5", (1300, 1300.5)),
        ("start,end", "1:05,120", (65, 120)),
        ("start,end", "1,2,,", (1, 2)),
        ("start,end,take", "0:01:05,0:01:09,500", (65, 69)),
        ("start,end,notes", "1,5,3", (1, 5)),
        ("start,end,score", "1,5,3,\nb,Q,2,6,4,", (1, 5)),
        ("start,end,notes", "00:01:05,130,fine", (65, 130)),
        ("start,end,notes", "1,2,see 3 4## above", (1, 2)),
        ("person_id,take", "1,2", None),
        ("number,year", "1,2024\nb,Q,2,2025", None),
    ],
)
def test_other_units_and_harmless_neighbours(read, headings, cells, span):
    assert read(f"video,query,{headings}", f"a,Q,{cells}")[0].span_sec == span


@pytest.mark.parametrize(
    ("headings", "cells", "message"),
    [
        ("start,end", "00:01:05,500,00:01:09,250", "more cells"),
        ("start,end", "00:01:05,500", "'00:01:05,500' is one time"),
        ("start,end", "00:01:05,00:01:09,500,", "more cells"),
        ("start,end,notes", "00:01:05,500,00:01:09,", "'00:01:05,500' is one time"),
        ("start,end,notes", "00:01:05,00:01:09,500", "'00:01:09,500' is one time"),
        ("start,end,template", "00:01:05,00:01:09,500", "is one time"),
        ("start,end,who", "00:01:05,00:01:09,500\nb,Q,1,2,Ann", "is one time"),
        ("start,end,,", "00:01:05,00:01:09,5", "is one time"),
        ("start,end,template,who", "1:05,500,1:09,250", "'1:05,500' is one time"),
        ("start,end,notes,who", "1,5,16,5", "'1,5' is one time"),
        ("start,end,who", "1,5,16,", "'1,5' is one time"),
        ("start,end,who", "00:01:05,00:01:09,500,\nb,Q,00:02:05,00:02:09,250,", "is one time"),
        ("Debut,Fin", "1:05,1:09", "no column 'start'.*debut, fin"),
        ("t0,t1", "5,9.5", "no column 'start'.*t0, t1"),
        ("When", "1:05-1:09", "no column 'start'.*when"),
        ("Timestamp", "65", "no column 'start'.*timestamp"),
        ("From,length", "5,4", "no column 'end'.*from"),
        ("video_start_sec,video_end_sec", "5,9", "no column 'start'.*video_start_sec"),
        ("start (mm:ss),end (mm:ss)", "1.05,1.30", "start '1.05' is ambiguous"),
        ("start (mm:ss),end (mm:ss)", "1:05:00,1:30:00", "may have added"),
        ("start,end", "1h30,2h", "start must be"),
        ("start,end", "none,5", "never happens, but the end is '5'"),
        ("start,end", "1,2\na,q?,none,", "line 3: .*never happens, but line 2 answers it"),
    ],
)
def test_times_that_could_be_misread_are_refused(read, headings, cells, message):
    with pytest.raises(InputError, match=rf"labels\.csv: .*{message}"):
        read(f"video,query,{headings}", f"a,Q,{cells}")


def test_unread_times_are_mentioned(read, caplog):
    read(f"{HEADER},notes", "a,Q,1,2,x")
    assert not caplog.text
    read(f"{HEADER},start 2,end 2", "a,Q,1,2,5,6")
    read("video,query,seen", "a,Q,1:05")
    assert "start_2, end_2" in caplog.text and "columns seen" in caplog.text


def test_decomposed_accents(read):
    decomposed = unicodedata.normalize("NFD", "été/café.mp4")
    queries = read(HEADER, f"{decomposed},Q,1,2", "été/café.mp4,R,1,2")
    assert [query.clip_uid for query in queries] == ["café", "café"]


def workbook(path, *sheets, formats=()):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    for cell, number_format in formats:
        sheet[cell].number_format = number_format
    book.save(path)
    return path


def test_a_workbook_reads_as_its_csv(read, tmp_path):
    rows = [
        ["My labels"],
        [],
        ["Video", "Question", "Start", "End"],
        ["café.mp4", "Salt, or\nsugar?", 1.234, "65,5"],
        [7, "Q", datetime.time(0, 1, 5, 500_000), datetime.timedelta(hours=1, seconds=2)],
        [7, "Typed as 1:05", datetime.time(1, 5), datetime.time(1, 9)],
        [7, "R", "none"],
        [7, "S", datetime.time(0, 1), 61],
    ]
    saved = workbook(
        tmp_path / "no suffix", [["Read me"]], rows, formats=[("C6", "h:mm"), ("D6", "h:mm"), ("C8", "mm:ss")]
    )
    lines = ['café,"Salt, or sugar?",1.234,65.5', "7,Q,65.5,3602", "7,Typed as 1:05,65,69", "7,R,none,", "7,S,60,61"]
    assert read_annotations(saved) == read(HEADER, *lines)


def test_bad_workbooks(tmp_path, monkeypatch):
    path, header = tmp_path / "labels.xlsx", HEADER.split(",")

    def refused(message):
        with pytest.raises(InputError, match=rf"labels\.xlsx: .*{message}"):
            read_annotations(path)

    workbook(path, [header, [], ["a", "Q", datetime.datetime(2024, 5, 1), 3]])
    refused("line 3: start must be")
    workbook(path, [header], [header])
    refused("several sheets")
    path.write_bytes(path.read_bytes()[:-99])
    refused("cannot be read")
    path.write_bytes(b"\xd0\xcf\x11\xe0")
    refused("save it as .xlsx")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("content.xml", "x" * 100)
    refused("not a readable .xlsx")
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 99)
    refused("limit")


text = st.text("=+-@' ,;\"aé汉#{", min_size=1, max_size=6)
videos = st.builds("{}{}{}".format, st.sampled_from(["", "cam1/", "-x/"]), text, st.sampled_from([".mp4", ".MOV"]))
spans = st.none() | st.lists(st.floats(0, 80_000), min_size=2, max_size=2).map(sorted).map(tuple)


@given(st.lists(st.tuples(videos, text.map(lambda t: " ".join(t.split())).filter(bool), spans), max_size=4))
def test_written_labels_read_back_and_stay_text(path, rows):
    rows = [(video, f"{query}{index}", span) for index, (video, query, span) in enumerate(rows)]
    write_labels(path, rows)
    assert read_labels(path) == rows
    cells = [cell for row in csv.reader(io.StringIO(path.read_text("utf-8-sig"))) for cell in row]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
    if rows:
        assert [(query.text, query.span_sec) for query in read_annotations(path)] == [row[1:] for row in rows]


def test_videos_of_one_name_stay_apart(path):
    videos = ["cam1/GH01.MP4", "cam2/GH01.MP4", "GH01.mov", "cam1/other.mp4"]
    uids = clip_uids(videos)
    assert len(set(uids.values())) == 4 and uids["cam1/other.mp4"] == "other"
    write_labels(path, [(video, "Q", [1, 2]) for video in videos], stored_as=uids)
    assert [query.clip_uid for query in read_annotations(path)] == list(uids.values())
    write_labels(path, [(video, "Q", None) for video in videos[:2]])
    assert [query.clip_uid for query in read_annotations(path)] == ["cam1-GH01", "cam2-GH01"]  # as `extract` names them


@pytest.mark.parametrize("row", [("a", "Q", (2, 1)), ("a", " ", (1, 2)), ("a\udc80", "Q", None), ("a", "Q", None)])
def test_a_bad_label_leaves_the_file_as_it_was(path, row):
    write_labels(path, rows := [("a", "Q", (1, 2))])
    with pytest.raises(InputError, match=r"labels\.csv: not written"):
        write_labels(path, [*rows, row])
    assert path.read_text() == f"{HEADER}\na,Q,1.0,2.0\n"


def test_a_template_is_one_in_any_letter_case(tmp_path):
    rows = [f"a,q{row},1,2,{template}" for row, template in enumerate(["ORDER", "Order", "order ", "Order", "Thing"])]
    (tmp_path / "val.csv").write_text("\n".join(["video,query,start,end,template", *rows]))
    assert [query.template for query in read_annotations(tmp_path / "val.csv")] == [*["Order"] * 4, "Thing"]


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")
def test_a_pipe_is_held_to_the_size_limit(monkeypatch):
    monkeypatch.setattr("handtraj_plugin.fileio.tables.MAX_TEXT_BYTES", 40)
    reading, writing = os.pipe()
    with open(reading), open(writing, "w") as pipe:  # it stays open: the reader must not wait for the end
        print("video,query,start,end", *["a,q,1,2"] * 5, sep="\n", file=pipe, flush=True)
        with pytest.raises(InputError, match="larger than the limit"):
            read_annotations(f"/dev/fd/{reading}")
