"""What the live page plays and draws for one video of a library."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ..report.skeleton import jpeg_frames
from ..report.timelines import hands_lane
from ..structures import HAND_BONES, HandTrack
from ..video.cut import cut_video
from ..video.reader import open_video
from .folder import Folder

PIECE_SEC = 6  # short, since the viewer waits while the first is converted
_MAX_SIDE = 960
_BROWSER_SUFFIXES = (".mp4", ".m4v", ".mov", ".webm")


class Player:
    """Videos are named as in the library. Hands are shown where they have been tracked, and never tracked here."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._library = folder, folder.library
        self._stored_hands = functools.lru_cache(maxsize=5)(lambda name, *_: self._library.stored_hands(name))

    def _track(self, name: str) -> HandTrack | None:
        return self._stored_hands(name, self._library.revision, self._folder.passes)

    def describe(self, name: str) -> dict[str, Any]:
        """``direct`` says that a browser which knows the codec would show the same pictures at the same times."""
        clip, path, track = self._library.clip(name, hands=False), self._library.videos[name], self._track(name)
        with open_video(path, max_side=1) as video:
            next(video.seek([0]))
            is_direct = video.is_plain and path.suffix.lower() in _BROWSER_SUFFIXES
        lane = hands_lane(track, clip.duration_sec) if track and clip.duration_sec else None
        return {"duration": clip.duration_sec, "direct": is_direct, "piece": PIECE_SEC, "hands": lane}

    def frame(self, name: str, time_sec: float) -> bytes:
        return jpeg_frames(self._library.videos[name], [time_sec], self._track(name))[0][1]

    def hands(self, name: str, start_sec: float) -> dict[str, Any]:
        """For a piece's frames, each hand's joints as ``[x, y]``, or None where one is not seen."""
        track = self._track(name) or HandTrack.empty()
        rows = slice(*np.searchsorted(track.times, [start_sec - 1, start_sec + PIECE_SEC + 1]))
        poses = [
            [[[x, y] if seen > 0 else None for x, y, _, seen in hand] for hand in pose]
            for pose in track.landmarks[rows].astype(float).round(3).tolist()
        ]
        return {"times": track.times[rows].tolist(), "poses": poses, "bones": HAND_BONES}

    def piece(self, name: str, start_sec: float) -> bytes:
        """For browsers that cannot play the file itself."""
        return self.cut(name, start_sec, start_sec + PIECE_SEC, max_side=_MAX_SIDE)

    def cut(self, name: str, start_sec: float, end_sec: float, **size: int) -> bytes:
        """An H.264 MP4, as ``ask --cut`` writes. No copy stays on the disk."""
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch, "cut.mp4")
            return cut_video(self._library.videos[name], start_sec, end_sec, out, **size).read_bytes()
