"""Validation, ``test``, a bare Runner, an exported file and ``ask`` give one answer."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from mmengine.runner import Runner

from handtraj_plugin import InputError, NLQInferencer, apis, config_names
from handtraj_plugin.apis.extract import extract_text
from handtraj_plugin.checkpoints.differences import differences
from handtraj_plugin.checkpoints.reading import read_checkpoint
from handtraj_plugin.engine.config import load_config, set_feature_widths
from handtraj_plugin.extractors.encoders import build_encoder
from handtraj_plugin.fileio.annotations import read_annotations
from handtraj_plugin.fileio.features import FeatureStore
from handtraj_plugin.fileio.predictions import read_predictions
from handtraj_plugin.inference.loops import PredictorValLoop
from handtraj_plugin.inference.predictor import Predictor
from handtraj_plugin.registry import TASK_UTILS, TRANSFORMS

OWN_MODEL = str(Path(__file__).parents[2] / "examples/own_project/model_config.py")
NEW = ["When did I first see blue after red?", "the the green blue", "When did I last see green red?"]
# Eight channels leave little room for a question to be new.
BRIEFLY = {"train_cfg.max_epochs": 3, "train_cfg.val_interval": 3, "model.fallback": dict(max_wording=0.05)}


@pytest.fixture(scope="module")
def siglip(samples):
    return str(samples / "v1_match/siglip")


@pytest.fixture(scope="module")
def root(samples, siglip, tmp_path_factory):
    """Its validation split has the questions of training, and new ones."""
    root = shutil.copytree(samples / "v1_match/root", tmp_path_factory.mktemp("one") / "root")
    with (root / "annotations/val.csv").open("a") as labels:
        labels.write("\n" + "".join(f"c,{question},1,3\n" for question in NEW))
    extract_text(root, build_encoder(siglip))
    return root


@pytest.fixture(scope="module")
def match(root, siglip):
    return apis.train("small/match", root, work_dir=root / "match", encoder=siglip, progress=False, cfg_options=BRIEFLY)


@pytest.fixture
def tested(root, siglip, tmp_path):
    def run(*model, data_root=root, **options):
        apis.test(*model, data_root=data_root, encoder=siglip, out=tmp_path / "test.json", progress=False, **options)
        return in_rows(tmp_path / "test.json", data_root)

    return run


def in_rows(path, root):
    by_uid = {one.uid: one for one in read_predictions(path)}
    return [by_uid[query.uid] for query in read_annotations(root / "annotations/val.csv")]


def asked(root, *model, **options):
    texts = [query.text for query in read_annotations(root / "annotations/val.csv")]
    return NLQInferencer(*model, **options)("c", texts, data_root=root)


def assert_same(predictions, answers):
    for one, answer in zip(predictions, answers, strict=True):
        np.testing.assert_allclose(one.spans_sec, np.array(answer["spans"])[:, :2], atol=0.005)
        assert (one.source, one.found) == (answer["source"], answer["found"])
        assert one.confidence == pytest.approx(answer["confidence"], abs=2e-3)


@pytest.mark.parametrize("config", ["small/match", "small/handtraj", OWN_MODEL])
def test_validation_test_a_bare_runner_and_ask_agree(config, root, siglip, tested, tmp_path):
    options = BRIEFLY | {"val_evaluator.out_file": str(tmp_path / "val.json")}
    last = apis.train(config, root, work_dir=tmp_path / "run", encoder=siglip, progress=False, cfg_options=options)
    answers = asked(root, config, last, encoder=siglip, cfg_options=BRIEFLY)
    assert {answer["source"] for answer in answers} == {"trained", "untrained"}
    assert_same(in_rows(tmp_path / "val.json", root), answers)
    assert_same(tested(config, last, cfg_options=BRIEFLY), answers)

    options = {"test_evaluator.out_file": str(tmp_path / "bare.json"), "test_cfg.encoder": siglip}
    cfg = load_config(config, data_root=root, cfg_options=BRIEFLY | options | dict(work_dir=str(tmp_path / "bare")))
    set_feature_widths(cfg, dict(video_dim=8, text_dim=8))
    cfg.val_cfg = {}  # a stock loop gives way to ours
    runner = Runner.from_cfg(cfg)
    runner.train()
    assert isinstance(runner.val_loop, PredictorValLoop)
    runner.test()
    assert_same(in_rows(tmp_path / "bare.json", root), answers)


def test_an_exported_file_is_tested_and_asked_as_its_checkpoint_is(match, root, siglip, tested, tmp_path):
    exported, answers = apis.export(match, tmp_path / "match.onnx"), asked(root, None, match, encoder=siglip)
    assert_same(tested(exported), answers)
    assert_same(tested(match), asked(root, None, exported, encoder=siglip))


def test_hidden_video_is_not_read_and_blank_video_has_one_source(match, root, siglip, tested, tmp_path):
    blank = shutil.copytree(root, tmp_path / "blank", ignore=shutil.ignore_patterns("match"))
    store = FeatureStore(blank / "video")
    store.write("c", 0 * store.read("c"))
    answers = asked(blank, None, match, encoder=siglip)
    assert {answer["source"] for answer in answers} == {"trained"}
    assert_same(tested(match, data_root=blank), answers)
    assert_same(tested(match, drop=["video"]), answers)


@pytest.mark.parametrize("option", [{"model.fallback": None}, {"post_processors": ["WordsOfOrder", "Confidence"]}])
def test_the_fallback_can_be_turned_off(match, root, siglip, tested, option):
    answers = asked(root, None, match, encoder=siglip, cfg_options=option)
    assert {answer["source"] for answer in answers} == {"trained"}
    assert_same(tested(match, cfg_options=option), answers)


def test_a_question_that_the_encoder_cannot_read_is_answered_only_if_it_was_taught(
    match, root, siglip, tested, tmp_path
):
    question, refusal = "鍵はどこ?", "cannot read the script of '鍵はどこ.*--encoder google/siglip2-base"
    with pytest.raises(InputError, match=refusal):
        NLQInferencer(encoder=siglip)(tmp_path, ["red", question])  # before it looks for videos
    with pytest.raises(InputError, match=f"{refusal}.* without this checkpoint"):
        NLQInferencer(None, match, encoder=siglip, cfg_options={"model.fallback.max_wording": 0})(
            "c", question, data_root=root
        )
    with pytest.raises(InputError, match="has no words"):
        NLQInferencer(encoder=siglip)("c", "???", data_root=root)
    assert NLQInferencer(encoder=siglip)("c", "the jalapeño", data_root=root)[0]["spans"]

    own = shutil.copytree(root, tmp_path / "own", ignore=shutil.ignore_patterns("match"))
    for split, clip in ("train", "a"), ("val", "c"):
        with (own / f"annotations/{split}.csv").open("a", encoding="utf-8") as labels:
            labels.write(f"\n{clip},{question},1,3\n")
    extract_text(own, build_encoder(siglip))
    *others, skipped = tested(untrained=True, data_root=own)
    assert not skipped.moments and skipped.found is False and all(one.moments for one in others)
    taught = apis.train("small/match", own, work_dir=own / "run", encoder=siglip, progress=False, cfg_options=BRIEFLY)
    [answer] = NLQInferencer(None, taught, encoder=siglip)("c", question, data_root=own)
    assert answer["source"] == "trained" and answer["spans"]


def test_max_spans_holds_for_every_answer_or_is_refused(match, root, siglip, tested):
    narrow = {"model.short_height": 0.0}  # or one span fills each of these short clips
    for predictions in (
        tested(match, cfg_options={"model.head.max_spans": 1}),
        tested(untrained=True, cfg_options=narrow | {"model.max_spans": 1}),
    ):
        assert {len(one.spans_sec) for one in predictions} == {1}
    assert max(len(one.spans_sec) for one in tested(untrained=True, cfg_options=narrow)) > 1
    answers = asked(root, encoder=siglip, cfg_options=narrow | {"model.max_spans": 1})
    assert {len(one["spans"]) for one in answers} == {1}
    with pytest.raises(InputError, match="'head'"):
        tested(untrained=True, cfg_options={"model.head.max_spans": 12})


def test_a_checkpoint_brings_its_post_processors_and_their_settings(match, tested, samples, caplog):
    record = read_checkpoint(match)["meta"]["record"]
    names = [step["type"] for step in record["post_processors"]]
    assert record["defaults"]["CloserLook"]["frames"] == 24 and "stride" in record["defaults"]["zero_shot"]
    stored = read_checkpoint(samples / "v2/match.pth")["meta"]["record"]["post_processors"]
    assert [step["type"] for step in stored] == names

    without = load_config("small/match")
    without.post_processors, without.model.fallback = [], BRIEFLY["model.fallback"]
    assert "untrained" in {one.source for one in tested(without, match)}
    assert "Using the checkpoint's settings" in caplog.text


def test_a_post_processor_of_ones_own_sees_each_question_once(match, tested):
    seen = []

    @TASK_UTILS.register_module(force=True)
    class Later:
        def __call__(self, prediction, search):
            seen.append(search.query.uid)
            return replace(prediction, spans_sec=prediction.spans_sec + 1)

    own, later = (tested(match, cfg_options={"post_processors": steps}) for steps in ([], ["Later"]))
    np.testing.assert_allclose(later[0].spans_sec, own[0].spans_sec + 1, atol=1e-3)
    assert sorted(seen) == sorted(one.uid for one in own)


def test_the_configs_for_ego4d_leave_the_networks_spans_alone():
    configs = [load_config(name) for name in config_names() if name.startswith("ego4d/")]
    assert {step["type"] for cfg in configs for step in cfg.post_processors} == {"Confidence"}


def test_only_absolute_paths_are_no_difference():
    def found(old, new):
        return differences(*(dict(model=dict(name=one)) for one in (old, new)), "model")

    assert found("google/siglip", "openai/clip") and not found("../first.json", "../second.json")


def test_several_clips_of_a_root_are_asked_together(handtraj, match, root, siglip):
    command = "--data-root", root, "--checkpoint", match, "--encoder", siglip, "--json"
    [both], [first], [second] = (json.loads(handtraj("ask", *clips, "red", *command)[1]) for clips in ("ab", "a", "b"))
    assert both["query"] == "red" and len(set(both["videos"])) == 2
    assert both["spans"][0] == max(first["spans"][0], second["spans"][0], key=lambda span: span[2])


def test_a_transform_of_the_video_parts_no_answers(match, root, siglip, tested):
    @TRANSFORMS.register_module(force=True)
    class Centred:
        def __call__(self, results):
            return results | dict(video=results["video"] - results["video"].mean(0))

    options = {"dataset.pipeline": [dict(type="Centred")]}
    assert_same(tested(match, cfg_options=options), asked(root, None, match, encoder=siglip, cfg_options=options))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"post_processors.2.frames": "all"}, "CloserLook's frames must be a number such as 24, not 'all'"),
        ({"post_processors.0.zero_shot.stride": None}, "ZeroShot's stride must be a number"),
        ({"post_processors": [], "model.fallback.max_wording": 0.5}, "needs ZeroShotFallback"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(match, tested, options, message):
    with pytest.raises(InputError, match=message):
        tested(match, cfg_options=options)


def test_options_reach_their_place_and_leave_the_model_as_it_was(match, root, siglip, tested):
    assert {one.dropped for one in tested(match, cfg_options={"test_cfg.drop": "video"})} == {("video",)}
    assert NLQInferencer(encoder=siglip, cfg_options={"model.stride": 1}).predictor.extractors.stride == 1
    with pytest.raises(InputError, match="needs a checkpoint"):
        tested("small/match", untrained=True)
    ask = NLQInferencer(checkpoint=match, encoder=siglip, in_order=True)
    ask("c", ["red", "green"], data_root=root)
    assert Predictor(ask.predictor.model).max_spans == 5
