"""Hooks that make the Runner's checkpoints plain, whole and checked."""

import logging
import os
import shutil
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook, EMAHook, Hook
from mmengine.runner import BaseLoop, Runner, TestLoop, ValLoop
from torch import as_tensor

from ..checkpoints.differences import differences
from ..checkpoints.features import feature_mismatch, features_of
from ..checkpoints.migrations import FORMAT_VERSION, upgrade
from ..checkpoints.private import as_content, remove_unused, write_private
from ..checkpoints.reading import read_checkpoint
from ..checkpoints.record import record_of, stored_record
from ..checkpoints.weights import fit_weights, load_private, load_taught
from ..datasets.nlq_dataset import NLQDataset, build_pipeline
from ..datasets.signatures import clip_signatures, every_signature, labels_signature
from ..errors import InputError, naming
from ..fileio.atomic import PARTIAL_SUFFIX, atomic_path, atomic_write
from ..models import BaseLocalizer
from ..registry import HOOKS, LOOPS, build
from .fitted_config import fit_config
from .runner import model_of
from .schedule import replay_schedule
from .training_data import refuse_other_labels, refuse_training_clips, refuse_training_split

LAST, BEST = "last.pth", "best.pth"
_POINTER = "last_checkpoint"  # mmengine's file that names the latest checkpoint

logger = logging.getLogger("handtraj_plugin")


def latest_checkpoint(folder: Path) -> Path | None:
    """What a run in ``folder`` resumes from. A folder that was moved or copied has its own file preferred."""
    named = Path(os.fsdecode((folder / _POINTER).read_bytes()).strip() if (folder / _POINTER).is_file() else LAST)
    return next((path for path in (folder / named.name, folder / LAST, folder / named) if path.is_file()), None)


def _checkpoint_folder(runner: Runner) -> Path:
    """The work folder, unless mmengine's hook has been given another on this computer."""
    folders = [hook.out_dir for hook in runner.hooks if isinstance(hook, CheckpointHook)]
    return Path(next((one for one in folders if one and "://" not in str(one)), runner.work_dir))


def _make_plain(runner: Runner, checkpoint: dict) -> None:
    """Add the record, and take out what must not be handed on: the config's text, paths and single examples.

    Of the message hub, which holds objects, only what mmengine's CheckpointHook needs is left.
    """
    meta, model = checkpoint["meta"], model_of(runner)
    meta.pop("cfg", None)
    meta.update(format_version=FORMAT_VERSION, record=record_of(runner.cfg))
    if isinstance(model, BaseLocalizer):
        checkpoint["taught"] = model.novelty.statistics
        if private := model.private_state(training=True):
            meta["private"] = write_private(_checkpoint_folder(runner), as_content(private), ".pth")
    plain: dict[str, Any] = dict(best_score=float, best_ckpt=os.path.basename, keep_ckpt_ids=list)
    kept = {
        key: as_plain(value)
        for key, value in checkpoint["message_hub"]["runtime_info"].items()
        for start, as_plain in plain.items()
        if key.startswith(start)
    }
    checkpoint["message_hub"] = dict(log_scalars={}, runtime_info=kept, resumed_keys=dict.fromkeys(kept, True))


