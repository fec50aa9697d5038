"""Files whose stored frames are not what a player shows."""

import struct

import av
import numpy as np
import pytest

from handtraj_plugin import InputError
from handtraj_plugin.video.reader import frames_at, open_video

pytest_plugins = ["tests.media"]


def sampled(path):
    with open_video(path, 640) as video:
        images = [image for _, image in video.sample(0.5)]
    assert not video.damage
    return images


def write(path, images, codec="libx264", *, pictures=1, container=None, **options):
    with av.open(str(path), "w", container) as file:
        height, width = images[0].shape[:2]
        for stream in [file.add_stream(codec, 25, options, width=width, height=height) for _ in range(pictures)]:
            file.mux([packet for image in images for packet in stream.encode(av.VideoFrame.from_ndarray(image))])
            file.mux(stream.encode())
    return path


def test_a_clean_aperture_is_cropped_before_the_turn(tmp_path, write_video):
    image = np.zeros((48, 64, 3), np.uint8)
    image[8:24, 24:56] = 255
    path = write_video(tmp_path / "a.mov", [image], rotation=90)
    content = bytearray(path.read_bytes())
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = content.rindex(name) - 4
        struct.pack_into(">I", content, at, struct.unpack_from(">I", content, at)[0] + 40)
    at = content.rindex(b"avcC") - 4
    content[at:at] = struct.pack(">I4s8i", 40, b"clap", 64, 2, 16, 1, 8, 1, -8, 1)
    path.write_bytes(content)
    [shown] = sampled(path)
    assert shown.shape == (32, 16, 3) and shown.min() > 220


def test_matroskas_crop_is_followed(tmp_path):
    image = np.zeros((48, 64, 3), np.uint8)
    image[:, 16:] = 255
    path = write(tmp_path / "a.mkv", [image], color_range="tv")
    content = path.read_bytes()
    at = content.index(b"\x55\xb0")  # the colour element, which makes way for a crop and padding
    size = 3 + content[at + 2] - 0x80
    path.write_bytes(
        content[:at] + b"\x54\xcc" + bytes([0x80 + size - 3]) + (16).to_bytes(size - 3, "big") + content[at + size :]
    )
    [shown] = sampled(path)
    assert shown.shape == (48, 48, 3) and shown.min() > 220


def test_interlaced_frames_have_no_comb_and_are_the_same_after_a_seek(tmp_path):
    images = [np.zeros((64, 160, 3), np.uint8) for _ in range(25)]
    for index, image in enumerate(images):
        image[0::2, 4 * index : 4 * index + 16] = image[1::2, 4 * index + 8 : 4 * index + 24] = 255
    path = write(tmp_path / "a.MTS", images, flags="+ildct+ilme", crf="10")
    shown = sampled(path)
    assert shown[1].shape == (64, 160, 3) and np.abs(np.diff(shown[1].astype(int), axis=0)).max() < 40
    np.testing.assert_allclose(shown[1], images[12][0::2].repeat(2, 0), atol=40)
    np.testing.assert_array_equal(frames_at(path, [0.5], 640)[0], shown[1])


def test_two_lenses_must_be_stitched_and_any_other_choice_of_picture_is_told(tmp_path, caplog):
    images = [np.zeros((32, 32, 3), np.uint8)]
    for name in ("a.insv", "a.360"):
        with pytest.raises(InputError, match=f"{name}: .*2 lenses, and must be stitched first"):
            sampled(write(tmp_path / name, images, pictures=2, container="mp4"))
    assert len(sampled(write(tmp_path / "b.insv", images, container="mp4"))) == 1 and not caplog.text
    assert len(sampled(write(tmp_path / "a.mp4", images, pictures=2))) == 1
    assert "a.mp4: only picture 1 of its 2 is used" in caplog.text
    (tmp_path / "a.R3D").write_bytes(b"RED2")
    with pytest.raises(InputError, match="camera's own format"):
        sampled(tmp_path / "a.R3D")


@pytest.mark.parametrize(
    ("name", "codec"), [("a.wmv", "wmv2"), ("a.avi", "mpeg4"), ("a.flv", "flv"), ("a.MXF", "mpeg2video")]
)
def test_a_file_cut_between_two_frames_says_so(tmp_path, name, codec):
    path = write(tmp_path / name, list(np.random.default_rng(0).integers(0, 256, (50, 48, 64, 3), np.uint8)), codec)
    assert len(sampled(path)) == 4
    with av.open(str(path)) as container:
        byte = [packet.pos for packet in container.demux()][25]
    path.write_bytes(path.read_bytes()[:byte])
    with open_video(path, 64) as video:
        assert len(list(video.sample(0.5))) in (2, 3) and any(one.startswith("cut off") for one in video.damage)
