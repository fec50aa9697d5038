"""What researchers write beyond the example project: subclasses, streams and options of their own, and mistakes."""

import shutil

import numpy as np
import pytest
import torch
from mmengine.registry import MODELS

from handtraj_plugin import InputError, NLQInferencer
from handtraj_plugin.apis import export, train
from handtraj_plugin.apis import test as run_test
from handtraj_plugin.engine.config import load_config
from handtraj_plugin.fileio.predictions import read_predictions
from handtraj_plugin.models import BaseLocalizer, Match
from handtraj_plugin.registry import TRANSFORMS

RESULTS = dict(
    plain=lambda spans, scores: (spans, scores),
    reversed=lambda spans, scores: (spans[:, ::-1], scores),
    undefined=lambda spans, scores: (spans * np.nan, scores),
)


@MODELS.register_module()  # in mmengine's own registry
class Fixed(BaseLocalizer):
    def __init__(self, late=True, result="plain", name="loss"):
        super().__init__()
        self.weight, self.late, self.result, self.name = torch.nn.Parameter(torch.ones(())), late, result, name

    def loss(self, inputs, data_samples):
        return {self.name: self.weight.square()}

    def predict(self, inputs, data_samples):
        steps = torch.tensor([[1, 3]], dtype=torch.bfloat16) + 6 * bool(self.late)
        return [RESULTS[self.result](sample.grid.to_seconds(steps), [1.0]) for sample in data_samples]


@MODELS.register_module()
class Shifted(Match):
    def predict(self, inputs, data_samples):
        return [(spans + 1, scores) for spans, scores, *_ in super().predict(inputs, data_samples)]


@MODELS.register_module()
class Extended(Fixed):
    def __init__(self):
        super().__init__()
        self.extra = torch.nn.Linear(2, 2)


@TRANSFORMS.register_module()
class ReadsAFolder:
    def __call__(self, results):
        steps = results["grid"].num_steps
        return results | dict(imu=np.full((steps, 1), results["imu_dir"].is_dir()), imu_mask=np.ones(steps, bool))


def config(**options):
    cfg = load_config("small/match", cfg_options={"train_cfg.max_epochs": 1})
    cfg.model = dict(type="Fixed") | options
    return cfg


@pytest.fixture(scope="module")
def root(samples):
    return samples / "v1_match/root"


@pytest.fixture(scope="module")
def fixed(root, tmp_path_factory):
    return train(config(), root, work_dir=tmp_path_factory.mktemp("fixed"), progress=False)


@pytest.mark.parametrize("late", [True, False])
def test_an_option_that_training_left_out_keeps_its_default(fixed, root, tmp_path, late):
    run_test(config(late=late), fixed, root, out=tmp_path / "out.json", progress=False)
    assert read_predictions(tmp_path / "out.json")[0].spans_sec[0, 0] == pytest.approx(7 * 16 / 30, abs=1e-3)


def test_a_reversed_span_is_a_miss_and_nan_is_refused(fixed, root, tmp_path):
    options = dict(out=tmp_path / "out.json", progress=False)
    assert run_test(config(), fixed, root, cfg_options={"model.result": "reversed"}, **options)["overall"]["mIoU"] == 0
    with pytest.raises(InputError, match="gives NaN"):
        run_test(config(), fixed, root, cfg_options={"model.result": "undefined"}, progress=False)


def test_a_loss_needs_its_name(root, tmp_path):
    with pytest.raises(InputError, match="Fixed: loss must return a dict with 'loss'"):
        train(config(name="error"), root, work_dir=tmp_path, progress=False)


def test_a_warm_start_leaves_an_added_part_fresh(fixed, root, tmp_path, caplog):
    caplog.set_level("INFO", "handtraj_plugin")
    options = dict(work_dir=tmp_path, load_from=fixed, progress=False)
    with pytest.raises(InputError, match="no part called head"):
        train(config(), root, reset_heads=True, **options)
    last = train(config(type="Extended"), root, **options)
    assert "Weights loaded: weight. Reset: none. Left new: extra." in caplog.text
    before, after = (torch.load(path)["state_dict"]["weight"] for path in (fixed, last))
    assert after < before < 1


def test_a_whole_model_is_asked_with_a_stream_of_its_own(root, tmp_path):
    cfg, own = config(), shutil.copytree(root, tmp_path / "root")
    shutil.copytree(root / "hands", own / "imu")
    cfg.dataset = dict(data_prefix=dict(imu="imu"), pipeline=[dict(type="ReadsAFolder")])
    last = train(cfg, own, work_dir=tmp_path / "run", progress=False)
    ask = NLQInferencer(cfg, last, encoder=root.parent / "siglip")
    assert ask("c", ["red"], data_root=own)[0]["source"] == "trained"
    with pytest.raises(InputError, match="reads imu, which a video lacks"):
        ask(root.parent / "videos/c.mp4", ["red"])


def test_a_predict_of_ones_own_is_not_lost_in_an_export(root, tmp_path):
    options = {"model.type": "Shifted", "model.backbone.width": 8, "train_cfg.max_epochs": 1}
    last = train(cfg := load_config("small/match", cfg_options=options), root, work_dir=tmp_path, progress=False)
    with pytest.raises(InputError, match="cannot be exported"):
        export(last, tmp_path / "model.onnx", config=cfg)
