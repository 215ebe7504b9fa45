"""The histograms of pathological points, Figures 3 to 6 of [G]."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from varsolve.files import replacing
from varsolve.text import printable

_EDGES = np.arange(0, 101, 5)


def save_histograms(runs: Mapping[str, Mapping[str, Sequence[int]]], path: Path) -> None:
    """Write a PNG with a column for each run and a row for each split, from counts as in `Evaluation.pathological`."""
    rows = max(map(len, runs.values()))
    figure = Figure((4.6 * len(runs), 3.0 * rows), dpi=130, layout="constrained")
    for column, (name, splits) in zip(figure.subplots(rows, len(runs), squeeze=False).T, runs.items(), strict=True):
        for ax, (split, counts) in zip(column, splits.items(), strict=False):
            _draw(ax, np.array(counts), f"{printable(name)}: {split}")
    with replacing(path) as file:
        figure.savefig(file, format="png")


def _draw(ax: Axes, counts: np.ndarray, title: str) -> None:
    """As in the paper, an inset leaves out the inputs with no draw right, which dwarf the others."""
    right = np.linspace(0, 100, len(counts))
    bins = np.maximum(np.searchsorted(_EDGES, right) - 1, 0)  # closed on the right: "more than half" begins at an edge
    heights, some_right = (np.bincount(bins[first:], counts[first:], len(_EDGES) - 1) for first in (0, 1))
    inset = ax.inset_axes((0.36, 0.5, 0.6, 0.38))
    for axes, bars, size in (ax, heights, 9), (inset, some_right, 7):
        colours = np.where(_EDGES[:-1] < 50, "#0072b2", "#d55e00").tolist()
        axes.bar(_EDGES[:-1], bars, np.diff(_EDGES), align="edge", color=colours, edgecolor="white", linewidth=0.4)
        axes.set(xlim=(0, 100), ylim=(0, 1.05 * max(bars.max(), 1)))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.tick_params(labelsize=size)
        axes.spines[["top", "right"]].set_visible(False)
    ax.set_ylim(top=max(ax.get_ylim()[1], 2.5 * heights[5:].max()))  # the bars stay below the inset
    inset.set_title("with at least one draw right", size=8, pad=3)
    summary = f"{counts.sum():,} misclassified, {counts[right > 50].sum():,} of them with most draws right (orange)"
    ax.set_title(f"{title}\n{summary}", size=9.5, parse_math=False)
    ax.set_xlabel("draws classified correctly (%)", size=9)
    ax.set_ylabel("misclassified inputs", size=9)
