"""The live page's train button: a model from a library's labels, and its score on videos that it did not see."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..fileio.annotations import Label, clip_uids, write_labels
from ..fileio.atomic import write_text
from ..fileio.data_root import DataRoot
from ..fileio.hands import write_hands

if TYPE_CHECKING:
    from ..search.library import Library

MODEL, SCRATCH = "model.pth", "scratch"  # in a run's folder
MIN_ANSWERS = 4
_MAX_FOLDS = 3
_METRIC = "R1@0.3"


def usable_labels(labels: Sequence[Label], videos: Sequence[str]) -> list[Label]:
    """The labels of those ``videos`` that have an answer. Raises if they cannot give a held-out score."""
    known = set(videos)
    answers = [label for label in labels if label.span_sec and label.video in known]
    answered, unknown = {label.video for label in answers}, sum(label.video not in known for label in labels)
    aside = f" Labels left out because their video is not indexed: {unknown}." if unknown else ""
    if len(answers) < MIN_ANSWERS:
        raise InputError(
            f"Training needs at least {MIN_ANSWERS} answers marked as right, in two or more videos."
            f" You have {len(answers)}.{aside}"
        )
    if len(answered) < 2:
        raise InputError(
            "All your answers are in one video. Mark some in a second one:"
            f" the model is tested on videos that it did not learn from.{aside}"
        )
    return [label for label in labels if label.video in answered]


def write_clips(root: DataRoot, library: "Library", labels: Sequence[Label]) -> bool:
    """The labels, and their videos' features and hands. Returns whether there are hands."""
    write_labels(root.folder("annotations") / "train.csv", labels)
    for name, clip_uid in clip_uids(label.video for label in labels).items():
        clip = library.training_clip(name)
        root.video.write(clip_uid, clip.features)
        if clip.hands:
            write_hands(root.hands_path(clip_uid), clip.hands)
    root.video.write_meta(clip.meta)
    return clip.hands is not None


def start(run: Path, root: DataRoot, **options: Any) -> "subprocess.Popen[bytes]":
    """``learn`` in a process of its own, which leaves the server its speed and gives back its memory."""
    with (run / "log.txt").open("wb") as log:
        command = [sys.executable, "-m", __name__, json.dumps({"data_root": str(root.path), **options})]
        return subprocess.Popen(command, cwd=run, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def result_of(run: Path) -> dict[str, Any]:
    if not (run / "result.json").exists():
        raise InputError(f"it ended early; see {run / 'log.txt'}")
    if "error" in (result := json.loads((run / "result.json").read_text("utf-8"))):
        raise InputError(result["error"])
    return result


def learn(
    data_root: str, *, config: str, videos: int, device: str | None, cfg_options: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Scores by folds of videos. If that is no worse than untrained, it trains on all and saves ``MODEL`` here."""
    from ..apis.study import study
    from ..apis.training import train
    from ..checkpoints.reading import move_checkpoint

    options: dict[str, Any] = {"device": device, "cfg_options": cfg_options}
    folds, work_dir = min(videos, _MAX_FOLDS), Path(SCRATCH, "study")
    table = study([config], data_root, seeds=1, folds=folds, work_dir=work_dir, workers=1, **options)
    scores = {row["name"]: row[_METRIC] for row in table["rows"]}
    untrained = scores.pop("untrained")
    (trained,) = scores.values()
    if accepted := trained >= untrained - 1e-9:
        move_checkpoint(train(config, data_root, work_dir=Path(SCRATCH, "all"), **options), MODEL)
    return {"trained": trained, "untrained": untrained, "answers": table["n"], "videos": videos, "accepted": accepted}


if __name__ == "__main__":
    try:
        outcome = learn(**json.loads(sys.argv[1]))
    except InputError as error:
        outcome = {"error": str(error)}
    write_text("result.json", json.dumps(outcome))
