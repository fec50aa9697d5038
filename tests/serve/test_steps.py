"""A procedure's steps on the page: proposals, corrections, accepting, and the summary."""

import pytest
from selenium.webdriver import Keys

from handtraj_plugin import InputError
from handtraj_plugin.inference.library import Library
from handtraj_plugin.structures.segments import Segment, Segmentation

pytest_plugins = ["tests.browsers", "tests.live_page", "tests.media", "tests.served"]

ONE, TWO = "cam1/a.mp4", "cam2/a.mp4"
RED, GREEN, BLUE = "red", "green", "=<b>blue</b>"


@pytest.fixture
def known_steps(monkeypatch):
    """Every video gets the same proposal, and the second is the least certain."""

    def segment(name):
        found = [(RED, 0, 2), (RED, 2, 3), (BLUE, 3, 4), (RED, 4, 5)]
        segments, confidence = tuple(Segment(*one, 0.5) for one in found), {ONE: 0.6, TWO: 0.3}.get(name, 0.9)
        return Segmentation(video=name, duration_sec=5, segments=segments, skipped={GREEN: 0.5}, confidence=confidence)

    monkeypatch.setattr(Library, "segment_all", lambda _, names, steps: map(segment, names))


def downloaded(browser, button, name):
    browser.click(button)
    path = browser.downloads / name
    browser.until(lambda: path.exists() and path.stat().st_size)
    return path.read_text().splitlines()


def test_a_timeline_is_corrected_and_counts_only_once_accepted(browser, visit, new_session, known_steps, odd_name):
    page = visit(new_session())
    browser.click("#tab-steps")
    page.type("#step-list", RED, Keys.ENTER, Keys.ENTER, GREEN, Keys.ENTER, "Red.", Keys.ENTER, BLUE)
    browser.click("#find-steps")
    page.shows("#checked-video", TWO)
    assert browser.texts("#study-videos .link") == [TWO, ONE, odd_name]
    page.shows("#timeline .steps .proposed", f"red red {BLUE} red")
    assert browser.text("#skipped") == "Skipped: green"

    browser.choose("#segments li:first-child select", GREEN)
    browser.click("#timeline .steps .bar")
    page.shows_colour("g")
    page.type("#end", "2.25", Keys.ENTER)
    browser.click("#segments li:nth-child(3) .remove")
    page.shows("#skipped", f"Skipped: {BLUE}")
    assert f"{TWO},green,1,2.25,0.0" in downloaded(browser, "#summary-all", "summary-with-proposals.csv")
    assert not page.session.labelling.store.rows() and not browser.find("#summary-accepted").is_enabled()
    with pytest.raises(InputError, match="You have 0"):
        page.session.training.start()

    browser.click("#accept")
    page.has_saved(*(labels := [(TWO, GREEN, (0, 2.25)), (TWO, RED, (2.25, 3)), (TWO, RED, (4, 5)), (TWO, BLUE, None)]))
    page.shows("#checked-video", ONE)
    assert browser.text("#study-count") == "1 of 3 videos accepted"
    assert downloaded(browser, "#summary-accepted", "summary.csv")[1:] == [
        f"{TWO},red,2,1.75,2.25",
        f"{TWO},green,1,2.25,0.0",
        f"{TWO},'{BLUE},0,0.0,",
    ]

    browser.click("#undo")
    page.has_saved()
    browser.click("#study-videos li:first-child .link")
    page.shows("#timeline .steps .proposed", "green red red")  # with its corrections
    browser.click("#accept")
    page.has_saved(*labels)
    browser.narrow()
    assert not browser.overflows()


def test_labels_stand_in_the_timeline_and_proposals_fill_the_rest(browser, visit, new_session, known_steps, label):
    earlier = [(TWO, GREEN, (0, 2.5)), (TWO, BLUE, None), (ONE, RED, (1, 4)), (ONE, GREEN, None), (ONE, BLUE, None)]
    (session := new_session()).labelling.add([label(session, *one) for one in earlier])
    page = visit(session)
    browser.click("#tab-steps")
    browser.click("#find-steps")  # the labels' questions are suggested
    page.shows("#checked-video", TWO)
    page.shows("#timeline .steps .bar", "green red red")
    assert browser.texts("#study-videos li:last-child > *") == [ONE, "Accepted"]
    browser.click("#accept")
    page.has_saved(*earlier, (TWO, RED, (2.5, 3)), (TWO, RED, (4, 5)))


def test_the_proposals_are_the_models(new_session):
    (session := new_session()).proposals.set_steps("red\ngreen\nblue", base=[])
    session.proposals.find()  # which begins the work
    session.proposals.job.wait()
    found = session.proposals.find()
    for video, step, span in (ONE, RED, [1, 4]), (TWO, GREEN, [0, 3]):
        segments = found[session.folder.contents()[video]]["segments"]
        assert [one["span"] for one in segments if one["question"] == step] == [pytest.approx(span, abs=0.8)]


def test_two_tabs_do_not_overwrite_each_others_steps(new_session):
    proposals = new_session().proposals
    proposals.set_steps("Steps:\n1. red\n2.\tgreen", base=[])
    with pytest.raises(InputError, match="changed the steps to: red; green"):
        proposals.set_steps("blue", base=[])
    assert new_session().proposals.steps() == [RED, GREEN]
