"""[G] Example 5: Ã minimises both Γ-limits but not the adversarial risk, and the kernel of Remark 11 rules it out."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import varsolve as vs
from varsolve.figures import style

PROBLEM = vs.load_problem("example5")
X2, X3, EPS = 0.8, 2.2, 1.0
_ORIGINAL, _MODIFIED = r"$\mathrm{R}_{\Psi_0}$", r"$\mathrm{ProbR}_{\Psi_0}$"
_COLUMNS = (  # heading, kernel, psi and objective
    (_ORIGINAL, "uniform", "ess-sup", "original"),
    (_MODIFIED, "uniform", "ess-sup", "modified"),
    (r"$\mathrm{R_{adv}}$", "uniform", "adversarial", "modified"),
    (_ORIGINAL, "remark11", "ess-sup", "original"),
    (_MODIFIED, "remark11", "ess-sup", "modified"),
)
_PLACES = (0.4, 1.3, 2.5, 3.7, 4.6)
_HEIGHTS = {"ball_and_point": 2.45, "ball": 0.95, "optimum": -0.1}


def ball(x: np.ndarray) -> np.ndarray:
    return abs(x[:, 0] - X3) < EPS


def ball_and_point(x: np.ndarray) -> np.ndarray:
    return ball(x) | (x[:, 0] == X2)


@cache
def numbers() -> dict[str, list[float]]:
    """Return the risks of both sets and the optimum, for each column."""
    rows: dict[str, list[float]] = {name: [] for name in _HEIGHTS}
    for _, kernel, psi, objective in _COLUMNS:
        problem, risk = PROBLEM.perturbed(kernel=kernel), vs.r_psi if objective == "original" else vs.prob_r
        for A in ball_and_point, ball:
            rows[A.__name__].append(risk(problem, A, psi=psi))
        rows["optimum"].append(vs.solve(problem, psi=psi, objective=objective).risk)
    return rows


def draw() -> Figure:
    figure = style.page(2.6)
    line, table = figure.subplots(1, 2, sharey=True, width_ratios=[1.1, 1])
    _draw_line(line, _HEIGHTS["ball_and_point"], r"$\tilde{A} = B_\varepsilon(x^3) \cup \{x^2\}$", with_point=True)
    _draw_line(line, _HEIGHTS["ball"], r"$\hat{A} = B_\varepsilon(x^3)$", with_point=False)
    line.text(-1.2, _HEIGHTS["optimum"], "minimum over all sets", va="center")
    line.set(xlim=(-1.2, 3.5), ylim=(-0.35, 3.9))
    line.set_axis_off()
    _draw_table(table)
    style.key(figure, Line2D([], [], color=style.INK, linewidth=0.7, label=r"$\varepsilon$-ball"))
    return figure


def _draw_line(ax: Axes, y: float, name: str, with_point: bool) -> None:
    ax.text(-1.2, y + (1.05 if with_point else 0.45), name, va="center")
    ax.broken_barh([(-1.2, 4.7), (X3 - EPS, 2 * EPS)], (y - 0.18, 0.36), facecolors=style.REGIONS)
    if with_point:
        ax.plot(X2, y, "o", color=style.REGIONS[1], markersize=11)
    points, mass = PROBLEM.atoms.points[:, 0], PROBLEM.atoms.mass
    for k, (x, w, drop) in enumerate(zip(points, mass.T, (0.3, 0.44, 0.3), strict=True)):
        ax.plot(x, y, **style.atom(w.argmax()))
        ax.plot([x - EPS, x + EPS], [y - drop] * 2, color=style.INK, marker="|", linewidth=0.7)
        if with_point:
            ax.text(x, y + 0.33, rf"${style.number(w.sum())}\,\delta_{{x^{k + 1}}}$", ha="center")


def _draw_table(ax: Axes) -> None:
    centred: dict[str, Any] = {"ha": "center", "va": "center"}
    for text, x in ("uniform kernel", 0.85), ("adversary", 2.5), ("Remark 11’s kernel", 4.15):
        ax.text(x, 3.7, text, **centred)
    ax.hlines([3.5] * 3, [0, 2.05, 3.25], [1.8, 2.95, 5.1], color=style.INK, linewidth=0.5)
    ax.hlines([2.95, 0.2], 0, 5.1, color=style.INK, linewidth=0.5)
    for k, (x, (heading, *_)) in enumerate(zip(_PLACES, _COLUMNS, strict=True)):
        ax.text(x, 3.22, heading, **centred)
        for name, y in _HEIGHTS.items():
            value = numbers()[name][k]
            worse = value > numbers()["optimum"][k] + 1e-6
            ax.text(x, y, style.number(value), weight="bold" if worse else "normal", **centred)
            if worse:
                ax.text(x, y - 0.42, "not\nminimal", size=7.5, linespacing=0.9, style="italic", **centred)
    ax.set_xlim(0, 5.1)
    ax.set_axis_off()
