"""The training objective (38) of [G]: a point costs max(ℓ(x), CVaR_p(ℓ)), for a convex loss ℓ.

It lies between the original and the modified objective, but is no integral of 0-1 risks, so it has no one η̂ and needs
a conic solver. Its attack leaves a share of each point in place, and moves the rest as in the original objective.
"""

from dataclasses import replace

import numpy as np

from varsolve import surrogate
from varsolve.certificate import Attack, certify
from varsolve.engines.base import Task
from varsolve.engines.levels import optimal_levels
from varsolve.engines.relaxation import Cvxpy, Hinges, Scores, picker
from varsolve.losses import ConvexLoss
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
    engine.run(cp.Problem(cp.Minimize(cost), constraints + moves), conic=True)

    free = scores.free
    logit = task.problem.extended(loss.logit(scores.found()), free)
    f = np.where(free, loss.minimiser(logit), scores.found())
    form, exposure = [], np.zeros((2, n))
    for home, blocks, move in zip(staying, moving, moves, strict=True):
        moved = np.clip(move.dual_value, 0, n * home.mass) / (n * home.mass)
        form += [_scaled(home, 1 - moved), *(_scaled(block, moved) for block in blocks)]
        # The best reply to f moves a point if that costs more than leaving it.
        cvar = sum(block.mass * surrogate.row_losses(block, loss, f) for block in blocks)
        goes = cvar > home.mass * loss(home.sign * f[home.site])
        exposure += surrogate.exposure([_scaled(home, ~goes), *(_scaled(block, goes) for block in blocks)], f)
    attack = certify(form, optimal_levels(form, n).plans, n)  # exact for these shares, unlike the solver's multipliers
    return surrogate.Levels(logit, f, exposure, np.stack([attack.p0, attack.p1])), attack, free


def _scaled(rows: SparseRows, share: np.ndarray) -> SparseRows:
    return replace(rows, mass=share * rows.mass)
