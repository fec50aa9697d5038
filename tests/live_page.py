"""Fixtures that open the page of ``handtraj serve`` in a real browser."""

import threading

import pytest
from selenium.webdriver import Keys
from werkzeug.serving import make_server

from handtraj_plugin.fileio.annotations import read_labels
from handtraj_plugin.inference.library import Library
from handtraj_plugin.serve.access import page_address
from handtraj_plugin.serve.routes import create_app
from handtraj_plugin.structures import Moment

ONE, TWO = "cam1/a.mp4", "cam2/a.mp4"
COLOUR_ON_SCREEN = """
const video = document.querySelector("video");
if (video.readyState < 2 || video.seeking || document.querySelector("#waiting").textContent) return null;
const canvas = document.createElement("canvas").getContext("2d");
canvas.drawImage(video, 0, 0, 1, 1);
return "rgb"[canvas.getImageData(0, 0, 1, 1).data.slice(0, 3).findIndex((value) => value > 150)] ?? "k";
"""


class Page:
    """What a person does on the page of one session."""

    def __init__(self, browser, session):
        self.browser, self.session = browser, session
        self.server = make_server("127.0.0.1", 0, create_app(session, "key"), threaded=True)
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        browser.open(page_address(self.server.port, "key"))
        browser.until(lambda: browser.text("#folder"))

    def shows(self, selector, words):
        """Coming back to the window spares the wait for the page's next look at the server."""
        if words not in self.browser.text(selector):
            self.browser.run("dispatchEvent(new Event('focus'))")
        self.browser.until(lambda: words in self.browser.text(selector))

    def shows_colour(self, colour):
        self.browser.until(lambda: self.browser.run(COLOUR_ON_SCREEN) == colour)

    def has_saved(self, *labels):
        path = self.session.labelling.store.path
        self.browser.until(lambda: (read_labels(path) if path.exists() else []) == list(labels))
        self.shows("#label-count", f"({len(labels)})")

    def type(self, selector, *keys):
        self.browser.run("const box = document.querySelector(arguments[0]); box.focus(); box.select()", selector)
        self.browser.press(*keys)

    def ask(self, question, first_video):
        self.type("#question", question, Keys.ENTER)
        self.browser.until(lambda: self.browser.texts(".moment .where")[:1] == [first_video])
        self.browser.until(lambda: "…" not in self.browser.text("#verdict") and self.browser.text("#time"))

    def set_span(self, start, end):
        self.type("#start", start, Keys.ENTER)
        self.type("#end", end, Keys.ENTER)

    def save(self, words, button="#save"):
        self.shows(button, words)
        self.browser.click(button)
        self.browser.until(lambda: self.browser.text("#saved") == "Saved")

    def drag(self, lane, start, end):
        """Between two shares of the lane's width."""
        script = "const lane = document.querySelector(arguments[0]); lane.scrollIntoView({block: 'center'});"
        box = self.browser.run(script + "return lane.getBoundingClientRect().toJSON()", lane)
        actions = self.browser.actions()
        pointer, y = actions.w3c_actions.pointer_action, box["y"] + box["height"] / 2
        pointer.move_to_location(box["x"] + start * box["width"], y).pointer_down()
        pointer.move_to_location(box["x"] + end * box["width"], y).pointer_up()
        actions.perform()


@pytest.fixture
def visit(browser):
    pages = []
    yield lambda session: pages.append(Page(browser, session)) or pages[-1]
    for page in pages:
        page.server.shutdown()


@pytest.fixture
def known_answers(monkeypatch):
    """Whatever is asked, the moments are these."""
    ask, moments = Library.ask, [Moment(ONE, 1.0, 2.0, 0.9), Moment(TWO, 0.0, 3.0, 0.5)]
    monkeypatch.setattr(Library, "ask", lambda *given, **more: ask(*given, **more).with_moments(moments))
