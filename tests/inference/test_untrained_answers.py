"""Words of order, refining and confidence, on videos of plain colours."""

import json
import shutil

import numpy as np
import pytest

from handtraj_plugin import NLQInferencer
from handtraj_plugin.extractors.encoders import FrozenEncoder, build_encoder
from handtraj_plugin.fileio.predictions import read_predictions
from handtraj_plugin.inference.post_processors.confidence import Confidence, Evidence
from handtraj_plugin.inference.references import BLANK

pytest_plugins = ["tests.media"]


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDTRAJ_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def ask(colours):
    return NLQInferencer(encoder=build_encoder(*colours[1::2]))


@pytest.fixture(scope="module")
def video(tmp_path_factory, colour_video):
    """Red from 4, 16 and 28 s, green from 10 s and blue from 22 s, each for 4 s. The rest is black."""
    return colour_video(tmp_path_factory.mktemp("videos") / "a.mp4", "..rr.gg.rr.bb.rr....")


def test_words_of_order_choose_among_the_times(ask, video):
    expected = {
        "When did I first see red ?": (4, 8),
        "When did I last see red ?": (28, 32),
        "When did I see red after I saw green ?": (16, 20),
        "When did I last see red after green ?": (28, 32),
        "When did I see red before blue ?": (16, 20),
        "What did I do right after green ?": (13, 16.5),
        "What happened before I last saw red ?": (25.5, 29),
    }
    answers = ask(video, list(expected))
    np.testing.assert_allclose([one["spans"][0][:2] for one in answers], list(expected.values()), atol=0.5)
    assert all(one["found"] for one in answers)
    assert not any(one["found"] for one in ask(video, ["green after blue", "red after yellow", "yellow"]))


def test_files_are_ordered_by_recording_time_and_else_by_name(ask, tmp_path, write_video):
    def videos(folder, times):
        for name, time in times.items():
            letters = {"1": "..rr..", "9": "..gg.rr.", "10": "..rr..."}[name]
            frames = [np.full((32, 48, 3), [220 * (one == c) for c in "rgb"], np.uint8) for one in letters]
            tags = {"creation_time": f"2024-05-01T{time}:00Z"} if time else {}
            write_video(tmp_path / folder / f"{name}.mp4", frames, 2 * np.arange(len(frames)), tags=tags)
        questions = ["When did I first see red ?", "Where did I leave the red one?", "What happened after green ?"]
        return [one["videos"][0].rpartition("/")[2] for one in ask(tmp_path / folder, questions)]

    assert videos("timed", {"1": "12:00", "9": "13:00", "10": "08:00"}) == ["10.mp4", "9.mp4", "9.mp4"]
    assert videos("chapters", {"1": "12:00", "9": "12:00", "10": "12:00"}) == ["1.mp4", "10.mp4", "9.mp4"]
    assert videos("untimed", {"1": None, "9": None, "10": None}) == ["1.mp4", "10.mp4", "9.mp4"]


def test_refining_trims_the_quick_answer_and_keeps_its_frames(ask, video, monkeypatch):
    library = ask.library(video)
    library.index()
    encoded, encode = [], library.encoder.encode_frames
    monkeypatch.setattr(library.encoder, "encode_frames", lambda frames: encoded.extend(frames) or encode(frames))
    quick = library.ask("green", refine=False)
    assert not quick.is_final and not encoded
    final, count = library.ask("green"), len(encoded)
    errors = [np.abs(np.subtract(one.moments[0][1:3], (10, 14))).sum() for one in (quick, final)]
    assert final.is_final and 0 < count <= 24 and errors[1] < errors[0]
    assert library.ask("green").moments == final.moments and len(encoded) == count


@pytest.mark.parametrize("step", [16 / 30, 32 / 30])
def test_a_data_root_is_scored_with_the_answers_of_ask(handtraj, ask, colours, video, tmp_path, step):
    questions = ["green", "When did I see red after I saw green ?", "yellow"]
    (tmp_path / "annotations").mkdir()
    rows = "".join(f"a.mp4,{text},{span}\n" for text, span in zip(questions, ["10,14", "16,20", "none,"], strict=True))
    (tmp_path / "annotations/val.csv").write_text(f"video,query,start,end\n{rows}")
    root = ["--data-root", tmp_path]
    assert handtraj("extract", "video", video, "--step-sec", step, "--no-cache", *root, *colours)[0] == 0
    assert handtraj("extract", "text", *root, *colours)[0] == 0
    scores = json.loads(handtraj("test", "--untrained", *root, *colours, "--out", tmp_path / "a.json", "--json")[1])
    assert scores["overall"]["R1@0.5"] == scores["absent"]["AUROC"] == 100
    for tested, asked in zip(read_predictions(tmp_path / "a.json"), ask(video, questions), strict=True):
        np.testing.assert_allclose(tested.spans_sec[0, 0], asked["spans"][0][0], atol=0.005)
        assert (tested.confidence, tested.found) == (pytest.approx(asked["confidence"], abs=2e-3), asked["found"])
    status, _, err = handtraj("test", "--untrained", *root)
    assert status == 0 and "pass 'colours' with --encoder" in err


