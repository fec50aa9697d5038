"""The exports of ELAN, BORIS and Label Studio, laid out as each tool writes them."""

import csv
import io
import json

import openpyxl
import pytest

from handtraj_plugin.errors import InputError
from handtraj_plugin.fileio.annotations import read_annotations

RINSE = ("kitchen", "rinse the pan", (12.5, 16.25))


@pytest.fixture
def read(tmp_path):
    """Cells are written with | between them."""

    def read(*lines, name="val.txt", delimiter="\t", whole=False):
        (tmp_path / name).write_text("\n".join(lines).replace("|", delimiter).replace("¦", "|"), encoding="utf-8")
        queries = read_annotations(tmp_path / name)
        assert not any(query.benchmark for query in queries)
        return queries if whole else [(query.clip_uid, query.text, query.span_sec) for query in queries]

    return read


def test_another_heading_for_the_question(read):
    assert read("video, label, start, end", "kitchen.mov,rinse the pan,00:12.5,16.25") == [RINSE]
    assert read("video,label,query,start,end", "kitchen.mov,7,rinse the pan,12.5,16.25") == [RINSE]


def test_two_videos_of_one_name_are_two_clips(read):
    rows = read("video,query,start,end", "card1/00000.MTS,a,1,2", r"D:\shoot\card2\00000.MTS,a,1,2")
    assert [row[0] for row in rows] == ["card1-00000", "card2-00000"]


CLOCKS = "00:00:12.500|12.5|00:00:16.250|16.25|00:00:03.750|3.75"
MEDIA = '"#file:///data/kitchen.{} -- offset: {}, duration: 00:01:00.000 / 60.000 / 60000, ms per sample: 40.0"'


@pytest.mark.parametrize(
    "lines",
    [
        [
            "Begin Time - ss.msec|End Time - ss.msec|Duration - ss.msec|action|File|File Path",
            "12.5|16.25|3.75|rinse the pan|kitchen.eaf|/data/kitchen.eaf",
        ],
        ["a|Duration - msec|End Time - msec|Begin Time - msec|File", "rinse the pan|3750|16250|12500|kitchen.eaf"],
        ["Temps de départ - msec|temps de fin - msec|a|b|Fichier", "12500|16250||rinse the pan|kitchen.eaf"],
        ["Begin Time - msec|End Time - msec|a|File", "", "kitchen.eaf", "12500|16250|rinse the pan", "1|2|"],
        [f"action||{CLOCKS}|rinse the pan|kitchen.eaf|C:\\data\\kitchen.eaf"],
        [MEDIA.format("wav", 40), MEDIA.format("mp4", 0), "", f"action|01|{CLOCKS}|rinse the pan"],
        ['"#kitchen.eaf"', "12.5|12500|16.25|16250|rinse the pan|its description"],
        ['"action"|12.5|16.25|"rinse the pan"|"kitchen.eaf"'],
    ],
)
@pytest.mark.parametrize("delimiter", "\t,")
def test_elan(read, lines, delimiter):
    assert read(*lines, delimiter=delimiter) == [RINSE]


def test_elans_tiers_are_templates_and_one_document_is_named_by_its_export(read):
    queries = read(f'left||{CLOCKS}|"big" pan', f"right||{CLOCKS}|3.75", name="kitchen.txt", whole=True)
    assert [(q.clip_uid, q.text, q.template) for q in queries] == [
        ("kitchen", '"big" pan', "left"),
        ("kitchen", "3.75", "right"),
    ]


def test_a_document_without_media_does_not_take_the_video_of_the_one_before(read):
    rows = read(MEDIA.format("mp4", 0), *(f"a||{CLOCKS}|stir|{name}.eaf" for name in ("notes", "notes", "garage")))
    assert [row[0] for row in rows] == ["kitchen", "kitchen", "garage"]


BORIS = "Observation id|Description|Source|Time offset (s)|Media duration (s)|Subject|Behavior|Modifier #1"
AGGREGATED = f"{BORIS}|Behavior type|Start (s)|Stop (s)|Duration (s)|Media file name"
TABULAR = f"{BORIS}|Behavior type|Time|Media file name"
SEEN = "one||player #1:/data/kitchen.mp4¦player #2:/data/above.mp4|0.0|60.000¦60.000"
OLD = "Time|Media file path|Total length|FPS|Subject|Behavior|Behavioral category|Comment|Status"


@pytest.mark.parametrize(
    "lines",
    [
        [
            AGGREGATED,
            f"{SEEN}|A|rinse|the pan|STATE|12.500|16.250|3.750|k.mp4",
            f"{SEEN}|A|tap||POINT|1.000|1.000|NA|k",
        ],
        [TABULAR, f"{SEEN}|A|rinse the pan|None|START|12.500|k.mp4", f"{SEEN}|A|rinse the pan|None|STOP|16.250|k.mp4"],
        [
            "Observation id|Description|Media file|Subject|Behavior|Modifiers|Behavior type|Start (s)|Stop (s)",
            "one||kitchen.mp4|A|rinse|the¦pan|STATE|12.500|16.250",
        ],
        [
            *("Observation id|one", "", "Player #1|kitchen.mp4", "Time offset (s)|10.0", "", OLD),
            *("22.500|kitchen.mp4|60|25|A|rinse the pan|||START", "26.250|kitchen.mp4|60|25|A|rinse the pan|||STOP"),
        ],
    ],
)
@pytest.mark.parametrize("delimiter", "\t,")
def test_boris(read, lines, delimiter):
    assert read(*lines, delimiter=delimiter) == [RINSE]


