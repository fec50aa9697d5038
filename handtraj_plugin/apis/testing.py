"""``handtraj test``."""

import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from .. import config_names
from ..checkpoints.features import feature_mismatch, features_of
from ..checkpoints.reading import is_exported, read_checkpoint
from ..checkpoints.record import type_of
from ..datasets import NLQDataset
from ..engine.config import ZERO_SHOT, ConfigSource, load_config, set_feature_widths
from ..engine.devices import DeviceName, choose_device
from ..engine.exported import ExportedLocalizer
from ..engine.fitted_config import checkpoint_config
from ..engine.launch import is_launched, prepare_launch
from ..engine.recorded_config import recorded_config
from ..engine.runner import building, running
from ..engine.training_data import refuse_training_clips, refuse_training_split
from ..errors import InputError
from ..fileio.annotations.label_files import labels_csv
from ..fileio.arrays import reading
from ..fileio.atomic import write_text
from ..fileio.data_root import DataRoot
from ..fileio.overwrite import refuse_overwrite, require_writable
from ..fileio.predictions import prediction_suffixes, refuse_other_format
from ..inference.extractors import EncoderSource
from ..inference.loops import PredictorTestLoop, as_names
from ..registry import SCOPE
from ..structures import Prediction, Query
from .check import build_dataset, require_usable
from .figures import check_show_dir, chosen_rows, read_baseline, write_figures

logger = logging.getLogger("handtraj_plugin")


