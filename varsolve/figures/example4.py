"""[G] Example 4: the Γ-limits of the two objectives differ on a set that contains one data point of the other class."""

from functools import cache

import numpy as np
from matplotlib.figure import Figure

import varsolve as vs
from varsolve.figures import style

PROBLEM = vs.load_problem("example4")
X0, X1 = (-1.0, 0.0), (1.0, 0.0)


def half_plane_and_point(x: np.ndarray) -> np.ndarray:
    return (x[:, 0] > 0) | (x == X0).all(axis=1)


@cache
def numbers() -> dict[str, float]:
    """Return the three risks of the ordering (35)."""
    return {
        r"$\mathrm{R}_{\Psi_0}(A)$": vs.r_psi(PROBLEM, half_plane_and_point, psi="ess-sup"),
        r"$\mathrm{ProbR}_{\Psi_0}(A)$": vs.prob_r(PROBLEM, half_plane_and_point, psi="ess-sup"),
        r"$\mathrm{R_{adv}}(A)$": vs.r_adv(PROBLEM, half_plane_and_point),
    }


def draw() -> Figure:
    figure = style.page(2.7)
    plane, bars = figure.subplots(1, 2, width_ratios=[1.45, 1])
    style.draw_set(plane, half_plane_and_point, (-1.95, 1.95, -0.95, 1.25))
    plane.plot(*X0, "o", color=style.REGIONS[1], markersize=12)
    style.draw_balls(plane, PROBLEM)
    plane.set_title(r"(a) $A = \{x_1 > 0\} \cup \{x^0\}$")
    style.point_at(plane, "the single point $x^0$ is in $A$", (-1, 0.1), (-1, 1.0))
    plane.annotate("$x^1$", X1, (5, 4), textcoords="offset points")

    drawn = bars.bar(list(numbers()), list(numbers().values()), 0.55, color=style.GREY)
    bars.bar_label(drawn, fmt=style.number, padding=2)
    bars.set(title="(b) Only the original risk overlooks $x^0$", ylabel="risk", ylim=(0, 0.58))
    bars.tick_params("x", labelsize=9, length=0)
    style.key(figure, style.ball_key())
    return figure
