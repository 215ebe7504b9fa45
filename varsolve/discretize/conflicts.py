"""Atoms under `adversarial` or `ess-sup`, or with ε = 0: exact in any dimension, with no mesh.

Two points of opposite classes conflict if their balls overlap, and then one of them must be given up. A site at their
midpoint, which both reach, says just that. The nearest point that is not given up then classifies all space.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from varsolve import checks, geometry
from varsolve.discretize.base import Model, Request
from varsolve.geometry import Ball
from varsolve.limits import Limits
from varsolve.objective import Discrete
from varsolve.problem import Atoms
from varsolve.psi import Adversarial
from varsolve.rows import SparseRows
from varsolve.sites import Sites, Voronoi


def close_pairs(A: np.ndarray, B: np.ndarray, ball: Ball, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices i, j, in sorted order, for which B[j] is in the ball around A[i]."""
    if not len(A) or not len(B):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    size_a, size_b = (geometry.ROUNDING * geometry.length(X, ball.norm) for X in (A, B))
    # Equal lengths may differ by the rounding of their inputs, so the search is generous and the test below decides.
    tree_a, tree_b = KDTree(A), KDTree(B)
    reach = ball.eps * (1 + 1e-9) + (2 * min(size_a.max(), size_b.max()))
    if not limits.fits(arcs=2.0 * len(A) * len(B), cells=len(A) * len(B) * A.shape[1] / 30):
        count = float(tree_a.count_neighbors(tree_b, reach, ball.norm))
        limits.require("use fewer points or a smaller eps", arcs=2 * count, cells=count * A.shape[1] / 30)
    found = tree_a.sparse_distance_matrix(tree_b, reach, ball.norm, output_type="ndarray")
    found = found[np.lexsort((found["j"], found["i"]))]
    slack = np.minimum(size_a[found["i"]] + size_b[found["j"]] + geometry.ROUNDING * ball.eps, ball.eps / 1000)
    found = found[geometry.within(found["v"], ball.eps, slack, ball.closed)]
    return found["i"], found["j"]


@dataclass(frozen=True, eq=False)
class _Conflicts(Model):
    voronoi: Voronoi
    pairs: tuple[np.ndarray, np.ndarray]  # the class 0 and class 1 atom of each conflict
    mass: np.ndarray

    def classifier(self, labels: np.ndarray) -> tuple[np.ndarray, Sites]:
        n = self.mass.shape[1]
        kept = self.mass > 0
        for label in 0, 1:
            kept[label, self.pairs[label][labels[n:] != label]] = False
        for label in 0, 1:  # take back each point whose rivals are all given up
            kept[label] = self.mass[label] > 0
            kept[label, self.pairs[label][kept[1 - label, self.pairs[1 - label]]]] = False
        sites = replace(self.voronoi, anchors=np.flatnonzero(kept.any(axis=0)))
        result = kept[1, sites.locate(sites.points)]
        for label in 0, 1:  # the same, but immune to rounding at the midpoints
            result[n + np.flatnonzero(kept[label, self.pairs[label]])] = label
        return result, sites


def on_conflicts(atoms: Atoms, ball: Ball, request: Request) -> Model:
    """Return the problem whose sites are the atoms, then the midpoint of each conflict."""
    X, n, mass = atoms.points, len(atoms.points), atoms.mass / checks.total(atoms.mass)
    if ball.eps == 0:
        rows = SparseRows.by_class(sparse.eye_array(n, format="csr"), np.arange(n), mass)
        return Model(Discrete(rows, n, Voronoi(X, np.arange(n), ball.norm)))
    zeros, ones = (np.flatnonzero(w) for w in mass)
    closed = ball.closed and isinstance(request.objective.psi, Adversarial)  # touching balls share no volume
    i, j = close_pairs(X[zeros], X[ones], Ball(2 * ball.eps, ball.norm, closed), request.limits)
    pairs = zeros[i], ones[j]
    n_sites = n + len(i)
    blocks: list[SparseRows] = []
    for label, atom in enumerate(pairs):
        row = np.r_[np.arange(n), atom]
        K = sparse.csr_array((1 / np.bincount(row)[row], (row, np.arange(n_sites))), (n, n_sites))
        blocks += SparseRows.by_class(K, np.arange(n), mass * (np.arange(2) == label)[:, None])
    sites = Voronoi(np.r_[X, (X[pairs[0]] + X[pairs[1]]) / 2], np.arange(n), ball.norm)
    return _Conflicts(Discrete(tuple(blocks), n_sites, sites), sites, pairs, mass)
