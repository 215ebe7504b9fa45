"""Choosing a uniform mesh for densities, and finding the mass in its cells."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from varsolve import checks, geometry
from varsolve.discretize.base import Request
from varsolve.errors import InputError, LimitError
from varsolve.geometry import Ball
from varsolve.limits import MAX_MESH_ARCS, rounded_down
from varsolve.problem import Densities, DensityFunction
from varsolve.psi import Psi, Step

_DEFAULT_CELLS = {1: 2048, 2: 256, 3: 64}  # along the longest side
_DEFAULT_ARCS = {1: 1e6, 2: 2e8, 3: 1e9}
_HUGE_BALL_ARCS = 5e6  # for a ball far wider than the data, more arcs would go almost all to the empty cells around it
_SMALL_BALL_ARCS = 1e6
_DESCENT_ARCS = 6e6  # a Ψ that is not concave takes about a thousand passes over them
_NODES = {1: 8, 2: 2, 3: 2}  # Gauss points in a cell, along each axis
_LONG_TAIL = 0.02  # the share of a class that may seem to lie beyond one face of the bounds without a note


@dataclass(frozen=True, eq=False)
class CellMasses:
    """Cell masses (2, *cells) on a mesh with the given `step`, and the error in a risk that lumping them may cause."""

    mass: np.ndarray
    step: np.ndarray
    error: float
    notes: tuple[str, ...] = ()


def sample(densities: Densities, ball: Ball, request: Request, stored: bool) -> CellMasses:
    """Return the densities on the user's mesh, or on a default one; `stored` asks for a smaller default."""
    sides = densities.bounds[:, 1] - densities.bounds[:, 0]
    d = len(sides)
    budget = min(_DEFAULT_ARCS[d], request.default_arcs, 4e6 if stored else np.inf) / request.terms
    budget = budget if request.objective.psi.concave else min(budget, _DESCENT_ARCS)
    if isinstance(densities.rho, np.ndarray):
        if request.uniform:
            raise InputError("mesh and cells_per_eps have no effect on arrays, which are their own mesh")
        result = CellMasses(densities.rho, sides / densities.rho.shape[1:], 0.0)
        # A ball that covers all the data from anywhere would need far more cells around the data than in it.
        while ball.eps > _length(sides, ball) and _arcs(sides, result.step, ball) > max(budget, 1e4):
            result = _merged(result, request)
        refuse_if_large(densities, sides, result.step, ball, request)
        return result
    if request.mesh is not None:
        step = sides.max() / request.mesh
    elif request.cells_per_eps is not None:
        if ball.eps == 0:
            raise InputError("cells_per_eps has no meaning at eps = 0; use mesh")
        step = ball.eps / request.cells_per_eps
    else:
        step = _default_step(sides, ball, budget)
        while step < sides.max() and not request.limits.fits(
            **_needs(densities, sides, np.full(d, step), ball, request)
        ):
            step = ball.eps / (round(ball.eps / step) - 1) if 1.5 < ball.eps / step < 20 else 1.05 * step
        step = _fitted(step, d, ball, request.objective.psi)
    refuse_if_large(densities, sides, np.full(d, step), ball, request)
    return _integrated(densities.rho, densities.bounds, step, request, densities.finest)


def _length(vector: np.ndarray, ball: Ball) -> float:
    """Return the norm of one short vector with no negative entry. Here and below, plain floats beat NumPy's calls."""
    entries = vector.tolist()
    return math.hypot(*entries) if ball.norm == 2 else sum(entries) if ball.norm == 1 else max(entries)


def _steps(lengths: Iterable[float], step: np.ndarray) -> list[float]:
    """Return how many steps go into a length along each axis, up to a number past every limit."""
    return [x / h if x < 1e40 * h else 1e40 for x, h in zip(lengths, step.tolist(), strict=False)]


def _arcs(sides: np.ndarray, step: np.ndarray, ball: Ball) -> float:
    """Return the arcs that a sweep visits, counting the cells around the data at a tenth."""
    cells, radius = list(map(math.ceil, _steps(sides.tolist(), step))), _steps(repeat(ball.eps), step)
    stencil = geometry.ball_volume(len(sides), ball.norm) * math.prod(r + 0.5 for r in radius)
    around = math.prod(n + 2 * r for n, r in zip(cells, radius, strict=True))
    return 2.0 * max(math.prod(cells), around / 10) * max(stencil, 1)


