"""Where a training run starts: from nothing, from other weights, or from where it stopped."""

import logging
from pathlib import Path

from mmengine.config import Config

from ..errors import InputError
from .checkpoint_hooks import BEST, LAST, latest_checkpoint

logger = logging.getLogger("handtraj_plugin")


def choose_start(
    cfg: Config, folder: Path, load_from: str | Path | None, reset_heads: bool, resume: bool | str | Path
) -> None:
    """Set the config's ``load_from`` and ``resume``.

    ``resume`` is a checkpoint, or True or ``auto`` for the folder's latest. A config's ``load_from`` with its own
    ``resume=True`` names a checkpoint to resume, as in mmengine. Any other ``load_from`` gives only weights.
    """
    named = None if isinstance(resume, int | None) or resume == "auto" else Path(resume)
    in_config = Path(cfg.load_from) if cfg.get("resume") and cfg.get("load_from") and not load_from else None
    weights = load_from or (None if cfg.get("resume") else cfg.get("load_from"))
    if named and load_from:
        raise InputError("--resume CKPT and --load-from each name a start; give one of them")
    if reset_heads and not weights:
        raise InputError("--reset-heads needs --load-from")
    if reset_heads:
        cfg.default_hooks.load.reset_heads = True
    latest, resuming = latest_checkpoint(folder), resume or cfg.get("resume")
    if named and named.is_dir():
        named = latest_checkpoint(named) or named / LAST
    start = named or in_config
    is_own = start is not None and start.parent.resolve() == folder.resolve()
    if resuming and latest and not named and not is_own:
        if unused := in_config or weights:
            logger.warning("Continuing the run in %s, so %s is not loaded.", folder, unused)
        start = latest
    elif not is_own and (latest or (folder / BEST).exists()):
        remedy = f"continue it with --resume{' alone' * bool(named)}, or " if latest else ""
        raise InputError(f"{folder}: already holds a run's checkpoints; {remedy}choose another --work-dir")
    elif resuming and not start:
        source = f"the weights of {weights}. To continue that run, give it to --resume" if weights else "the beginning"
        logger.warning("%s has no %s yet: starting from %s.", folder, LAST, source)
    cfg.load_from, cfg.resume = str(start or weights) if start or weights else None, start is not None
