import json
from dataclasses import replace

import pytest
from pympi.Elan import Eaf

from handtraj_plugin.errors import InputError
from handtraj_plugin.fileio.annotations import read_annotations, read_labels
from handtraj_plugin.fileio.annotations.segment_files import Media, write_segments
from handtraj_plugin.fileio.annotations.steps import read_steps
from handtraj_plugin.fileio.data_root import DataRoot
from handtraj_plugin.structures.segments import Segment, Segmentation, label_rows

FOUND = Segmentation(
    video="day 1.mp4",
    duration_sec=20.0,
    segments=(Segment("sauté <&>", 0.0, 1.25, 0.9), Segment("=stir", 1.25, 7.0, 0.5), Segment("sauté <&>", 9, 10, 0.4)),
    skipped={"pour": 0.75},
    confidence=0.6,
)
ROWS = [("day 1", *row[1:]) for row in FOUND.rows()[:3]]
DOCUMENT = """<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT AUTHOR="" DATE="2024-01-01T00:00:00+01:00" FORMAT="3.0" VERSION="3.0">
 <HEADER MEDIA_FILE="" TIME_UNITS="milliseconds">
  <MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/study/sound.wav" MIME_TYPE="audio/x-wav"/>
  <MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/study/my%20day.mp4" MIME_TYPE="video/mp4" TIME_ORIGIN="500"/>
 </HEADER>
 <TIME_ORDER>
  <TIME_SLOT TIME_SLOT_ID="ts1" TIME_VALUE="1000"/><TIME_SLOT TIME_SLOT_ID="ts2" TIME_VALUE="2500"/>
 </TIME_ORDER>
 <TIER LINGUISTIC_TYPE_REF="t" TIER_ID="events"><ANNOTATION>
  <ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" TIME_SLOT_REF1="ts1" TIME_SLOT_REF2="ts2">
   <ANNOTATION_VALUE></ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>
 <TIER LINGUISTIC_TYPE_REF="c" PARENT_REF="events" TIER_ID="codes"><ANNOTATION>
  <REF_ANNOTATION ANNOTATION_ID="a2" ANNOTATION_REF="a1">
   <ANNOTATION_VALUE>rinse</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION></TIER>
</ANNOTATION_DOCUMENT>
"""


def test_the_csv_is_a_label_file_with_confidences(tmp_path):
    write_segments(path := tmp_path / "found.csv", [FOUND], {})
    assert read_labels(path) == FOUND.rows()
    assert path.read_text(encoding="utf-8-sig").splitlines()[::2] == [
        "video,query,start,end,confidence",
        "day 1.mp4,'=stir,1.25,7.0,0.50",
        "day 1.mp4,pour,none,,0.75",
    ]


def test_corrections_are_never_overwritten(tmp_path):
    for text in "first", "second":
        (path := tmp_path / "found.csv").write_text(text)
        write_segments(path, [FOUND], {})
    write_segments(path, [FOUND], {})
    assert [file.read_text() for file in sorted(tmp_path.glob("*~"))] == ["first", "second"]


def test_an_elan_document_links_its_video_and_offers_every_step(tmp_path):
    media = {FOUND.video: Media(tmp_path / "videos/day 1.mp4", 25)}
    path = write_segments(tmp_path / "out/found.eaf", [FOUND], media)
    assert label_rows(read_annotations(path)) == ROWS
    document = Eaf(path)
    assert document.media_descriptors[0]["RELATIVE_MEDIA_URL"] == "../videos/day 1.mp4"
    assert [values[0][0] for values, _ in document.get_cv_entries("steps").values()] == ["sauté <&>", "=stir", "pour"]


def test_a_folder_of_documents_is_a_split(tmp_path):
    folder = write_segments(tmp_path / "annotations/train.eaf", [FOUND, replace(FOUND, video="sub/b.v2")], {})
    assert DataRoot(tmp_path).annotations("train") == folder
    assert label_rows(read_annotations(folder)) == ROWS + [("b.v2", *row[1:]) for row in ROWS]


