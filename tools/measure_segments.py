"""Measures `handtraj segment` on the val splits of data roots, and how often it and `ask` report a missing step.

    python tools/measure_segments.py ROOT CKPT [ROOT CKPT ...] [--steps-by COLUMN]

The figures pool all the pairs, which may be seeds or folds. The steps are those of a root's train.csv and val.csv.
Each labelled step is also cut out of its video in turn, frames and hands alike.
"""

import argparse
import csv
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from handtraj_plugin import NLQInferencer
from handtraj_plugin.evaluation.agreement import agreement
from handtraj_plugin.fileio.clip_ids import clip_name
from handtraj_plugin.fileio.data_root import DataRoot
from handtraj_plugin.inference.extractors import checked_steps
from handtraj_plugin.inference.stored import root_clip, stored_steps
from handtraj_plugin.structures import Clip
from handtraj_plugin.structures.query import text_key
from handtraj_plugin.structures.segments import Row, label_rows

Spans = list[tuple[float, float]]


def step_lists(root: DataRoot, column: str | None) -> dict[str, list[str]]:
    """For each clip, the steps of all clips that share its value in ``column``."""
    texts = [root.annotations(split).read_text(encoding="utf-8-sig") for split in ("train", "val")]
    rows = [row for text in texts for row in csv.DictReader(text.splitlines())]
    groups = defaultdict(list)
    for row in rows:
        groups[row.get(column)].append(row["query"])
    return {clip_name(row["video"]): sorted(checked_steps(groups[row.get(column)])) for row in rows}


def within(clip: Clip, spans_sec: Spans, margin_sec: float = 0.0) -> np.ndarray:
    """``(T,)``: whether each row's time lies in a span."""
    times_sec, (starts, ends) = clip.grid.sample_times(), np.reshape(spans_sec, (-1, 2)).T
    return ((times_sec >= starts - margin_sec) & (times_sec < ends + margin_sec)).any(1)


def without(clip: Clip, spans_sec: Spans) -> Clip:
    is_cut = within(clip, spans_sec, clip.grid.step_sec / 2)
    grid, hands = replace(clip.grid, num_steps=int((~is_cut).sum())), clip.hands
    if hands is not None:
        rows = np.rint(clip.grid.to_steps(hands.times)).astype(int).clip(0, len(is_cut) - 1)
        times_sec, kept = hands.times - is_cut.cumsum()[rows] * grid.step_sec, ~is_cut[rows]
        hands = replace(hands, landmarks=hands.landmarks[kept], times=times_sec[kept])
    changes = dict(features=clip.features[~is_cut], grid=grid, duration_sec=grid.duration_sec, hands=hands)
    return replace(clip, **changes, video=None, encoded={})  # type: ignore[arg-type]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pairs", metavar="ROOT CKPT", nargs="+", type=Path)
    parser.add_argument("--steps-by", metavar="COLUMN", help="give a video only the steps of its group, say its recipe")
    args = parser.parse_args()

    found: list[Row] = []
    true: list[Row] = []
    durations_sec: dict[str, float] = {}
    shares: dict[str, list[bool]] = defaultdict(list)
    for run, (path, checkpoint) in enumerate(zip(args.pairs[::2], args.pairs[1::2], strict=True)):
        inferencer, root = NLQInferencer(checkpoint=checkpoint), DataRoot(path)
        predictor, labels = inferencer.predictor, label_rows(inferencer.split(path, "val")[1])
        lists = step_lists(root, args.steps_by)
        stored = stored_steps(root, [step for steps in lists.values() for step in steps], predictor)
        for name in dict.fromkeys(video for video, _, _ in labels):
            clip, steps = root_clip(root, name, {}, predictor, with_hands=True), predictor.read(lists[name], stored)
            spans: dict[str, Spans] = defaultdict(list)
            for video, text, span_sec in labels:
                if video == name and span_sec:
                    spans[text_key(text)].append(span_sec)
            result, key = predictor.segment(clip, steps), f"{run}/{name}"
            found += [(key, text, span_sec) for _, text, span_sec in result.rows()]
            true += [(key, text, span_sec) for video, text, span_sec in labels if video == name]
            durations_sec[key] = clip.duration_sec
            is_pause = ~within(clip, [span for own in spans.values() for span in own])
            shares["pauses that stay empty"] += list(~within(clip, [one[1:3] for one in result.segments])[is_pause])

            for step, answer in zip(steps, predictor([clip], steps, refine=False), strict=True):
                own = spans.get(text_key(step.text))
                kind = "present" if own else "lacking"
                shares[f"segment reports {kind} steps"].append(step.text not in result.skipped)
                shares[f"ask finds {kind} steps"].append(answer.found is not False)
                if own:
                    [answer] = predictor([cut := without(clip, own)], [step], refine=False)
                    shares["segment reports cut steps"].append(step.text not in predictor.segment(cut, steps).skipped)
                    shares["ask finds cut steps"].append(answer.found is not False)

    scores = agreement(found, true, durations_sec)
    for name in "agreement", "kappa", "F1@10", "F1@25", "F1@50", "edit":
        print(f"{name}: {scores[name]:.3g}")
    for name, values in sorted(shares.items()):
        print(f"{name}: {100 * sum(values) / max(len(values), 1):.1f}% of {len(values)}")


if __name__ == "__main__":
    main()
