"""``handtraj test --untrained``: the score that a trained model has to beat."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..engine.config import load_config
from ..engine.devices import DeviceName
from ..engine.runner import building
from ..evaluation.recall import evaluate
from ..evaluation.scoring import choose_scoring
from ..fileio.predictions import spans_wanted, write_predictions
from ..search.frozen import EncoderSource
from ..search.split import SplitSearch
from ..structures.in_order import CANDIDATES, decode_clips_in_order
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
    encoder: EncoderSource = None,
    refine: bool = True,
    device: DeviceName = None,
    show_dir: str | Path | None = None,
    show_format: str = "svg",
    metrics: Sequence[str] = (),
    any_answer: bool | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any] | None:
    """As ``test``, for the answers of ``ask`` without a checkpoint."""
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
    spans = CANDIDATES if in_order else spans_wanted(dataset.queries, out)
    predictions = SplitSearch(dataset, encoder, device, spans, refine=refine, as_steps=in_order).untrained()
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
