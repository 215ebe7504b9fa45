"""[S] Theorems 6 to 9: one attack and one function η̂ solve the game for every loss."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import varsolve as vs
from varsolve.figures import style
from varsolve.plot.marks import COLOURS

PROBLEM = vs.load_problem("normals")
LOSSES = ("logistic", "exponential", "squared", "hinge")
_WINDOW = 3.2
_MARKS = 12  # on each curve


@cache
def numbers() -> dict[str, Any]:
    """Return the densities before and after the attack, η̂, and each loss's minimiser, risk and dual value (15)."""
    solution = vs.solve(PROBLEM, psi="adversarial", loss=LOSSES[0], cells_per_eps=25)
    x, attack = solution.sites[:, 0], solution.attack
    shown, step = abs(x) < _WINDOW, x[1] - x[0]
    others = {loss: solution.with_loss(loss) for loss in LOSSES}
    return {
        "x": x[shown],
        "data": solution.mass[:, shown] / step,
        "attacked": np.stack([attack.p0, attack.p1])[:, shown] / step,
        "eta hat": solution.eta[shown],
        "eta star": attack.eta[shown],
        "f": {loss: other.f[shown] for loss, other in others.items()},
        "risk": {loss: other.risk for loss, other in others.items()},
        "dual": {loss: other.lower_bound for loss, other in others.items()},
    }


def draw() -> Figure:
    figure, found = style.page(3.1), numbers()
    axes = figure.subplots(1, 3, sharex=True)
    for ax, panel in zip(axes, (_draw_attack, _draw_eta, _draw_minimisers), strict=True):
        panel(ax, found)
        ax.set(xlim=(-_WINDOW, _WINDOW), xlabel="$x$")
    return figure


def _key(ax: Axes, **options: Any) -> None:
    ax.legend(loc="upper left", bbox_to_anchor=(0, -0.27), borderaxespad=0, borderpad=0, **options)


def _draw_attack(ax: Axes, found: dict[str, Any]) -> None:
    x, attacked = found["x"], found["attacked"]
    for label, colour in enumerate(COLOURS):
        ax.plot(x, found["data"][label], color=colour, **style.LIMIT)
        ax.plot(x, attacked[label], color=colour)
        side = 2 * label - 1
        ax.annotate("", (side * (1 - PROBLEM.ball.eps), 0.208), (side, 0.208), arrowprops=style.arrow(colour))
        ax.text(side * 0.8, 0.218, rf"$\mathbb{{P}}_{label}^*$", color=colour, ha="center")
    shared = ax.fill_between(
        x, attacked.min(axis=0), color="0.85", lw=0, label=r"$\min(\mathbb{P}_0^*, \mathbb{P}_1^*)$"
    )
    data = Line2D([], [], color=style.INK, label="$N(-1, 1)$ and $N(1, 1)$", **style.LIMIT)
    after = Line2D([], [], color=style.INK, label=rf"attacked, with $\varepsilon$ = {PROBLEM.ball.eps:g}")
    _key(ax, handles=[data, after, shared])
    ax.set(ylim=(0, 0.24), ylabel="density", title="(a) The optimal attack")


def _draw_eta(ax: Axes, found: dict[str, Any]) -> None:
    x, data = found["x"], found["data"]
    ax.plot(x, data[1] / data.sum(axis=0), color=style.INK, label=r"$\eta$ of the data", **style.LIMIT)
    ax.plot(x, found["eta hat"], color=style.INK, label=r"$\hat{\eta}$ of the classifier")
    marks = slice(len(x) // _MARKS // 2, None, len(x) // _MARKS)
    ax.plot(x[marks], found["eta star"][marks], ls="", label=r"$\eta^*$ of the attack", **style.CURVES[1])
    _key(ax)
    ax.set(ylim=(0, 1), ylabel="probability of class 1", title=r"(b) $\hat{\eta}$ is the attack's $\eta^*$")


def _draw_minimisers(ax: Axes, found: dict[str, Any]) -> None:
    every = len(found["x"]) // _MARKS
    for k, (loss, curve) in enumerate(zip(LOSSES, style.CURVES, strict=True)):
        label = f"{loss}: {found['risk'][loss]:.4f} = {found['dual'][loss]:.4f}"
        ax.plot(found["x"], found["f"][loss], markevery=(k * every // 2, 2 * every), label=label, **curve)
    _key(ax, title="risk = dual value", title_fontsize=8.5, alignment="left")
    ax.set(ylabel="$f^*$", title=r"(c) Minimisers $f^* = \alpha_\phi(\hat{\eta})$")
