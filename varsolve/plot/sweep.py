"""The picture of a sweep: the optimum between its limits, the distances to their minimisers, and the classifiers."""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from varsolve.plot import panels
from varsolve.plot.marks import INK, PLAIN, Key, draw_legend, draw_scale, shortened
from varsolve.plot.png import DPI, save_png
from varsolve.plot.scene import Scene
from varsolve.sweeps.report import shared_settings, shows_accuracy
from varsolve.sweeps.result import Sweep

_SIZE = 11.0, 7.8
_STRIP = 6  # classifiers
_NAMED_CURVES = 6
_LEGEND: dict[str, Any] = {"fontsize": 8.5, "frameon": False, "columnspacing": 1.2}
_DOTS: dict[str, Any] = {"marker": "o", "markersize": 3.5, "linewidth": 1.4}


def plot_sweep(sweep: Sweep, figure: Figure | None = None) -> Figure:
    """Draw along p, with a curve for each ε, or along ε if there is one p. The strip is that of the last curve."""
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=_SIZE)
    along = "p" if len({point.p for point in sweep}) > 1 or sweep[0].eps is None else "eps"
    curves = [Sweep(tuple(group)) for _, group in groupby(sweep, lambda point: along == "p" and point.eps)]
    colours = [INK] if len(curves) == 1 else list(colormaps["viridis"](np.linspace(0.85, 0, len(curves))))
    has_distances = all(point.bayes_distance is not None for point in sweep)
    drawn = [_draw_risks, *[_draw_accuracy] * shows_accuracy(sweep), *[_draw_distances] * has_distances]
    grid = figure.add_gridspec(
        2,
        len(drawn),
        wspace=0.1 * len(drawn),
        height_ratios=[2, 1],
        left=0.07,
        right=0.98,
        top=0.89,
        bottom=0.08,
        hspace=0.55,
    )
    for column, draw in enumerate(drawn):
        ax = figure.add_subplot(grid[0, column])
        for curve, colour in zip(curves, colours, strict=True):
            draw(ax, curve, curve.column(along), colour)
        _finish(ax, along, curves, colours)
    _draw_strip(figure, grid[1, :], curves[-1], along, name_eps=len(curves) > 1)
    figure.suptitle(shortened(sweep[0].problem, 60), size=13, weight="bold", **PLAIN)
    figure.text(0.5, 0.925, shortened(shared_settings(sweep), 120), ha="center", size=10, **PLAIN)
    return figure


def save_picture(sweep: Sweep, path: Path) -> None:
    """Write the picture of `plot_sweep` as a PNG, whole or not at all."""
    save_png(plot_sweep(sweep, Figure(_SIZE, dpi=DPI)), path)


def _draw_risks(ax: Axes, curve: Sweep, x: np.ndarray, colour: Any) -> None:
    risk, bound = curve.column("risk"), curve.column("lower_bound")
    ax.plot(x, risk, color=colour, label=_name(curve), zorder=3, **_DOTS)
    if any(point.gap > point.tol for point in curve):
        ax.fill_between(x, bound, risk, color=colour, alpha=0.15, linewidth=0, label="to its bound")
    limit: dict[str, Any] = {"linewidth": 1.1, "marker": "_" if len(x) == 1 else "", "markersize": 20}
    if curve[0].psi != "adversarial" or not np.array_equal(risk, curve.column("adversarial_risk")):
        ax.plot(x, curve.column("adversarial_risk"), "--", color=colour, label="adversarial risk", **limit)
    if any(point.mesh_limit_differs for point in curve):
        ax.plot(
            x, curve.column("mesh_adversarial_risk"), "-.", color=colour, label="adversarial, on this mesh", **limit
        )
    ax.plot(x, curve.column("bayes_risk"), ":", color="0.35", label="Bayes risk", **limit)
    loss = curve[0].loss
    ax.set_ylabel("risk" if loss == "zero-one" else f"risk, {loss} loss{' (nats)' if loss == 'logistic' else ''}")


