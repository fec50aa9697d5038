import json
import os
import shutil
import sys

import numpy as np
import onnx
import pytest
import torch

from handtraj_plugin import config_names
from handtraj_plugin.apis import export, train
from handtraj_plugin.apis import test as run_test
from handtraj_plugin.checkpoints.onnx_file import META_KEY, Session
from handtraj_plugin.checkpoints.onnx_graph import to_onnx
from handtraj_plugin.checkpoints.record import record_of
from handtraj_plugin.engine.config import load_config
from handtraj_plugin.errors import InputError
from handtraj_plugin.registry import MODELS, build


def answers(model, root, tmp_path, config=None, **options):
    run_test(config, model, root, out=tmp_path / "out.json", progress=False, **options)
    return json.loads((tmp_path / "out.json").read_text())["results"]


def assert_alike(found, expected):
    assert len({str(one["predicted_times"][0]) for one in expected}) > 3
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a["predicted_times"], b["predicted_times"], atol=0.01)
        np.testing.assert_allclose(a["scores"], b["scores"], atol=1e-3)
        assert a.get("confidence") == pytest.approx(b.get("confidence"), abs=1e-3)
        assert a.get("gates", {}).keys() == b.get("gates", {}).keys()
        for name, gates in b.get("gates", {}).items():
            np.testing.assert_allclose(a["gates"][name], gates, atol=1e-3)


@pytest.fixture(scope="module")
def exported(checkpoint, tmp_path_factory):
    return export(checkpoint, tmp_path_factory.mktemp("export") / "model.onnx")


@pytest.fixture(scope="module")
def match(data_root, tmp_path_factory):
    """A ``match`` trained without a shared space, and its export."""
    folder, options = tmp_path_factory.mktemp("match"), {"model.backbone.width": 8, "train_cfg.max_epochs": 1}
    checkpoint = train("small/match", data_root, work_dir=folder, progress=False, cfg_options=options)
    return checkpoint, export(checkpoint, folder / "match.onnx")


@pytest.fixture(scope="module")
def shared_root(data_root, tmp_path_factory):
    """Frames and text share a space. Each first validation question is worded anew."""
    root = shutil.copytree(data_root, tmp_path_factory.mktemp("shared") / "data")
    (root / "text/meta.json").write_text(
        json.dumps(json.loads((root / "text/meta.json").read_text()) | dict(embeddings=True))
    )
    wordings = np.random.default_rng(0).normal(size=(6, 32))
    for path in root.glob("*/generated-*.npz"):
        with np.load(path) as file:
            arrays = dict(file)
        if path.parent.name == "text":
            index = int(path.stem[-1])
            arrays["embedding"] = wordings[5 if "val" in path.stem and index == 0 else index]
        np.savez(path, **arrays)
    return root


def test_one_file_gives_the_checkpoints_answers(handtraj, checkpoint, exported, data_root, tmp_path):
    assert list(exported.parent.iterdir()) == [exported]
    moved = shutil.copy(exported, tmp_path / "Moved.ONNX")
    status, out, _ = handtraj("test", moved, "--data-root", data_root, "--json", "--out", tmp_path / "onnx.json")
    assert status == 0 and json.loads(out)["overall"]["R1@0.3"] > 20
    assert_alike(json.loads((tmp_path / "onnx.json").read_text())["results"], answers(checkpoint, data_root, tmp_path))
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_a_version_1_checkpoint_is_exported_with_its_config(handtraj, samples, data_root, tmp_path):
    old, options = samples / "v1/checkpoint.pth", json.loads((samples / "v1/checkpoint.json").read_text())["options"]
    command = "export", old, "--out", tmp_path / "new/old.onnx"
    assert "give also the config" in handtraj(*command)[2]
    flags = (f"{key}={value}" for key, value in options.items())
    assert handtraj(*command, "--config", "small/handtraj", "--cfg-options", *flags)[0] == 0
    expected = answers(old, data_root, tmp_path, "small/handtraj", cfg_options=options)
    assert_alike(answers(command[-1], data_root, tmp_path), expected)
    assert_alike(answers(command[-1], data_root, tmp_path, "small/handtraj", cfg_options=options), expected)


def test_match_keeps_its_untrained_fallback(shared_root, data_root, tmp_path):
    bounds = {"model.fallback.max_wording": 0.5}  # 32 channels leave less room
    options = {"model.backbone.width": 8, "train_cfg.max_epochs": 1} | bounds
    checkpoint = train("small/handtraj_match", shared_root, work_dir=tmp_path, progress=False, cfg_options=options)
    found = answers(model := export(checkpoint, tmp_path / "model.onnx"), shared_root, tmp_path)
    assert [not one.get("gates") for one in found] == [True, False, False, False, False] * 3
    assert_alike(found, answers(checkpoint, shared_root, tmp_path))
    with pytest.raises(InputError, match=r"\.onnx.*: .* each question's embedding"):
        run_test(model, data_root=data_root)


