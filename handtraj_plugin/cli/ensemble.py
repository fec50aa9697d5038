"""``handtraj ensemble``."""

import argparse
from typing import Any


def add_parser(commands: Any) -> None:
    summary = "fuse several models' prediction files into one"
    parser = commands.add_parser("ensemble", help=summary, description=summary)
    parser.add_argument("files", nargs="+", metavar="FILE", help="two or more prediction files for one split")
    parser.add_argument("--out", metavar="FILE", required=True, help="the prediction file to write")
    parser.add_argument("--by-rank", action="store_true", help="ignore scores: for models that scale them differently")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..apis.evaluation import ensemble_files

    fused = ensemble_files(args.files, args.out, by_rank=args.by_rank)
    print(f"Wrote {len(fused):,} predictions from {len(args.files)} files to {args.out}")
