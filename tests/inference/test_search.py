"""Ranking, ``found`` and a change of model, on features that stand in for videos."""

import shutil
import zlib

import numpy as np
import pytest

from handtraj_plugin import InputError, NLQInferencer, apis
from handtraj_plugin.apis.extract import extract_text
from handtraj_plugin.extractors import cache
from handtraj_plugin.extractors.encoders import FrozenEncoder
from handtraj_plugin.extractors.scan import Scan, scan_video
from handtraj_plugin.fileio.annotations import read_annotations, read_labels
from handtraj_plugin.fileio.features import FeatureMeta, FeatureStore
from handtraj_plugin.fileio.predictions import read_predictions
from handtraj_plugin.inference.post_processors.confidence import Chances, Confidence
from handtraj_plugin.inference.predictor import _merged
from handtraj_plugin.structures import Prediction

WIDTH, STEP_SEC = 64, 16 / 30
ACTIONS = ("whisking", "peeling", "pouring")


def direction(text):
    return np.random.default_rng(zlib.crc32(text.encode())).standard_normal(WIDTH, np.float32)


class Words(FrozenEncoder):
    """Each text is a random direction. A source such as ``"3"`` adds that much of a direction that all share."""

    def encode_frames(self, frames):
        raise AssertionError

    def encode_tokens(self, texts):
        return [direction(text)[None] for text in texts]

    def embed_texts(self, texts):
        return np.stack([direction(text) + float(self.source) * direction("common") for text in texts])


class Alike(Words):
    """Words of order change no token."""

    def encode_tokens(self, texts):
        return super().encode_tokens(["whisking"] * len(texts))


def frames(seed, steps=60, **rows):
    """Noise on the shared direction, with each named action at its row and the nine after it."""
    features = direction("common") + np.random.default_rng(seed).standard_normal((steps, WIDTH), np.float32)
    for action, row in rows.items():
        features[row : row + 10] += 2 * direction(action)
    return features


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Makes a folder whose videos decode to the given features."""
    monkeypatch.setenv("HANDTRAJ_CACHE", str(tmp_path / "cache"))

    def make(videos):
        (tmp_path / "day").mkdir()
        for index in range(len(videos)):
            (tmp_path / f"day/{index}.mp4").write_text(str(index))

        def scan(path, *args, stride, **kwargs):
            return Scan(videos[int(path.stem)][::stride], None, len(videos[int(path.stem)]) * STEP_SEC, (4, 3))

        def scan_times(path, times_sec, *args):
            return videos[int(path.stem)][[round(time_sec / STEP_SEC) for time_sec in times_sec]]

        monkeypatch.setattr(cache, "scan_video", scan)
        monkeypatch.setattr(cache, "scan_times", scan_times)
        return tmp_path / "day"

    return make


def test_spans_of_one_moment_are_listed_once():
    def spans(clip, *rows):
        rows = np.array(rows, float)
        return Prediction(clip_uid=clip, annotation_uid="", query_idx=0, spans_sec=rows[:, :2], scores=rows[:, 2])

    predictions = {"a": spans("a", [4, 8, 0.9], [5, 9, 0.8], [2, 4, 0.7], [20, 22, 0.1]), "b": spans("b", [4, 8, 0.5])}
    assert _merged(predictions).moments == [("a", 4, 8, 0.9), ("b", 4, 8, 0.5), ("a", 20, 22, 0.1)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A data root whose frames are in ``frames/``, and a match model trained on it."""
    root, rows = tmp_path_factory.mktemp("root"), {"train": [], "val": []}
    store = FeatureStore(root / "frames")
    store.write_meta(FeatureMeta("0", STEP_SEC))
    for seed in range(7):
        places = dict(zip(np.random.default_rng(seed).permutation(ACTIONS), (5 + seed, 35), strict=False))
        store.write(f"c{seed}", frames(seed, **places))
        for action in ACTIONS:
            times = ",".join(f"{(places[action] + k) * STEP_SEC}" for k in (-0.5, 9.5)) if action in places else "none,"
            rows["val" if seed == 6 else "train"].append(f"c{seed},{action},{times}")
    (root / "annotations").mkdir()
    for split, lines in rows.items():
        (root / f"annotations/{split}.csv").write_text("\n".join(["video,query,start,end", *lines]))
    extract_text(root, Words("0"))
    options = {"dataset.data_prefix.video": "frames", "train_cfg.max_epochs": 6, "train_cfg.val_interval": 6}
    apis.train("small/match", root, work_dir=root / "run", cfg_options=options)
    return root


