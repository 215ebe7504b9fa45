"""Atoms under a non-concave Ψ: cells are halved until a hard classifier does as well as the soft one.

The bound holds for every classifier on the continuum, so the optima with and without a mesh both lie in the gap.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from varsolve import geometry
from varsolve.discretize import Request
from varsolve.discretize.balls import Balls
from varsolve.discretize.cells import plant
from varsolve.discretize.leaves import Leaves
from varsolve.discretize.refinement import budget, worst
from varsolve.geometry import Ball
from varsolve.neighbours import close_pairs
from varsolve.nonconcave.conflicts import Pairs, conflict_bound, exceeds, homes, keeping, overlapping
from varsolve.nonconcave.descent import FINE_WIDTHS
from varsolve.nonconcave.exact import branch_and_bound
from varsolve.nonconcave.search import Search
from varsolve.nonconcave.tangents import tangent_bound
from varsolve.objective import Discrete
from varsolve.outcome import Bound
from varsolve.problem import Problem
from varsolve.sites import Tree

_ARCS = 200_000
_FIRST_ARCS, _FIRST_ACROSS = 60_000, 8  # at most, on the first mesh
_CHEAP_ARCS = 20_000  # below this, splitting goes on without progress
_MAX_ROUNDS = 24
_PATIENCE = 4  # rounds without progress after which nothing is left to gain by splitting


def split_cells(problem: Problem, request: Request, steps: int, exact: bool) -> Search:
    """Return the search on the last mesh. With `exact`, small problems also go through branch and bound."""
    assert problem.atoms is not None and problem.ball is not None
    balls = Balls(problem.atoms, problem.ball, problem.kernel, request)
    across = _lattice(balls) if balls.d == 1 else _affordable(balls)
    balls = Balls(problem.atoms, problem.ball, problem.kernel, replace(request, cells_per_eps=across))
    forest = plant(balls)
    objective = request.objective
    previous: Search | None = None
    kept, idle = None, 0  # the rows that branch and bound keeps, and the rounds without progress
    for number in range(_MAX_ROUNDS):
        outer, inner = problems(leaves := Leaves(forest))
        search = Search(request.task(outer), steps)
        floor, uncovered = continuum_bound(problem, request, inner)
        search.prove(floor)
        if previous is None:
            search.offer_plain()
        else:
            if problem.kernel.density is None:  # otherwise the shares are sampled, and only the latest are trusted
                search.prove(previous.bound)
            parent = _parents(previous.task.problem, outer)
            search.offer(previous.labels[parent])
            search.improve(previous.u[parent], FINE_WIDTHS[3:])
        due = exact and not search.done and number % 3 == 2
        if due and (result := branch_and_bound(inner, objective, whole=False, insist=False)):
            search.prove(result[0])
            kept = result[2]
        if (wanted := kept or uncovered) and not search.done:
            served, u = keeping(outer.stored, wanted)
            search.improve(u, FINE_WIDTHS, served)
        if not search.done:
            search.prove(tangent_bound(inner, objective, search.u))
        settled = previous is not None and previous.soft_risk - request.tol <= search.soft_risk
        idle = idle + 1 if settled and search.risk <= search.soft_risk + request.tol else 0
        if search.done or (idle >= _PATIENCE and outer.arcs > _CHEAP_ARCS):
            break
        blame = np.bincount(leaves.exact.leaf, _blame(search, inner, wanted)[balls.first :], leaves.count)
        if not len(cubes := worst(forest, blame, leaves.depth, budget(balls, _ARCS, 0, _ARCS, 0), 0.98)):
            break
        forest.split(cubes)
        previous = search
    return search


def problems(leaves: Leaves) -> tuple[Discrete, Discrete]:
    """Return the problems with the exact and with the inner shares, on the same sites."""
    balls, sites = leaves.forest.balls, leaves.tree()
    outer, inner = (balls.problem(shares.matrices(), sites) for shares in (leaves.exact, leaves.inner))
    return outer, inner


def _affordable(balls: Balls) -> int | None:
    """Return the cells across ε to start from: a descent costs nearly as much on coarser ones, and finds less."""
    across = (budget(balls, _FIRST_ARCS, 0, _FIRST_ARCS, 0) / balls.n) ** (1 / balls.d) / 2
    return min(int(across), _FIRST_ACROSS) if across >= 2 and balls.kernel.density is None else None


def _lattice(balls: Balls) -> int | None:
    """Return the fewest cells across ε whose edges hold, on a line, every place where a share reaches p exactly.

    Round inputs have such ties, as the points 0 and 1.6 do at ε = 1 and p = 0.1, and halving alone never finds them.
    """
    x, p = balls.points, balls.request.objective.psi.p
    if p is None or not balls.kernel.uniform:
        return None
    counts = np.arange(1, min(200, _CHEAP_ARCS // (2 * len(x))) + 1)
    edges = np.outer(counts, np.r_[2 * p, (x[:, 0] - np.clip(0, x.min(), x.max())) / balls.ball.eps])
    whole = counts[(abs(edges - edges.round()) < 1e-9).all(axis=1)]
    return int(whole[0]) if len(whole) else None


def continuum_bound(problem: Problem, request: Request, inner: Discrete) -> tuple[Bound, list[np.ndarray] | None]:
    """Return the bound from conflicts that holds without any mesh, and the rows that its cover keeps."""
    pairs = _true_pairs(problem, request) or partial(overlapping, inner.stored, request.objective, whole=False)
    bound, cover = conflict_bound(request.task(inner), pairs)
    return bound, [rows.mass > 0 for rows in cover.kept.rows] if cover and cover.kept else None


def _true_pairs(problem: Problem, request: Request) -> Pairs | None:
    """Return the conflicts from the closed form of two balls' overlap, where there is one."""
    assert problem.atoms is not None and problem.ball is not None
    ball, d, norm = problem.ball, problem.dimension, problem.ball.norm
    if not problem.kernel.uniform or (norm == 1 and d == 3):
        return None
    zeros, ones = (problem.atoms.points[w > 0] for w in problem.atoms.mass)
    i, k = close_pairs(zeros, ones, Ball(2 * ball.eps, norm), request.limits)
    shift = (ones[k] - zeros[i]) / ball.eps
    overlap = geometry.overlap(shift, norm)
    same = ~shift.any(axis=1) & request.objective.counts_own_site
    overlap -= geometry.ROUNDING * (1 + (abs(zeros[i]) + abs(ones[k])).sum(axis=1) / ball.eps)
    return lambda tau: sparse.csr_array((same | exceeds(overlap, tau), (i, k)), (len(zeros), len(ones)))


