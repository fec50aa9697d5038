"""The time to a question's first list in a large folder, beside that of its text encoding, and the memory.

Frames' features and hands are generated, and go through the real cache; the text encoder and the model are
real. It needs Linux, and twice the features' size in the temporary folder.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from handtraj_plugin import NLQInferencer
from handtraj_plugin.extractors.questions import as_description
from handtraj_plugin.extractors.scan import Scan
from handtraj_plugin.structures import HandTrack

QUESTIONS = ("When did I take the bread?", "Where are my keys?", "When did I pour water into the cup?")


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def generated_scan(duration_sec: float, width: int) -> Callable[..., Scan]:
    """Stands in for decoding a video."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((4096, width), np.float32)

    def scan(path: Path, step_sec: float, *, encoder: object, detector: object, stride: int = 1, **_: Any) -> Scan:
        steps = round(duration_sec / step_sec)
        features = rows[rng.integers(len(rows), size=steps)[::stride]] if encoder else None
        hands = HandTrack(rng.random((steps, 2, 21, 4), np.float32), np.arange(steps) * step_sec) if detector else None
        return Scan(features, hands, duration_sec, (640, 360))

    return scan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=100)
    parser.add_argument("--files", type=int, default=600)
    parser.add_argument("--checkpoint", help="a match model trained on the default encoder's features")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; set OMP_NUM_THREADS=1")
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter

    def seconds(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
        start = clock()
        work(*arguments, **options)
        return clock() - start

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HANDTRAJ_CACHE"], folder = f"{scratch}/cache", Path(scratch, "videos")
        folder.mkdir()
        for index in range(args.files):
            (folder / f"{index}.mp4").write_text(str(index))
        library = NLQInferencer(checkpoint=args.checkpoint).library(folder)
        encoder = library.encoder
        width = encoder.embed_texts(QUESTIONS).shape[1]
        before_mb = resident_mb()
        scan = generated_scan(args.hours * 3600 / args.files, width)
        with mock.patch("handtraj_plugin.extractors.cache.scan_video", scan):
            library.index()
        assert len(library.indexed) == args.files and library.ask(QUESTIONS[0], refine=False).moments

        text_sec, question_sec = [], []
        for number, question in enumerate(QUESTIONS * args.rounds):
            question = question.replace("?", f" on day {number}?")  # a question that comes again is not encoded again
            text_sec.append(seconds(encoder.embed_texts, [as_description(question)]))
            question_sec.append(seconds(library.ask, question, refine=False))
        features_mb = sum(library.clip(name, hands=False).features.nbytes for name in library.indexed) / 1e6
        result = dict(
            text_ms=1e3 * statistics.median(text_sec),
            question_ms=1e3 * statistics.median(question_sec),
            time_ratio=statistics.median(np.divide(question_sec, text_sec)),
            features_mb=features_mb,
            memory_ratio=(resident_mb() - before_mb) / features_mb,
        )
    print(json.dumps({name: round(float(value), 2) for name, value in result.items()}))


if __name__ == "__main__":
    main()
