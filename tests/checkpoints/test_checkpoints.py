import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from mmengine.runner import Runner

from handtraj_plugin import NLQInferencer
from handtraj_plugin.apis import export, train
from handtraj_plugin.apis import test as run_test
from handtraj_plugin.checkpoints.reading import read_checkpoint
from handtraj_plugin.engine.config import load_config
from handtraj_plugin.errors import InputError
from handtraj_plugin.fileio.features import FeatureMeta, FeatureStore
from handtraj_plugin.fileio.hands import read_hands, write_hands
from handtraj_plugin.fileio.predictions import read_predictions
from handtraj_plugin.structures import Clip, Query, TimeGrid


@pytest.mark.parametrize(
    "config, options, message",
    [
        ("small/groundnlq", {}, "was trained with model.neck=GatedTrajectoryFusion, not None"),
        ("small/handtraj", {"model.backbone.stem_blocks": 2}, r"lacks backbone\.stem_blocks\.1"),
        ("small/handtraj", {"model.backbone.width": 32}, r"other shapes: .* is \(16, 32, 3\), not \(32, 32, 3\)"),
        ("small/handtraj_presence", {}, r"trained with model\.stream_encoders\.hands\.presence_only=False, not True"),
        ("small/handtraj_shuffled", {}, r"trained with dataset\.shuffle_hands=False, not True"),
    ],
)
def test_another_model_is_refused(checkpoint, data_root, tiny, config, options, message):
    with pytest.raises(InputError, match=rf"last\.pth: .*{message}"):
        run_test(config, checkpoint, data_root, cfg_options=tiny | options)


@pytest.mark.parametrize(
    "meta, message",
    [
        (("other", 16 / 30), "from generated, not other"),
        (("generated", 0.527), "step"),
        (("generated", 16 / 30, dict(method="fast")), "the method exact, not fast. Extract them with --method exact"),
    ],
)
def test_other_features_are_refused(checkpoint, own_root, tiny, meta, message):
    FeatureStore(own_root / "video").write_meta(FeatureMeta(*meta))
    with pytest.raises(InputError, match=rf"last\.pth: was trained on .*{message}"):
        run_test("small/handtraj", checkpoint, own_root, cfg_options=tiny)


def test_a_warm_start_needs_the_same_number_of_heads(checkpoint, data_root, tiny, tmp_path):
    options = tiny | {"model.backbone.num_heads": 2}
    with pytest.raises(InputError, match=r"trained with model\.backbone\.num_heads=4, not 2"):
        train("small/handtraj", data_root, load_from=checkpoint, work_dir=tmp_path, cfg_options=options)


def test_files_that_are_no_checkpoints(handtraj, checkpoint, data_root, tiny_flags, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    stored = torch.load(checkpoint, weights_only=True)
    torch.save(stored | {"extra": Touch()}, tmp_path / "objects.pth")
    torch.save(stored | {"meta": {"format_version": 99}}, tmp_path / "future.pth")
    torch.save(torch.ones(3), tmp_path / "tensor.pth")
    stored["state_dict"]["head.reg_scales"][0] = torch.nan
    torch.save(stored, tmp_path / "nan.pth")
    (tmp_path / "cut.pth").write_bytes(checkpoint.read_bytes()[:5000])
    causes = dict(
        objects="never loaded", future="upgrade", tensor="state_dict", nan="NaN", cut="cut off", absent="No such"
    )
    for name, cause in causes.items():
        status, _, log = handtraj(
            "test", "small/handtraj", tmp_path / f"{name}.pth", "--data-root", data_root, *tiny_flags
        )
        assert status == 1 and f"{name}.pth: " in log and cause in log
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    "part, tensors",
    [
        ("state_dict", {"head.reg_scales": torch.ones(3).to_sparse()}),
        ("state_dict", {"head.reg_scales": torch.ones(3, device="meta")}),
        ("taught", dict(mean=torch.ones(2))),
        ("taught", dict(count=torch.tensor(1.0), mean=torch.ones(2), covariance=torch.ones(2, 3))),
        ("taught", dict(count=torch.tensor(1.0), mean=torch.ones(2), covariance=-torch.eye(2))),
        ("taught", dict(count=torch.tensor(1.0), mean=torch.ones(2) * torch.nan, covariance=torch.eye(2))),
    ],
)
def test_tensors_that_no_training_gives_are_refused(checkpoint, tmp_path, part, tensors):
    stored = torch.load(checkpoint, weights_only=True)
    torch.save(stored | {part: stored[part] | tensors}, path := tmp_path / "odd.pth")
    with pytest.raises(InputError, match=r"odd\.pth: is (damaged|not a checkpoint)"):
        NLQInferencer(checkpoint=path)


@pytest.mark.parametrize("step", ["models.novelty.NoveltyTest.restore", "checkpoints.weights._require_fit"])
def test_a_fault_of_ours_is_not_blamed_on_the_file(checkpoint, data_root, tiny, tmp_path, monkeypatch, step):
    def fail(*_, **__):
        raise RuntimeError("ours")

    monkeypatch.setattr(f"handtraj_plugin.{step}", fail)
    for load in (
        lambda: NLQInferencer(checkpoint=checkpoint),
        lambda: export(checkpoint, tmp_path / "model.onnx"),
        lambda: train("small/handtraj", data_root, resume=checkpoint, work_dir=tmp_path, cfg_options=tiny),
    ):
        with pytest.raises(RuntimeError, match="ours"):
            load()


