"""Recall and mean IoU for mmengine's validation and test loops."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from mmengine.dist import all_gather_object, is_main_process
from mmengine.evaluator import BaseMetric

from ..errors import InputError
from ..fileio.annotations import read_annotations
from ..fileio.overwrite import refuse_overwrite
from ..fileio.predictions import write_predictions
from ..registry import METRICS
from ..structures import Prediction, Query
from .groups import template_key
from .recall import evaluate, metrics_of
from .scoring import choose_scoring, metric_names

_Result = tuple[Query | None, Prediction]


@METRICS.register_module()
class NLQMetric(BaseMetric):
    """Scores data samples that hold a ``prediction`` and, unless ``ann_file`` gives the answers, a ``query``.

    It changes no prediction. After ``evaluate``, every rank has them in ``predictions``, and the full table in
    ``scores``, which is None for a split without answers.

    Args:
        ann_file: The annotations to score against.
        out_file: Where to write the predictions, as a challenge file.
        more_metrics: Names such as ``R1@0.7``, beside the benchmark's own.
        any_answer: As ``--any-answer`` and ``--no-any-answer``. By default the benchmark decides.
    """

    default_prefix = "nlq"

    def __init__(
        self,
        ann_file: str | Path | None = None,
        out_file: str | Path | None = None,
        collect_device: str = "cpu",
        prefix: str | None = None,
        *,
        more_metrics: Sequence[str] = (),  # a config with the key ``metrics`` is an Evaluator's to mmengine
        any_answer: bool | None = None,
    ) -> None:
        super().__init__(collect_device=collect_device, prefix=prefix)
        if ann_file and out_file:
            refuse_overwrite(out_file, [ann_file])
        self.out_file, self.more_metrics, self.any_answer = out_file, metric_names(more_metrics), any_answer
        self.scores: dict[str, Any] | None = None
        self.predictions: list[Prediction] = []
        self._queries = read_annotations(ann_file) if ann_file else None

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            self.results.append((None if self._queries else sample["query"], sample["prediction"]))

    def evaluate(self, size: int) -> dict[str, float]:
        # BaseMetric's own gathering loses results when ranks hold unequal numbers of them.
        by_rank = all_gather_object(list(self.results))
        self.results.clear()
        metrics = self.compute_metrics(_each_once(by_rank, size))
        return {f"{self.prefix}/{name}": value for name, value in metrics.items()}

    def compute_metrics(self, results: list[_Result]) -> dict[str, float]:
        """The figures for the log: each metric overall, R1 for each group, R1@0.3 for each template, and the gates."""
        self.predictions = [prediction for _, prediction in results]
        self.scores = None
        queries = self._queries or [query for query, _ in results if query]
        if self.out_file and is_main_process():
            write_predictions(self.out_file, self.predictions, queries)
        if not any(query.is_labelled for query in queries):
            return {}
        names = (*choose_scoring(queries).metrics, *self.more_metrics)
        self.scores = scores = evaluate(self.predictions, queries, metrics=names, any_answer=self.any_answer)
        metrics = {name: scores["overall"][name] for name in metrics_of(scores)}
        if (auroc := scores.get("absent", {}).get("AUROC")) is not None:
            metrics["absent/AUROC"] = auroc
        for group, row in scores["groups"].items():
            metrics |= {f"{group.replace('/', '-')}/{name}": row[name] for name in ("R1@0.3", "R1@0.5")}
        metrics |= _mean_gates(self.predictions)
        return metrics | {f"{template_key(name)}/R1@0.3": row["R1@0.3"] for name, row in scores["templates"].items()}


def _each_once(by_rank: list[list[_Result]], size: int) -> list[_Result]:
    """The results, sorted by id. A padding sampler's repeats, which are always on another rank, are dropped."""
    merged: dict[str, _Result] = {}
    for results in by_rank:
        seen: set[str] = set()
        for query, prediction in results:
            if prediction.uid in seen:
                raise InputError(f"NLQMetric got query '{prediction.uid}' twice; ids must be unique within a split")
            seen.add(prediction.uid)
            merged.setdefault(prediction.uid, (query, prediction))
    if len(merged) != size:
        raise InputError(
            f"NLQMetric got {len(merged):,} distinct queries from a dataset of {size:,}; check the sampler"
        )
    return sorted(merged.values(), key=lambda pair: (pair[1].clip_uid, pair[1].annotation_uid, pair[1].query_idx))


def _mean_gates(predictions: Sequence[Prediction]) -> dict[str, float]:
    gates = defaultdict(list)
    for prediction in predictions:
        for stream, blocks in prediction.gates.items():
            for block, value in enumerate(blocks, 1):
                gates[f"gate/{stream}_{block}"].append(value)
    return {name: fmean(values) for name, values in gates.items()}