def test_ask_gives_the_spans_of_test(root, tmp_path):
    """With the checkpoint's own ``data_prefix``, and with features whose step is within 1% of its own."""

    other = FeatureStore(tmp_path / "frames")
    other.write_meta(FeatureMeta("0", STEP_SEC * 1.009))
    other.write("c6", FeatureStore(root / "frames").read("c6"))
    queries, moved = read_annotations(root / "annotations/val.csv"), str(other.path)
    for checkpoint, options in (
        (root / "run/last.pth", {}),
        (root / "run/last.pth", {"dataset.data_prefix.video": moved}),
        (None, {"dataset.data_prefix.video": moved}),
    ):
        if checkpoint:
            apis.test(None, checkpoint, root, out=tmp_path / "out.json", work_dir=tmp_path, cfg_options=options)
        else:
            apis.test(data_root=root, untrained=True, out=tmp_path / "out.json", cfg_options=options)
        ask = NLQInferencer(checkpoint=checkpoint, encoder=Words("0"), cache=False, cfg_options=options)
        tested = {prediction.uid: prediction.spans_sec for prediction in read_predictions(tmp_path / "out.json")}
        for query, answer in zip(queries, ask("c6", [query.text for query in queries], data_root=root), strict=True):
            np.testing.assert_allclose(np.array(answer["spans"])[:, :2], tested[query.uid], atol=0.005)


def test_a_library_changes_its_model_and_keeps_its_features(root, folder, checkpoint, monkeypatch):
    videos = [frames(10 + seed, peeling=20) for seed in range(12)] + [frames(30, peeling=5, whisking=40)]
    library = NLQInferencer(encoder=Words("0")).library(folder(videos))
    library.index()
    untrained, features = library.ask("whisking"), library.clip("12.mp4", hands=False).features
    with pytest.raises(InputError):
        library.use(checkpoint)
    assert library.checkpoint is None and library.ask("whisking").moments == untrained.moments

    library.use(root / "run/last.pth")
    monkeypatch.setattr("handtraj_plugin.models.Match.encode", None)  # no question encodes a video again
    trained = library.ask("whisking")
    assert trained.found and trained.moments[0][:3] == pytest.approx(("12.mp4", 21.1, 26.4), abs=1.1)
    assert trained.moments[0].score != untrained.moments[0].score and len(trained.moments) == 5
    assert trained.confidence == trained.moments[0].score > library.ask("pouring").confidence
    np.testing.assert_array_equal(library.clip("12.mp4", hands=False).features[::2], features)

    library.use(None)
    assert library.ask("whisking").moments == untrained.moments


def test_the_wording_alone_decides_who_answers_and_one_list_has_one_source(root, folder):
    new_scene = frames(40, whisking=10) - 4 * direction("common")
    library = NLQInferencer(encoder=Words("0")).library(folder([frames(41, whisking=20), frames(42), new_scene]))
    library.index()
    library.use(root / "run/last.pth")
    taught, new = library.ask_all(["whisking", "riding a horse"])
    assert {one.video for one in taught.moments[:2]} == {"0.mp4", "2.mp4"}
    for answer, source in (taught, "trained"), (new, "untrained"):
        assert {answer.source, *(one.source for one in answer.by_clip.values())} == {source}


def test_a_new_wording_gets_the_answer_that_it_gets_without_the_checkpoint(root, folder, tmp_path):

    questions = ["When did I last ride?", "When did I ride after I jumped?", "Where was the hat before I dropped it?"]
    videos = [frames(60 + seed, 90, riding=10 + 50 * seed, jumping=40) for seed in (0, 1)]
    day, encoder, checkpoint = folder(videos), Words("0"), root / "run/last.pth"
    plain, trained = (NLQInferencer(checkpoint=one, encoder=encoder)(day, questions) for one in (None, checkpoint))
    assert trained == plain and {answer["source"] for answer in trained} == {"untrained"}

    other = shutil.copytree(root, tmp_path / "root", ignore=shutil.ignore_patterns("run"))
    (other / "annotations/val.csv").write_text("video,query,start,end\n" + "".join(f"c6,{q},1,2\n" for q in questions))
    extract_text(other, encoder)
    options = dict(encoder=encoder, cfg_options={"dataset.data_prefix.video": "frames"})
    asked = NLQInferencer(**options)("c6", questions, data_root=other)
    apis.test(data_root=other, untrained=True, out=tmp_path / "a.json", **options)
    apis.test(None, checkpoint, other, out=tmp_path / "b.json", **options)
    for name in "ab":
        by_uid = {one.uid: one for one in read_predictions(tmp_path / f"{name}.json")}
        for answer, query in zip(asked, read_annotations(other / "annotations/val.csv"), strict=True):
            tested = by_uid[query.uid]
            np.testing.assert_allclose(tested.spans_sec, np.array(answer["spans"])[:, :2], atol=0.005)
            assert (tested.confidence, tested.found) == (pytest.approx(answer["confidence"], abs=2e-3), answer["found"])


def test_a_trained_model_takes_steps_in_order_across_files(root, folder):
    day = folder([frames(70, whisking=10), frames(71, peeling=10, whisking=40)])
    ask = NLQInferencer(checkpoint=root / "run/last.pth", encoder=Words("0"), in_order=True)
    steps = ask(day, ["whisking", "peeling", "whisking"])
    assert [step["videos"][0][-5:] for step in steps] == ["0.mp4", "1.mp4", "1.mp4"]
    assert [step["spans"][0][0] for step in steps] == pytest.approx([5.1, 5.1, 21.1], abs=1.1)


