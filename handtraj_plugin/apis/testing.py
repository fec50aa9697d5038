"""``handtraj test``."""

import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mmengine.config import Config

from .. import config_names
from ..checkpoints.reading import is_exported, read_checkpoint
from ..datasets import NLQDataset
from ..engine.config import ConfigSource, ask_for_spans, set_feature_widths
from ..engine.devices import DeviceName, choose_device
from ..engine.exported import ExportedModel
from ..engine.fitted_config import checkpoint_config
from ..engine.hiding import HideStreamsHook
from ..engine.launch import prepare_launch
from ..engine.recorded_config import recorded_config
from ..engine.runner import building, model_of, running
from ..errors import InputError
from ..fileio.data_root import DataRoot
from ..fileio.overwrite import refuse_overwrite, require_writable
from ..fileio.predictions import prediction_suffixes, spans_wanted
from ..search.frozen import EncoderSource
from ..search.split import SplitSearch
from ..structures.in_order import CANDIDATES, decode_clips_in_order
from .check import build_dataset, require_usable
from .figures import check_show_dir, write_figures

logger = logging.getLogger("handtraj_plugin")


def test(
    config: ConfigSource | None = None,
    checkpoint: str | Path | None = None,
    data_root: str | Path | None = None,
    *,
    split: str | None = None,
    out: str | Path | None = None,
    drop: Sequence[str] = (),
    in_order: bool = False,
    encoder: EncoderSource = None,
    refine: bool = True,
    show_dir: str | Path | None = None,
    show_format: str = "svg",
    metrics: Sequence[str] = (),
    any_answer: bool | None = None,
    work_dir: str | Path | None = None,
    amp: bool = False,
    device: DeviceName = None,
    launcher: str | None = None,
    verbose: bool = False,
    progress: bool = True,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any] | None:
    """The scores, as ``evaluate --json`` gives them, or None without answers. ``out`` gets the predictions.

    A checkpoint that records its model needs no config: ``test("last.pth", data_root="data")``. Nor does an
    exported ``.onnx`` file, which may stand in its place. ``show_dir`` gets a figure for each question.
    The streams in ``drop`` are hidden from the model. With ``in_order``, each clip's rows are in the order of doing.
    ``encoder`` and ``refine`` are ``NLQInferencer``'s, for the questions that get the untrained answer.
    """
    config, checkpoint = _tell_apart(config, checkpoint)
    if out:
        check_out(Path(out), [checkpoint])
    if show_dir:
        check_show_dir(show_dir, show_format)
    if work_dir:
        require_writable(work_dir, folder=True)
    exported = ExportedModel(checkpoint, amp=amp, device=device, launcher=launcher) if is_exported(checkpoint) else None
    device = choose_device("cpu" if exported else device)
    stored = exported.stored if exported else read_checkpoint(checkpoint)
    if config is None:
        config = recorded = recorded_config(checkpoint, stored)
        _forget_other_annotations(recorded.test_dataloader.dataset, data_root, split)
    options = dict(data_root=data_root, amp=amp, device=device, cfg_options=cfg_options)
    cfg = checkpoint_config(checkpoint, stored, config, **options)
    del stored  # the Runner reads it again
    with building(cfg):
        dataset = choose_test_split(cfg, split)
        set_feature_widths(cfg, features := require_usable(cfg, ["test_dataloader"]))
    if metrics:
        cfg.test_evaluator.more_metrics = list(metrics)
    if any_answer is not None:
        cfg.test_evaluator.any_answer = any_answer
    if out := out or cfg.test_evaluator.get("out_file"):
        refuse_overwrite(out, [checkpoint, dataset.ann_file])
        require_writable(out, folder=False)
        cfg.test_evaluator.out_file = str(out)
    elif not show_dir:
        require_answers(dataset)
    if (spans := CANDIDATES if in_order else spans_wanted(dataset.queries, out)) > spans_wanted(()):
        ask_for_spans(cfg, spans)
    cfg.load_from, cfg.resume = str(checkpoint), False
    if exported:
        exported.stand_in(cfg, features)
    cfg.custom_hooks = [hook for hook in cfg.get("custom_hooks") or [] if hook["type"] != "EMAHook"]  # already averaged
    cfg.default_hooks.logger.interval = 100
    prepare_launch(cfg, launcher, device)
    with tempfile.TemporaryDirectory() as scratch:
        cfg.work_dir = str(work_dir or scratch)
        with running(cfg, device, verbose=verbose, progress=progress) as runner:
            with building(cfg):
                metric = runner.test_evaluator.metrics[0]
            search = SplitSearch(dataset, encoder, device, spans, refine=refine, as_steps=in_order)
            metric.finishers.append(partial(search.finished, model=model_of(runner)))
            if drop := (drop,) if isinstance(drop, str) else tuple(drop):
                runner.register_hook(HideStreamsHook(drop))
                metric.finishers.append(lambda found: [replace(one, dropped=drop) for one in found])
            if in_order:
                metric.finishers.append(partial(decode_clips_in_order, queries=dataset.queries))
            if progress and runner.rank == 0:
                logger.info("Answering the %s queries of %s", f"{len(dataset):,}", dataset.ann_file)
            runner.test()
    if show_dir and runner.rank == 0:
        write_figures(show_dir, metric.predictions, dataset, show_format)
    return metric.scores


