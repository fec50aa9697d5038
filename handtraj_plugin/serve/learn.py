"""The process that trains on the page's labels. It leaves the server its speed, and gives back its memory."""

import json
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..fileio.atomic import write_text
from .comparing import FirstMoments, first_moments, held_out, videos_of

MODEL, RESULT, LOG, DATA, SCRATCH = "model.pth", "result.json", "log.txt", "data", "scratch"  # in a run's folder
_MAX_FOLDS = 3
_METRIC = "R1@0.3"
_EPOCH_LINE = re.compile(rb"\bEpoch \d+/(\d+)")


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


def share_done(run: Path, videos: int) -> float | None:
    """Of the epochs of all its trainings, by the lines in its log."""
    epochs = _EPOCH_LINE.findall((run / LOG).read_bytes()) if (run / LOG).exists() else []
    return len(epochs) / int(epochs[0]) / (_folds(videos) + 1) if epochs else None


def _folds(videos: int) -> int:
    return min(videos, _MAX_FOLDS)


def learn(
    run: Path,
    *,
    config: str,
    contents: Mapping[str, str],
    in_use: str | None,
    device: str | None,
    cfg_options: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """Score by folds of the videos in the run's ``DATA``. Then train on all of them, and save that as its ``MODEL``.

    ``contents`` gives each clip's fingerprint. The model of the run ``in_use`` answers about those that it never saw.
    """
    from ..apis.study import study
    from ..apis.training import train
    from ..checkpoints.reading import move_checkpoint

    options: dict[str, Any] = {"data_root": run / DATA, "device": device, "cfg_options": cfg_options}
    folds = _folds(len(contents))
    table = study([config], seeds=1, folds=folds, work_dir=run / SCRATCH / "study", workers=1, **options)
    rows = {row["name"]: row for row in table["rows"]}
    untrained = rows.pop("untrained", {_METRIC: 0.0})  # an encoder without a text side finds nothing untrained
    (trained,) = rows.values()
    moments = {run.name: first_moments(Path(trained["predictions"][0]), run / DATA, contents)}
    if in_use:
        moments[in_use] = _answers_of(run.with_name(in_use), run, contents, device)
    move_checkpoint(train(config, work_dir=run / SCRATCH / "all", **options), run / MODEL)
    scores = {"trained": trained[_METRIC], "untrained": untrained[_METRIC]}
    return scores | {"answers": table["n"], "videos": len(contents), "held_out": moments}


def _answers_of(earlier: Path, run: Path, contents: Mapping[str, str], device: str | None) -> FirstMoments:
    """What the model of an ``earlier`` run finds in those videos of ``run`` that it is known not to have seen."""
    from ..apis.testing import test

    seen = videos_of(held_out(earlier / RESULT, earlier.name))
    if seen and (clips := [clip for clip, content in contents.items() if content not in seen]):
        out, options = run / SCRATCH / "in_use.json", {"test_dataloader.dataset.clips": clips}
        with suppress(InputError):  # it may need hands, or another encoder: then the user chooses
            test(earlier / MODEL, data_root=run / DATA, split="train", out=out, device=device, cfg_options=options)
            return first_moments(out, run / DATA, contents)
    return []


if __name__ == "__main__":
    try:
        outcome = learn(Path.cwd(), **json.loads(sys.argv[1]))
    except InputError as error:
        outcome = {"error": str(error)}
    write_text(RESULT, json.dumps(outcome))
