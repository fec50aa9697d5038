"""``handtraj check``."""

import argparse
from typing import Any

from .options import add_config_command, cfg_options


def add_parser(commands: Any) -> None:
    add_config_command(commands, "check", "list every problem in a data root, before training").set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..apis.check import check

    findings = check(args.config, args.data_root, cfg_options=cfg_options(args))
    lines = [f"fault: {fault}" for fault in findings.faults] + [f"note: {note}" for note in findings.notes]
    print(
        *lines, *sorted(findings.remedies), *findings.summaries, f"Faults: {len(findings.faults) or 'none'}", sep="\n"
    )
    return 1 if findings.faults else 0
