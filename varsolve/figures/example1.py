"""[G] Example 1: under the step, minimisers homogenise, and the superlevel sets of their limit are no minimisers."""

from functools import cache, partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

import varsolve as vs
from varsolve.figures import style

PROBLEM = vs.load_problem("example1")
P = PROBLEM.settings["p"]
_TIP = 0.19**0.5  # the lens runs from −_TIP to _TIP
_ZOOM = (-0.2, 0.2, -0.5, 0.5)


def _on_lens(x: np.ndarray, value: np.ndarray | float) -> np.ndarray:
    """Return `value` on the lens, and elsewhere the class of the nearer point."""
    return np.where(np.hypot(abs(x[:, 0]) + 0.9, x[:, 1]) < 1, value, x[:, 0] > 0)


def stripes(count: int, x: np.ndarray) -> np.ndarray:
    return _on_lens(x, np.floor(x[:, 1] / _TIP * count / 2) % 2)


def soft_limit(x: np.ndarray) -> np.ndarray:
    return _on_lens(x, 0.5)


_PANELS: dict[str, style.Classifier] = {
    **{f"{count} stripes": partial(stripes, count) for count in (4, 12, 36)},
    "soft limit $u$": soft_limit,
    r"$\{u > 1/4\}$": lambda x: soft_limit(x) > 0.25,
}


@cache
def numbers() -> dict[str, list[float]]:
    """Return, for each panel, the wrongly labelled share of each point's ball, and the risk; then the optimum."""
    left, right = (vs.Problem.from_points([x], [y], eps=1, classes=(0, 1)) for y, x in enumerate(PROBLEM.atoms.points))
    return {
        name: [
            vs.s_psi(left, u, psi="linear"),
            vs.s_psi(right, u, psi="linear"),
            vs.prob_s(PROBLEM, u),
        ]
        for name, u in _PANELS.items()
    } | {"optimum": [vs.solve(PROBLEM).risk]}


def draw() -> Figure:
    figure = style.page(3.45)
    whole, *zooms = figure.subplots(1, 1 + len(_PANELS), width_ratios=[2.75] + [1] * len(_PANELS))
    style.draw_set(whole, _PANELS["4 stripes"], (-2, 2, -1.82, 1.82))
    style.draw_balls(whole, PROBLEM)
    whole.add_patch(Rectangle(_ZOOM[::2], 0.4, 1, fill=False, linewidth=0.8))
    style.point_at(whole, "enlarged", (0.1, 0.5), (0.75, 1.4))
    whole.set_title(rf"$\Psi(t) = \mathbf{{1}}_{{t > p}}$ with $p$ = {P:.2%}", loc="center")
    risk_name = rf"risk $\mathrm{{ProbS}}_\Psi$ (the minimum is {style.number(*numbers()['optimum'])})"
    columns = [["wrong share of the left ball", "wrong share of the right ball", risk_name]]
    for ax, (name, u) in zip(zooms, _PANELS.items(), strict=True):
        style.draw_set(ax, u, _ZOOM)
        style.draw_balls(ax, PROBLEM)
        ax.set_title(name, loc="center")
        *shares, risk = numbers()[name]
        columns.append([*(f"{share:.2%}" + (" > $p$" if share > P else "") for share in shares), style.number(risk)])
    for ax, column in zip([whole, *zooms], columns, strict=True):
        for row, text in enumerate(column):
            place, align = ((1, 0), "right") if ax is whole else ((0.5, 0), "center")
            weight = "bold" if row == 2 and ax is not whole else "normal"
            ax.annotate(text, place, (0, -13 - 12 * row), "axes fraction", "offset points", ha=align, weight=weight)
    style.key(figure, Patch(facecolor=style.UNDECIDED, edgecolor="0.6", lw=0.5, label="$u = 1/2$"), style.ball_key())
    return figure