def test_match_trained_without_embeddings_ignores_them(match, shared_root, tmp_path):
    checkpoint, model = match
    expected = answers(checkpoint, shared_root, tmp_path)
    assert_alike(answers(model, shared_root, tmp_path), expected)


def test_long_clips_are_answered_a_few_queries_at_a_time(match, data_root, tmp_path, monkeypatch):
    expected = answers(match[1], data_root, tmp_path)
    monkeypatch.setattr("handtraj_plugin.engine.exported._STEPS_PER_PASS", 300)
    assert_alike(answers(match[1], data_root, tmp_path), expected)


def scrambled(config, **options):
    torch.manual_seed(0)
    sizes = {f"model.backbone.{key}": value for key, value in dict(video_dim=6, text_dim=5, width=8).items()}
    cfg = load_config(config, cfg_options=sizes | options)
    model = build(MODELS, cfg.model).eval()
    for parameter in model.parameters():  # or the branches that start at zero would hide faults
        parameter.data += 0.2 * torch.randn_like(parameter)
    return model, dict(format_version=3, record=record_of(cfg))


def test_any_sizes_and_the_live_model_is_as_before():
    """GroundNLQ* with gaze, objects and step gates: the parts that the other tests' models lack."""
    model, meta = scrambled(
        "small/handtraj_gaze",
        **{
            "model.backbone.pyramid_reads_text": True,
            "model.backbone.pyramid_blocks": 2,
            "model.stream_encoders.hands": None,
            "model.stream_encoders.objects": dict(type="ObjectEncoder", in_dim=4, width=8),
            "model.neck": dict(gate="step", num_blocks=1, unseen_key=False),
        },
    )
    cases = []
    for steps, queries, tokens, objects in [(n, n % 4 + 1, n % 7 + 1, n % 3 + 1) for n in (*range(1, 34), 1000)]:
        shapes = dict(video=(1, steps, 6), text=(queries, tokens, 5), gaze=(1, steps, 1, 3))
        inputs = {name: torch.randn(shape) for name, shape in (shapes | dict(objects=(1, steps, objects, 4))).items()}
        inputs |= {f"{name}_mask": torch.rand(inputs[name].shape[:-1]) < 0.05 for name in ("gaze", "objects")}
        inputs["video_mask"] = torch.arange(steps)[None] <= 0.9 * steps
        inputs["text_mask"] = torch.arange(tokens) <= torch.randint(tokens, (queries, 1))
        cases.append(inputs | dict(clip_index=torch.zeros(queries, dtype=torch.long)))
    with torch.no_grad():
        before = model.graph_outputs(cases[20])
        session = Session(to_onnx(model, meta))
        torch.testing.assert_close(model.graph_outputs(cases[20]), before, atol=0, rtol=0)
        for inputs in cases:
            torch.testing.assert_close(session.run(inputs), model.graph_outputs(inputs), atol=1e-4, rtol=1e-4)
    assert not model.training and all(parameter.requires_grad for parameter in model.parameters())


@pytest.mark.parametrize("name", [name for name in config_names() if name.startswith("small/") or "star" in name])
def test_every_config_can_be_exported(name):
    """Those under ego4d/ differ from these in their sizes. The export itself compares the graph with the model."""
    shallow = {"backbone.pyramid_blocks": 1, "backbone.text_blocks": 1, "backbone.stem_blocks": 1, "neck.num_blocks": 1}
    model = load_config(name).model
    options = {f"model.{key}": n for key, n in shallow.items() if key.split(".")[1] in model.get(key.split(".")[0], ())}
    assert "video" in Session(to_onnx(*scrambled(name, **options))).inputs


def test_a_long_clip_of_wide_features_loses_no_precision():
    model, meta = scrambled("small/match", **{"model.backbone.video_dim": 2304})
    inputs = dict(video=torch.randn(1, 5000, 2304), text=torch.randn(2, 3, 5))
    inputs |= {f"{name}_mask": torch.ones(x.shape[:2], dtype=torch.bool) for name, x in inputs.items()}
    expected = model.graph_outputs(inputs | dict(clip_index=torch.tensor([0, 0])))
    torch.testing.assert_close(Session(to_onnx(model, meta)).run(inputs), expected, atol=2e-4, rtol=0)


