"""Prediction files: the Ego4D challenge's, with optional keys that its evaluator ignores, and Moment-DETR's."""

import json
import reprlib
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..structures import TRAINED, UNTRAINED, Prediction, Query
from .annotations import moment_detr
from .arrays import reading
from .atomic import write_text
from .tables import finite, member, numbered_lines, parse_json, read_text

FORMAT_VERSION = 1
CHALLENGE = "ego4d_nlq_challenge"
GOAL_STEP_CHALLENGE = "ego4d_goalstep_challenge"
MAX_TIMELINE_VALUES = 256
_NO_SPAN = [[0.0, 0.0]]  # the official evaluator fails on an empty list; this overlaps nothing


def read_predictions(path: str | Path) -> list[Prediction]:
    """Our files, and other models': a span may be ``[start, end, score]``, and ``challenge`` may be absent."""
    predictions: dict[str, Prediction] = {}
    with reading(path):
        text = read_text(Path(path))
        is_moment_detr = '"pred_relevant_windows"' in text and '"predicted_times"' not in text
        for place, result in _moment_detr_results(text) if is_moment_detr else _challenge_results(text):
            try:
                prediction = _decode(_from_moment_detr(result) if is_moment_detr else result)
                if predictions.setdefault(prediction.uid, prediction) is not prediction:
                    raise InputError(f"is a duplicate: query '{prediction.uid}' already has a prediction")
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
    return list(predictions.values())


def _challenge_results(text: str) -> Iterator[tuple[str, Any]]:
    content = None if '"qid"' in text[:1000] and '"results"' not in text else parse_json(text)
    if not isinstance(content, dict) or not isinstance(content.get("results"), list):
        raise InputError(
            "is not a prediction file: it must be a JSON object with a list of 'results',"
            " or lines with 'pred_relevant_windows'"
        )
    if (challenge := content.get("challenge", CHALLENGE)) not in (CHALLENGE, GOAL_STEP_CHALLENGE):
        raise InputError(f"is for the challenge {reprlib.repr(challenge)}, not '{CHALLENGE}'")
    if (version := content.get("format_version", 1)) != FORMAT_VERSION:
        raise InputError(f"has format version {reprlib.repr(version)}; upgrade handtraj_plugin to read it")
    return ((f"results[{index}]", result) for index, result in enumerate(content["results"]))


def _moment_detr_results(text: str) -> Iterator[tuple[str, Any]]:
    if text.lstrip().startswith("["):
        yield from ((f"entry {index}", entry) for index, entry in enumerate(parse_json(text)))
        return
    for number, line in numbered_lines(text):
        with reading(f"line {number}"):
            entry = parse_json(line)
        yield f"line {number}", entry


def _from_moment_detr(entry: Any) -> dict[str, Any]:
    return moment_detr.ids(entry) | {"predicted_times": member(entry, "pred_relevant_windows", list)}


def challenge_for(queries: Sequence[Query]) -> str:
    """The name under which Ego4D's server takes answers to these queries."""
    return GOAL_STEP_CHALLENGE if queries and queries[0].benchmark == "goal-step" else CHALLENGE


def challenge_of(path: str | Path) -> str:
    """The name in a file that ``read_predictions`` has read."""
    return GOAL_STEP_CHALLENGE if f'"{GOAL_STEP_CHALLENGE}"' in read_text(Path(path)) else CHALLENGE


def write_predictions(path: str | Path, predictions: Iterable[Prediction], *, challenge: str = CHALLENGE) -> None:
    """Write a challenge file, atomically, with one result a line."""
    lines = []
    for prediction in predictions:
        result = _encode(prediction)
        try:
            _decode(result)
        except InputError as error:
            raise InputError(f"{path}: not written: the prediction for '{prediction.uid}': {error}") from None
        lines.append(json.dumps(result, separators=(",", ":")))
    head = f'"version": "1.0", "challenge": "{challenge}", "format_version": {FORMAT_VERSION}'
    write_text(path, "{" + head + ', "results": [\n' + ",\n".join(lines) + "\n]}\n")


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
        "predicted_times": np.asarray(prediction.spans_sec, float).tolist() or _NO_SPAN,  # unrounded: IoU stays exact
    }
    if prediction.scores is not None or not len(prediction.spans_sec):
        result["scores"] = _rounded(prediction.scores, 6) if len(prediction.spans_sec) else []
    result |= {key: value for key in ("source", "confidence") if (value := getattr(prediction, key)) is not None}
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
    return Prediction(
        clip_uid=unicodedata.normalize("NFC", member(result, "clip_uid", str)),
        annotation_uid=member(result, "annotation_uid", str),
        query_idx=int(index),
        spans_sec=np.array([row[:2] for row in rows], float).reshape(-1, 2),
        scores=None if scores is None else np.array(scores),
        timeline=np.array(_numbers(result, "timeline")) if result.get("timeline") else None,
        gates={stream: _numbers(gates, stream) for stream in gates},
        source=result["source"] if result.get("source") in (TRAINED, UNTRAINED) else None,
        confidence=None if result.get("confidence") is None else finite(result["confidence"], "the confidence"),
    )
