import json
import pickle
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from handtraj_plugin import InputError
from handtraj_plugin.extractors.encoders import build_encoder
from handtraj_plugin.extractors.encoders.pixels import Pixels
from handtraj_plugin.extractors.steps import encode_steps
from handtraj_plugin.extractors.threads import _ACCELERATOR

pytest_plugins = ["tests.media"]


@pytest.mark.parametrize(
    ("name", "padding"), [("siglip", dict(padding="max_length", max_length=64)), ("clip", dict(padding=True))]
)
def test_embeddings_are_the_models_own(tiny_models, name, padding):
    folder, texts = tiny_models[name], ["a cup", "where is the knife?"]
    frames = list(np.random.default_rng(0).integers(0, 256, (3, 40, 60, 3), np.uint8))
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(texts, **padding)
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(frames, return_tensors="pt")
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(folder)(torch.tensor(tokens.input_ids), **pixels)
    encoder = build_encoder(folder)
    for ours, theirs, tolerance in (
        (encoder.encode_frames(frames), expected.image_embeds, 0.05),  # bfloat16
        (encoder.embed_texts(texts), expected.text_embeds, 1e-5),
    ):
        np.testing.assert_allclose(ours / np.linalg.norm(ours, axis=1, keepdims=True), theirs, atol=tolerance)


@pytest.mark.parametrize("name", ["siglip", "clip"])
def test_tokens_do_not_depend_on_the_batch(tiny_models, name):
    encoder = build_encoder(tiny_models[name])
    short, long = encoder.encode_tokens(["cup", "knife " * 100])
    np.testing.assert_allclose(short, encoder.encode_tokens(["Cup"])[0], atol=1e-5)
    assert len(short) < len(long) == {"siglip": 64, "clip": 30}[name]


def test_clip_tokens_follow_groundnlq(tiny_models):
    folder = tiny_models["clip"]
    ids = transformers.AutoTokenizer.from_pretrained(folder)("where is it?", return_tensors="pt").input_ids
    with torch.no_grad():
        expected = transformers.CLIPModel.from_pretrained(folder).text_model(ids).last_hidden_state[0, 1:-1]
    for tokens in build_encoder(folder).encode_tokens(["Where is it", " WHERE is it?? .", "where is it."]):
        np.testing.assert_allclose(tokens, expected, atol=1e-5)


def test_a_folders_kind_follows_its_weights_and_missing_ones_are_refused(tiny_models, tmp_path):
    folder = shutil.copytree(tiny_models["clip"], tmp_path / "clip")
    assert build_encoder(folder).kind == build_encoder(tiny_models["clip"]).kind
    weights = {name: value.clone() for name, value in load_file(folder / "model.safetensors").items()}
    del weights["text_projection.weight"]
    save_file(weights, folder / "model.safetensors")
    assert build_encoder(folder).kind != build_encoder(tiny_models["clip"]).kind
    with pytest.raises(InputError, match=r"lack 1 tensors, such as text_projection\.weight"):
        build_encoder(folder).embed_texts(["cup"])


def test_other_folders_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"config\.json"):
        build_encoder(tmp_path)
    for model_type in ("bert", "pathlib.Path"):  # a class is imported only when the user names it
        (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
        with pytest.raises(InputError, match=f"'{model_type}'.*clip, siglip"):
            build_encoder(tmp_path)
    for encoder_type in ("no_such_module.Encoder", "pathlib.Path"):
        with pytest.raises(InputError, match=encoder_type):
            build_encoder(tmp_path, encoder_type)


def test_questions_get_their_own_tokens_and_their_descriptions_embedding(tiny_models):
    encoder, texts, rows = build_encoder(tiny_models["siglip"]), ["Peel garlic", "When did I whisk the batter?"], []
    encoder._model.text_model.embeddings.register_forward_hook(lambda _, __, out: rows.append(len(out)))
    tokens, embeddings = encoder.encode_questions(texts)
    assert sum(rows) == 3
    np.testing.assert_allclose(np.vstack(tokens), np.vstack(encoder.encode_tokens(texts)), atol=1e-5)
    np.testing.assert_allclose(embeddings, encoder.embed_texts(["peel garlic", "whisking the batter"]), atol=1e-5)


@pytest.mark.parametrize(("has_bfloat16", "dtype"), [(True, torch.bfloat16), (False, torch.float16)])
def test_a_worker_takes_the_gpu_of_its_rank_in_its_16_bits(tiny_models, monkeypatch, has_bfloat16, dtype):
    monkeypatch.setattr("handtraj_plugin.extractors.encoders.pretrained.choose_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: has_bfloat16)
    encoder = build_encoder(tiny_models["siglip"])
    assert encoder._device.index == 0
    monkeypatch.setenv("LOCAL_RANK", "3")
    in_worker = pickle.loads(pickle.dumps(encoder))
    assert (in_worker._device.index, in_worker._frames_dtype) == (1, dtype)


def test_frames_are_resized_while_others_may_use_the_device(tiny_models, monkeypatch):
    encoder, held = build_encoder(tiny_models["siglip"], device="cpu"), []
    resize = Pixels.__call__
    monkeypatch.setattr(type(encoder), "runs_on_each_core", False)  # as on an accelerator
    monkeypatch.setattr(encoder, "device", None)
    monkeypatch.setattr(Pixels, "__call__", lambda *args: held.append(_ACCELERATOR._is_owned()) or resize(*args))
    assert len(list(encode_steps(encoder, "exact", [(0, [np.zeros((40, 60, 3), np.uint8)])]))) == 1
    assert held == [False]
