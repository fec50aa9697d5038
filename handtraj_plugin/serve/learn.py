"""The process that trains on the page's labels. It leaves the server its speed, and gives back its memory."""

import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..fileio.atomic import write_text

MODEL, RESULT, LOG, DATA, SCRATCH = "model.pth", "result.json", "log.txt", "data", "scratch"  # in a run's folder
_MAX_FOLDS = 3
_METRIC = "R1@0.3"


def start(run: Path, **options: Any) -> "subprocess.Popen[bytes]":
    """``learn``, which writes its outcome to the run's ``RESULT``."""
    with (run / LOG).open("wb") as log:
        command = [sys.executable, "-m", __name__, json.dumps(options)]
        return subprocess.Popen(command, cwd=run, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def require_success(run: Path) -> None:
    if not (run / RESULT).exists():
        raise InputError(f"it ended early; see {run / LOG}")
    if "error" in (result := json.loads((run / RESULT).read_bytes())):
        raise InputError(result["error"])


def learn(
    run: Path, *, config: str, videos: int, device: str | None, cfg_options: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Score by folds of the videos in the run's ``DATA``. Then train on all of them, and save that as its ``MODEL``."""
    from ..apis.study import study
    from ..apis.training import train
    from ..checkpoints.reading import move_checkpoint

    options: dict[str, Any] = {"data_root": run / DATA, "device": device, "cfg_options": cfg_options}
    folds = min(videos, _MAX_FOLDS)
    table = study([config], seeds=1, folds=folds, work_dir=run / SCRATCH / "study", workers=1, **options)
    scores = {row["name"]: row[_METRIC] for row in table["rows"]}
    untrained = scores.pop("untrained", 0.0)  # an encoder without a text side finds nothing untrained
    (trained,) = scores.values()
    move_checkpoint(train(config, work_dir=run / SCRATCH / "all", **options), run / MODEL)
    return {"trained": trained, "untrained": untrained, "answers": table["n"], "videos": videos}


if __name__ == "__main__":
    try:
        outcome = learn(Path.cwd(), **json.loads(sys.argv[1]))
    except InputError as error:
        outcome = {"error": str(error)}
    write_text(RESULT, json.dumps(outcome))
