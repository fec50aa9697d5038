"""``handtraj study``."""

import argparse
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..errors import InputError
from .ask import chosen_encoder
from .evaluate import add_any_answer_option
from .extract import add_encoder_options
from .options import add_data_options, add_device_option, cfg_options, prepare_process


def add_parser(commands: Any) -> None:
    summary = "train and test several models with several seeds, and print one table with intervals"
    parser = commands.add_parser("study", help=summary, description=f"{summary}; a rerun does only what is missing")
    parser.add_argument("configs", metavar="CONFIG", nargs="+", help="the others are set against the first")
    add_data_options(parser)
    parser.add_argument(
        "--sweep",
        action="append",
        default=[],
        metavar="KEY=A,B,C",
        help="a row for each value of a config's key; given again, for each combination",
    )
    parser.add_argument("--names", nargs="+", metavar="NAME", help="a name for each row of the tables")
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
    parser.add_argument("--allow-overlap", action="store_true", help="as for train")
    add_encoder_options(parser)
    add_device_option(parser)
    parser.add_argument("--launcher", choices=("none", "pytorch", "slurm"), help="as for train")
    parser.add_argument("--amp", action="store_true", help="as for train")
    parser.add_argument("--format", choices=("text", "markdown", "latex", "json"), default="text")
    parser.add_argument("--json", dest="format", action="store_const", const="json", help="the same as --format json")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..apis.study import study
    from ..evaluation.study import format_study

    prepare_process()
    result = study(
        args.configs,
        args.data_root,
        sweep=_sweep(args.sweep),
        names=args.names,
        seeds=args.seeds,
        folds=args.folds,
        work_dir=args.work_dir,
        workers=args.workers,
        metrics=args.metrics,
        any_answer=args.any_answer,
        encoder=chosen_encoder(args, args.device),
        allow_overlap=args.allow_overlap,
        amp=args.amp,
        device=args.device,
        launcher=args.launcher,
        cfg_options=cfg_options(args),
    )
    if result:
        print(json.dumps(result, indent=1) if args.format == "json" else format_study(result, args.format))


def _sweep(entries: Sequence[str]) -> dict[str, list[Any]]:
    """Each key's values, which are read as those of ``--cfg-options`` are."""
    sweep: dict[str, list[Any]] = {}
    for entry in entries:
        key, _, values = entry.partition("=")
        if key in sweep:
            raise InputError(f"--sweep {key}: is given twice; list all its values at once")
        with suppress(InputError):
            sweep |= cfg_options(argparse.Namespace(cfg_options=[f"{key}=[{values}]"]))
        if not (key and sweep.get(key)) or "" in sweep[key]:
            raise InputError(f"--sweep {entry}: write KEY=A,B,C, without spaces, and a list among them as [a,b]")
    return sweep
