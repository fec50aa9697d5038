import json
import time

import numpy as np
import pytest

from handtraj_plugin.video.recording_order import recording_time, starts_sec

pytest_plugins = ["tests.media"]

GOPRO = {"creation_time": "2025-06-01T10:00:00.000000Z", "handler_name": "\x0bGoPro AVC  "}


def iphone(stamp):
    return {"com.apple.quicktime.creationdate": stamp, "creation_time": "2026-01-01T00:00:00Z"}


def order(tags):
    starts = starts_sec({name: recording_time(one) for name, one in tags.items()}, dict.fromkeys(tags, 60))
    return sorted(starts, key=starts.get)


@pytest.mark.parametrize("zone", ["+0200", "-0700", "+0000"])
def test_a_gopros_time_of_day_is_in_the_zone_of_the_nearest_phone(zone):
    tags = {"z": iphone(f"2025-06-01T09:30:00{zone}"), "go": GOPRO, "a": iphone(f"2025-06-01T10:30:00{zone}")}
    assert order(tags | {"abroad": iphone("2025-05-01T10:00:00+0900")}) == ["abroad", "z", "go", "a"]


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="sets the computer's zone")
@pytest.mark.parametrize(("firmware", "first"), [("HD9.01.01.72.00", "go"), ("H23.01.02.20.00", "android")])
def test_without_a_stated_zone_it_is_in_the_computers_unless_it_writes_utc(monkeypatch, firmware, first):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EET-2")
        time.tzset()
        found = order({"go": GOPRO | {"firmware": firmware}, "android": {"creation_time": "2025-06-01T08:30:00Z"}})
    time.tzset()
    assert found[0] == first


@pytest.mark.parametrize("tags", [{}, GOPRO])
@pytest.mark.parametrize(
    "names",
    [
        ["GH010007.MP4", "GH020007.MP4", "GH010008.MP4", "GX010009.MP4", "GH010010.MP4"],
        ["a/GOPR0007.MP4", "a/GP010007.MP4", "a/GOPR0008.MP4", "b/GOPR0001.MP4"],
        ["clip2.mp4", "Clip10.mp4"],
    ],
)
def test_chapters_follow_each_other(names, tags):
    assert order(dict.fromkeys(sorted(names, reverse=True), tags)) == names


def test_the_first_time_is_on_the_gopro_that_filmed_before_the_phone(handtraj, tmp_path, write_video, colours):
    frames = [np.full((32, 48, 3), colour, np.uint8) for colour in ([0, 220, 0], [220, 0, 0]) for _ in range(60)]
    gopro = write_video(tmp_path / "day/GH010007.MP4", frames, tags={"creation_time": GOPRO["creation_time"]})
    gopro.write_bytes(gopro.read_bytes().replace(b"VideoHandler", b"GoPro AVC   "))
    options = dict(tags=iphone("2025-06-01T10:30:00+0200"), container_options={"movflags": "use_metadata_tags"})
    write_video(tmp_path / "day/IMG_0001.MOV", frames, **options)
    questions = [f"When did I {word} see red?" for word in ("first", "last")]
    answers = json.loads(handtraj("ask", tmp_path / "day", *questions, "--json", *colours)[1])
    assert [answer["videos"][0][-3:] for answer in answers] == ["MP4", "MOV"]