def blur(step: np.ndarray, ball: Ball) -> float:
    """Return the change of ε by which the mesh error is judged: half a cell's diagonal, unless cells are slivers."""
    return min(_length(step, ball) / 2, max(ball.eps, 2 * min(step.tolist())))


def _needs(densities: Densities, sides: np.ndarray, step: np.ndarray, ball: Ball, request: Request) -> dict[str, float]:
    """Return the most cells and stored arcs of this mesh, with the larger ball that `mesh_error` tries."""
    radius = ball.eps + blur(step, ball) if ball.eps else 0
    cells = math.prod(n + 2 for n in _steps((x + 2 * radius for x in sides.tolist()), step))
    if not request.arc_weight:
        return {"cells": cells * request.terms}
    box = math.prod(2.0 * math.floor(r + 0.5) + 1 for r in _steps(repeat(radius), step))
    around = math.prod(_steps(repeat(radius + _length(step, ball)), step))
    rows = 2.0 * math.prod(map(math.ceil, _steps((b - a for a, b in densities.bounds.tolist()), step)))
    rows *= np.count_nonzero(densities.rho) / densities.rho.size if isinstance(densities.rho, np.ndarray) else 1
    arcs = rows * min(box, geometry.ball_volume(len(step), ball.norm) * around) if ball.eps else rows
    return {"cells": cells * request.terms, "arcs": arcs * request.arc_weight * request.terms}


def refuse_if_large(densities: Densities, sides: np.ndarray, step: np.ndarray, ball: Ball, request: Request) -> None:
    """Raise a LimitError that names a mesh that would fit, if this one on a box with these sides does not."""

    def remedy(_: float = 0) -> str:
        longest = np.ptp(densities.bounds, axis=1).max()
        name = "cells_per_eps" if request.cells_per_eps else "mesh"
        setting = value = request.cells_per_eps or float((longest / step).max())
        while value >= 2 or (request.cells_per_eps and value * longest > ball.eps):
            value = rounded_down(0.95 * value)
            value = value if request.cells_per_eps else math.floor(value)
            coarser = step * (setting / value)
            needs = _needs(densities, sides, coarser, ball, request)
            if request.limits.fits(**needs) and _arcs(sides, coarser, ball) <= MAX_MESH_ARCS:
                if isinstance(densities.rho, np.ndarray):
                    return f"use coarser arrays, with at most {value:.0f} cells along the longest side"
                return f"use a coarser mesh: {name} {value:.10g} or less"
        return "use a smaller eps, or leave out atoms far from the densities"

    request.limits.require(remedy, **_needs(densities, sides, step, ball, request))
    if (arcs := _arcs(sides, step, ball)) > MAX_MESH_ARCS:
        raise LimitError(f"this mesh has {arcs:.1e} arcs, past the limit of {MAX_MESH_ARCS:.0e}; {remedy()}")


def _default_step(sides: np.ndarray, ball: Ball, budget: float) -> float:
    """Return a step that divides ε where one fits the budget, since the ball's edge then falls on cell centres."""
    if ball.eps > 2 * _length(sides, ball):
        budget = min(budget, _HUGE_BALL_ARCS)
    step, cube = sides.max() / _DEFAULT_CELLS[len(sides)], np.ones(len(sides))
    while _arcs(sides, step * cube, ball) > budget and step < max(ball.eps, sides.max()):
        step *= 1.05
    # A ball that stays inside its cell perturbs nothing, so a small one gets a finer mesh where that is cheap.
    resolved = ball.eps > step / 2 or _arcs(sides, ball.eps * cube, ball) <= min(budget, _SMALL_BALL_ARCS)
    return ball.eps / max(round(ball.eps / step), 1) if resolved else step


def _fitted(step: float, d: int, ball: Ball, psi: Psi) -> float:
    """Return a step near the given one at which, on a line, a cut under the step Ψ loses a whole number of cells.

    A cut loses what lies within ε·(1 − 2p) of it. That is made a shade more than whole, so that no pair is in a tie.
    """
    reach = ball.eps * (1 - 2 * psi.p) if isinstance(psi, Step) and not psi.concave and d == 1 else 0
    return reach / (round(reach / step) + 1e-3) if reach > step else step


