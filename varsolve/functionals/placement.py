"""A user's classifier as a value on each site of a discrete problem."""

from typing import Any

import numpy as np

from varsolve import checks
from varsolve.discretize import Request, discretize
from varsolve.discretize.nodes import needs_nodes, sampled
from varsolve.errors import InputError
from varsolve.objective import Discrete
from varsolve.problem import Problem
from varsolve.psi import Adversarial, Psi
from varsolve.rows import Rows
from varsolve.sites import Grid, Sites, Voronoi
from varsolve.solution import Solution


def place(problem: Problem, classifier: Any, request: Request, hard: bool) -> tuple[Discrete, np.ndarray]:
    """Return a discrete problem, and on its sites the values of a function, a constant, an array or a solution."""
    if isinstance(classifier, Solution):
        discrete, values = _solution(problem, classifier, request, hard)
    elif callable(classifier) or np.isscalar(classifier):
        discrete, points = sampled(problem, request)
        points = problem.origin.raw(points) if problem.origin else points
        values = classifier(points.copy()) if callable(classifier) else classifier
    else:
        discrete, values = _array(problem, checks.finite(classifier, "the classifier"), request)
    u, n = checks.finite(values, "the classifier"), discrete.n_sites
    if u.shape not in ((), (n,), (n, 1)):
        raise InputError(f"the classifier must give one value for each of the {n} sites, not shape {u.shape}")
    if u.min() < 0 or u.max() > 1:
        raise InputError(f"the classifier's values must lie in [0, 1], but run from {u.min():g} to {u.max():g}")
    if hard and (u % 1).any():
        raise InputError("a set must have the values 0 and 1 only; for a soft classifier use s_psi, prob_s or prob_j")
    return discrete, np.resize(u, n)


def as_seen(psi: Psi, sites: Sites, rows: Rows, u: np.ndarray) -> np.ndarray:
    """Return u as these rows see it. The adversary sees single points, so a cell is as wrong as its worst atom."""
    if not (isinstance(psi, Adversarial) and isinstance(sites, Grid)):
        return u
    seen = u.copy()
    (np.minimum if rows.label else np.maximum).at(seen, sites.cell(sites.atoms), u[sites.shape.prod() :])
    return seen


def _array(problem: Problem, values: np.ndarray, request: Request) -> tuple[Discrete, np.ndarray]:
    """Read an array over the sites that `solve` would use, or over the cells of densities given as arrays."""
    densities = problem.densities
    if densities is not None and isinstance(densities.rho, np.ndarray) and values.shape == densities.rho.shape[1:]:
        discrete, points = sampled(problem, request)
        low, shape = densities.bounds[:, 0], np.array(values.shape)
        return discrete, values.ravel()[
            Grid(low, np.ptp(densities.bounds, axis=1) / shape, shape, points[:0]).cell(points)
        ]
    discrete = discretize(problem, request).problem
    if needs_nodes(problem) and isinstance(discrete.sites, Voronoi):
        raise InputError("under this psi the sites of atoms do not fill their balls; give a function or a solution")
    return discrete, values


def _solution(problem: Problem, solution: Solution, request: Request, hard: bool) -> tuple[Discrete, Any]:
    """Read a solution on its own sites if these settings lead to them, which is exact, and else as a function."""
    layout, ball, values = solution.layout, problem.ball, solution.labels if hard else solution.u
    if layout.dimension != problem.dimension:
        raise InputError(f"the solution has {layout.dimension} coordinates, but the problem has {problem.dimension}")
    if solution.classes == problem.classes[::-1]:
        raise InputError(
            f"the solution has the classes {solution.classes}, and the problem has them the other way round"
        )
    units = [(origin.centre, origin.scale) if origin else (None, None) for origin in (solution.origin, problem.origin)]
    if not all(map(np.array_equal, *units)):
        raise InputError("the solution and the problem are standardised differently; `score` converts between them")
    if member := solution.classifier:  # of a hypothesis class, so it has values between its sites too
        discrete, points = sampled(problem, request)
        return discrete, member.scores(points) > 0 if hard else member.soft(points)
    if ball is None:
        return discretize(problem, request).problem, values
    if needs_nodes(problem) and (solution.eps, solution.norm, solution.psi) == (
        ball.eps,
        ball.norm,
        request.objective.psi.name,
    ):
        discrete = discretize(problem, request).problem
        if np.array_equal(discrete.sites.points, layout.points):
            return discrete, values
    discrete, points = sampled(problem, request)
    return discrete, values[layout.locate(points)]
