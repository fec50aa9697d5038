from fractions import Fraction

import av
import numpy as np
import pytest

from handtraj_plugin import InputError
from handtraj_plugin.video import reader as video_module
from handtraj_plugin.video.cut import cut_video
from handtraj_plugin.video.reader import frames_at, open_video, recorded_at

pytest_plugins = ["tests.media"]

# A frame's number is written in its eight stripes, in binary.
NUMBERED = [np.tile(np.unpackbits(np.uint8(i)).repeat(8)[:, None] * np.uint8(255), (32, 1, 3)) for i in range(150)]
FORMATS = [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.webm", "libvpx-vp9"), ("a.ts", "libx264")]


def number(image):
    return int(np.packbits(image[16, 4::8, 0] > 127)[0])


def sampled(path, step_sec=16 / 30, per_step=4):
    with open_video(path, 640) as video:
        times, images = zip(*video.sample(step_sec, per_step), strict=True)
    assert not video.damage
    return np.array(times), [number(image) for image in images], video.decoded_sec


@pytest.mark.parametrize(("name", "codec"), [*FORMATS, ("-a: 100%d é.v2.MP4", "libx264")])
def test_samples_and_seeks_find_the_frame_on_screen(tmp_path, write_video, name, codec):
    path = write_video(tmp_path / name, NUMBERED, codec=codec)
    times, numbers, duration_sec = sampled(path)
    assert numbers == list(range(0, 150, 4))
    np.testing.assert_allclose(times, np.array(numbers) / 30, atol=1e-3)
    assert duration_sec == pytest.approx(5, abs=0.02)
    assert [number(image) for image in frames_at(path, [4.9, -1, 0.21, 99, 0.21], 640)] == [147, 0, 6, 149, 6]


@pytest.mark.parametrize(("name", "codec"), FORMATS)
def test_a_pass_resumed_at_any_step_gives_the_rest_of_a_whole_one(tmp_path, write_video, name, codec):
    kept = [*range(30), *range(30, 90, 10), *range(90, 150)]
    path = write_video(tmp_path / name, [NUMBERED[i] for i in kept], [1 + i / 30 for i in kept], codec=codec)
    times, numbers, duration_sec = sampled(path, 0.4, 3)
    for step in (1, 3, 4, 7, 12, 13, 40):
        with open_video(path, 640) as video:
            rest = [(time_sec, number(image)) for time_sec, image in video.sample(0.4, 3, step)]
        assert rest == list(zip(times, numbers, strict=True))[3 * step :]
        assert (video.decoded_sec, video.frame_size) == (duration_sec, (64, 32))


@pytest.mark.parametrize(("size", "per_step"), [(1, 1), (16, 16), (5, 2), (2, 8), (64, 16)])
@pytest.mark.parametrize("start_step", [0, 3])
def test_a_window_is_centred_on_each_step(tmp_path, write_video, size, per_step, start_step):
    with open_video(write_video(tmp_path / "a.mp4", NUMBERED[:97]), 64) as video:
        windows = [list(map(number, images)) for images in video.windows(16 / 30, size, per_step, start_step)]
    wanted = 16 * np.arange(start_step, 7)[:, None] + (np.arange(size) - size // 2) * 16 // per_step
    assert windows == wanted.clip(0, 96).tolist()


@pytest.mark.parametrize(
    ("name", "tags", "wanted"),
    [
        ("a.mp4", {}, None),
        ("a.mp4", {"creation_time": "1970-01-01T00:00:05Z"}, None),
        ("a.mp4", {"creation_time": "2024-05-06T07:08:09Z"}, "2024-05-06T07:08:09+00:00"),
        ("a.mkv", {"creation_time": "2024-05-06T07:08:09Z"}, "2024-05-06T07:08:09+00:00"),
        (
            "a.mov",
            {"creation_time": "2025-01-01T00:00:00Z", "com.apple.quicktime.creationdate": "2024-05-06T07:08:09+0200"},
            "2024-05-06T07:08:09+02:00",
        ),
    ],
)
def test_the_recording_time_is_read(tmp_path, write_video, name, tags, wanted):
    options = {"movflags": "use_metadata_tags"} if name == "a.mov" else None
    time = recorded_at(write_video(tmp_path / name, NUMBERED[:2], tags=tags, container_options=options))
    assert (time and time.isoformat()) == wanted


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


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),
        ((0, 1, 1, 0), lambda image: image.swapaxes(0, 1)),
        ((0, -1, -1, 0), lambda image: image.swapaxes(0, 1)[::-1, ::-1]),
    ],
)
def test_mirrors_are_shown_as_a_player_does(tmp_path, write_video, set_matrix, matrix, shown):
    image = np.zeros((32, 64, 3), np.uint8)
    image[:8, :24] = 255
    path = write_video(tmp_path / "a.mp4", [image])
    [plain] = frames_at(path, [0], 64)
    np.testing.assert_array_equal(frames_at(set_matrix(path, *matrix), [0], 64)[0], shown(plain))


