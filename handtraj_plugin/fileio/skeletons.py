"""Other trackers' joints, in MediaPipe's order."""

import re
from collections.abc import Sequence

import numpy as np

from ..errors import InputError
from ..structures import NUM_JOINTS

_FINGERS = ("thumb", "index", "middle", "ring", "pinky")
# A finger's four joints, as MediaPipe names them, by number, and by the bone that each begins. None has no place.
_FINGER_JOINTS = {"mcp": 0, "pip": 1, "dip": 2, "proximal": 0, "intermediate": 1, "distal": 2, "metacarpal": None}
_THUMB_JOINTS = {"cmc": 0, "mcp": 1, "ip": 2, "metacarpal": 0, "proximal": 1, "intermediate": 1, "distal": 2}
_ANY_JOINTS = {"1": 0, "2": 1, "3": 2, "4": 3, "tip": 3}


def _named(fingers: Sequence[str], *joints: str) -> list[str]:
    return [f"{finger}_{joint}" for finger in fingers for joint in joints]


_MEDIAPIPE = ["wrist", *_named(_FINGERS, "1", "2", "3", "tip")]
_OPENXR = [
    *("palm", "wrist", *_named(["thumb"], "metacarpal", "proximal", "distal", "tip")),
    *_named(_FINGERS[1:], "metacarpal", "proximal", "intermediate", "distal", "tip"),
]
SKELETONS = {
    "mediapipe": _MEDIAPIPE,
    "openpose": _MEDIAPIPE,
    "hamer": _MEDIAPIPE,
    "openxr": _OPENXR,
    "hololens": _OPENXR,
    "aria": [*_named(_FINGERS, "tip"), "wrist", "thumb_2", "thumb_3", *_named(_FINGERS[1:], "1", "2", "3"), "palm"],
    "mano": ["wrist", *_named(["index", "middle", "pinky", "ring", "thumb"], "1", "2", "3")],
}


def to_mediapipe(landmarks: np.ndarray, joints: str | Sequence[str | int]) -> np.ndarray:
    """``(N, 2, J, 4)`` as ``(N, 2, 21, 4)``. Joints that MediaPipe lacks are dropped; those it misses are undetected.

    ``joints`` is one of ``SKELETONS``, or for each joint its name or its number in MediaPipe, -1 for none.
    """
    if isinstance(joints, str):
        if joints.lower() not in SKELETONS:
            raise InputError(f"joints must be a list of names or one of {', '.join(SKELETONS)}, not '{joints}'")
        joints = SKELETONS[joints.lower()]
    if len(joints) != landmarks.shape[2]:
        raise InputError(f"has {landmarks.shape[2]} joints a hand, but {len(joints)} are declared")
    columns: dict[int, int] = {}
    for column, joint in enumerate(joints):
        if (place := _place(str(joint))) is not None and columns.setdefault(place, column) != column:
            raise InputError(f"the joints '{joints[columns[place]]}' and '{joint}' are the same one")
    if not columns:
        raise InputError("none of its joints is a wrist or a finger's; name them like 'wrist' and 'index_tip'")
    ordered = np.zeros((*landmarks.shape[:2], NUM_JOINTS, 4), np.float32)
    ordered[:, :, list(columns)] = landmarks[:, :, list(columns.values())]
    return ordered


def _place(joint: str) -> int | None:
    if re.fullmatch(r"-?[0-9]+", joint):
        if not -1 <= int(joint) < NUM_JOINTS:
            raise InputError(f"a joint's number must be MediaPipe's, 0 to 20, or -1, not {joint}")
        return None if joint == "-1" else int(joint)
    name = re.sub(r"[^a-z0-9]|finger|phalanx|joint|left|right|hand", "", joint.lower()).replace("little", "pinky")
    for number, finger in enumerate(_FINGERS):
        if finger in name:
            known = _ANY_JOINTS | (_FINGER_JOINTS if number else _THUMB_JOINTS)
            if (part := name.replace(finger, "")) not in known:
                raise InputError(f"the joint '{joint}' is unknown: the {finger} has {', '.join(known)}")
            return None if (place := known[part]) is None else 1 + 4 * number + place
    return 0 if name == "wrist" else None
