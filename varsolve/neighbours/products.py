"""Euclidean distances in many dimensions, bracketed by float32 matrix products.

‖a − b‖² = ‖a‖² + ‖b‖² − 2 a·b. With u = 2⁻²⁴, a float32 sum of d products is within about d·u·‖a‖‖b‖ of its value, in
any order. So rounding, that of the centred coordinates included, moves the whole by less than δ·(‖a‖² + ‖b‖²), where
δ = 3.5·(d + 16)·u.

Most pairs are decided on a sketch: about the k leading principal coordinates p of each point, and the
length r of the rest. By Cauchy–Schwarz, a·b is within r_a·r_b of p_a·p_b.
"""

from dataclasses import dataclass

import numpy as np

from varsolve.blocks import CACHE, for_rows, slices, threaded
from varsolve.neighbours.base import BLOCK, Block, Blocks, Points, among, below, sample, selected

MAX_DIMENSION = 2**20  # up to here, d·u is small enough for the bound on the rounding
_UNIT = 2.0**-24
_FAR = 1e12  # coordinates are clipped here, which shortens distances, so lower bounds stay true
_TINY = 1e-30  # more than underflow can lose
_SKETCHES = (16, 32, 64, 96, 128, 192, 256)
_PAIR_COSTS = 18, 7  # of a product by itself, in units of one within a matrix product: by NumPy, and compiled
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

        def fill(rows: slice) -> None:
            with np.errstate(over="ignore"):
                np.multiply(points[rows] - centre, 1 / unit, out=x[rows], casting="same_kind")
                np.vecdot(x[rows], x[rows], out=square[rows])

        for_rows(fill, x.shape)
        if len(far := (square > _FAR**2).nonzero()[0]):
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
    spread = abs(some - some.sum(axis=0) / len(some)).max(axis=1)
    inner = some.take(spread.argsort()[: (len(some) + 1) // 2], axis=0)
    return inner.sum(axis=0) / len(inner)


def by_products(A: Points, B: Points, radii: np.ndarray) -> Blocks:
    """Yield every pair within the last of the radii, and a few beyond. Few brackets hold one of the radii."""
    centre, reach = centre_of(B), radii[-1]
    b, squares = Rounded.of(B, centre, reach), np.square(radii / reach).astype(np.float32)
    sizes, basis, multiply = [k for k in _SKETCHES if 3 * k <= A.shape[1]], None, _products
    if sizes and min(len(A), len(B)) >= 3 * _SAMPLE:
        sampled = Rounded.of(sample(A, 3 * _SAMPLE), centre, reach)
        basis, compiled = _basis(sampled, b, squares, sizes, len(A) * len(B))
        if compiled:
            from varsolve.neighbours.loops import products as multiply
    rough_b = b if basis is None else b.sketched(b.x @ basis)

    def blocks(rows: slice) -> list[Block]:
        a, found = Rounded.of(A[rows], centre, reach), []
        rough_a = a if basis is None else a.sketched(a.x @ basis)
        bounds = rough_a.lower_bounds(rough_b)
        near = bounds <= 1
        for part in slices(len(near), len(near) * 4 * CACHE / (1 + int(np.count_nonzero(near)))):
            count, j, low, high = _brackets(rough_a[part], rough_b, bounds[part], near[part], basis is not None)
            if basis is not None:
                wide = (below(squares, low) != below(squares, high)).nonzero()[0]
                here, some, k = a[part], among(wide, count), j.take(wide)
                middle = here.square.repeat(some) + b.square.take(k) - 2 * multiply(here.padded, b.padded, some, k)
                error = here.error.repeat(some) + b.error.take(k)
                low[wide], high[wide] = middle - error, middle + error
                if len(kept := (low <= 1).nonzero()[0]) < len(j) / 2:  # else the caller's own sifting is enough
                    count, j, low, high = among(kept, count), j.take(kept), low.take(kept), high.take(kept)
            ends = (np.sqrt(np.maximum(end, 0, out=end), out=end) * reach for end in (low, high))
            found.append(Block(count, j.astype(np.int32), *ends))
        return found

    step = rows_per_product(B)
    for found in (threaded if step * len(B) <= 2 * BLOCK else map)(blocks, slices(len(A), step)):  # else BLAS's threads
        yield from found


def rows_per_product(B: Points) -> float:
    """Return a number of rows whose product with B is small, but not so thin as to be slow."""
    return max(BLOCK / len(B), min(128, 16 * BLOCK / len(B)))


def _brackets(a: Rounded, b: Rounded, bounds: np.ndarray, near: np.ndarray, sketches: bool) -> tuple[np.ndarray, ...]:
    """Return the `near` pairs, as each row's count and the columns, and bounds on their squared distances."""
    count, j, flat = selected(near)
    low, width = bounds.take(flat), a.error.repeat(count) + b.error.take(j)
    if sketches:
        width += np.repeat(2 * a.x[:, -1], count) * b.x[:, -1].copy().take(j)
    return count, j, low, low + 2 * width


def _products(a: np.ndarray, b: np.ndarray, count: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Return the product of each row of a with its `count` rows among b[j], without their padding."""
    result, i = np.empty(len(j), np.float32), np.arange(len(a)).repeat(count)
    for part in slices(len(j), 3 * CACHE / a.shape[1]):
        np.vecdot(a.take(i[part], axis=0)[:, :-2], b.take(j[part], axis=0)[:, :-2], out=result[part])
    return result


def _basis(a: Rounded, b: Rounded, squares: np.ndarray, sizes: list[int], pairs: int) -> tuple[np.ndarray | None, bool]:
    """Return the basis that saves most work on a sample, if any does, and whether the pairs left open repay numba."""
    d, some = a.x.shape[1], np.concatenate([sample(points.x, 3 * _SAMPLE) for points in (a, b)])
    some /= np.maximum(abs(some).max(axis=1, keepdims=True), _TINY)  # so that outliers do not steer it
    basis = _orthonormal(sample(some, 2 * sizes[-1])[: sizes[-1]] @ some.T @ some)
    a, b = (points[1 :: len(points.x) // _SAMPLE] for points in (a, b))
    pa, pb, share = a.x @ basis, b.x @ basis, {}
    for k in sizes:
        rough_a, rough_b = a.sketched(pa[:, :k]), b.sketched(pb[:, :k])
        bounds = rough_a.lower_bounds(rough_b)
        *_, low, high = _brackets(rough_a, rough_b, bounds, bounds <= 1, sketches=True)
        share[k] = int(np.count_nonzero(below(squares, low) != below(squares, high))) / bounds.size
    (cost, k), compiled = (min((1.3 * k + share[k] * (each * d + 2000), k) for k in sizes) for each in _PAIR_COSTS)
    if worth_compiling := share[compiled[1]] * pairs * d > _WORTH_COMPILING:
        cost, k = compiled
    return (np.ascontiguousarray(basis[:, :k]), worth_compiling) if cost < 0.9 * d else (None, False)


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    """Return Gram–Schmidt's columns Q for these rows. Those that add next to nothing are shorter, so QᵀQ ≤ 1.

    That is enough for Cauchy–Schwarz on what Q leaves of a product. It takes a fraction of a QR's time.
    """
    rows = rows.astype(float)
    gram = rows @ rows.T
    factor = np.linalg.cholesky(gram + (1e-10 * gram.trace() + _TINY) * np.eye(len(gram)))
    return (rows.T @ np.linalg.inv(factor).T).astype(np.float32)