def test_a_checkpoints_config_text_is_not_executed(checkpoint, data_root, tiny, tmp_path):
    stored = torch.load(checkpoint, weights_only=True)
    stored["meta"]["config"] = stored["meta"]["cfg"] = f"open({str(tmp_path / 'touched')!r}, 'w')"
    torch.save(stored, tmp_path / "last.pth")
    assert train("small/handtraj", data_root, work_dir=tmp_path, resume=True, cfg_options=tiny).exists()
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("reset", [False, True])
def test_groundnlqs_checkpoint_is_tested_and_fine_tuned_as_it_is(samples, own_root, tmp_path, reset):
    for part, width in ("video", 12), ("text", 8):
        store = FeatureStore(own_root / part, part)
        for key in store.keys():  # noqa: SIM118
            store.write(key, store.read(key)[:, :width])
    path = samples / "groundnlq/plain.pth.tar"
    options = {"model.backbone.width": 16, "train_cfg.max_epochs": 1, "optim_wrapper.optimizer.lr": 0}
    options |= {f"{split}_dataloader.num_workers": 0 for split in ("train", "val", "test")}
    start = dict(load_from=path, reset_heads=reset, work_dir=tmp_path / "run")
    tuned = train("ego4d/handtraj", own_root, cfg_options=options | {"train_dataloader.batch_size": 20}, **start)
    original, loaded = (read_checkpoint(file)["state_dict"] for file in (path, tuned))
    changed = {name.split("_")[0] for name, value in original.items() if not torch.allclose(value, loaded[name])}
    assert changed == ({"head.cls", "head.reg"} if reset else set())
    if not reset:
        for name, file in ("groundnlq", path), ("handtraj", tuned):
            run_test(f"ego4d/{name}", file, own_root, out=tmp_path / f"{name}.json", cfg_options=options)
        before, after = (read_predictions(tmp_path / f"{name}.json") for name in ("groundnlq", "handtraj"))
        spans = [np.concatenate([one.spans_sec for one in run]) for run in (before, after)]
        assert np.ptp(spans[0]) > 10
        np.testing.assert_allclose(*spans, atol=1e-3)


def test_a_version_1_checkpoint_still_answers_and_resumes(samples, data_root, tmp_path):
    sample = json.loads((samples / "v1/checkpoint.json").read_text())
    predictor = NLQInferencer("small/handtraj", samples / "v1/checkpoint.pth", cfg_options=sample["options"]).predictor
    video, text = (np.sin(np.arange(rows * 32, dtype=np.float32)).reshape(rows, 32) for rows in (20, 3))
    query = Query(clip_uid="c", annotation_uid="a", query_idx=0, text="?", tokens=text)
    grid = TimeGrid(20, 16 / 30)
    [answer] = predictor(
        [Clip("c", video, grid, grid.duration_sec, hands=read_hands(samples / "v1/hands.npz"))], [query]
    )
    np.testing.assert_allclose(answer.spans_sec, sample["spans_sec"], atol=1e-3)

    shutil.copy(samples / "v1/checkpoint.pth", tmp_path / "last.pth")
    options = sample["options"] | {"train_cfg.max_epochs": 2}
    resumed = train("small/handtraj", data_root, work_dir=tmp_path, resume=True, cfg_options=options)
    assert torch.load(resumed, weights_only=True)["meta"]["epoch"] == 2
    options["train_cfg.max_epochs"] = 3  # it now has a record, of the old hand settings
    train("small/handtraj", data_root, work_dir=tmp_path, resume=True, cfg_options=options)
    old, new = (torch.load(path, weights_only=True) for path in (samples / "v1/checkpoint.pth", resumed))
    assert new["meta"]["epoch"] == 3 and new["state_dict"].keys() == old["state_dict"].keys()
    assert not new["meta"]["record"]["dataset"]["pipeline"][0].get("square")


def test_the_shared_checkpoint_has_learnt(checkpoint, data_root):
    assert run_test(checkpoint, data_root=data_root)["overall"]["R1@0.3"] >= 60


@pytest.mark.parametrize("stock", [False, True])
def test_a_version_1_checkpoint_keeps_its_learnt_answers(samples, own_root, tiny, tmp_path, stock):
    """Even where the hands' frame is wide, which today's config would correct for."""
    for path in own_root.glob("hands/*.npz"):
        write_hands(path, replace(read_hands(path), frame_size=(1920, 1080)))
    path, out = samples / "v1/learned.pth", tmp_path / "out.json"
    if stock:
        more = {"model.backbone.video_dim": 32, "model.backbone.text_dim": 32, "test_evaluator.out_file": str(out)}
        more |= dict(load_from=str(path), work_dir=str(tmp_path))
        Runner.from_cfg(load_config("small/handtraj", data_root=own_root, cfg_options=tiny | more)).test()
    else:
        run_test("small/handtraj", path, own_root, out=out, cfg_options=tiny)
    expected = json.loads(path.with_suffix(".json").read_text())["spans_sec"]
    np.testing.assert_allclose([one.spans_sec[0] for one in read_predictions(out)], expected, atol=1e-3)
