"""Compare the two methods of `handtraj extract hands`: how often they find a hand, and in what CPU time.

    python tools/benchmark_hands.py VIDEO... --out DIR [--labels FILE [--template NAME]]

DIR gets a data root for each method, and sheets of hands drawn at random, on which to count the false ones: of those
that only one method found, and of those that both did. Videos that DIR already holds are not extracted or timed again.
"""

import argparse
import math
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from handtraj_plugin.extractors.defaults import DEFAULT_PER_STEP, DEFAULT_STEP_SEC, HAND_METHODS
from handtraj_plugin.extractors.hands.model import hand_model
from handtraj_plugin.extractors.hands.networks import Crop
from handtraj_plugin.extractors.hands.sides import is_same_hand
from handtraj_plugin.extractors.naming import clip_videos
from handtraj_plugin.extractors.scan import MAX_SIDE
from handtraj_plugin.fileio.annotations import read_annotations
from handtraj_plugin.fileio.data_root import DataRoot
from handtraj_plugin.structures import HandTrack
from handtraj_plugin.structures.hand_track import HAND_BONES
from handtraj_plugin.video.reader import frames_at

Tracks = dict[str, HandTrack]  # by clip
Sighting = tuple[str, float, np.ndarray]  # clip, time and (21, 2) fractions of the frame
TILE_PIXELS, COLUMNS = 150, 10


def extract(videos: list[str], root: DataRoot, method: str) -> tuple[Tracks, float]:
    """The root's hands, and the CPU seconds of the whole command."""
    command = ["extract", "hands", *videos, "--method", method, "--data-root", str(root.path), "--no-cache"]
    before = os.times()
    subprocess.run([sys.executable, "-m", "handtraj_plugin", *command, "--workers", "1"], check=True, stdout=sys.stderr)
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return {path.stem: root.read_hands(path.stem) for path in sorted(root.folder("hands").glob("*.npz"))}, seconds


def steps_with_a_hand(track: HandTrack, spans: list[tuple[float, float]] | None) -> np.ndarray:
    """For each step, or each that each of ``spans`` touches: whether any of its frames has a hand."""
    starts = np.arange(0, len(track.times), DEFAULT_PER_STEP)
    seen = np.logical_or.reduceat(np.asarray(track.detected.any((1, 2))), starts)
    if spans is None:
        return seen
    parts = [seen[int(start / DEFAULT_STEP_SEC) : math.ceil(end / DEFAULT_STEP_SEC)] for start, end in spans]
    return np.concatenate([seen[:0], *parts])


def sightings(tracks: Tracks, others: Tracks, *, in_both: bool) -> list[Sighting]:
    """The hands that ``others`` found as well, or those that it did not."""
    found = []
    for clip, track in tracks.items():
        other, size = others[clip], np.array(track.frame_size)
        for row, side in np.argwhere(track.detected[..., 0]):
            points, rivals = track.landmarks[row, side, :, :2], other.landmarks[row, other.detected[row, :, 0], :, :2]
            if any(is_same_hand(points * size, rival * size) for rival in rivals) == in_both:
                found.append((clip, float(track.times[row]), points))
    return found


def write_sheet(path: Path, found: list[Sighting], root: DataRoot, count: int) -> None:
    tiles, videos = [], clip_videos(root, {clip for clip, _, _ in found})
    for index in sorted(np.random.default_rng(0).permutation(len(found))[:count]):
        clip, time_sec, points = found[index]
        frame = frames_at(videos[clip], [time_sec], MAX_SIDE)[0].copy()
        points = points * frame.shape[1::-1]
        cv2.polylines(frame, list(points[np.array(HAND_BONES)].round().astype(np.int32)), False, (0, 255, 0))
        x, y = (points.min(0) + points.max(0)) / 2
        crop = Crop(x, y, max(2 * np.ptp(points, axis=0).max(), min(frame.shape[:2]) / 2))
        tiles.append(255 * crop.cut(frame, TILE_PIXELS, cv2.BORDER_CONSTANT))
    if tiles:
        tiles += [0 * tiles[0]] * (-len(tiles) % COLUMNS)
        rows = [np.hstack(tiles[start : start + COLUMNS]) for start in range(0, len(tiles), COLUMNS)]
        cv2.imwrite(str(path), np.vstack(rows)[..., ::-1].astype(np.uint8))


def main(args: argparse.Namespace) -> None:
    spans = defaultdict(list)
    for query in read_annotations(args.labels) if args.labels else ():
        if query.span_sec and args.template in (None, query.template):
            spans[query.clip_uid].append(query.span_sec)
    hand_model()  # fetched before the clock starts
    roots, tracks = {method: DataRoot(args.out / method) for method in HAND_METHODS}, {}
    for method, root in roots.items():
        tracks[method], seconds = extract(args.videos, root, method)
        steps = {
            clip: steps_with_a_hand(one, spans[clip] if args.labels else None) for clip, one in tracks[method].items()
        }
        every = np.concatenate(list(steps.values()))
        hands = np.concatenate([track.detected[..., 0].sum(1) for track in tracks[method].values()])
        print(f"{method}: {seconds:.1f} s of CPU; a hand in {every.mean():.1%} of {every.size} steps")
        print(f"  frames with no, one and two hands: {np.bincount(hands, minlength=3).tolist()}")
        print("  " + ", ".join(f"{clip} {seen.mean():.0%}" for clip, seen in steps.items() if seen.size))
    for name, found in (
        ("only_thorough", sightings(tracks["thorough"], tracks["plain"], in_both=False)),
        ("only_plain", sightings(tracks["plain"], tracks["thorough"], in_both=False)),
        ("both", sightings(tracks["thorough"], tracks["plain"], in_both=True)),
    ):
        print(f"{name}: {len(found)} hands")
        write_sheet(args.out / f"{name}.png", found, roots["thorough"], args.sample)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", metavar="VIDEO", nargs="+")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True)
    parser.add_argument("--labels", metavar="FILE", type=Path, help="count only the steps inside these answers")
    parser.add_argument("--template", metavar="NAME", help="and only the answers of this template")
    parser.add_argument("--sample", type=int, default=100, help="hands on each sheet (default: %(default)s)")
    main(parser.parse_args())
