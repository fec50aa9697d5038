"""Time the full-size models from LMDB to spans, beside GroundNLQ if a built checkout is given. Needs Linux.

The sides of a comparison take turns, so that a change in the machine's speed reaches them alike. They run on an
NVIDIA GPU where there is one; CUDA_VISIBLE_DEVICES= hides it.
"""

import argparse
import statistics
import sys
import tempfile
import timeit
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from benchmark_sides import Round, Side, run_round, set_up, write_data

from handtraj_plugin.engine.devices import default_device, describe_device, half_precision
from handtraj_plugin.models.layers import Linear

STEPS, HOUR_STEPS, LONG_STEPS, QUERIES, TRAIN_QUERIES = 898, 6750, 9000, 11, 4
SHARED = (("train_dataloader.batch_sampler.queries_per_clip", 2),)
EXEMPLARS = (("model.exemplars", dict(capacity=1024)),)
PARTS = ("test", "train", "length", "again")


def race(sides: dict[str, Side], rounds: int) -> dict[str, Round]:
    """Each side's median round, after one to warm up, with the last round's answers and peak memory."""
    with ExitStack() as stack:
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for name in sides}
        for name, side in sides.items():
            pools[name].submit(set_up, side).result()
        turns = [{name: pool.submit(run_round).result() for name, pool in pools.items()} for _ in range(rounds + 1)][1:]
    return {
        name: replace(
            last,
            seconds=statistics.median(turn[name].seconds for turn in turns),
            encoder_seconds=statistics.median(turn[name].encoder_seconds for turn in turns),
        )
        for name, last in turns[-1].items()
    }


def print_table(title: str, results: dict[str, Round]) -> None:
    """Speeds are relative to GroundNLQ's best, or without it to the first row."""
    peers = [result for name, result in results.items() if name.startswith("GroundNLQ")]
    base = min(peers or list(results.values())[:1], key=lambda result: result.seconds)
    print(f"\n| {title} | ms a query | Speed | Peak memory, GB |\n|---|--:|--:|--:|")
    for name, result in results.items():
        speed = base.seconds / result.seconds
        print(f"| {name} | {1000 * result.seconds:.1f} | {speed:.2f} | {result.peak_bytes / 1e9:.2f} |", flush=True)


def compare_test(ours: Side, peer: Path | None, rounds: int, amp: bool) -> bool:
    sides = {f"GroundNLQ, batch {size}": replace(ours, peer=peer, batch_size=size) for size in (1, 2) if peer}
    sides["Baseline, float32"] = ours
    if amp:
        sides["Baseline, --amp"] = replace(ours, amp=True)
    sides["Paper's model, float32"] = replace(ours, config="ego4d/handtraj", time_encoders=True)
    sides["handtraj_plus, float32"] = replace(ours, config="ego4d/handtraj_plus", time_encoders=True)
    sides["handtraj_match, float32"] = replace(ours, config="ego4d/handtraj_match", options=EXEMPLARS)
    results = race(sides, rounds)
    print_table("Test", results)
    paper, plus = results["Paper's model, float32"], results["handtraj_plus, float32"]
    print(f"\nThe hand encoder takes {paper.encoder_seconds / paper.seconds:.1%} of the paper's model's time.")
    print(f"handtraj_plus takes {plus.seconds / paper.seconds:.3f} times as long as the paper's model.")
    if not peer:
        return True
    # GroundNLQ's answers change with the other queries in a batch, so only its batches of one can be matched.
    theirs, mine = results["GroundNLQ, batch 1"].answers, results["Baseline, float32"].answers
    errors = np.max([np.abs(theirs[uid] - mine[uid]).max(0) for uid in theirs], 0)
    agree = bool(errors[:2].max() < 1e-3 and errors[2] < 1e-4)
    verdict = "agree" if agree else "DISAGREE"
    print(f"The top five answers {verdict}: spans to {errors[:2].max():.1e} s, scores to {errors[2]:.1e}.")
    return agree


