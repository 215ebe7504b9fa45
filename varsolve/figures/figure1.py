"""[G] Figure 1: a spike that mislabels a data point is free under the original objective, but not the modified one."""

from functools import cache

import numpy as np
from matplotlib.figure import Figure

import varsolve as vs
from varsolve.figures import style

PROBLEM = vs.load_problem("example4")
P, HALF_WIDTH = 0.1, 0.08


def half_plane(x: np.ndarray) -> np.ndarray:
    return x[:, 0] > 0


def with_spike(x: np.ndarray) -> np.ndarray:
    return half_plane(x) | (np.hypot(np.minimum(x[:, 0] + 1, 0), x[:, 1]) < HALF_WIDTH)


@cache
def numbers() -> dict[str, dict[str, float]]:
    """Return both risks of each set under the step, and the share of the left ball that it takes."""
    return {
        A.__name__: {
            "original": vs.r_psi(PROBLEM, A, psi="step", p=P),
            "modified": vs.prob_r(PROBLEM, A, psi="step", p=P),
            "share": 2 * vs.r_psi(PROBLEM, A, psi="linear"),  # only the left point, of mass ½, loses any
        }
        for A in (with_spike, half_plane)
    }


def draw() -> Figure:
    figure = style.page(2.6)
    panels = {"(a) A spike that mislabels a point": with_spike, "(b) The same set without it": half_plane}
    axes = figure.subplots(1, 2)
    for ax, (title, A) in zip(axes, panels.items(), strict=True):
        style.draw_set(ax, A, (-1.95, 1.95, -0.9, 1.35))
        style.draw_balls(ax, PROBLEM)
        original, modified = (style.number(numbers()[A.__name__][key]) for key in ("original", "modified"))
        ax.set_title(title)
        ax.set_xlabel(
            rf"original $\mathrm{{R_{{prob}}}}(A) = {original}$,    modified $\mathrm{{ProbR}}(A) = {modified}$"
        )
        ax.text(1.8, 1.1, "$A$", ha="right", va="center", size=11)
    note = f"{numbers()['with_spike']['share']:.1%} of the ball,\nless than $p$ = {P:.0%}"
    style.point_at(axes[0], note, (-0.65, HALF_WIDTH), (-1, 1.06))
    style.key(figure, style.ball_key())
    return figure
