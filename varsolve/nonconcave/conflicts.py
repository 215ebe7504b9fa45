"""A lower bound from pairs of points that cannot both be kept.

Every site is wrong for one class, so the shares of two points of opposite classes sum to at least their overlap
Σ_j min(K[i,j], K[k,j]). If that exceeds 2τ, one of them has t > τ. The mass with t > τ therefore covers all such
pairs, and weighs at least as much as a maximum flow between the classes along them. Ψ is above a sum of such steps.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage, sparse

from varsolve.certificate import certify
from varsolve.engines.base import Task
from varsolve.engines.cut import Cut
from varsolve.engines.network import FlowNetwork
from varsolve.nonconcave import loops
from varsolve.objective import Discrete, Objective
from varsolve.outcome import Bound
from varsolve.psi import TIE, EssSup
from varsolve.rows import Rows, picker
from varsolve.stencil import StencilRows

_UNIT = 2.0**60
_DECISIVE = 3.0  # stands for a weight that loses a point by itself; above any 2τ
_MAX_WORK = 3e9  # pairs of arcs into one site, for which the overlaps are listed
_BLOCK = 4_000_000

Pairs = Callable[[float], sparse.csr_array]  # from τ to the class 0 rows × class 1 rows that conflict


@dataclass(frozen=True, eq=False)
class Cover:
    """A bound on the mass with t > τ, the problem without a lightest cover, and a classifier that tries to keep it."""

    mass: float
    kept: Discrete | None  # None on a mesh, where the classifier says it all
    start: np.ndarray


def conflict_bound(task: Task, pairs: Pairs | None = None) -> tuple[Bound, Cover | None]:
    """Return the bound, and the cover at the largest step of Ψ. `pairs` replaces the conflicts that K shows."""
    problem, objective = task.problem, task.objective
    bottom = float(objective.psi(np.zeros(1))[0])
    stairs = objective.psi.stairs(4 if task.problem.arcs > 1e6 else 16)
    if not problem.mass.any(axis=1).all():
        return Bound(bottom, "conflicting pairs"), None
    meshed = [rows for rows in problem.rows if isinstance(rows, StencilRows)]
    if pairs is None and (len(meshed) == len(problem.rows) or not _listable(task)):
        covers = [_mesh_cover(task, meshed, tau) for _, tau in stairs] if len(meshed) == 2 else []
    else:
        both = problem.stored
        pairs = pairs or partial(overlapping, both, objective, whole=True)
        covers = [_listed_cover(both, pairs(tau)) for _, tau in stairs]
    steps = [(rise, cover) for (rise, _), cover in zip(stairs, covers, strict=False)]
    # A point that is wrong itself is lost whole, and such points weigh at least the Bayes risk.
    rest = (1 - bottom - sum(rise for rise, _ in steps)) * objective.counts_own_site * problem.mass.min(axis=0).sum()
    value = bottom + rest + sum(rise * cover.mass for rise, cover in steps)
    largest = max(steps, key=lambda step: step[0] * step[1].mass)[1] if steps else None
    return Bound(float(value), "conflicting pairs"), largest


def exceeds(overlap: np.ndarray, tau: float) -> np.ndarray:
    """Whether an overlap is above 2τ by more than its rounding."""
    return overlap > 2 * tau * (1 + TIE / 2)


def homes(rows: Rows, n_sites: int) -> sparse.csr_array:
    """Return the matrix with a 1 on each row's own site."""
    return picker(rows.site, n_sites)


def overlapping(both: Discrete, objective: Objective, tau: float, whole: bool) -> sparse.csr_array:
    """Return the pairs that conflict. If sites are labelled `whole`, one with a share above τ decides a point alone."""
    weights = []
    for rows in both.rows:
        K = rows.stored().matrix
        K = sparse.csr_array((np.where(whole & (K.data > tau), _DECISIVE, K.data), K.indices, K.indptr), K.shape)
        weights.append(K.maximum(_DECISIVE * homes(rows, both.n_sites)) if objective.counts_own_site else K)
    return pairs_above(weights[0], weights[1], tau)


