"""``handtraj test --untrained``: the score that a trained model has to beat."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..datasets import NLQDataset
from ..engine.config import load_config
from ..engine.runner import building
from ..errors import InputError
from ..evaluation.recall import evaluate
from ..evaluation.scoring import choose_scoring
from ..fileio.predictions import write_predictions
from ..search.similarity import similarity_answer
from ..structures import Prediction
from ..structures.in_order import decode_clips_in_order
from .check import require_usable
from .figures import check_show_dir, write_figures
from .testing import check_out, choose_test_split, require_answers

_NO_STREAMS = "small/groundnlq"  # only its loaders are used


def test_untrained(
    data_root: str | Path | None = None,
    *,
    split: str | None = None,
    out: str | Path | None = None,
    in_order: bool = False,
    show_dir: str | Path | None = None,
    show_format: str = "svg",
    metrics: Sequence[str] = (),
    any_answer: bool | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any] | None:
    """As ``test``, for the answers of ``ask`` without a checkpoint. They come from stored features: no network runs."""
    if show_dir:
        check_show_dir(show_dir, show_format)
    cfg = load_config(_NO_STREAMS, data_root=data_root, cfg_options=cfg_options)
    with building(cfg):
        dataset = choose_test_split(cfg, split, trained=False)
        require_usable(cfg, ["test_dataloader"])
    if out:
        check_out(Path(out), [dataset.ann_file])
    elif not show_dir:
        require_answers(dataset)
    predictions = untrained_predictions(dataset)
    if in_order:
        predictions = decode_clips_in_order(predictions, dataset.queries)
    if out:
        write_predictions(out, predictions, dataset.queries)
    if show_dir:
        write_figures(show_dir, predictions, dataset, show_format)
    if not dataset.queries[0].is_labelled:
        return None
    names = (*choose_scoring(dataset.queries).metrics, *metrics)
    return evaluate(predictions, dataset.queries, metrics=names, any_answer=any_answer)


test_untrained.__test__ = False  # type: ignore[attr-defined]  # or pytest collects it wherever it is imported


def untrained_predictions(dataset: NLQDataset) -> list[Prediction]:
    if not dataset.shares_space:
        video, text = dataset.joined.meta.kind, dataset.text.meta.kind
        if video is not None and video == text:
            raise InputError(f"{dataset.text.path}: lacks the questions' embeddings; run `handtraj extract text` again")
        raise InputError(
            f"{dataset.root.path}: has no untrained score, which needs frames and text from one encoder. Its frames are"
            f" of {video or 'an unknown one'}, and its text of {text or 'an unknown one'}"
        )
    return [
        similarity_answer(query, embedding, clip["video"], dataset.step_sec)
        for clip in map(dataset.inputs, dataset.by_clip(range(len(dataset))).values())
        for query, embedding in zip(clip["queries"], clip["embeddings"], strict=True)
    ]
