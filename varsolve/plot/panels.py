"""One way to draw a solution for each number of dimensions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from varsolve import geometry
from varsolve.plot.fields import draw_above, draw_image, draw_lines
from varsolve.plot.marks import (
    BALL,
    BOUNDARY,
    COLOURS,
    FEW,
    INK,
    PLAIN,
    Key,
    draw_atoms,
    hatching,
    note_regions,
    shades,
    shortened,
)
from varsolve.plot.scene import Regions, Scene
from varsolve.solution import Solution

_PIXELS = 100_000  # at which the classifier is sampled in a plane
_SAMPLES = 4000  # and on a line
_LEVELS = (0.1, 0.4, 0.75)  # of a class's peak density
_COORDINATES = ("x₁", "x₂", "x₃")
_LABEL: dict[str, Any] = {"size": 9, "labelpad": 2, **PLAIN}
_ETA: dict[str, Any] = {"color": "#00684b", "linewidth": 1.3, "clip_on": False, "zorder": 3}


def draw_sites(ax: Axes, key: Key, solution: Solution) -> None:
    """Draw a finite space: bars of mass on each site, in front of its label."""
    n, top = len(solution.labels), 1.1 * solution.mass.max()
    draw_image(ax, shades(Regions.on(solution, np.arange(n)))[None], (-0.5, n - 0.5, 0, top))
    note_regions(key, solution.labels, solution.free)
    key.pop("boundary", None)
    for label in 0, 1:
        ax.add_collection(PolyCollection(_bars(solution.mass[label], label), color=COLOURS[label], linewidth=0.3))
        if solution.lost[label].any():
            style = hatching(key, label, "mass lost")
            style.update(facecolor="white", linewidth=0.8)
            ax.add_collection(PolyCollection(_bars(solution.lost[label], label), **style))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlim=(-0.5, n - 0.5), ylim=(0, top), xlabel="site", ylabel="mass")


def draw_line(ax: Axes, key: Key, scene: Scene) -> None:
    """Draw one dimension: densities as curves and atoms as stems, in front of the labels."""
    edges = np.linspace(scene.low, scene.high, _SAMPLES + 1)
    regions = scene.classify((edges[1:] + edges[:-1]) / 2)
    edges, eps = scene.raw(edges).ravel(), scene.eps * scene.unit[0]
    low, high = edges[[0, -1]]
    peak, heights = scene.atoms.mass.max(initial=0), scene.atoms.mass
    if scene.grid is not None and scene.cells is not None:
        density = scene.cells.mass / scene.grid.step[0]
        x = scene.grid.corner[0] + scene.grid.step[0] * np.arange(density.shape[1] + 1).repeat(2)
        for label in np.flatnonzero(density.any(axis=1)).tolist():
            y, lost = (np.pad(values[label].repeat(2), 1) for values in (density, scene.cells.given_up))
            ax.plot(x, y, color=COLOURS[label], linewidth=1.8)
            if lost.any():
                ax.fill_between(x, y * lost, **hatching(key, label))
        if density.any():
            peak, heights = density.max(), heights * density.max()  # a stem as high as the peak has mass 1
    top = 1.3 * peak
    draw_image(ax, shades(regions)[None], (low, high, 0, top))
    if note_regions(key, regions.labels, regions.free):
        ax.vlines(edges[1:-1][np.diff(regions.labels) != 0], 0, top, label="boundary", **BOUNDARY)
    if regions.eta is not None:  # the scale of colours is its axis
        ax.plot((edges[1:] + edges[:-1]) / 2, top * np.where(regions.free, np.nan, regions.eta), label="η̂", **_ETA)
        key["η̂"] = Line2D([], [], **_ETA)
    x = scene.raw(scene.points)[:, 0]
    for label, height in enumerate(heights):
        has = height > 0
        ax.vlines(x[has], 0, height[has], color=COLOURS[label], linewidth=1.5 if len(x) <= FEW else 0.3)
        if len(x) <= FEW and scene.ball_fits:
            ax.hlines(height[has], x[has] - eps, x[has] + eps, color=COLOURS[label], linewidth=0.8)
        draw_atoms(ax, key, label, np.c_[x, height], scene.atoms, scene.in_view)
    if _note_ball(key, scene):
        start = low + min(0.03 * (high - low), (high - low) / 2 - eps)
        ax.plot(start + eps * np.arange(3), [0.92 * top] * 3, marker="|", label="ε-ball", **BALL)
        ax.annotate("±ε", (start + eps, 0.92 * top), (0, 5), textcoords="offset points", ha="center", size=9)
    ax.set(xlim=(low, high), ylim=(0, top), ylabel="mass" if scene.cells is None else "density")
    ax.set_xlabel(_names(scene, [""])[0], **_LABEL)


def draw_plane(ax: Axes, key: Key, scene: Scene, axes: tuple[int, int] = (0, 1)) -> None:
    """Draw two dimensions, or the slice of three along `axes` through the centre of mass."""
    pair, d = list(axes), len(scene.low)
    sides, unit = (scene.high - scene.low)[pair], scene.unit[pair]
    counts = np.ceil(sides * math.sqrt(_PIXELS / (d - 1)) / np.sqrt(sides).prod()).astype(int)
    X = np.tile(scene.centre, (counts.prod(), 1))
    X[:, pair] = geometry.lattice_points(_centres(scene.low[pair], scene.high[pair], counts))
    regions = scene.classify(X)
    labels, (low, high) = regions.labels.reshape(counts), scene.raw(np.stack([scene.low, scene.high]))[:, pair]
    draw_image(ax, shades(regions).reshape(*counts, 4).swapaxes(0, 1), (low[0], high[0], low[1], high[1]))
    outlined = note_regions(key, labels.T, regions.free)
    crowd = _densities(ax, key, scene, axes)
    if outlined:
        style: dict[str, Any] = {"label": "boundary", "zorder": 3, **BOUNDARY}
        crowd = np.r_[crowd, draw_lines(ax, _centres(low, high, counts), _blurred(labels), [0.499], **style)]

    xy, depth = scene.raw(scene.points)[:, pair], abs(np.delete(scene.points - scene.centre, pair, axis=1)).sum(axis=1)
    outline, few = scene.outline * unit, len(xy) <= FEW
    for label in 0, 1:
        met = (scene.atoms.mass[label] > 0) & (depth < scene.eps)
        if few and scene.ball_fits and met.any():
            radius = (1 - (depth[met] / scene.eps) ** scene.norm) ** (1 / scene.norm)
            outlines = list(xy[met, None] + radius[:, None, None] * outline)
            ax.add_collection(LineCollection(outlines, color=COLOURS[label], linewidth=0.9))
        near = depth <= max(scene.eps, 0.02 * sides.max())
        draw_atoms(ax, key, label, xy, scene.atoms, near)
        if (off := ~near & (scene.atoms.mass[label] > 0)).any():
            ax.plot(*xy[off].T, ".", color=COLOURS[label], alpha=0.4, markersize=4)
            key["off the slice"] = Line2D([], [], marker=".", color="0.6", markersize=4, linestyle="")
    if few and d == 2 and scene.cells is None:
        _scale_ball(ax, key, scene, xy[(scene.atoms.mass.sum(axis=0) * scene.in_view).argmax()], outline)
    else:
        inset = (scene.eps + 0.04 * sides.max()) * unit
        _scale_ball(ax, key, scene, _emptiest_corner(low, high, inset, np.r_[xy, crowd]), outline)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect=unit[0] / unit[1])
    ax.locator_params(nbins=6 if d == 2 else 4)
    names = _names(scene, ["", ""] if d == 2 else _COORDINATES)
    ax.set_xlabel(names[axes[0]], **_LABEL)
    ax.set_ylabel(names[axes[1]], **_LABEL)


def draw_slices(ax: Axes, key: Key, scene: Scene) -> None:
    """Draw three dimensions as three slices inside `ax`."""
    ax.set_axis_off()
    centre, sides = scene.raw(scene.centre[None])[0], (scene.high - scene.low) * scene.unit
    for k, (i, j, across) in enumerate([(0, 1, 2), (0, 2, 1), (1, 2, 0)]):
        panel = ax.inset_axes((0.36 * k, 0, 0.28, 0.92))
        draw_plane(panel, key, scene, (i, j))
        where = round(float(centre[across]), 2 - math.floor(math.log10(sides[across]))) + 0.0
        panel.set_title(f"slice at {_names(scene, _COORDINATES)[across]} = {where:.12g}", size=9, y=1, **PLAIN)
        panel.tick_params(labelsize=8)


def draw_projection(ax: Axes, key: Key, scene: Scene) -> None:
    """Draw the data of more than three dimensions on its two principal axes, where no boundary can be shown."""
    for label in 0, 1:
        draw_atoms(ax, key, label, scene.points, scene.atoms, scene.in_view, scene.attacked_eta(label))
    if scene.solution.levels:
        key["fill: η̂ once attacked"] = Line2D([], [], linestyle="")
    inset = scene.outline.max(axis=0) + 0.04 * (scene.high - scene.low).max()
    corner = _emptiest_corner(scene.low, scene.high, inset, scene.points)
    _scale_ball(ax, key, scene, corner, scene.outline, "shadow of an ε-ball")
    ax.set(xlim=(scene.low[0], scene.high[0]), ylim=(scene.low[1], scene.high[1]), aspect="equal")
    d = scene.solution.layout.dimension
    ax.set_xlabel(f"first principal axis of {d} dimensions (a projection, so no boundary is drawn)", **_LABEL)
    ax.set_ylabel("second principal axis", **_LABEL)


def _names(scene: Scene, default: Sequence[str]) -> Sequence[str]:
    """Return the names of the features, if the user gave any."""
    origin = scene.solution.origin
    return [shortened(name, 28) for name in origin.features] if origin and origin.features else default


def _centres(low: np.ndarray, high: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """Return the centres of the pixels along each side of a window."""
    return [a + (b - a) * (np.arange(n) + 0.5) / n for a, b, n in zip(low, high, counts, strict=True)]


def _bars(heights: np.ndarray, label: int) -> list[np.ndarray]:
    """Return the corners of a bar on each site with a height, class 0 on its left and class 1 on its right."""
    site = np.flatnonzero(heights)[:, None]
    x = site + (2 * label - 1) * np.array([0.02, 0.02, 0.4, 0.4])
    return list(np.stack([x, heights[site] * [0, 1, 1, 0]], axis=-1))


def _densities(ax: Axes, key: Key, scene: Scene, axes: tuple[int, int]) -> np.ndarray:
    """Draw level lines of each density, hatch what is given up, and return the centres of the cells drawn on."""
    grid, cells = scene.grid, scene.cells
    if grid is None or cells is None:
        return np.empty((0, 2))
    home = np.unravel_index(grid.cell(scene.centre[None])[0], tuple(grid.shape))
    plane = (slice(None), *(slice(None) if k in axes else home[k] for k in range(grid.dimension)))
    split = np.ceil(60 / grid.shape[list(axes)]).astype(int)  # level lines should follow the edges of large cells
    relative, given_up = (
        np.pad(values.repeat(split[0], 1).repeat(split[1], 2), [(0, 0), (1, 1), (1, 1)])
        for values in (cells.relative[plane], cells.given_up[plane])
    )
    x, y = (
        grid.corner[k] + grid.step[k] * (np.arange(n) - 0.5) / parts
        for k, n, parts in zip(axes, relative.shape[1:], split, strict=True)
    )
    for label in np.flatnonzero(relative.max(axis=(1, 2)) > 0.01).tolist():
        colour = COLOURS[label]
        draw_above(ax, (x, y), relative[label], _LEVELS, facecolor=(*colour, 0.13), linewidth=0, antialiased=False)
        draw_lines(ax, (x, y), relative[label], _LEVELS, color=colour, linewidth=0.8)
        key["density level"] = Line2D([], [], color="0.35", linewidth=0.8)
        if given_up[label].any():
            draw_above(ax, (x, y), given_up[label], [0.5], zorder=2, label="mass given up", **hatching(key, label))
    i, j = np.nonzero(relative.max(axis=0) > 0.01)
    return np.c_[x[i], y[j]]


def _blurred(labels: np.ndarray) -> np.ndarray:
    """Return the labels averaged with their neighbours, so that the boundary does not show the pixels."""
    values = np.pad(labels.astype(float), 1, "edge")
    values = values[:-2] + values[1:-1] + values[2:]
    return (values[:, :-2] + values[:, 1:-1] + values[:, 2:]) / 9


def _emptiest_corner(low: np.ndarray, high: np.ndarray, inset: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the point at `inset` from a corner of the window that has the fewest points within that distance."""
    inset = np.minimum(inset, (high - low) / 2)
    corners = geometry.lattice_points(list(np.c_[low + inset, high - inset]))
    return min(corners, key=lambda corner: (abs(points - corner) < inset).all(axis=1).sum())


def _note_ball(key: Key, scene: Scene, name: str = "ε-ball") -> bool:
    """Enter the scale ball in the legend, and return whether it can be drawn."""
    if scene.eps and not scene.ball_fits:
        key["ε-ball exceeds the view"] = Line2D([], [], linestyle="")
    elif scene.eps:
        key[name] = Line2D([], [], **BALL)
    return scene.eps > 0 and scene.ball_fits


def _scale_ball(ax: Axes, key: Key, scene: Scene, at: np.ndarray, outline: np.ndarray, name: str = "ε-ball") -> None:
    """Draw the outline of an ε-ball, with one of its radii unless it is a shadow."""
    if not _note_ball(key, scene, name):
        return
    ax.plot(*(at + outline).T, zorder=3, label="ε-ball", **BALL)
    if not scene.projected:
        across, down = np.diag(outline.max(axis=0) * [1, -1])
        ax.plot(*np.c_[at, at + down], color=INK, linewidth=0.7, zorder=3)
        where = at + (down / 2 if scene.eps > 0.1 * (scene.high - scene.low).max() else across)
        ax.annotate("ε", where, (3, 0), textcoords="offset points", va="center", size=10, color=INK, **PLAIN)
