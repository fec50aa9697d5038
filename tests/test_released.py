"""Programs written against a release keep working: its modules, names, arguments and flags are all still there."""

import argparse
import inspect
import json
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

from handtraj_plugin import config_path
from handtraj_plugin.cli.main import build_parser

RELEASED = json.loads((Path(__file__).parent / "data/v1/interface.json").read_text())


@pytest.mark.parametrize("module", RELEASED["modules"])
def test_names_and_arguments(module):
    for name, call in RELEASED["modules"][module].items():
        found = reduce(getattr, name.split("."), import_module(module))
        if call is not None:
            positional, keywords, required = call
            signature = inspect.signature(found)
            assert list(signature.parameters)[: len(positional)] == positional, name
            signature.bind(*positional, **dict.fromkeys(keywords))
            signature.bind(**dict.fromkeys(required))


def flags(parser):
    for action in parser._actions:
        yield from action.option_strings
        if isinstance(action, argparse._SubParsersAction):
            yield from (f"{name} {flag}" for name, command in action.choices.items() for flag in flags(command))


def test_flags_and_configs():
    assert set(RELEASED["flags"]) <= set(flags(build_parser()))
    assert all(Path(config_path(name)).is_file() for name in RELEASED["configs"])
