"""``handtraj demo``: the baseline against the paper's model, on generated data."""

import logging
from itertools import product
from pathlib import Path
from typing import Any

from ..datasets.generated import generate
from ..engine.checkpoint_hooks import BEST, LAST
from ..engine.devices import DeviceName, choose_device
from ..errors import InputError
from ..fileio.annotations import read_annotations
from ..fileio.data_root import DataRoot
from ..fileio.hands import read_hands
from ..fileio.overwrite import require_writable
from ..fileio.predictions import read_predictions
from ..report.writing import write_report
from .evaluation import compare_files
from .testing import test
from .training import train

NOTE = "The data is generated, so these figures say nothing about Ego4D or any real video."
MODELS = ("groundnlq", "handtraj")
OPTIONS = {"train_cfg.max_epochs": 6, "train_cfg.val_interval": 2, "default_hooks.logger.interval": 100}
_MARKER = ".handtraj-demo"

logger = logging.getLogger("handtraj_plugin")


def demo(work_dir: str | Path, *, device: DeviceName = None, verbose: bool = False) -> dict[str, Any]:
    """Generate ``data/``, train and test both models, and write ``report.html``. Returns the comparison."""
    folder = Path(work_dir)
    root, predictions = folder / "data", [folder / name / "predictions.json" for name in MODELS]
    require_writable(folder, folder=True)
    device = choose_device(device)
    _claim(folder)
    logger.info("Generating clips in %s", root)
    generate(root)
    for name, out in zip(MODELS, predictions, strict=True):
        logger.info("Training small/%s", name)
        checkpoint = train(
            f"small/{name}", root, work_dir=out.parent, device=device, verbose=verbose, cfg_options=OPTIONS
        )
        test(checkpoint, data_root=root, out=out, device=device, verbose=verbose)
    annotations = DataRoot(root).annotations("val")
    write_report(
        folder / "report.html",
        read_predictions(predictions[1]),
        read_annotations(annotations),
        hands=lambda clip_uid: read_hands(DataRoot(root).hands_path(clip_uid)),
        baseline=read_predictions(predictions[0]),
        title="Demo: with and without hands",
        note=NOTE,
    )
    return compare_files(predictions[:1], predictions[1:], annotations)


def _claim(folder: Path) -> None:
    """Refuse to write among anyone else's files. Of an earlier demo's, the checkpoints go and the rest is rewritten."""
    present = [path for name in ("data", "report.html", *MODELS) if (path := folder / name).exists()]
    if present and not (folder / _MARKER).exists():
        raise InputError(f"{present[0]}: is not from a demo, which would overwrite it; choose another --work-dir")
    if present:
        logger.warning("Replacing the earlier demo in %s", folder)
    for name, file in product(MODELS, (LAST, BEST)):
        (folder / name / file).unlink(missing_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
