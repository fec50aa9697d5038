"""Running an older checkpoint as it was trained, under today's config of the same name."""

from collections.abc import Mapping
from typing import Any

from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.model import is_model_wrapper
from mmengine.optim import OptimWrapper
from mmengine.runner import BaseLoop, Runner

from ..checkpoints.reading import adapt_model, weights_of
from ..registry import SCOPE, TRANSFORMS, build
from .config import LOADERS


def _hand_landmarks(dataset: Mapping[str, Any]) -> list[Any]:
    names = ("HandLandmark", f"{SCOPE}.HandLandmark")
    return [step for step in dataset.get("pipeline") or () if isinstance(step, dict) and step.get("type") in names]


def adapt_config(cfg: Config, checkpoint: Mapping[str, Any]) -> bool:
    """Turn off ``HandLandmark``'s ``square`` for weights that were trained without it. True if that changed ``cfg``.

    Those are checkpoints that record no pipeline, and runs that were resumed from one.
    """
    record = checkpoint.get("meta", {}).get("record")
    if record is not None and all(step.get("square") for step in _hand_landmarks(record.get("dataset", {}))):
        return False
    datasets = [cfg[loader].dataset for loader in LOADERS if isinstance(cfg.get(loader), dict)]
    steps = [step for dataset in datasets for step in _hand_landmarks(dataset) if step.get("square")]
    for step in steps:
        step["square"] = False
    return bool(steps)


def adapt_runner(runner: Runner, checkpoint: Mapping[str, Any]) -> None:
    """Adapt the pipelines and the model, and whatever the Runner has already built around the model's parameters."""
    if adapt_config(runner.cfg, checkpoint):
        for loader, loop in zip(LOADERS, (runner._train_loop, runner._val_loop, runner._test_loop), strict=True):
            options = runner.cfg.get(loader)
            if isinstance(loop, BaseLoop):
                loop.dataloader.dataset.pipeline = Compose([build(TRANSFORMS, t) for t in options.dataset.pipeline])
            else:
                setattr(runner, f"_{loader}", options)
    model = runner.model.module if is_model_wrapper(runner.model) else runner.model
    before = set(model.parameters())
    adapt_model(model, weights_of(checkpoint))
    if not (dropped := before - set(model.parameters())):
        return
    if isinstance(runner.optim_wrapper, OptimWrapper):
        for group in runner.optim_wrapper.optimizer.param_groups:
            group["params"] = [parameter for parameter in group["params"] if parameter not in dropped]
    if is_model_wrapper(runner.model):
        runner.model._remove_autograd_hooks()
        runner.model = runner.wrap_model(runner.cfg.get("model_wrapper_cfg"), model)