def _parents(old: Discrete, new: Discrete) -> np.ndarray:
    """Return the old site that holds each new one, after some leaves were halved."""
    before, after = old.sites, new.sites
    assert isinstance(before, Tree) and isinstance(after, Tree)
    split = np.flatnonzero(after.child[: len(before.side)] >= len(before.side))
    leaf = np.r_[np.arange(len(before.side)), split[np.argsort(after.child[split])].repeat(2**after.dimension)]
    cube, part = np.nonzero(after.site >= 0)
    site, leaf = after.site[cube, part], leaf[cube]
    parent = np.arange(new.n_sites)
    parent[site] = before.site[leaf, 0]
    reaches = sum(homes(rows, len(after.atoms)).T @ rows.stored().matrix for rows in new.rows)
    for c, atom in enumerate(before.cutter[leaf].T):
        inside = (atom >= 0) & (sparse.csr_array(reaches)[atom, site] > 0)
        parent[site[inside]] = before.site[leaf[inside], 1 + c]
    return parent


def _blame(search: Search, inner: Discrete, wanted: list[np.ndarray] | None) -> np.ndarray:
    """Return the wrong share that each site gives to rows worth keeping, where halving it could change that."""
    outer, objective, u = search.task.problem, search.task.objective, search.u
    blame, coarse = np.zeros(outer.n_sites), (u > 0) & (u < 1)
    for k, (exact, least) in enumerate(zip(outer.rows, inner.rows, strict=True)):
        worth = (objective.losses(exact, u) < 1) | (wanted is not None and wanted[k])
        blame += exact.wrong(u) * exact.scatter(worth * search.guide.objective.psi(objective.shares(exact, u)))
        coarse |= exact.scatter(np.ones(1)) > least.scatter(np.ones(1))
    return blame * np.where(coarse, 1, 0.05)
