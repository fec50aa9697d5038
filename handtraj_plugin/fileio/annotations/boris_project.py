"""A project that BORIS opens, or imports observations from: an observation for each video, a state for each step."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import InputError
from ...structures.segments import Segmentation

SUFFIX = ".boris"
_FORMAT_VERSION = "7.0"
_PLAYERS = [str(number) for number in range(1, 9)]


class Media(NamedTuple):
    """A video's file."""

    path: Path
    frames_per_sec: float


def project_text(segmentations: Sequence[Segmentation], media: Mapping[str, Media]) -> str:
    steps = list(dict.fromkeys(step for found in segmentations for _, step, _ in found.rows()))
    if piped := [step for step in steps if "|" in step]:
        raise InputError(f"BORIS allows no '|' in a behaviour; reword the step '{piped[0]}'")
    now = datetime.now().isoformat(timespec="seconds")
    project = {
        "project_format_version": _FORMAT_VERSION,
        "project_name": "",
        "project_date": now,
        "project_description": "Model-labelled by handtraj segment.",
        "time_format": "hh:mm:ss",
        "behaviors_conf": {str(number): _behaviour(step) for number, step in enumerate(steps)},
        "observations": {found.video: _observation(found, media[found.video], now) for found in segmentations},
        "subjects_conf": {},
        "behavioral_categories": [],
        "behavioral_categories_config": {},
        "independent_variables": {},
        "coding_map": {},
        "behaviors_coding_map": [],
        "converters": {},
    }
    return json.dumps(project, indent=1)  # in ASCII, since BORIS reads it in the system's own encoding


def _behaviour(step: str) -> dict[str, Any]:
    unused = dict.fromkeys(("key", "description", "color", "category", "excluded", "coding map"), "")
    return {"type": "State event", "code": step, "modifiers": {}, **unused}


def _observation(found: Segmentation, media: Media, date: str) -> dict[str, Any]:
    """An event is a time, a subject, a behaviour, modifiers and a comment. A state's events start and stop by turns."""
    path = media.path.absolute().as_posix()
    events = []
    for step, start_sec, end_sec, confidence in found.segments:
        events += [[start_sec, "", step, "", f"confidence {confidence:.2f}"], [end_sec, "", step, "", ""]]
    return {
        "type": "MEDIA",
        "file": {player: [] for player in _PLAYERS} | {"1": [path]},
        "date": date,
        "description": "",
        "time offset": 0.0,
        "events": events,
        "independent_variables": {},
        "close_behaviors_between_videos": False,
        "media_info": {
            "length": {path: found.duration_sec},
            "fps": {path: media.frames_per_sec},
            "hasVideo": {path: True},
            "hasAudio": {path: False},
            "offset": {"1": 0.0},
        },
    }
