"""Time `handtraj index` against a plain batched float32 transformers loop that encodes a frame every 16/30 s.

    python tools/benchmark_index.py VIDEO [--repeats 1] [--cases quiet busy] [--options --stride 1 --method fastest]

Each contender is a fresh process on the CPU with an empty cache, timed from its start to its exit. In the busy case
another process keeps one core busy while either runs. Give a video with a constant frame rate. For 90 s of it, a
repeat of both cases takes about three minutes on two cores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from handtraj_plugin.extractors.defaults import DEFAULT_ENCODER, DEFAULT_STEP_SEC

PLAIN, OURS = "plain loop", "index"


def plain_loop(video: str, name: str, out: Path) -> None:
    """The usual script: decode, keep a frame a step, and encode 16 at a time."""
    import av
    import torch
    from transformers import AutoImageProcessor, AutoModel

    model, processor = AutoModel.from_pretrained(name).eval(), AutoImageProcessor.from_pretrained(name)

    def encode(frames: list[np.ndarray]) -> list[np.ndarray]:
        with torch.inference_mode():
            return list(model.get_image_features(**processor(frames, return_tensors="pt")).pooler_output.numpy())

    features: list[np.ndarray] = []
    batch: list[np.ndarray] = []
    with av.open(video) as container:
        stream = container.streams.video[0]
        stream.thread_type = "AUTO"
        for index, frame in enumerate(container.decode(stream)):
            if (index + 1) / (stream.average_rate or 30) > (len(features) + len(batch)) * DEFAULT_STEP_SEC + 0.002:
                if len(batch) == 16:
                    features, batch = features + encode(batch), []
                batch.append(frame.to_ndarray(format="rgb24"))
    np.savez(out / "plain.npz", features=np.stack(features + encode(batch)))


@contextmanager
def neighbour(is_busy: bool) -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", f"while {is_busy}: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def run(contender: str, video: str, encoder: str, options: list[str]) -> tuple[float, float, np.ndarray]:
    """Seconds on the clock and of all cores together, and the features at unit length."""
    with tempfile.TemporaryDirectory() as folder:
        ours = ["-m", "handtraj_plugin", "index", video, "--device", "cpu", *options]
        command = [sys.executable, *([__file__, video, "--plain-into", folder] if contender == PLAIN else ours)]
        environment = os.environ | {"HANDTRAJ_CACHE": folder}
        start, before = time.perf_counter(), sum(os.times()[2:4])
        result = subprocess.run([*command, "--encoder", encoder], env=environment, capture_output=True, text=True)
        wall_sec, cpu_sec = time.perf_counter() - start, sum(os.times()[2:4]) - before
        if result.returncode:
            sys.exit(result.stderr)
        with np.load(next(Path(folder).rglob("*.npz"))) as entry:
            return wall_sec, cpu_sec, entry["features"] / np.linalg.norm(entry["features"], axis=1, keepdims=True)


def warm_folder(encoder: str) -> Path:
    """The model's files, so that neither their download nor their first reading from the disk is timed."""
    from handtraj_plugin.extractors.encoders.files import PROCESSOR, WEIGHTS, model_folder, weight_files

    for path in weight_files(folder := model_folder(encoder, WEIGHTS + PROCESSOR)):
        path.read_bytes()
    return folder


def compare(video: str, encoder: str, cases: list[str], repeats: int, options: list[str]) -> None:
    sources = {PLAIN: str(warm_folder(encoder)), OURS: encoder}
    print(f"{'case':8}{'':12}{'frames':>7}{'clock, s':>10}{'times':>7}{'CPU, s':>9}{'times':>7}{'cosine':>8}")
    for case in cases:
        with neighbour(case == "busy"):
            rounds = [{name: run(name, video, sources[name], options) for name in sources} for _ in range(repeats)]
        medians = {name: np.median([one[name][:2] for one in rounds], axis=0) for name in sources}
        (plain_wall, plain_cpu), plain = medians[PLAIN], rounds[0][PLAIN][2]
        for name, (wall, cpu) in medians.items():
            features = rounds[0][name][2]
            same_frames = plain[:: round(len(plain) / len(features))]
            if len(same_frames) != len(features):
                sys.exit("the plain loop took other frames than we did; is the rate constant?")
            times = f"{wall:10.1f}{plain_wall / wall:7.2f}{cpu:9.1f}{plain_cpu / cpu:7.2f}"
            print(f"{case:8}{name:12}{len(features):7}{times}{(features * same_frames).sum(1).mean():8.3f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", metavar="VIDEO")
    parser.add_argument("--repeats", type=int, default=1, help="medians are shown (default: %(default)s)")
    parser.add_argument("--cases", nargs="+", choices=["quiet", "busy"], default=["quiet", "busy"])
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--options", nargs=argparse.REMAINDER, default=[], help="the rest is for `handtraj index`")
    parser.add_argument("--plain-into", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.plain_into:
        plain_loop(args.video, args.encoder, args.plain_into)
    else:
        compare(args.video, args.encoder, args.cases, args.repeats, args.options)