def _draw_accuracy(ax: Axes, curve: Sweep, x: np.ndarray, colour: Any) -> None:
    ax.plot(x, 100 * curve.column("robust_accuracy"), color=colour, label=_name(curve), **_DOTS)
    ax.set_ylabel("robust accuracy (%)")


def _name(curve: Sweep) -> str:
    statuses = {point.status for point in curve}
    return "optimum" if statuses == {"optimal"} else "estimate" if "estimate" in statuses else "best found"


def _draw_distances(ax: Axes, curve: Sweep, x: np.ndarray, colour: Any) -> None:
    distance, bound = curve.column("adversarial_distance"), curve.column("adversarial_distance_bound")
    ax.plot(x, distance, color=colour, label="adversarial", **_DOTS)
    if (bound < distance).any():
        ax.fill_between(x, bound, distance, color=colour, alpha=0.15, linewidth=0, label="to its bound")
    ax.plot(x, curve.column("bayes_distance"), ":", color=colour, markerfacecolor="white", label="Bayes", **_DOTS)
    ax.update_datalim([(x[0], 0), (x[0], 0.01)])
    ax.autoscale_view()
    ax.set_ylabel("distance to the nearest minimiser, ν(A Δ B)")


def _finish(ax: Axes, along: str, curves: list[Sweep], colours: list[Any]) -> None:
    """Scale the axis, and name each kind of line once and each ε by its colour."""
    x = np.unique(np.concatenate([curve.column(along) for curve in curves]))
    uneven = x[-1] > 10 * x[0] > 0 and not np.allclose(np.diff(x), x[1] - x[0], atol=0)
    ax.set(xlabel="p" if along == "p" else "ε", xscale="log" if uneven else "linear")
    ax.spines[["top", "right"]].set_visible(False)
    if len(curves) > 1:
        for k in _spaced(len(curves), _NAMED_CURVES):
            ax.plot([], [], color=colours[k], linewidth=5, label=f"ε = {curves[k][0].eps:.4g}")
    handles, names = ax.get_legend_handles_labels()
    entries = dict(zip(names, handles, strict=True))
    columns = 4 if ax.get_position().width > 0.35 else 2
    ax.legend(entries.values(), entries, ncols=columns, loc="upper center", bbox_to_anchor=(0.5, -0.14), **_LEGEND)


def _draw_strip(figure: Figure, space: SubplotSpec, curve: Sweep, along: str, name_eps: bool) -> None:
    shown = [curve[k].solution for k in _spaced(len(curve), _STRIP)]
    if shown[0].levels:  # make room for the scale of η̂
        space = space.subgridspec(1, 2, width_ratios=[12, 1], wspace=0)[0]
    slots, key = space.subgridspec(1, len(shown), wspace=0.06), Key()
    for k, solution in enumerate(shown):
        ax, d = figure.add_subplot(slots[k]), solution.layout.dimension
        if d == 0:
            panels.draw_sites(ax, key, solution)
        else:
            draw: Any = panels.draw_line if d == 1 else panels.draw_plane if d <= 3 else panels.draw_projection
            draw(ax, key, Scene(solution))
        for text in list(ax.texts):  # there is no room for them
            text.remove()
        ax.set(xticks=[], yticks=[], xlabel="", ylabel="")
        ax.set_title(f"{'p' if along == 'p' else 'ε'} = {getattr(solution, along):.4g}", size=10)
        if k == 0:
            view = "" if d < 3 else "a slice" if d == 3 else "principal axes"
            ax.set_ylabel(", ".join(filter(None, [f"ε = {solution.eps:.4g}" if name_eps else "", view])), size=10)
    whole = figure.add_subplot(space)
    whole.set_axis_off()
    if shown[0].levels:
        draw_scale(whole, shown[0], width=0.012)
    draw_legend(whole, key, shown[0].classes, columns=8, drop=8)


def _spaced(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
