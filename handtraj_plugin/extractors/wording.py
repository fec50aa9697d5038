"""What an English question says about time, apart from what it says about the picture."""

import re
from dataclasses import dataclass, replace

from .questions import as_description

EARLIER, LATER = -1, 1

_I = r"(?:i|l|we)"
_ORDINAL = r"(?P<word>first|last)"
_PICKS = (
    rf"(?P<kept>\b{_I}) {_ORDINAL}\b",
    rf"(?P<kept>)^(?:when (?:was|is) )?(?:the )?(?:very )?{_ORDINAL} time(?: that)?(?= {_I} )",
    rf"(?P<kept>),? (?:for )?(?:the )?(?:very )?{_ORDINAL} time\b",
    rf"(?P<kept>)(?<!\bthe)(?<!\bat),? {_ORDINAL}(?: seen$|$|(?= \w+ed$))",
)
# After these, "before" and "after" are part of a name or of a verb: "the after shave", "looking after the dog".
_NO_LINK = ("the", "a", "an", "my", "our", "your", "his", "their", "some", "of", "and", "or", "look", "looking")
_LINK = "".join(rf"(?<!\b{word} )" for word in _NO_LINK)
_LINK = rf"(?:(?:right|just|immediately|straight|directly) )?{_LINK}(?P<link>before|after)"
_NOW = r"where(?:'s| is| are) (?!.* (?:i|l|we) )"  # a thing's present place has no order, unless a clause follows
_CLAUSES = (rf"(?!{_NOW})(?P<main>.+?),? {_LINK} (?P<clause>.+)", rf"{_LINK} (?P<clause>[^,]+), (?P<main>.+)")
_LEFT = rf"(?!when\b)(?:.+ )?(?:did|have) {_I} (?:leave|left) .+"
_ANYTHING = r"\w+ing(?: up| out| down)? something(?: next)?|what (?:happened|came)(?: next)?"
_PRONOUN = r"\b(?:it|them)\b"
# Brief acts, with which a thing comes into the hands or leaves them.
_TAKING = r"(?:taking|picking|grabbing|fetching|lifting|opening|unscrewing)\b"
_LEAVING = r"(?:closing|shutting|sealing|dropping|leaving|(?:putting|placing|setting)(?!.* (?:on|onto|in|into) ))\b"
_ASKING = rf"\s*(?:when|where|what|which|whom?|how|why|did|{_I}|\w+ing)\b|.*[?\N{{FULLWIDTH QUESTION MARK}}]\s*$"


@dataclass(frozen=True)
class Wording:
    """``description`` is what the moment looks like, or None if all that is known is that it adjoins its ``anchor``."""

    description: str | None
    phase: int = 0  # EARLIER for an act that begins the use of a thing, LATER for one that ends it
    pick: int = 0  # EARLIER for the first time, LATER for the last
    side: int = 0  # EARLIER for a moment before the anchor, LATER for one after it
    anchor: "Wording | None" = None

    @property
    def is_thing(self) -> bool:
        """Whether the description names a thing, and not an act."""
        return bool(re.match(r"(?:the|an?|my|our|some\w*) ", self.description or "", re.IGNORECASE))


def read_wording(question: str) -> Wording:
    """Reads "first", "last", "before" and "after". "Where did I leave the keys?" means the last time."""
    text = " ".join(re.sub(r"^\s*query text\s*:", "", question, flags=re.IGNORECASE).split()).rstrip("?.! ")
    match = next(filter(None, (re.fullmatch(pattern, text, re.IGNORECASE) for pattern in _CLAUSES)), None)
    if match is None:
        return _simple(text, question)
    main, clause = _simple(match["main"]), match["clause"]
    described = main.description or ""
    thing = re.sub(r"^\w+ing ", "", described)
    adjoins = re.fullmatch(_ANYTHING, described, re.IGNORECASE) or (thing == described and re.search(_PRONOUN, clause))
    clause = re.sub(_PRONOUN, lambda _: thing, clause, count=1)
    clause = re.sub(rf"^(?:{_I} )?(?:had )?(?:finish|stopp|start)(?:ed|ing) (?=\w+ing\b)", "", clause, flags=re.I)
    side = EARLIER if match["link"].lower() == "before" else LATER
    return replace(Wording(None) if adjoins else main, side=side, anchor=_simple(clause))


def plain_wording(text: str) -> Wording:
    """With no regard for words of order."""
    description = as_description(text)
    is_taking, is_leaving = (re.match(pattern, description, re.IGNORECASE) for pattern in (_TAKING, _LEAVING))
    return Wording(description, EARLIER if is_taking else LATER if is_leaving else 0)


def caption_words(text: str) -> int:
    """The length of a caption or an instruction, such as "A man talks" or "Whisk the eggs".

    It is 0 for what the wearer recalls: a question, "I whisked the eggs" or "whisking the eggs".
    """
    is_recalled = re.match(_ASKING, text, re.IGNORECASE | re.DOTALL) or as_description(text) != text
    return 0 if is_recalled else len(text.split())


def _simple(text: str, as_typed: str | None = None) -> Wording:
    pick = LATER if re.fullmatch(_LEFT, text, re.IGNORECASE) else 0
    match = next(filter(None, (re.search(pattern, text, re.IGNORECASE) for pattern in _PICKS)), None)
    if match and (rest := (text[: match.start()] + match["kept"] + text[match.end() :]).strip()):
        text, pick, as_typed = rest, EARLIER if match["word"].lower() == "first" else LATER, None
    if statement := re.fullmatch(rf"{_I} (?:had |have )?(.+)", text, re.IGNORECASE):
        text, as_typed = f"when have I {statement[1]}", None
    return replace(plain_wording(as_typed or text), pick=pick)