def pairs_above(A: sparse.csr_array, B: sparse.csr_array, tau: float) -> sparse.csr_array:
    """Return whether Σ_j min(A[i,j], B[k,j]) exceeds 2τ, for each i and k."""
    B = B.tocsc()
    step, blocks = max(_BLOCK // B.shape[0], 1), []
    for first in range(0, A.shape[0], step):
        overlap = np.zeros((min(step, A.shape[0] - first), B.shape[0]))
        loops.overlaps((A.indptr, A.indices, A.data), (B.indptr, B.indices, B.data), first, overlap)
        blocks.append(sparse.csr_array(exceeds(overlap, tau)))
    return sparse.vstack(blocks, "csr")


def keeping(both: Discrete, kept: list[np.ndarray]) -> tuple[Discrete, np.ndarray]:
    """Return the problem of the rows `kept`, and a classifier that gives a site they contest to the nearest one."""
    problem = replace(both, rows=tuple(replace(r, mass=r.mass * k) for r, k in zip(both.rows, kept, strict=True)))
    zero, one = (rows.scatter(np.ones(1)) + w for rows, w in zip(problem.rows, problem.mass, strict=True))
    u = np.where((zero > 0) == (one > 0), 0.5, one > 0)
    data, undecided = np.flatnonzero(problem.mass.any(axis=0)), np.flatnonzero(u == 0.5)
    if len(data) and len(undecided) and (nearest := problem.sites.nearest(data, undecided)) is not None:
        u[undecided] = problem.mass.argmax(axis=0)[nearest]
    return problem, u


def _listable(task: Task) -> bool:
    """Whether the time and the memory allow listing every pair."""
    problem = task.problem
    counts = [sum(int(np.count_nonzero(rows.mass)) for rows in problem.rows if rows.label == k) for k in (0, 1)]
    pairs = counts[0] * counts[1]
    if not task.limits.fits(arcs=problem.arcs) or max(pairs, problem.arcs**2 / 4 / problem.n_sites) > _MAX_WORK:
        return False
    zero, one = (np.bincount(rows.stored().matrix.indices, minlength=problem.n_sites) for rows in problem.stored.rows)
    work = int(zero @ one)
    return work <= _MAX_WORK and task.limits.fits(arcs=min(pairs, work, 4 * problem.arcs))


def _listed_cover(both: Discrete, conflicts: sparse.csr_array) -> Cover:
    (n0, n1), (i, k) = conflicts.shape, conflicts.nonzero()
    source, sink = n0 + n1, n0 + n1 + 1
    tail = np.r_[np.full(n0, source), n0 + np.arange(n1), i].astype(np.int32)
    head = np.r_[np.arange(n0), np.full(n1, sink), n0 + k].astype(np.int32)
    mass = np.concatenate([rows.mass for rows in both.rows])
    network = FlowNetwork(
        (tail, head, (np.r_[mass, 2 * mass[i] + 1e-9] * _UNIT).astype(np.int64)), source, sink, sink + 1
    )
    side = network.source_side
    return Cover(network.flow[:n0].sum() / _UNIT, *keeping(both, [side[:n0], ~side[n0:source]]))


def _mesh_cover(task: Task, meshed: list[StencilRows], tau: float) -> Cover:
    """Find the cover as the optimum under Ψ_0 for smaller stencils, which meet only where the true ones conflict."""
    weights = np.where(meshed[0].stencil > tau, _DECISIVE, meshed[0].stencil)
    if task.objective.counts_own_site:
        weights.flat[weights.size // 2] = _DECISIVE
    conflict = exceeds(_self_overlap(weights), tau)
    first = conflict[(slice(None, None, 2),) * weights.ndim]
    # A class 0 cell at x reaches x + a, and a class 1 cell at y reaches y + b: they meet if y − x = a − b.
    inside = ndimage.correlate(1.0 * conflict, 1.0 * first, mode="constant") == first.sum()
    second = np.flip(inside[tuple(slice(n // 2, n // 2 + n) for n in weights.shape)])
    if not first.any() or not second.any():
        return Cover(0.0, None, np.full(task.problem.n_sites, 0.5))
    rows = tuple(replace(r, stencil=(s / s.sum())) for r, s in zip(meshed, (first, second), strict=True))
    small = Task(
        replace(task.problem, rows=rows),
        Objective(EssSup(), False),
        max(task.tol, task.problem.arcs / 1e11),
        task.limits,
    )
    answer = Cut()(small)
    return Cover(certify(small.form, answer.plans, task.problem.n_sites).lower_bound, None, answer.u)


def _self_overlap(weights: np.ndarray) -> np.ndarray:
    """Return Σ_a min(weights[a], weights[a − d]) for every shift d, with d = 0 in the centre."""
    result, mirrored = np.zeros([2 * n - 1 for n in weights.shape]), np.flip(weights)
    for a in np.argwhere(weights):
        result[tuple(map(slice, a, a + weights.shape))] += np.minimum(weights[tuple(a)], mirrored)
    return result
