"""One question as a figure for a paper: frames with skeletons, the scores through time, the spans and the gates."""

import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from ..evaluation.printing import escaped
from ..evaluation.recall import marked
from ..fileio.atomic import atomic_write
from ..structures import HAND_BONES, HandTrack, span_iou
from ..structures.prediction import conditions
from .case import Case, Still

_WIDTH, _MARGIN, _GAP = 7.0, 0.62, 0.04  # inches: a page's two columns
_ANSWER, _TRUTH, _HANDS, _LEFT, _RIGHT = "#1f6fb4", "#e08a00", "#2a9d55", "#ffbe28", "#32e664"
_BASELINE = "#8a8a8a"
_STYLE = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",  # text stays text, to be edited
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "text.parse_math": False,
    "text.usetex": False,
}
_SPANS_SHOWN = 5


def write_figure(path: Path, case: Case) -> None:
    save_figure(path, lambda: _draw(case))


def save_figure(path: Path, draw: Callable[[], Figure]) -> None:
    """Draw in our style. The suffix of ``path`` is the format."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), atomic_write(path) as file:  # type: ignore[arg-type]
        if path.suffix == ".svg":  # its viewer chooses the font
            warnings.filterwarnings("ignore", "Glyph .* missing")
        draw().savefig(file, format=path.suffix[1:], dpi=240)


def _draw(case: Case) -> Figure:
    title = textwrap.wrap(escaped(case.query.text), 85, max_lines=3) or [""]
    lanes = _lanes(case)
    has_curve = case.prediction.timeline is not None and len(case.prediction.timeline) > 0
    heights = [_strip_height(stills, case.track) for stills in case.strips.values()]
    head, curve, bars = 0.32 + 0.17 * len(title), 0.9 * has_curve, 0.15 * max(len(lanes), 4)
    total = head + sum(heights) + 0.22 * len(heights) + 0.2 + curve + bars + 0.45
    figure = Figure((_WIDTH, total))

    def axes(left: float, top: float, width: float, height: float) -> Axes:
        return figure.add_axes((left / _WIDTH, 1 - (top + height) / total, width / _WIDTH, height / total))

    figure.text(_MARGIN / _WIDTH, 1 - 0.08 / total, "\n".join(title), size=10, weight="bold", va="top")
    figure.text(_MARGIN / _WIDTH, 1 - (head - 0.2) / total, _caption(case), color="0.35", va="top")
    top = head
    for (name, stills), height in zip(case.strips.items(), heights, strict=True):
        width = height * _aspect(stills, case.track)
        for index, still in enumerate(stills):
            _draw_still(panel := axes(_MARGIN + index * (width + _GAP), top, width, height), still, case.track)
            panel.set_ylabel(name if index == 0 else "")
        top += height + 0.22
    top, width = top + 0.2, _WIDTH - _MARGIN - (1.65 if case.prediction.gates else 0.15)
    ends = (0, case.query.duration_sec or case.grid.duration_sec)
    if has_curve:
        _draw_scores(panel := axes(_MARGIN, top, width, curve - 0.08), case)
        panel.set_xlim(ends)
    _draw_lanes(panel := axes(_MARGIN, top + curve, width, bars), lanes)
    panel.set_xlim(ends)
    if case.prediction.gates:
        _draw_gates(axes(_WIDTH - 0.95, top, 0.85, curve + bars), case.prediction.gates)
    return figure


def _caption(case: Case) -> str:
    spans, source = case.prediction.spans_sec, case.prediction.source
    parts = [textwrap.shorten(escaped(case.query.clip_uid), 50, break_long_words=True) or "clip"]
    answer = f"{spans[0][0]:.1f} to {spans[0][1]:.1f} s" if len(spans) else "none"
    parts.append(f"{marked(f'{source} answer' if source else 'answer', conditions([case.prediction]))}: {answer}")
    if len(spans) and len(case.answers_sec):
        parts.append(f"IoU {span_iou(spans[0], case.answers_sec).max():.2f}")
        if case.baseline is not None and len(other := case.baseline.spans_sec):
            parts.append(f"baseline's IoU {span_iou(other[0], case.answers_sec).max():.2f}")
    return "  |  ".join(parts + ["labelled as never happening"] * case.query.absent)


def _aspect(stills: Sequence[Still], track: HandTrack | None) -> float:
    if (image := stills[0].image) is not None:
        return image.shape[1] / image.shape[0]
    return track.frame_size[0] / track.frame_size[1] if track and track.frame_size else 1.0


def _strip_height(stills: Sequence[Still], track: HandTrack | None) -> float:
    width = (_WIDTH - _MARGIN - 0.1 + _GAP) / len(stills) - _GAP
    return min(width / _aspect(stills, track), 2.0)


def _draw_still(axes: Axes, still: Still, track: HandTrack | None) -> None:
    axes.set(xlim=(0, 1), ylim=(1, 0), xticks=[], yticks=[], facecolor="0.15")
    axes.spines[:].set_visible(False)
    has_hand = still.pose is not None and bool((still.pose[..., 3] > 0).any())
    axes.set_xlabel(f"{still.time_sec:.1f} s" + (", no hand" if track and not has_hand else ""), labelpad=2, size=7)
    if still.image is not None:
        axes.imshow(still.image, extent=(0, 1, 1, 0), aspect="auto", interpolation="none")
    if still.pose is None or not has_hand:
        return
    if still.image is not None and track and not track.on_picture:  # hands in metres don't line up with the picture
        axes = axes.inset_axes((0, 0.5, 0.5, 0.5), xlim=(0, 1), ylim=(1, 0), xticks=[], yticks=[], facecolor="0.15")
    for hand, colour in zip(still.pose.astype(float), (_LEFT, _RIGHT), strict=True):
        seen = hand[:, 3] > 0
        bones = [hand[[start, end], :2] for start, end in HAND_BONES if seen[start] and seen[end]]
        axes.add_collection(LineCollection(bones, colors=colour, linewidths=0.9), autolim=False)
        axes.plot(*hand[seen, :2].T, "o", color="white", markersize=1.3, markeredgewidth=0)


def _draw_scores(axes: Axes, case: Case) -> None:
    timeline = np.asarray(case.prediction.timeline, float)
    times = np.arange(len(timeline)) * case.grid.duration_sec / len(timeline) + case.grid.start_sec
    for start_sec, end_sec in case.answers_sec:
        axes.axvspan(start_sec, end_sec, color=_TRUTH, alpha=0.2, linewidth=0)
    if case.baseline is not None and (other := case.baseline.timeline) is not None and len(other):
        other_times = (np.arange(len(other)) + 0.5) * case.grid.duration_sec / len(other)
        axes.plot(other_times, other, color=_BASELINE, linewidth=0.7)
    axes.plot(times, timeline, color=_ANSWER, linewidth=0.9)
    axes.set_ylabel("Score")
    axes.tick_params(labelbottom=False, labelsize=7)


class _Lane(NamedTuple):
    name: str
    spans_sec: np.ndarray
    colour: str
    alpha: float = 1.0


def _lanes(case: Case) -> list[_Lane]:
    lanes = [_Lane("Truth", case.answers_sec, _TRUTH)] if case.query.is_labelled else []
    for rank, span in enumerate(case.prediction.spans_sec[:_SPANS_SHOWN], 1):
        lanes.append(_Lane(f"Span {rank}", span[None], _ANSWER, 1 if rank == 1 else 0.45))
    if case.baseline is not None:
        lanes.insert(int(case.query.is_labelled), _Lane("Baseline", case.baseline.spans_sec[:1], _BASELINE))
    if case.track is not None:
        changes = np.flatnonzero(np.diff(case.track.steps_seen(case.grid), prepend=False, append=False))
        lanes.append(_Lane("Hands", case.grid.to_seconds(changes.reshape(-1, 2) - 0.5), _HANDS))
    return lanes


def _draw_lanes(axes: Axes, lanes: Sequence[_Lane]) -> None:
    for row, lane in enumerate(lanes):
        bars = [(start_sec, end_sec - start_sec) for start_sec, end_sec in lane.spans_sec]
        axes.broken_barh(bars, (row - 0.35, 0.7), color=lane.colour, alpha=lane.alpha, linewidth=0.3)
    axes.set_yticks(range(len(lanes)), [lane.name for lane in lanes])
    axes.set(ylim=(max(len(lanes), 1) - 0.4, -0.6), xlabel="Seconds")
    axes.tick_params(labelsize=7)
    axes.tick_params("y", length=0)


def _draw_gates(axes: Axes, gates: Mapping[str, Sequence[float]]) -> None:
    rows = [(stream, block, gate) for stream, blocks in gates.items() for block, gate in enumerate(blocks, 1)]
    colours = ["0.6" if stream == "text" else _HANDS for stream, *_ in rows]
    axes.barh(range(len(rows)), [gate for *_, gate in rows], 0.6, color=colours)
    for row, (*_, gate) in enumerate(rows):
        axes.text(0.04 if gate > 0.5 else gate + 0.04, row, f"{gate:.2f}", va="center", size=7)
    axes.set_yticks(range(len(rows)), [f"{stream} {block}" for stream, block, _ in rows])
    spare = max(0, 4 - len(rows)) / 2 + 0.6
    axes.set(xlim=(0, 1), xticks=[0, 1], ylim=(len(rows) - 1 + spare, -spare), xlabel="Mean gate")
    axes.tick_params(labelsize=7)
    axes.tick_params("y", length=0)
