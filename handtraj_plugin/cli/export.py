"""``handtraj export``."""

import argparse
from typing import Any

from .options import add_cfg_options, cfg_options


def add_parser(commands: Any) -> None:
    summary = "write a checkpoint's model as one ONNX file"
    parser = commands.add_parser("export", help=summary, description=summary)
    parser.add_argument("checkpoint", metavar="CKPT", help="ours or GroundNLQ's")
    parser.add_argument("--out", required=True, metavar="MODEL.onnx", help="the file to write")
    parser.add_argument("--config", metavar="CONFIG", help="only for a checkpoint that records no model")
    add_cfg_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..apis.exporting import export

    out = export(args.checkpoint, args.out, config=args.config, cfg_options=cfg_options(args))
    print(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB)")