def test_a_probability_is_trusted_only_so_far():
    seen, unseen, judge = (
        Chances(is_right=0.2, is_there=0.9),
        Chances(is_right=0.2, is_there=0.25),
        Confidence().trained,
    )
    assert [judge(0.8, chances, is_taught=True) for chances in (seen, unseen, None)] == [0.8, None, 0.8]
    assert [judge(0.8, chances, is_taught=False) for chances in (seen, unseen, None)] == [0.2, 0.05, None]
    assert judge(0.6, unseen, is_taught=True) == 0.05


def test_first_and_last_choose_among_the_likely_times_of_a_whole_folder(root, folder):
    day = folder([frames(80), *(frames(81 + seed, whisking=20) for seed in range(24)), frames(79)])
    ask = NLQInferencer(checkpoint=root / "run/last.pth", encoder=Alike("0"))
    first, last = ask(day, ["When did I first whisk?", "When did I last whisk?"])
    assert first["source"] == "trained" and [one["videos"][0].rpartition("/")[2] for one in (first, last)] == [
        "1.mp4",
        "24.mp4",
    ]


def test_without_a_shared_space_the_model_itself_judges(root, tmp_path):
    store = FeatureStore(tmp_path / "frames")
    store.write_meta(FeatureMeta("other", STEP_SEC))
    for name in (source := FeatureStore(root / "frames")).keys():  # noqa: SIM118
        store.write(name, source.read(name))
    options = {"dataset.data_prefix.video": str(store.path), "train_cfg.max_epochs": 15, "train_cfg.val_interval": 15}
    checkpoint = apis.train("small/match", root, work_dir=tmp_path / "run", cfg_options=options)
    store.write("new", frames(50, whisking=20, peeling=40))
    ask = NLQInferencer(checkpoint=checkpoint, text_encoder=Words("0"), cache=False)
    assert [answer["found"] for answer in ask(store.path / "new.npz", ACTIONS)] == [True, True, False]


def test_a_study_is_labelled_with_every_occurrence_and_what_was_skipped(root, folder, tmp_path):
    options = {"dataset.data_prefix.video": "frames", "train_cfg.val_interval": 30}
    checkpoint = apis.train("small/match", root, work_dir=tmp_path / "run", cfg_options=options)
    twice = np.concatenate([frames(90, whisking=10, peeling=30), frames(91, whisking=20)])
    day, inferencer = folder([twice, frames(92, pouring=20)]), dict(checkpoint=checkpoint, encoder=Words("0"))
    (day / "bad.mp4").write_text("no video")
    outputs, faults = dict(out=tmp_path / "found.csv", summary=tmp_path / "summary.csv"), []
    with pytest.MonkeyPatch.context() as patch:
        scan = cache.scan_video
        patch.setattr(
            cache,
            "scan_video",
            lambda path, *args, **more: (scan_video if path.stem == "bad" else scan)(path, *args, **more),
        )
        with pytest.raises(InputError, match=r"bad\.mp4"):
            apis.segment(day, steps=ACTIONS, **inferencer)
        first, second = apis.segment(day, steps=ACTIONS, on_fault=faults.append, **inferencer, **outputs)
    assert len(faults) == 1 and [one.step for one in first.segments] == ["whisking", "peeling", "whisking"]
    np.testing.assert_allclose([one.start_sec for one in first.segments], np.array([10, 30, 80]) * STEP_SEC, atol=1)
    assert (list(first.skipped), list(second.skipped)) == (["pouring"], ["whisking", "peeling"])
    assert read_labels(outputs["out"]) == first.rows() + second.rows()
    assert outputs["summary"].read_text().splitlines()[1].startswith("0.mp4,whisking,2,")

    library = NLQInferencer(**inferencer).library(day / "0.mp4")
    library.index()
    assert library.segment("0.mp4", [*ACTIONS, " Whisking."]).segments == first.segments
    with pytest.raises(InputError, match="not indexed"):
        library.segment("1.mp4", ACTIONS)


def test_a_split_is_segmented_from_its_stored_features(root, tmp_path):
    labels, found = root / "annotations/val.csv", tmp_path / "found.eaf"
    options = dict(checkpoint=root / "run/last.pth", steps=labels, data_root=root, encoder=Words("0"))
    apis.segment(**options, out=found, show_dir=tmp_path)
    assert apis.agree(tmp_path / "found.eaf", labels)["F1@50"] >= 80  # the brief training leaves one false step
    assert all(f">{text}<" in (tmp_path / "segments.svg").read_text() for text in ("c6", "labels", *ACTIONS))
    with pytest.raises(InputError, match="would be lost"):
        apis.segment(**options | dict(steps=ACTIONS), out=labels)
