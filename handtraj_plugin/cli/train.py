"""``handtraj train``."""

import argparse
from typing import Any

from .ask import chosen_encoder
from .extract import add_encoder_options
from .options import add_config_command, add_run_options, cfg_options, prepare_process


def add_parser(commands: Any) -> None:
    parser = add_config_command(commands, "train", "train a model, and print the path of its last checkpoint")
    parser.add_argument("--work-dir", metavar="DIR", help="for checkpoints and logs (default: under work_dirs/)")
    parser.add_argument("--seed", type=int, metavar="N", help="default: the config's, which is 0 in the shipped ones")
    parser.add_argument("--load-from", metavar="CKPT", help="start from these weights, ours or GroundNLQ's")
    parser.add_argument("--reset-heads", action="store_true", help="with --load-from, start the heads afresh")
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        default=False,
        metavar="CKPT",
        help="continue from CKPT; alone or with auto, continue the run in the work folder",
    )
    parser.add_argument("--with-val", action="store_true", help="train on the validation split too, as for a challenge")
    parser.add_argument("--allow-overlap", action="store_true", help="accept validation clips that are also trained on")
    add_encoder_options(parser)
    add_run_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from mmengine.dist import is_main_process

    from ..apis.training import train

    prepare_process()
    checkpoint = train(
        args.config,
        args.data_root,
        work_dir=args.work_dir,
        seed=args.seed,
        load_from=args.load_from,
        reset_heads=args.reset_heads,
        resume=args.resume,
        encoder=chosen_encoder(args, args.device),
        amp=args.amp,
        device=args.device,
        with_val=args.with_val,
        allow_overlap=args.allow_overlap,
        launcher=args.launcher,
        verbose=args.verbose,
        cfg_options=cfg_options(args),
    )
    if is_main_process():
        print(checkpoint)
