"""``handtraj check``."""

import argparse
from typing import Any

from .options import add_config_command, cfg_options


def add_parser(commands: Any) -> None:
    parser = add_config_command(commands, "check", "find every problem in a data root, before training")
    parser.add_argument("--all", action="store_true", help="list every problem, and not just a few of each kind")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..apis.check import check
    from ..datasets.findings import summed_up

    findings = check(args.config, args.data_root, cfg_options=cfg_options(args))
    faults, notes = (found if args.all else summed_up(found) for found in (findings.faults, findings.notes))
    lines = [f"fault: {fault}" for fault in faults] + [f"note: {note}" for note in notes]
    print(
        *lines, *sorted(findings.remedies), *findings.summaries, f"Faults: {len(findings.faults) or 'none'}", sep="\n"
    )
    return 1 if findings.faults else 0
