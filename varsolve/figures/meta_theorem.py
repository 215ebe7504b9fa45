"""[G] Meta Theorem 1: T ≤ S makes the superlevel sets of a soft minimiser optimal, and that needs a concave Ψ."""

from functools import cache, partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import varsolve as vs
from varsolve.figures import example1, style

PROBLEM = vs.load_problem("normals")
SETTINGS: dict[str, Any] = {"psi": "cvar", "p": 0.25, "cells_per_eps": 20}
LEVELS = (np.arange(20) + 0.5) / 20
STEPS = 6
ON_LENS: dict[str, dict[str, Any]] = {"cvar": {"psi": "cvar", "p": 0.05}, "step": {"psi": "step", "p": example1.P}}
_LEVEL_AXES: dict[str, Any] = {"xlabel": r"level $\tau$", "ylabel": r"$R(\{u > \tau\})$", "xlim": (0, 1)}


def ramp(x: np.ndarray) -> np.ndarray:
    return np.clip(0.5 + x[:, 0] / 6, 0, 1)


def _scores(problem: vs.Problem, u: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """Return S(u), T(u) and R({u > t}) at the `LEVELS`, for a function or an array u."""
    sets = [(lambda x, t=t: u(x) > t) if callable(u) else u > t for t in LEVELS]
    return {
        "S": vs.s_psi(problem, u, **settings),
        "T": vs.t_psi(problem, u, **settings),
        "R": [vs.r_psi(problem, A, **settings) for A in sets],
    }


@cache
def numbers() -> dict[str, Any]:
    """Return the iterates of a descent with their scores, and the scores of Example 1's u under each Ψ."""
    solve = partial(vs.solve, PROBLEM, objective="original", **SETTINGS)
    optimum = solve()
    u = [ramp(optimum.sites), *(solve(method=vs.Gradient(start=ramp, steps=k + 1), tol=1).u for k in range(STEPS))]
    return {
        "optimum": optimum.risk,
        "x": optimum.sites[:, 0],
        "u": u,
        "scores": [_scores(PROBLEM, iterate, SETTINGS) for iterate in u],
        "lens": {name: _scores(example1.PROBLEM, example1.soft_limit, psi) for name, psi in ON_LENS.items()},
        "lens optima": [vs.solve(example1.PROBLEM, objective="original", **psi).risk for psi in ON_LENS.values()],
    }


def draw() -> Figure:
    figure = style.page(4.6)
    grid = figure.add_gridspec(2, hspace=0.04)
    top, bottom = map(figure.add_subfigure, [grid[0], grid[1]])
    top.suptitle(
        rf"Projected gradient on $S$, for $N(-1, 1)$ against $N(1, 1)$ and $\Psi(t) = \min(t/{SETTINGS['p']}, 1)$"
    )
    _draw_descent(*top.subplots(1, 3))
    bottom.suptitle("The soft minimiser of Example 1, with $u = 1/2$ where the two balls overlap")
    _draw_lens(*bottom.subplots(1, 2, sharey=True))
    return figure


def _draw_descent(iterates: Axes, descent: Axes, levels: Axes) -> None:
    found = numbers()
    for k, curve in zip((STEPS, 2, 0), style.CURVES, strict=False):
        iterates.plot(found["x"], found["u"][k], label=f"$u_{k}$", markevery=(k * 5, 30), **curve)
        levels.plot(LEVELS, found["scores"][k]["R"], **curve)
    iterates.set(title="(a) Iterates", xlabel="$x$", ylabel="$u_k(x)$", xlim=(-4, 4))
    iterates.legend(reverse=True, handlelength=1.4, borderaxespad=0.1)

    S, T = ([scores[name] for scores in found["scores"]] for name in "ST")
    descent.fill_between(range(STEPS + 1), T, S, color="0.92")
    descent.plot(S, label="$S(u_k)$", color=style.GREY, marker="D")
    descent.plot(T, label="$T(u_k)$", **style.CURVES[3])
    descent.set(title=r"(b) $T \leq S$ at every step", xlabel="step $k$", ylabel="value", ylim=(0.13, 0.92))
    descent.legend()
    levels.set(title="(c) Their superlevel sets", ylim=(0.215, 0.52), **_LEVEL_AXES)
    for ax in descent, levels:
        _level(ax, found["optimum"], rf"$\min R$ = {found['optimum']:.4f}")


def _draw_lens(concave: Axes, step: Axes) -> None:
    found = numbers()
    for ax, scores in zip((concave, step), found["lens"].values(), strict=True):
        ax.plot(LEVELS, scores["R"], **style.CURVES[0])
        ax.set(ylim=(-0.1, 0.56), **_LEVEL_AXES)
        ax.tick_params(labelleft=True)
    concave.set_title(rf"(d) Concave, $\min(t/{ON_LENS['cvar']['p']}, 1)$: every level is optimal")
    for ax, optimum, equals in zip((concave, step), found["lens optima"], ("T(u) = S(u)", "S(u)"), strict=True):
        _level(ax, optimum, rf"$\min R = {equals}$ = {style.number(optimum)}")
    S, T = (found["lens"]["step"][name] for name in "ST")
    step.set_title(rf"(e) Step, $\mathbf{{1}}_{{t > {example1.P:.4f}}}$: no level is optimal")
    step.fill_between([0, 1], S, T, color="0.92")
    step.text(0.5, (S + T) / 2, "$T(u) > S(u)$", ha="center", va="center")
    _level(step, T, f"$T(u)$ = {style.number(T)}")


def _level(ax: Axes, value: float, text: str) -> None:
    ax.axhline(value, color=style.GREY, zorder=1.5, **style.LIMIT)
    ax.annotate(text, (0.03, value), (0, -5), ("axes fraction", "data"), "offset points", va="top")
