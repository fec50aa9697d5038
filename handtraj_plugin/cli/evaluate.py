"""``handtraj evaluate``."""

import argparse
import json
from typing import Any


def add_any_answer_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--any-answer",
        action=argparse.BooleanOptionalAction,
        help="rows that repeat a question in a clip are all its answers, as by default in your own labels, where the"
        " question counts once; --no-any-answer scores every row against its own answer alone",
    )


def add_parser(commands: Any) -> None:
    summary = "score a prediction file: recall, mean IoU and mAP, overall, by group and by template"
    parser = commands.add_parser("evaluate", help=summary, description=summary)
    parser.add_argument(
        "predictions", metavar="PREDICTIONS", help="a file in the Ego4D challenge's or Moment-DETR's format"
    )
    parser.add_argument(
        "--annotations", metavar="FILE", required=True, help="the answers: your labels or a benchmark's"
    )
    parser.add_argument(
        "--metrics",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="any Rk@t such as R1@0.7, mIoU, mAP or mAP@t (default: the benchmark's own)",
    )
    add_any_answer_option(parser)
    parser.add_argument(
        "--submitted-only",
        action="store_true",
        help="leave out queries without a prediction, as Ego4D's evaluator does (default: they are misses)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..apis.evaluation import evaluate_file
    from ..evaluation.recall import format_scores

    result = evaluate_file(
        args.predictions,
        args.annotations,
        submitted_only=args.submitted_only,
        metrics=args.metrics,
        any_answer=args.any_answer,
    )
    print(json.dumps(result, indent=1) if args.json else format_scores(result))
