"""The entry point, which turns errors that the user can mend into one message."""

import argparse
import logging
import os
import pkgutil
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from .. import __version__, cli
from ..errors import InputError
from ..terminal import safe_output


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="handtraj", description="Find the moment that answers a question in a long first-person video."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in pkgutil.iter_modules(cli.__path__):
        if add_parser := getattr(import_module(f"{cli.__name__}.{module.name}"), "add_parser", None):
            add_parser(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    with safe_output(), _tidy_ending():
        return _run(argv)


@contextmanager
def _tidy_ending() -> Iterator[None]:
    """``kill``, a scheduler or a closed terminal ends the command as Ctrl-C does, so no half-written file stays."""
    is_main = threading.current_thread() is threading.main_thread()
    endings = [one for one in signal.Signals if one.name in ("SIGTERM", "SIGHUP") and is_main]
    unhandled = [ending for ending in endings if signal.getsignal(ending) == signal.SIG_DFL]
    for ending in unhandled:
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for ending in unhandled:
            signal.signal(ending, signal.SIG_DFL)


def _run(argv: Sequence[str] | None) -> int:
    parser = build_parser()
    args, rest = parser.parse_known_args(argv)
    if rest and "questions" in args and not any(word.startswith("-") for word in rest):
        args.questions += rest  # in `ask a.mp4 b.mp4 --json QUESTION`, argparse ends the list at the option
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    logger = logging.getLogger("handtraj_plugin")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
    try:
        return args.run(args) or 0
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"handtraj: error: {error}", file=sys.stderr)
        return 1
    except ImportError as error:
        if "shared object file" not in str(error):
            raise
        remedy = "On Debian or Ubuntu: apt install libgl1 libglib2.0-0 libegl1 libgles2"
        print(f"handtraj: error: a system library is missing ({error}). {remedy}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
