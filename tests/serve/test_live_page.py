"""The page of ``handtraj serve``, in real browsers."""

import json
import os
import shutil
import subprocess
import sys
import threading
from dataclasses import replace

import av
import numpy as np
import pytest
from selenium.webdriver import Keys

from handtraj_plugin.inference.library import Library
from handtraj_plugin.serve import learn, playback
from handtraj_plugin.serve.routes import create_app
from handtraj_plugin.structures import HandTrack, Moment

pytest_plugins = ["tests.browsers", "tests.live_page", "tests.media", "tests.served"]

ONE, TWO = "cam1/a.mp4", "cam2/a.mp4"
DASH = "\N{EN DASH}"


def test_labelling_keeps_each_occurrence_once(browser, visit, new_session, known_answers):
    page = visit(new_session())
    page.ask(question := "=<b>very</b> red", ONE)
    page.save("This is right")
    page.set_span("0:03", "4,5")
    page.shows("#saved", "Not saved yet")
    page.save("Save as another answer")
    page.has_saved((ONE, question, (1, 2)), second := (ONE, question, (3, 4.5)))

    for end in ("2.2", "2.4"):
        browser.driver.refresh()
        page.shows("#saved", "Saved")
        page.shows_colour("r")
        page.type("#end", end, Keys.ENTER)
        page.save("Save correction")
    page.has_saved((ONE, question, (1, 2.4)), second)
    page.set_span("0", "0.5")
    page.save(f"Move 0:01.0{DASH}0:02.4 here", "#save-otherwise")
    page.has_saved((ONE, question, (0, 0.5)), second)

    page.type("#end", Keys.ARROW_UP)
    browser.click("#moments li:last-child button")
    page.shows_colour("g")
    browser.click("#never")
    page.shows("#labels", f"Never {TWO}")
    browser.click("#return")
    page.shows_colour("k")
    browser.actions().key_down(Keys.CONTROL).send_keys(Keys.ENTER).key_up(Keys.CONTROL).perform()
    page.has_saved((ONE, question, (0, 0.7)), second, (TWO, question, None))
    loaded = browser.run("return performance.getEntriesByType('resource').map((entry) => new URL(entry.name).origin)")
    assert set(loaded) == {browser.run("return location.origin")}


def test_slips_of_the_hand_lose_nothing(browser, visit, new_session, label, known_answers):
    labels = [(ONE, "red", (0, 1)), (ONE, "red", (2, 3)), (ONE, "red", (4, 5))]
    (session := new_session()).labelling.add([label(session, *one) for one in labels])
    page = visit(session)
    page.ask("red", ONE)
    browser.actions().double_click(browser.find("#labels .remove")).perform()
    page.shows("#labels", "Put back")
    browser.actions().pause(0.6).click().perform()  # a slow second click, in the same place
    browser.click("#save")
    page.has_saved(*labels[1:], (ONE, "red", (1, 2)))
    browser.click("#undo")
    page.has_saved(*labels[1:])

    revision = session.labelling.store.revision()
    browser.press(" ", Keys.ENTER, "[]2 ran [into] green", Keys.ENTER)
    browser.until(lambda: "question=ran+%5Binto%5D+green" in browser.driver.current_url)
    assert session.labelling.store.revision() == revision

    browser.driver.refresh()
    page.shows("#last-change", f"Removed: “red”, 0:00.0{DASH}0:01.0")
    browser.click("#undo")
    page.has_saved(*labels)
    browser.click("#redo")
    page.has_saved(*labels[1:])

    session.close()
    page = visit(new_session())
    browser.click("#tab-labels")
    browser.click("#history summary")
    browser.click("#steps li:nth-child(2) button")
    page.has_saved(*labels)


