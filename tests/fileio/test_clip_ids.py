import pytest

from handtraj_plugin import InputError
from handtraj_plugin.fileio.clip_ids import clip_ids, path_parts, write_namesakes

ONE, TWO = (f"card{number}/PRIVATE/AVCHD/BDMV/STREAM/00000.MTS" for number in (1, 2))


@pytest.mark.parametrize(
    ("videos", "wanted"),
    [
        (["a.mp4", "day/a.MOV", "a", r"C:\me\day\a.mp4", "../day/a.mp4", "b.v2.insv"], [*"aaaaa", "b.v2"]),
        ([ONE, TWO], ["card1-00000", "card2-00000"]),
        ([f"/mnt/{ONE}", TWO.replace("/", "\\"), ONE], ["card1-00000", "card2-00000", "card1-00000"]),
        (["mon/l/a.mp4", "mon/r/a.mp4", "tue/l/a.mp4"], ["mon-l-a", "r-a", "tue-l-a"]),
    ],
)
def test_ids_without_a_table(tmp_path, videos, wanted):
    assert list(map(clip_ids(videos, tmp_path / "labels.csv").get, videos)) == wanted


@pytest.mark.parametrize("labels", ["labels.csv", "annotations/val.csv"])
def test_the_roots_table_tells_which_card_a_lone_label_means(tmp_path, labels):
    write_namesakes(tmp_path, {"card1-00000": path_parts(ONE), "card2-00000": path_parts(TWO)})
    for video in (TWO, f"D:/shoot/{TWO}", "card2/00000.MTS", "Card2/00000", "card2-00000"):
        assert clip_ids([video], tmp_path / labels) == {video: "card2-00000"}
    for video in ("00000.MTS", "STREAM/00000.MTS", "card3/00000.MTS"):
        with pytest.raises(InputError, match=f"which of several videos.*write {ONE} or {TWO}"):
            clip_ids([video], tmp_path / labels)
    with pytest.raises(InputError, match="would both be the clip 'card1-00000'"):
        clip_ids([f"mon/{ONE}", f"tue/{ONE}"], tmp_path / labels)


def test_the_first_video_of_a_name_keeps_its_labels(tmp_path):
    write_namesakes(tmp_path, {"00000": path_parts(ONE), "card2-00000": path_parts(TWO)})
    assert list(clip_ids(["00000.MTS", ONE, TWO], tmp_path / "a.csv").values()) == ["00000", "00000", "card2-00000"]


@pytest.mark.parametrize("content", ["", "[]", '{"clips": {"../a": "a.mp4"}}', '{"clips": {}, "format_version": 2}'])
def test_a_damaged_table_is_named(tmp_path, content):
    (tmp_path / "clip_ids.json").write_text(content)
    with pytest.raises(InputError, match=r"clip_ids\.json: "):
        clip_ids(["a.mp4"], tmp_path / "labels.csv")