def test_a_document_gives_times_in_its_video(tmp_path):
    (path := tmp_path / "train.eaf").write_text(DOCUMENT)
    assert label_rows(read_annotations(path)) == [("my day", "rinse", (1.5, 3.0))]


def test_parts_without_times_share_those_of_the_whole(tmp_path):
    part = """<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{0}{1}" TIME_SLOT_REF1="ts{0}" TIME_SLOT_REF2="ts{1}">
        <ANNOTATION_VALUE>part</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"""
    tier = f'<TIER TIER_ID="parts" PARENT_REF="events">{part.format(3, 2)}{part.format(1, 3)}</TIER>'
    text = DOCUMENT.replace("</TIME_ORDER>", f'<TIME_SLOT TIME_SLOT_ID="ts3"/></TIME_ORDER>{tier}')
    (path := tmp_path / "train.eaf").write_text(text)
    assert [query.span_sec for query in read_annotations(path)] == [(2.25, 3), (1.5, 2.25), (1.5, 3)]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<ANNOTATION_DOCUMENT ", '<!DOCTYPE a [<!ENTITY b "c">]><ANNOTATION_DOCUMENT ', "DOCTYPE"),
        ("</ANNOTATION_DOCUMENT>", "", "cut off"),
        (' TIME_VALUE="2500"', "", "annotation a2: 'rinse' has no times"),
        ('ANNOTATION_REF="a1"', 'ANNOTATION_REF="a2"', "has no times"),
        (' TIER_ID="codes"', "", "TIER_ID"),
        ("my%20day.mp4", "other.wav", "which video"),
    ],
)
def test_a_bad_document_is_refused(tmp_path, old, new, cause):
    (path := tmp_path / "train.eaf").write_text(DOCUMENT.replace(old, new))
    with pytest.raises(InputError, match=f"train.eaf: .*{cause}"):
        read_annotations(path)


def test_a_boris_project_has_a_state_for_each_step(tmp_path):
    media = {FOUND.video: Media(video := tmp_path / "day 1.mp4", 25)}
    project = json.loads(write_segments(tmp_path / "found.boris", [FOUND], media).read_text(encoding="ascii"))
    assert [one["code"] for one in project["behaviors_conf"].values()] == ["sauté <&>", "=stir", "pour"]
    observation = project["observations"][FOUND.video]
    assert [event[0] for event in observation["events"] if event[2] == "sauté <&>"] == [0, 1.25, 9, 10]
    assert observation["file"]["1"] == [str(video)] and observation["media_info"]["fps"] == {str(video): 25}
    with pytest.raises(InputError, match="reword the step"):
        write_segments(tmp_path / "found.boris", [replace(FOUND, skipped={"a|b": 1})], {})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("steps.txt", "\ufeffwash, then dry\r\n\r\n  stir \r\nStir.\r\n"),
        ("steps.txt", "Steps:\n1. wash, then dry\n2)\tstir"),
        ("steps.csv", 'step,\n"wash, then dry",\nstir,\n'),
        ("steps.csv", "Our protocol\n\nNo.;Step;Notes\n1;wash, then dry;twice\n2;stir;\n"),
        ("steps.csv", '"wash,\nthen dry"\nstir\n'),
        ("labels.txt", "video;label;start;end\na;wash, then dry;1;2\na;stir;2;3\nb;stir;none;\n"),
    ],
)
def test_steps_as_people_write_them(tmp_path, name, text):
    (path := tmp_path / name).write_bytes(text.encode())
    steps, labels = read_steps(path)
    assert steps == ["wash, then dry", "stir"] and len(labels) == 3 * name.startswith("labels")


@pytest.mark.parametrize(
    "text", ["", "\n \n", "video,what,start,end\na,stir,1,2\n", "clip;what\na;stir\n", "step,what\n1,stir\n"]
)
def test_a_table_that_is_not_understood_is_no_list_of_steps(tmp_path, text):
    (path := tmp_path / "steps.csv").write_text(text)
    with pytest.raises(InputError, match=r"steps\.csv: "):
        read_steps(path)
