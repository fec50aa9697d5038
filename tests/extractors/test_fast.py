import pickle
import shutil

import numpy as np
import pytest
import torch
import transformers
from torch.nn import functional as F

from handtraj_plugin.extractors.encoders import build_encoder, fast_siglip
from handtraj_plugin.extractors.encoders.int8 import Int8Linear, has_int8
from handtraj_plugin.extractors.encoders.siglip import SiglipEncoder

pytest_plugins = ["tests.media"]
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model(tiny_models, tmp_path_factory):
    """A SigLIP of 256 patches, without positions so that equal patches are equal tokens."""
    folder = shutil.copytree(tiny_models["siglip"], tmp_path_factory.mktemp("models") / "patches")
    config = transformers.SiglipConfig.from_pretrained(folder)
    config.vision_config.update(dict(patch_size=2, hidden_size=32, intermediate_size=64, num_hidden_layers=12))
    torch.manual_seed(0)
    siglip = transformers.SiglipModel(config)
    siglip.vision_model.embeddings.position_embedding.weight.data.zero_()
    siglip.save_pretrained(folder)
    return folder, siglip.vision_model.eval()


@torch.no_grad()
def test_merging_equal_patches_changes_nothing(model, monkeypatch):
    monkeypatch.setattr(fast_siglip, "has_int8", lambda device: False)
    tower, lengths = (
        fast_siglip.FastSiglipTower(model[1].state_dict(), model[1].config.to_dict(), CPU, torch.float32, merge=True),
        [],
    )
    tower.blocks[-1].register_forward_hook(lambda _, __, out: lengths.append(out[0].shape[1]))
    pixels = torch.randn(2, 3, 1, 1, generator=torch.manual_seed(0)).repeat(1, 1, 32, 32)
    pixels[..., :4, :] *= -1
    torch.testing.assert_close(tower(pixels), model[1](pixels).pooler_output, atol=1e-3, rtol=0)
    assert lengths[0] < 128


@pytest.mark.skipif(not has_int8(CPU), reason="needs an x86 processor")
def test_int8_is_close_even_beside_a_huge_channel():
    torch.manual_seed(0)
    x, weight, bias = torch.randn(50, 256) * torch.logspace(0, 2, 50)[:, None], torch.randn(64, 256), torch.randn(64)

    def error(**options):
        exact = F.linear(x, weight, bias)
        return ((Int8Linear(weight, bias, **options)(x) - exact).norm(dim=1) / exact.norm(dim=1)).mean()

    assert error() < 0.02
    x[:, 0], weight[:, 0] = 100 * x.std(1), 0
    assert error(spread=True) < error() / 2


@pytest.mark.parametrize("method", ["fast", "fastest"])
def test_features_are_close_to_exact_in_any_batch(model, method):
    encoder = build_encoder(model[0])
    frames = list(np.random.default_rng(0).integers(0, 256, (5, 2, 2, 3), np.uint8).repeat(16, 1).repeat(16, 2))
    features, exact = encoder.encode_frames_by(method, frames), encoder.encode_frames(frames)
    assert np.abs(features - exact).mean() < exact.std(0).mean() / 4
    alone = pickle.loads(pickle.dumps(encoder)).encode_frames_by(method, frames[4:])
    np.testing.assert_allclose(alone, features[4:], atol=0.05)
    assert any(block._merged for block in encoder._tower(method).blocks) == (method == "fastest")


def test_patches_are_merged_only_on_request(model):
    assert build_encoder(model[0]).choose_method(None) == "fast"


def test_few_patches_and_a_subclass_with_its_own_frames_stay_exact(model, tiny_models):
    class Cropping(SiglipEncoder):
        def encode_frames(self, frames):
            return super().encode_frames([frame[1:] for frame in frames])

    assert Cropping(str(model[0])).methods == build_encoder(tiny_models["siglip"]).methods == ("exact",)
