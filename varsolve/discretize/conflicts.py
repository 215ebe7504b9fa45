"""Atoms under `adversarial` or `ess-sup`, or with ε = 0: exact in any dimension, with no mesh.

Two points of opposite classes conflict if their balls overlap, and then one of them must be given up. A site at their
midpoint, which both reach, says just that. The nearest point that is not given up then classifies all space.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from varsolve import checks, geometry
from varsolve.atoms import Atoms
from varsolve.discretize.base import Model, Request
from varsolve.geometry import Ball
from varsolve.limits import Limits
from varsolve.objective import Discrete
from varsolve.psi import Adversarial
from varsolve.rows import SparseRows
from varsolve.sites import Sites, Voronoi

_BLOCK = 20_000_000  # the work in one block of pairs, which bounds its memory and the wait for Ctrl-C
_TREE_DIMENSIONS = 16  # in more, a k-d tree prunes next to nothing


def close_pairs(A: np.ndarray, B: np.ndarray, ball: Ball, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices i, j, in sorted order, for which B[j] is in the ball around A[i]."""
    if not len(A) or not len(B):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    size_a, size_b = (geometry.ROUNDING * geometry.length(X, ball.norm) for X in (A, B))
    # Equal lengths may differ by the rounding of their inputs, so the search is generous and the test below decides.
    reach = ball.eps * (1 + 1e-9) + 2 * min(size_a.max(), size_b.max())
    tree = KDTree(B) if A.shape[1] <= _TREE_DIMENSIONS else None
    step = max(_BLOCK // (B.size if tree is None else len(B)), 1)
    found: list[np.ndarray] = []
    for first in range(0, len(A), step):
        block = A[first : first + step]
        if tree is None:
            distance = cdist(block, B, {1.0: "cityblock", 2.0: "euclidean", np.inf: "chebyshev"}[ball.norm])
            i, j = np.nonzero(distance <= reach)
            distance = distance[i, j]
        else:
            near = KDTree(block).sparse_distance_matrix(tree, reach, ball.norm, output_type="ndarray")
            near = near[np.lexsort((near["j"], near["i"]))]
            i, j, distance = near["i"], near["j"], near["v"]
        slack = np.minimum(size_a[first + i] + size_b[j] + geometry.ROUNDING * ball.eps, ball.eps / 1000)
        found.append(np.stack([first + i, j])[:, geometry.within(distance, ball.eps, slack, ball.closed)])
        limits.require("use fewer points or a smaller eps", arcs=2 * sum(part.shape[1] for part in found))
    i, j = np.concatenate(found, axis=1)
    return i, j


@dataclass(frozen=True, eq=False)
class _Conflicts(Model):
    voronoi: Voronoi  # its pairs are the class 0 and the class 1 atom of each conflict
    mass: np.ndarray

    def classifier(self, labels: np.ndarray) -> tuple[np.ndarray, Sites]:
        n, pairs = self.mass.shape[1], self.voronoi.pairs
        kept = self.mass > 0
        for label in 0, 1:
            kept[label, pairs[label][labels[n:] != label]] = False
        for label in 0, 1:  # take back each point whose rivals are all given up
            kept[label] = self.mass[label] > 0
            kept[label, pairs[label][kept[1 - label, pairs[1 - label]]]] = False
        sites = replace(self.voronoi, anchors=np.flatnonzero(kept.any(axis=0)))
        # A site takes the label of a kept point that reaches it. Only the others need a search for the nearest one.
        ends = np.c_[np.tile(np.arange(n), (2, 1)), pairs]
        result = kept[1, ends[1]]
        others = np.flatnonzero(~result & ~kept[0, ends[0]])
        for block in np.array_split(others, 1 + len(others) // 1000):
            result[block] = kept[1, sites.locate(sites.atoms[ends[:, block]].mean(axis=0))]
        return result, sites


def on_conflicts(atoms: Atoms, ball: Ball, request: Request) -> Model:
    """Return the problem whose sites are the atoms, then the midpoint of each conflict."""
    X, n, mass = atoms.points, len(atoms.points), atoms.mass / checks.total(atoms.mass)
    if ball.eps == 0:
        rows = SparseRows.by_class(sparse.eye_array(n, format="csr"), np.arange(n), mass)
        return Model(Discrete(rows, n, Voronoi(X, np.zeros((2, 0), np.intp), np.arange(n), ball.norm)))
    zeros, ones = (np.flatnonzero(w) for w in mass)
    closed = ball.closed and isinstance(request.objective.psi, Adversarial)  # touching balls share no volume
    i, j = close_pairs(X[zeros], X[ones], Ball(2 * ball.eps, ball.norm, closed), request.limits)
    pairs = np.stack([zeros[i], ones[j]])
    n_sites = n + len(i)
    blocks: list[SparseRows] = []
    for label, atom in enumerate(pairs):
        row = np.r_[np.arange(n), atom]
        K = sparse.csr_array((1 / np.bincount(row)[row], (row, np.arange(n_sites))), (n, n_sites))
        blocks += SparseRows.by_class(K, np.arange(n), mass * (np.arange(2) == label)[:, None])
    sites = Voronoi(X, pairs, np.arange(n), ball.norm)
    return _Conflicts(Discrete(tuple(blocks), n_sites, sites), sites, mass)
