"""``handtraj report``."""

import argparse
from typing import Any

from .options import add_cfg_options, data_prefix


def add_parser(commands: Any) -> None:
    summary = "write one HTML page with each question's timeline, frames with the hands drawn, and the scores"
    parser = commands.add_parser("report", help=summary, description=summary)
    parser.add_argument("predictions", metavar="PREDICTIONS", help="a file in the Ego4D challenge's format")
    parser.add_argument("--data-root", metavar="DIR", help="where the predictions' split and any hands/ are")
    parser.add_argument("--out", metavar="FILE.html", required=True, help="the page to write")
    parser.add_argument("--annotations", metavar="FILE", help="the questions (default: the split that fits)")
    parser.add_argument(
        "--videos",
        metavar="DIR",
        help="videos named by clip (default: those that were extracted, or the root's clips/)",
    )
    parser.add_argument("--baseline", metavar="FILE", help="another model's predictions, to compare with")
    parser.add_argument("--title", help="the page's heading")
    add_cfg_options(parser, "keys of dataset.data_prefix, as for test")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..apis.report import report_file

    options = {name: getattr(args, name) for name in ("data_root", "annotations", "videos", "baseline", "title")}
    report_file(args.predictions, args.out, data_prefix=data_prefix(args), **options)
    print(f"Wrote {args.out}")
