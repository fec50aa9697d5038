"""The commands on a stand-in accelerator. ``test_accelerator.py`` runs this file in a process of its own."""

import shutil
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
from mmengine.hooks import Hook

from handtraj_plugin import NLQInferencer, apis
from handtraj_plugin.apis import doctor_video
from handtraj_plugin.apis.check import build_dataset, require_usable
from handtraj_plugin.apis.extract import extract_text, extract_video
from handtraj_plugin.checkpoints.reading import read_checkpoint
from handtraj_plugin.datasets import nlq_collate
from handtraj_plugin.engine.config import load_config, set_feature_widths
from handtraj_plugin.extractors.encoders import build_encoder
from handtraj_plugin.fileio.features import FeatureStore
from handtraj_plugin.fileio.hands import read_hands, write_hands
from handtraj_plugin.fileio.predictions import read_predictions
from handtraj_plugin.registry import HOOKS, MODELS, build
from tests.engine import stand_in

pytest_plugins = ["tests.media"]

CPU = torch.device("cpu")
CLIPS = dict(train=["rgb", "bgrgbr"], val=["gbr"])
COLOURS = dict(r="red", g="green", b="blue")
FAMILIES = {  # a baseline, the model with hands that starts from it, and what makes them tiny
    "groundnlq": ("handtraj", {"model.backbone.pyramid_blocks": 1, "train_dataloader.batch_sampler.min_batches": 3}),
    "match": ("handtraj_match", {"model.backbone.dilations": [1], "train_dataloader.batch_sampler.min_batches": 3}),
}


@HOOKS.register_module()
class CountWaits(Hook):
    """From the start of each step to the start of the next. The last one's end has the epoch's log line."""

    priority, steps = "HIGHEST", []

    def before_train_iter(self, runner, batch_idx, **_):
        if batch_idx:
            self.steps.append(Counter(stand_in.waits))
        stand_in.waits.clear()


@contextmanager
def on_the_stand_in():
    before = stand_in.operations.total()
    yield
    assert stand_in.operations.total() > before, "nothing ran there"


def train(config, root, folder, options, epochs=1, **arguments):
    options = options | {"model.backbone.width": 8, "train_cfg.max_epochs": epochs}
    options["default_hooks.waits"] = dict(type="CountWaits")
    CountWaits.steps.clear()
    with on_the_stand_in():
        last = apis.train(f"small/{config}", root, work_dir=folder, progress=False, cfg_options=options, **arguments)
    assert len(CountWaits.steps) >= 2 and not sum(CountWaits.steps, Counter())
    return last


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    torch.manual_seed(0)
    return build_encoder(doctor_video._write_encoder(tmp_path_factory.mktemp("encoder") / "siglip"))


@pytest.fixture(scope="module")
def root(encoder, colour_video, data_root, tmp_path_factory):
    """Extracted on the stand-in, in this process, since a worker would not have it."""
    root, hands = tmp_path_factory.mktemp("root"), read_hands(data_root / "hands/generated-train-000.npz")
    for part in "annotations", "videos":
        (root / part).mkdir()
    for split, clips in CLIPS.items():
        rows = [f"{clip},{COLOURS[c]},{2 * i},{2 * i + 2}" for clip in clips for i, c in enumerate(clip)]
        (root / f"annotations/{split}.csv").write_text("\n".join(["video,query,start,end", *rows]))
        for clip in clips:
            colour_video(root / f"videos/{clip}.mp4", clip)
            own = replace(hands, landmarks=hands.landmarks[: 15 * len(clip)], times=hands.times[: 15 * len(clip)])
            write_hands(root / f"hands/{clip}.npz", own, detector="generated")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("handtraj_plugin.apis.extract.run_jobs", lambda job, all, **_: [(x, job(x, float)) for x in all])
        with on_the_stand_in():
            assert len(list(extract_video([root / "videos"], root, encoder, cache=False))) == 3
    with on_the_stand_in():
        extract_text(root, encoder)
    return root


@pytest.fixture(scope="module")
def all_streams(data_root, tmp_path_factory):
    root = shutil.copytree(data_root, tmp_path_factory.mktemp("streams") / "data")
    for part in "gaze", "objects":
        (root / part).mkdir()
    np.save(root / "objects/classes.npy", np.eye(2, 512))
    for clip in FeatureStore(root / "video").keys():  # noqa: SIM118
        (root / f"gaze/{clip}.csv").write_text("canonical_timestamp_s,norm_pos_x,norm_pos_y\n0,0.5,0.5\n59,0.5,0.5")
        np.savez(root / f"objects/{clip}.npz", classes=np.ones((112, 2), int))
    return root