def test_the_view_of_all_labels(browser, visit, new_session, own_videos, label, odd_name):
    labels = [(ONE, "red", (1, 4)), (TWO, "green", (0, 3)), (TWO, "red", None), (odd_name, "blue", (2, 5))]
    (session := new_session(own_videos)).labelling.add([label(session, *one) for one in labels])
    session.close()
    (own_videos / ONE).rename(own_videos / "renamed.mp4")
    (own_videos / odd_name).unlink()
    page = visit(new_session(own_videos.rename(own_videos.with_name("moved"))))
    page.shows("#tab-labels", "(4)")
    browser.click("#tab-model")
    page.shows("#material", "leaves out 1 label whose video is missing")
    browser.click("#tab-labels")
    assert browser.texts("#lost h3, #groups h3") == [odd_name, TWO, "renamed.mp4"] and not browser.texts("img[src=x]")
    browser.click("#by-question")
    assert browser.texts("#groups h3") == ["green", "red"]
    browser.click("#groups .panel:last-child .play")
    page.shows_colour("r")
    browser.click("#groups .edit")
    page.shows_colour("g")
    page.type("#label-question", "a lawn", Keys.ENTER)
    page.save("Save correction")

    browser.click("#new-label")
    browser.press("the dark")
    page.drag("#timeline .span", 0.9, 0.64)
    page.shows_colour("k")
    page.drag("#timeline .span", 0.9, 0.8)  # takes hold of its end
    page.save("This is right")
    browser.choose("#lost select", "renamed.mp4")
    browser.click("#lost .attach")
    page.has_saved(
        ("renamed.mp4", "red", (1, 4)),
        (TWO, "a lawn", (0, 3)),
        (TWO, "red", None),
        ("renamed.mp4", "blue", (2, 5)),
        (TWO, "the dark", pytest.approx((3.2, 4), abs=0.05)),
    )
    browser.until(lambda: not browser.text("#lost"))
    browser.press("lawn")
    browser.click("#groups .remove")
    page.shows("#label-count", "(4)")
    browser.click("#groups .restore")
    page.shows("#label-count", "(5)")
    browser.click("#history summary")
    browser.click("#steps li:nth-child(4) button")
    page.shows("#groups", "No label matches")


def test_a_spreadsheet_beside_the_page(browser, visit, new_session, label, known_answers):
    (session := new_session()).labelling.add([label(session, TWO, text, [0, 3]) for text in ("green", "grass")])
    header, green, _ = (path := session.labelling.store.path).read_text().splitlines()
    page = visit(session)
    page.ask("red", ONE)
    page.save("This is right")
    path.write_text(f"{header},notes\n{green},<b>mine</b>\n")
    page.shows("#offers", "Removed in labels.csv: “grass”")
    page.has_saved((TWO, "green", (0, 3)), (ONE, "red", (1, 2)))
    browser.click("#offers .restore")
    page.has_saved((TWO, "green", (0, 3)), (TWO, "grass", (0, 3)), (ONE, "red", (1, 2)))
    browser.click("#tab-labels")
    page.shows("#groups", "notes: <b>mine</b>")
    whole = path.read_text()
    path.write_text(whole.replace("1.0", "soon"))
    page.shows("#label-trouble", "line 4")
    path.write_text("".join(whole.splitlines(True)[:3]))
    page.shows("#offers", "“red”")
    browser.click("#offers .accept")
    browser.until(lambda: not browser.text("#notices"))


def test_answers_keep_up_with_the_folder(browser, visit, new_session, served_files, colour_video, tmp_path):
    (videos := tmp_path / "videos").mkdir()
    page = visit(session := new_session(videos))
    browser.press("red", Keys.ENTER)
    page.shows("#verdict", "no videos yet. Put some in the folder. Your question will be answered")
    day, shown = (os.fsdecode(b"d\xe9.mp4"), "d%E9.mp4") if sys.platform == "linux" else ("day.mp4", "day.mp4")
    colour_video(tmp_path / "new.mp4", "gr").rename(videos / day)
    browser.until(lambda: browser.texts(".moment .where")[:1] == [shown])
    browser.click("#position")
    browser.press(Keys.HOME, Keys.ARROW_LEFT)
    page.shows_colour("g")
    colour_video(tmp_path / "new.mp4", "bb").replace(videos / day)
    page.shows_colour("b")
    os.rename(shutil.copy(served_files / "videos" / ONE, tmp_path), videos / "a.mp4")
    browser.until(lambda: browser.texts(".moment .where")[:1] == ["a.mp4"])

    page.ask("blue", shown)
    browser.driver.back()
    browser.until(lambda: browser.texts(".moment .where")[:1] == ["a.mp4"])
    assert browser.find("#question").get_property("value") == "red"
    session.folder.close()  # nothing looks at the folder any more
    (videos / "a.mp4").unlink()
    page.shows("#verdict", "in 1 video.")
    assert "a.mp4" not in browser.text("#moments")
    page.server.app = create_app(session, "another")  # as after a restart
    page.shows("#unreachable", "Open the address that 'handtraj serve' printed")
    page.server.shutdown()
    page.shows("#unreachable", "does not answer")


