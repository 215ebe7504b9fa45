"""The convex relaxation T of [G] Meta Theorem 1, as a linear programme through CVXPY."""

import logging
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varsolve import checks
from varsolve.certificate import ArcPlan, Plan
from varsolve.engines.base import Answer, Method, Task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cvxpy(Method):
    """Minimise Σ mass·(z + Σ_j C[j]·(wrong[j] − z)₊) over u in [0, 1] and one z ≥ 0 for each row.

    The multipliers of the hinges are the attack. `backend` is any installed CVXPY solver.
    """

    backend: str = "HIGHS"
    name = "cvxpy"
    default_arcs = 60_000

    def __call__(self, task: Task) -> Answer:
        import cvxpy as cp

        checks.one_of(self.backend, cp.installed_solvers(), "CVXPY backend")
        form = task.stored_form(weight=20)
        scale = 1000 * max(task.arcs, 1)  # costs far above the solver's absolute tolerances
        u = cp.Variable(task.problem.n_sites, bounds=[0, 1])
        cost, hinges, capacities = 0 * cp.sum(u), [], []
        for rows in form:
            z, excess = cp.Variable(len(rows.mass), nonneg=True), cp.Variable(rows.arcs, nonneg=True)
            wrong = _picker(rows.matrix.indices, u.size) @ (1 - u if rows.label else u)
            hinges.append(excess >= wrong - _picker(rows.row, z.size) @ z)
            capacities.append(scale * rows.mass[rows.row] * rows.matrix.data)
            cost += scale * rows.mass @ z + capacities[-1] @ excess
        programme = cp.Problem(cp.Minimize(cost), hinges)
        log.info("solving the linear programme on %s arcs", f"{task.arcs:,}")
        programme.solve(solver=self.backend)
        if u.value is None:
            raise RuntimeError(f"{self.backend} stopped with status {programme.status}; try method 'cut'")
        plans: list[Plan] = [
            ArcPlan(np.clip(hinge.dual_value, 0, capacity) / np.maximum(capacity, 1e-300))
            for hinge, capacity in zip(hinges, capacities, strict=True)
        ]
        soft = np.clip(u.value, 0, 1).round(9)
        return Answer(task.filled(soft), plans, task.unreached)


def _picker(index: np.ndarray, size: int) -> sparse.csr_array:
    """Return the matrix of x ↦ x[index]."""
    return sparse.csr_array((np.ones(len(index)), index, np.arange(len(index) + 1)), (len(index), size))
