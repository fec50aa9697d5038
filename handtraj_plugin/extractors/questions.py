"""Questions reworded as descriptions, which is what image-text encoders were trained on."""

import re

import lemminflect

_I = r"(?:i|l|we)"  # people type l for I
_ADVERBS = r"(?:(?:first|last|just|ever|also|then|already|(?!(?:app|supp|multip|rep|tal)ly)\w{3,}ly) )*"
_DOING = rf"(?:(?P<did>did|do|can)|have|had|was|were|am) {_I} {_ADVERBS}(?!not\b)(?P<verb>[a-z]+)(?P<rest>(?:[ -].*)?)"
_PLACE = r"(?:where|(?:[il]n|at|on|from) (?:what|which) \w+|(?:what|which) (?:location|place))"
_OCCASION = rf"(?:{_PLACE}|when|(?:at )?what time|how (?:many times|often|long)|how|why)(?: last| first)?"
_IS = r"(?:'s| is| was| are| were)"
_QUALITY = r"(?:colou?rs?|shape|size|brand|material|kind|type|state|number)"
_WHICH = rf"(?:what|which|how many|how much)(?: {_QUALITY} of)?"
_PREPOSITION = r"(?:about|at|for|from|in|inside|into|of|on|onto|to|under|with)"
_CLAUSE = re.compile(rf"\b(before|after|when|while|as) {_I} {_ADVERBS}([a-z]+)((?:[ -].*)?)", re.IGNORECASE)


def as_description(question: str) -> str:
    """Turns "When did I whisk the batter?" into "whisking the batter", and "Where is my phone?" into "my phone".

    It knows English questions about what the wearer did or saw, Ego4D's templates among them. Other text is returned
    as it is, but for the prefix "Query Text:" that some of Ego4D's questions carry.
    """
    question = re.sub(r"^\s*query text\s*:\s*(?=\S)", "", question, flags=re.IGNORECASE)
    words = " ".join(question.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split()).rstrip("?.! ")
    description = _described(re.sub(r"(?<!the) (?:last|first)$", "", words))
    return _CLAUSE.sub(_clause, description).strip() if description else question


def _described(text: str) -> str | None:
    def wording(pattern: str) -> re.Match[str] | None:
        return re.fullmatch(pattern, text, re.IGNORECASE)

    if match := wording(rf"(?:{_OCCASION} )?{_DOING}"):
        is_slip = match["verb"] == "saw" and wording(f"{_PLACE} .*")  # "Where did I saw" is a slip for "see"
        return _action(match["verb"], match["rest"], is_base=bool(match["did"]) and not is_slip)
    if match := wording(rf"when{_IS} the (?:last|first) time (?:that )?{_I} (?P<verb>[a-z]+)(?P<rest>.*)"):
        return _action(match["verb"], match["rest"])
    if match := wording(rf"(?P<to>{_PREPOSITION} )?(?:(?P<who>whom?)|{_WHICH}(?P<thing> .+?)??) {_DOING}"):
        thing = "someone" if match["who"] else (match["thing"] or "something").strip()
        rest = f"{match['rest']} {(match['to'] or '').lower()}".rstrip()
        is_base = bool(match["did"]) and match["verb"] != "saw"
        return _action(match["verb"], _with_object(rest, thing), is_base=is_base)
    if match := wording(
        rf"{_PLACE}{_IS} (?P<thing>.+?) (?:before|after) {_I} {_ADVERBS}(\S+)((?: \w+)?) (?:it|them)\b(.*)"
    ):
        return _action(match[2], f"{match[3]} {match['thing']}{match[4]}")
    if match := wording(rf"who{_IS} (.+)"):
        return f"someone {match[1]}"
    if match := wording(rf"what{_IS} ((?:{_PREPOSITION}|behind|beside|near|next to|written) .+)"):
        return f"something {match[1]}"
    if match := wording(rf"what(?:{_IS})?(?: the)? {_QUALITY}(?: of(?!.* did )|{_IS}) (.+)"):
        return match[1]
    if match := wording(rf"(?:{_PLACE}|when){_IS}(?: there)? (.+)"):
        return match[1]
    if match := wording(rf"(?:how many|how much|what|which) (.+?){_IS}(?: there)?((?: .*)?)"):
        return match[1] + match[2]
    if match := wording(r"how (?:many|much) (.+)"):
        return match[1]
    return None


def _action(verb: str, rest: str, *, is_base: bool = False) -> str:
    """Seeing a thing, or being somewhere, looks like the thing or the place."""
    doing = _gerund(verb.lower(), is_base=is_base)
    if re.fullmatch(_PREPOSITION, verb):  # "When was I in the garden?"
        return verb + rest
    return rest.strip() if rest and doing in ("seeing", "being") else doing + rest


def _with_object(rest: str, thing: str) -> str:
    """The words after a verb, with the thing asked for where a statement has it."""
    gap = re.match(
        rf"(.*? {_PREPOSITION})(?=$| (?:in|at|on|by|inside|outside|near|when|while|before|after|during)\b)"
        r"|(?: (?:up|out|off|down|away|back))?",
        rest,
        re.IGNORECASE,
    )
    assert gap is not None
    return f"{gap[0]} {thing}{rest[gap.end() :]}"


def _clause(match: re.Match[str]) -> str:
    link, verb, rest = match.groups()
    link = "while" if link.lower() in ("when", "as") else link
    return f"{link}{rest}" if _gerund(verb.lower()) == "being" else f"{link} {_gerund(verb.lower())}{rest}"


def _gerund(verb: str, *, is_base: bool = False) -> str:
    """The -ing form of a verb in any tense, since people write "did I opened" too.

    After "did" a verb ``is_base`` if it can be: "ground" is then not the past of "grind".
    """
    lemmas = lemminflect.getLemma(verb, "VERB")
    is_own = verb == "lay" or (is_base and verb in lemmas and verb != "found")  # people seldom lie, or found things
    return lemminflect.getInflection(verb if is_own else lemmas[0], "VBG")[0]
