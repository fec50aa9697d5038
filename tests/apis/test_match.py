"""What the match models promise, on small generated roots that they learn in seconds."""

import json
import os
import zlib

import numpy as np
import pytest
import torch

from handtraj_plugin import NLQInferencer
from handtraj_plugin.apis import test as run_test
from handtraj_plugin.apis import train
from handtraj_plugin.apis.study import study
from handtraj_plugin.errors import InputError
from handtraj_plugin.fileio.annotations import read_annotations
from handtraj_plugin.fileio.features import FeatureMeta, FeatureStore
from handtraj_plugin.fileio.hands import write_hands
from handtraj_plugin.fileio.predictions import read_predictions
from handtraj_plugin.structures import Clip, HandTrack, Query, TimeGrid

QUICK = {"model.backbone.width": 32, "train_cfg.max_epochs": 2, "train_dataloader.batch_sampler.min_batches": 40}
QUICK |= {"optim_wrapper.optimizer.lr": 6e-3, "param_scheduler.0.end": 1, "param_scheduler.1.begin": 1}
STEPS, WIDTH = 60, 64


def code(name):
    return np.random.default_rng(zlib.crc32(name.encode())).standard_normal(WIDTH, np.float32)


def write_root(root, splits, *, scene="kitchen", looks=code, kind="toy"):
    """Each clip shows its ``things`` in a random order for 4 s each. "left" and "right" are one sweep of a hand and its
    reverse, and look alike. A thing is labelled as never happening after "no ", and not at all after "unasked "."""
    video, text, rng = FeatureStore(root / "video"), FeatureStore(root / "text", "text"), np.random.default_rng(0)
    video.write_meta(FeatureMeta(kind, 0.5))
    text.write_meta(FeatureMeta("toy", extra=dict(embeddings=True)))
    (root / "annotations").mkdir()
    for split, (count, things) in splits.items():
        rows = ["video,query,start,end"]
        for clip in (f"{split}{number}" for number in range(count)):
            frames = 2 * code(scene) + 0.3 * rng.standard_normal((STEPS, WIDTH), np.float32)
            times, landmarks = np.arange(4 * STEPS) / 8, np.zeros((4 * STEPS, 2, 21, 4), np.float32)
            for slot, thing in zip(rng.permutation(5), things, strict=False):
                start = 6 * slot + rng.integers(4) / 2
                if thing.startswith("no "):
                    rows.append(f"{clip},{thing[3:]},none,")
                    continue
                name = thing.removeprefix("unasked ")
                frames[int(2 * start) : int(2 * start) + 8] += looks("sweep" if name in ("left", "right") else name)
                rows += [f"{clip},{name},{start},{start + 3.5}"] * (name == thing)
                if name in ("left", "right"):
                    during, path = (times >= start) & (times < start + 4), np.linspace(0.2, 0.7, 32)
                    hand = np.c_[0.1 * code("hand")[:42].reshape(21, 2) / 3 + [0, 0.5], np.zeros(21), np.ones(21)]
                    landmarks[during, 1] = hand + (path if name == "right" else path[::-1])[:, None, None] * [
                        1,
                        0,
                        0,
                        0,
                    ]
            video.write(clip, frames)
            write_hands(root / "hands" / f"{clip}.npz", HandTrack(landmarks, times))
        (path := root / "annotations" / f"{split}.csv").write_text("\n".join(rows))
        for query in read_annotations(path):
            text.write(query.uid, code(query.text)[None], embedding=code(query.text))
    return root


def answers(checkpoint, root, folder, **options):
    """By the untrained model without a checkpoint."""
    out = folder / "answers.json"
    if checkpoint is None:
        return run_test(data_root=root, untrained=True, out=out, **options), read_predictions(out)
    return run_test(checkpoint, data_root=root, out=out, progress=False, **options), read_predictions(out)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """A root in which a mug does not look as the encoder expects, and a ``small/match`` trained on it."""
    things = ["mug", "pan", "unasked jar", "unasked tap"]
    splits = dict(train=(8, things), val=(6, things), test=(6, ["mug", "mug", "no pan", "jar", "tap"]))
    root = write_root(tmp_path_factory.mktemp("taught"), splits, looks=lambda name: code(name.replace("mug", "odd")))
    return root, train("small/match", root, work_dir=root / "run", progress=False, cfg_options=QUICK)


def test_labels_correct_the_untrained_score(taught, tmp_path):
    root, checkpoint = taught
    untrained = answers(None, root, tmp_path, metrics=["R1@0.7"])[0]["overall"]
    assert 45 < untrained["R1@0.5"] < 75 and "R1@0.7" in untrained
    assert answers(checkpoint, root, tmp_path)[0]["overall"]["R1@0.5"] == 100


def test_wording_that_it_never_saw_gets_the_untrained_answer(taught, tmp_path):
    root, checkpoint = taught
    new = {query.uid for query in read_annotations(root / "annotations/test.csv") if query.text in ("jar", "tap")}

    def spans(checkpoint, **options):
        found = answers(checkpoint, root, tmp_path, split="test", **options)[1]
        return {one.uid: one.spans_sec.round(3).tolist() for one in found if one.uid in new}

    assert len(new) == 12 and spans(checkpoint) == spans(None)
    assert spans(checkpoint, cfg_options={"model.fallback.max_wording": 1000}) != spans(None)


def test_a_taught_question_gets_the_trained_answer_in_any_scene(handtraj, taught, tmp_path):
    looks = lambda name: code(name.replace("mug", "odd"))  # noqa: E731
    other = write_root(tmp_path / "garage", dict(val=(4, ["mug", "pan", "jar"])), scene="garage", looks=looks)
    scores, found = answers(taught[1], other, tmp_path)
    assert scores["overall"]["R1@0.5"] == 100 > answers(None, other, tmp_path)[0]["overall"]["R1@0.5"]
    assert sorted(one.source for one in found) == ["trained"] * 8 + ["untrained"] * 4
    status, out, _ = handtraj("test", taught[1], "--data-root", other)
    assert status == 0 and "8 trained" in out and "4 untrained" in out


