"""What a checkpoint knows of its training data, and what that rules out."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch

from ..datasets import NLQDataset
from ..datasets.signatures import clip_signatures, known_clips, labels_signature
from ..errors import InputError
from ..fileio.annotations import of_split, read_annotations
from ..models import BaseLocalizer


def refuse_training_clips(
    dataset: Any, trained_on: Collection[str], model: str = "the model", *, in_folds: bool = False
) -> None:
    """Refuse to score training clips. Naming the training split allows it, unless that is held out ``in_folds``."""
    if trained_on and _is_scored(dataset) and (in_folds or dataset.split != "train"):
        _refuse(dataset, known_clips(clip_signatures(dataset), set(trained_on)), f"{model} is trained on")


def refuse_training_split(dataset: Any, meta: Mapping[str, Any]) -> None:
    """One of our models that does not know its clips is taken to have been trained on this root's training split."""
    if "record" in meta and not meta.get("trained_on") and _is_scored(dataset) and dataset.split != "train":
        names: set[str] = set()
        with suppress(InputError):
            path = dataset.root.annotations("train")
            names = {query.clip_uid for query in of_split(read_annotations(path), "train", path)}
        _refuse(dataset, sorted(names & {query.clip_uid for query in dataset.queries}), "the training split has")


def _is_scored(dataset: Any) -> bool:
    return isinstance(dataset, NLQDataset) and dataset.queries[0].is_labelled


def _refuse(dataset: NLQDataset, clips: Sequence[str], cause: str) -> None:
    if clips:
        raise InputError(
            f"{dataset.ann_file}: {cause} the clip '{clips[0]}' ({len(clips)} such clips), so a score would flatter"
            " the model. Label other videos; --allow-overlap goes on all the same"
        )


def refuse_other_labels(dataset: Any, meta: Mapping[str, Any], model: torch.nn.Module) -> None:
    """Refuse to resume on changed labels: they would get only the schedule's last epochs, or none."""
    if not isinstance(dataset, NLQDataset):
        return
    if "labels" in meta:
        has_changed = meta["labels"] != labels_signature(dataset)
    elif isinstance(model, BaseLocalizer) and dataset.shares_space:  # a file without one still shows new questions
        embeddings = torch.as_tensor(dataset.question_embeddings())
        has_changed = bool(model.novelty.verdicts(dict(embeddings=embeddings))[0].any())
    else:
        return
    if has_changed:
        raise InputError(
            f"was trained on other labels than {dataset.ann_file} holds now, and a resumed run would not learn them."
            " If it was started --with-val, give that again. Otherwise train again without --resume, in another"
            " --work-dir; add --load-from to start from these weights"
        )
