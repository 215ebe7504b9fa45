"""Euclidean distances in many dimensions, bracketed by float32 matrix products.

‖a − b‖² = ‖a‖² + ‖b‖² − 2 a·b. With u = 2⁻²⁴, a float32 sum of d products is within about d·u·‖a‖‖b‖ of its value, in
any order. So rounding, that of the centred coordinates included, moves the whole by less than δ·(‖a‖² + ‖b‖²), where
δ = 3.5·(d + 16)·u.

Most pairs are decided on a sketch: about the k leading principal coordinates p of each point, and the
length r of the rest. By Cauchy–Schwarz, a·b is within r_a·r_b of p_a·p_b.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from varsolve.blocks import CACHE, slices
from varsolve.neighbours.base import BLOCK, Block, Points, among, below, sample, selected

MAX_DIMENSION = 2**20  # up to here, d·u is small enough for the bound on the rounding
_UNIT = 2.0**-24
_FAR = 1e12  # coordinates are clipped here, which shortens distances, so lower bounds stay true
_TINY = 1e-30  # more than underflow can lose
_SKETCHES = (16, 32, 64, 96, 128, 192, 256)
_PAIR_COST = 7  # of a product that is computed by itself, in units of one within a matrix product
_SAMPLE = 192
_WORTH_COMPILING = 2e8  # coordinates in single products


@dataclass(frozen=True, eq=False)
class Rounded:
    """Points in float32, with ‖x‖² and the share `error` of each in the rounding of a squared distance.

    The rows of `padded` are (x, ‖x‖² − error, 1), so that one matrix product gives the lower bounds.
    """

    padded: np.ndarray
    square: np.ndarray
    error: np.ndarray

    @property
    def x(self) -> np.ndarray:
        """The coordinates."""
        return self.padded[:, :-2]

    @classmethod
    def of(cls, points: Points, centre: np.ndarray, unit: float) -> "Rounded":
        """Return (points − centre)/unit."""
        d = points.shape[1]
        padded, square = np.empty((len(points), d + 2), np.float32), np.empty(len(points), np.float32)
        x = padded[:, :d]
        with np.errstate(over="ignore"):
            for rows in slices(len(x), CACHE / d):
                part = x[rows]
                np.multiply(points[rows] - centre, 1 / unit, out=part, casting="same_kind")
                square[rows] = np.vecdot(part, part)
        far = np.flatnonzero(square > _FAR**2)
        x[far] = x[far].clip(-_FAR, _FAR)
        square[far] = np.square(x[far], dtype=float).sum(axis=1)
        error = np.float32(3.5 * (d + 16) * _UNIT) * square + np.float32(_TINY)
        padded[:, -2], padded[:, -1] = square - error, 1
        return cls(padded, square, error)

    def __getitem__(self, rows: slice) -> "Rounded":
        return Rounded(self.padded[rows], self.square[rows], self.error[rows])

    def lower_bounds(self, other: "Rounded") -> np.ndarray:
        """Return a matrix that is nowhere above that of the squared distances."""
        return np.concatenate([-2 * self.x, self.padded[:, :-3:-1]], axis=1) @ other.padded.T

    def sketched(self, p: np.ndarray) -> "Rounded":
        """Return the points (p, r), given their coordinates p = x·basis, which carry the rounding of k sums."""
        error = self.error * np.float32(1 + np.sqrt(p.shape[1]))
        rest = np.sqrt(np.maximum(self.square - np.vecdot(p, p), 0) + error)
        return Rounded(np.column_stack([p, rest, self.square - error, np.ones_like(rest)]), self.square, error)


def centre_of(points: Points) -> np.ndarray:
    """Return a point amid most of these, wherever the outliers are."""
    some = sample(points, 64)
    spread = abs(some - some.mean(axis=0)).max(axis=1)
    return some[spread <= np.median(spread)].mean(axis=0)


def by_products(A: Points, B: Points, radii: np.ndarray) -> Iterator[Block]:
    """Yield every pair within the last of the radii, and a few beyond. Few brackets hold one of the radii."""
    centre, reach = centre_of(B), radii[-1]
    a, b = Rounded.of(A, centre, reach), Rounded.of(B, centre, reach)
    squares = np.square(radii / reach).astype(np.float32)
    basis, share = _basis(a, b, squares)
    rough_a, rough_b = (points if basis is None else points.sketched(points.x @ basis) for points in (a, b))
    multiply = _products
    if share * len(A) * len(B) * A.shape[1] > _WORTH_COMPILING:
        from varsolve.neighbours.loops import products as multiply
    for rows, bounds, near in _rough_blocks(rough_a, rough_b):
        count, j, low, high = _brackets(rough_a[rows], rough_b, bounds, near, sketches=basis is not None)
        if basis is not None:
            wide = np.flatnonzero(below(squares, low) != below(squares, high))
            here, some, k = a[rows], among(wide, count), j[wide]
            middle = np.repeat(here.square, some) + b.square.take(k) - 2 * multiply(here.padded, b.padded, some, k)
            error = np.repeat(here.error, some) + b.error.take(k)
            low[wide], high[wide] = middle - error, middle + error
        yield Block(count, j, *(np.sqrt(end.clip(0, out=end), out=end) * reach for end in (low, high)))


def rows_per_product(B: Points) -> float:
    """Return a number of rows whose product with B is small, but not so thin as to be slow."""
    return max(BLOCK / len(B), min(128, 16 * BLOCK / len(B)))


def _rough_blocks(a: Rounded, b: Rounded) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield rows of a, their lower bounds, and which are within 1: few enough for the cache."""
    for rows in slices(len(a.x), rows_per_product(b.x)):
        bounds = a[rows].lower_bounds(b)
        near = bounds <= 1
        for part in slices(len(near), len(near) * 4 * CACHE / (1 + int(np.count_nonzero(near)))):
            yield slice(rows.start + part.start, rows.start + part.stop), bounds[part], near[part]


