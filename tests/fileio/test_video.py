import numpy as np
import pytest

from handtraj_plugin import InputError
from handtraj_plugin.fileio import video as video_module
from handtraj_plugin.fileio.video import frames_at, open_video

pytest_plugins = ["tests.media"]

# A frame's number is written in its eight stripes, in binary.
NUMBERED = [np.tile(np.unpackbits(np.uint8(i)).repeat(8)[:, None] * np.uint8(255), (32, 1, 3)) for i in range(150)]
FORMATS = [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.webm", "libvpx-vp9"), ("a.ts", "libx264")]


def number(image):
    return int(np.packbits(image[16, 4::8, 0] > 127)[0])


def sampled(path, step_sec=16 / 30, per_step=4):
    with open_video(path, 640) as video:
        times, images = zip(*video.sample(step_sec, per_step), strict=True)
    return np.array(times), [number(image) for image in images], video.decoded_sec


@pytest.mark.parametrize(("name", "codec"), [*FORMATS, ("-a: 100%d é.v2.MP4", "libx264")])
def test_samples_and_seeks_find_the_frame_on_screen(tmp_path, write_video, name, codec):
    path = write_video(tmp_path / name, NUMBERED, codec=codec)
    times, numbers, duration_sec = sampled(path)
    assert numbers == list(range(0, 150, 4))
    np.testing.assert_allclose(times, np.array(numbers) / 30, atol=1e-3)
    assert duration_sec == pytest.approx(5, abs=0.02)
    assert [number(image) for image in frames_at(path, [4.9, -1, 0.21, 99, 0.21], 640)] == [147, 0, 6, 149, 6]


def test_a_variable_rate_and_a_late_start_are_followed_by_time(tmp_path, write_video):
    kept = [*range(30), *range(30, 90, 10), *range(90, 150)]
    path = write_video(tmp_path / "a.mp4", [NUMBERED[i] for i in kept], [7 + i / 30 for i in kept])
    times, numbers, _ = sampled(path)
    assert numbers == [max(i for i in kept if i <= due) for due in range(0, 150, 4)]
    assert (np.diff(times) > 0).all()


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_frames_are_turned_upright(tmp_path, write_video, rotation):
    path = write_video(tmp_path / "a.mp4", [np.rot90(NUMBERED[3], -rotation // 90)], rotation=rotation)
    with open_video(path, 32) as video:
        [(_, image)] = video.sample(1)
    assert video.frame_size == (64, 32)
    np.testing.assert_allclose(image, NUMBERED[3][::2, ::2], atol=30)


def test_sound_that_outlasts_the_picture_is_not_a_cut(tmp_path, write_video):
    assert sampled(write_video(tmp_path / "a.mkv", NUMBERED[:30], sound_sec=3))[2] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [*((*one, None) for one in FORMATS[:3]), ("a.mp4", "libx264", {"movflags": "faststart"})],
)
def test_a_cut_off_file_says_so(tmp_path, write_video, name, codec, options):
    path = write_video(tmp_path / name, NUMBERED, codec=codec, container_options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=f"{name}: is cut off"):
        sampled(path)


@pytest.mark.parametrize(("name", "content"), [("a.mp4", ""), ("a.mp4", "hello"), ("a.txt", "some notes\n" * 500)])
def test_other_files_are_refused(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}: .*not a video"):
        sampled(tmp_path / name)


def test_a_video_past_the_limit_is_refused_before_decoding(tmp_path, write_video, monkeypatch):
    monkeypatch.setattr(video_module, "MAX_CLIP_STEPS", 5)
    with open_video(write_video(tmp_path / "a.mp4", NUMBERED), 64) as video, pytest.raises(InputError, match="limit"):
        next(video.sample(0.5))


@pytest.mark.parametrize("step_sec", [16 / 30, 0.1, 0.317])
def test_leaving_frames_undecoded_changes_no_sample(tmp_path, write_video, step_sec):
    texture = np.random.default_rng(0).integers(0, 256, (8, 60, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    times = np.cumsum([0, *np.random.default_rng(0).choice([1, 1, 1, 2, 5], 119)]) / 30
    path = write_video(tmp_path / "a.mp4", [texture[:, i : i + 64] for i in range(120)], times)
    with open_video(path, 64) as video:
        assert len(list(video._decode(step_sec))) < 120
    with open_video(path, 64) as video:
        times_sec, images = zip(*video.sample(step_sec), strict=True)
    np.testing.assert_array_equal(images, frames_at(path, np.arange(len(times_sec)) * step_sec, 64))