def test_a_quick_list_then_a_refined_one_in_words(browser, visit, new_session, monkeypatch):
    gate, ask = threading.Event(), Library.ask

    def slowly(library, question, refine):
        answer = replace(ask(library, "red", False), is_final=refine)
        if not refine:
            return replace(answer.with_moments([Moment(ONE, 1, 4, 1)]), found=None, confidence=None)
        gate.wait(120)
        return replace(answer.with_moments([Moment(TWO, 0, 3, 1)]), found=False, confidence=0.12, source="trained")

    monkeypatch.setattr(Library, "ask", slowly)
    page = visit(new_session())
    browser.press("a zebra", Keys.ENTER)
    page.shows("#verdict", "cannot tell whether it happens at all. Looking more closely…")
    assert browser.texts(".moment .about") == [ONE, "Confidence unknown", "From the untrained model"]
    page.shows_colour("r")
    page.set_span("1", "3")
    gate.set()
    page.shows("#verdict", "Not found")
    assert browser.texts(".moment .about") == [TWO, "Probably not right (about 10%)", "From the trained model"]
    page.save("This is right")
    page.has_saved((ONE, "a zebra", (1, 3)))
    page.type("#question", "a giraffe", Keys.ENTER)
    page.shows_colour("g")
    browser.click("#nowhere")
    page.shows("#label-count", "(4)")


def test_a_moment_plays_to_its_end_and_is_saved_as_a_clip(browser, visit, new_session, known_answers, monkeypatch):
    landmarks = np.zeros((50, 2, 21, 4))
    landmarks[:, 1] = np.random.default_rng(0).uniform(0.3, 0.9, (21, 4))
    monkeypatch.setattr(Library, "stored_hands", lambda *_: HandTrack(landmarks, np.arange(50) / 10))
    page = visit(new_session())
    page.ask("red?", ONE)
    assert [text.split()[0] for text in browser.texts("#timeline .label")] == ["Score", "This", "Your", "Hands"]
    browser.until(lambda: browser.run("return document.querySelector('.moment img').naturalWidth") == 48)
    browser.press(Keys.TAB, Keys.TAB, Keys.ENTER)
    browser.until(lambda: browser.texts("#play, #time") == ["Play", "0:02.0 of 0:05.0"])
    assert "/video?" in browser.find("video").get_property("src")
    browser.until(lambda: browser.find("#skeleton .right").get_attribute("d"))
    browser.click("#cut")
    clip = browser.downloads / "red-a-1s.mp4"
    browser.until(lambda: clip.exists() and clip.stat().st_size)
    with av.open(clip) as container:
        assert [frame.to_ndarray(format="rgb24")[0, 0].argmax() for frame in container.decode()] == [0] * 30


def test_the_right_moment_plays_from_unusual_files(browser, visit, new_session, write_video, tmp_path, monkeypatch):
    """One has timestamps from 3 s on. The other is ten minutes of HEVC, which only some browsers play."""
    monkeypatch.setattr(playback, "PIECE_SEC", 2)
    size = 64, 128, 3  # x265 writes past its buffers for narrower frames
    red, green, blue, black = (np.full(size, [220 * (at == c) for c in range(3)], np.uint8) for at in range(4))
    write_video(tmp_path / "videos/late.mp4", [green] * 9 + [red] * 9 + [black] * 9, 3 + np.arange(27) / 3)
    write_video(tmp_path / "videos/long.mp4", [black] * 560 + [blue] * 5 + [green] * 35, range(600), codec="libx265")
    page = visit(new_session(tmp_path / "videos"))
    browser.narrow()
    page.ask("red", "late.mp4")
    for start, colour in ("0.5", "g"), ("3.2", "r"), ("6.5", "k"):
        page.type("#start", start, Keys.ENTER)
        page.shows_colour(colour)

    page.ask("blue", "long.mp4")
    page.set_span("9:19", "9:24.5")
    browser.run("Object.assign(document.querySelector('video'), {defaultPlaybackRate: 4, playbackRate: 4})")
    page.type("#start", "9:19.5", Keys.ENTER)
    page.shows_colour("k")
    browser.click("#replay")
    browser.until(lambda: browser.text("#play, #time").startswith("Play 9:24.5"))
    page.shows_colour("b")
    page.drag("#timeline .close-up", 0.8, 0.9)
    page.shows_colour("g")
    start, end = (float(browser.find(box).get_property("value").removeprefix("9:")) for box in ("#start", "#end"))
    assert end - start == pytest.approx(3, abs=0.3)
    knows_hevc = browser.run("return document.querySelector('video').canPlayType('video/mp4; codecs=hev1.1.6.L93.B0')")
    assert (knows_hevc or browser.find("video").get_property("src").startswith("blob:")) and not browser.overflows()


