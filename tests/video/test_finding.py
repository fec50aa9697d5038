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
