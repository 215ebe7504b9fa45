"""The nearest points, and the range of the distances."""

import numpy as np
from scipy.spatial import KDTree

from varsolve import geometry
from varsolve.blocks import CACHE, cores, slices
from varsolve.neighbours.base import SMALL, Points, distance_rows, paired, sample, suits_tree
from varsolve.neighbours.products import MAX_DIMENSION, Rounded, centre_of, rows_per_product

_WORTH_THREADS = 20_000
_OUTERMOST = 2000  # points of each set, among which the farthest pair is sought


def nearest(A: Points, B: Points, k: int, norm: float) -> np.ndarray:
    """Return the k ≤ len(B) rows of B that are nearest to each row of A, the nearest first: shape (len(A), k).

    >>> nearest(np.array([[0.0], [9.0]]), np.array([[5.0], [1.0], [7.0]]), 2, norm=2)
    array([[1, 0],
           [2, 0]])
    """
    if not len(A):
        return np.zeros((0, k), np.intp)
    if len(A) * len(B) * A.shape[1] > SMALL:
        if suits_tree(B):
            tree, workers = KDTree(B[:], balanced_tree=False), cores() if len(A) > _WORTH_THREADS else 1
            return tree.query(A[:], np.arange(1, k + 1), p=norm, workers=workers)[1]
        if norm == 2 and A.shape[1] <= MAX_DIMENSION:
            return _by_products(A, B, k)
    return np.concatenate([_smallest(matrix, k) for matrix in distance_rows(A, B, norm)])


def least_distance(A: Points, B: Points, norm: float) -> float:
    """Return the least ‖a − b‖."""
    return float(paired(A, B, np.arange(len(A)), nearest(A, B, 1, norm)[:, 0], norm).min())


def greatest_distance(A: Points, B: Points, norm: float) -> float:
    """Return the greatest ‖a − b‖ among the 2,000 points of each set that are farthest from the other's mean."""
    a, b = _outermost(A, B, norm), _outermost(B, A, norm)
    if norm != 2 or len(a) * b.size <= SMALL:
        return max(float(matrix.max()) for matrix in distance_rows(a, b, norm)) ** (0.5 if norm == 2 else 1)
    a, b = a - b[0], b - b[0]
    squares = -2 * a @ b.T + np.vecdot(b, b)
    return float(np.sqrt((squares.max(axis=1) + np.vecdot(a, a)).max()))


def _outermost(A: Points, B: Points, norm: float) -> np.ndarray:
    if len(A) <= _OUTERMOST:
        return A[:]
    centre = sample(B, _OUTERMOST).mean(axis=0)
    distance = np.concatenate([geometry.length(A[rows] - centre, norm) for rows in slices(len(A), CACHE / A.shape[1])])
    return A[np.argpartition(distance, -_OUTERMOST)[-_OUTERMOST:]]


def _smallest(matrix: np.ndarray, k: int) -> np.ndarray:
    """Return the columns of the k smallest entries in each row, the smallest first."""
    if k == 1:
        return matrix.argmin(axis=1)[:, None]
    columns = np.argpartition(matrix, k - 1)[:, :k]
    return np.take_along_axis(columns, np.argsort(np.take_along_axis(matrix, columns, 1)), 1)


def _by_products(A: Points, B: Points, k: int) -> np.ndarray:
    """Measure the k that seem nearest in float32, and then every other that rounding may have hidden."""
    centre, result = centre_of(B), np.empty((len(A), k), np.intp)
    unit = max(float(np.median(abs(sample(B, 64) - centre).max(axis=1))) or 1.0, 1e-100)
    b = Rounded.of(B, centre, unit)
    for rows in slices(len(A), rows_per_product(B)):
        a = A[rows]
        low, own = Rounded.of(a, centre, unit).lower_bounds(b), np.repeat(np.arange(len(a)), k)
        found = _smallest(low, k).ravel()
        distance = paired(a, B, own, found, 2)
        low[own, found] = np.inf
        reach = np.minimum(distance.reshape(-1, k).max(axis=1) / unit, 1e19)
        i, j = np.divmod(np.flatnonzero(low <= np.square(reach).astype(np.float32)[:, None]), len(B))
        i, j, distance = np.r_[own, i], np.r_[found, j], np.r_[distance, paired(a, B, i, j, 2)]
        order = np.lexsort((j, distance, i))
        result[rows] = j[order][np.searchsorted(i[order], np.arange(len(a)))[:, None] + np.arange(k)]
    return result
