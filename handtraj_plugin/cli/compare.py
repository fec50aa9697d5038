"""``handtraj compare``."""

import argparse
import json
from typing import Any

from ..errors import InputError
from .evaluate import add_any_answer_option
from .options import add_cfg_options, data_prefix

_USAGE = """%(prog)s BASELINE CANDIDATE --annotations FILE [options]
       %(prog)s --baseline FILE... --candidate FILE... --annotations FILE [options]"""


def add_parser(commands: Any) -> None:
    summary = "compare two models' predictions, with 95%% intervals that tell a gain from noise"
    parser = commands.add_parser("compare", help=summary, description=summary % (), usage=_USAGE)
    parser.add_argument("pair", nargs="*", metavar="BASELINE CANDIDATE", help="one prediction file of each model")
    for side in ("baseline", "candidate"):
        parser.add_argument(
            f"--{side}", nargs="+", action="extend", metavar="FILE", help=f"the {side}'s files, one a training seed"
        )
    parser.add_argument("--annotations", metavar="FILE", help="the answers (default: the data root's split that fits)")
    parser.add_argument(
        "--by",
        nargs="+",
        action="extend",
        default=[],
        choices=("length", "position", "hands", "order"),
        help="also by the answer's length, its position in the clip, its share of steps with a hand, or words of order",
    )
    parser.add_argument("--data-root", metavar="DIR", help="for --by (default: the root that holds the annotations)")
    add_cfg_options(parser, "keys of dataset.data_prefix, as for test")
    parser.add_argument(
        "--names", nargs=2, default=("Baseline", "Candidate"), metavar="NAME", help="the models' names in the tables"
    )
    parser.add_argument(
        "--metrics",
        nargs="+",
        default=("R1@0.3", "R1@0.5"),
        metavar="NAME",
        help="any Rk@t, mIoU or mAP, shown overall and by group and template (default: R1@0.3 R1@0.5)",
    )
    add_any_answer_option(parser)
    parser.add_argument("--format", choices=("text", "markdown", "latex", "json"), default="text")
    parser.add_argument("--json", dest="format", action="store_const", const="json", help="the same as --format json")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..apis.evaluation import compare_files
    from ..evaluation.compare_format import format_comparison
    from ..evaluation.scoring import metric_names

    match args.pair, args.baseline, args.candidate:
        case [first, second], None, None:
            baseline, candidate = [first], [second]
        case [], list(baseline), list(candidate):
            pass
        case _:
            raise InputError("give two files, BASELINE CANDIDATE, or --baseline FILE... and --candidate FILE...")
    metrics = metric_names(args.metrics)
    options = dict(any_answer=args.any_answer, by=args.by, data_root=args.data_root, data_prefix=data_prefix(args))
    result = compare_files(baseline, candidate, args.annotations, metrics=metrics, **options)
    if args.format == "json":
        print(json.dumps(result, indent=1))
    else:
        print(format_comparison(result, args.format, args.names, metrics))
