import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from handtraj_plugin.extractors.wording import EARLIER, LATER, Wording, caption_words, plain_wording, read_wording


@pytest.mark.parametrize(
    ("question", "description", "pick"),
    [
        ("When did I first use my phone?", "using my phone", EARLIER),
        ("Query Text:when did l LAST use my phone", "using my phone", LATER),
        ("When was the last time I fed the cat?", "feeding the cat", LATER),
        ("When did I stir for the first time?", "stirring", EARLIER),
        ("In what room did I see the hammer last?", "the hammer", LATER),
        ("Where was the knife last seen?", "the knife", LATER),
        ("Where did I leave my keys?", "leaving my keys", LATER),
        ("Where did I first leave my keys?", "leaving my keys", EARLIER),
        ("When did I leave the house?", "leaving the house", 0),
        ("Where is the first aid kit?", "the first aid kit", 0),
        ("When did I look after the baby?", "looking after the baby", 0),
        ("Wo sind meine Schlüssel?", "Wo sind meine Schlüssel?", 0),
        ("last", "last", 0),
        ("?", "?", 0),
    ],
)
def test_first_and_last(question, description, pick):
    wording = read_wording(question)
    assert (wording.description, wording.pick, wording.anchor) == (description, pick, None)


@pytest.mark.parametrize(
    ("question", "description", "side", "anchor"),
    [
        ("When did I stir before lunch?", "stirring", EARLIER, "lunch"),
        ("Where did I put the knife after I washed it?", "putting the knife", LATER, "washing the knife"),
        ("After I washed the pan, when did I stir?", "stirring", LATER, "washing the pan"),
        ("Where was the mat before I opened the door?", "the mat", EARLIER, "opening the door"),
        ("Where was the drill before I picked it up?", None, EARLIER, "picking the drill up"),
        ("What did I do right after I finished mixing the dough?", None, LATER, "mixing the dough"),
    ],
)
def test_before_and_after(question, description, side, anchor):
    wording = read_wording(question)
    assert (wording.description, wording.side, wording.anchor.description) == (description, side, anchor)


def test_an_anchor_has_its_own_words_of_order():
    wording = read_wording("When did I first stir after I last added salt?")
    assert wording == Wording("stirring", 0, EARLIER, LATER, Wording("adding salt", 0, LATER))


def test_things_are_told_from_acts():
    texts = ["Where is my phone?", "a red cup", "When did I cut the bread?", "Add the salt"]
    assert [plain_wording(text).is_thing for text in texts] == [True, True, False, False]


def test_brief_acts_begin_or_end_the_use_of_a_thing():
    texts = ["When did I pick up the pen?", "closing the jar", "Where did I put the pen?", "putting jam on bread"]
    assert [plain_wording(text).phase for text in texts] == [EARLIER, LATER, LATER, 0]


WORDS = ["I", "it", "the", "first", "last", "time", "before", "after", "when", "did", "see", "what", "do", "?"]


@given(st.lists(st.sampled_from(WORDS), min_size=1))
@example([",", "first"])
def test_any_words_leave_something_to_look_for(words):
    wording = read_wording(" ".join(words))
    assert wording.anchor.description if wording.anchor else wording.description


@pytest.mark.parametrize(
    "question",
    [
        "Where is the after shave?",
        "Where is the blue after shave?",
        "Where did I put my after sun lotion?",
        "When did I take the before photo?",
        "When did I take the before and after photos?",
    ],
)
def test_before_and_after_in_a_name_are_no_words_of_order(question):
    assert read_wording(question).anchor is None


def test_only_captions_and_instructions_have_a_length():
    recalled = ["When did I whisk the eggs", "whisking the eggs", "I whisked the eggs", "¿Dónde están mis llaves?"]
    assert [caption_words(text) for text in recalled] == [0, 0, 0, 0]
    assert [caption_words(text) for text in ("A man talks to the camera.", "Whisk the eggs")] == [6, 3]
