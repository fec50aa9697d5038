"""``handtraj study``: several models, seeds and folds on one data root, as one table."""

import copy
import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from mmengine.config import Config

from ..checkpoints.reading import read_checkpoint
from ..checkpoints.weights import fit_weights
from ..datasets import NLQDataset
from ..datasets.signatures import clip_signatures
from ..engine.config import CHOSEN, LOADERS, ZERO_SHOT, ConfigSource, folder_name, load_config, set_feature_widths
from ..engine.devices import DeviceName, choose_device
from ..engine.fingerprint import fingerprint
from ..engine.launch import is_launched
from ..engine.runner import building
from ..engine.settings import check_settings
from ..engine.training_data import refuse_training_clips
from ..errors import InputError
from ..evaluation.scoring import choose_scoring
from ..evaluation.study import summarise
from ..fileio.annotations.eaf import documents_in
from ..fileio.arrays import reading
from ..fileio.overwrite import require_writable
from ..fileio.predictions import read_predictions, write_predictions
from ..inference.extractors import EncoderSource
from ..registry import MODELS, build
from ..structures import UNTRAINED, Prediction
from .check import require_usable
from .study_runs import Run, each_message_once, run_all
from .testing import choose_test_split, test

DEFAULT_FOLDS = 5

logger = logging.getLogger("handtraj_plugin")


