"""The page of ``handtraj serve``, in real browsers."""

import csv
import subprocess
import sys
import threading

import numpy as np
import pytest
from selenium.webdriver import Keys
from werkzeug.serving import make_server

from handtraj_plugin.fileio.annotations import read_labels
from handtraj_plugin.search.library import Library
from handtraj_plugin.serve import learn, playback
from handtraj_plugin.serve.routes import create_app
from handtraj_plugin.structures import HandTrack

pytest_plugins = ["tests.browsers", "tests.media", "tests.served"]

COLOUR_ON_SCREEN = """
const video = document.querySelector("video");
if (video.readyState < 2 || document.querySelector("#waiting").textContent) return null;
const canvas = document.createElement("canvas").getContext("2d");
canvas.drawImage(video, 0, 0, 1, 1);
return "rgb"[canvas.getImageData(0, 0, 1, 1).data.slice(0, 3).findIndex((value) => value > 150)] ?? "k";
"""


@pytest.fixture
def visit(browser):
    """Serves a session, and opens its page."""
    servers = []

    def visit(session):
        servers.append(server := make_server("127.0.0.1", 0, create_app(session), threaded=True))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        browser.open(f"http://127.0.0.1:{server.port}/")
        browser.until(lambda: browser.text("#folder"))
        return server

    yield visit
    for server in servers:
        server.shutdown()


def test_asking_watching_and_labelling_by_keyboard(browser, visit, new_session, monkeypatch):
    landmarks = np.zeros((50, 2, 21, 4))
    landmarks[:, 1] = np.random.default_rng(0).uniform(0.3, 0.9, (21, 4))
    monkeypatch.setattr(Library, "stored_hands", lambda *_: HandTrack(landmarks, np.arange(50) / 10))
    visit(session := new_session())

    def saved(*labels):
        browser.until(lambda: [label[::2] for label in session.workspace.labels()] == list(labels))

    browser.press(question := "=<b>very</b> red", Keys.ENTER)
    browser.until(lambda: browser.run(COLOUR_ON_SCREEN))
    assert browser.texts(".moment .about")[0] == "cam1/a.mp4" and "Not found" not in browser.text("#verdict")
    assert [text.split()[0] for text in browser.texts("#timeline .label")] == ["Score", "This", "Your", "Hands"]
    browser.until(lambda: browser.run("return document.querySelector('.moment img').naturalWidth") == 48)
    browser.press(Keys.TAB, Keys.TAB, Keys.ENTER)
    browser.until(lambda: browser.find("#skeleton .right").get_attribute("d"))
    assert "/video?" in browser.find("video").get_property("src")

    browser.until(lambda: browser.run("return document.querySelector('video').played.length"))
    browser.press("r")
    saved(("cam1/a.mp4", span := tuple(session.ask(question)["moments"][0]["span"])))
    browser.run("const end = document.querySelector('#end'); end.focus(); end.select()")
    browser.press("0:03,5", Keys.ENTER, Keys.ARROW_UP)
    saved(("cam1/a.mp4", (span[0], 3.7)))
    browser.until(lambda: browser.text("#time") == "0:03.7 of 0:05.0")
    browser.until(lambda: browser.run(COLOUR_ON_SCREEN) == "r")
    browser.press(Keys.TAB, "jj[")
    saved(("cam1/a.mp4", (1.7, 3.7)))
    browser.until(lambda: browser.text("#saved") == "Saved")
    browser.press("n")
    browser.until(lambda: "Remove that first" in browser.text("#error"))
    assert read_labels(session.workspace.labels_path)[0].query == question
    assert list(csv.reader(session.workspace.labels_path.read_text().splitlines()))[1][1][0] != "="

    browser.driver.refresh()
    browser.until(lambda: "0:01.7\N{EN DASH}0:03.7 in cam1/a.mp4" in browser.text("#labels"))
    assert str(session.workspace.labels_path) in browser.text("#learning")
    browser.find("#labels li > :last-child").send_keys(Keys.ENTER)
    saved()
    loaded = browser.run("return performance.getEntriesByType('resource').map((entry) => new URL(entry.name).origin)")
    assert set(loaded) == {browser.run("return location.origin")}


def test_on_a_phone_it_plays_what_browsers_cannot(browser, visit, new_session, odd_name, monkeypatch):
    monkeypatch.setattr(playback, "PIECE_SEC", 2)
    visit(session := new_session())
    browser.narrow()
    browser.press("blue", Keys.ENTER)
    browser.until(lambda: browser.run(COLOUR_ON_SCREEN))
    assert browser.texts(".moment .about")[0] == odd_name and not browser.texts("img[src=x]")
    browser.run("Object.assign(document.querySelector('video'), {defaultPlaybackRate: 4, playbackRate: 4})")
    browser.find(".moment").click()
    browser.until(lambda: browser.texts("#play, #time") == ["Play", "0:05.0 of 0:05.0"])  # through several pieces
    browser.until(lambda: browser.run(COLOUR_ON_SCREEN) == "b")
    assert browser.find("video").get_property("src").startswith("blob:") and not browser.overflows()
    browser.press("jjjj")
    browser.until(lambda: browser.run(COLOUR_ON_SCREEN) == "k")

    browser.find("#question").clear()
    browser.find("#question").send_keys("a zebra", Keys.ENTER)
    browser.until(lambda: "Not found" in browser.text("#verdict"))
    browser.find("#nowhere").click()
    browser.until(lambda: "Never" in browser.text("#labels"))
    assert sorted(session.workspace.labels()) == [(name, "a zebra", None) for name in sorted(session.library.indexed)]


def test_empty_busy_and_error_states(browser, visit, new_session, monkeypatch):
    gate, index = threading.Event(), Library.index

    def slowly(library, progress, **options):
        progress(0.25, "cam1/a.mp4")
        gate.wait(120)
        return index(library, progress, **options)

    def fail(run, root, **options):
        gate.wait(120)
        return subprocess.Popen([sys.executable, "-c", "raise SystemExit(1)"])

    monkeypatch.setattr(Library, "index", slowly)
    monkeypatch.setattr(learn, "start", fail)
    server = visit(session := new_session(wait=False))
    assert "No videos" in browser.text("#empty") and not browser.find("#ask").is_enabled()
    browser.find("#rescan").click()
    browser.run("dispatchEvent(new Event('focus'))")
    browser.until(lambda: browser.text("#stage") == "Indexing 25% cam1/a.mp4")
    gate.set()
    session.indexing.wait()
    browser.find("#train").click()
    browser.until(lambda: "at least 4 answers" in browser.text("#error"))
    for video in session.library.indexed:
        session.relabel("red", add=[{"video": video, "span": span} for span in ([0, 1], [2, 3])])
    gate.clear()
    browser.find("#train").click()
    browser.until(lambda: "Training for" in browser.text("#training"))
    assert browser.text("#unread") == "1 file could not be read" and browser.text("#label-count") == "6 labels"
    gate.set()
    session.training.wait()
    session.workspace.remember(result={"trained": 50, "untrained": 75, "answers": 4, "videos": 2, "accepted": False})
    browser.run("dispatchEvent(new Event('focus'))")
    browser.until(lambda: "log.txt" in browser.text("#result"))
    session.training.error = None
    browser.run("dispatchEvent(new Event('focus'))")
    browser.until(lambda: "found 50%, the untrained one 75% (R1@0.3). It is worse" in browser.text("#result"))
    server.shutdown()
    browser.run("dispatchEvent(new Event('focus'))")
    browser.until(lambda: "does not answer" in browser.text("#trouble"))
