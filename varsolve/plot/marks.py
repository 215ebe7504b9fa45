"""The colours and marks that all pictures share, and their legend."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from varsolve.losses import NAMED, log_odds
from varsolve.plot.scene import GIVEN_UP, Data, Regions
from varsolve.solution import Solution
from varsolve.text import printable

COLOURS = np.array([[0, 114, 178], [213, 94, 0]]) / 255  # Okabe and Ito's blue and vermilion
TINTS = 1 - np.array([0.3, 0.07])[:, None, None] * (1 - COLOURS)  # by freedom, then label
# The middle is not white, since pale regions are the free ones.
ETA = LinearSegmentedColormap.from_list("eta", [0.5 + COLOURS[0] / 2, (0.93, 0.9, 0.72), 0.5 + COLOURS[1] / 2], N=33)
INK = "#222222"
HATCHES = ("////", "\\\\\\\\")
FEW = 12  # atoms that each get their ball and their loss written out
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
BOUNDARY: dict[str, Any] = {"color": INK, "linewidth": 1.3}
BALL: dict[str, Any] = {"color": INK, "linewidth": 1.1, "linestyle": "--"}
_DENSE = 0.1  # the share of neighbouring pixels that differ, beyond which a boundary would black out the picture
_MARKERS = ("o", "D")
_CROSS: dict[str, Any] = {"marker": "x", "color": "black", "linestyle": ""}
_RING: dict[str, Any] = {"marker": "o", "color": "black", "markerfacecolor": "none", "linestyle": ""}

Key = dict[str, Artist]  # the legend's entries after the classes, gathered while drawing


def shortened(text: object, width: int) -> str:
    """Return a user's text on one line of at most `width` characters."""
    line = printable(text)
    return line if len(line) <= width else line[: width - 1] + "…"


def shades(regions: Regions) -> np.ndarray:
    """Return the colour of each point, as bytes of RGBA: that of its label or its η̂, and paler if it is free."""
    if regions.eta is None:
        palette, index = TINTS, regions.labels
    else:
        colours = ETA(np.arange(ETA.N))[:, :3]
        palette, index = np.stack([colours, 0.85 + 0.15 * colours]), np.minimum(regions.eta * ETA.N, ETA.N - 1)
    rgba = np.insert((255 * palette).round().astype(np.uint8), 3, 255, axis=-1).reshape(-1, 4)
    return rgba.take(regions.free * palette.shape[1] + index.astype(np.intp), axis=0)


def draw_scale(ax: Axes, solution: Solution, width: float = 0.022) -> None:
    """Put the colours of η̂ beside the axes, with the scores f that they stand for."""
    bar, eta = ax.inset_axes((1 + width, 0, width, 1), label="η̂"), np.linspace(0, 1, 5)
    ax.figure.colorbar(ScalarMappable(Normalize(0, 1), ETA), cax=bar)
    names = [f"η̂ = {value:g}" for value in eta]
    if solution.loss in NAMED and not solution.max_differs:
        f = NAMED[solution.loss]().minimiser(log_odds(1 - eta, eta))
        scores = (f"{value:+.2g}".replace("inf", "∞").replace("-", "−") if value else "0" for value in f)
        names = [f"{name}\nf = {score}" for name, score in zip(names, scores, strict=True)]
    bar.set_yticks(eta, names, size=8, **PLAIN)


def draw_atoms(
    ax: Axes, key: Key, label: int, xy: np.ndarray, atoms: Data, shown: np.ndarray, eta: np.ndarray | None = None
) -> None:
    """Draw one class of the atoms `shown`, sized by mass and filled by `eta`, and mark those that are lost."""
    shown = shown & (atoms.mass[label] > 0)
    if not shown.any():
        return
    size = float(np.clip(26 / len(xy) ** 0.3, 2.5, 9))
    area = size**2 * (0.25 + 0.75 * atoms.mass[label, shown] / atoms.mass.max()) * (1, 0.75)[label]
    few, xy, loss = len(xy) <= FEW, xy[shown], atoms.loss[label, shown]
    face, edge = (COLOURS[label], "white") if eta is None else (ETA(eta[shown]), COLOURS[label])
    area *= 1 if eta is None else 2.5
    ax.scatter(xy[:, 0], xy[:, 1], area, marker=_MARKERS[label], facecolor=face, ec=edge, lw=size / 15, zorder=4)
    partly = (loss > 1 - GIVEN_UP) & (loss < GIVEN_UP)
    for name, which, style in ("given up", loss >= GIVEN_UP, _CROSS), ("partly lost", partly, _RING):
        if which.any():
            ax.plot(*xy[which].T, markersize=1.4 * size, markeredgewidth=size / 7, zorder=5, label=name, **style)
            key[name] = Line2D([], [], markersize=8, **style)
    if few:
        for point, share in zip(xy[partly], loss[partly], strict=True):
            ax.annotate(f"{share:.0%} lost", point, (0, 10), textcoords="offset points", ha="center", size=9, **PLAIN)


def hatching(key: Key, label: int, name: str = "mass given up") -> dict[str, Any]:
    """Return the style of a class's lost mass, and enter it in the legend."""
    key[name] = Patch(facecolor="none", edgecolor="0.35", hatch=HATCHES[0], linewidth=0)
    return {"facecolor": "none", "edgecolor": (*COLOURS[label], 0.65), "hatch": HATCHES[label], "linewidth": 0}


def note_regions(key: Key, labels: np.ndarray, free: np.ndarray) -> bool:
    """Enter the boundary and the free regions in the legend, and return whether there is a boundary to draw."""
    crossings = np.diff(labels) != 0
    if dense := crossings.size > 1000 and crossings.mean() > _DENSE:
        key["labels finely mixed"] = Line2D([], [], linestyle="")
    elif labels.min() != labels.max():
        key["boundary"] = Line2D([], [], **BOUNDARY)
    if free.any():
        key["pale: either label"] = Patch(facecolor=TINTS[1, 0], edgecolor="0.7", linewidth=0.5)
    return not dense and labels.min() != labels.max()


def draw_legend(ax: Axes, key: Key, classes: tuple[Any, Any], columns: int, drop: float) -> None:
    """Put the legend `drop` points under the axes."""
    names = [shortened(name, 24) if isinstance(name, str) else f"class {name}" for name in classes]
    handles: list[Any] = [
        (Patch(color=TINTS[0, k]), Line2D([], [], color=COLOURS[k], marker=_MARKERS[k], markersize=5, linestyle=""))
        for k in (0, 1)
    ]
    handles += key.values()
    # The names go in afterwards, since a legend may drop those that start with an underscore.
    legend = ax.legend(
        handles,
        [""] * len(handles),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=drop / 9,
        ncols=columns,
        fontsize=9,
        frameon=False,
        columnspacing=1.5,
    )
    for text, name in zip(legend.get_texts(), [*names, *key], strict=True):
        text.set(text=name, **PLAIN)
