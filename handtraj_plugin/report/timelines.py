"""What the report's script draws for a clip and for a prediction, in few bytes: a page holds thousands."""

import base64
from typing import Any

import numpy as np

from ..fileio.predictions import pool_timeline
from ..structures import HandTrack, Prediction
from ..structures.resampling import resample

_HAND_BINS = 400
_SAMPLES_PER_BIN = 8
_REACH_SEC = 0.15  # the frames of a slow video are examined at uneven times, which is no gap


def _packed(fractions: np.ndarray) -> str:
    return base64.b64encode((fractions.clip(0, 1) * 255).round().astype(np.uint8).tobytes()).decode()


def hands_lane(track: HandTrack, duration_sec: float) -> dict[str, Any]:
    """The share of the time with a hand in view: over the clip, and in each of its even stretches."""
    count = _HAND_BINS * _SAMPLES_PER_BIN
    seen = np.asarray(track.detected.any((1, 2)))
    _, mask = resample(track.times, seen, seen, (np.arange(count) + 0.5) / count * duration_sec, reach_sec=_REACH_SEC)
    return {"share": round(float(mask.mean()), 3), "values": _packed(mask.reshape(_HAND_BINS, -1).mean(1))}


def prediction_lanes(prediction: Prediction) -> dict[str, Any]:
    """The top five spans with their scores, the gates, and the scores through time, scaled to their peak."""
    lanes: dict[str, Any] = {
        "spans": np.round(np.asarray(prediction.spans_sec[:5], float), 2).tolist(),
        "gates": {stream: [round(float(gate), 3) for gate in gates] for stream, gates in prediction.gates.items()},
    }
    if prediction.scores is not None:
        lanes["scores"] = np.round(np.asarray(prediction.scores[:5], float), 4).tolist()
    if prediction.timeline is not None and len(prediction.timeline):
        timeline = pool_timeline(np.asarray(prediction.timeline, float))
        peak = float(timeline.max())
        best = max(lanes.get("scores") or [round(peak, 4)])  # a timeline may be on a scale of its own
        lanes["timeline"] = {"peak": best, "values": _packed(timeline / (peak if peak > 0 else 1))}
    return lanes
