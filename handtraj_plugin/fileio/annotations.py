"""Queries from Ego4D's JSON, GroundNLQ's JSONL, or a CSV of one's own labels."""

import hashlib
import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

from ..errors import InputError
from ..limits import MAX_CLIP_SEC, MAX_QUERY_CHARS
from ..structures import Query
from .arrays import reading
from .tables import Table, finite, member, parse_json, read_text

VIDEO_SUFFIXES = frozenset(
    {
        ".3gp",
        ".avi",
        ".flv",
        ".m2ts",
        ".m4v",
        ".mkv",
        ".mov",
        ".mp4",
        ".mpeg",
        ".mpg",
        ".mts",
        ".ogv",
        ".ts",
        ".webm",
        ".wmv",
    }
)
_EARLY_SEC = 0.05  # shifting a time from video to clip can round it to just under zero
_TIME_ENDINGS = ("", "_s", "_sec", "_seconds", "_time", "_time_s", "time")
_COLUMNS = {
    "video": ("video", "clip_uid", "clip", "video_file", "video_name", "video_id", "file", "filename", "file_name"),
    "query": ("query", "question"),
    "start": [f"start{ending}" for ending in _TIME_ENDINGS],
    "end": [f"end{ending}" for ending in _TIME_ENDINGS],
    "template": ("template",),
}

# An entry's place in its file, and a function that reads it or raises. None is an entry without a question.
_Entries = Iterator[tuple[str, Callable[[], Query | None]]]


def _candidates(data_root: str | Path, split: str) -> list[Path]:
    official = [f"nlq_{split}.json", *(["nlq_test_unannotated.json"] if split == "test" else [])]
    return [Path(data_root, "annotations", name) for name in (*official, f"ego4d_nlq_{split}_v2.jsonl", f"{split}.csv")]


def has_split(data_root: str | Path, split: str) -> bool:
    return any(path.is_file() for path in _candidates(data_root, split))


def find_annotations(data_root: str | Path, split: str) -> Path:
    """The annotation file of a split. Ego4D's JSON comes first, since only it has the templates."""
    paths = _candidates(data_root, split)
    if found := next((path for path in paths if path.is_file()), None):
        return found
    raise InputError(f"{paths[0].parent}: has no {split} split; looked for {', '.join(path.name for path in paths)}")


def read_annotations(path: str | Path, on_fault: Callable[[str], None] | None = None) -> list[Query]:
    """The file's queries, in order. Either all have an answer or none has.

    A bad entry raises, or is reported to ``on_fault`` and skipped. A file that cannot be read at all always raises.
    """
    path = Path(path)
    readers = {".json": _ego4d_entries, ".jsonl": _groundnlq_entries, ".csv": _csv_entries, ".tsv": _csv_entries}
    found: dict[str, tuple[str, Query]] = {}
    faults: list[str] = []
    with reading(path):
        if (entries := readers.get(path.suffix.lower())) is None:
            raise InputError("annotations must be a .json (Ego4D's), .jsonl (GroundNLQ's) or .csv file")
        for place, read in entries(read_text(path)):
            try:
                if (query := read()) is not None:
                    _check(query)
                    if query.uid in found:
                        raise InputError(f"the id '{query.uid}' is used twice, first at {found[query.uid][0]}")
                    found[query.uid] = place, query
            except InputError as error:
                if on_fault is None:
                    raise InputError(f"{place}: {error}") from None
                faults.append(f"{place}: {error}")
        if not found and not faults:
            raise InputError("holds no queries")
    queries = [query for _, query in found.values()]
    if answered := [query for query in queries if query.is_labelled]:
        queries = answered
        faults += [f"{at}: has no answer, though other queries do" for at, one in found.values() if not one.is_labelled]
    for fault in faults:
        if on_fault is None:
            raise InputError(f"{path}: {fault}")
        on_fault(f"{path}: {fault}")
    return queries


def _check(query: Query) -> None:
    for name in (query.clip_uid, query.annotation_uid):
        if not name or re.search(r"[/\\\x00-\x1f\ud800-\udfff]", name):
            raise InputError(f"the id {reprlib.repr(name)} cannot be a file name")
    if len(query.text) > MAX_QUERY_CHARS:
        raise InputError(f"the query has {len(query.text):,} characters, past the limit of {MAX_QUERY_CHARS:,}")
    if query.duration_sec is not None and not 0 < query.duration_sec <= MAX_CLIP_SEC:
        raise InputError(f"the clip lasts {query.duration_sec:g} s, outside the limits of 0 and {MAX_CLIP_SEC:,} s")
    start_sec, end_sec = query.span_sec or (0, 0)
    if start_sec > end_sec:
        raise InputError(f"the answer is reversed: it starts at {start_sec:g} s and ends at {end_sec:g} s")
    if start_sec < -_EARLY_SEC:
        raise InputError(f"the answer starts at {start_sec:g} s, before the clip")
    if end_sec > MAX_CLIP_SEC:
        raise InputError(f"the answer ends at {end_sec:g}, past the limit of {MAX_CLIP_SEC:,} s. Are times in seconds?")


def _question(entry: Any, key: str) -> str | None:
    if isinstance(entry, dict) and entry.get(key) is None:
        return None
    return text if (text := member(entry, key, str)).strip() else None


def _template(raw: str) -> str | None:
    return " ".join(raw.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split()).replace(" ?", "?") or None


