"""``handtraj test``."""

import argparse
import json
from typing import Any

from ..errors import InputError
from .ask import add_refine_option, chosen_encoder
from .evaluate import add_any_answer_option
from .extract import add_encoder_options
from .options import add_data_options, add_run_options, cfg_options, prepare_process


def add_parser(commands: Any) -> None:
    summary = "answer a split's queries with a checkpoint, and score the answers"
    usage = "%(prog)s ([CONFIG] CKPT | --untrained) --data-root DIR [options]"
    parser = commands.add_parser("test", help=summary, description=summary, usage=usage)
    # Not nargs="?", with which no option could stand between the two.
    parser.add_argument("config", metavar="CONFIG", help="only for a checkpoint that records no model").required = False
    parser.add_argument("checkpoint", metavar="CKPT", help="ours, GroundNLQ's, or MODEL.onnx").required = False
    parser.add_argument("--untrained", action="store_true", help="score frames against text, without a checkpoint")
    add_data_options(parser)
    parser.add_argument("--split", choices=["train", "val", "test"], help="default: val, else test")
    parser.add_argument("--out", metavar="FILE", help="the predictions: Ego4D's .json, Moment-DETR's .jsonl, or a .csv")
    parser.add_argument("--drop", action="append", default=[], metavar="STREAM", help="hide this, such as hands")
    parser.add_argument("--in-order", action="store_true", help="each clip's rows are steps, in the order of doing")
    parser.add_argument("--allow-overlap", action="store_true", help="score clips that the model was trained on")
    add_encoder_options(parser)
    add_refine_option(parser)
    parser.add_argument("--show-dir", metavar="DIR", help="write a figure for each question here")
    parser.add_argument("--show-format", choices=["svg", "pdf"], default="svg", help="default: %(default)s")
    parser.add_argument("--show-only", nargs="+", default=(), metavar="TEXT", help="ids, clips or phrases of questions")
    parser.add_argument("--show-baseline", metavar="FILE", help="another model's predictions, to draw beside these")
    parser.add_argument("--metrics", nargs="+", default=(), metavar="NAME", help="also these, such as R1@0.7 or mAP")
    add_any_answer_option(parser)
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--work-dir", metavar="DIR", help="keep the log here")
    add_run_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if args.untrained == bool(args.config):
        raise InputError("test needs CKPT, CONFIG CKPT or --untrained, and only one of them")
    if args.untrained and not args.data_root:
        raise InputError("--untrained needs --data-root")
    from mmengine.dist import is_main_process

    from ..apis.testing import test
    from ..evaluation.recall import format_scores

    prepare_process()
    scores = test(
        args.config,
        args.checkpoint,
        args.data_root,
        untrained=args.untrained,
        split=args.split,
        out=args.out,
        drop=args.drop,
        in_order=args.in_order,
        allow_overlap=args.allow_overlap,
        encoder=chosen_encoder(args, args.device),
        refine=not args.no_refine,
        show_dir=args.show_dir,
        show_format=args.show_format,
        show_only=args.show_only,
        show_baseline=args.show_baseline,
        metrics=args.metrics,
        any_answer=args.any_answer,
        work_dir=args.work_dir,
        amp=args.amp,
        device=args.device,
        launcher=args.launcher,
        verbose=args.verbose,
        cfg_options=cfg_options(args),
    )
    if scores and is_main_process():
        print(json.dumps(scores, indent=1) if args.json else format_scores(scores))