@pytest.fixture(scope="module", params=FAMILIES)
def last(request, root, encoder, tmp_path_factory):
    """Of a run that starts from its baseline's weights, and is resumed with ``--amp``, which there scales the loss."""
    (config, options), folder = FAMILIES[request.param], tmp_path_factory.mktemp("runs")
    start = train(request.param, root, folder / "baseline", options, encoder=encoder)
    train(config, root, folder / "run", options, load_from=start, encoder=encoder)
    return train(config, root, folder / "run", options, epochs=2, resume=True, amp=True, encoder=encoder)


def test_the_stand_in_refuses_and_counts_as_cuda_does():
    x = torch.ones(3, device=stand_in.NAME)
    for mixed in lambda: x + torch.ones(3), lambda: torch.ones(3)[x.long()], x.numpy:
        with pytest.raises((RuntimeError, TypeError)):
            mixed()
    stand_in.waits.clear()
    _ = x * torch.tensor(2.0) + torch.arange(3, device=x.device) + torch.ones(3).to(x.device, non_blocking=True)
    assert not stand_in.waits
    _ = x.sum().item(), x.tolist(), x[x > 0], x[[0]], x.nonzero(), x.new_tensor([1]), torch.arange(3).to(x)
    assert stand_in.waits.total() == 7


def test_extract(root, encoder, tiny_models):
    frames = [np.full((32, 48, 3), [220, 0, 0], np.uint8)]
    [red] = build_encoder(encoder.source, device=CPU).encode_frames(frames)
    np.testing.assert_allclose(FeatureStore(root / "video").read("rgb")[0], red, atol=0.1)
    for source in encoder.source, tiny_models["clip"]:
        here, there = build_encoder(source, device=CPU), build_encoder(source)
        np.testing.assert_allclose(there.embed_texts(["red"]), here.embed_texts(["red"]), atol=1e-4)
        for method in there.methods:
            with on_the_stand_in():
                found = there.encode_frames_by(method, frames)
            np.testing.assert_allclose(found, here.encode_frames_by(method, frames), atol=0.1)


@pytest.mark.parametrize("name", ["handtraj_plus", "handtraj_gaze", "handtraj_no_mask", "match_objects"])
def test_no_variant_waits_for_its_loss(name, all_streams):
    cfg = load_config(f"small/{name}", data_root=all_streams, cfg_options={"model.backbone.width": 8})
    set_feature_widths(cfg, require_usable(cfg, ["train_dataloader"]))
    model = build(MODELS, cfg.model).to(stand_in.NAME)
    batch = nlq_collate(build_dataset(cfg.train_dataloader).__getitems__([0, 1]))
    stand_in.waits.clear()
    with on_the_stand_in():
        model.parse_losses(model(**model.data_preprocessor(batch), mode="loss"))[0].backward()
    assert not stand_in.waits


def test_a_resumed_run_keeps_what_it_knows_of_the_questions(last):
    stored = read_checkpoint(last)
    assert stored["meta"]["epoch"] == 2 and stored["taught"]["count"] == 6  # three in each of two runs
    assert "loss_scaler" in stored["optimizer"]


def test_the_answers_are_those_of_the_exported_model(last, root, encoder, tmp_path):
    def scores(model, **options):
        out = tmp_path / "answers.json"
        apis.test(model, data_root=root, out=out, encoder=encoder, progress=False, **options)
        return [one.scores[0] for one in read_predictions(out)]

    with on_the_stand_in():
        found = scores(last)
    exported = apis.export(last, tmp_path / "model.onnx")
    assert len(found) == 3 and found == pytest.approx(scores(exported), rel=0.01)


def asked(root, encoder, checkpoint, device=None, **options):
    ask = NLQInferencer(checkpoint=checkpoint, encoder=encoder, device=device, cache=False, **options)
    questions, hands = ["red", "what was there after the last blue?"], root / "hands/gbr.npz"
    return [answer["spans"][0] for answer in ask(root / "videos/gbr.mp4", questions, hands=checkpoint and hands)]


def test_ask(last, root, encoder):
    with on_the_stand_in():
        found = asked(root, encoder, last)
    np.testing.assert_allclose(found, asked(root, encoder, last, CPU), atol=0.01)


def test_a_folder_is_asked_with_a_trained_model(root, encoder, tmp_path):
    last = train("match", root, tmp_path, FAMILIES["match"][1], encoder=encoder)
    options = dict(checkpoint=last, encoder=encoder, cache=False, cfg_options={"model.head.max_spans": 1})
    [answer] = NLQInferencer(**options)(root / "videos", "red")  # of three videos, two are looked at
    [expected] = NLQInferencer(**options, device=CPU)(root / "videos", "red")
    assert answer["videos"] == expected["videos"] and answer["source"] == "trained"


def test_zero_shot(root, encoder):
    with on_the_stand_in():
        assert len(asked(root, encoder, None)) == 2
    scores = [apis.test(data_root=root, untrained=True, encoder=encoder, device=one) for one in (None, CPU)]
    assert scores[0]["overall"] == scores[1]["overall"]
