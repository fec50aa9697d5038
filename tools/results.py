"""Train and test the small models and their controls on a data root, and print the means over seeds as a table.

Each run has one core. Finished runs are kept in the work folder and not repeated, so other data, epochs or configs
need another folder.
"""

import argparse
import json
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from handtraj_plugin.fileio.atomic import write_text
from handtraj_plugin.fileio.hands import read_hands, write_hands
from handtraj_plugin.structures.resampling import bursts

KEPT, BURST_SEC = 0.41, 2.0
METRICS = ("R1@0.3", "R1@0.5", "mIoU")


class Row(NamedTuple):
    config: str
    sparse: bool = False
    queries_per_clip: int | None = None


ROWS = {
    "baseline": Row("groundnlq"),
    "paper": Row("handtraj"),
    "plus": Row("handtraj_plus"),
    "plus-shuffled": Row("handtraj_plus_shuffled"),
    "plus-presence": Row("handtraj_plus_presence"),
    "paper-sparse": Row("handtraj", sparse=True),
    "plus-sparse": Row("handtraj_plus", sparse=True),
    "plus-unshared": Row("handtraj_plus", queries_per_clip=1),
}


def thin_hands(source: Path, target: Path) -> None:
    """Copy hands files, keeping both hands for the same random bursts of time in every run."""
    rng = np.random.default_rng(0)
    for path in sorted(source.glob("*.npz")):
        track = read_hands(path)
        track.landmarks[~bursts(track.times, keep=KEPT, burst_sec=BURST_SEC, rng=rng)] = 0
        write_hands(target / path.name, track)


def run(args: argparse.Namespace, name: str, seed: int) -> dict[str, Any]:
    from handtraj_plugin.apis import test, train

    row, folder = ROWS[name], args.work_dir / f"{name}-{seed}"
    if not (record := folder / "result.json").exists():
        for unfinished in folder.glob("*.pth"):  # start again, so that the time is that of a whole run
            unfinished.unlink()
        options: dict[str, Any] = {"randomness.seed": seed, "train_cfg.val_begin": 10**6}  # validate only afterwards
        options |= {"train_cfg.max_epochs": args.epochs} if args.epochs else {}
        options |= {"dataset.data_prefix.hands": str(args.work_dir.resolve() / "sparse")} if row.sparse else {}
        if row.queries_per_clip:
            options["train_dataloader.batch_sampler.queries_per_clip"] = row.queries_per_clip
        config, start = f"small/{row.config}", time.process_time()
        checkpoint = train(config, args.data_root, work_dir=folder, cfg_options=options)
        minutes = (time.process_time() - start) / 60
        scores = test(config, checkpoint, args.data_root, out=folder / "predictions.json", cfg_options=options)
        write_text(record, json.dumps(dict(scores=scores, minutes=minutes)))
    return json.loads(record.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root", type=Path)
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, help="default: the configs'")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time (default: 2)")
    args = parser.parse_args()
    if any(ROWS[name].sparse for name in args.rows):
        thin_hands(args.data_root / "hands", args.work_dir / "sparse")
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        runs = {name: [pool.submit(run, args, name, seed) for seed in args.seeds] for name in args.rows}
    print(f"| Row | {' | '.join(METRICS)} | R1@0.3 by seed | Training, core-minutes |\n|---|--:|--:|--:|--:|--:|")
    for name, futures in runs.items():
        overall = [future.result()["scores"]["overall"] for future in futures]
        means = " | ".join(f"{fmean(scores[metric] for scores in overall):.1f}" for metric in METRICS)
        by_seed = ", ".join(f"{scores['R1@0.3']:.1f}" for scores in overall)
        print(f"| {name} | {means} | {by_seed} | {fmean(future.result()['minutes'] for future in futures):.1f} |")


if __name__ == "__main__":
    main()
