"""Prediction files: the Ego4D challenge's, with optional keys that its evaluator ignores, or a benchmark's own."""

import json
import reprlib
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..structures import TRAINED, UNTRAINED, Prediction, Query
from ..structures.prediction import conditions
from .arrays import reading
from .atomic import write_text
from .benchmark_registry import OWN_LABELS, Submission, benchmark_of, benchmarks
from .tables import finite, member, numbered_lines, parse_json, read_text

FORMAT_VERSION = 1
MAX_TIMELINE_VALUES = 256
_NO_SPAN = [[0.0, 0.0]]  # the official evaluator fails on an empty list; this overlaps nothing


def read_predictions(path: str | Path) -> list[Prediction]:
    """Our files, and other models': a span may be ``[start, end, score]``, and ``challenge`` may be absent."""
    predictions: dict[str, Prediction] = {}
    with reading(path):
        text = read_text(Path(path))
        forms = [] if '"predicted_times"' in text else [one for one in _submissions() if f'"{one.marker}"' in text]
        for place, result in _lines(text) if forms else _challenge_results(text):
            with reading(place):
                prediction = _decode(forms[0].to_result(result) if forms else result)
                if predictions.setdefault(prediction.uid, prediction) is not prediction:
                    raise InputError(f"is a duplicate: query '{prediction.uid}' already has a prediction")
    return list(predictions.values())


def _submissions() -> list[Submission]:
    return [benchmark.submission for benchmark in benchmarks().values() if benchmark.submission]


def _challenges() -> list[str]:
    """The usual one first."""
    return list(dict.fromkeys(benchmark.challenge for benchmark in (OWN_LABELS, *benchmarks().values())))


def _challenge_results(text: str) -> Iterator[tuple[str, Any]]:
    content = None if '"qid"' in text[:1000] and '"results"' not in text else parse_json(text)
    if not isinstance(content, dict) or not isinstance(content.get("results"), list):
        markers = " or ".join(f"'{form.marker}'" for form in _submissions())
        raise InputError(
            f"is not a prediction file: it must be a JSON object with a list of 'results', or lines with {markers}"
        )
    if (challenge := content.get("challenge", OWN_LABELS.challenge)) not in _challenges():
        raise InputError(f"is for the challenge {reprlib.repr(challenge)}, not '{OWN_LABELS.challenge}'")
    if (version := content.get("format_version", 1)) != FORMAT_VERSION:
        raise InputError(f"has format version {reprlib.repr(version)}; upgrade handtraj_plugin to read it")
    marks = {name: content[name] for name in ("in_order", "dropped") if name in content}
    for index, result in enumerate(content["results"]):
        yield f"results[{index}]", result | marks if isinstance(result, dict) else result


def _lines(text: str) -> Iterator[tuple[str, Any]]:
    if text.lstrip().startswith("["):
        yield from ((f"entry {index}", entry) for index, entry in enumerate(parse_json(text)))
        return
    for number, line in numbered_lines(text):
        with reading(f"line {number}"):
            entry = parse_json(line)
        yield f"line {number}", entry


def challenge_of(path: str | Path) -> str:
    """The name in a file that ``read_predictions`` has read."""
    text, (usual, *others) = read_text(Path(path)), _challenges()
    return next((name for name in others if f'"{name}"' in text), usual)


def prediction_suffixes() -> list[str]:
    return [".json", *(form.suffix for form in _submissions())]


def refuse_other_format(path: str | Path) -> None:
    if Path(path).suffix.lower() in (".csv", ".tsv", ".xlsx", ".pkl", ".eaf", ".boris"):
        raise InputError(f"{path}: a prediction file's name ends in {' or '.join(prediction_suffixes())}")


def _submission_for(path: str | Path | None) -> Submission | None:
    return next((form for form in _submissions() if path and Path(path).suffix.lower() == form.suffix), None)


def spans_wanted(queries: Sequence[Query], out: str | Path | None = None) -> int:
    """How many spans a model should give, for the queries' benchmark and for the form of the file ``out``."""
    forms = [_submission_for(out), *(benchmark_of(query).submission for query in queries[:1])]
    return max((form.spans for form in forms if form), default=5)


def write_predictions(
    path: str | Path, predictions: Sequence[Prediction], queries: Sequence[Query] = (), *, challenge: str | None = None
) -> None:
    """Write one result a line, atomically: in Ego4D's format, unless the suffix is that of a benchmark's own.

    The ``queries`` add their text, and what their benchmark's evaluator needs, such as the name of its ``challenge``.
    """
    refuse_other_format(path)
    form, asked, lines = _submission_for(path), {query.uid: query for query in queries}, []
    marks = conditions(predictions)
    for prediction in predictions:
        if query := asked.get(prediction.uid):
            prediction = replace(prediction, text=query.text)
        if query and (saliency := benchmark_of(query).saliency):
            prediction = replace(prediction, saliency=saliency(prediction, query))
        with reading(f"{path}: not written: the prediction for '{prediction.uid}'"):
            _decode(result := _encode(prediction))
        line = form.to_line(result | marks, prediction, query) if form else result  # lines have no head for the marks
        lines.append(json.dumps(line, separators=(",", ":")))
    if form:
        return write_text(path, "".join(f"{line}\n" for line in lines))
    challenge = challenge or (benchmark_of(queries[0]) if queries else OWN_LABELS).challenge
    head = json.dumps({"version": "1.0", "challenge": challenge, "format_version": FORMAT_VERSION, **marks})
    write_text(path, head[:-1] + ', "results": [\n' + ",\n".join(lines) + "\n]}\n")


