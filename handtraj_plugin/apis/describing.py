"""``handtraj config``: a config as the commands will run it, and what its model costs."""

import copy
import logging
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config

from ..datasets import nlq_collate
from ..datasets.nlq_dataset import build_pipeline, clip_results
from ..engine.config import CHOSEN, ConfigSource, load_config, set_feature_widths
from ..engine.cost import REST, count_flops, count_parameters, parts_of
from ..engine.runner import building
from ..errors import InputError
from ..evaluation.printing import escaped, format_table
from ..extractors.defaults import DEFAULT_STEP_SEC
from ..fileio.data_root import DataRoot
from ..registry import MODELS, build
from ..structures import HandTrack, Query
from .testing import choose_test_split

_STEPS, _TOKENS = 900, 12  # as in Ego4D, whose clips last eight minutes
_WIDTHS = dict(video_dim=2304, text_dim=512)

logger = logging.getLogger("handtraj_plugin")


def describe(
    config: ConfigSource, data_root: str | Path | None = None, *, cfg_options: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The merged ``config``, and the model's ``parts`` with their ``parameters`` and ``flops``.

    FLOPs are those of answering one question about a new clip, whose size is in ``sample``. With a data root that is
    its first test question, and the model gets its widths. Without one the clip is made up, if the pipeline allows.
    """
    cfg = load_config(config, data_root=data_root, cfg_options=cfg_options)
    cfg.pop(CHOSEN, None)
    with building(cfg):
        if data_root is None:
            results = _made_up(cfg)
        else:
            dataset = choose_test_split(copy.deepcopy(cfg), trained=False)
            set_feature_widths(cfg, dataset.metainfo)
            results = dataset[0]
        model = build(MODELS, copy.deepcopy(cfg.model)).eval()
    parameters, flops, sample = count_parameters(model), None, None
    if results is not None:
        flops = count_flops(model, lambda: model.test_step(nlq_collate([results])))
        sample = dict(clip_uid=results["queries"][0].clip_uid, steps=len(results["video"]))
        sample["tokens"] = len(results["texts"][0])
    parts = [
        dict(name=name, parameters=parameters[name], flops=None if flops is None else flops[name])
        for name in (*parts_of(model), REST)
    ]
    parts = [part for part in parts if part["parameters"] or part["flops"]]
    return dict(config=cfg.to_dict(), parts=parts, sample=sample)


def format_description(description: Mapping[str, Any]) -> str:
    """A config file, with the table as a comment at its end."""
    parts, sample = description["parts"], description["sample"]
    total: dict[str, Any] = {key: sum(part[key] or 0 for part in parts) for key in ("parameters", "flops")}
    total["name"] = "Total"
    rows = [
        [part["name"], f"{part['parameters']:,}", f"{part['flops'] / 1e6:,.1f}" if sample else ""]
        for part in (*parts, total)
    ]
    lines = format_table(["Part", "Parameters", "MFLOPs"], [rows]).splitlines()
    if sample:
        clip = f"the clip {escaped(sample['clip_uid'])}" if sample["clip_uid"] else "a made-up clip"
        lines.append(f"For one question of {sample['tokens']} tokens about {clip} of {sample['steps']:,} steps.")
        lines.append("A multiplication and an addition count as two FLOPs.")
    return "\n".join([Config(description["config"]).pretty_text, *(f"# {line}".rstrip() for line in lines)])


def _made_up(cfg: Config) -> dict | None:
    """The widths are the config's, or else Ego4D's, which the model is then given."""
    set_feature_widths(cfg, widths := _WIDTHS | dict(_widths(cfg.model)))
    rng, options = np.random.default_rng(0), cfg.test_dataloader.dataset
    video, text = (
        rng.random(shape, np.float32) for shape in ((_STEPS, widths["video_dim"]), (_TOKENS, widths["text_dim"]))
    )
    query = Query(clip_uid="", annotation_uid="", query_idx=0, text="?")
    results = clip_results([query], video, [text], options.get("step_sec", DEFAULT_STEP_SEC))
    pipeline = build_pipeline(options.get("pipeline") or ())
    with tempfile.TemporaryDirectory() as empty:
        streams = DataRoot(empty, dict.fromkeys(options.get("data_prefix") or (), ".")).stream_inputs("clip")
        try:
            return pipeline(results | streams | dict(hand_track=HandTrack.empty()))
        except (InputError, OSError):
            logger.warning("FLOPs need --data-root, as the pipeline reads files of its own.")
            return None


def _widths(model: Mapping[str, Any]) -> Iterator[tuple[str, int]]:
    for part in model, *model.values():
        if isinstance(part, Mapping):
            yield from ((key, part[key]) for key in ("video_dim", "text_dim") if key in part)
