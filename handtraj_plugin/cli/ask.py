"""``handtraj ask``."""

import argparse
import json
import os
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..extractors.defaults import STRIDES, UNTRAINED_STRIDE
from .extract import add_encoder_options, add_hand_model_option, add_method_option
from .options import add_cfg_options, add_device_option, cfg_options

if TYPE_CHECKING:
    from ..engine.devices import DeviceName
    from ..inference.extractors import EncoderSource
    from ..inference.inferencer import NLQInferencer


def add_parser(commands: Any) -> None:
    summary = "answer questions about a video or a folder of videos with time spans"
    description = f"{summary}. Without a checkpoint it is untrained, and does not use hands."
    parser = commands.add_parser("ask", help=summary, description=description)
    parser.add_argument(
        "video",
        metavar="VIDEO",
        help="one or more videos or folders, a file of stored features, or clips of --data-root",
    )
    parser.add_argument("questions", metavar="QUESTION", nargs="+", help="each in its own quotes")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--in-order", action="store_true", help="the questions are steps, in the order of doing")
    add_refine_option(parser)
    parser.add_argument("--cut", metavar="DIR", help="also save each span there as a clip")
    parser.add_argument("--report", metavar="FILE.html", help="also write a page with timelines and frames")
    parser.add_argument("--data-root", metavar="DIR", help="each VIDEO is the name of a clip in this data root")
    parser.add_argument("--hands", metavar="FILE", help="a hands file to use instead of the clip's own")
    add_inference_options(parser)
    parser.set_defaults(run=run)


def add_inference_options(parser: argparse.ArgumentParser, *, optional_cache: bool = True) -> None:
    """What ``build_inferencer`` reads."""
    parser.add_argument("--checkpoint", metavar="CKPT", help="a trained model")
    parser.add_argument("--config", help="its config, if the checkpoint holds none: a file or a shipped name")
    add_encoder_options(parser)
    parser.add_argument("--text-encoder", metavar="NAME", help="for the questions, if not the same as --encoder")
    add_method_option(parser)
    parser.add_argument(
        "--stride",
        type=int,
        choices=STRIDES,
        default=UNTRAINED_STRIDE,
        help="untrained, index one step of 16/30 s in this many (default: %(default)s)",
    )
    add_hand_model_option(parser)
    if optional_cache:
        parser.add_argument("--no-cache", action="store_true", help="keep encoded videos off the disk")
    else:
        parser.set_defaults(no_cache=False)
    add_device_option(parser)
    parser.add_argument("--amp", action="store_true", help="run the trained model in bfloat16")
    add_cfg_options(parser)


def add_refine_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-refine", action="store_true", help="untrained, take no closer look at the best moments")


def chosen_encoder(args: argparse.Namespace, device: "DeviceName") -> "EncoderSource":
    from ..extractors.encoders import build_encoder

    return build_encoder(args.encoder, args.encoder_type, device=device) if args.encoder_type else args.encoder


def build_inferencer(args: argparse.Namespace, **options: Any) -> "NLQInferencer":
    from ..engine.devices import choose_device
    from ..inference.inferencer import NLQInferencer

    device = choose_device(args.device)
    return NLQInferencer(
        args.config,
        args.checkpoint,
        encoder=chosen_encoder(args, device),
        text_encoder=args.text_encoder,
        hand_model=args.hand_model,
        method=args.method,
        stride=args.stride,
        cache=not args.no_cache,
        amp=args.amp,
        device=device,
        cfg_options=cfg_options(args),
        **options,
    )


def run(args: argparse.Namespace) -> None:
    inferencer = partial(build_inferencer, args, refine=not args.no_refine, in_order=args.in_order)
    if args.data_root:
        ask = inferencer()
        more = list(takewhile(lambda word: ask.has_clip(word, args.data_root), args.questions[:-1]))
        videos, questions = [args.video, *more], args.questions[len(more) :]
    else:
        (videos, questions), ask = _split(args.video, args.questions), inferencer()
    answers = ask(videos, questions, data_root=args.data_root, hands=args.hands, report=args.report, cut=args.cut)
    with_files = len(videos) > 1 or (not args.data_root and os.path.isdir(videos[0]))
    if args.json:
        print(json.dumps(answers))
    elif args.in_order:
        print(_format_steps(answers, with_files))
    else:
        print("\n".join(_format(answer, with_files) for answer in answers))


def _split(first: str, words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The paths and the questions, which the shell hands over in one list."""
    from ..fileio.clip_ids import VIDEO_SUFFIXES

    videos = [first]
    questions: list[str] = []
    for number, word in enumerate(words, 1):
        is_bare = word.isalnum()  # such as "kitchen", which may be a question and a folder's name at once
        if os.path.exists(word) and word.strip(". "):
            is_path = not is_bare or (os.path.isdir(word) and number < len(words) and not questions)
        else:  # a mistyped name must not pass for a question
            is_path = Path(word).suffix.lower() in VIDEO_SUFFIXES and (len(word.split()) == 1 or "/" in word)
        (videos if is_path else questions).append(word)
    if not questions:
        raise InputError(f"{words[-1]}: is a file or folder; add a question after it, in quotes")
    return videos, questions


def _format(answer: dict[str, Any], with_files: bool) -> str:
    lines, confidence = _moment_lines(answer, with_files), answer["confidence"]
    how = answer["source"] + ("" if confidence is None else f", confidence {confidence:.0%}")
    if answer["found"] is False:
        head = f"Not found ({how})." + " The best guesses:" * bool(lines)
    else:
        head = f"Found ({how}):" if answer["found"] else f"The best guesses ({how}; it cannot tell if it happened):"
    for video, copies in answer.get("copies", {}).items():
        lines.append(f"Copies of {_shown(video)}: {', '.join(map(_shown, copies))}")
    return "\n".join([answer["query"], *(f"  {line}" for line in [head, *lines])])


def _format_steps(steps: Sequence[dict[str, Any]], with_files: bool) -> str:
    lines, missing = ["The order of the steps was given, and their moments were chosen to fit it."], []
    misplaced = [str(number) for number, step in enumerate(steps, 1) if step["out_of_order"]]
    for number, step in enumerate(steps, 1):
        if is_missing := step["found"] is False or not step["spans"]:
            missing.append(str(number))
        moment = "Not found." if is_missing else _moment_lines(step, with_files)[0]
        lines += [f"{number}. {step['query']}", "  " + "Out of order: " * step["out_of_order"] + moment]
    lines.append(f"Steps out of order: {', '.join(misplaced) or 'none'}.")
    return "\n".join([*lines, f"Steps not found: {', '.join(missing) or 'none'}."])


def _moment_lines(answer: dict[str, Any], with_files: bool) -> list[str]:
    lines = [f"{_clock(start)} to {_clock(end)}  score {score:.3f}" for start, end, score in answer["spans"]]
    if with_files:
        lines = [f"{line}  {_shown(video)}" for line, video in zip(lines, answer["videos"], strict=True)]
    if "clips" in answer:
        lines = [f"{line}  saved as {_shown(clip)}" for line, clip in zip(lines, answer["clips"], strict=True)]
    return lines


def _shown(file: str) -> str:
    """From the current folder where it lies below that, and without what a terminal would act on."""
    path = Path(file).relative_to(Path.cwd()) if Path(file).is_relative_to(Path.cwd()) else file
    return "".join(letter if letter.isprintable() else "?" for letter in str(path))


def _clock(time_sec: float) -> str:
    minutes, tenths = divmod(round(time_sec * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:" if hours else "") + f"{minutes:02}:{tenths / 10:04.1f}"