def test_a_turn_by_any_angle_is_followed(tmp_path, write_video):
    image = np.zeros((64, 64, 3), np.uint8)
    image[28:36, 48:60] = 255
    [shown] = frames_at(write_video(tmp_path / "a.mp4", [image], rotation=45), [0], 64)
    np.testing.assert_allclose(np.argwhere(shown[..., 0] > 127).mean(0), [16, 47], atol=1)


PATCHES = np.array([[0.1] * 3, [0.5] * 3, [0.8] * 3, [0.8, 0.3, 0.2], [0.25, 0.7, 0.3], [0.3, 0.35, 0.8]])


def write_patches(path, signal, luma, **tags):
    """10-bit stripes of the colours ``signal``, coded with the weights ``luma`` of red, green and blue."""
    y = signal @ luma
    planes = [64 + 876 * y, *(512 + 448 * (signal[:, c] - y) / (1 - luma[c]) for c in (2, 0))]
    frame = av.VideoFrame(16 * len(signal), 16, "yuv444p10le")
    for plane, values in zip(frame.planes, planes, strict=True):
        rows = np.resize(values.round().repeat(16), plane.line_size // 2)
        plane.update(np.tile(rows, (16, 1)).astype("<u2").tobytes())
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 30, width=frame.width, height=16, pix_fmt="yuv444p10le", **tags)
        container.mux([*stream.encode(frame), *stream.encode()])
    return frames_at(path, [0], 640)[0][8, 8::16] / 255


def test_the_colour_matrix_is_followed(tmp_path):
    shown = write_patches(tmp_path / "a.mkv", PATCHES, np.array([0.2126, 0.7152, 0.0722]), colorspace=1)
    np.testing.assert_allclose(shown, PATCHES, atol=0.015)


