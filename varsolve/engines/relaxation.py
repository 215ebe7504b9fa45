"""Convex programmes through CVXPY: the relaxation T of [G] Meta Theorem 1, and the same for a surrogate loss."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from varsolve import checks, surrogate
from varsolve.certificate import ArcPlan
from varsolve.engines.base import Answer, Method, Task
from varsolve.losses import ConvexLoss, Logistic
from varsolve.rows import SparseRows, picker

log = logging.getLogger(__name__)

# The attack is only about as accurate as the square root of these tolerances, and small masses force short steps.
_CLARABEL = {"tol_gap_abs": 1e-13, "tol_gap_rel": 1e-13, "tol_feas": 1e-13}
_CLARABEL |= {"max_step_fraction": 0.9, "min_switch_step_length": 1e-3, "min_terminate_step_length": 1e-7}


class Hinges:
    """The `cost` z + Σ_j C[j]·(wrong[j] − z)₊ of each row of a block, with one z ≥ 0 for each."""

    def __init__(self, cp: Any, rows: SparseRows, wrong: Any) -> None:
        self.rows, C = rows, rows.matrix
        z, excess = cp.Variable(len(rows.mass), nonneg=True), cp.Variable(rows.arcs, nonneg=True)
        self.constraint = excess >= picker(C.indices, C.shape[1]) @ wrong - picker(rows.row, z.size) @ z
        self.cost = z + sparse.csr_array((C.data, np.arange(rows.arcs), C.indptr), (z.size, rows.arcs)) @ excess

    def plan(self, weight: np.ndarray) -> ArcPlan:
        """Return the multipliers as an attack, given the weight of each row's cost in the objective."""
        capacity = weight[self.rows.row] * self.rows.matrix.data
        return ArcPlan(np.clip(self.constraint.dual_value, 0, capacity) / np.maximum(capacity, 1e-300))


class Scores:
    """A score for each site that both classes reach, and each class's loss there. Elsewhere the loss can be 0."""

    def __init__(self, cp: Any, loss: ConvexLoss, form: Sequence[SparseRows], n_sites: int) -> None:
        self.bound, self.reached = loss.bound, np.zeros((2, n_sites), bool)
        for rows in form:
            self.reached[rows.label, rows.matrix.indices[rows.mass[rows.row] > 0]] = True
        self.contested = np.flatnonzero(self.reached.all(axis=0))
        self.free = self.reached.sum(axis=0) == 0
        count = max(len(self.contested), 1)  # CVXPY has no empty variables
        self.f, ceiling = cp.Variable(count, bounds=[-loss.bound, loss.bound]), cp.Variable((2, count))
        self.constraints = [ceiling[k] >= loss.expression(cp, (2 * k - 1) * self.f) for k in (0, 1)]
        self.loss = [picker(self.contested, n_sites).T @ ceiling[k, : len(self.contested)] for k in (0, 1)]

    def found(self) -> np.ndarray:
        """Return the scores of all sites."""
        f = np.where(self.reached[1], self.bound, -self.bound)
        f[self.contested] = np.clip(self.f.value[: len(self.contested)], -self.bound, self.bound)
        return f


@dataclass(frozen=True)
class Cvxpy(Method):
    """Minimise Σ mass·(z + Σ_j C[j]·(wrong[j] − z)₊), where `wrong` is a soft error or a convex loss of the score.

    The multipliers of the hinges are the attack. `backend` is any installed CVXPY solver; HiGHS has no cones, so
    Clarabel stands in for it under a surrogate loss.
    """

    backend: str = "HIGHS"
    name = "cvxpy"
    default_arcs = 60_000
    arc_weight = 20

    @property
    def takes_any_psi(self) -> bool:
        return self.backend == "HIGHS"

    def __call__(self, task: Task) -> Answer:
        import cvxpy as cp

        scale = 1000 * max(task.arcs, 1)  # costs far above the solver's absolute tolerances
        u = cp.Variable(task.problem.n_sites, bounds=[0, 1])
        blocks = [Hinges(cp, rows, 1 - u if rows.label else u) for rows in task.stored_form(self.arc_weight)]
        cost = sum((scale * block.rows.mass @ block.cost for block in blocks), 0 * cp.sum(u))
        self.run(cp.Problem(cp.Minimize(cost), [block.constraint for block in blocks]), conic=False)
        plans = [block.plan(scale * block.rows.mass) for block in blocks]
        return Answer(task.filled(np.clip(u.value, 0, 1).round(9)), plans, task.unreached)

    def levels(self, task: Task) -> Answer:
        import cvxpy as cp

        # Every strictly convex loss has a minimiser in the order of η̂, and its attack is optimal for all others.
        loss = task.loss if isinstance(task.loss, ConvexLoss) and task.loss.strict else Logistic()
        form, scale = task.stored_form(self.arc_weight), task.problem.n_sites
        scores = Scores(cp, loss, form, task.problem.n_sites)
        blocks = [Hinges(cp, rows, scores.loss[rows.label]) for rows in form]
        cost = sum(scale * block.rows.mass @ block.cost for block in blocks)
        self.run(cp.Problem(cp.Minimize(cost), scores.constraints + [block.constraint for block in blocks]), conic=True)
        f, free = scores.found(), scores.free
        logit = surrogate.calibrated(f, surrogate.exposure(form, f))
        plans = [block.plan(scale * block.rows.mass) for block in blocks]
        return Answer(task.problem.extended(logit, free), plans, free)

    def run(self, programme: Any, conic: bool, tight: bool = True) -> None:
        """Solve a programme with this backend. The certificate, not its status, judges the accuracy."""
        backend = checks.one_of(self.backend, _backends(), "CVXPY backend")
        backend = "CLARABEL" if conic and backend == "HIGHS" else backend
        log.info("solving a convex programme with %s", backend)
        options = {"accept_unknown": True} | (_CLARABEL if tight else {}) if backend == "CLARABEL" else {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            programme.solve(solver=backend, **options)
        if programme.variables()[0].value is None:
            raise RuntimeError(f"{backend} stopped with status {programme.status}; try method 'cut'")


@cache
def _backends() -> list[str]:
    """Return CVXPY's solvers. It tries to import each, which takes as long as a small solve."""
    import cvxpy as cp

    return cp.installed_solvers()