@pytest.mark.parametrize("padded", [False, True])  # as on a GPU
def test_the_timelines_that_rank_a_folder_are_those_of_the_answers(taught, padded):
    root, checkpoint = taught
    predictor, store = NLQInferencer(checkpoint=checkpoint).predictor, FeatureStore(root / "video")
    model, kitchen = predictor.model, store.read("test0")
    model.data_preprocessor.buckets, predictor.post_processors = padded, []
    clips = [Clip("", x, TimeGrid(len(x), 0.5), 30) for x in (kitchen, store.read("test1")[:37], 0 * kitchen)]
    query = Query(clip_uid="", annotation_uid="", query_idx=0, text="", tokens=code("mug")[None], embedding=code("mug"))
    encoded = [(predictor.encoded(model, clip), clip.grid) for clip in clips]
    assert (encoded[1][0].frames.mask.shape[1] > 37) == padded
    with torch.autocast("cpu"):  # a caller's own
        timelines = model.timelines(encoded, predictor.questions(model, [query]))
    for clip, [timeline] in zip(clips, timelines, strict=True):
        np.testing.assert_allclose(timeline, predictor([clip], [query])[0].timeline, atol=1e-5)


def test_both_answers_are_listed_and_scores_tell_which_clips_have_none(taught, tmp_path):
    root, checkpoint = taught
    scores, found = answers(checkpoint, root, tmp_path, split="test", metrics=["R2@0.3", "R1@0.3"], any_answer=False)
    assert scores["overall"]["R2@0.3"] == 100 > scores["overall"]["R1@0.3"]
    text = {query.uid: query.text for query in read_annotations(root / "annotations/test.csv")}
    mug, pan = ([one.scores[0] for one in found if text[one.uid] == name] for name in ("mug", "pan"))
    assert 0 < max(pan) < min(mug) <= 1 and all((np.diff(one.scores) <= 0).all() for one in found)


def test_hands_raise_accuracy_by_telling_a_motion_from_its_reverse(tmp_path):
    things = ["left", "right"]
    root = write_root(tmp_path / "data", dict(train=(12, things), val=(12, things)), kind="other")
    names = ["small/match", "small/handtraj_match", "small/handtraj_match_shuffled"]
    options = QUICK | {"train_cfg.max_epochs": 3}
    without, hands, shuffled = study(names, root, seeds=1, work_dir=tmp_path, workers=1, cfg_options=options)["rows"]
    assert hands["R1@0.3"] > 90 and max(without["R1@0.3"], shuffled["R1@0.3"]) < 70
    assert hands["against"]["small/match"]["R1@0.3"]["interval"][0] > 0
    with pytest.raises(InputError, match=r"no untrained score.*of other.*of toy"):
        run_test(data_root=root, untrained=True)


def test_a_study_holds_out_each_video_resumes_and_redoes_what_changed(handtraj, tmp_path):
    root = write_root(tmp_path / "data", dict(train=(5, ["mug", "pan", "no jar"])))
    command = ["study", "small/match", "--data-root", root, "--work-dir", tmp_path / "runs", "--seeds", 2, "--folds", 2]
    command += ["--cfg-options", "model.backbone.width=8", "train_cfg.max_epochs=1"]
    status, out, log = handtraj(*command, "--json", "--workers", 1)
    result = json.loads(out)
    match, untrained = result["rows"]
    assert status == 0 and "4 of 4 runs" in log and (result["n"], result["clips"], result["folds"]) == (10, 5, 2)
    assert untrained["name"] == "untrained" and untrained["R1@0.3"] == 100
    assert match["by_seed"][0] != match["by_seed"][1] and match["core_minutes"] > 0
    assert match["against"]["untrained"]["mIoU"]["difference"] == pytest.approx(match["mIoU"] - untrained["mIoU"])
    runs = sorted((tmp_path / "runs").glob("*/seed0-fold*"))
    for run in runs:  # no clip is both trained on and tested
        tested = {one.clip_uid for one in read_predictions(run / "predictions.json")}
        trained = (
            next(run.glob("*/vis_data/config.py")).read_text().partition("\ntrain_dataloader")[2].split("\nval_")[0]
        )
        assert [f"'train{n}'" in trained for n in range(5)] == [f"train{n}" not in tested for n in range(5)]

    for run in runs:  # as after a kill between training and testing; two processes finish them
        os.unlink(run / "predictions.json")
    status, out, log = handtraj(*command, "--workers", 2)
    assert status == 0 and "2 of 4 runs" in log and "Against untrained" in out and f"{match['mIoU']:.1f}" in out
    labels = root / "annotations/train.csv"
    labels.write_text(labels.read_text().rpartition("\n")[0])
    assert "2 of 2 runs" in handtraj(*command, "--seeds", 1, "--workers", 1)[2]


@pytest.mark.parametrize(
    "options, message",
    [
        (dict(folds=9), "has 8 videos; --folds must be"),
        (dict(folds="person"), "--folds must be 'video'"),
        (dict(seeds=0), "one seed"),
        (dict(metrics=["R0"]), "R0"),
        (dict(configs=["small/match"] * 2), "given twice"),
    ],
)
def test_a_study_that_cannot_work_is_refused_before_any_training(taught, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        study(**{"configs": "small/match", "data_root": taught[0], "work_dir": tmp_path} | options)
    assert not list(tmp_path.iterdir())
