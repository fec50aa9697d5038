"""Frames with the hands' skeletons drawn on them, as in the paper's Figure 1."""

import base64
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..structures import HAND_BONES, HandTrack
from ..video.reader import frames_at

_COLOURS = ((255, 190, 40), (50, 230, 100))  # RGB: left amber, right green
_MAX_SIDE = 320
_REACH_SEC = 0.5  # how far a picture may move in time to land on a frame that the detector examined


def _opencv() -> Any:
    try:
        import cv2
    except ImportError as error:
        raise InputError(f"OpenCV cannot be loaded ({error}); on Debian, install libgl1 and libglib2.0-0") from None
    return cv2


def draw_hands(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """A copy of an RGB image with the detected ones of ``landmarks (2, 21, 4)`` drawn on it."""
    cv2, image = _opencv(), image.copy()
    height, width = image.shape[:2]
    stroke = max(1, round(max(height, width) / 200))
    for hand, colour in zip(landmarks, _COLOURS, strict=True):
        points = {
            joint: tuple((hand[joint, :2].clip(-1, 2) * (width, height)).round().astype(int).tolist())
            for joint in np.flatnonzero(hand[:, 3] > 0).tolist()
        }
        for start, end in HAND_BONES:
            if start in points and end in points:
                cv2.line(image, points[start], points[end], colour, stroke, cv2.LINE_AA)
        for point in points.values():
            cv2.circle(image, point, stroke, (255, 255, 255), cv2.FILLED, cv2.LINE_AA)
    return image


def _draw_inset(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Hands measured in metres do not line up with the picture, so they get a dark square in its corner."""
    image, side = image.copy(), max(1, min(image.shape[:2]) // 2)
    image[:side, :side] = draw_hands(image[:side, :side] // 4, landmarks)
    return image


def snapshots(video: Path, times_sec: Iterable[float], track: HandTrack | None) -> list[tuple[float, str]]:
    """For each time, the time actually shown and its picture as a JPEG data URI."""
    pictures = jpeg_frames(video, times_sec, track)
    return [(time_sec, "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()) for time_sec, jpeg in pictures]


def poses_at(times_sec: Iterable[float], track: HandTrack | None) -> tuple[list[float], list[np.ndarray | None]]:
    """The times to show, which move to frames that the detector examined, and the landmarks there."""
    shown, poses = [], []
    for time_sec in map(float, times_sec):
        pose = None
        if track is not None and len(track.times):
            row = np.abs(track.times - time_sec).argmin()
            if abs(track.times[row] - time_sec) <= _REACH_SEC:
                time_sec, pose = float(track.times[row]), track.landmarks[row]
        shown.append(time_sec)
        poses.append(pose)
    return shown, poses


def jpeg_frames(video: Path, times_sec: Iterable[float], track: HandTrack | None) -> list[tuple[float, bytes]]:
    """For each time, the time actually shown and its picture, with any hands drawn."""
    shown, poses = poses_at(times_sec, track)
    frames = frames_at(video, shown, _MAX_SIDE)
    draw = draw_hands if track is None or track.on_picture else _draw_inset
    images = (frame if pose is None else draw(frame, pose) for frame, pose in zip(frames, poses, strict=True))
    return list(zip(shown, map(_jpeg, images), strict=True))


def _jpeg(image: np.ndarray) -> bytes:
    cv2 = _opencv()
    _, jpeg = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])
    return jpeg.tobytes()
