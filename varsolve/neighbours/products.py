"""Euclidean distances in many dimensions, bracketed by float32 matrix products.

‖a − b‖² = ‖a‖² + ‖b‖² − 2 a·b. With u = 2⁻²⁴, a float32 sum of d products is within about d·u·‖a‖‖b‖ of its value, in
any order. So rounding, that of the centred coordinates included, moves the whole by less than δ·(‖a‖² + ‖b‖²), where
δ = 2.5·(d + 16)·u.

Where few pairs are near, most are ruled out on a sketch: the k leading principal coordinates p of each point, and the
length r of the rest. By Cauchy–Schwarz, a·b ≤ p_a·p_b + r_a·r_b.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from varsolve.neighbours.base import BLOCK, CACHE, Block, Points, sample, selected, slices

MAX_DIMENSION = 2**20  # up to here, d·u is small enough for the bound on the rounding
_UNIT = 2.0**-24
_FAR = 1e12  # coordinates are clipped here, which shortens distances, so lower bounds stay true
_TINY = 1e-30  # more than underflow can lose
_SKETCHES = (16, 32, 64, 96, 128, 192)
_PAIR_COST = 14  # of a product that is computed by itself, in units of one within a matrix product
_SAMPLE = 192


@dataclass(frozen=True, eq=False)
class Rounded:
    """Points in float32, with ‖x‖² and the share `error` of each in the rounding of a squared distance."""

    x: np.ndarray
    square: np.ndarray
    error: np.ndarray

    @classmethod
    def of(cls, points: Points, centre: np.ndarray, unit: float) -> "Rounded":
        """Return (points − centre)/unit."""
        d = points.shape[1]
        x, square = np.empty(points.shape, np.float32), np.empty(len(points), np.float32)
        with np.errstate(over="ignore"):
            for rows in slices(len(x), CACHE / d):
                part = x[rows]
                np.multiply(points[rows] - centre, 1 / unit, out=part, casting="same_kind")
                square[rows] = np.vecdot(part, part)
        far = np.flatnonzero(square > _FAR**2)
        x[far] = x[far].clip(-_FAR, _FAR)
        square[far] = np.square(x[far], dtype=float).sum(axis=1)
        return cls(x, square, np.float32(2.5 * (d + 16) * _UNIT) * square + np.float32(_TINY))

    def __getitem__(self, rows: slice) -> "Rounded":
        return Rounded(self.x[rows], self.square[rows], self.error[rows])

    def lower_bounds(self, other: "Rounded") -> np.ndarray:
        """Return a matrix that is nowhere above that of the squared distances."""
        low = (-2 * self.x) @ other.x.T
        low += other.square - other.error
        low += (self.square - self.error)[:, None]
        return low

    def sketched(self, basis: np.ndarray) -> "Rounded":
        """Return points (p, r) that are, within their `error`, no farther from each other than these."""
        p = self.x @ basis
        error = self.error * np.float32(1 + np.sqrt(basis.shape[1]))  # each of the k coordinates is rounded
        rest = np.sqrt(np.maximum(self.square - np.vecdot(p, p), 0) + error)
        return Rounded(np.c_[p, rest], self.square, error)


def centre_of(points: Points) -> np.ndarray:
    """Return a point amid most of these, wherever the outliers are."""
    some = sample(points, 64)
    spread = abs(some - some.mean(axis=0)).max(axis=1)
    return some[spread <= np.median(spread)].mean(axis=0)


def by_products(A: Points, B: Points, reach: float) -> Iterator[Block]:
    """Yield every pair within `reach`, and a few beyond."""
    centre = centre_of(B)
    a, b = Rounded.of(A, centre, reach), Rounded.of(B, centre, reach)
    basis = _basis(a, b)
    rough_a, rough_b = (a, b) if basis is None else (a.sketched(basis), b.sketched(basis))
    for rows in slices(len(A), max(BLOCK / len(B), min(128, 16 * BLOCK / len(B)))):
        bounds = rough_a[rows].lower_bounds(rough_b)
        count, j, flat = selected(bounds <= 1)
        i = np.repeat(np.arange(rows.start, rows.stop), count)
        error = a.error[i] + b.error[j]
        if basis is None:
            low = bounds.ravel()[flat]
        else:
            low = a.square[i] + b.square[j] - error - 2 * _products(a.x[rows], b.x, count, j)
        ends = np.sqrt(np.maximum([low, low + 2 * error], 0)) * np.float64(reach)
        yield Block(count, j, *ends)


def _products(a: np.ndarray, b: np.ndarray, count: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Return the product of each row of a with its `count` rows among b[j]."""
    result, ends = np.empty(len(j), np.float32), np.cumsum(count).tolist()
    for row, first, last in zip(a, [0, *ends], ends, strict=False):
        if first < last:
            np.dot(b.take(j[first:last], axis=0), row, out=result[first:last])
    return result


def _basis(a: Rounded, b: Rounded) -> np.ndarray | None:
    """Return the orthonormal columns of the sketch that a sample shows to save most work, if any does."""
    d = a.x.shape[1]
    sizes = [k for k in _SKETCHES if 3 * k <= d]
    if not sizes or min(len(a.x), len(b.x)) < 4 * _SAMPLE:
        return None
    some = np.r_[sample(a.x, _SAMPLE), sample(b.x, _SAMPLE)].astype(float)
    leading = np.linalg.eigh(some @ some.T)[1][:, ::-1][:, : sizes[-1]]
    basis = np.linalg.qr(some.T @ leading)[0].astype(np.float32)
    a, b = (points[1 :: len(points.x) // _SAMPLE] for points in (a, b))  # others than the basis was fitted to
    costs: dict[int, float] = {0: 0.9 * d}
    for k in sizes:
        left = (a.sketched(basis[:, :k]).lower_bounds(b.sketched(basis[:, :k])) <= 1).mean()
        costs[k] = 1.3 * k + left * _PAIR_COST * d
    best = min(costs, key=costs.__getitem__)
    return np.ascontiguousarray(basis[:, :best]) if best else None
