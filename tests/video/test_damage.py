"""Of a damaged video, all that can be decoded is read at its right time, and the damage is named."""

import json

import av
import numpy as np
import pytest

from handtraj_plugin import InputError
from handtraj_plugin.video.reader import frames_at, open_video

pytest_plugins = ["tests.media"]

FRAMES = [np.full((32, 48, 3), number, np.uint8) for number in range(150)]
INDEX_FIRST, FRAGMENTED = {"movflags": "faststart"}, {"movflags": "frag_keyframe+empty_moov"}
FORMATS = [("a.mp4", "libx264", INDEX_FIRST), ("a.mkv", "libx264", None), ("a.webm", "libvpx-vp9", None)]


def read(path, threads=0):
    with open_video(path, 64) as video:
        video._stream.codec_context.thread_count = threads
        return np.array([image.mean() for _, image in video.sample(1 / 30)]), video.damage


def frame_byte(path, number):
    with av.open(str(path)) as container:
        return [packet.pos for packet in container.demux()][number] + 4 * (path.suffix != ".mp4")


@pytest.mark.parametrize("threads", [1, 8])
@pytest.mark.parametrize(("name", "codec", "options"), FORMATS)
def test_frames_after_a_bad_one_keep_their_times(tmp_path, write_video, name, codec, options, threads):
    path = write_video(tmp_path / name, FRAMES, codec=codec, container_options=options)
    assert read(path, threads)[1] == []
    content = bytearray(path.read_bytes())
    for byte in [frame_byte(path, number) for number in (65, 147)]:
        content[byte : byte + 8] = b"\xff" * 8
    path.write_bytes(content)
    numbers, damage = read(path, threads)
    sound = [*range(60), *range(90, 140)]
    np.testing.assert_allclose(numbers[sound], sound, atol=2)
    assert [float(one.split()[2]) for one in damage] == pytest.approx([65 / 30, 147 / 30], abs=0.2)
    np.testing.assert_allclose([image.mean() for image in frames_at(path, [1, 2.3, 4], 64)[::2]], [30, 120], atol=2)


@pytest.mark.parametrize(("name", "codec", "options"), FORMATS)
def test_a_cut_off_file_is_read_as_far_as_it_goes(tmp_path, write_video, name, codec, options):
    path = write_video(tmp_path / name, FRAMES, codec=codec, container_options=options)
    path.write_bytes(path.read_bytes()[: frame_byte(path, 100) + 1])
    numbers, damage = read(path, 1)
    np.testing.assert_allclose(numbers[:96], range(96), atol=2)
    assert len(numbers) <= 102 and damage[-1].startswith("cut off at 3.") and damage[-1].endswith("of 5.0 s")


@pytest.mark.parametrize(("name", "options"), [("a.mp4", FRAGMENTED), ("a.ts", None)])
def test_a_recording_that_ends_in_zeros_is_no_short_video(tmp_path, write_video, name, options):
    path = write_video(tmp_path / name, FRAMES, container_options=options)
    content = path.read_bytes()
    assert read(path)[1] == []
    end = content.rindex(b"moof") - 4 if options else frame_byte(path, 135) - 4
    path.write_bytes(content[:end] + bytes(5000))
    numbers, [damage] = read(path)
    assert 130 < len(numbers) < 150 and damage.endswith("after which it holds only zeros")


def test_padding_after_a_whole_mp4_is_no_damage(tmp_path, write_video):
    path = write_video(tmp_path / "a.mp4", FRAMES[:9])
    path.write_bytes(path.read_bytes() + (5008).to_bytes(4, "big") + b"free" + bytes(5000))
    assert read(path)[1] == []


def test_an_mp4_that_has_lost_its_index_is_refused(tmp_path, write_video):
    path = write_video(tmp_path / "a.mp4", FRAMES)
    path.write_bytes(path.read_bytes()[: frame_byte(path, 100)])
    with pytest.raises(InputError, match=r"a\.mp4: is cut off"):
        read(path)


def test_every_command_names_the_damage_each_time(handtraj, tmp_path, colour_video, colours, in_process, monkeypatch):
    monkeypatch.setenv("HANDTRAJ_CACHE", str(tmp_path / "cache"))
    path = colour_video(tmp_path / "day/a.mp4", "rgb")
    content, byte = path.read_bytes(), frame_byte(path, 20)
    path.write_bytes(content[:byte] + b"\xff" * 8 + content[byte + 8 :])
    extract = ["extract", "video", path, "--data-root", tmp_path / "root"]
    for command in [["index", path], ["ask", path, "blue"], extract] * 2:
        status, out, err = handtraj(*command, *colours)
        assert status == 0 and (out + err).count("is damaged near 0.") == 1, command
    [answer] = json.loads(handtraj("ask", path, "blue", "--json", *colours)[1])
    assert answer["spans"][0][:2] == pytest.approx([4, 6], abs=0.6)
    (tmp_path / "root/labels.csv").write_text("video,query,start,end\na,blue,4,6\n")
    assert "a.npz: its video is damaged near" in handtraj("check", "small/match", "--data-root", tmp_path / "root")[1]
    path.write_bytes(content)
    assert "damaged near" not in handtraj(*extract, *colours)[1]


def test_a_bare_stream_in_a_folder_is_named_until_it_is_in_a_container(handtraj, tmp_path, colour_video, colours):
    colour_video(tmp_path / "day/a.mp4", "r")
    colour_video(tmp_path / "day/pi camera.h264", "g")
    status, _, err = handtraj("index", tmp_path / "day", *colours)
    assert status == 1 and "-i 'pi camera.h264' -c copy 'pi camera.mp4'" in err
    colour_video(tmp_path / "day/pi camera.mp4", "g")
    assert handtraj("index", tmp_path / "day", *colours)[0] == 0
