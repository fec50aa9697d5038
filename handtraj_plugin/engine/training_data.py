"""What a checkpoint knows of its training data, and what that rules out."""

from collections.abc import Collection, Mapping
from typing import Any

import torch

from ..datasets import NLQDataset
from ..datasets.signatures import clip_signatures, known_clips, labels_signature
from ..errors import InputError
from ..models import BaseLocalizer


def refuse_training_clips(dataset: Any, trained_on: Collection[str], model: str = "the model") -> None:
    """Refuse to score a split that holds training clips. Someone who names the training split knows that it does."""
    if not (trained_on and isinstance(dataset, NLQDataset) and dataset.queries[0].is_labelled):
        return
    if dataset.split != "train" and (clips := known_clips(clip_signatures(dataset), set(trained_on))):
        raise InputError(
            f"{dataset.ann_file}: {model} is trained on the clip '{clips[0]}' ({len(clips)} such clips), so a score"
            " would flatter it. Label other videos; --allow-overlap goes on all the same"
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
            " Train again without --resume, in another --work-dir; add --load-from to start from these weights"
        )
