"""Downloads, against a stand-in for Hugging Face that serves a tiny model."""

import logging
import shutil
import socket
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest

from handtraj_plugin import InputError
from handtraj_plugin.extractors.defaults import DEFAULT_ENCODER, REVISIONS
from handtraj_plugin.extractors.encoders import build_encoder

pytest_plugins = ["tests.media"]
FRAMES = [np.zeros((40, 60, 3), np.uint8)]


@pytest.fixture
def hub(tiny_models, tmp_path, monkeypatch, caplog):
    """Lists what is fetched, with its revision and the last message before it."""
    served, fetched = tiny_models["siglip"], []

    def download(name, file, revision):
        fetched.append((file, revision, caplog.messages[-1]))
        snapshot = tmp_path / f"models--{name.replace('/', '--')}/snapshots/{revision}"
        snapshot.mkdir(parents=True, exist_ok=True)
        shutil.copy(served / file, snapshot)

    files = [*(path.name for path in served.iterdir()), "pytorch_model.bin", "modeling.py", "onnx/config.json"]
    listing = SimpleNamespace(siblings=[SimpleNamespace(rfilename=file) for file in files])
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *args, **kwargs: listing)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url, timeout: SimpleNamespace(size=10**6))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(socket, "socket", None)
    caplog.set_level(logging.INFO)
    return fetched


def test_the_pinned_revision_is_fetched_whole_and_once_after_its_size_is_said(hub, tiny_models, monkeypatch):
    build_encoder(device="cpu").encode_frames(FRAMES)
    files, revisions, messages = zip(*hub, strict=True)
    assert sorted(files) == sorted(path.name for path in tiny_models["siglip"].iterdir())
    assert set(revisions) == {REVISIONS[DEFAULT_ENCODER]}
    assert "(1.00MB)" in messages[0] and f"({len(files) - 1}.00MB)" in messages[1]

    monkeypatch.setattr(huggingface_hub, "model_info", None)
    encoder = build_encoder(device="cpu")
    assert encoder.encode_frames(FRAMES).shape == encoder.embed_texts(["cup"]).shape and len(hub) == len(files)


def test_a_missing_model_without_a_network_is_one_message(hub, monkeypatch):
    def unreachable(*args, **kwargs):
        raise ConnectionError("Name or service not known")

    monkeypatch.setattr(huggingface_hub, "model_info", unreachable)
    with pytest.raises(InputError, match=f"{DEFAULT_ENCODER}: .*Name or service not known"):
        build_encoder()
