"""``handtraj index``."""

import argparse
from typing import Any

from ..errors import InputError
from .ask import add_inference_options, build_inferencer


def add_parser(commands: Any) -> None:
    summary = "encode a folder of videos into the cache, so that questions are answered at once"
    parser = commands.add_parser("index", help=summary, description=f"{summary}; a rerun does only what is new")
    parser.add_argument("videos", metavar="FOLDER", nargs="+", help="folders to search, or video files")
    parser.add_argument("--hands", action="store_true", help="also track hands, for `serve` and reports")
    add_inference_options(parser, optional_cache=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..apis.index import index

    result = index(args.videos, build_inferencer(args), hands=args.hands)
    print(f"{len(result.encoded)} encoded, {len(result.unchanged)} already indexed, {len(result.failed)} failed")
    if failed := list(result.failed):
        raise InputError(f"could not index {', '.join(failed[:10])}{', ...' if len(failed) > 10 else ''}")
