import json

import pytest

from handtraj_plugin.extractors.questions import as_description
from handtraj_plugin.extractors.wording import read_wording


@pytest.mark.parametrize(
    ("question", "description"),
    [
        ("When did I whisk the batter?", "whisking the batter"),
        ("Query Text:Where did i put   the knife? ", "putting the knife"),
        ("where did l last saw my wrapper", "my wrapper"),
        ("When did I saw the plank?", "sawing the plank"),
        ("When did I ground the wire?", "grounding the wire"),
        ("What did I bore?", "boring something"),
        ("When have I ground the coffee?", "grinding the coffee"),
        ("When did I stir after I ground the pepper?", "stirring after grinding the pepper"),
        ("Where did I found the key?", "finding the key"),
        ("Where is the red pack", "the red pack"),
        ("Where\N{RIGHT SINGLE QUOTATION MARK}s my phone?", "my phone"),
        ("Where were the eggs before I took them?", "taking the eggs"),
        ("Where was the drill before I picked it up?", "picking the drill up"),
        ("where was the mat before I opened the door?", "the mat before opening the door"),
        ("In what location did I see the shoes last?", "the shoes"),
        ("In what room did I see a fridge?", "a fridge"),
        ("What did I pour in the pan?", "pouring something in the pan"),
        ("What phone did I pick up?", "picking up phone"),
        ("What tool did I sharpen the pencils with?", "sharpening the pencils with tool"),
        ("What colour was the towel?", "the towel"),
        ("What was the color of the cup on the wall?", "the cup on the wall"),
        ("What word was written on the box?", "word written on the box"),
        ("How many bolts did I first pick from the tray?", "picking bolts from the tray"),
        ("How many guitars are on the wall?", "guitars on the wall"),
        ("How many tents?", "tents"),
        ("How many times did I hit the wall?", "hitting the wall"),
        ("Did I leave the tap on?", "leaving the tap on"),
        ("Did I attached the drill?", "attaching the drill"),
        ("Who did I talk to in the store?", "talking to someone in the store"),
        ("With whom did I speak?", "speaking with someone"),
        ("Who did I interact with when I was shopping?", "interacting with someone while shopping"),
        ("Who was with me when I carried the tray?", "someone with me while carrying the tray"),
        ("When did I talk to the cashier?", "talking to the cashier"),
        ("When was I in the garden?", "in the garden"),
        ("When was the last time I fed the cat?", "feeding the cat"),
    ],
)
def test_questions_become_descriptions(question, description):
    assert as_description(question) == description
    assert as_description(description) == description


def test_a_clause_keeps_its_past_tense():
    assert read_wording("When did I stir after I ground the pepper?").anchor.description == "grinding the pepper"
    assert read_wording("When did I stir after I saw the cat?").anchor.description == "the cat"


def test_verbs():
    pairs = (
        "tie tying, dye dyeing, use using, be being, stir stirring, fix fixing, open opening, unplug unplugging,"
        " enter entering, begin beginning, squat squatting, apply applying, feed feeding, shred shredding,"
        " bring bringing, fried frying, dropped dropping, wore wearing, peel peeling, visit visiting, go going"
    )
    for verb, doing in map(str.split, pairs.split(",")):
        assert as_description(f"When did I {verb}?") == doing


@pytest.mark.parametrize(
    "text",
    [
        "Whisk batter",
        "a red  cup.",
        "Wo sind meine Schlüssel?",
        "鍵はどこ?",
        "Did I not lock up?",
        "Query Text:",
        "?",
        "",
    ],
)
def test_other_wording_passes_through(text):
    assert as_description(text) == text


def test_nearly_all_of_ego4d_is_reworded(shared):
    lines = (shared / "ego4d-nlq/ego4d_nlq_val_v2.jsonl").read_text().splitlines()
    descriptions = [as_description(json.loads(line)["query"]) for line in lines]
    left = [text for text in descriptions if text.lower().lstrip().startswith(("wh", "how", "did", "in wh", "query"))]
    assert all(descriptions) and len(left) < 0.03 * len(lines)
