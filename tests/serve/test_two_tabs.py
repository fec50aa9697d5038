"""Two writers on one label, in real browsers."""

import pytest
from selenium.webdriver import Keys

pytest_plugins = ["tests.browsers", "tests.live_page", "tests.media", "tests.served"]

ONE = "cam1/a.mp4"


@pytest.fixture
def page(visit, new_session, label, browser):
    """It is editing a label from 1 to 2."""
    (session := new_session()).labelling.add([label(session, ONE, "red", [1, 2])])
    page = visit(session)
    edit(browser)
    return page


def edit(browser):
    browser.click("#tab-labels")
    browser.click("#groups .edit")
    browser.until(lambda: browser.text("#time"))


@pytest.fixture
def switch(page, browser):
    """Goes to and fro between two tabs. The second is a duplicate of the first, with a copy of its storage."""
    first = browser.driver.current_window_handle
    browser.run("open(location.href)")
    (second,) = browser.until(lambda: set(browser.driver.window_handles) - {first})

    def switch():
        browser.driver.switch_to.window(second if browser.driver.current_window_handle == first else first)

    yield switch
    browser.driver.switch_to.window(second)
    browser.driver.close()
    browser.driver.switch_to.window(first)


def test_each_tab_changes_and_undoes_only_its_own(browser, page, switch):
    page.type("#label-question", "crimson")
    switch()
    edit(browser)
    page.set_span("3", "4")
    page.save("Save correction")
    switch()
    page.save("Save correction")
    page.has_saved((ONE, "crimson", (3, 4)))
    assert browser.find("#start").get_property("value") == "0:03.0"

    page.type("#end", "4.5", Keys.ENTER)
    switch()
    page.shows("#groups", "crimson")
    page.type("#end", "5", Keys.ENTER)
    page.save("Save correction")
    switch()
    browser.click("#save")
    page.shows("#saved", "two versions")
    assert [text.split()[-3][-7:] for text in browser.texts("#versions .words")] == [
        "\N{EN DASH}0:05.0",
        "\N{EN DASH}0:04.5",
    ]
    browser.click("#versions .other")
    page.has_saved((ONE, "crimson", (3, 4.5)))

    switch()
    browser.click("#new-label")
    browser.press("newest")
    page.set_span("0", "1")
    page.save("This is right")
    switch()
    page.shows("#label-count", "(2)")
    browser.actions().key_down(Keys.CONTROL).send_keys("z").key_up(Keys.CONTROL).perform()
    page.has_saved((ONE, "crimson", (3, 5)), (ONE, "newest", (0, 1)))
    page.shows("#conflicts", "1 label with two versions")


def test_an_open_sheet_and_a_restored_backup(browser, page):
    backup = (path := page.session.labelling.store.path).read_text()
    page.type("#end", "4", Keys.ENTER)
    path.write_text(backup.replace("red", "<b>red</b>"))
    page.shows("#groups", "<b>red</b>")
    page.save("Save correction")
    path.write_text(backup.replace("red,1.0", "<b>red</b>,1.5"))
    page.has_saved((ONE, "<b>red</b>", (1.5, 4)))
    page.shows("#groups", "0:01.5")

    backup = path.read_text()
    browser.run("document.querySelector('#groups .remove').focus()")
    browser.press(Keys.ENTER)
    page.has_saved()
    browser.until(lambda: browser.texts(":focus") == ["Put back"])
    path.write_text(backup)
    page.shows("#conflicts", "From labels.csv: “<b>red</b>”")
    browser.click("#versions .other")
    page.has_saved((ONE, "<b>red</b>", (1.5, 4)))
