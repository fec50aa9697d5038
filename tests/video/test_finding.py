from handtraj_plugin.video.finding import list_videos


def test_equal_names_and_linked_folders_are_listed_once(tmp_path):
    names = ["day/left/GH01.MP4", "day/right/GH01.MP4", "card/b.mov", "other/c.mp4", "day/.trash/d.mp4", "day/e.txt"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    links = {"day/card": "card", "card/back": "day", "day/again": "day/right", "day/up": ".", "day/self": "day/self"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    found = list_videos([tmp_path / "day", tmp_path / names[0]])
    assert found == [tmp_path / name for name in ("day/card/b.mov", *names[:2])]


def test_housekeeping_folders_are_skipped_unless_named(tmp_path):
    kept = ["A001.MXF", "GS01.360", "VID_1.insv", "day/GX01.MP4"]
    junk = ["#recycle/old.mp4", "day/@eaDir/GX01.MP4/FILM_H.mp4", "$Recycle.Bin/S-1/$R1.mp4", "GL01.LRV", "._GX01.MP4"]
    for name in kept + junk:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert list_videos([tmp_path]) == [tmp_path / name for name in kept]
    assert list_videos([tmp_path / "#recycle"]) == [tmp_path / junk[0]]


def test_an_unreadable_folder_is_named_once(tmp_path, monkeypatch, caplog):
    listed = type(tmp_path).iterdir

    def iterdir(folder):
        if folder.name == "locked":
            raise PermissionError(13, "Permission denied")
        return listed(folder)

    (tmp_path / "locked").mkdir()
    (tmp_path / "a.mp4").touch()
    monkeypatch.setattr(type(tmp_path), "iterdir", iterdir)
    assert list_videos([tmp_path]) == list_videos([tmp_path]) == [tmp_path / "a.mp4"]
    assert caplog.text.count("locked: left out") == 1
