"""Risks and perimeters of a set A, and their two extensions to a soft classifier u with values in [0, 1].

A is where class 1 is predicted. A classifier is a function of points (n, d), an array over the sites, or a `Solution`.
Below, m_x is the kernel, ρ0 and ρ1 have a total mass of 1, and Ψ comes from the `Settings`.
"""

from collections.abc import Callable
from typing import Any, TypedDict, Unpack

import numpy as np

from varsolve import checks
from varsolve.coarea import coarea_losses
from varsolve.functionals.placement import as_seen, place
from varsolve.objective import Objective
from varsolve.problem import Problem
from varsolve.rows import Rows
from varsolve.solver import set_up


class Mesh(TypedDict, total=False):
    """The settings of `solve` that choose the sites."""

    mesh: int | None
    cells_per_eps: float | None
    max_memory: float | None


class Settings(Mesh, total=False):
    """The settings of `solve` that a functional takes. What is left out comes from the problem's file, as there."""

    psi: Any
    p: float | None


def r_std(problem: Problem, A: Any, **settings: Unpack[Mesh]) -> float:
    """R_std(A) = ρ0(A) + ρ1(Aᶜ), [G] (1); for a soft classifier, E|u(x) − y|."""
    if isinstance(problem, Problem) and problem.dimension > 3:  # too many for nodes, of which this needs none
        problem = problem.perturbed(eps=0)
    return _integral(problem, A, _with_psi("linear", settings), lambda _, rows, u: rows.wrong(u)[rows.site])


def r_adv(problem: Problem, A: Any, **settings: Unpack[Mesh]) -> float:
    """R_adv(A) = ρ0(the ball meets A) + ρ1(the ball meets Aᶜ), [G] (2)."""
    return _integral(problem, A, _with_psi("adversarial", settings), hard=True)


def r_psi(problem: Problem, A: Any, **settings: Unpack[Settings]) -> float:
    """R_Ψ(A) = ∫ Ψ(m_x(A)) dρ0 + ∫ Ψ(m_x(Aᶜ)) dρ1, the original risk, [G] (7)."""
    return _integral(problem, A, settings, objective="original", hard=True)


def prob_r(problem: Problem, A: Any, **settings: Unpack[Settings]) -> float:
    """ProbR_Ψ(A) = R_std(A) + ProbPer_Ψ(A), the modified risk, [G] (8).

    >>> problem = Problem.from_points([0, 0.8, 2.2], [0, 0, 1], [2, 1, 2], eps=1)
    >>> round(prob_r(problem, lambda x: x > 1.2, psi="cvar", p=0.5), 4)
    0.12
    """
    return _integral(problem, A, settings, hard=True)


def prob_per(problem: Problem, A: Any, **settings: Unpack[Settings]) -> float:
    """ProbPer_Ψ(A) = ∫_Aᶜ Ψ(m_x(A)) dρ0 + ∫_A Ψ(m_x(Aᶜ)) dρ1, [G] (9)."""
    return _integral(problem, A, settings, hard=True, perimeter=True)


def s_psi(problem: Problem, u: Any, **settings: Unpack[Settings]) -> float:
    """S_Ψ(u) = ∫ Ψ(∫ u dm_x) dρ0 + ∫ Ψ(∫ (1 − u) dm_x) dρ1, [G] (31)."""
    return _integral(problem, u, settings, objective="original")


def prob_s(problem: Problem, u: Any, **settings: Unpack[Settings]) -> float:
    """ProbS_Ψ(u) = E|u(x) − y| + ProbJ_Ψ(u), [G] (30)."""
    return _integral(problem, u, settings)


def prob_j(problem: Problem, u: Any, **settings: Unpack[Settings]) -> float:
    """ProbJ_Ψ(u) = ∫ (1 − u)·Ψ(∫ u dm_x) dρ0 + ∫ u·Ψ(∫ (1 − u) dm_x) dρ1, [G] (10)."""
    return _integral(problem, u, settings, perimeter=True)


def t_psi(problem: Problem, u: Any, **settings: Unpack[Settings]) -> float:
    """T(u) = ∫₀¹ R_Ψ({u > t}) dt, the T of [G] Meta Theorem 1 for the original risk."""
    return _integral(problem, u, settings, coarea_losses, objective="original")


def prob_t(problem: Problem, u: Any, **settings: Unpack[Settings]) -> float:
    """T(u) = ∫₀¹ ProbR_Ψ({u > t}) dt = E|u(x) − y| + ProbTV_Ψ(u), the T of [G] Meta Theorem 1 for the modified risk."""
    return _integral(problem, u, settings, coarea_losses)


def prob_tv(problem: Problem, u: Any, **settings: Unpack[Settings]) -> float:
    """ProbTV_Ψ(u) = ∫₀¹ ProbPer_Ψ({u > t}) dt, [G] (19)."""
    return _integral(problem, u, settings, coarea_losses, perimeter=True)


def _with_psi(psi: str, settings: Mesh) -> Settings:
    for key in settings:
        checks.one_of(key, Mesh.__annotations__, "setting")
    return {"psi": psi, **settings}


def _integral(
    problem: Problem,
    classifier: Any,
    settings: Settings,
    losses: Callable[[Objective, Rows, np.ndarray], np.ndarray] = Objective.losses,
    *,
    objective: str = "modified",
    hard: bool = False,
    perimeter: bool = False,
) -> float:
    """Return Σ mass·losses, less the standard risk for a `perimeter`."""
    for key in settings:
        checks.one_of(key, Settings.__annotations__, "setting")
    request = set_up(problem, objective=objective, **settings).request
    discrete, u = place(problem, classifier, request, hard)
    goal, total = request.objective, 0.0
    for rows in discrete.rows:
        seen = as_seen(goal.psi, discrete.sites, rows, u)
        total += (rows.mass * (losses(goal, rows, seen) - perimeter * rows.wrong(u)[rows.site])).sum()
    return float(total)
