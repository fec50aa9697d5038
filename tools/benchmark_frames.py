"""Time `handtraj extract video` against a plain batched float32 transformers loop over the same frames.

    python tools/benchmark_frames.py VIDEO... [--repeats 3] [--encoder NAME] [--methods exact fast fastest]

Each contender is a fresh process on the CPU, timed from start to exit, and they take turns. Loading the libraries and
the model is part of that, so give a few minutes of video, at a constant frame rate.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from handtraj_plugin.extractors.defaults import DEFAULT_ENCODER, DEFAULT_STEP_SEC, METHODS


def plain_loop(videos: list[str], name: str, folder: Path) -> None:
    """The usual script: decode, keep a frame a step, and encode 16 at a time."""
    import av
    import torch
    from transformers import AutoImageProcessor, AutoModel

    model, processor = AutoModel.from_pretrained(name).eval(), AutoImageProcessor.from_pretrained(name)

    def encode(frames: list[np.ndarray]) -> list[np.ndarray]:
        with torch.inference_mode():
            return list(model.get_image_features(**processor(frames, return_tensors="pt")).pooler_output.numpy())

    folder.mkdir()
    for video in videos:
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
        np.savez(folder / f"{Path(video).stem}.npz", features=np.stack(features + encode(batch)))


def timed(*arguments: str) -> tuple[float, float]:
    """Seconds on the clock, and of all cores together."""
    start, before = time.perf_counter(), sum(os.times()[2:4])
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return time.perf_counter() - start, sum(os.times()[2:4]) - before


def unit_features(root: Path) -> np.ndarray:
    features = np.concatenate([np.load(path)["features"] for path in sorted(root.glob("video/*.npz"))])
    return features / np.linalg.norm(features, axis=1, keepdims=True)


def compare(videos: list[str], encoder: str, methods: list[str], repeats: int) -> None:
    extract = ["-m", "handtraj_plugin", "extract", "video", *videos, "--no-cache", "--device", "cpu"]
    commands = {"plain loop": [__file__, *videos, "--plain-into"]}
    commands |= {method: [*extract, "--method", method, "--data-root"] for method in methods}
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    features = {}
    for _ in range(repeats):
        for name, command in commands.items():
            with tempfile.TemporaryDirectory() as root:
                runs[name].append(timed(*command, root, "--encoder", encoder))
                features[name] = unit_features(Path(root))
    plain = features["plain loop"]
    if any(len(one) != len(plain) for one in features.values()):
        sys.exit("the plain loop took other frames than we did; is the rate constant?")
    medians = {name: [statistics.median(column) for column in zip(*rows, strict=True)] for name, rows in runs.items()}
    plain_wall, plain_cpu = medians["plain loop"]
    print(
        f"{len(videos)} videos, {len(plain) * DEFAULT_STEP_SEC:.0f} s, {len(plain)} frames; medians of {repeats} runs"
    )
    for name, (wall, cpu) in medians.items():
        cosine = (features[name] * plain).sum(1).mean()
        times = f"{wall:7.1f} s{plain_wall / wall:6.2f} x   CPU{cpu:7.1f} s{plain_cpu / cpu:6.2f} x"
        print(f"{name:12}{times}   cosine {cosine:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", metavar="VIDEO", nargs="+")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER, help="fetch it first, or the download is timed")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["fast", "fastest"])
    parser.add_argument("--plain-into", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.plain_into:
        plain_loop(args.videos, args.encoder, args.plain_into / "video")
    else:
        compare(args.videos, args.encoder, args.methods, args.repeats)