def test_training_and_choosing_a_model(browser, visit, new_session, label, monkeypatch):
    """Runs only pretend to train, and a library with a model answers as an untrained one does."""
    gate, scores = threading.Event(), iter([None, 75, 50])

    def start(run, contents, **_):
        (run / learn.LOG).write_text("".join(f"Epoch {epoch}/2: loss 1.0\n" for epoch in (1, 2, 1)))
        if score := next(scores):
            (run / learn.MODEL).touch()
            result = dict(trained=score, untrained=25, answers=4, videos=2)
            moments = [(content, "red", [0, 1]) for content in contents.values()]
            (run / learn.RESULT).write_text(json.dumps(result | {"held_out": {run.name: moments}}))
        process = subprocess.Popen([sys.executable, "-S", "-c", "input()"], stdin=subprocess.PIPE)
        threading.Thread(target=lambda: gate.wait(120) and process.communicate(b"\n"), daemon=True).start()
        return process

    def use(library, checkpoint, progress):
        library.checkpoint, library.revision = checkpoint, library.revision + 1

    monkeypatch.setattr(learn, "start", start)
    monkeypatch.setattr(Library, "checkpoint", None)
    monkeypatch.setattr(Library, "use", use)
    page = visit(session := new_session())
    page.ask("red", ONE)
    browser.click("#tab-model")
    assert browser.text("#unread") == "1 file could not be read" and "--checkpoint" not in browser.text("#command")
    browser.click("#train")
    page.shows("#error", "at least 4 answers")
    session.labelling.add([label(session, video, "red", span) for video in (ONE, TWO) for span in ([0, 1], [2, 3])])
    browser.click("#train")
    page.shows("#training", "Training 50%")
    gate.set()
    page.shows("#outcome", "log.txt")
    browser.click("#train")
    page.shows("#outcome", "75% of 4 questions in 2 videos that were held out in turn (R1@0.3). Untrained: 25%.")
    best = str(session.library.checkpoint)
    browser.click("#train")
    page.shows("#outcome", "the new one gets 2 right and the earlier one 2. That is too close to tell")
    assert best in browser.text("#model-file") and f"--checkpoint {best}" in browser.text("#command")
    browser.click("#use-new")
    browser.until(lambda: best not in browser.text("#command"))
    assert session.library.checkpoint.name == learn.MODEL
    browser.click("#tab-ask")
    page.shows("#verdict", "Your model was not taught a question like this")


def test_the_player_and_the_focus_follow_a_refined_list(browser, visit, new_session, monkeypatch):
    gate, ask = threading.Event(), Library.ask

    def slowly(library, question, refine):
        moments = [Moment(TWO, 0, 3, 1)] if refine and gate.wait(120) else [Moment(ONE, 1, 4, 1)]
        return replace(ask(library, "red", False).with_moments(moments), is_final=refine)

    monkeypatch.setattr(Library, "ask", slowly)
    page = visit(new_session())
    browser.press("a lawn", Keys.ENTER)
    page.shows_colour("r")
    browser.press(Keys.TAB, Keys.TAB)
    browser.actions().move_to_element(browser.find("#save")).perform()
    gate.set()
    page.shows_colour("g")
    assert browser.texts(".moment:focus .where") == [TWO]
    browser.actions().click().perform()
    page.has_saved((TWO, "a lawn", (0, 3)))


def test_play_span_waits_for_a_video_that_is_loading(browser, visit, new_session, known_answers, monkeypatch):
    gate, describe = threading.Event(), playback.Player.describe
    monkeypatch.setattr(playback.Player, "describe", lambda *given: gate.wait(120) and describe(*given))
    page = visit(new_session())
    browser.press("red", Keys.ENTER)
    page.shows("#moments", ONE)
    page.type("#end", "1.5", Keys.ENTER)
    browser.click("#replay")
    gate.set()
    browser.until(lambda: browser.texts("#play, #time") == ["Play", "0:01.5 of 0:05.0"])


def test_trouble_is_not_taken_for_emptiness(browser, visit, new_session, own_videos, monkeypatch):
    def fail(*_, **__):
        raise OSError("The disk cannot be read")

    page = visit(new_session(own_videos))
    with monkeypatch.context() as patch:
        patch.setattr(Library, "ask", fail)
        browser.press("red", Keys.ENTER)
        page.shows("#verdict", "The search failed The disk cannot be read. Press Ask to try again.")
    page.ask("red", ONE)
    away = own_videos.rename(own_videos.with_name("unplugged"))
    page.shows("#folder-trouble", "Is its drive unplugged")
    assert browser.text("#verdict") == "The folder cannot be reached, so nothing can be searched."
    away.rename(own_videos)
    page.shows("#moments", ONE)
    assert not browser.text("#notices")


def test_a_reused_card_inherits_no_label(browser, visit, new_session, own_videos, label, colour_video, tmp_path):
    (session := new_session(own_videos)).labelling.add([label(session, ONE, "red", [1, 4])])
    session.close()
    colour_video(tmp_path / "new.mp4", "bbbbb").replace(own_videos / ONE)
    (session.workspace.path / "history.jsonl").unlink()  # so that labels.csv has only the name to go by
    page = visit(new_session(own_videos))
    browser.click("#tab-labels")
    page.shows("#lost", "cam1/a (replaced")
    assert not browser.texts("#groups .item")
