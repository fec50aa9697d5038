"""What the formats share: the form in which they hand over entries, ids, and the checks on a query."""

import hashlib
import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ...errors import InputError
from ...limits import MAX_CLIP_SEC, MAX_QUERY_CHARS
from ...structures import Query
from ..benchmark_registry import benchmark_of
from ..clip_ids import NOT_IN_NAMES
from ..tables import finite, member

_EARLY_SEC = 0.05  # shifting a time from video to clip can round it to just under zero

# An entry's place in its file, and a function that reads it or raises. None is an entry without a question.
Entries = Iterator[tuple[str, Callable[[], Query | None]]]


def question(entry: Any, key: str) -> str | None:
    if isinstance(entry, dict) and entry.get(key) is None:
        return None
    return text if (text := member(entry, key, str)).strip() else None


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def template(raw: str) -> str | None:
    return tidy(raw.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")).replace(" ?", "?") or None


def optional_number(entry: dict[str, Any], key: str) -> float | None:
    return None if entry.get(key) is None else finite(entry[key], key)


def interval(entry: dict[str, Any], start: str, end: str) -> tuple[float, float] | None:
    if entry.get(start) is None and entry.get(end) is None:
        return None
    return finite(entry.get(start), start), finite(entry.get(end), end)


def span(pair: Any) -> tuple[float, float]:
    if not isinstance(pair, list) or len(pair) != 2:
        raise InputError(f"an answer must be [start, end], not {reprlib.repr(pair)}")
    return finite(pair[0], "the answer's start"), finite(pair[1], "the answer's end")


def worded_id(clip_uid: str, text: str, asked: Counter[str]) -> tuple[str, int]:
    """An ``annotation_uid`` and a ``query_idx`` that other questions do not move. ``asked`` counts the repeats."""
    digest = hashlib.sha256(f"{clip_uid}\n{text}".encode(errors="replace")).hexdigest()[:10]
    annotation_uid = re.sub(r"[^\w-]", "_", clip_uid, flags=re.ASCII)[:100] + f"-{digest}"
    asked[annotation_uid] += 1
    return annotation_uid, asked[annotation_uid] - 1


def collect(entries: Entries, faults: list[str] | None = None) -> list[Query]:
    """The sound entries' queries, each template in its commonest case. A fault raises, or is added to ``faults``."""
    found: dict[str, tuple[str, Query]] = {}

    def fault(message: str) -> None:
        if faults is None:
            raise InputError(message) from None
        faults.append(message)

    for place, read in entries:
        try:
            if (query := read()) is not None:
                if query.uid in found:
                    raise InputError(f"the id '{query.uid}' is used twice, first at {found[query.uid][0]}")
                found[query.uid] = place, _checked(query)
        except InputError as error:
            fault(f"{place}: {error}")
    spellings: dict[str, str] = {}
    for spelling, _ in Counter(query.template for _, query in found.values() if query.template).most_common():
        spellings.setdefault(spelling.casefold(), spelling)
    for uid, (place, query) in found.items():
        if query.template and (usual := spellings[query.template.casefold()]) != query.template:
            found[uid] = place, replace(query, template=usual)
    labelled = {query.split for _, query in found.values() if query.is_labelled}
    answered = {query.question_key: place for place, query in found.values() if query.span_sec}
    queries = []
    for place, query in found.values():
        if not query.is_labelled and query.split in labelled:
            fault(f"{place}: has no answer, though other queries do")
        elif query.absent and (other := answered.get(query.question_key)):
            fault(f"{place}: says that '{query.text}' never happens, but {other} answers it")
        else:
            queries.append(query)
    return queries


def _checked(query: Query) -> Query:
    for name in (query.clip_uid, query.annotation_uid):
        if not name or NOT_IN_NAMES.search(name):
            raise InputError(f"the id {reprlib.repr(name)} cannot be a file name")
    if len(query.text) > MAX_QUERY_CHARS:
        raise InputError(f"the query has {len(query.text):,} characters, past the limit of {MAX_QUERY_CHARS:,}")
    if query.duration_sec is not None and not 0 < query.duration_sec <= MAX_CLIP_SEC:
        raise InputError(f"the clip lasts {query.duration_sec:g} s, outside the limits of 0 and {MAX_CLIP_SEC:,} s")
    for start_sec, end_sec in (query.span_sec or (0, 0), *query.more_spans_sec):
        if end_sec > MAX_CLIP_SEC:
            raise InputError(
                f"the answer ends at {end_sec:g}, past the limit of {MAX_CLIP_SEC:,} s. Are times in seconds?"
            )
        if benchmark_of(query).keeps_flaws:
            continue
        if start_sec > end_sec:
            raise InputError(f"the answer is reversed: it starts at {start_sec:g} s and ends at {end_sec:g} s")
        if start_sec < -_EARLY_SEC:
            raise InputError(f"the answer starts at {start_sec:g} s, before the clip")
    composed = unicodedata.normalize("NFC", query.clip_uid)
    return query if composed == query.clip_uid else replace(query, clip_uid=composed)
