"""``handtraj check``, and the quick checks that come before training and testing."""

import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..datasets import NLQDataset
from ..datasets.findings import Budget, Findings
from ..datasets.inspection import find_missing, inspect_answers, inspect_files
from ..datasets.signatures import clip_signatures, every_signature, known_clips
from ..datasets.stream_inspection import inspect_own_parts, try_own_streams
from ..engine.config import ConfigSource, load_config
from ..engine.runner import building
from ..errors import InputError
from ..fileio.annotations import read_annotations
from ..fileio.data_root import PARTS, SPLITS, DataRoot
from ..registry import DATASETS, build

_FAULTS_SHOWN = 10
_QUICK_BYTES = 2**30  # of each part and split; values beyond it are checked as the run reads them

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
        for split in SPLITS:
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
                if queries:
                    datasets[split] = build_dataset(loader, split=stored_split, queries=queries)
                    _inspect(cfg, datasets[split], findings, widths)
        if not datasets and not findings.faults:
            DataRoot(cfg.train_dataloader.dataset.data_root).annotations("train")
    for split in ("val", "test") if "train" in datasets else ():
        if split in datasets and datasets[split].queries[0].is_labelled:
            findings.faults += _overlap(datasets["train"], datasets[split], by_content=not findings.faults)
    findings.faults = sorted(set(findings.faults))
    return findings


def _inspect(
    cfg: Config,
    dataset: NLQDataset,
    findings: Findings,
    widths: dict[str, int],
    *,
    max_bytes: float = math.inf,
    only_scored: bool = False,
) -> None:
    known = len(findings.faults)
    find_missing(dataset, findings)
    inspect_files(dataset, findings, widths, max_bytes=max_bytes)
    streams = [name for name, encoder in (cfg.model.get("stream_encoders") or {}).items() if encoder]
    if (own := [name for name in streams if name not in PARTS]) and len(findings.faults) == known:
        try_own_streams(dataset, own, findings, Budget(max_bytes))
    if len(findings.faults) == known:
        inspect_own_parts(dataset, findings)
    inspect_answers(dataset, findings, only_scored=only_scored)


def _overlap(train: NLQDataset, val: NLQDataset, *, by_content: bool = False) -> list[str]:
    shared = {query.clip_uid for query in train.queries} & {query.clip_uid for query in val.queries}
    if by_content:
        shared.update(known_clips(clip_signatures(val), every_signature(clip_signatures(train))))
    kind = "test" if val.split == "test" else "validation"
    return [f"{val.ann_file}: the {kind} clip '{clip}' is also in {train.ann_file.name}" for clip in sorted(shared)]


def require_usable(cfg: Config, loaders: Sequence[str], *, allow_overlap: bool = False) -> dict[str, Any]:
    """Raise for what ``check`` calls faults. Returns the first loader's ``metainfo``."""
    datasets, findings = [build_dataset(cfg[loader]) for loader in loaders], Findings()
    widths: dict[str, int] = {}
    for loader, dataset in zip(loaders, datasets, strict=True):
        is_test = loader == "test_dataloader"
        _inspect(cfg, dataset, findings, widths, max_bytes=_QUICK_BYTES, only_scored=is_test)
        if not is_test and not dataset.queries[0].is_labelled:
            findings.faults.append(f"{dataset.ann_file}: has no answers, which training and validation need")
    if len(datasets) > 1 and not allow_overlap and (overlap := _overlap(*datasets)):
        findings.faults.insert(0, f"{overlap[0]} ({len(overlap)} such clips); --allow-overlap trains all the same")
    if faults := list(dict.fromkeys(findings.faults)):
        more = [f"and {len(faults) - _FAULTS_SHOWN} more: `handtraj check --all` lists all"] * (
            len(faults) > _FAULTS_SHOWN
        )
        raise InputError("\n".join(faults[:_FAULTS_SHOWN] + more + sorted(findings.remedies)))
    of_answers = tuple(str(dataset.ann_file) for dataset in datasets)
    notes = sorted(dict.fromkeys(findings.notes), key=lambda note: not note.startswith(of_answers))
    for note in notes[:_FAULTS_SHOWN]:
        logger.warning(note)
    if len(notes) > _FAULTS_SHOWN:
        logger.warning("and %d more: `handtraj check --all` lists all", len(notes) - _FAULTS_SHOWN)
    for dataset in datasets:
        dataset[0]  # a sample shows most faults of the pipeline
    return datasets[0].metainfo
