"""Which figures are computed, and by whose rules."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import InputError
from ..fileio.benchmark_registry import OWN_LABELS, RatingMetric, benchmark_of, benchmarks
from ..structures import Query

_NAME = re.compile(r"(?:r(?P<rank>[1-9]\d{0,5})(?=@)|map)(?:@(?P<iou>0?\.\d+|[01]|1\.0+))?", re.IGNORECASE)


class Metric(NamedTuple):
    kind: str  # R, mAP, mIoU, or the name of a benchmark's metric of ratings
    rank: int = 1
    iou: float | None = None
    of_ratings: RatingMetric | None = None

    @classmethod
    def parse(cls, name: str) -> "Metric":
        if name.lower() == "miou":
            return cls("mIoU")
        for benchmark in benchmarks().values():
            for known, function in benchmark.rating_metrics.items():
                if known.lower() == name.lower():
                    return cls(known, of_ratings=function)
        if not (match := _NAME.fullmatch(name)) or float(match["iou"] or 1) == 0:
            raise InputError(
                f"no metric '{name}'; write mIoU, mAP, mAP@t or Rk@t, such as R1@0.7, with t above 0 and up to 1"
            )
        iou = float(match["iou"]) if match["iou"] else None
        return cls("R", int(match["rank"]), iou) if match["rank"] else cls("mAP", iou=iou)

    def __str__(self) -> str:
        return (f"R{self.rank}" if self.kind == "R" else self.kind) + (f"@{self.iou:g}" if self.iou else "")


def metric_names(names: Sequence[str]) -> tuple[str, ...]:
    """Each of ``names`` once, spelled as results spell it: ``r1@.70`` is ``R1@0.7``."""
    return tuple(dict.fromkeys(str(Metric.parse(name)) for name in ([names] if isinstance(names, str) else names)))


@dataclass(frozen=True)
class Scoring:
    metrics: tuple[str, ...]
    inclusive: bool  # for recall, an IoU that equals the threshold is a hit
    any_answer: bool  # rows that repeat a question in a clip are all its answers
    each_once: bool  # and together they count as one question

    def questions(self, queries: Sequence[Query]) -> list[list[int]]:
        """The rows of each question that counts. The first of them stands for it in tables by group and template."""
        if not self.each_once:
            return [[row] for row in range(len(queries))]
        rows = defaultdict(list)
        for row, query in enumerate(queries):
            rows[query.question_key, query.absent].append(row)

        def precedence(row: int) -> tuple[object, ...]:
            query = queries[row]
            return query.flaw() is not None, query.template is None, query.span_sec or (), query.uid

        return [sorted(same, key=precedence) for same in rows.values()]


def choose_scoring(
    queries: Sequence[Query], metrics: Sequence[str] | None = None, any_answer: bool | None = None
) -> Scoring:
    """The rules of the queries' benchmark, with what is given here in their place.

    ``any_answer=False`` scores every row against its own answer, in one's own labels too.
    """
    usual, *others = {query.benchmark: benchmark_of(query) for query in queries}.values() or [OWN_LABELS]
    rules = ("metrics", "inclusive", "any_answer", "each_once")
    if any(getattr(other, rule) != getattr(usual, rule) for other in others for rule in rules):
        raise InputError("the queries are from benchmarks that are scored differently; score each on its own")
    is_rated = any(query.ratings for query in queries)
    names = metric_names(metrics) if metrics else (*usual.metrics, *(usual.rating_metrics if is_rated else ()))
    if not is_rated and (unrated := [name for name in names if Metric.parse(name).of_ratings]):
        raise InputError(f"{unrated[0]} needs annotations that rate highlights, as QVHighlights' do")
    any_answer = usual.any_answer if any_answer is None else any_answer
    return Scoring(names, usual.inclusive, any_answer, each_once=any_answer and usual.each_once)