def test(
    config: ConfigSource | None = None,
    checkpoint: str | Path | None = None,
    data_root: str | Path | None = None,
    *,
    untrained: bool = False,
    split: str | None = None,
    out: str | Path | None = None,
    drop: Sequence[str] = (),
    in_order: bool = False,
    allow_overlap: bool = False,
    encoder: EncoderSource = None,
    refine: bool = True,
    show_dir: str | Path | None = None,
    show_format: str = "svg",
    show_only: Sequence[str] = (),
    show_baseline: str | Path | None = None,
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
    exported ``.onnx`` file, which may stand in its place. ``show_dir`` gets a figure for each question,
    or for those with an id, clip or phrase of ``show_only``; ``show_baseline`` is another model's prediction file.
    The streams in ``drop`` are hidden from the model. With ``in_order``, each clip's rows are in the order of doing.
    ``encoder`` and ``refine`` are ``NLQInferencer``'s, for the questions that get the zero-shot answer.
    With ``untrained`` there is no checkpoint, and all get that answer.
    Clips that the model was trained on are refused outside the training split, unless ``allow_overlap``.
    """
    if not untrained:
        config, checkpoint = _tell_apart(config, checkpoint)
    elif checkpoint or drop:
        raise InputError("--untrained takes no checkpoint and no --drop: that answer reads only the video")
    if out:
        check_out(Path(out), [checkpoint] if checkpoint else [])
    if show_dir:
        check_show_dir(show_dir, show_format)
    elif show_only or show_baseline:
        raise InputError("--show-only and --show-baseline need --show-dir")
    if work_dir:
        require_writable(work_dir, folder=True)

    exported = None
    if checkpoint and is_exported(checkpoint):
        exported = ExportedLocalizer(checkpoint, amp=amp, device=device, launcher=launcher)
    device = choose_device("cpu" if exported else device)
    options: dict[str, Any] = dict(data_root=data_root, amp=amp, device=device, cfg_options=cfg_options)
    if checkpoint is None:
        cfg = load_config(config or ZERO_SHOT, **options)
        if type_of(cfg.model) != "ZeroShot":
            raise InputError(f"{cfg.filename}: its model has weights, so it needs a checkpoint")
        if is_launched(launcher):
            raise InputError("--untrained runs in one process: start it without a launcher")
    else:
        cfg = _checkpoint_config(checkpoint, exported, config, split, options)
    with building(cfg):
        dataset = choose_test_split(cfg, split, trained=not untrained)
        set_feature_widths(cfg, features := require_usable(cfg, ["test_dataloader"]))
    if untrained:
        _require_shared_space(dataset)
    shown = chosen_rows(dataset, [show_only] if isinstance(show_only, str) else show_only)
    baseline = read_baseline(show_baseline, dataset, shown) if show_baseline else {}

    if metrics:
        cfg.test_evaluator.more_metrics = list(metrics)
    if any_answer is not None:
        cfg.test_evaluator.any_answer = any_answer
    if out := out or cfg.test_evaluator.get("out_file"):
        refuse_overwrite(out, [checkpoint or dataset.ann_file, dataset.ann_file])
        require_writable(out, folder=False)
        cfg.test_evaluator.out_file = None if _is_table(out) else str(out)
    elif not show_dir:
        require_answers(dataset)
    if in_order := in_order or bool(cfg.test_cfg.get("in_order")):  # a clip's steps are decoded together
        cfg.test_dataloader.update(batch_size=len(dataset), batch_sampler=dict(type=f"{SCOPE}.ClipBatchSampler"))

    cfg.load_from, cfg.resume = str(checkpoint) if checkpoint and not exported else None, False
    if exported:
        if mismatch := feature_mismatch(features_of(exported.stored), features, any_method=dataset.allow_misfit):
            raise InputError(f"{checkpoint}: {mismatch}")
        if not allow_overlap:
            refuse_training_split(dataset, exported.stored["meta"])
            refuse_training_clips(dataset, exported.stored["meta"].get("trained_on", ()), str(checkpoint))
        exported.take_decoding(cfg)
        cfg.model = dict(type=lambda: exported)
    cfg.custom_hooks = [hook for hook in cfg.get("custom_hooks") or [] if hook["type"] != "EMAHook"]  # already averaged
    cfg.default_hooks.logger.interval = 100
    if allow_overlap:
        cfg.default_hooks.load.allow_overlap = True
    prepare_launch(cfg, launcher, device)

    with tempfile.TemporaryDirectory() as scratch:
        cfg.work_dir = str(work_dir or scratch)
        with running(cfg, device, verbose=verbose, progress=progress) as runner:
            with building(cfg):
                loop, metric = runner.test_loop, runner.test_evaluator.metrics[0]
            if not isinstance(loop, PredictorTestLoop):
                raise InputError(f"{cfg.filename}: its test_cfg must be a {SCOPE}.PredictorTestLoop")
            loop.encoder, loop.refine = encoder or loop.encoder, refine and loop.refine
            loop.drop, loop.in_order = as_names(drop) or loop.drop, in_order
            if progress and runner.rank == 0:
                logger.info("Answering the %s queries of %s", f"{len(dataset):,}", dataset.ann_file)
            runner.test()
    if out and _is_table(out) and runner.rank == 0:
        _write_table(Path(out), metric.predictions, dataset.queries)
    if show_dir and runner.rank == 0:
        write_figures(show_dir, metric.predictions, dataset, show_format, shown, baseline)
    return metric.scores


def _checkpoint_config(
    checkpoint: str | Path,
    exported: ExportedLocalizer | None,
    config: ConfigSource | None,
    split: str | None,
    options: Mapping[str, Any],
) -> Config:
    stored = exported.stored if exported else read_checkpoint(checkpoint)
    if config is None:
        config = recorded = recorded_config(checkpoint, stored)
        _forget_other_annotations(recorded.test_dataloader.dataset, options["data_root"], split)
    return checkpoint_config(checkpoint, stored, config, **options)


def _require_shared_space(dataset: NLQDataset) -> None:
    if dataset.shares_space:
        return
    video, text = dataset.joined.meta.kind, dataset.text.meta.kind
    if video is not None and video == text:
        raise InputError(f"{dataset.text.path}: lacks the questions' embeddings; run `handtraj extract text` again")
    raise InputError(
        f"{dataset.root.path}: has no untrained score, which needs frames and text from one encoder. Its frames"
        f" are of {video or 'an unknown one'}, and its text of {text or 'an unknown one'}"
    )


def _is_table(out: str | Path) -> bool:
    return Path(out).suffix.lower() == ".csv"


def _write_table(out: Path, predictions: Sequence[Prediction], queries: Sequence[Query]) -> None:
    """Each distinct question's first span, in the form of one's own labels."""
    by_uid, rows = {one.uid: one for one in predictions}, {}
    for query in queries:
        answer = by_uid[query.uid]
        span = answer.spans_sec[0].round(3) if len(answer.spans_sec) and answer.found is not False else None
        rows[query.question_key] = query.clip_uid, query.text, span
    with reading(f"{out}: not written"):
        write_text(out, labels_csv(out, rows.values()))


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
    if not _is_table(out):
        refuse_other_format(out)
    if out.exists() and (out.is_dir() or out.suffix.lower() not in prediction_suffixes()):
        raise InputError(f"{out}: exists, and is not a .json or .jsonl file; choose another --out")
    require_writable(out, folder=False)
