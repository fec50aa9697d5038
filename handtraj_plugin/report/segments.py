"""A study as a figure: a coloured bar of steps for each video, above its labels where it has any."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..evaluation.printing import escaped
from ..structures.query import text_key
from ..structures.segments import Row, Segmentation
from .figure import save_figure

_WIDTH, _LINE = 7.0, 0.2  # inches
_PAIRS = matplotlib.colormaps["tab20"](range(20))
_COLOURS = [*_PAIRS[::2], *_PAIRS[1::2]]  # strong ones first
_HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\")  # tell steps apart once the colours are used up
_OTHER_STEP: dict = dict(facecolor="0.35")


def write_segments_figure(
    path: Path, segmentations: Sequence[Segmentation], steps: Sequence[str], labels: Mapping[str, Sequence[Row]]
) -> None:
    """``labels`` are by video. A step's colour comes from its place in ``steps``."""
    save_figure(path, lambda: _draw(segmentations, steps, labels))


def _draw(segmentations: Sequence[Segmentation], steps: Sequence[str], labels: Mapping[str, Sequence[Row]]) -> Figure:
    styles = {text_key(step): _style(number) for number, step in enumerate(steps)}
    legend = [Patch(label=_shortened(step, 55), **styles[text_key(step)]) for step in steps]
    lanes, top = [], 0.0  # each with its height on the axis, its title, its rows and its video's length
    for found in segmentations:
        lanes.append((top, _shortened(found.video, 28), found.rows(), found.duration_sec))
        if found.video in labels:
            lanes.append((top := top + 1, "labels", list(labels[found.video]), found.duration_sec))
        top += 1.5
    if any(span_sec and text_key(step) not in styles for *_, rows, _ in lanes for _, step, span_sec in rows):
        legend.append(Patch(label="a step that was not asked for", **_OTHER_STEP))

    figure = Figure((_WIDTH, 0.7 + _LINE * top + 0.085 * (len(legend) + 1)), layout="constrained")
    axes = figure.add_subplot()
    for height, _, rows, duration_sec in lanes:
        axes.broken_barh([(0, duration_sec)], (height - 0.45, 0.9), facecolor="0.94")
        bars: dict[str, list[tuple[float, float]]] = {}
        for _, step, span_sec in rows:
            if span_sec:
                bars.setdefault(text_key(step), []).append((span_sec[0], span_sec[1] - span_sec[0]))
        for key, own in bars.items():
            axes.broken_barh(own, (height - 0.45, 0.9), **styles.get(key, _OTHER_STEP))
    axes.set_yticks([lane[0] for lane in lanes], [lane[1] for lane in lanes])
    axes.set(xlim=(0, max(lane[3] for lane in lanes)), ylim=(top - 0.8, -0.7), xlabel="Seconds")
    axes.spines["left"].set_visible(False)
    axes.tick_params("y", length=0)
    figure.legend(legend, [str(one.get_label()) for one in legend], loc="outside lower center", ncols=2, frameon=False)
    return figure


def _style(number: int) -> dict:
    turn, colour = divmod(number, len(_COLOURS))
    return dict(facecolor=_COLOURS[colour], hatch=_HATCHES[turn % len(_HATCHES)], edgecolor="white", linewidth=0.3)


def _shortened(text: str, width: int) -> str:
    """From the middle, since names and steps often differ only at their ends."""
    half = width // 2
    return escaped(text if len(text) <= width else f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[1 - half :]}")
