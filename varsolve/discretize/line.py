"""A few atoms on a line, exactly: a uniform kernel cannot tell apart the points between two ends of balls."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from varsolve.atoms import Atoms
from varsolve.discretize.balls import Balls
from varsolve.discretize.base import Model
from varsolve.discretize.conflicts import on_conflicts
from varsolve.objective import Discrete, Objective
from varsolve.psi import Adversarial
from varsolve.rows import SparseRows
from varsolve.sites import Intervals

_MOST_ARCS = 50_000  # beyond these, cells are cheaper
_NARROWEST = 1e8  # roundings in an interval, so that its width has enough digits


def on_line(balls: Balls) -> Model | None:
    """Return the problem whose contested sites are intervals, or None if they are too many or too narrow."""
    x, n, eps, request = balls.points[:, 0], balls.n, balls.ball.eps, balls.request
    edges, index = np.unique(np.concatenate([x - eps, x + eps]), return_inverse=True)
    start, count, width = index[:n], index[n:] - index[:n], np.diff(edges)
    arcs = int(count.sum()) * request.terms
    if arcs > _MOST_ARCS or not request.limits.fits(arcs=arcs) or not count.all():
        return None
    if width.min() < _NARROWEST * np.spacing(abs(edges).max()):
        return None
    indptr = np.concatenate([[0], count.cumsum()])
    piece = np.arange(indptr[-1]) + (start - indptr[:-1]).repeat(count)
    zero, one = (np.bincount(piece, mass.repeat(count), len(width)) > 0 for mass in balls.mass)
    contested = np.flatnonzero(zero & one)
    site = n + one.astype(np.intp)
    site[contested] = balls.first + np.arange(len(contested))
    share = width[piece] / (edges[index[n:]] - edges[start]).repeat(count)
    K = sparse.csr_array((share, site[piece], indptr), (n, balls.first + len(contested)))
    K.sum_duplicates()
    sites, notes = Intervals(*balls.layout, edges[contested], edges[contested + 1]), tuple[str, ...]()
    if not len(contested) or np.ptp(x) < 4 * eps:  # no pair conflicts, or perhaps every one
        worst_case = replace(request, objective=Objective(Adversarial(), True), loss=None, all_pairs=False)
        notes = on_conflicts(Atoms(balls.points, balls.mass), replace(balls.ball, closed=False), worst_case).notes
    return Model(Discrete(SparseRows.by_class(K, np.arange(n), balls.mass), K.shape[1], sites), notes=notes)
