"""``handtraj extract``."""

import argparse
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..extractors.defaults import (
    DEFAULT_CONFIDENCE,
    DEFAULT_ENCODER,
    DEFAULT_PER_STEP,
    DEFAULT_STEP_SEC,
    HAND_METHODS,
    METHODS,
)
from .options import add_device_option

logger = logging.getLogger(__name__)


def add_parser(commands: Any) -> None:
    summary = "fill a data root with hands, video features or text features"
    parts = commands.add_parser("extract", help=summary, description=summary).add_subparsers(required=True, dest="part")
    hands, video, text = (
        parts.add_parser(name, help=summary, description=f"{summary}; a rerun skips what is finished")
        for name, summary in (
            ("hands", "find both hands' skeletons in videos"),
            ("video", "encode videos with a frozen encoder"),
            ("text", "encode the questions in the data root's annotations"),
        )
    )
    for parser, run in ((hands, run_hands), (video, run_video), (text, run_text)):
        parser.add_argument("--data-root", metavar="DIR", required=True, help="where the results go")
        parser.set_defaults(run=run)
    for parser, workers in ((hands, "one for each core"), (video, "1")):
        parser.add_argument("videos", metavar="VIDEO", nargs="+", help="video files, or folders to search")
        parser.add_argument("--step-sec", type=float, default=DEFAULT_STEP_SEC, help="a step's length (default: 16/30)")
        parser.add_argument("--workers", type=int, help=f"videos at a time (default: {workers})")
        parser.add_argument("--no-cache", action="store_true", help="neither read nor fill the cache that `ask` uses")
        parser.add_argument(
            "--keep-labels", action="store_true", help="a labelled video has changed, and its labels still hold"
        )
    for parser in (video, text):
        add_encoder_options(parser)
        add_device_option(parser)
    add_method_option(video)
    hands.add_argument(
        "--method", choices=HAND_METHODS, help="plain finds fewer, sooner (default: as the root's hands, else thorough)"
    )
    hands.add_argument("--per-step", type=int, default=DEFAULT_PER_STEP, help="frames a step (default: %(default)s)")
    hands.add_argument(
        "--confidence",
        type=float,
        default=DEFAULT_CONFIDENCE,
        help="lower finds more hands, and more false ones (default: %(default)s)",
    )
    hands.add_argument(
        "--split",
        action="append",
        default=[],
        choices=("train", "val", "test"),
        help="do only the clips that this split asks about; may be repeated",
    )
    add_hand_model_option(hands)


def add_encoder_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoder",
        metavar="NAME",
        help=f"SigLIP, CLIP, X-CLIP or V-JEPA 2: a Hugging Face name or a folder (default: {DEFAULT_ENCODER})",
    )
    parser.add_argument("--encoder-type", metavar="CLASS", help="the dotted path of your own FrozenEncoder")


def add_method_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--method",
        choices=METHODS,
        help="how frames are encoded (default: as the features or checkpoint at hand, else fast)",
    )


def add_hand_model_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--hand-model", metavar="FILE", help="a MediaPipe .task bundle (default: fetched once)")


def run_hands(args: argparse.Namespace) -> None:
    from ..apis.extract import extract_hands, hand_method
    from ..extractors.hands import HandDetector
    from ..extractors.hands.model import hand_model

    method = hand_method(args.data_root, args.method)  # which may refuse before the model is fetched
    detector = HandDetector(hand_model(args.hand_model), args.per_step, args.confidence, method)
    _print(extract_hands(args.videos, args.data_root, detector, splits=args.split, **_options(args)))


def run_video(args: argparse.Namespace) -> None:
    from ..apis.extract import extract_video

    _print(extract_video(args.videos, args.data_root, _encoder(args), method=args.method, **_options(args)))


def run_text(args: argparse.Namespace) -> None:
    from ..apis.extract import extract_text

    print(f"{extract_text(args.data_root, _encoder(args))} new or changed questions encoded")


def _options(args: argparse.Namespace) -> dict[str, Any]:
    return dict(step_sec=args.step_sec, workers=args.workers, cache=not args.no_cache, keep_labels=args.keep_labels)


def _encoder(args: argparse.Namespace) -> Any:
    from ..engine.devices import choose_device
    from ..extractors.encoders import build_encoder

    return build_encoder(args.encoder, args.encoder_type, device=choose_device(args.device))


def _print(outcomes: Iterable[tuple[Path, str | InputError]]) -> None:
    failed = []
    for video, outcome in outcomes:
        if isinstance(outcome, InputError):
            logger.error("%s", outcome)
            failed.append(video.name)
        else:
            print(f"{video.name}: {outcome}", flush=True)
    if failed:
        raise InputError(f"{len(failed)} failed: {', '.join(failed[:10])}{', ...' if len(failed) > 10 else ''}")
