"""``handtraj agree``."""

import argparse
import json
from typing import Any


def add_parser(commands: Any) -> None:
    summary = "compare two files of labels: time in agreement, kappa, segmental F1, edit score and each step's errors"
    parser = commands.add_parser("agree", help=summary, description=summary)
    parser.add_argument("a", metavar="A", help="a model's or a person's labels: a file, or a folder of .eaf files")
    parser.add_argument("b", metavar="B", help="the labels to compare them with")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..apis.agreement import agree
    from ..evaluation.agreement import format_agreement

    result = agree(args.a, args.b)
    print(json.dumps(result, indent=1) if args.json else format_agreement(result))
