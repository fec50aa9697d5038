"""``handtraj evaluate``."""

import argparse
import json
from typing import Any


def add_parser(commands: Any) -> None:
    summary = "score a prediction file: recall and mean IoU, overall, by group and by template"
    parser = commands.add_parser("evaluate", help=summary, description=summary)
    parser.add_argument("predictions", metavar="PREDICTIONS", help="a file in the Ego4D challenge's format")
    parser.add_argument("--annotations", metavar="FILE", required=True, help="the answers: JSON, JSONL or CSV")
    parser.add_argument(
        "--submitted-only",
        action="store_true",
        help="leave out queries without a prediction, as the official evaluator does (default: they are misses)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..apis.evaluation import evaluate_file
    from ..evaluation.recall import format_scores

    result = evaluate_file(args.predictions, args.annotations, submitted_only=args.submitted_only)
    print(json.dumps(result, indent=1) if args.json else format_scores(result))