def test_steps_in_order(handtraj, video, colours):
    steps = ["red", "green", "red", "yellow", "blue", "red"]
    answers = json.loads(handtraj("ask", video, *steps, "--in-order", "--json", *colours)[1])
    assert [one["found"] for one in answers] == [step != "yellow" for step in steps]
    starts = [one["spans"][0][0] for one in answers if one["found"] and one["in_order"]]
    np.testing.assert_allclose(starts, [4, 10, 16, 22, 28], atol=0.5)
    out = handtraj("ask", video, "blue", "green", "red", "blue", "--in-order", *colours)[1]
    assert "order of the steps was given" in out and out.endswith("Steps not found: 1.\n")
    out = handtraj("ask", video, "blue", "red", "green", "red", "--in-order", *colours)[1]
    assert "1. blue\n  Out of order: 00:2" in out and out.endswith("out of order: 1.\nSteps not found: none.\n")


def test_a_longer_search_needs_more_evidence():
    rule, weak = Confidence(), Evidence(margin=0.07, spread=0.02)
    assert rule.calibrated(weak, 300).is_right > rule.found_from > rule.calibrated(weak, 100 * 3600).is_right
    assert rule.calibrated(Evidence(1, 1), 300).is_right == pytest.approx(rule.most)
    assert rule.calibrated(weak._replace(is_thing=True), 300) > rule.calibrated(weak, 300)


class Faint(FrozenEncoder):
    """As in real encoders, a fit is a small cosine, and a black frame fits every text better than a wrong one."""

    def encode_frames(self, frames):
        colours = np.stack([frame.mean((0, 1)) / 220 for frame in frames])
        return np.c_[colours, colours.max(1) < 0.1, np.full(len(frames), 5), np.zeros(len(frames))]

    def embed_texts(self, texts):
        named = [[colour in text.split() for colour in ("red", "green", "blue")] for text in texts]
        dark = [3.0 if text == BLANK else 1.5 if any(own) else 0.0 for text, own in zip(texts, named, strict=True)]
        return np.c_[2 * np.array(named), dark, np.zeros(len(texts)), np.ones(len(texts))]


def test_black_frames_are_never_found(tmp_path, colour_video):
    ask = NLQInferencer(encoder=Faint("faint"))
    green, red = ask(colour_video(tmp_path / "day/a.mp4", "bb...gg...bb"), ["green", "red"])
    assert green["found"] and green["spans"][0][:2] == pytest.approx([10, 14], abs=0.6)
    for start, end, _ in green["spans"] + red["spans"]:
        assert not any(start < time < end for time in (5, 9, 15, 19))

    [dark] = ask(colour_video(tmp_path / "day/b.mp4", "..."), "green")
    assert (dark["found"], dark["spans"]) == (False, [])
    assert {name[-5:] for name in ask(tmp_path / "day", "red")[0]["videos"]} == {"a.mp4"}


def test_a_clip_of_one_thing_is_found_whole(ask, tmp_path, colour_video):
    for colour in "rgb":
        colour_video(tmp_path / f"day/{colour}.mp4", 3 * colour)
    for place in tmp_path / "day", tmp_path / "day/g.mp4":
        [answer] = ask(place, "green")
        assert answer["found"] and answer["videos"][0].endswith("g.mp4")
        assert answer["spans"][0][:2] == pytest.approx([0, 6], abs=0.2)
    assert not ask(tmp_path / "day/r.mp4", "green")[0]["found"]


def test_copies_of_a_video_answer_once_and_are_named(handtraj, colours, tmp_path, colour_video, monkeypatch):
    monkeypatch.chdir(tmp_path)
    video, copies = colour_video(tmp_path / "day/z.mp4", "rrggrr"), [f"day/z ({n}).mp4" for n in range(1, 6)]
    colour_video(tmp_path / "day/other.mp4", "bbbgbb")
    for name in copies:
        shutil.copy(video, name)
    [answer] = json.loads(handtraj("ask", "day", "green", "--json", *colours)[1])
    assert answer["videos"][:2] == [str(video), str(tmp_path / "day/other.mp4")]
    assert answer["copies"] == {str(video): [str(tmp_path / name) for name in copies]}
    assert "Copies of " in (out := handtraj("ask", "day", "green", *colours)[1]) and out.count("z (1).mp4") == 1