def _tell_apart(config: ConfigSource | None, checkpoint: str | Path | None) -> tuple[ConfigSource | None, str | Path]:
    if checkpoint is not None:
        return config, checkpoint
    if config is None or isinstance(config, Config) or str(config).endswith(".py") or config in config_names():
        raise InputError("test needs a checkpoint: give CKPT, or CONFIG CKPT")
    return None, config


def choose_test_split(cfg: Config, split: str | None = None, *, trained: bool = True) -> NLQDataset:
    """Point the test loader at ``split``, and build its dataset.

    Without a val split, test stands in; and then train, but only for answers that are not ``trained``.
    """
    options = cfg.test_dataloader.dataset

    def own_file(name: str) -> str | None:
        loader = cfg.get(f"{name}_dataloader")
        return loader.dataset.get("ann_file") if loader else None

    if not split and options.split == "val" and not options.get("ann_file"):
        root = DataRoot(options.data_root, options.get("data_prefix"))
        split = next((name for name in ("val", "test", "train") if own_file(name) or root.has_split(name)), "val")
        if split == "train" and trained:
            raise InputError(
                f"{options.data_root}: has no val or test split, and a model's score on its own training labels says"
                " little. Hold videos out with `handtraj study --folds video`, or give --split train"
            )
        if split != "val":
            logger.warning("%s has no val split: testing its %s split.", options.data_root, split)
    options.split, options.test_mode = split or options.split, True
    options.setdefault("ann_file", own_file(options.split))
    return build_dataset(cfg.test_dataloader)


def _forget_other_annotations(dataset: Any, data_root: str | Path | None, split: str | None) -> None:
    """A recorded ``ann_file`` holds one split of one root. Otherwise the root's own split is meant."""
    name = dataset.pop("ann_file", None)
    if dataset.split == "train" and not split:  # a fold was tested on a part of it, and trained on the rest
        dataset.split = "val"
    elif name and split in (None, dataset.split) and os.path.isfile(Path(data_root or dataset.data_root, name)):
        dataset.ann_file = name


def require_answers(dataset: NLQDataset) -> None:
    """Refuse a test that would neither score nor write anything."""
    if not dataset.queries[0].is_labelled:
        raise InputError(f"{dataset.ann_file}: has no answers to score against; give --out to write the predictions")


def check_out(out: Path, inputs: Sequence[str | Path]) -> None:
    """Refuse now a place for predictions that would fail, or do harm, after the whole test."""
    refuse_overwrite(out, inputs)
    if out.exists() and (out.is_dir() or out.suffix.lower() not in prediction_suffixes()):
        raise InputError(f"{out}: exists, and is not a .json or .jsonl file; choose another --out")
    require_writable(out, folder=False)
