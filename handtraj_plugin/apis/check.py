"""``handtraj check``, and the quick checks that come before training and testing."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..datasets import NLQDataset
from ..datasets.inspection import Findings, find_missing, inspect_answers, inspect_files, length_problem
from ..engine.config import ConfigSource, load_config
from ..engine.runner import building
from ..errors import InputError
from ..fileio.annotations import read_annotations
from ..fileio.data_root import DataRoot
from ..registry import DATASETS, build

_FAULTS_SHOWN = 10

logger = logging.getLogger("handtraj_plugin")


def build_dataset(loader: Any, **overrides: Any) -> NLQDataset:
    return build(DATASETS, {**loader.dataset, **overrides})


def check(
    config: ConfigSource, data_root: str | Path | None = None, *, cfg_options: Mapping[str, Any] | None = None
) -> Findings:
    """Read every file that the config needs, in each split that the data root has."""
    cfg, findings = load_config(config, data_root=data_root, cfg_options=cfg_options), Findings()
    datasets: dict[str, NLQDataset] = {}
    widths: dict[str, int] = {}
    with building(cfg):
        for split in ("train", "val", "test"):
            if not (loader := cfg.get(f"{split}_dataloader")):
                continue
            root, named = (
                DataRoot(loader.dataset.data_root, loader.dataset.get("data_prefix")),
                loader.dataset.get("ann_file"),
            )
            stored_split = "test" if split == "test" else loader.dataset.split
            if not named and not root.has_split(stored_split):
                findings.summaries.append(f"{root.folder('annotations')}: has no {split} split")
                continue
            with findings.catching():
                path = root.annotations(stored_split, named)
                queries = read_annotations(path, findings.faults.append)
                datasets[split] = dataset = build_dataset(loader, split=stored_split, queries=queries)
                find_missing(dataset, findings)
                inspect_answers(dataset, findings)
                inspect_files(dataset, findings, widths)
                _try_other_streams(cfg, dataset, findings)
        if not datasets and not findings.faults:
            DataRoot(cfg.train_dataloader.dataset.data_root).annotations("train")
    if "train" in datasets and "val" in datasets:
        findings.faults += _overlap(datasets["train"], datasets["val"])
    findings.faults = sorted(set(findings.faults))
    return findings


def _try_other_streams(cfg: Config, dataset: NLQDataset, findings: Findings) -> None:
    """Only a stream's own transform knows its files, so run the pipeline on each clip."""
    if set(cfg.model.get("stream_encoders") or ()) - {"hands"} and not findings.faults:
        for indices in dataset.by_clip(range(len(dataset))).values():
            with findings.catching():
                dataset[indices[0]]


def _overlap(train: NLQDataset, val: NLQDataset) -> list[str]:
    shared = {query.clip_uid for query in train.queries} & {query.clip_uid for query in val.queries}
    return [f"{val.ann_file}: the validation clip '{clip}' is also in {train.ann_file.name}" for clip in sorted(shared)]


def require_usable(cfg: Config, loaders: Sequence[str], *, allow_overlap: bool = False) -> dict[str, Any]:
    """Raise if files are missing or the splits overlap. Returns the first loader's ``metainfo``."""
    datasets, findings = [build_dataset(cfg[loader]) for loader in loaders], Findings()
    for loader, dataset in zip(loaders, datasets, strict=True):
        find_missing(dataset, findings)
        if loader == "test_dataloader":
            continue
        inspect_answers(dataset, findings)
        if not dataset.queries[0].is_labelled:
            findings.faults.append(f"{dataset.ann_file}: has no answers, which training and validation need")
    if len(datasets) > 1 and not allow_overlap and (overlap := _overlap(*datasets)):
        findings.faults.insert(0, f"{overlap[0]} ({len(overlap)} such clips); --allow-overlap trains all the same")
    if faults := list(dict.fromkeys(findings.faults)):
        more = [f"and {len(faults) - _FAULTS_SHOWN} more: `handtraj check` lists all"] * (len(faults) > _FAULTS_SHOWN)
        raise InputError("\n".join(faults[:_FAULTS_SHOWN] + more))
    for note in findings.notes[:_FAULTS_SHOWN]:
        logger.warning(note)
    for dataset in datasets:
        first = dataset.queries[0]
        if problem := length_problem(dataset, [first], len(dataset.video.read(first.clip_uid))):
            logger.warning("%s. Run `handtraj check`.", problem)
        dataset[0]  # a sample shows most faults of the pipeline
    return datasets[0].metainfo