@each_message_once()
def study(
    configs: ConfigSource | Sequence[ConfigSource],
    data_root: str | Path | None = None,
    *,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    names: Sequence[str] | None = None,
    seeds: int = 3,
    folds: int | str | None = None,
    work_dir: str | Path | None = None,
    workers: int | None = None,
    metrics: Sequence[str] | None = None,
    any_answer: bool | None = None,
    encoder: EncoderSource = None,
    allow_overlap: bool = False,
    amp: bool = False,
    device: DeviceName = None,
    launcher: str | None = None,
    progress: bool = True,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Train each config with each seed, test the last checkpoints, and return what ``study --json`` prints.

    ``sweep`` gives values for dotted keys: each config then has a row for each of their combinations.
    With ``folds``, a number or ``'video'``, the training split's videos are held out in turn, and no other split is
    read. A root without another split gets five. Runs in ``work_dir`` are resumed or kept, unless their config, code,
    starting weights or data have changed. More than one of ``workers`` spawns processes, so a script needs its
    ``if __name__ == "__main__":``. ``names`` are the rows' own. With ``progress`` each run prints a line an epoch.

    Under torchrun or another ``launcher``, all processes share each run, and all but the first return an empty result.
    """
    sources = [configs] if isinstance(configs, str | Path | Config) else list(configs)
    if not sources or seeds < 1 or (workers is not None and workers < 1):
        raise InputError("a study needs at least one config, one seed and one worker")
    folder, chosen = Path(work_dir or "work_dirs/study"), choose_device(device)
    require_writable(folder, folder=True)
    rows = list(product(sources, _combinations(sweep or {})))
    if names is not None and len(names) != len(rows):
        raise InputError(f"--names: the study has {len(rows)} rows, and {len(names)} names are given")
    is_shared = is_launched(launcher)
    is_first = not (is_shared and int(os.environ.get("RANK", os.environ.get("SLURM_PROCID", 0))))
    if is_shared and (workers or 1) > 1:
        raise InputError("--workers: under a launcher, all processes work on one run at a time")
    options: dict[str, Any] = dict(encoder=encoder, launcher=launcher, progress=progress)
    plans: dict[str, list[list[Run]]] = {}
    datasets, configs_run = [], []
    links: dict[str, Path] = {}
    for source, swept in rows:
        cfg = load_config(
            source, data_root=data_root, amp=amp, device=chosen, cfg_options={**(cfg_options or {}), **swept}
        )
        check_settings(cfg)
        if allow_overlap:
            cfg.default_hooks.load.allow_overlap = True
        name = str(cfg.filename or f"config {len(plans) + 1}" if isinstance(source, Config) else source)
        settings = [f"{key}={value}".replace(", ", ",") for key, value in swept.items()]
        name = names[len(plans)] if names else " ".join([name, *settings])
        if name in (*plans, UNTRAINED):
            raise InputError(f"{name}: is given twice")
        with building(cfg):
            dataset, plans[name] = _plan(cfg, folder, seeds, folds, partial(Run, name=name, **options))
        configs_run.append(cfg)
        links[re.sub(r"[^\w.,=-]", "_", ",".join([folder_name(cfg), *settings]))] = plans[name][0][0].folder.parent
        datasets.append(dataset)
        if dataset.queries != datasets[0].queries:
            raise InputError(f"{name}: is tested on other questions than {next(iter(plans))}, so they cannot be paired")
    queries = datasets[0].queries
    metrics = choose_scoring(queries, metrics, any_answer).metrics  # an unknown one is refused before the work
    untrained = (
        {UNTRAINED: [_zero_shot(configs_run[0], encoder, chosen)]} if datasets[0].shares_space and is_first else {}
    )

    runs = list({run.folder: run for by_seed in plans.values() for by_fold in by_seed for run in by_fold}.values())
    pending = [run for run in runs if not run.predictions.exists()]
    logger.info("%d of %d runs to do, in %s", len(pending), len(runs), folder)
    devices = [chosen] if is_shared else _devices(chosen, every_gpu=device is None, workers=workers)
    for done, run in enumerate(run_all(pending, devices[: max(1, len(pending))], alone=not is_shared), 1):
        logger.info("%d/%d: %s", done, len(pending), run.folder.relative_to(folder))
    if not is_first:
        return {}

    predictions, extras = {}, {}
    for name, by_seed in plans.items():
        predictions[name] = [[one for run in runs for one in read_predictions(run.predictions)] for runs in by_seed]
        files = [runs[0].folder.with_name(f"seed{seed}.json") for seed, runs in enumerate(by_seed)]
        for file, answers in zip(files, predictions[name], strict=True):
            write_predictions(file, answers, queries)
        minutes = [run.core_minutes for runs in by_seed for run in runs if run.core_minutes is not None]
        extras[name] = {"core_minutes": fmean(minutes) if minutes else None, "predictions": list(map(str, files))}
    _link_latest(folder / "latest", links)
    result = summarise(predictions | untrained, queries, metrics=metrics, any_answer=any_answer)
    result["rows"] = [row | extras.get(row["name"], {}) for row in result["rows"]]
    return result | {"seeds": seeds, "folds": count if (count := len(by_seed[0])) > 1 else None}


def _zero_shot(cfg: Config, encoder: EncoderSource, device: torch.device) -> list[Prediction]:
    """The answers of ``test --untrained`` to the questions that ``cfg`` is tested on."""
    zero_shot = load_config(ZERO_SHOT)
    zero_shot.test_dataloader = copy.deepcopy(cfg.test_dataloader)
    with tempfile.TemporaryDirectory() as scratch:
        out, split = Path(scratch, "predictions.json"), cfg.test_dataloader.dataset.split
        test(
            zero_shot,
            untrained=True,
            split=split,
            out=out,
            encoder=encoder,
            device=device,
            launcher="none",
            progress=False,
        )
        return read_predictions(out)


def _combinations(sweep: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    for key, values in sweep.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise InputError(f"the sweep of {key} needs a list of values, not {values!r}")
    return [dict(zip(sweep, values, strict=True)) for values in product(*sweep.values())]


def _link_latest(folder: Path, links: Mapping[str, Path]) -> None:
    """Give each row's runs a name that later commands can count on. Not every disk and account can make links."""
    for name, target in links.items():
        with suppress(OSError):
            folder.mkdir(exist_ok=True)
            if (link := folder / name).is_symlink():
                link.unlink()
            link.symlink_to(Path("..", target.name), target_is_directory=True)


def _plan(
    cfg: Config, folder: Path, seeds: int, folds: int | str | None, make_run: partial[Run]
) -> tuple[NLQDataset, list[list[Run]]]:
    """The questions to be answered, and the runs by seed and fold. Faults of data and model are raised now."""
    dataset = choose_test_split(cfg, "train" if folds is not None else None, trained=False)  # folds hold it out
    split = cfg.test_dataloader.dataset.split
    # Validation only shows how a run is going. Nothing is chosen by it, since the last checkpoint is tested.
    cfg.val_dataloader, cfg.val_evaluator = copy.deepcopy(cfg.test_dataloader), copy.deepcopy(cfg.test_evaluator)
    cfg.val_cfg = cfg.get("val_cfg") or {}
    if "save_best" in cfg.default_hooks.checkpoint:
        cfg.default_hooks.checkpoint.save_best = None
    allow_overlap = cfg.default_hooks.load.get("allow_overlap", False)
    features = require_usable(
        cfg, ["train_dataloader", "test_dataloader"], allow_overlap=allow_overlap or split == "train"
    )
    set_feature_widths(cfg, features)
    model = build(MODELS, copy.deepcopy(cfg.model))
    if cfg.get("load_from"):
        stored, reset_heads = read_checkpoint(cfg.load_from), cfg.default_hooks.load.get("reset_heads", False)
        with reading(cfg.load_from):
            fit_weights(stored, model, warm_start=True, reset_heads=reset_heads)
        if not allow_overlap:
            refuse_training_clips(dataset, stored["meta"].get("trained_on", ()), cfg.load_from, in_folds=True)
    if not dataset.queries[0].is_labelled:
        raise InputError(f"{dataset.ann_file}: has no answers to score against; give --folds to use the training split")
    held_out = _folds(dataset, folds) if split == "train" else [None]
    folder /= f"{folder_name(cfg)}-{_digest(cfg, dataset, (held_out, make_run.keywords['encoder'] is None))}"
    first_seed = (cfg.get("randomness") or {}).get("seed") or 0

    def run(seed: int, fold: int) -> Run:
        own = copy.deepcopy(cfg)
        own.merge_from_dict({"randomness.seed": first_seed + seed})
        if (clips := held_out[fold]) is None:
            return make_run(own, split, folder / f"seed{seed}")
        own.train_dataloader.dataset.clips = sorted({query.clip_uid for query in dataset.queries} - set(clips))
        own.test_dataloader.dataset.clips = own.val_dataloader.dataset.clips = clips
        return make_run(own, split, folder / f"seed{seed}-fold{fold}")

    return dataset, [[run(seed, fold) for fold in range(len(held_out))] for seed in range(seeds)]


def _folds(dataset: NLQDataset, folds: int | str | None) -> Sequence[list[str] | None]:
    """Each fold's clips. Clips of one video stay together, and so do copies of one clip."""
    video_of = {query.clip_uid: query.video_uid or query.clip_uid for query in dataset.queries}
    first_with: dict[str, str] = {}
    for clip, signatures in clip_signatures(dataset).items():
        for signature in signatures:
            copied, own = video_of[first_with.setdefault(signature, clip)], video_of[clip]
            if copied != own:
                video_of = {name: copied if video == own else video for name, video in video_of.items()}
    videos = sorted(set(video_of.values()))
    count = {"video": len(videos), None: min(DEFAULT_FOLDS, len(videos))}.get(folds, folds)  # type: ignore[arg-type]
    if len(videos) < 2:
        raise InputError(f"{dataset.ann_file}: has labels for one video, and holding one out takes at least two")
    if not (isinstance(count, int) and 2 <= count <= len(videos)):
        raise InputError(f"{dataset.ann_file}: has {len(videos)} videos; --folds must be 'video' or 2 to {len(videos)}")
    if count < len(videos):
        np.random.default_rng(0).shuffle(videos)
    fold_of = {video: index % count for index, video in enumerate(videos)}
    return [sorted(clip for clip, video in video_of.items() if fold_of[video] == fold) for fold in range(count)]


def _digest(cfg: Config, dataset: NLQDataset, held_out: object) -> str:
    """A name for all that a run depends on but its seed, so that no run of other code or data is mixed in."""
    options = cfg.train_dataloader.dataset
    labels = [
        file.read_bytes()
        for path in (dataset.ann_file, dataset.root.annotations("train", options.get("ann_file")))
        for file in (documents_in(path) if path.is_dir() else [path])
    ]
    folders = {*dataset.folders.values(), *(source.store.path for source in dataset.joined.sources)}
    files = sorted(path for folder in folders for path in (folder.iterdir() if folder.is_dir() else [folder]))
    stamps = [
        (path.name, path.read_bytes() if path.suffix == ".json" else path.stat().st_mtime_ns)
        for path in files
        if path.is_file() and path.name != "lock.mdb"
    ]
    settings = copy.deepcopy(cfg.to_dict())
    settings.pop(CHOSEN, None)  # a value is the same, whether it was typed or inherited
    for loader in LOADERS:
        settings[loader]["dataset"]["data_root"] = dataset.root.path.resolve()  # however it was typed
    return hashlib.sha256(repr((settings, labels, stamps, held_out, fingerprint(cfg))).encode()).hexdigest()[:8]


def _devices(chosen: torch.device, *, every_gpu: bool, workers: int | None) -> list[torch.device]:
    """One for each worker: by default each GPU, or the CPU once for each of torch's threads."""
    devices = [chosen] * (torch.get_num_threads() if chosen.type == "cpu" else 1)
    if chosen.type == "cuda" and every_gpu:
        devices = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    return [devices[index % len(devices)] for index in range(workers or len(devices))]