def _brackets(a: Rounded, b: Rounded, bounds: np.ndarray, near: np.ndarray, sketches: bool) -> tuple[np.ndarray, ...]:
    """Return the `near` pairs, as each row's count and the columns, and bounds on their squared distances."""
    count, j, flat = selected(near)
    low, width = bounds.take(flat), np.repeat(a.error, count) + b.error.take(j)
    if sketches:
        width += np.repeat(2 * a.x[:, -1], count) * b.x[:, -1].copy().take(j)
    return count, j, low, low + 2 * width


def _products(a: np.ndarray, b: np.ndarray, count: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Return the product of each row of a with its `count` rows among b[j], without their padding."""
    result, ends = np.empty(len(j), np.float32), np.cumsum(count).tolist()
    for row, first, last in zip(a, [0, *ends], ends, strict=False):
        if first < last:
            np.matmul(b.take(j[first:last], axis=0)[:, :-2], row[:-2], out=result[first:last])
    return result


def _basis(a: Rounded, b: Rounded, squares: np.ndarray) -> tuple[np.ndarray | None, float]:
    """Return the orthonormal columns that save most work on a sample, if any do, and the share of pairs left open."""
    d = a.x.shape[1]
    best: tuple[np.ndarray | None, float] = None, 0.0
    sizes = [k for k in _SKETCHES if 3 * k <= d]
    if not sizes or min(len(a.x), len(b.x)) < 3 * _SAMPLE:
        return best
    some = np.concatenate([sample(points.x, 3 * _SAMPLE) for points in (a, b)])
    some /= np.maximum(abs(some).max(axis=1, keepdims=True), _TINY)  # so that outliers do not steer it
    basis = qr((sample(some, 2 * sizes[-1])[: sizes[-1]] @ some.T @ some).T.astype(float), mode="economic")[0]
    basis, least = basis.astype(np.float32), 0.9 * d
    a, b = (points[1 :: len(points.x) // _SAMPLE] for points in (a, b))
    pa, pb = a.x @ basis, b.x @ basis
    for k in sizes:
        if k < least:
            rough_a, rough_b = a.sketched(pa[:, :k]), b.sketched(pb[:, :k])
            bounds = rough_a.lower_bounds(rough_b)
            *_, low, high = _brackets(rough_a, rough_b, bounds, bounds <= 1, sketches=True)
            share = float(np.sum(below(squares, low) != below(squares, high))) / len(pa) / len(pb)
            if (cost := 1.3 * k + share * (_PAIR_COST * d + 2000)) < least:
                least, best = cost, (np.ascontiguousarray(basis[:, :k]), share)
    return best
