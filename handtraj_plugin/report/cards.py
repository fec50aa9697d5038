"""The data of the report's cards: one for each question, and what the questions of a clip share."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..structures import HandTrack, Prediction, Query, all_answers
from ..video.reader import open_video
from .skeleton import snapshots
from .timelines import hands_lane, prediction_lanes

logger = logging.getLogger("handtraj_plugin")

HandsByClip = Callable[[str], HandTrack | None]
MAX_ILLUSTRATED = 100  # questions with frames, at about 60 kB each
_FRAME_POSITIONS = np.array([1, 3, 5, 7]) / 8  # within the top span


def build_cards(
    queries: Sequence[Query],
    aligned: Sequence[Prediction | None],
    hands: HandsByClip | None,
    videos: Mapping[str, Path],
) -> tuple[list[dict[str, Any]], list[dict[str, Any]], list[str]]:
    """The clips, the questions in order, and notes on what is left out. One clip's hands are in memory at a time."""
    cards: list[dict[str, Any]] = []
    by_clip = defaultdict(list)
    for query, prediction, answers in zip(queries, aligned, all_answers(queries), strict=True):
        cards.append({"uid": query.uid, "text": query.text, **(prediction_lanes(prediction) if prediction else {})})
        if query.span_sec:
            cards[-1]["answer"], *others = answers.round(2).tolist()
            if others:
                cards[-1]["other_answers"] = others
        by_clip[query.clip_uid].append(cards[-1])
    durations = {query.clip_uid: query.duration_sec for query in queries}
    clips: list[dict[str, Any]] = []
    room, unread, crowded = MAX_ILLUSTRATED, 0, False
    for clip_uid, members in by_clip.items():
        track, duration_sec = hands(clip_uid) if hands else None, durations[clip_uid]
        if clip_uid in videos:
            answered = [card for card in members if card.get("spans")]
            crowded |= len(answered) > room
            try:
                duration_sec = duration_sec or _video_duration(videos[clip_uid])
                room -= _illustrate(answered[:room], videos[clip_uid], track)
            except InputError as error:
                logger.warning(f"No frames for the clip '{clip_uid}': {error}")
                unread += 1
        if not duration_sec and track is not None and len(track.times):
            duration_sec = float(track.times[-1])
        lane = hands_lane(track, duration_sec) if track is not None and duration_sec else None
        for card in members:
            card["clip"] = len(clips)
        clips.append({"uid": clip_uid, "duration": float(duration_sec) if duration_sec else None, "hands": lane})
    notes = []
    if room < MAX_ILLUSTRATED:
        notes.append("Frames are from the top span, with the left hand in amber and the right in green.")
    if crowded:
        notes.append(f"To keep the page small, only the first {MAX_ILLUSTRATED} questions with video have frames.")
    if unread:
        notes.append(f"Videos that could not be read: {unread:,}.")
    return clips, cards, notes


def _video_duration(path: Path) -> float:
    with open_video(path, max_side=1) as video:
        return video.declared_sec


def _illustrate(cards: list[dict[str, Any]], video: Path, track: HandTrack | None) -> int:
    if cards:
        times_sec = np.concatenate([np.interp(_FRAME_POSITIONS, (0, 1), card["spans"][0]) for card in cards])
        frames = iter(snapshots(video, times_sec, track))
        for card in cards:
            card["frames"] = [next(frames) for _ in _FRAME_POSITIONS]
    return len(cards)
