import csv
import io
import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handtraj_plugin.errors import InputError
from handtraj_plugin.fileio.annotations import read_annotations
from handtraj_plugin.fileio.data_root import DataRoot
from handtraj_plugin.limits import MAX_QUERY_CHARS, MAX_TEXT_BYTES

HEADER = "video,query,start,end\n"
CLEAN = HEADER + 'kitchen.mp4,"Où est le café, now?",1.5,65\ngarage.mp4,How many?,1200.5,3723.25\n'


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("annotations")

    def read(content, suffix=".csv", **options):
        path = folder / f"labels{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_annotations(path, **options)

    return read


def ego4d(*entries):
    clip = {"clip_uid": "c", "video_start_sec": 100, "video_end_sec": 160, "clip_start_sec": 0, "clip_end_sec": 60}
    clip["annotations"] = [{"annotation_uid": "a", "language_queries": entries}]
    return json.dumps({"videos": [{"video_uid": "v", "clips": [clip]}]})


def entry(start=1, end=2, query="Where?", **more):
    return {"query": query, "clip_start_sec": start, "clip_end_sec": end, "video_start_sec": 999, **more}


def jsonl(**changes):
    return json.dumps({"query": "Q", "query_id": "a_0", "video_id": "c", "timestamps": [[1, 2]]} | changes) + "\n"


def test_ego4d_oddities_are_not_faults(read):
    template = "Objects: How many X\N{RIGHT SINGLE QUOTATION MARK}s  ? "
    content = ego4d(
        {"clip_start_sec": 0}, entry(query=""), entry(5, 5, template=None), entry(58, 61, template=template)
    )
    empty, late = read(b"\xef\xbb\xbf" + content.encode(), ".JSON")
    assert (empty.uid, empty.span_sec, empty.template) == ("a_2", (5, 5), None)
    assert (late.uid, late.span_sec, late.template) == ("a_3", (58, 61), "Objects: How many X's?")
    assert (late.clip_uid, late.video_uid, late.video_start_sec, late.duration_sec) == ("c", "v", 100, 60)


def test_every_fault_is_reported_and_skipped(read):
    too_long = "x" * (MAX_QUERY_CHARS + 1)
    bad = [entry(3, 2), entry(1, float("nan")), entry(query=too_long), entry(-9), entry(1, 1e6), 7, {"query": "Q"}]
    faults = []
    assert [query.uid for query in read(ego4d(*bad, entry()), ".json", on_fault=faults.append)] == ["a_7"]
    causes = ["reversed", "finite", "characters", "before the clip", "limit", "expected an object", "no answer"]
    for index, (fault, cause) in enumerate(zip(faults, causes, strict=True)):
        assert re.search(rf"labels.json: clip c, query a_{index}: .*{cause}", fault)


def test_jsonl_ids_split_from_the_right_and_narrations_are_read(read):
    narration = {"narration_query": "#C C cuts", "query_id": "c_narrator-1_12", "video_id": "c", "timestamps": [[3, 4]]}
    first, second = read(jsonl(duration=9).replace("\n", "\r\n\r\n") + json.dumps(narration), ".jsonl")
    assert (first.span_sec, first.duration_sec) == ((1, 2), 9)
    assert (second.annotation_uid, second.query_idx, second.text) == ("c_narrator-1", 12, "#C C cuts")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "My labels,,,\n,,,\n" + CLEAN.replace(HEADER, " Video , QUERY,Start (s),End time\n") + ",,,\n",
        "sep=;\nvideo;query;start;end\nkitchen;Où est le café, now?;1,5;65\ngarage;How many?;1.200,5;3723,25\n",
        "end\tnote\tquestion\tstart\tfile\n1:05\tx\tOù  est le cafe\u0301, now?\t0:01.5\tC:\\My videos\\kitchen.MP4\n"
        "01:02:03,25\t\tHow many?\t20:00.5\tvideos/garage.mov",
    ],
)
def test_a_csv_as_people_save_it(read, saved):
    clean = read(CLEAN)
    assert [(q.clip_uid, q.span_sec) for q in clean] == [("kitchen", (1.5, 65)), ("garage", (1200.5, 3723.25))]
    assert read(saved) == clean


def test_csv_ids_follow_the_question_and_not_the_row(read):
    rows = ["take.2,Where?,1,2\n", "take.2.mp4,Who?,3,4\n", "other,Where?,5,6\n"]
    queries = read(HEADER + "".join(rows))
    assert [query.clip_uid for query in queries] == ["take.2", "take.2", "other"]
    assert read(HEADER + "".join(rows[::-1])) == queries[::-1]
    assert read("video,query\ntake.2,Who?") == [replace(queries[1], span_sec=None)]
    assert [query.query_idx for query in read(HEADER + rows[0] + rows[1] + rows[0])] == [0, 0, 1]
    assert queries[2].uid == "other-bdbdd9da6f_0"  # stored text features and predictions depend on it