@HOOKS.register_module()
class AtomicCheckpointHook(Hook):
    """Saves ``last.pth`` after each epoch, and ``best.pth`` when the validation figure ``save_best`` rises.

    Each appears whole or not at all, and loads with ``weights_only=True``. Only ``last.pth`` can be resumed.

    Args:
        save_best: The key of a logged metric, or None to save no ``best.pth``.
        interval: Also keep ``epoch_N.pth``, a copy of ``last.pth``, after every this many epochs.
        max_keep_ckpts: Keep only this many of those that the run has written, the latest. By default, all.
    """

    priority = "VERY_LOW"  # after EMAHook has added its part

    def __init__(self, *, save_best: str | None = "nlq/R1@0.3", interval: int = -1, max_keep_ckpts: int = -1) -> None:
        if not (isinstance(interval, int) and isinstance(max_keep_ckpts, int)):
            raise ValueError("the checkpoint hook's interval and max_keep_ckpts must be whole numbers")
        self.save_best, self.interval, self.max_keep_ckpts = save_best, interval, max_keep_ckpts
        self._kept: list[Path] = []
        self._best_score = -float("inf")

    def before_train(self, runner: Runner) -> None:
        folder = Path(runner.work_dir)
        if runner.epoch == 0 and (folder / LAST).exists():
            raise InputError(f"{folder}: already holds a run's checkpoints; resume it, or choose another work_dir")
        if is_main_process():
            for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink()
        if runner.epoch and self.save_best and runner.val_loop is not None:
            if (folder / BEST).exists():
                score = read_checkpoint(folder / BEST).get("meta", {}).get("score")
                if isinstance(score, float):
                    self._best_score = score
                else:
                    runner.logger.warning(f"{folder / BEST}: has no validation score, so the next one replaces it")
            loop = runner.train_loop
            if runner.epoch >= loop.val_begin and (
                runner.epoch % loop.val_interval == 0 or runner.epoch == loop.max_epochs
            ):
                runner.val_loop.run()  # the run may have been cut off between saving this epoch and validating it

    def after_train_epoch(self, runner: Runner) -> None:
        self._save(runner, LAST, epoch=runner.epoch + 1)
        if is_main_process():
            with atomic_write(Path(runner.work_dir, _POINTER)) as file:
                file.write(os.fsencode(Path(runner.work_dir, LAST)))
            if self.every_n_epochs(runner, self.interval):
                self._kept.append(Path(runner.work_dir, f"epoch_{runner.epoch + 1}.pth"))
                with atomic_path(self._kept[-1]) as partial:
                    shutil.copyfile(Path(runner.work_dir, LAST), partial)
                if 0 < self.max_keep_ckpts < len(self._kept):
                    self._kept.pop(0).unlink(missing_ok=True)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        if not (self.save_best and metrics and isinstance(runner._train_loop, BaseLoop)):
            return
        if self.save_best not in metrics:
            raise InputError(f"save_best is '{self.save_best}', which is none of {', '.join(metrics)}")
        if metrics[self.save_best] > self._best_score:
            self._best_score = float(metrics[self.save_best])
            self._save(runner, BEST, epoch=runner.epoch, score=self._best_score)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if "record" not in checkpoint["meta"]:
            _make_plain(runner, checkpoint)
        if "score" in checkpoint["meta"]:
            checkpoint.pop("ema_state_dict", None)  # the raw weights: the average is in state_dict

    def _save(self, runner: Runner, name: str, **meta: Any) -> None:
        if is_main_process():
            with atomic_write(Path(runner.work_dir, name)) as file:
                path, resumable = Path(file.name), name == LAST
                runner.save_checkpoint(
                    str(path.parent), path.name, save_optimizer=resumable, save_param_scheduler=resumable, meta=meta
                )


