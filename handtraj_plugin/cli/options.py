"""Arguments that the commands which take a config share."""

import argparse
from typing import Any


def add_config_command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument("config", metavar="CONFIG", help="a file, or a shipped config such as small/handtraj")
    add_data_options(parser)
    return parser


def add_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data-root", metavar="DIR", help="holds annotations/, video/, text/ and hands/")
    add_cfg_options(parser)


def add_cfg_options(parser: argparse.ArgumentParser, summary: str = "override keys of the config") -> None:
    parser.add_argument("--cfg-options", nargs="+", action="extend", default=[], metavar="K=V", help=summary)


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:1, mps... (default: the GPU, where there is one)")


def add_verbose_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--verbose", action="store_true", help="print mmengine's whole log, not only the progress")


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add_device_option(parser)
    parser.add_argument("--amp", action="store_true", help="multiply in bfloat16, or on older GPUs in float16")
    add_verbose_option(parser)
    parser.add_argument(
        "--launcher", choices=["none", "pytorch", "slurm"], help="default: pytorch under torchrun, else none"
    )
    parser.add_argument("--local-rank", "--local_rank", help=argparse.SUPPRESS)  # torch.distributed.launch passes it


def prepare_process() -> None:
    """What a command that trains or tests may change in its own process, and a library in its caller's may not."""
    from ..engine.memory import keep_freed_memory

    keep_freed_memory()


def cfg_options(args: argparse.Namespace) -> dict[str, Any]:
    """``--cfg-options`` as mmengine reads it, which is not done while parsing because importing mmengine is slow."""
    from mmengine.config import DictAction

    from ..errors import InputError

    parsed = argparse.Namespace(options=None)
    try:
        DictAction([], "options")(argparse.ArgumentParser(), parsed, args.cfg_options)
    except (AssertionError, ValueError):
        raise InputError(f"--cfg-options {' '.join(args.cfg_options)}: write KEY=VALUE, and lists as [a,b]") from None
    return parsed.options


def data_prefix(args: argparse.Namespace) -> dict[str, Any] | None:
    """The ``--cfg-options`` of a command that reads a data root without a config."""
    if not args.cfg_options:
        return None
    from mmengine.config import Config

    from ..errors import InputError

    options = cfg_options(args)
    if other := [key for key in options if not key.startswith("dataset.data_prefix.")]:
        raise InputError(f"--cfg-options {other[0]}: this command takes only keys of dataset.data_prefix")
    (cfg := Config()).merge_from_dict(options)
    return cfg.dataset.data_prefix