def test_boris_counts_time_through_an_observations_videos(read):
    seen = "one||player #1:a.mp4;b.mp4|5.0|60.000;30.000|A"
    rows = read(AGGREGATED, f"{seen}|stir||STATE|63.000|68.000|5|a.mp4", f"{seen}|pour||STATE|70.000|71.000|1|b.mp4")
    assert rows == [("a", "stir", (58, 60)), ("b", "stir", (0, 3)), ("b", "pour", (5, 6))]


def test_a_workbook_of_boris_is_read_and_no_sheet_is_passed_over(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(AGGREGATED.split("|"))
    book.active.append(["one", "", "player #1:kitchen.mp4", 0, 60, "A", "rinse the pan", "", "STATE", 12.5, 16.25])
    book.save(tmp_path / "val.xlsx")
    assert [(q.clip_uid, q.text, q.span_sec) for q in read_annotations(tmp_path / "val.xlsx")] == [RINSE]
    book.copy_worksheet(book.active)
    book.save(tmp_path / "val.xlsx")
    with pytest.raises(InputError, match="several sheets"):
        read_annotations(tmp_path / "val.xlsx")


FRAMES = {"ranges": [{"start": 301, "end": 390}], "timelinelabels": ["rinse the pan"]}
SECONDS = {"start": 12.5, "end": 16.25, "channel": 0, "labels": ["rinse the pan"]}


def studio(form, region, **data):
    if form == "json":
        results = [{"type": "choices", "value": {"choices": ["good"]}}, {"type": "relation"}, {"value": region}]
        skipped = {"was_cancelled": True, "result": results}
        return json.dumps([{"id": 1, "data": data, "annotations": [{"result": results}, skipped]}])
    task = {"annotation_id": 1, **data}
    if form == "min":
        return json.dumps([task | {"query": [region]}])
    rows = [[*task, "query"], [*task.values(), ""], [*task.values(), json.dumps([region])]]
    csv.writer(text := io.StringIO(), delimiter=form).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("form", ["json", "min", ",", "\t"])
def test_label_studio(read, form):
    assert read(studio(form, FRAMES, video="/data/upload/1/ab12cd34-kitchen.mp4", fps=24)) == [RINSE]
    for address in ("/data/local-files/?d=day%201/kitchen.mp4", "s3://lab/kitchen.mp4?signature=a.b"):
        assert read(studio(form, SECONDS, video_url=address)) == [RINSE]
    with pytest.raises(InputError, match="no frame rate"):
        read(studio(form, FRAMES, video="kitchen.mp4"))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["video,what,start,end", "a,b,1,2"], "line 1: has no column 'query', only video, what, start, end"),
        (["film,query,start,end", "a,b,1,2"], "has no column 'video'"),
        (["video,label,caption,start,end", "a,b,c,1,2"], "label and caption could each hold the question"),
        (["video,description", "a,a sunny day"], "has no column 'query'"),
        (["video,query", 'a,"[{""x"": 1}]"'], "line 2: the query is JSON"),
        (["kitchen.mp4|12.5|16.25|3.75|rinse"], "has no header row"),
        (["action||12500|16250|3750|rinse|kitchen.eaf"], "does not show its times' unit"),
        ([f"action||{CLOCKS}|rinse"], "does not say which video"),
        ([MEDIA.format("mp4", 500), f"action||{CLOCKS}|rinse"], "line 1: the video has an offset"),
        (["Begin Time - ss.msec|Duration - ss.msec|a|File", "1.0|2.0|b|c.eaf"], "lacks a Begin Time and an End Time"),
        (["Begin Time - msec|End Time - msec|a|File", "1|soon|b|c.eaf"], "line 2: the time 'soon'"),
        (['<?xml version="1.0"?>', "<ANNOTATION_DOCUMENT>"], "not valid XML, or is cut off"),
        ([TABULAR, f"{SEEN}|A|stir||START|1.000|k", f"{SEEN}|B|stir||STOP|2.000|k"], "line 3: the STOP of 'stir'"),
        ([TABULAR, f"{SEEN}|A|tap||POINT|1.000|k"], "only point events"),
        ([AGGREGATED, "one||NA|0|NA|A|stir||STATE|1.000|2.000|1|NA"], "live observation"),
        (
            [OLD, *(f"{i}.0|{i // 2}.mp4|9|25|A|stir|||{('START', 'STOP')[i % 2]}" for i in range(4))],
            "line 4: its observation plays several videos",
        ),
    ],
)
def test_what_cannot_be_known_is_refused(read, lines, message):
    with pytest.raises(InputError, match=message):
        read(*lines)