def test_a_graph_that_took_a_size_for_a_constant_is_refused():
    model, meta = scrambled("small/match")
    model.backbone.text_embed.register_forward_hook(lambda _, __, out: out + len(out))
    with pytest.raises(InputError, match="differs from the model's at another size"):
        to_onnx(model, meta)


def test_other_features_and_another_network_are_refused(match, own_root, tmp_path):
    model = match[1]
    found = answers(model, own_root, tmp_path, cfg_options={"model.head.max_spans": 2})
    assert {len(one["predicted_times"]) for one in found} == {2}
    with pytest.raises(InputError, match=r"model\.backbone\.dilations=.*, not \[2\], which is fixed in its graph"):
        run_test(model, data_root=own_root, cfg_options={"model.backbone.dilations": [2]})
    for option in dict(amp=True), dict(device="cuda"), dict(launcher="pytorch"):
        with pytest.raises(InputError, match="one process, on the CPU and in float32"):
            run_test(model, data_root=own_root, **option)
    meta = own_root / "video/meta.json"
    meta.write_text(meta.read_text().replace('"generated"', '"other"'))
    with pytest.raises(InputError, match=r"match\.onnx: was trained on video features from generated, not other"):
        run_test(model, data_root=own_root)


def recorded(change):
    def edit(model):
        [entry] = [one for one in model.metadata_props if one.key == META_KEY]
        change(meta := json.loads(entry.value))
        entry.value = json.dumps(meta)

    return edit


def outside(tensor):
    tensor.ClearField("raw_data")
    tensor.external_data.add(key="location", value="weights.bin")
    tensor.data_location = onnx.TensorProto.EXTERNAL


def first_constant(model):
    return next(node for node in model.graph.node if node.op_type == "Constant").attribute[0].t


def poison(model):
    for tensor in model.graph.initializer:
        tensor.raw_data = b"\xff" * len(tensor.raw_data)


EDITS = {
    "keeps data in other files": lambda model: outside(model.graph.initializer[0]),
    "other files, which are never loaded": lambda model: outside(first_constant(model)),
    "custom operators": lambda model: setattr(model.graph.node[-1], "domain", "com.example"),
    "cannot be loaded by ONNX Runtime": lambda model: setattr(model.graph.node[-1], "op_type", "Unheard"),
    "not written by `handtraj export`": lambda model: model.ClearField("metadata_props"),
    "its metadata is no record": lambda model: setattr(model.metadata_props[0], "value", "{"),
    "decoding its graph's outputs failed": lambda model: model.graph.output.pop(),
    "NaN": poison,
    "upgrade": recorded(lambda meta: meta.update(format_version=99)),
    "impossible step_sec": recorded(lambda meta: meta["dataset_meta"].update(step_sec="x")),
    "is not registered": recorded(lambda meta: meta["record"]["dataset"].update(pipeline=[dict(type="os.getcwd")])),
    "'torch.nn.Identity', which": recorded(lambda meta: meta["record"]["model"].update(type="torch.nn.Identity")),
}


@pytest.mark.parametrize("message", EDITS)
def test_a_foreign_or_edited_file_gets_one_message(handtraj, match, data_root, tmp_path, message):
    EDITS[message](model := onnx.load(match[1]))
    (path := tmp_path / "edited.onnx").write_bytes(model.SerializeToString())
    status, _, err = handtraj("test", path, "--data-root", data_root)
    assert status == 1 and f"error: {path}: " in err and message in err


def test_a_file_that_is_no_model_gets_one_message(handtraj, match, data_root, tmp_path):
    path = tmp_path / "bad.onnx"
    assert f"{path}: cannot be read: No such file" in handtraj("test", path, "--data-root", data_root)[2]
    for content in b"", b"not a model\n", match[1].read_bytes()[:5000], match[0].read_bytes():
        path.write_bytes(content)
        assert f"{path}: is cut off, damaged or not an ONNX" in handtraj("test", path, "--data-root", data_root)[2]


def test_export_refuses_before_the_work(handtraj, match, tmp_path, monkeypatch):
    checkpoint, model = match
    (tmp_path / "folder.onnx").mkdir()
    assert "would be lost" in handtraj("export", checkpoint, "--out", checkpoint)[2]
    assert "must end in .onnx" in handtraj("export", checkpoint, "--out", tmp_path / "best.pth")[2]
    assert "it is a folder" in handtraj("export", checkpoint, "--out", tmp_path / "folder.onnx")[2]
    assert "give its checkpoint" in handtraj("export", model, "--out", tmp_path / "new.onnx")[2]
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "the 'onnx' extra" in handtraj("export", checkpoint, "--out", tmp_path / "new.onnx")[2]
    assert [path.name for path in tmp_path.iterdir()] == ["folder.onnx"]