def bayes_risk(mass: np.ndarray, request: Request) -> float:
    """Return the least standard risk of the masses (2, ...) under the request's loss."""
    return float((request.loss.least(*mass) if request.loss else mass.min(axis=0)).sum())


def _merged(fine: CellMasses, request: Request) -> CellMasses:
    mass = fine.mass
    for axis in range(1, mass.ndim):
        mass = np.add.reduceat(mass, np.arange(0, mass.shape[axis], 2), axis)
    return CellMasses(mass, 2 * fine.step, fine.error + bayes_risk(mass, request) - bayes_risk(fine.mass, request))


def _integrated(
    rho: tuple[DensityFunction, DensityFunction], bounds: np.ndarray, step: float, request: Request, finest: float
) -> CellMasses:
    """Integrate by Gauss's rule. The error is its distance from the midpoint rule, plus the rise in Bayes risk."""
    d = len(bounds)
    edges = [np.minimum(step * np.arange(max(math.ceil((b - a) / step - 1e-6), 1) + 1), b - a) for a, b in bounds]
    cells = [len(x) - 1 for x in edges]
    parts = max(_DEFAULT_CELLS[d] // (4 * max(cells)), 1)  # a coarse mesh must not miss the densities' shape
    if min(step, longest := np.ptp(bounds, axis=1).max()) / parts > _NODES[d] * finest:
        raise InputError(
            f"a density is only {finest:.2g} wide, so this mesh could miss it; make it an atom, narrow the bounds, "
            f"or use mesh {math.ceil(longest / _NODES[d] / finest):.10g} or more"
        )
    edges = [
        np.interp(np.arange(n * parts + 1) / parts, np.arange(n + 1), x) for n, x in zip(cells, edges, strict=True)
    ]
    volume = geometry.lattice_points([np.diff(x) for x in edges]).prod(axis=1)

    def at(node: np.ndarray) -> np.ndarray:
        axes = [a + x[:-1] + np.diff(x) * z for a, x, z in zip(bounds[:, 0], edges, node, strict=True)]
        points = geometry.lattice_points(axes)
        return volume * np.stack([_evaluate(function, points, f"rho{label}") for label, function in enumerate(rho)])

    mass, bayes = np.zeros((2, len(volume))), 0.0
    for node, weight in zip(*geometry.gauss_rule(_NODES[d], d), strict=True):
        part = at(node) * weight
        mass, bayes = mass + part, bayes + bayes_risk(part, request)
    lumped = mass.reshape(2, *(k for n in cells for k in (n, parts))).sum(axis=tuple(range(2, 2 * d + 1, 2)))
    misplaced = abs(mass - at(np.full(d, 0.5))).sum()
    error = bayes_risk(np.full((2, 1), misplaced), request) + bayes_risk(lumped, request) - bayes
    notes = tuple(
        f"rho{label} has not died out at the bounds, so the problem leaves out any of its mass that lies beyond them."
        for label, part in enumerate(mass.reshape(2, *(n * parts for n in cells)))
        if finest == np.inf and _has_tail(part, edges)  # a problem file, which knows its shapes, has checked them
    )
    return CellMasses(lumped, np.full(d, step), float(error), notes)


def _has_tail(mass: np.ndarray, edges: list[np.ndarray]) -> bool:
    """Whether a marginal falls towards a face, but so slowly that much would lie beyond it at that rate.

    One that is level or rises there, as a uniform or an exponential density does, is taken to end at the face.
    """
    for axis, widths in enumerate(map(np.diff, edges)):
        density = np.moveaxis(mass, axis, 0).reshape(len(widths), -1).sum(axis=1) / widths
        for outer, inner in [(0, 1), (-1, -2)] * (len(widths) > 1):
            if 0 < density[outer] < (1 - 1e-6) * density[inner]:
                rate = math.log(density[inner]) - math.log(density[outer])
                if density[outer] * (widths[outer] + widths[inner]) / 2 > _LONG_TAIL * rate * mass.sum():
                    return True
    return False


def _evaluate(function: DensityFunction, points: np.ndarray, name: str) -> np.ndarray:
    values = checks.masses(function(points), name)
    if values.size not in (1, len(points)):
        raise InputError(
            f"{name} must map points of shape {points.shape} to one value each, not to shape {values.shape}"
        )
    return np.broadcast_to(values.ravel(), len(points))
