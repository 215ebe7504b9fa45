"""The attack as arrows. Only mass that meets the other class is shown, since the rest could go anywhere."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from varsolve import geometry
from varsolve.attacks import FullAttack, placing
from varsolve.plot.marks import COLOURS, FEW, Key
from varsolve.plot.scene import Scene
from varsolve.sites import Faces, Tree, Voronoi

_MOST = 120  # arrows from the atoms of a class
_LATTICE = 18  # arrows from cells, along the window's longer side
_FAINT = 0.1  # the least share of a point's mass that gets an arrow, unless the points are few
_SHORT = 0.005  # of the window
_ARROW = [(-9, 1), (2, 1), (1, 4), (9, 0), (1, -4), (2, -1), (-9, -1)]  # for the legend; "$→$" would load a parser


class Arrows(NamedTuple):
    """The share `share[k]` of the mass at `tail[k]` meets the other class, on average at `head[k]`."""

    tail: np.ndarray
    head: np.ndarray
    share: np.ndarray


def arrows(attack: FullAttack, label: int, points: np.ndarray) -> Arrows:
    """Return an arrow for each of these points of a class; or for each move, where sites are single points."""
    plan, layout = attack.plan(label, points).tocoo(), attack.layout
    arrived = np.stack([attack.p0[plan.col], attack.p1[plan.col]])
    met = plan.data / np.bincount(plan.row, plan.data)[plan.row] * arrived.min(axis=0)
    row, site, met = plan.row[met > 0], plan.col[met > 0], met[met > 0] / arrived[label, met > 0]
    assert attack.ball is not None
    tail = layout.boxes(points[row])[0]
    low, high = layout.boxes(site)
    if isinstance(layout, Tree | Faces):  # whose boxes may be far larger than their sites
        low = high = layout.points[site]
    head = placing.near(tail, low, high, attack.ball)
    if isinstance(layout, Voronoi) or not len(row):
        return Arrows(tail, head, met)
    first = np.unique(row, return_index=True)[1]
    share = np.add.reduceat(met, first)
    return Arrows(tail[first], np.add.reduceat(met[:, None] * head, first) / share[:, None], share)


def draw_attack(ax: Axes, key: Key, scene: Scene) -> None:
    """Draw the attack on a solution in the plane, if it has one."""
    if (attack := scene.solution.attack) is None or scene.solution.classifier or not scene.eps:
        return
    extent, few = (scene.high - scene.low).max(), len(scene.points) <= FEW
    for label in 0, 1:
        parts = [arrows(attack, label, scene.sites[scene.in_view & (scene.atoms.mass[label] > 0)])]
        parts += [arrows(attack, label, _lattice(scene, label))] if scene.cells else []
        for (tail, head, share), faint, most in zip(parts, (0 if few else _FAINT, _FAINT), (_MOST, None), strict=False):
            shown = np.flatnonzero((share > faint) & (geometry.length(head - tail, 2) > _SHORT * extent))
            if len(shown := np.random.default_rng(0).permutation(shown)[:most]):
                colours = np.c_[np.tile(0.75 * COLOURS[label], (len(shown), 1)), 0.5 + 0.5 * share[shown].clip(0, 1)]
                width = 0.0045 if few and not scene.cells else 0.003
                quiver(ax, scene.raw(tail[shown]), scene.raw(head[shown]), colours, width)
                key["optimal attack"] = Line2D([], [], color="0.25", marker=_ARROW, markersize=16, mew=0, linestyle="")


def quiver(ax: Axes, tail: np.ndarray, head: np.ndarray, colour: np.ndarray, width: float) -> None:
    """Draw arrows to scale, whose shafts are this share of the axes wide."""
    to_scale: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1}
    ax.quiver(*tail.T, *(head - tail).T, color=colour, width=width, headwidth=4, zorder=3.5, label="attack", **to_scale)


def _lattice(scene: Scene, label: int) -> np.ndarray:
    """Return evenly spaced cells where a class has visible mass. The two classes take turns."""
    assert scene.grid is not None and scene.cells is not None
    stride = np.maximum(((scene.high - scene.low).max() / _LATTICE / scene.grid.step).round(), 1).astype(int)
    on_lattice = np.zeros(scene.grid.shape, bool)
    on_lattice[tuple(slice(label * (k // 2), None, k) for k in stride)] = True
    return np.flatnonzero(on_lattice & scene.cells.visible[label])
