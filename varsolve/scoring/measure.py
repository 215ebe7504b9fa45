"""A subject's risk on a problem, by the route that suits them."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from varsolve import checks
from varsolve.discretize import Model, Request, needs_cells
from varsolve.discretize.nodes import needs_nodes, sampled
from varsolve.errors import LimitError
from varsolve.problem import Problem
from varsolve.psi import Adversarial
from varsolve.scoring.criterion import Criterion
from varsolve.scoring.points import PointCosts
from varsolve.scoring.result import Risk
from varsolve.scoring.subject import Subject
from varsolve.solution import Solution

MAX_EFFORT = 100


@dataclass(frozen=True, eq=False)
class Meter:
    """Measures risks on a problem under the settings of a request."""

    problem: Problem
    request: Request
    effort: float

    def __post_init__(self) -> None:
        if checks.number(self.effort, "effort") > MAX_EFFORT:
            raise LimitError(f"effort is {self.effort:g}, past the limit of {MAX_EFFORT}")

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.request.objective, self.request.loss, self.request.maximum)

    def on_own_sites(self, model: Model, f: np.ndarray) -> Risk:
        """Return the risk of scores on the sites of the problem's model."""
        how = "sampled" if model.sampled else "mesh" if self.problem.densities else "exact"
        return self._risk(*self.criterion.on_sites(model.problem, f), how)

    def of(self, subject: Subject, optimum: Solution | None = None, fitted: Problem | None = None) -> Risk:
        """Return a subject's risk. A search also tries the attack of the `optimum`, and heads for `fitted` rows."""
        problem, psi, nodes = self.problem, self.request.objective.psi, needs_nodes(self.problem)
        self.criterion.require_scores(subject)
        if problem.densities or problem.space:
            return self._on_sampled_sites(subject, self.request, "mesh" if problem.densities else "exact")
        if nodes and problem.kernel.on_data and not isinstance(psi, Adversarial):
            request = replace(self.request, mesh=None, cells_per_eps=None)  # they are meant for the optimum
            return self._on_sampled_sites(subject, request, "searched" if psi.sees_only_support else "sampled")

        assert problem.atoms is not None and problem.ball is not None
        atoms, ball = problem.atoms, self.request.seen(problem.ball)
        node = (atoms.mass > 0).ravel().nonzero()[0]  # each class on each atom
        label = node >= len(atoms.points)
        X = atoms.points.take(node - len(atoms.points) * label, axis=0)
        cloud = PointCosts(X, label, ball, problem.kernel, self.criterion, not needs_cells(problem, psi))
        landmarks = np.r_[atoms.points, fitted.atoms.points] if fitted and fitted.atoms else atoms.points
        hints = np.zeros(0, np.intp), cloud.X[:0]
        if optimum and optimum.attack and cloud.support_only and nodes and not subject.rule:
            side, point, site, _ = optimum.attack.moves()
            row = np.cumsum(atoms.mass > 0).reshape(2, -1)[side, point] - 1
            hints = row, optimum.attack.place(point, site, np.random.default_rng(0), side)[1]
        *costs, how = cloud.costs(subject, landmarks, hints, self.effort)
        mass = checks.normalised(atoms.mass).take(node)
        cost, own = (np.bincount(node, mass * values, atoms.mass.size).reshape(2, -1) for values in costs)
        return self._risk(cost, own, how)

    def _on_sampled_sites(self, subject: Subject, request: Request, how: str) -> Risk:
        discrete, points = sampled(self.problem, request)
        return self._risk(*self.criterion.on_sites(discrete, self.criterion.values(subject, points)), how)

    def _risk(self, cost: np.ndarray, own: np.ndarray, how: str) -> Risk:
        """Return the record, given Σ mass·cost and Σ mass·ℓ(x) for each class and site. Atoms come first in those."""
        atoms, origin = self.problem.atoms, self.problem.origin
        rows, weights, losses = np.zeros(0, np.intp), np.zeros(0), np.zeros(0)
        if atoms is not None and self.problem.densities is None:
            rows, n = (atoms.index >= 0).nonzero()[0], len(atoms.points)
            (w0, w1), atom = atoms.row_mass.take(rows, axis=1), atoms.index.take(rows)
            weights, place = w0 + w1, atom + n * (w1 > w0)
            losses = cost[:, :n].take(place) / checks.normalised(atoms.mass).take(place)
            rows = origin.rows if origin and len(origin.rows) == len(rows) else rows
        lost = self.criterion.loses(losses).nonzero()[0]
        lost = rows.take(lost.take(np.argsort(-losses.take(lost).round(12), kind="stable")))
        bounded = self.request.loss is None
        return Risk(float(cost.sum()), float(own.sum()), how, bounded, origin, rows, weights, losses, lost)


def same_sites(solution: Solution, optimum: Solution) -> bool:
    """Whether the two were found on the same sites, for the same balls."""
    a: Any = solution.layout  # every kind is a dataclass
    return (
        type(solution.layout) is type(optimum.layout)
        and (solution.eps, solution.norm, solution.closed) == (optimum.eps, optimum.norm, optimum.closed)
        and all(np.array_equal(getattr(a, part.name), getattr(optimum.layout, part.name)) for part in fields(a))
    )
