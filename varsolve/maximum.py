"""The training objective (38) of [G]: a point costs max(ℓ(x), CVaR_p(ℓ)), for a convex loss ℓ.

It lies between the original and the modified objective, but is no integral of 0-1 risks, so it has no one η̂ and needs
a conic solver. Its attack leaves a share of each point in place, and moves the rest as in the original objective.
"""

from dataclasses import replace

import numpy as np

from varsolve import surrogate
from varsolve.certificate import Attack, certify
from varsolve.coarea import over_rows
from varsolve.engines.base import Task
from varsolve.engines.levels import optimal_levels
from varsolve.engines.relaxation import Cvxpy, Hinges, Scores, picker
from varsolve.losses import ConvexLoss
from varsolve.psi import Psi
from varsolve.rows import SparseRows


def minimise_maximum(task: Task, engine: Cvxpy) -> tuple[surrogate.Levels, Attack, np.ndarray]:
    """Return the best scores, a checked attack, and the sites whose score does not matter."""
    import cvxpy as cp

    loss, n = task.loss, task.problem.n_sites
    assert isinstance(loss, ConvexLoss)
    task.require_arcs(engine.arc_weight)
    terms, points = task.objective.psi.terms(), [rows.stored() for rows in task.problem.stored.rows]
    staying = [rows.capacities(1, np.inf, own=True) for rows in points]
    moving = [[rows.capacities(share, p, own=False) for share, p in terms] for rows in points]
    scores = Scores(cp, loss, [*staying, *(rows for blocks in moving for rows in blocks)], n)

    cost, constraints, moves = 0, list(scores.constraints), []
    for rows, blocks in zip(points, moving, strict=True):
        paid = cp.Variable(len(rows.mass))
        wrong = scores.loss[rows.label]
        hinges = [Hinges(cp, block, wrong) for block in blocks]
        constraints += [paid >= picker(rows.site, n) @ wrong, *(block.constraint for block in hinges)]
        moves.append(paid >= sum(share * block.cost for (share, _), block in zip(terms, hinges, strict=True)))
        cost += n * rows.mass @ paid
    programme = cp.Problem(cp.Minimize(cost), constraints + moves)
    for tight in False, True:  # the solver's own tolerances are several times faster, and often enough
        engine.run(programme, conic=True, tight=tight)
        logit = task.problem.extended(loss.logit(scores.found()), scores.free)
        f = np.where(scores.free, loss.minimiser(logit), scores.found())
        moved = [np.clip(move.dual_value / (n * rows.mass), 0, 1) for move, rows in zip(moves, points, strict=True)]
        form = _mixed(staying, moving, moved)
        attack = certify(form, optimal_levels(form, n).plans, n)  # exact for these shares, unlike the multipliers
        goes = [_pays_to_move(task.objective.psi, rows, loss, f) for rows in points]
        exposure = surrogate.exposure(_mixed(staying, moving, goes), f)
        if loss.cost(exposure, f).sum() - task.bound(attack) <= task.tol:
            break
    return surrogate.Levels(logit, f, exposure, attack.arrived), attack, scores.free


def _pays_to_move(psi: Psi, rows: SparseRows, loss: ConvexLoss, f: np.ndarray) -> np.ndarray:
    """Return for which points CVaR(ℓ) exceeds ℓ(x)."""
    cost = loss(rows.sign * f)
    return over_rows(psi, rows, np.zeros(len(rows.mass)), cost) > cost[rows.site]


def _mixed(staying: list[SparseRows], moving: list[list[SparseRows]], moved: list[np.ndarray]) -> list[SparseRows]:
    """Return the normal form in which each point moves this share of its mass, and leaves the rest in place."""
    form = []
    for home, blocks, share in zip(staying, moving, moved, strict=True):
        form += [replace(home, mass=(1 - share) * home.mass)]
        form += [replace(block, mass=share * block.mass) for block in blocks]
    return form
