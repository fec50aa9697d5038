"""Time `handtraj extract hands` against plain OpenCV and MediaPipe loops over the same frames.

    python tools/benchmark_hands.py VIDEO... [--repeats 3]

Each contender is a fresh process, timed from start to exit, and they take turns. Videos need a constant frame rate.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from handtraj_plugin.extractors.defaults import DEFAULT_CONFIDENCE, DEFAULT_PER_STEP, DEFAULT_STEP_SEC
from handtraj_plugin.extractors.hand_model import hand_model
from handtraj_plugin.extractors.hands import PALM_CONFIDENCE
from handtraj_plugin.fileio.hands import read_hands


def plain_loop(video: str, *, grab: bool) -> int:
    """The usual script, with our model and thresholds. With ``grab``, it does not convert the frames that it skips."""
    import cv2
    import mediapipe as mp

    vision = mp.tasks.vision
    model = mp.tasks.BaseOptions(str(hand_model()))
    options = vision.HandLandmarkerOptions(model, vision.RunningMode.VIDEO, 2, PALM_CONFIDENCE, DEFAULT_CONFIDENCE)
    capture = cv2.VideoCapture(video)
    fps, index, examined = capture.get(cv2.CAP_PROP_FPS), 0, 0
    with vision.HandLandmarker.create_from_options(options) as landmarker:
        while True:
            is_due = (index + 1) / fps > examined * DEFAULT_STEP_SEC / DEFAULT_PER_STEP + 0.002
            is_read, frame = (capture.grab(), None) if grab and not is_due else capture.read()
            if not is_read:
                return examined
            if is_due and frame is not None:
                image = mp.Image(mp.ImageFormat.SRGB, cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
                landmarker.detect_for_video(image, round(1000 * index / fps))
                examined += 1
            index += 1


def timed(*arguments: str) -> tuple[float, str]:
    start = time.perf_counter()
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return time.perf_counter() - start, result.stdout


def compare(videos: list[str], repeats: int) -> None:
    hand_model()  # fetched before the clock starts
    seconds: dict[str, list[float]] = {"extract hands": [], "plain loop, read()": [], "plain loop, grab()": []}
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as root:
            ours, _ = timed("-m", "handtraj_plugin", "extract", "hands", *videos, "--no-cache", "--data-root", root)
            frames = sum(len(read_hands(path).times) for path in Path(root, "hands").iterdir())
        seconds["extract hands"].append(ours)
        for way in ("read", "grab"):
            elapsed, examined = timed(__file__, *videos, "--plain", way)
            if int(examined) != frames:
                sys.exit(f"the plain loop examined {int(examined)} frames and we {frames}; is the rate constant?")
            seconds[f"plain loop, {way}()"].append(elapsed)
    length_sec, ours = frames * DEFAULT_STEP_SEC / DEFAULT_PER_STEP, statistics.median(seconds["extract hands"])
    print(f"{len(videos)} videos, {length_sec:.0f} s, {frames} frames examined; medians of {repeats} runs")
    for name, runs in seconds.items():
        median = statistics.median(runs)
        print(f"{name:20}{median:7.1f} s{length_sec / median:6.1f} x real time{median / ours:6.2f} x our time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", metavar="VIDEO", nargs="+")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--plain", choices=("read", "grab"), help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.plain:
        print(sum(plain_loop(video, grab=args.plain == "grab") for video in args.videos))
    else:
        compare(args.videos, args.repeats)