@pytest.mark.parametrize(
    "rows",
    [
        ["action||12.5|16.5|4|rinse", "action||20|24|4|7"],
        ["action|1|12.5|16.5|rinse", "action|1|20|24|7"],
        ["action||00:12.5|12.5|00:16.5|16.5|00:04.0|4|rinse", "action||00:20.0|20|00:24.0|24|00:04.0|4|7"],
        ["action|12,5|12500|16,5|16500|rinse", "action|20|20000|24|24000|7"],
    ],
)
def test_elan_after_a_spreadsheet_has_saved_it(read, rows):
    expected = [("kitchen", "rinse", (12.5, 16.5)), ("kitchen", "7", (20, 24))]
    assert read(*(f"{row}|kitchen.eaf" for row in rows)) == expected
    assert read(*(f"{row}|kitchen.eaf" for row in rows[::-1])) == expected[::-1]


@pytest.mark.parametrize(
    ("start", "end", "duration", "form", "times"),
    [
        ("Begintijd", "Eindtijd", "Duur", "uu:mm:ss.ms", "00:00:12.500|00:00:16.250|00:00:03.750"),
        ("Waktu Mulai", "Waktu Selesai", "Durasi", "hh:mm:ss:ff", "00:00:12.500|00:00:16.250|00:00:03.750"),
        ("Tempo inicial", "Tempo final", "Duração", "ss.mseg", "12.5|16.25|3.75"),
        ("Starttid", "Sluttid", "Tidslängd", "msek", "12500|16250|3750"),
        ("Время начала", "Время окончания", "Длительность", "миллисекунды", "12500|16250|3750"),
        ("開始時間", "終了時間", "間隔", "秒.ミリ秒", "12.5|16.25|3.75"),
        ("开始时间", "结束时间", "时长", "ss.msec", "12.5|16.25|3.75"),
        ("시작 시간", "종료 시간", "지속 시간", "msec", "12500|16250|3750"),
    ],
)
def test_elans_headings_in_its_languages(read, start, end, duration, form, times):
    row = f"{times}|rinse the pan|kitchen.eaf"
    assert read(f"{start} - {form}|{end} - {form}|{duration} - {form}|a|b", row) == [RINSE]
    with pytest.raises(InputError, match="lacks a Begin Time and an End Time"):
        read(f"{start} - {form}|{duration} - {form}|a|b", row.partition("|")[2])


@pytest.mark.parametrize(
    ("rows", "oiling"),
    [
        (["3.0|5.0|oil|", "5.0|7.0|oil|hold", "7.0|9.5|oil|"], [(3, 9.5)]),  # sliced
        (["3.0|9.5|oil|", "5.0|7.0|oil|hold"], [(3, 9.5)]),  # repeated
        (["3.0|4.0|oil [a1]| [a3]", "5.0|7.0|oil [a1]|hold [a4]", "7.0|9.5|oil [a2]|"], [(3, 7), (7, 9.5)]),
        (["1.0|2.0|oil|", "2.0|3.0|oil|", "5.0|7.0|oil|hold"], [(1, 2), (2, 3), (5, 7)]),  # nothing else cuts at 2
    ],
)
def test_an_annotation_that_elan_repeats_is_one_answer(read, rows, oiling):
    found = read("Begin Time - ss.msec|End Time - ss.msec|steps|tool|File", *(f"{row}|shed.eaf" for row in rows))
    assert sorted(found) == [("shed", "hold", (5, 7)), *(("shed", "oil", span) for span in oiling)]


def test_a_time_offset_of_boris_may_be_a_date(read):
    row = "one||player #1:kitchen.mp4|{}|60.000|A|rinse the pan||STATE|1748772012.600|1748772016.350|3.750|Not found"
    assert read(AGGREGATED, row.format("1748772000.100")) == [RINSE]
    with pytest.raises(InputError, match="line 2: its time is a date"):
        read(AGGREGATED, row.format("0.0"))


def test_label_studios_copy_of_a_box_is_no_region(read):
    task = dict(annotation_id=1, video="kitchen.mp4", fps=24, query=[FRAMES, dict(timelinelabels=["a"], sequence=[])])
    assert read(json.dumps([task])) == [RINSE]


@pytest.mark.parametrize("delimiter", ";\t")
def test_a_point_among_whole_numbers_may_mark_thousands(read, delimiter):
    rows = ["video|query|start|end", "k|knife|900|950", "k|fork|1.205|1.210"]
    with pytest.raises(InputError, match=r"line 3: start '1\.205' is ambiguous"):
        read(*rows, delimiter=delimiter)
    assert read(*rows, "k|cup|1|2.5", delimiter=delimiter)[1] == ("k", "fork", (1.205, 1.21))


@pytest.mark.parametrize("times", ["-1|-1", "-1.0|-1.0", "-1,0|-1,0"])
def test_a_step_with_both_times_minus_one_never_happens(read, times):
    done, skipped = read("video|query|start|end", "salad|wash|2|9", f"salad|dress|{times}", whole=True)
    assert (done.absent, skipped.absent, skipped.span_sec) == (False, True, None)
    with pytest.raises(InputError, match="before the clip"):
        read("video|query|start|end", "salad|wash|-1|9")
