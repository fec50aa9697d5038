"""``handtraj demo``."""

import argparse
from pathlib import Path
from typing import Any

from .options import add_device_option, add_verbose_option, prepare_process


def add_parser(commands: Any) -> None:
    summary = "generate data, train a model with hands and one without, and compare them; nothing is downloaded"
    parser = commands.add_parser("demo", help=summary, description=summary)
    parser.add_argument("--work-dir", metavar="DIR", default="work_dirs/demo", help="default: %(default)s")
    add_device_option(parser)
    add_verbose_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..apis.demo import NOTE, demo
    from ..evaluation.compare_format import format_comparison

    prepare_process()
    comparison = demo(args.work_dir, device=args.device, verbose=args.verbose)
    print(format_comparison(comparison, names=("GroundNLQ", "With hands")))
    print(f"\nHOI and Quantity/State ask about handling an object; the other questions are look-only.\n{NOTE}")
    print(f"Report: {Path(args.work_dir, 'report.html')}")
