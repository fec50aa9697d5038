import io
import json
import logging
import os
import signal
import sys

import pytest

from handtraj_plugin.cli.main import main
from handtraj_plugin.fileio.atomic import atomic_write

HOSTILE = "a\x1b]0;title\x07\x9b2J\rb\u202e"


def run_as_check(monkeypatch, run):
    monkeypatch.setattr("handtraj_plugin.cli.check.run", run)
    return main(["check", "any"])


def test_control_codes_are_spelled_out_wherever_they_are_printed(monkeypatch, handtraj, capsys):
    def run(args):
        print(json.dumps(HOSTILE, ensure_ascii=False))
        print(HOSTILE, file=sys.stderr)
        logging.getLogger("handtraj_plugin.any").warning("%s", HOSTILE)
        raise OSError(HOSTILE)

    assert run_as_check(monkeypatch, run) == 1
    with pytest.raises(SystemExit):
        main(["check", "any", HOSTILE])
    out, err = capsys.readouterr()
    assert json.loads(out) == HOSTILE and (out + err).replace("\n", "").isprintable()
    assert err.count(r"a\u001b]0;title") == 4


def test_letters_that_the_output_lacks_do_not_crash_it(monkeypatch, handtraj):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(content := io.BytesIO(), "cp1252", write_through=True))
    assert run_as_check(monkeypatch, lambda args: print("caf\xe9 \u53f0 \udcff", end="")) == 0
    assert content.getvalue() == b"caf\xe9 \\u53f0 \\udcff"


@pytest.mark.skipif(os.name != "posix", reason="Windows ends a process without a signal")
def test_a_command_that_is_killed_while_writing_leaves_no_file(monkeypatch, handtraj, tmp_path):
    def run(args):
        assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        with atomic_write(tmp_path / "model.onnx") as file:
            file.write(b"half")
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(SystemExit, match="143"):
        run_as_check(monkeypatch, run)
    assert not list(tmp_path.iterdir()) and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
