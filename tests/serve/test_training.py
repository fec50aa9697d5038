"""The Train button, and which model answers afterwards."""

import json
import shlex
import shutil
import subprocess
import sys
import threading

import pytest

from handtraj_plugin import InputError
from handtraj_plugin.extractors.hands import can_find_hands
from handtraj_plugin.fileio.clip_ids import clip_uids
from handtraj_plugin.inference import library
from handtraj_plugin.serve import learn
from handtraj_plugin.serve.comparing import compared, held_out
from handtraj_plugin.serve.labels.row import Row

pytest_plugins = ["tests.media", "tests.served"]

ONE, TWO = "cam1/a.mp4", "cam2/a.mp4"
LABELS = [
    (ONE, "red", [1, 4]),
    (ONE, "some red", [1, 4]),
    (TWO, "green", [0, 3]),
    (TWO, "some green", [0, 3]),
    (TWO, "red", None),
]


def train(session):
    session.training.start()
    session.training.job.wait()
    assert session.training.job.error is None
    return session.training.status()["outcome"]


def choose(session, name):
    session.models.choose(name)
    session.models.switching.wait()
    assert session.models.status()["in_use"] == name


def test_training_says_what_labels_it_lacks(new_session, own_videos, label):
    session = new_session(own_videos)
    session.labelling.add([label(session, *one) for one in LABELS[:2]])
    with pytest.raises(InputError, match=r"at least 4 answers marked as right.*You have 2\."):
        session.training.start()
    session.labelling.add([label(session, *one) for one in [*LABELS, (ONE, "a", [0, 1]), (ONE, "b", [0, 1])]])
    late = session.labelling.store.add([Row(ONE, session.folder.contents()[ONE], "typed", (500, 600))])
    with pytest.raises(InputError, match=f"“typed” starts after the end of {ONE}"):
        session.training.start()
    session.labelling.remove(late, session.labelling.store.revision())
    (own_videos / TWO).unlink()
    with pytest.raises(InputError, match=r"in one video.*video is missing or cannot be read: 3"):
        session.training.start()
    with pytest.raises(InputError, match="not fully indexed"):
        new_session(own_videos, wait=False).training.start()


def test_stopping_the_server_stops_a_training(new_session, label, monkeypatch):
    process, started = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"]), threading.Event()
    monkeypatch.setattr(learn, "start", lambda *_, **__: started.set() or process)
    (session := new_session()).labelling.add([label(session, *one) for one in LABELS])
    session.training.start()
    assert started.wait(120)
    session.close()
    assert process.returncode and list(session.models.all()) == ["untrained"]


def test_the_best_model_stays_in_use_and_any_can_be_chosen(
    new_session, label, odd_name, handtraj, colours, monkeypatch
):
    """One model is really trained, with hands. The later runs are copies of it with other held-out answers."""
    monkeypatch.setattr(library, "can_find_hands", can_find_hands)
    session = new_session(ask_flags=colours)
    session.labelling.add([label(session, *one) for one in [*LABELS, (odd_name, "red", None)]])
    outcome = train(session)
    first = session.models.runs / outcome["model"]
    assert outcome["verdict"] == "untrained" and outcome["left_out"] == {"lost": 0, "unanswered": 1}
    assert session.models.all()[first.name].score == (100, 100, 4, 2) and session.library.checkpoint is None
    assert learn.share_done(first, videos=2) == 1
    assert handtraj("check", "small/handtraj_match", "--data-root", first / "data")[0] == 0

    choose(session, first.name)
    answer = session.ask("red")
    assert answer["source"] == "trained"
    assert new_session().ask("red") == answer
    words = ["red" if "milk" in word else word for word in shlex.split(session.models.status()["command"])]
    (asked,) = json.loads(handtraj(*words[1:], "--json")[1])
    assert asked["spans"][0][:2] == pytest.approx(answer["moments"][0]["span"], abs=0.01)
    choose(session, "untrained")

    moments = held_out(first / learn.RESULT, first.name)
    assert compared(moments, moments, list(session.labelling.store.rows().values())) == (4, 4, 4, 4, 0)

    def train_to(right):
        """Its score is the same each time, and decides nothing."""

        def start(run, **_):
            shutil.copytree(first, run, dirs_exist_ok=True)
            found = [
                (video, question, span if at < right else None) for at, (video, question, span) in enumerate(moments)
            ]
            result = {"trained": 100, "untrained": 25, "answers": 4, "videos": 2, "held_out": {run.name: found}}
            (run / learn.RESULT).write_text(json.dumps(result))
            return subprocess.Popen([sys.executable, "-c", ""])

        monkeypatch.setattr(learn, "start", start)
        return train(session)

    early, best = train_to(1), train_to(4)
    assert [one["verdict"] for one in (early, best, train_to(1), train_to(4))] == ["best", "best", "earlier", "tie"]
    assert new_session().models.status()["in_use"] == best["model"]
    assert len(session.models.all()) == 6 and len(list(session.models.runs.glob("*/data"))) == 1

    # The model in use is asked about a video that it never saw, and only about that one.
    session.labelling.add([label(session, odd_name, "blue", [2, 5])])
    latest, contents = session.models.runs / train_to(4)["model"], session.folder.contents()
    contents = {clip: contents[video] for video, clip in clip_uids([ONE, TWO, odd_name]).items()}
    asked = {question: span for _, question, span in learn._answers_of(first, latest, contents, None)}
    assert asked.keys() == {"red", "blue"} and asked["blue"] == pytest.approx([2, 5], abs=1)

    session.library.checkpoint.unlink()
    status = new_session().models.status()
    assert "cannot be used" in status["switching"]["error"] and status["in_use"] == "untrained"


RIGHT, WRONG = [1, 4], [5, 6]


@pytest.mark.parametrize(
    ("in_use", "new", "verdict"),
    [
        ([RIGHT] * 4, [RIGHT] * 6, "tie"),  # answers that only the new one learned, rightly or not, decide nothing
        ([WRONG, *[RIGHT] * 5], [RIGHT] * 6, "tie"),  # nor does a lead of one
        ([RIGHT] * 4, [WRONG] * 3 + [RIGHT] * 3, "earlier"),
        ([RIGHT] * 2, [WRONG, *[RIGHT] * 5], "uncompared"),  # an early lucky score
        ([RIGHT] * 2 + [WRONG] * 4, [*[RIGHT] * 5, WRONG], "best"),  # the same, asked about the newer videos too
        ([], [RIGHT] * 6, "uncompared"),
    ],
)
def test_models_are_compared_on_the_same_questions(in_use, new, verdict):
    labels = [Row("a.mp4", "A", f"Question {number}?", (1, 4)) for number in range(6)]
    new, in_use = ([("A", f"question {number}", span) for number, span in enumerate(spans)] for spans in (new, in_use))
    assert compared(new, in_use, labels).verdict == verdict


def test_the_labels_fit_a_data_root_extracted_from_the_folder(
    handtraj, new_session, own_videos, label, odd_name, colours, tmp_path
):
    (own_videos / "broken.mp4").unlink()
    session = new_session(own_videos)
    session.labelling.add([label(session, *one) for one in [*LABELS, (odd_name, "-red", None)]])
    (root := tmp_path / "root").mkdir()
    shutil.copy(session.labelling.store.path, root)
    for command in (
        ["extract", "video", own_videos, *colours],
        ["extract", "text", *colours],
        ["check", "small/match"],
    ):
        status, out, err = handtraj(*command, "--data-root", root)
        assert status == 0, out + err
