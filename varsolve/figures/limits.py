"""[G] Theorems 6 and 8 and Remark 13: the optima under Ψ_p between the adversarial and the Bayes risk."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

import varsolve as vs
from varsolve.figures import style

PROBLEM = vs.load_problem("nested")
LEVELS = np.logspace(-2, 2, 17)
X = np.linspace(1.1, 2.1, 1001)  # the classifiers are even, and constant on either side of this
_MESH = {"cells_per_eps": 80}  # so that a cell is a smaller share of a ball than the smallest p
_NAMES = {
    "modified": r"modified, $\min\,\mathrm{ProbR}_{\Psi_p}$",
    "original": r"original, $\min\,\mathrm{R}_{\Psi_p}$",
}
_CURVES = style.CURVES[0], style.CURVES[1] | {"markerfacecolor": "none", "markersize": 5.5, "zorder": 1.5}
_DOTTED: dict[str, Any] = {"linestyle": ":", "linewidth": 1.1}


@cache
def numbers() -> dict[str, dict[str, np.ndarray]]:
    """Return the optimal risks and the x > 0 from which class 1 is chosen: along p, and for the two limits."""
    solutions = {name: vs.sweep(PROBLEM, p=LEVELS, objective=name, distances=False, **_MESH) for name in _NAMES}
    solutions["adversarial"] = [vs.solve(PROBLEM, psi="adversarial", **_MESH)]
    solutions["Bayes"] = [vs.solve(PROBLEM.perturbed(eps=0), mesh=24_000)]
    return {
        name: {
            "risk": np.array([solution.risk for solution in along]),
            "boundary": np.array([X[solution.decision_function(X).argmax()] for solution in along]),
        }
        for name, along in solutions.items()
    }


def draw() -> Figure:
    figure, found = style.page(3.3), numbers()
    axes = figure.subplot_mosaic([["risk", "modified"], ["risk", "original"]], width_ratios=[1.25, 1], sharex=True)
    ax = axes["risk"]
    for (name, label), curve, panel in zip(_NAMES.items(), _CURVES, "bc", strict=True):
        ax.plot(LEVELS, found[name]["risk"], label=label, clip_on=False, **curve)
        _draw_classifiers(axes[name], found[name]["boundary"], curve)
        axes[name].set_title(f"({panel}) Minimisers of the {name} risk")
    for name, line, x, align in (
        ("adversarial", style.LIMIT, LEVELS[-1], "right"),
        ("Bayes", _DOTTED, LEVELS[0], "left"),
    ):
        (risk,), (boundary,) = found[name]["risk"], found[name]["boundary"]
        ax.axhline(risk, color=style.INK, **line)
        ax.annotate(
            f"{name} risk {risk:.4f}", (x, risk), (3 - 3 * (align == "right"), 4), textcoords="offset points", ha=align
        )
        for panel in _NAMES:
            axes[panel].axhline(boundary, color=style.INK, **line)
    ax.set(xscale="log", xlim=LEVELS[[0, -1]], ylim=(0, 0.45), xlabel="$p$", ylabel="optimal risk")
    ax.set_title(r"(a) $N(0, 1)$ against $N(0, 4)$, with $\varepsilon$ = " + f"{PROBLEM.ball.eps:g}")
    ax.legend(loc="lower left")
    axes["original"].set_xlabel("$p$")
    handles = [
        *(Patch(color=style.REGIONS[label], label=f"labelled {label}") for label in (0, 1)),
        Line2D([], [], color=style.INK, label="adversarial training", **style.LIMIT),
        Line2D([], [], color=style.INK, label="Bayes classifier", **_DOTTED),
    ]
    style.legend(figure, handles)
    return figure


def _draw_classifiers(ax: Axes, boundary: np.ndarray, curve: dict[str, Any]) -> None:
    for colour, edge in zip(style.REGIONS, X[[0, -1]], strict=True):
        ax.fill_between(LEVELS, boundary, edge, color=colour, linewidth=0)
    ax.plot(LEVELS, boundary, clip_on=False, **curve)
    ax.set(ylim=X[[0, -1]], ylabel="$|x|$")
