"""The look that the figures share: a page's width, serif type, and colours that all readers can tell apart."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch

from varsolve.geometry import lattice_points
from varsolve.plot.marks import COLOURS, INK, TINTS
from varsolve.problem import Problem

Classifier = Callable[[np.ndarray], np.ndarray]

WIDTH = 6.5  # inches
REGIONS = np.array([TINTS[0, 0], 1 - 0.55 * (1 - COLOURS[1])])  # A is the darker one, also in greyscale
UNDECIDED = "#fffbe6"  # u = ½
MARKERS = ("o", "D")
GREY = "0.4"
# Curves keep clear of the classes' blue and vermilion. These are Okabe and Ito's too, and each has its own marker.
CURVES: tuple[dict[str, Any], ...] = (
    {"color": INK, "marker": "o"},
    {"color": "#009e73", "marker": "s"},
    {"color": "#cc79a7", "marker": "^"},
    {"color": "#e69f00", "marker": "v"},
)
LIMIT: dict[str, Any] = {"linestyle": (0, (4, 2)), "linewidth": 0.8}

_FILES = {"pdf.fonttype": 42, "savefig.bbox": "tight", "savefig.pad_inches": 0.04}  # journals refuse Type 3 fonts
_PAPER = {
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "font.size": 9,
    "axes.titlesize": 9,
    "figure.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.2,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.columnspacing": 1.4,
    "legend.handletextpad": 0.5,
    "figure.dpi": 220,
}


def context(paper: bool) -> AbstractContextManager[None]:
    """Return the settings under which a figure is drawn and saved. They replace the user's own."""
    return matplotlib.style.context(["default", _FILES, _PAPER if paper else {}])


def page(height: float) -> Figure:
    """Return an empty figure as wide as the text."""
    return Figure((WIDTH, height), layout="constrained")


def number(value: float) -> str:
    """Return a value to three decimals, without trailing zeros."""
    return f"{round(value, 3) + 0.0:g}"


def draw_set(ax: Axes, u: Classifier, window: Sequence[float]) -> None:
    """Colour the window (left, right, bottom, top) by a classifier with the values 0, ½ and 1."""
    x, y = np.linspace(window[0], window[1], 480), np.linspace(window[2], window[3], 480)
    values = u(lattice_points([x, y])).reshape(len(x), -1).T
    ax.set_facecolor(REGIONS[0])
    for value, colour in (0.5, UNDECIDED), (1, REGIONS[1]):
        ax.contourf(x, y, 1.0 * (values == value), [0.5, 2], colors=[colour], antialiased=True)
    ax.set(xlim=window[:2], ylim=window[2:], aspect="equal", xticks=[], yticks=[])
    ax.spines[:].set_visible(True)


def draw_balls(ax: Axes, problem: Problem) -> None:
    """Draw the atoms of a problem in the plane, and their balls."""
    assert problem.atoms is not None and problem.ball is not None
    for point, label in zip(problem.atoms.points, problem.atoms.mass.argmax(axis=0), strict=True):
        ax.add_patch(Circle(point, problem.ball.eps, fill=False, color=INK, **LIMIT))
        ax.plot(*point, **atom(label))


def atom(label: int) -> dict[str, Any]:
    """Return the style of a data point."""
    return {"marker": MARKERS[label], "color": COLOURS[label], "ms": 5.5 - label, "mec": "white", "mew": 0.6, "ls": ""}


def key(figure: Figure, *extra: Any) -> None:
    """Put the legend of a set and its data under the figure."""
    handles = [
        *(Line2D([], [], label=f"point of class {label}", **atom(label)) for label in (0, 1)),
        *(Patch(color=REGIONS[label], label=f"labelled {label}") for label in (0, 1)),
        *extra,
    ]
    legend(figure, handles)


def legend(figure: Figure, handles: Sequence[Any]) -> None:
    """Put a legend of one row under the figure."""
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), borderpad=0.9)


def ball_key() -> Line2D:
    """Return the legend's entry for a ball."""
    return Line2D([], [], color=INK, label=r"$\varepsilon$-ball", **LIMIT)


def arrow(colour: Any) -> dict[str, Any]:
    """Return the style of an annotation's arrow that shows a move."""
    return {"arrowstyle": "-|>", "color": colour, "lw": 0.8, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 6}


def point_at(ax: Axes, text: str, target: tuple[float, float], at: tuple[float, float]) -> None:
    """Write a note with a line to what it speaks of."""
    ax.annotate(text, target, at, ha="center", va="center", arrowprops={"arrowstyle": "-", "lw": 0.6, "shrinkB": 0})