def _interval(entry: dict[str, Any], clock: str) -> tuple[float, float] | None:
    start, end = f"{clock}_start_sec", f"{clock}_end_sec"
    if entry.get(start) is None and entry.get(end) is None:
        return None
    return finite(entry.get(start), start), finite(entry.get(end), end)


def _ego4d_entries(text: str) -> _Entries:
    content, place = parse_json(text), "is not an Ego4D NLQ annotation file"
    try:
        for number, video in enumerate(member(content, "videos", list)):
            place = f"videos[{number}]"
            for clip in member(video, "clips", list):
                place = f"clip {member(clip, 'clip_uid', str)}"
                for annotation in member(clip, "annotations", list):
                    uid = member(annotation, "annotation_uid", str)
                    for index, entry in enumerate(member(annotation, "language_queries", list)):
                        yield f"{place}, query {uid}_{index}", partial(_ego4d_query, video, clip, uid, index, entry)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _ego4d_query(video: dict[str, Any], clip: dict[str, Any], uid: str, index: int, entry: Any) -> Query | None:
    if (text := _question(entry, "query")) is None:
        return None
    in_video = _interval(clip, "video")
    extent = in_video or _interval(clip, "clip")  # the same duration as in GroundNLQ's JSONL
    return Query(
        clip_uid=clip["clip_uid"],
        annotation_uid=uid,
        query_idx=index,
        text=text,
        span_sec=_interval(entry, "clip"),
        duration_sec=extent[1] - extent[0] if extent else None,
        template=_template(_question(entry, "template") or ""),
        video_uid=_question(video, "video_uid"),
        video_start_sec=in_video[0] if in_video else 0.0,
    )


def _groundnlq_entries(text: str) -> _Entries:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield f"line {number}", partial(_groundnlq_query, line)


def _groundnlq_query(line: str) -> Query | None:
    entry = parse_json(line)
    annotation_uid, _, index = member(entry, "query_id", str).rpartition("_")
    if not re.fullmatch(r"0|[1-9][0-9]{0,17}", index):
        raise InputError(f"query_id must end in '_' and a number, as in 'kitchen_0', not {entry['query_id']!r}")
    if not (text := member(entry, "narration_query" if "narration_query" in entry else "query", str)).strip():
        return None
    match entry.get("timestamps"):
        case None | []:
            span_sec = None
        case [[start, end]]:
            span_sec = finite(start, "the answer's start"), finite(end, "the answer's end")
        case other:
            raise InputError(f"timestamps must be [[start, end]], not {reprlib.repr(other)}")
    return Query(
        clip_uid=member(entry, "video_id", str),
        annotation_uid=annotation_uid,
        query_idx=int(index),
        text=text,
        span_sec=span_sec,
        duration_sec=None if entry.get("duration") is None else finite(entry["duration"], "duration"),
    )


def _csv_entries(text: str) -> _Entries:
    table = Table(text, _COLUMNS, required=("video", "query"), numeric=("start", "end"))
    for name in ("start", "end"):
        alike = [heading for heading in table.headings if heading.startswith(("start", "end", "begin", "stop"))]
        if alike and name not in table.columns:  # or the file would pass for an unannotated split
            raise InputError(f"has no column '{name}' (seconds or clock times), only {', '.join(alike)}")
    asked: Counter[str] = Counter()
    paths: dict[str, PureWindowsPath] = {}

    def read(row: list[str]) -> Query:
        cells = table.cells(row)
        absent = cells.get("start", "").lower() == "none" and cells["end"].lower() in ("", "none")
        times = [name for name in ("start", "end") if cells.get(name) and not absent]
        for name in ("video", "query", *(("start", "end") if times else ())):
            if not cells[name]:
                raise InputError(f"the {name} cell is empty")
        clip_uid = _clip_uid(cells["video"], paths)
        question = " ".join(unicodedata.normalize("NFC", cells["query"]).split())
        digest = hashlib.sha256(f"{clip_uid}\n{question}".encode()).hexdigest()[:10]
        annotation_uid = re.sub(r"[^\w-]", "_", clip_uid, flags=re.ASCII)[:100] + f"-{digest}"
        asked[annotation_uid] += 1
        return Query(
            clip_uid=clip_uid,
            annotation_uid=annotation_uid,
            query_idx=asked[annotation_uid] - 1,
            text=question,
            span_sec=(table.seconds(cells["start"], "start"), table.seconds(cells["end"], "end")) if times else None,
            absent=absent,
            template=_template(cells.get("template", "")),
        )

    for line, row in table.rows:
        yield f"line {line}", partial(read, row)


def _clip_uid(video: str, paths: dict[str, PureWindowsPath]) -> str:
    """The name of a video, however its path is typed. ``paths`` remembers the fullest path seen for each name."""
    path = PureWindowsPath(video)  # splits at both kinds of slash
    clip_uid = path.stem if path.suffix.lower() in VIDEO_SUFFIXES else path.name
    earlier = paths.get(clip_uid, path)
    folders = zip(earlier.parent.parts[::-1], path.parent.parts[::-1], strict=False)
    if any(one != other for one, other in folders if ".." not in (one, other)):
        raise InputError(f"{path.as_posix()} and {earlier.as_posix()} would both be the clip '{clip_uid}'; rename one")
    paths[clip_uid] = max(earlier, path, key=lambda one: len(one.parts))
    return clip_uid
