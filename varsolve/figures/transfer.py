"""[S] Theorem 7 and transfer attacks: the optimal attack knows no model, and holds every one to the optimal risk."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import varsolve as vs
from varsolve.figures import learners, style
from varsolve.plot.arrows import quiver
from varsolve.plot.marks import COLOURS

PROBLEM = vs.load_problem("moons")
_LEARNERS = {
    "linear": learners.linear,
    "5 neighbours": learners.neighbours,
    "kernel ridge": learners.kernel,
    "network": learners.network,
}
_WINDOW = (-1.5, 2.5, -1.05, 1.55)
_TRAINING, _SHOWN = 300, 220
_CROSS: dict[str, Any] = {"marker": "x", "color": "black", "ms": 3.5, "mew": 0.7, "ls": ""}


@cache
def numbers() -> dict[str, Any]:
    """Return the bound, the rules, their exact errors on the data and on the attack, and some draws from the attack."""
    # An explicit flow moves only the mass that meets the other class.
    solution = vs.solve(PROBLEM, psi="adversarial", method=vs.Cut(stored=True), cells_per_eps=6)
    attack = solution.attack
    _, y, clean = attack.sample(_TRAINING, seed=0)
    rules = {name: learn(clean, y == PROBLEM.classes[1]) for name, learn in _LEARNERS.items()}
    rules["optimal"] = lambda x: solution.decision_function(x) > 0
    labels = {name: rule(solution.sites) for name, rule in rules.items()}
    return {
        "bound": attack.lower_bound,
        "rules": rules,
        "clean": {name: np.where(a, *solution.mass).sum() for name, a in labels.items()},
        "attacked": {name: np.where(a, attack.p0, attack.p1).sum() for name, a in labels.items()},
        "draws": attack.sample(_SHOWN, seed=1),
    }


def draw() -> Figure:
    figure, found = style.page(3.9), numbers()
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=[1.75, 1]).flat
    whole, bars = top.subplots(1, 2, width_ratios=[1.1, 1])
    X, names, source = found["draws"]
    y = np.isin(names, PROBLEM.classes[1])
    style.draw_set(whole, found["rules"]["optimal"], _WINDOW)
    _draw_points(whole, source, y, 3.2)
    moved = (source != X).any(axis=1)
    quiver(whole, source[moved], X[moved], 0.6 * COLOURS[y[moved].astype(int)], 0.0035)
    whole.set_title(rf"(a) The optimal classifier and attack, with $\varepsilon$ = {PROBLEM.ball.eps:g}")
    _draw_errors(bars, found)
    for ax, name, panel in zip(bottom.subplots(1, len(_LEARNERS)), _LEARNERS, "cdef", strict=True):
        style.draw_set(ax, found["rules"][name], _WINDOW)
        _draw_points(ax, X, y, 2.2)
        ax.plot(*X[found["rules"][name](X) != y].T, **_CROSS)
        ax.set_title(f"({panel}) {name.capitalize()}, attacked")
    style.key(figure, Line2D([], [], label="error", **_CROSS))
    return figure


def _draw_points(ax: Axes, X: np.ndarray, y: np.ndarray, size: float) -> None:
    for label in 0, 1:
        marks: dict[str, Any] = style.atom(label) | {"ms": size * (1 - 0.2 * label), "mew": 0.25}
        ax.plot(*X[y == label].T, **marks)


def _draw_errors(ax: Axes, found: dict[str, Any]) -> None:
    place = np.arange(len(found["rules"]))
    for name, shift, colour in ("clean", -0.19, "0.75"), ("attacked", 0.19, style.CURVES[1]["color"]):
        bars = ax.barh(place + shift, list(found[name].values()), 0.36, color=colour, label=name)
        ax.bar_label(bars, fmt="{:.1%}", padding=2, size=7.5)
    ax.axvline(found["bound"], color=style.INK, label=r"$\Sigma\,\min(\mathbb{P}_0^*, \mathbb{P}_1^*)$", **style.LIMIT)
    ax.set(yticks=place, yticklabels=list(found["rules"]), title="(b) Errors", xlim=(0, 0.21), xticks=np.arange(5) / 20)
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.invert_yaxis()
    ax.legend(loc="lower right", borderpad=0, handlelength=1.3, borderaxespad=0.1)
