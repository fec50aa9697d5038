"""``handtraj serve``."""

import argparse
import logging
import socket
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from ..errors import InputError, require
from ..extractors.defaults import UNTRAINED_STRIDE
from .ask import add_inference_options, build_inferencer


def add_parser(commands: Any) -> None:
    summary = "open a page on this computer to ask about a folder of videos, watch the answers and correct them"
    parser = commands.add_parser("serve", help=summary, description=summary)
    parser.add_argument("folder", metavar="FOLDER", help="the videos; nothing is written there")
    parser.add_argument("--port", metavar="N", type=int, default=8765, help="default: 8765; 0 takes a free one")
    parser.add_argument(
        "--work-dir", metavar="DIR", help="for labels and trained models (default: in your data folder)"
    )
    add_inference_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    require("flask", "serve")
    from werkzeug.serving import make_server

    from ..serve.access import ADDRESS, new_token, page_address
    from ..serve.routes import create_app
    from ..serve.session import Session

    if not Path(args.folder).is_dir():
        raise InputError(f"{args.folder}: no such folder")
    try:
        listener = socket.create_server((ADDRESS, args.port))
    except (OSError, OverflowError) as error:
        raise InputError(f"port {args.port} cannot be used: {error}. Choose another with --port") from None
    with listener:
        library = build_inferencer(args).library(args.folder)
        session = Session(library, args.folder, work_dir=args.work_dir, device=args.device, **_ask_flags(args))
        app = create_app(session, token := new_token())
        server = make_server(ADDRESS, args.port, app, threaded=True, fd=listener.fileno())
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    with closing(session), suppress(KeyboardInterrupt):
        session.start()
        print(f"Answers come from {library.checkpoint or 'the untrained model'}")
        print(f"Labels are saved in {session.labelling.store.path}")
        print(f"Open {page_address(server.port, token)} in a browser. Ctrl+C stops the server.", flush=True)
        server.serve_forever()


def _ask_flags(args: argparse.Namespace) -> dict[str, Any]:
    """The options that ``handtraj ask`` would need too: for every model, and for the one that was given."""
    values = {
        "--encoder": args.encoder,
        "--encoder-type": args.encoder_type,
        "--text-encoder": args.text_encoder,
        "--method": args.method,
        "--stride": args.stride != UNTRAINED_STRIDE and str(args.stride),
        "--hand-model": args.hand_model,
    }
    config = ["--config", args.config] if args.config else []
    return {
        "ask_flags": [word for flag, value in values.items() if value for word in (flag, value)],
        "given_flags": config + (["--cfg-options", *args.cfg_options] if args.cfg_options else []),
    }