def compare_train(ours: Side, peer: Path | None, rounds: int, amp: bool) -> None:
    ours = replace(ours, train=True, batch_size=2)
    sides = {"GroundNLQ": replace(ours, peer=peer)} if peer else {}
    sides["Baseline, float32"] = ours
    if amp:
        sides["Baseline, --amp"] = replace(ours, amp=True)
        write_data(root := ours.root.with_name("pairs"), STEPS, 1, [i // 2 for i in range(TRAIN_QUERIES)])
        sides["Baseline, --amp, both queries of one clip"] = replace(ours, root=root, amp=True, options=SHARED)
    sides["Paper's model, float32"] = replace(ours, config="ego4d/handtraj")
    print_table("Training, batch 2", race(sides, rounds))


def compare_length(ours: Side, rounds: int) -> None:
    write_data(root := ours.root.with_name("long"), LONG_STEPS, QUERIES, [])
    ours = replace(ours, config="ego4d/handtraj")
    short, long = race({"short": ours, "long": replace(ours, root=root)}, rounds).values()
    added = [result.peak_bytes - result.resting_bytes for result in (short, long)]
    print(
        f"\n{LONG_STEPS:,} steps against {STEPS}, with the paper's model: {long.seconds / short.seconds:.1f} times the"
        f" time and {added[1] / added[0]:.1f} times the added memory ({added[1] / 1e9:.2f} GB)."
    )


def compare_again(ours: Side, rounds: int) -> None:
    write_data(root := ours.root.with_name("hour"), HOUR_STEPS, 1, [])
    ours = replace(ours, root=root, config="ego4d/handtraj_match", options=EXEMPLARS)
    sides = {"stored": ours, "in memory": replace(ours, ask="first"), "further": replace(ours, ask="further")}
    firsts = {name: result.seconds for name, result in race(sides, rounds).items()}
    further = firsts.pop("further")
    print(f"\nWith handtraj_match, a further question about an hour takes {1000 * further:.2f} ms. That is")
    for name, first in firsts.items():
        print(f"{further / first:.2%} of the first, {1000 * first:.0f} ms, if the features are {name}.")


@torch.no_grad()
def product_rate(dtype: torch.dtype) -> float:
    """GFLOP a second in the model's largest matrix product."""
    layer, x = Linear(384, 1536).to(default_device(), dtype), torch.randn(4 * STEPS, 384).to(default_device(), dtype)
    calls = 1 if x.is_cpu else 50  # a GPU finishes one sooner than it reports back
    seconds = min(timeit.repeat(lambda: [layer(x) for _ in range(calls)][-1][0, 0].item(), number=1, repeat=30))
    return 2e-9 * x.numel() * 1536 * calls / seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, metavar="DIR", help="a GroundNLQ checkout whose NMS extension is built")
    parser.add_argument("--rounds", type=int, default=5, help="timed rounds for each side (default: 5)")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; set OMP_NUM_THREADS=1")
    args = parser.parse_args()
    if args.peer and not (args.peer / "libs/modeling").is_dir():
        parser.error(f"{args.peer}: is not a GroundNLQ checkout: it has no libs/modeling")
    half = half_precision(default_device())
    peer, amp, agree = args.peer and args.peer.resolve(), half is not None, True
    rates = ", ".join(f"{product_rate(dtype):.0f} in {dtype}" for dtype in (torch.float32, half) if dtype)
    print(f"{describe_device(default_device())}, torch {torch.__version__}. GFLOP/s: {rates}.")
    with tempfile.TemporaryDirectory() as scratch:
        ours = Side(Path(scratch, "data"), Path(scratch, "weights.pth"), cpu_time=args.cpu_time)
        write_data(ours.root, STEPS, QUERIES, list(range(TRAIN_QUERIES)))
        try:
            if "test" in args.only:
                agree = compare_test(ours, peer, args.rounds, amp)
            if "train" in args.only:
                compare_train(ours, peer, args.rounds, amp)
        except ModuleNotFoundError as error:
            parser.error(f"{peer}: {error}; build it and install its requirements, as its INSTALL.md says")
        if "length" in args.only:
            compare_length(ours, args.rounds)
        if "again" in args.only:
            compare_again(ours, args.rounds)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
