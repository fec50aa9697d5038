"""``handtraj test``."""

import argparse
import json
from typing import Any

from .options import add_config_command, add_run_options, cfg_options


def add_parser(commands: Any) -> None:
    parser = add_config_command(commands, "test", "answer a split's queries with a checkpoint, and score the answers")
    parser.add_argument("checkpoint", metavar="CKPT", help="ours or GroundNLQ's")
    parser.add_argument("--split", choices=["train", "val", "test"], help="default: val")
    parser.add_argument("--out", metavar="FILE", help="write the predictions in the Ego4D challenge's format")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--work-dir", metavar="DIR", help="keep the log here")
    add_run_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from mmengine.dist import is_main_process

    from ..apis.testing import test
    from ..evaluation.recall import format_scores

    scores = test(
        args.config,
        args.checkpoint,
        args.data_root,
        split=args.split,
        out=args.out,
        work_dir=args.work_dir,
        amp=args.amp,
        device=args.device,
        launcher=args.launcher,
        cfg_options=cfg_options(args),
    )
    if scores and is_main_process():
        print(json.dumps(scores, indent=1) if args.json else format_scores(scores))
