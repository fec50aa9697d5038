"""``handtraj segment``."""

import argparse
from typing import Any

from ..errors import InputError
from .ask import add_inference_options, build_inferencer


def add_parser(commands: Any) -> None:
    summary = "label videos with a list of steps: every time that each happens, and those that were skipped"
    parser = commands.add_parser("segment", help=summary, description=summary)
    parser.add_argument("videos", metavar="VIDEO", nargs="*", help="videos or folders, or clips of --data-root")
    parser.add_argument("--steps", metavar="FILE", required=True, help="a step on each line, or any file of labels")
    parser.add_argument(
        "--out", metavar="FILE", required=True, help="the segments: .csv, .eaf for ELAN, or .boris for BORIS"
    )
    parser.add_argument("--summary", metavar="FILE.csv", help="each video's count, total and first time of each step")
    parser.add_argument("--show-dir", metavar="DIR", help="draw a coloured bar for each video, above any labels")
    parser.add_argument("--show-format", choices=["svg", "pdf"], default="svg", help="default: %(default)s")
    parser.add_argument("--data-root", metavar="DIR", help="use its stored features")
    parser.add_argument("--split", help="with --data-root, the clips to segment (default: val)")
    parser.add_argument(
        "--bias", type=float, metavar="LOGIT", help="with more, more is found and more is wrong (default: 0)"
    )
    add_inference_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..apis.segmenting import segment
    from ..evaluation.printing import format_table

    faults: list[str] = []
    segmentations = segment(
        args.videos,
        build_inferencer(args),
        args.steps,
        data_root=args.data_root,
        split=args.split,
        out=args.out,
        summary=args.summary,
        show_dir=args.show_dir,
        show_format=args.show_format,
        decoder=None if args.bias is None else dict(bias=args.bias),
        on_fault=faults.append,
    )

    rows = [
        [found.video, str(len(found.segments)), str(len(found.skipped)), f"{found.confidence:.0%}"]
        for found in sorted(segmentations, key=lambda found: found.confidence)
    ]
    print(format_table(["Video, the least certain first", "Segments", "Steps skipped", "Confidence"], [rows]))
    if faults:
        raise InputError("\n".join(["these videos are missing from the results:", *faults]))
