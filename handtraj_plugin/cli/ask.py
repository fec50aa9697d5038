"""``handtraj ask``."""

import argparse
import json
from typing import Any

from .extract import add_encoder_options, add_hand_model_option
from .options import cfg_options


def add_parser(commands: Any) -> None:
    summary = "answer questions about one video with time spans"
    description = f"{summary}. Without a checkpoint it is untrained, and does not use hands."
    parser = commands.add_parser("ask", help=summary, description=description)
    parser.add_argument("video", metavar="VIDEO", help="a video, a file of stored features, or a clip of --data-root")
    parser.add_argument("questions", metavar="QUESTION", nargs="+", help="each in its own quotes")
    parser.add_argument("--config", help="the trained model's config: a file or a shipped name")
    parser.add_argument("--checkpoint", metavar="CKPT", help="its weights")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--report", metavar="FILE.html", help="also write a page with timelines and frames")
    parser.add_argument("--data-root", metavar="DIR", help="VIDEO is the name of a clip in this data root")
    parser.add_argument("--hands", metavar="FILE", help="a hands file to use instead of the clip's own")
    add_encoder_options(parser)
    parser.add_argument("--text-encoder", metavar="NAME", help="for the questions, if not the same as --encoder")
    add_hand_model_option(parser)
    parser.add_argument("--no-cache", action="store_true", help="keep the encoded video off the disk")
    parser.add_argument("--amp", action="store_true", help="run the trained model in bfloat16")
    parser.add_argument("--cfg-options", metavar="K=V", nargs="+", default=[], help="the overrides that training had")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..extractors.encoders import build_encoder
    from ..inference.inferencer import NLQInferencer

    inferencer = NLQInferencer(
        args.config,
        args.checkpoint,
        encoder=build_encoder(args.encoder, args.encoder_type) if args.encoder_type else args.encoder,
        text_encoder=args.text_encoder,
        hand_model=args.hand_model,
        cache=not args.no_cache,
        amp=args.amp,
        cfg_options=cfg_options(args),
    )
    answers = inferencer(args.video, args.questions, data_root=args.data_root, hands=args.hands, report=args.report)
    print(json.dumps(answers) if args.json else "\n".join(map(_format, answers)))


def _format(answer: dict[str, Any]) -> str:
    lines = [f"  {_clock(start)} to {_clock(end)}  score {score:.3f}" for start, end, score in answer["spans"]]
    return "\n".join([answer["query"], *(lines or ["  no answer"])])


def _clock(time_sec: float) -> str:
    minutes, tenths = divmod(round(time_sec * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:" if hours else "") + f"{minutes:02}:{tenths / 10:04.1f}"