@HOOKS.register_module()
class CheckedLoadHook(Hook):
    """Lets the Runner load GroundNLQ's checkpoints and our older ones, and stops it from loading any that does not fit.

    When training starts from ``load_from``, the new modules may be missing.
    Training also fits the model's ``NoveltyTest`` to its questions.

    Args:
        reset_heads: Leave the heads out of ``load_from``.
        allow_overlap: Validate and test on clips that the model is trained on, which is otherwise refused.
    """

    priority = "HIGHEST"  # before EMAHook copies the weights

    def __init__(self, *, reset_heads: bool = False, allow_overlap: bool = False) -> None:
        self.reset_heads, self.allow_overlap = reset_heads, allow_overlap
        self._trained_on: set[str] = set()  # the signatures of this run's clips, and of those of its first weights
        self._labels: str | None = None
        self._private_files: set[str] = set()  # this run's own

    def before_run(self, runner: Runner) -> None:
        self._fit_to_checkpoint(runner)
        for name, stock in ("_val_loop", ValLoop), ("_test_loop", TestLoop):
            if runner.cfg.get("post_processors") and type(loop := getattr(runner, name)) is stock:  # it would skip them
                parts = dict(runner=runner, dataloader=loop.dataloader, evaluator=loop.evaluator, fp16=loop.fp16)
                setattr(runner, name, build(LOOPS, dict(type=f"Predictor{stock.__name__}"), **parts))

    def _fit_to_checkpoint(self, runner: Runner) -> None:
        if runner._has_loaded:  # as for a test after training
            return
        if runner._resume and not runner._load_from and (last := latest_checkpoint(Path(runner.work_dir))):
            runner._load_from = str(last)
        if not (path := runner._load_from):
            return
        checkpoint = read_checkpoint(path)  # so the Runner's loader sees only a local, plain file
        if not isinstance(runner._train_loop, BaseLoop):
            if fit_config(runner.cfg, path, checkpoint, again=True):
                _rebuild(runner)
        elif runner._resume:
            found = fit_config(runner.cfg, path, checkpoint, resuming=True, again=True)
            if listed := "; ".join(str(one) for one in found if not one.key.startswith("post_processors")):
                raise InputError(f"{path}: was trained with {listed}. Set those, or resume it with `handtraj train`")

    def before_train(self, runner: Runner) -> None:
        model, dataset = model_of(runner), runner.train_dataloader.dataset
        if not isinstance(dataset, NLQDataset):
            return
        if not (runner.iter and self._trained_on):  # a resumed run knows them
            self._trained_on |= every_signature(clip_signatures(dataset))
        self._labels = labels_signature(dataset)
        if runner.val_loop is not None and not self.allow_overlap:
            refuse_training_clips(runner.val_dataloader.dataset, self._trained_on)
        if runner.iter >= runner.max_iters:
            logger.warning(
                "%s: has had all its epochs, so nothing is left to train. For more, raise train_cfg.max_epochs.",
                runner._load_from,
            )
        if isinstance(model, BaseLocalizer) and not runner.iter:
            if dataset.shares_space:
                model.novelty.fit(as_tensor(dataset.question_embeddings()))
            else:
                model.novelty.restore({})

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        _make_plain(runner, checkpoint)  # whichever hook saves it
        meta = checkpoint["meta"]
        if self._labels:
            meta.update(trained_on=sorted(self._trained_on), labels=self._labels)
        self._private_files.update(filter(None, [meta.get("private")]))

    def before_val(self, runner: Runner) -> None:
        if not (self.allow_overlap or self._labels):  # training has checked it already
            refuse_training_clips(runner.val_dataloader.dataset, self._trained_on, runner._load_from or "the model")

    def before_test(self, runner: Runner) -> None:
        if not self.allow_overlap:
            refuse_training_clips(runner.test_dataloader.dataset, self._trained_on, runner._load_from or "the model")

    def before_train_epoch(self, runner: Runner) -> None:
        self._remove_unused_private_files(runner)

    def after_train(self, runner: Runner) -> None:
        self._remove_unused_private_files(runner)
        for hook in runner.hooks:
            if isinstance(hook, EMAHook):  # a test that follows then scores the average, which checkpoints hold
                hook._swap_ema_parameters()

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        loops = (runner._train_loop, runner._test_loop, runner._val_loop)
        loop = next((loop for loop in loops if isinstance(loop, BaseLoop)), None)
        training, model = loop is not None and loop is runner._train_loop, model_of(runner)
        warm_start, path = training and not runner._resume, runner._load_from or "the checkpoint"
        upgrade(checkpoint)
        checkpoint["meta"].pop("config", None)  # text that Runner.resume would execute
        dataset = loop.dataloader.dataset if loop else None
        given, any_method = getattr(dataset, "metainfo", {}), getattr(dataset, "allow_misfit", False)
        with naming(path):
            if mismatch := feature_mismatch(features_of(checkpoint), given, any_method=any_method or warm_start):
                if not warm_start:
                    raise InputError(mismatch)
                runner.logger.warning(f"{path}: {mismatch}")
            if warm_start:
                _require_same_heads(checkpoint, runner)
            if runner._resume and not {"optimizer", "message_hub"} <= checkpoint.keys():
                raise InputError(f"cannot be resumed, as only {LAST} can; start from it with --load-from")
            reset_heads = warm_start and self.reset_heads
            checkpoint["state_dict"] = fit_weights(checkpoint, model, warm_start=warm_start, reset_heads=reset_heads)
            if not mismatch:
                load_taught(model, checkpoint)
            if training and runner._resume:
                refuse_other_labels(dataset, checkpoint["meta"], model)
        self._trained_on = set(checkpoint["meta"].get("trained_on", ()))
        if not (training or self.allow_overlap):
            refuse_training_split(dataset, checkpoint["meta"])
        if not mismatch:
            load_private(model, path, checkpoint, training=training, warm_start=warm_start)
        if training and runner._resume:
            replay_schedule(runner, checkpoint)
            kept, folder = checkpoint["message_hub"]["runtime_info"], _checkpoint_folder(runner)
            kept |= {k: str(folder / Path(v).name) for k, v in kept.items() if k.startswith("best_ckpt")}
            self._private_files.update(filter(None, [checkpoint["meta"].get("private")]))

    def _remove_unused_private_files(self, runner: Runner) -> None:
        if is_main_process():
            self._private_files = remove_unused(_checkpoint_folder(runner), self._private_files)


def _require_same_heads(checkpoint: dict, runner: Runner) -> None:
    """Attention's weights have one shape for any number of heads, and mean nothing under another."""
    given = record_of(runner.cfg)
    for one in differences(stored_record(checkpoint["meta"], given), given, "model"):
        if one.key.endswith("num_heads"):
            raise InputError(f"does not fit the config's model: it was trained with {one}")


def _rebuild(runner: Runner) -> None:
    """A stock Runner has built its model and pipelines before it knows of the checkpoint's settings."""
    runner.model = runner.wrap_model(runner.cfg.get("model_wrapper_cfg"), runner.build_model(runner.cfg.model))
    for stage, loop in ("val", runner._val_loop), ("test", runner._test_loop):
        if isinstance(loop, BaseLoop) and isinstance(dataset := loop.dataloader.dataset, NLQDataset):
            dataset.pipeline = build_pipeline(runner.cfg[f"{stage}_dataloader"].dataset.get("pipeline", ()))
