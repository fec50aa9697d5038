"""Against what GroundNLQ itself returned for two small checkpoints with random weights."""

import numpy as np
import pytest
import torch

from handtraj_plugin import NLQInferencer
from handtraj_plugin.datasets import nlq_collate
from handtraj_plugin.datasets.nlq_dataset import clip_results
from handtraj_plugin.engine.config import load_config
from handtraj_plugin.registry import MODELS, build
from handtraj_plugin.structures import Query

SHAPES = {
    "plain": dict(width=16),
    "star": dict(width=16, text_blocks=1, stem_blocks=2, pyramid_reads_text=True),
}


@pytest.mark.parametrize("length", [898, 896, 65, 3])
@pytest.mark.parametrize("name", SHAPES)
def test_matches_groundnlq(samples, name, length):
    options = {f"model.backbone.{key}": value for key, value in SHAPES[name].items()}
    predictor = NLQInferencer(
        "ego4d/groundnlq_released", samples / f"groundnlq/{name}.pth.tar", cfg_options=options
    ).predictor
    with np.load(samples / f"groundnlq/{name}.npz") as file:
        true = {key.split("/")[1]: file[key] for key in file if key.startswith(f"T{length}/")}
    query = Query(
        clip_uid="c",
        annotation_uid="a",
        query_idx=0,
        text="?",
        span_sec=tuple(true["answer"].ravel()),
        duration_sec=float(true["duration"]),
    )
    model = predictor.model.cpu()
    batch = nlq_collate([clip_results([query], true["video"], [true["text"]], predictor.extractors.step_sec)])

    with torch.no_grad():
        points, losses = model(**batch), model(**batch, mode="loss")
    for level in range(7):
        on_level = points.mask[0] & (points.strides == 2**level)
        np.testing.assert_allclose(points.logits[0, on_level], true[f"logits{level}"].ravel(), atol=1e-4)
        np.testing.assert_allclose(points.offsets[0, on_level], true[f"offsets{level}"].reshape(-1, 2), atol=1e-4)
    for loss in ("loss_cls", "loss_reg"):
        assert losses[loss].item() == pytest.approx(true[loss], abs=1e-4)
    [sample] = model(**batch, mode="predict")
    np.testing.assert_allclose(sample.prediction.spans_sec, true["spans"], atol=1e-3)
    np.testing.assert_allclose(sample.prediction.scores, true["scores"], atol=1e-4)


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_full_size_parameter_counts():
    assert count(build(MODELS, load_config("ego4d/groundnlq").model)) == 32_527_498
    encoder = build(MODELS, load_config("ego4d/handtraj").model).stream_encoders["hands"]
    assert count(encoder) == pytest.approx(195_000, rel=0.03)
