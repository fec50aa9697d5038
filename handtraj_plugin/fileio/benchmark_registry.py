"""What a benchmark declares. Like an mmengine registry, this one imports its members' package when first asked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ..structures import Prediction, Query

EGO4D_NLQ = "ego4d-nlq"
NLQ_METRICS = ("R1@0.3", "R1@0.5", "R5@0.3", "R5@0.5", "mIoU")
SENTENCE_METRICS = ("R1@0.3", "R1@0.5", "R1@0.7", "R5@0.3", "R5@0.5", "R5@0.7", "mIoU")
_LOCATION = "handtraj_plugin.benchmarks"

Json = dict[str, Any]
RatingMetric = Callable[[Prediction, Query], float]


class Submission(NamedTuple):
    """A prediction file of a benchmark's own, with one JSON object a line. A result is one of Ego4D's format."""

    suffix: str  # of the files that are written in this form
    marker: str  # a key by which they are recognised
    to_line: Callable[[Json, Prediction, Query | None], Json]  # from a prediction and its result
    to_result: Callable[[Any], Json]
    spans: int  # how many its evaluator reads


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """The rules for the queries whose ``benchmark`` is ``name``."""

    name: str | None
    files: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by split, patterns of the published names
    metrics: tuple[str, ...] = NLQ_METRICS  # must hold NLQ_METRICS, on which hooks and reports rely
    # By name, functions that give a query's score from 0 to 1. They apply to queries that have ``ratings``.
    rating_metrics: Mapping[str, RatingMetric] = field(default_factory=dict)
    inclusive: bool = False  # for recall, an IoU that equals the threshold is a hit
    any_answer: bool = False  # rows that repeat a question in a clip are all its answers
    each_once: bool = False  # and such rows count as one question
    keeps_flaws: bool = True  # a reversed answer is no error: users cannot mend it, and their scores must count it
    open_ended: bool = False  # a clip's video can go on after the ``duration_sec`` of its queries
    # From the folder of annotations, the videos that each clip joins, for the clips that join several.
    video_parts: Callable[[Path], Mapping[str, Sequence[str]]] | None = None
    challenge: str = "ego4d_nlq_challenge"  # the name in a prediction file of Ego4D's format
    submission: Submission | None = None
    saliency: Callable[[Prediction, Query], Any] | None = None  # gives the ``Prediction.saliency`` that it scores


OWN_LABELS = Benchmark(name=None, any_answer=True, each_once=True, keeps_flaws=False)
_BENCHMARKS: dict[str | None, Benchmark] = {}


def register(benchmark: Benchmark) -> None:
    _BENCHMARKS[benchmark.name] = benchmark


def benchmarks() -> dict[str | None, Benchmark]:
    import_module(_LOCATION)
    return _BENCHMARKS


def benchmark_of(query: Query) -> Benchmark:
    return benchmarks()[query.benchmark] if query.benchmark else OWN_LABELS
