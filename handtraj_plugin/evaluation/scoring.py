"""Which figures are computed, and by whose rules."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..errors import InputError
from ..structures import Query

METRIC_NAMES = ("R1@0.3", "R1@0.5", "R5@0.3", "R5@0.5", "mIoU")
_NAME = re.compile(r"(?:r(?P<rank>[1-9]\d{0,5})(?=@)|map)(?:@(?P<iou>0?\.\d+|[01]|1\.0+))?", re.IGNORECASE)


class Metric(NamedTuple):
    kind: str  # R, mAP or mIoU
    rank: int = 1
    iou: float | None = None

    @classmethod
    def parse(cls, name: str) -> "Metric":
        if name.lower() == "miou":
            return cls("mIoU")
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
    metrics: tuple[str, ...] = METRIC_NAMES
    inclusive: bool = False  # for recall, an IoU that equals the threshold is a hit
    any_answer: bool = False  # rows that repeat a question in a clip are all its answers


_SENTENCES = Scoring(("R1@0.3", "R1@0.5", "R1@0.7", "R5@0.3", "R5@0.5", "R5@0.7", "mIoU"), inclusive=True)
# By ``Query.benchmark``. All others follow Ego4D. Each holds ``METRIC_NAMES``, on which hooks and reports rely.
CONVENTIONS = {
    "tacos": _SENTENCES,
    "charades-sta": _SENTENCES,
    "activitynet-captions": _SENTENCES,
    "moment-detr": replace(_SENTENCES, metrics=(*_SENTENCES.metrics, "mAP", "mAP@0.5", "mAP@0.75")),
    "epic-kitchens": Scoring(any_answer=True),  # the same words narrate an action each time that it happens
}


def choose_scoring(
    queries: Sequence[Query], metrics: Sequence[str] | None = None, any_answer: bool | None = None
) -> Scoring:
    """The convention of the queries' benchmark, with what is given here in its place."""
    found = {CONVENTIONS.get(name or "", Scoring()) for name in {query.benchmark for query in queries}}
    if len(found) > 1:
        raise InputError("the queries are from benchmarks that are scored differently; score each on its own")
    usual = found.pop() if found else Scoring()
    return replace(
        usual,
        metrics=metric_names(metrics) if metrics else usual.metrics,
        any_answer=usual.any_answer if any_answer is None else any_answer,
    )
