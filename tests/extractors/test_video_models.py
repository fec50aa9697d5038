"""The encoders that see motion, with tiny random weights."""

import json
import shutil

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