@pytest.mark.parametrize(
    ("content", "suffix", "message"),
    [
        (CLEAN.encode("utf-16"), ".csv", "save it as UTF-8"),
        (CLEAN.encode("cp1252"), ".csv", "save it as UTF-8"),
        ("a,b\n1,2", ".csv", "no header row"),
        (HEADER, ".csv", "no queries"),
        ("video,query,start frame,end frame\na,Q,1,2", ".csv", "no column 'start'.*start_frame.*frame rate"),
        ("video,query,start,start,end\na,Q,1,2,3", ".csv", "line 1: two columns"),
        (HEADER + "a,Where, then,1,2", ".csv", "line 2: has more cells"),
        (HEADER + 'a,"Where,1,2\nb,Who,3,4', ".csv", "line 2: a quote"),
        (HEADER + 'a,"Two\nlines",1,2\n\nb,Q,1,', ".csv", "line 5: the end cell is empty"),
        (HEADER + "a,Q,1,2\nb,Q,,", ".csv", "line 3: has no answer"),
        (HEADER + 'a,Q,1,"1,234"', ".csv", "line 2: end '1,234' is ambiguous"),
        ("video;query;start;end\na;Q;1,5;1.234", ".csv", "line 2: end '1.234' is ambiguous"),
        (HEADER + "a,Q,1:75,200", ".csv", "line 2: start must be seconds or a time"),
        (HEADER + "a,Q,1,nan", ".csv", "line 2: end must be"),
        (HEADER + "day1/a.mp4,Q,1,2\na,Q,1,2\nday2/a.mp4,Q,1,2", ".csv", "'a' does not say which of several videos"),
        (jsonl() * 2, ".jsonl", "line 2: the id 'a_0' is used twice, first at line 1"),
        (jsonl() + "{", ".jsonl", "line 2: is not valid JSON"),
        (jsonl(query_id="a"), ".jsonl", "line 1: query_id must end"),
        (jsonl(video_id="../c"), ".jsonl", "cannot be a file name"),
        (jsonl(duration=1e9), ".jsonl", "outside the limits"),
        (jsonl(timestamps=[[1, 2], [3, 4]]), ".jsonl", "timestamps must be"),
        ('{"results": []}', ".json", "not an annotation file in any of these forms"),
        pytest.param("[" * 100_000, ".json", "nesting", id="nested"),
    ],
)
def test_bad_files_are_named_with_the_cause(read, content, suffix, message):
    with pytest.raises(InputError, match=rf"labels\{suffix}: .*{message}"):
        read(content, suffix)


words = st.lists(st.text("ab?é汉,;|\"'<", min_size=1, max_size=6), min_size=1, max_size=3).map(" ".join)
centiseconds = st.lists(st.integers(0, 8_000_000), min_size=2, max_size=2).map(sorted)


@given(
    st.lists(st.tuples(words, centiseconds), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.booleans(),
    st.permutations(range(4)),
)
def test_any_spelling_of_a_csv_reads_back(read, rows, delimiter, mark, as_clock, order):
    def spell(time):
        whole = f"{time // 360_000}:{time // 6000 % 60:02}:{time // 100 % 60:02}" if as_clock else time // 100
        return f"{whole}{mark}{time % 100:02}"

    table = [HEADER.strip().split(","), *(["a.mp4", text, *map(spell, span)] for text, span in rows)]
    csv.writer(saved := io.StringIO(), delimiter=delimiter).writerows([row[i] for i in order] for row in table)
    queries = read(saved.getvalue())
    assert [(q.text, q.span_sec) for q in queries] == [(text, (a / 100, b / 100)) for text, (a, b) in rows]
    assert len({query.uid for query in queries}) == len(rows)


@pytest.mark.parametrize(("content", "suffix"), [(CLEAN, ".csv"), (ego4d(entry()), ".json"), (jsonl(), ".jsonl")])
@given(data=st.data())
def test_a_damaged_file_gives_sound_queries_or_a_message(read, content, suffix, data):
    at, cut = data.draw(st.integers(0, len(content))), data.draw(st.integers(0, 8))
    try:
        queries = read(content[:at] + data.draw(st.text('"[]{},:-9e\n\0', max_size=3)) + content[at + cut :], suffix)
    except InputError as error:
        assert f"labels{suffix}: " in str(error)
    else:
        assert all(query.text and (not query.span_sec or query.span_sec[0] <= query.span_sec[1]) for query in queries)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        read_annotations(tmp_path / "huge.json")


def test_finding_a_split(tmp_path):
    (tmp_path / "annotations").mkdir()
    assert not DataRoot(tmp_path).has_split("test")
    with pytest.raises(InputError, match=r"nlq_test_unannotated\.json, ego4d_nlq_test_v2\.jsonl, test\.csv"):
        DataRoot(tmp_path).annotations("test")
    for name in ("ego4d_nlq_test_v2.jsonl", "nlq_test_unannotated.json"):
        (tmp_path / "annotations" / name).touch()
        assert DataRoot(tmp_path).has_split("test") and DataRoot(tmp_path).annotations("test").name == name


def test_ego4d_and_groundnlq_files_agree(shared):
    official, reformatted, test, train = (
        read_annotations(shared / "ego4d-nlq" / name)
        for name in ("nlq_val.json", "ego4d_nlq_val_v2.jsonl", "nlq_test_unannotated.json", "ego4d_nlq_train_v2.jsonl")
    )
    assert [replace(query, template=None, video_uid=None, video_start_sec=0) for query in official] == reformatted
    assert (len(official), len(test), len(train)) == (4552, 4004, 13847)
    assert not any(query.span_sec for query in test)
