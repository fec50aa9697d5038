"""``handtraj doctor``."""

import argparse
import logging
from typing import Any

from .options import add_device_option


def add_parser(commands: Any) -> None:
    summary = "check that this machine trains and answers correctly, and print a report to paste into a bug"
    parser = commands.add_parser("doctor", help=summary, description=summary)
    add_device_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..apis.doctor import doctor

    logging.getLogger("handtraj_plugin").setLevel(logging.ERROR)  # the report says it all
    failed = []
    for check in doctor(args.device):
        print(check, flush=True)
        failed += [check.name] * (check.passed is False)
    print(f"\nFailed: {'; '.join(failed)}." if failed else "\nAll checks passed.")
    return 1 if failed else 0
