"""The training objective (38) of [G]: a point costs max(ℓ(x), CVaR_p(ℓ)), for a convex loss ℓ.

It lies between the original and the modified objective, but is no integral of 0-1 risks. Its attack leaves a share of
each point in place, and moves the rest as in the original objective. Where no share need stay, as is usual on a mesh,
cuts find the optimum. Otherwise there is no one η̂, and it needs a conic solver.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from varsolve import surrogate
from varsolve.certificate import Attack, certify
from varsolve.coarea import over_rows
from varsolve.discretize import Request, discretize
from varsolve.discretize.base import Judged
from varsolve.engines.base import Method, Task
from varsolve.engines.levels import optimal_levels
from varsolve.engines.relaxation import Cvxpy, Hinges, Scores
from varsolve.errors import LimitError
from varsolve.losses import ConvexLoss
from varsolve.minimise import minimise
from varsolve.outcome import Bound, Outcome
from varsolve.problem import Problem
from varsolve.psi import Psi
from varsolve.rows import Rows, picker


class _Found(NamedTuple):
    """Scores, a checked attack, the sites whose score does not matter, and the gap between the two."""

    levels: surrogate.Levels
    attack: Attack
    free: np.ndarray
    gap: float


def minimise_maximum(problem: Problem, request: Request, engine: Method) -> Outcome:
    """Return the best scores. Unless the engine is `Cvxpy`, cuts go first, but not on atoms alone, where they fail."""
    if isinstance(engine, Cvxpy):
        return _outcome(problem, request, engine)[0]
    conic = replace(request, default_arcs=Cvxpy.default_arcs, arc_weight=Cvxpy.arc_weight)
    if problem.atoms and not problem.densities:
        return _outcome(problem, conic, Cvxpy())[0]
    outcome, gap = _outcome(problem, request, engine)
    with suppress(LimitError):  # the cuts' bounds are better than a refusal
        outcome = outcome if gap <= request.tol else _outcome(problem, conic, Cvxpy())[0]
    return outcome


def _outcome(problem: Problem, request: Request, engine: Method) -> tuple[Outcome, float]:
    """Return what this engine finds, and its gap. The sites and their error are those of the original objective."""
    original = replace(request, objective=replace(request.objective, modified=False))
    model = discretize(problem, original)
    task = request.task(model.problem)
    levels, attack, free, gap = _by_cones(task, engine) if isinstance(engine, Cvxpy) else _by_cuts(task, engine)
    if model.proof is not None and request.loss:
        error = replace(levels, proof=model.proof).mesh_error(request.loss)
        proved = model.mesh_error(levels.logit, levels.risk(request.loss))[1]
    else:
        error, proved = model.mesh_error(levels.logit, original.task(model.problem).risk(levels.logit))
    judged, labels = Judged(model.problem, error, proved, notes=model.notes, proof=model.proof), levels.f > 0
    return Outcome(judged, model.problem.sites, labels, labels, free, Bound.of(attack), [], levels, engine.name), gap


def _by_cuts(task: Task, engine: Method) -> _Found:
    """Return the minimiser of the original objective, whose attack is feasible here too."""
    assert task.loss is not None
    original = replace(task, objective=replace(task.objective, modified=False), tol=task.tol / 2)
    answer, logit, attack = minimise(original, engine)
    return _scored(task, logit, task.loss.minimiser(logit), attack, answer.free)


def _by_cones(task: Task, engine: Cvxpy) -> _Found:
    """Return the minimiser that a conic solver finds."""
    import cvxpy as cp

    loss, n = task.loss, task.problem.n_sites
    assert isinstance(loss, ConvexLoss)
    task.require_arcs(engine.arc_weight)
    terms, points = task.objective.psi.terms(), [rows.stored() for rows in task.problem.stored.rows]
    scores = Scores(cp, loss, [rows.capacities(1, 1, own=True) for rows in points], n)

    cost, constraints, moves = 0, list(scores.constraints), []
    for rows in points:
        paid, wrong = cp.Variable(len(rows.mass)), scores.loss[rows.label]
        hinges = [(c, Hinges(cp, rows.capacities(c, p, own=False), wrong)) for c, p in terms if p < 1]
        mean = sum(c / p for c, p in terms if p >= 1) * rows.matrix @ wrong  # from p = 1 on, CVaR is linear
        constraints += [paid >= picker(rows.site, n) @ wrong, *(block.constraint for _, block in hinges)]
        moves.append(paid >= sum((c * block.cost for c, block in hinges), mean))
        cost += n * rows.mass @ paid
    programme, weights = cp.Problem(cp.Minimize(cost), constraints + moves), [n * rows.mass for rows in points]
    for tight in False, True:  # the solver's own tolerances are several times faster, and often enough
        engine.run(programme, conic=True, tight=tight)
        logit = task.problem.extended(loss.logit(scores.found()), scores.free)
        f = np.where(scores.free, loss.minimiser(logit), scores.found())
        moved = [np.clip(move.dual_value, 0, w) / w for move, w in zip(moves, weights, strict=True)]
        form = [rows.stored() for rows in _mixed(task.objective.psi, points, moved)]
        attack = certify(form, optimal_levels(form, n).plans, n)  # exact for these shares, unlike the multipliers
        if (found := _scored(task, logit, f, attack, scores.free)).gap <= task.tol:
            break
    return found


def _scored(task: Task, logit: np.ndarray, f: np.ndarray, attack: Attack, free: np.ndarray) -> _Found:
    """Return the scores f with their best reply, in which a point moves if CVaR(ℓ) exceeds ℓ(x)."""
    loss, psi, goes = task.loss, task.objective.psi, []
    assert loss is not None
    for rows in task.problem.rows:
        cost = loss(rows.sign * f)
        goes.append(over_rows(psi, rows, np.zeros(len(rows.mass)), cost) > cost[rows.site])
    exposure = surrogate.exposure(_mixed(psi, task.problem.rows, goes), f)
    levels = surrogate.Levels(logit, f, exposure, attack.arrived)
    return _Found(levels, attack, free, levels.risk(loss) - task.bound(attack))


def _mixed(psi: Psi, points: Sequence[Rows], moved: Sequence[np.ndarray]) -> list[Rows]:
    """Return the normal form in which each point moves this share of its mass, and leaves the rest in place."""
    form = []
    for rows, share in zip(points, moved, strict=True):
        form += [replace(rows, mass=(1 - share) * rows.mass).capacities(1, np.inf, own=True)]
        form += [replace(rows, mass=share * rows.mass).capacities(c, p, own=False) for c, p in psi.terms()]
    return form
