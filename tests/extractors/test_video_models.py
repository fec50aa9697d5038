"""The encoders that see motion, with tiny random weights."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from handtraj_plugin import InputError
from handtraj_plugin.extractors.encoders import build_encoder
from handtraj_plugin.extractors.encoders.pixels import Pixels

pytest_plugins = ["tests.media"]
FRAMES = list(np.random.default_rng(0).integers(0, 256, (16, 40, 61, 3), np.uint8))


@pytest.mark.parametrize("name", ["siglip", "clip"])
def test_pixels_are_those_of_the_models_processor(tiny_models, name):
    processor = transformers.AutoImageProcessor.from_pretrained(tiny_models[name], backend="pil")
    for frames in (FRAMES[:2], [FRAMES[0].swapaxes(0, 1)]):
        expected = processor(frames, return_tensors="pt").pixel_values
        torch.testing.assert_close(Pixels(str(tiny_models[name]))(frames), expected)


def test_xclip_gives_its_own_embedding_in_the_texts_space(tiny_models, tmp_path):
    folder, clip = shutil.copytree(tiny_models["clip"], tmp_path / "xclip"), FRAMES[:4]
    config = json.loads((folder / "config.json").read_text())
    mit = dict(mit_hidden_size=8, mit_intermediate_size=8, mit_num_attention_heads=2, num_frames=4)
    towers = dict(text_config=config["text_config"], vision_config=config["vision_config"] | mit)
    towers = {name: {key: tower[key] for key in tower.keys() - {"model_type"}} for name, tower in towers.items()}
    torch.manual_seed(0)
    model = transformers.XCLIPModel(transformers.XCLIPConfig(projection_dim=8, **towers)).eval()
    model.save_pretrained(folder)
    encoder = build_encoder(folder, device="cpu")
    with torch.no_grad():
        expected = model.get_video_features(Pixels(str(folder))(clip)[None]).pooler_output
    assert encoder.num_frames == 4
    np.testing.assert_allclose(encoder.encode_clips([clip, FRAMES[4:8]])[:1], expected, atol=0.05)  # bfloat16
    [tokens], embeddings = encoder.encode_questions(["cup"])
    assert tokens.shape == (4, 8) and embeddings.shape == (1, 8)


def test_vjepa2_gives_the_mean_of_its_tokens_and_reads_no_text(tiny_models, tmp_path):
    sizes = dict(hidden_size=24, num_attention_heads=2, num_hidden_layers=1)
    torch.manual_seed(0)
    config = transformers.VJEPA2Config(crop_size=32, **sizes, **{f"pred_{key}": size for key, size in sizes.items()})
    (model := transformers.VJEPA2Model(config).eval()).save_pretrained(tmp_path)
    shutil.copy(tiny_models["clip"] / "preprocessor_config.json", tmp_path / "video_preprocessor_config.json")
    encoder = build_encoder(tmp_path, device="cpu")
    with torch.no_grad():
        expected = model(Pixels(str(tmp_path))(FRAMES)[None]).last_hidden_state.mean(1)
    np.testing.assert_allclose(encoder.encode_clips([FRAMES]), expected, atol=0.05)
    with pytest.raises(InputError, match="reads no text"):
        encoder.encode_questions(["cup"])


def test_the_manuals_encoder_trains_with_the_default_text_and_is_asked(
    handtraj, tiny_models, colour_video, tmp_path, monkeypatch
):
    manual = (Path(__file__).parents[2] / "docs/encoders.md").read_text("utf-8")
    (tmp_path / "change_encoder.py").write_text(manual.split("```python")[1].split("```")[0])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("handtraj_plugin.extractors.encoders.DEFAULT_ENCODER", str(tiny_models["siglip"]))
    monkeypatch.setattr("handtraj_plugin.inference.extractors.DEFAULT_ENCODER", build_encoder().kind)
    video, root = colour_video(tmp_path / "a.mp4", "rgg"), ["--data-root", tmp_path / "root"]
    change = ["--encoder", "change", "--encoder-type", "change_encoder.Change"]
    assert "12 steps of 9 channels" in handtraj("extract", "video", video, *root, *change)[1]
    features = np.load(tmp_path / "root/video/a.npz")["features"]
    assert np.flatnonzero(features.mean(1) > 1).tolist() == [4]  # the cut, at frame 60

    (tmp_path / "root/labels.csv").write_text("video,query,start,end\na.mp4,a cut,1.5,2.5\n")
    assert (
        "reads no text"
        in handtraj("extract", "text", "--data-root", shutil.copytree(root[1], tmp_path / "b"), *change)[2]
    )
    assert handtraj("extract", "text", *root)[0] == 0
    options = ["--cfg-options", "train_cfg.max_epochs=1", "model.backbone.width=16"]
    assert handtraj("train", "small/match", *root, "--work-dir", tmp_path / "run", *options)[0] == 0
    status, out, err = handtraj("ask", video, "a cut", "--json", "--checkpoint", tmp_path / "run/last.pth", *change)
    assert status == 0 and json.loads(out)[0]["source"] == "trained", err


def test_a_folder_saved_with_its_whole_processor_gives_the_same_pixels(tiny_models, tmp_path):
    images = transformers.CLIPImageProcessorPil.from_pretrained(tiny_models["clip"])
    tokenizer = transformers.CLIPTokenizer.from_pretrained(tiny_models["clip"])
    transformers.CLIPProcessor(images, tokenizer).save_pretrained(tmp_path)
    torch.testing.assert_close(Pixels(str(tmp_path))(FRAMES), Pixels(str(tiny_models["clip"]))(FRAMES))