def pool_timeline(timeline: np.ndarray, size: int = MAX_TIMELINE_VALUES) -> np.ndarray:
    """At most ``size`` values, each the highest of its stretch, so that no peak is lost."""
    if len(timeline) <= size:
        return timeline
    return np.maximum.reduceat(timeline, np.arange(size) * len(timeline) // size)


def _rounded(values: Any, digits: int) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in np.asarray(values).tolist()]


def _encode(prediction: Prediction) -> dict[str, Any]:
    result = {
        "clip_uid": prediction.clip_uid,
        "annotation_uid": prediction.annotation_uid,
        "query_idx": int(prediction.query_idx),
        **({} if prediction.text is None else {"query": prediction.text}),
        "predicted_times": np.asarray(prediction.spans_sec, float).tolist() or _NO_SPAN,  # unrounded: IoU stays exact
    }
    if prediction.scores is not None or not len(prediction.spans_sec):
        result["scores"] = _rounded(prediction.scores, 6) if len(prediction.spans_sec) else []
    result["source"] = prediction.source
    result["confidence"] = None if prediction.confidence is None else float(prediction.confidence)
    result["found"] = None if prediction.found is None else bool(prediction.found)
    if prediction.out_of_order:
        result["out_of_order"] = True
    if prediction.saliency is not None:
        result["saliency"] = np.asarray(prediction.saliency, float).tolist()
    if prediction.gates:
        result["gates"] = {stream: _rounded(values, 4) for stream, values in prediction.gates.items()}
    if prediction.timeline is not None:
        result["timeline"] = np.round(pool_timeline(np.asarray(prediction.timeline, float)), 3).tolist()
    return result


def _numbers(entry: dict[str, Any], key: str) -> list[float]:
    return [finite(value, f"each value of '{key}'") for value in member(entry, key, list)]


def _decode(result: Any) -> Prediction:
    rows = member(result, "predicted_times", list)
    if type(index := result.get("query_idx")) not in (int, float) or index < 0 or index % 1 != 0:
        raise InputError(f"query_idx must be a whole number from 0, not {reprlib.repr(index)}")
    if rows == _NO_SPAN and result.get("scores") == []:
        rows = []
    for row in rows:
        if not isinstance(row, list) or len(row) not in (2, 3) or len(row) != len(rows[0]):
            raise InputError(f"spans must all be [start, end] or all [start, end, score], not {reprlib.repr(row)}")
        if finite(row[0], "a span's start") > finite(row[1], "a span's end"):
            raise InputError(f"the span {row[:2]} is reversed")
    scores: list[float] | None = None if rows else []
    if result.get("scores") is not None:
        if len(scores := _numbers(result, "scores")) != len(rows):
            raise InputError(f"has {len(scores)} scores for {len(rows)} spans")
    elif rows and len(rows[0]) == 3:
        scores = [finite(row[2], "a span's score") for row in rows]
    gates = member(result, "gates", dict) if result.get("gates") else {}
    dropped = member(result, "dropped", list) if result.get("dropped") else []
    if not all(isinstance(stream, str) and stream.isidentifier() for stream in dropped):
        raise InputError(f"'dropped' must be a list of streams such as [\"hands\"], not {reprlib.repr(dropped)}")
    return Prediction(
        clip_uid=unicodedata.normalize("NFC", member(result, "clip_uid", str)),
        annotation_uid=member(result, "annotation_uid", str),
        query_idx=int(index),
        text=result["query"] if isinstance(result.get("query"), str) else None,
        spans_sec=np.array([row[:2] for row in rows], float).reshape(-1, 2),
        scores=None if scores is None else np.array(scores),
        timeline=np.array(_numbers(result, "timeline")) if result.get("timeline") else None,
        gates={stream: _numbers(gates, stream) for stream in gates},
        source=result["source"] if result.get("source") in (TRAINED, UNTRAINED) else None,
        confidence=None if result.get("confidence") is None else finite(result["confidence"], "the confidence"),
        found=None if result.get("found") is None else member(result, "found", bool),
        saliency=np.array(_numbers(result, "saliency")) if result.get("saliency") else None,
        in_order=member(result, "in_order", bool) if "in_order" in result else False,
        out_of_order=result.get("out_of_order") is True,
        dropped=tuple(sorted(set(dropped))),
    )
