"""``handtraj study``."""

import argparse
import json
from typing import Any

from .evaluate import add_any_answer_option
from .options import add_data_options, add_device_option, cfg_options, prepare_process


def add_parser(commands: Any) -> None:
    summary = "train and test several models with several seeds, and print one table with intervals"
    parser = commands.add_parser("study", help=summary, description=f"{summary}; a rerun does only what is missing")
    parser.add_argument("configs", metavar="CONFIG", nargs="+", help="the others are set against the first")
    add_data_options(parser)
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="default: %(default)s")
    parser.add_argument(
        "--folds",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="N|video",
        help="hold out the training split's videos in N groups, or one by one (default: the val split, or else 5)",
    )
    parser.add_argument("--work-dir", metavar="DIR", help="for the runs (default: work_dirs/study)")
    parser.add_argument("--workers", type=int, metavar="N", help="runs at a time (default: one for each GPU, or core)")
    parser.add_argument("--metrics", nargs="+", metavar="NAME", help="as for evaluate; intervals are of the first")
    add_any_answer_option(parser)
    add_device_option(parser)
    parser.add_argument("--amp", action="store_true", help="as for train")
    parser.add_argument("--format", choices=("text", "markdown", "json"), default="text")
    parser.add_argument("--json", dest="format", action="store_const", const="json", help="the same as --format json")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..apis.study import study
    from ..evaluation.study import format_study

    prepare_process()
    names = ("seeds", "folds", "work_dir", "workers", "metrics", "any_answer", "amp", "device")
    options = {name: getattr(args, name) for name in names}
    result = study(args.configs, args.data_root, cfg_options=cfg_options(args), **options)
    is_json = args.format == "json"
    print(json.dumps(result, indent=1) if is_json else format_study(result, markdown=args.format == "markdown"))
