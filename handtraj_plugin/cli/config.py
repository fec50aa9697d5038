"""``handtraj config``."""

import argparse
import json
from typing import Any

from .options import add_config_command, cfg_options


def add_parser(commands: Any) -> None:
    parser = add_config_command(commands, "config", "print a merged config, with its parameters and FLOPs by part")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a config file")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..apis.describing import describe, format_description

    description = describe(args.config, args.data_root, cfg_options=cfg_options(args))
    print(json.dumps(description, indent=1, default=str) if args.json else format_description(description))
