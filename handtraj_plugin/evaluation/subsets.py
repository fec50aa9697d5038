"""Ways to divide questions, to see where one model gains on another."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ..structures import Query, all_answers

_ORDER_WORDS = ("first", "last", "before", "after")


class Division(NamedTuple):
    title: str
    parts: Sequence[str]  # in the order of a table's rows
    part_of: Mapping[str, str]  # by query id, for the queries that have an answer


Answered = Sequence[tuple[Query, np.ndarray]]  # each with its answers, ``(K, 2)`` seconds


def answered(queries: Sequence[Query], *, any_answer: bool) -> Answered:
    answers = all_answers(queries) if any_answer else [all_answers([query])[0] for query in queries]
    return [(query, spans) for query, spans in zip(queries, answers, strict=True) if query.span_sec]


def by_length(questions: Answered) -> Division:
    """Three parts of about one size, by the mean length of a question's answers."""
    lengths = {query.uid: round(float(np.diff(spans).mean()), 6) for query, spans in questions}
    thirds = np.quantile(list(lengths.values()), [1 / 3, 2 / 3], method="lower")
    edges = sorted({float(f"{edge:.2g}") for edge in thirds})
    middle = [f"{edges[0]:g} to {edges[-1]:g} s"] * (len(edges) - 1)
    parts = [f"up to {edges[0]:g} s", *middle, f"over {edges[-1]:g} s"]
    return Division("Answer length", parts, {uid: parts[np.searchsorted(edges, sec)] for uid, sec in lengths.items()})


def by_position(questions: Answered, durations_sec: Mapping[str, float]) -> Division:
    """The third of the clip that holds an answer's middle. Without all durations, clips end with their last answer."""
    parts, title = ["first third", "middle third", "last third", "several thirds"], "Position in the clip"
    if any(query.clip_uid not in durations_sec for query, _ in questions):
        title, ends_sec = "Position up to the clip's last answer", dict[str, float]()
        for query, spans in questions:
            ends_sec[query.clip_uid] = max(ends_sec.get(query.clip_uid, 1e-6), spans.max())
        durations_sec = ends_sec
    part_of = {}
    for query, spans in questions:
        thirds = set((3 * spans.mean(1) / durations_sec[query.clip_uid]).astype(int).clip(0, 2))
        part_of[query.uid] = parts[thirds.pop() if len(thirds) == 1 else -1]
    return Division(title, parts, part_of)


def by_hands(questions: Answered, steps_seen: Callable[[str], np.ndarray], step_sec: float) -> Division:
    """The share of the steps inside a question's answers that have a hand. ``steps_seen`` gives those of a clip."""
    parts, part_of, steps_seen = ["none", "under half", "half or more", "all"], {}, cache(steps_seen)
    for query, spans in questions:
        seen, rows = steps_seen(query.clip_uid), np.rint(spans / step_sec).astype(int).clip(0)
        inside = np.concatenate([seen[start : end + 1] for start, end in rows])
        share = inside.mean() if len(inside) else 0
        part_of[query.uid] = parts[sum(map(int, (share > 0, share >= 0.5, share == 1)))]
    return Division("Answer's steps with a hand", parts, part_of)


def by_order(questions: Answered) -> Division:
    parts, part_of = [*_ORDER_WORDS, "several", "none"], {}
    for query, _ in questions:
        words = set(re.findall(r"\w+", query.text.casefold())).intersection(_ORDER_WORDS)
        part_of[query.uid] = "several" if len(words) > 1 else min(words, default="none")
    return Division("Word of order", parts, part_of)
