"""Fixtures for the tests of extraction and asking: generated videos, and encoders small enough to make on the spot."""

import os
import string
import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

COLOUR_ENCODER = '''
import numpy as np
from handtraj_plugin.extractors.encoders import FrozenEncoder

class ColourEncoder(FrozenEncoder):
    """A frame is its mean colour, and a word the colour that it names."""

    def encode_frames(self, frames):
        return np.stack([frame.mean((0, 1), dtype=np.float32) / 255 for frame in frames])

    def encode_tokens(self, texts):
        return [np.float32([[word == c for c in ("red", "green", "blue")] for word in t.split()]) for t in texts]

    def embed_texts(self, texts):
        return np.stack([tokens.sum(0) for tokens in self.encode_tokens(texts)])
'''


def _write_video(
    path, frames, times=None, *, codec="libx264", rotation=0, sound_sec=0, container_options=None, tags=()
):
    """Frames at 30 a second unless ``times`` are given, with a key frame every half second.

    The sound is silent, but for a tone from 2 to 2.5 s.
    """
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    options = {"crf": "10", "g": "15", "cpu-used": "8", "deadline": "realtime", "preset": "veryfast"}
    with av.open(str(path), "w", options=container_options) as container:
        container.metadata.update(tags)
        stream = container.add_stream(codec, rate=30, options=options)
        stream.height, stream.width = frames[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        sound = container.add_stream("aac", rate=8000, layout="mono") if sound_sec else None
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image))
            frame.pts, frame.time_base = index if times is None else round(times[index] * 30), Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            samples = np.sin(np.arange(8000 * sound_sec, dtype=np.float32) / 3)[None] / 2
            samples[:, :16000] = samples[:, 20000:] = 0
            tone = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
            tone.sample_rate, tone.pts = 8000, 0
            container.mux([*sound.encode(tone), *sound.encode()])
    return Path(path)


def _set_matrix(path, a, b, c, d):
    """Edit an MP4's display matrix in place, as exiftool does, and keep its date."""
    content, stat = bytearray(path.read_bytes()), path.stat()
    start = content.rindex(b"tkhd") + 44
    content[start : start + 20] = struct.pack(">5i", *(round(value * 2**16) for value in (a, b, 0, c, d)))
    path.write_bytes(content)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    return path


@pytest.fixture(scope="session")
def set_matrix():
    return _set_matrix


@pytest.fixture(scope="session")
def write_video():
    return _write_video


@pytest.fixture(scope="session")
def colour_video():
    """Writes a video with two seconds of each colour in a string such as ``"rgb"``."""

    def write(path, colours):
        images = [np.full((32, 48, 3), [220 * (colour == c) for c in "rgb"], np.uint8) for colour in colours]
        return _write_video(path, [image for image in images for _ in range(60)])

    return write


@pytest.fixture
def in_process(monkeypatch):
    """Jobs run without workers, which take seconds to start."""

    def run_jobs(job, videos, **_):
        return [(video, job(video, float)) for video in videos]

    monkeypatch.setattr("handtraj_plugin.apis.extract.run_jobs", run_jobs)


@pytest.fixture
def colours(tmp_path, monkeypatch):
    """The options that choose an encoder from a module outside the package, as a user's own would be."""
    (tmp_path / "colour_encoder.py").write_text(COLOUR_ENCODER)
    monkeypatch.syspath_prepend(tmp_path)
    return ["--encoder", "colours", "--encoder-type", "colour_encoder.ColourEncoder"]


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Folders with a SigLIP and a CLIP of random weights, in which every letter is a token."""
    import torch
    import transformers

    torch.manual_seed(0)
    letters = string.ascii_lowercase + string.digits + ".?,"
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    tokenizer = transformers.CLIPTokenizer(vocab={token: index for index, token in enumerate(tokens)}, merges=[])
    tower = dict(hidden_size=8, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
    text = dict(vocab_size=len(tokens), bos_token_id=len(tokens) - 2, eos_token_id=len(tokens) - 1, **tower)
    towers = dict(text_config=text, vision_config=dict(image_size=32, patch_size=16, **tower))
    square = dict(height=32, width=32)
    parts = {
        "siglip": [
            transformers.SiglipModel(transformers.SiglipConfig(**towers)),
            transformers.SiglipImageProcessorPil(size=square),
        ],
        "clip": [
            transformers.CLIPModel(transformers.CLIPConfig(projection_dim=6, **towers)),
            transformers.CLIPImageProcessorPil(size=dict(shortest_edge=32), crop_size=square),
        ],
    }
    folders = {name: tmp_path_factory.mktemp("models") / name for name in parts}
    for name, folder in folders.items():
        for part in (*parts[name], tokenizer):
            part.save_pretrained(folder)
    return folders