@pytest.mark.parametrize("transfer", ["pq", "hlg"])
def test_hdr_looks_like_the_same_scene_in_sdr(tmp_path, transfer):
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    luma = np.array([0.2627, 0.6780, 0.0593])
    nits = np.vstack([203 * PATCHES**2.4 @ to_bt2020.T, [[203] * 3, [400] * 3, [1000] * 3]])
    if transfer == "pq":
        power = (nits / 10_000) ** (2610 / 16384)
        signal = ((107 / 128 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    else:
        scene = nits / 1000 * (nits @ luma / 1000)[:, None] ** (-1 / 6)
        signal = np.where(scene < 1 / 12, (3 * scene) ** 0.5, 0.178833 * np.log(abs(12 * scene - 0.284669)) + 0.559911)
    tags = dict(colorspace=9, color_primaries=9, color_trc={"pq": 16, "hlg": 18}[transfer])
    shown = write_patches(tmp_path / "a.mkv", signal, luma, **tags)
    np.testing.assert_allclose(shown[:-3], PATCHES, atol=0.02)
    assert 0.93 < shown[-3, 1] < shown[-2, 1] < shown[-1, 1]  # highlights keep their order


def test_another_track_that_falls_short_of_its_header_is_not_a_cut(tmp_path, write_video):
    path = write_video(tmp_path / "a.mp4", NUMBERED[:30], sound_sec=5, container_options={"movflags": "faststart"})
    with av.open(str(path)) as container:
        byte = next(packet.pos for packet in container.demux(audio=0) if packet.pts * packet.time_base > 3)
    path.write_bytes(path.read_bytes()[:byte])
    assert sampled(path, 1 / 30, 1)[1] == list(range(30))


def test_the_gopro_trim_gives_all_its_frames(shared):
    with open_video(shared / "faults/gopro_trim_with_telemetry/trim.mp4", 64) as video:
        assert len(list(video.sample(1001 / 30000))) == 90


@pytest.mark.parametrize("starts", [(1, 1), (1, 500), (500, 1), (95_442, 95_444.5)], ids=str)
def test_mpeg_ts_runs_on_where_its_clock_jumps_or_wraps(tmp_path, write_video, starts):
    parts = [
        write_video(tmp_path / "part.ts", frames, start + np.arange(75) / 30).read_bytes()
        for frames, start in zip((NUMBERED[:75], NUMBERED[75:]), starts, strict=True)
    ]
    (path := tmp_path / "a.ts").write_bytes(b"".join(parts))
    _, numbers, duration_sec = sampled(path)
    assert numbers == list(range(0, 150, 4)) and duration_sec == pytest.approx(5, abs=0.02)
    assert [number(image) for image in frames_at(path, [0.21, 4.9], 640)] == [6, 147]
    assert number(frames_at(path, [2.6], 640)[0]) == 78


@pytest.mark.parametrize("start_sec", [7, 100_000])
def test_matroska_that_starts_late_starts_at_zero(tmp_path, write_video, start_sec):
    path = write_video(tmp_path / "a.mkv", NUMBERED, start_sec + np.arange(150) / 30)
    assert sampled(path)[1] == list(range(0, 150, 4)) and number(frames_at(path, [4], 640)[0]) == 120
    with open_video(path, 64) as video:
        assert video.declared_sec == pytest.approx(5, abs=0.05)


def test_a_picture_that_starts_after_the_sound_keeps_its_place(tmp_path, write_video):
    path = write_video(tmp_path / "a.mp4", NUMBERED[:90], 2 + np.arange(90) / 30, sound_sec=5)
    assert sampled(path, 1, 1)[1] == [0, 0, 0, 30, 60]


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "mpeg4")])
def test_a_cut_is_upright_h264_whose_picture_and_sound_start_on_time(tmp_path, write_video, name, codec):
    frames = [np.rot90(image, -1) for image in NUMBERED]
    source = write_video(tmp_path / name, frames, codec=codec, rotation=90, sound_sec=5)
    out = cut_video(source, 1.7, 3.2, tmp_path / "cuts/b.mp4")
    assert sampled(out, 1 / 30, 1)[1] == list(range(51, 96))
    assert (content := out.read_bytes()).index(b"moov") < content.index(b"mdat")
    with av.open(str(out)) as container:
        picture, sound = container.streams
        assert (picture.codec_context.name, picture.format.name, picture.width) == ("h264", "yuv420p", 64)
        loud = np.flatnonzero(np.hstack([frame.to_ndarray()[0] for frame in container.decode(sound)]) > 0.1)
    np.testing.assert_allclose(loud[[0, -1]] / 48_000, [0.3, 0.8], atol=0.03)


def test_a_cut_keeps_colours_ends_with_the_video_and_never_replaces_it(tmp_path, write_video):
    source = write_video(tmp_path / "a.mp4", [np.full((34, 50, 3), [30, 190, 60], np.uint8)] * 30)
    out = cut_video(source, 0.5, 99, tmp_path / "b.mp4", max_side=25)
    with av.open(str(out)) as container:
        assert container.streams.video[0].duration * container.streams.video[0].time_base == Fraction(1, 2)
    np.testing.assert_allclose(frames_at(out, [0], 64)[0][8, 8], [30, 190, 60], atol=6)
    for start_sec, name, cause in ((2, "c.mp4", "ends before 2 s"), (0, "a.mp4", "also an input")):
        with pytest.raises(InputError, match=cause):
            cut_video(source, start_sec, 3, tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mp4", "b.mp4"]
