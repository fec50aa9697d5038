"""The report, in real browsers."""

from dataclasses import replace

import numpy as np
import pytest

from handtraj_plugin.report.writing import write_report
from handtraj_plugin.structures import Prediction, Query

pytest_plugins = ["tests.browsers"]

MARKUP = "</script><!--<img src=x> $title & more"
LONG = "People: Who did I interact with when I did activity X?"
HIT, MISS = (10, 20), (40, 50)
# Drawn on a canvas, any CSS colour gives its red, green and blue.
CONTRASTS = """
const canvas = new OffscreenCanvas(1, 1).getContext("2d");
const light = (colour) => {
  canvas.fillStyle = colour;
  canvas.fillRect(0, 0, 1, 1);
  const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
};
return [...document.querySelectorAll(".verdict")].map((node) => {
  const pair = ["color", "backgroundColor"].map((key) => light(getComputedStyle(node)[key]));
  return Math.max(...pair) / Math.min(...pair);
});
"""


def predict(query, *spans):
    ids = {"clip_uid": query.clip_uid, "annotation_uid": query.annotation_uid, "query_idx": query.query_idx}
    scores = np.linspace(0.11, 0.06, len(spans))
    return Prediction(**ids, spans_sec=np.reshape(spans, (-1, 2)), scores=scores, timeline=np.array([0, 1.0]))


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """Fifty rows, of which two are one question. The first are each a case of their own, and the rest are missed."""
    common = {"clip_uid": "bed4f00d-0bed", "annotation_uid": "c0ffee-bed", "span_sec": HIT, "duration_sec": 60}
    queries = [Query(query_idx=index, text=f"Cup {index}?", template=LONG, **common) for index in range(50)]
    changes = [
        {"text": MARKUP, "template": None},
        {"text": "Who made the Bed?", "clip_uid": "kitchen"},
        {},
        {},
        {"span_sec": None, "absent": True},
        {"text": "Twice?"},
        {"text": "Twice?", "span_sec": (30, 35)},
    ]
    queries[:7] = [replace(query, **change) for query, change in zip(queries, changes, strict=False)]
    spans = {0: [HIT], 1: [MISS, MISS, HIT, MISS, MISS], 2: [], 5: [HIT], 6: [HIT]}
    predictions = [predict(query, *spans.get(query.query_idx, [MISS])) for query in queries if query.query_idx != 3]
    out = tmp_path_factory.mktemp("report") / "r.html"
    write_report(out, predictions, queries, title=MARKUP, baseline=[predict(queries[1], HIT)])
    return out.as_uri()


def test_cards_say_what_happened(browser, address):
    browser.open(address)
    assert browser.texts("article .verdict")[:6] == [
        "Found · IoU 1.00",
        "In top 5 · span 3, IoU 1.00",
        "No prediction",
        "No prediction",
        "Never happens",
        "Found · IoU 1.00",
    ]
    lanes = ["Score\nbest 0.110", "Answer", "Top span", "Span 2", "Span 3 ✓", "Span 4", "Span 5", "Baseline"]
    assert browser.texts("article:nth-child(2) .label") == lanes
    assert "Also at 0:30.0\N{EN DASH}0:35.0" in browser.text("article:nth-child(6) .facts")
    assert len(browser.texts("article:nth-child(6) .answer .bar")) == 2
    assert browser.texts("h1, article:first-child h2") == [MARKUP, MARKUP] and not browser.texts("img")
    assert browser.texts(".headline dd")[:2] == ["48", "4.17%"]
    assert browser.texts("details[open] tbody tr:first-child td")[:5] == ["R1@0.3", "48", "2.08%", "4.17%", "+2.08"]
    assert "Difference (points)" in browser.texts("th")
    assert min(browser.run(CONTRASTS)) >= 4.5


def test_outcomes_are_exclusive_and_search_skips_the_inside_of_ids(browser, address):
    browser.open(address)
    for outcome, count in {"found": 2, "top5": 1, "missed": 43, "absent": 1, "none": 2, "wrong": 46, "": 49}.items():
        browser.choose("#outcome", outcome)
        assert browser.text("#count").endswith(f" of {count}")
    for search, count in {"bed": 1, "the WHO": 1, "bed4f00d": 48, "kitchen": 1, "bed4f00d twice": 1}.items():
        typing = "const box = document.getElementById('search'); box.value = arguments[0]; "
        browser.run(typing + "box.dispatchEvent(new Event('input'))", search)
        assert browser.text("#count").endswith(f" of {count}")


def test_the_outcome_menu_counts_what_the_other_filters_leave(browser, address):
    browser.open(address)
    counts = "return [...document.querySelectorAll('#outcome option')].slice(1, 4).map((option) => option.text)"
    assert browser.run(counts) == ["Found (2)", "In top 5 (1)", "Missed (43)"]
    browser.choose("#kind", "template:(no template)")
    assert browser.run(counts) == ["Found (1)", "In top 5 (0)", "Missed (0)"]


def test_the_address_keeps_the_view(browser, address):
    browser.open(address)
    browser.find("#search").send_keys("cup")
    browser.choose("#outcome", "missed")
    browser.choose("#kind", f"template:{LONG}")
    browser.find("#next").click()

    def view():
        values = [browser.find(control).get_property("value") for control in ("#search", "#outcome", "#kind")]
        return values, browser.text("#count"), browser.texts("h2")[0]

    chosen = ["cup", "missed", f"template:{LONG}"], "21\N{EN DASH}40 of 43", "Cup 27?"
    assert view() == chosen
    browser.driver.get("about:blank")
    browser.driver.back()
    assert view() == chosen
    browser.driver.refresh()
    assert view() == chosen
    browser.driver.get(address + "#outcome=unknown&kind=template:(no+template)&page=99")
    browser.until(lambda: browser.texts("h2") == [MARKUP])


def test_on_a_phone(browser, address):
    browser.open(address)
    browser.narrow()
    browser.find("#below .next").click()
    assert browser.texts("h2")[0] == "Cup 21?"
    assert 0 <= browser.run("return document.querySelector('article').getBoundingClientRect().top") < 400
    browser.choose("#kind", f"template:{LONG}")
    assert browser.text("#chosen-kind") == LONG and not browser.overflows()
    scrolled, name_moved = browser.run("""
        const panel = document.querySelector("details:last-child");
        panel.open = true;
        const [box, name] = [panel.querySelector(".scroll"), panel.querySelector("td")];
        box.scrollLeft = 999;
        return [box.scrollLeft, name.getBoundingClientRect().left - box.getBoundingClientRect().left];
    """)
    assert scrolled > 0 and abs(name_moved) < 1


def test_questions_without_answers(browser, tmp_path):
    queries = [Query(clip_uid="c", annotation_uid="a", query_idx=index, text="Q", duration_sec=60) for index in (0, 1)]
    write_report(out := tmp_path / "r.html", [predict(one, HIT) for one in queries], queries, found={"a_1": False})
    browser.open(out.as_uri())
    assert browser.texts(".verdict") == ["0:10.0\N{EN DASH}0:20.0", "Not found"]
    assert not browser.texts(".headline, #kind, #below")
