"""The pairs within a distance, in blocks, by the search that suits the points."""

from itertools import product

import numpy as np
from scipy.spatial import KDTree

from varsolve.errors import LimitError
from varsolve.neighbours import products
from varsolve.neighbours.base import (
    BLOCK,
    SMALL,
    Block,
    Blocks,
    Points,
    distance_rows,
    row_slices,
    sample,
    selected,
    suits_tree,
)

MAX_WORK = 2e14  # coordinates in all pairs, where no tree helps; a core takes about an hour over that many
_WORTH_COMPILING = 20_000  # points
_WORTH_ORDERING = 200_000  # points; those near one place in a sorted cloud of fewer fit the cache
_COUNTED = 256  # rows, whose neighbours say how many others make a block
_PER_CELL = 64  # points in a cube as wide as a strip of `local_order`
_MAX_STRIP = 2.0**30


def search(A: Points, B: Points, radii: np.ndarray, norm: float) -> Blocks:
    """Yield every pair within the last of the increasing radii, and perhaps a few beyond."""
    d, reach = A.shape[1], float(radii[-1])
    work = len(A) * len(B) * d
    if work <= SMALL:
        return _directly(A, B, reach, norm)
    if d <= 3 and len(A) + len(B) >= _WORTH_COMPILING:
        return _by_strips(A[:], B[:], reach, norm)
    multiply = norm == 2 and d <= products.MAX_DIMENSION and reach > 0
    if suits_tree(B, multiply):
        return _by_tree(A[:], B[:], reach, norm)
    if (excess := len(A) * len(B) * (d + 64) * (1 if multiply else 8) / MAX_WORK) > 1:
        raise LimitError(
            f"comparing {len(A):,} with {len(B):,} points in {d} dimensions is {excess:.3g} times the limit on work; "
            f"use at most {int((len(A) + len(B)) / excess**0.5):,} rows"
        )
    return products.by_products(A, B, radii) if multiply else _directly(A, B, reach, norm)


def local_order(points: np.ndarray) -> np.ndarray:
    """Return an order in which near points are mostly near in memory, given many sorted points in 2-D or 3-D."""
    n, d = points.shape
    if d not in (2, 3) or n < _WORTH_ORDERING:
        return np.arange(n)
    low, high = np.quantile(sample(points, 256), [0.25, 0.75], axis=0)
    width = np.maximum(2 * (high - low) * (_PER_CELL / n) ** (1 / d), 1e-150)
    strip = _strips(points, low, width, [1, 251][: d - 1])
    return np.argsort(strip.astype(np.uint16), kind="stable")


def _directly(A: Points, B: Points, reach: float, norm: float) -> Blocks:
    for matrix in distance_rows(A, B, norm, reach):
        count, j, flat = selected(matrix <= (reach * reach if norm == 2 else reach))
        distance = np.sqrt(matrix.take(flat)) if norm == 2 else matrix.take(flat)
        yield Block(count, j, distance, distance)


def _by_tree(A: np.ndarray, B: np.ndarray, reach: float, norm: float) -> Blocks:
    tree, step = KDTree(B), len(A) // _COUNTED + 1
    expected = np.zeros(len(A), np.intp)
    if len(A) * len(B) > 4 * BLOCK:
        expected = tree.query_ball_point(A[::step], reach, p=norm, return_length=True).repeat(step)[: len(A)] + 4
    for rows in row_slices(np.r_[0, np.cumsum(expected)]):
        near = KDTree(A[rows]).sparse_distance_matrix(tree, reach, norm, output_type="ndarray")
        order = np.argsort(near["i"].astype(np.min_scalar_type(len(A))), kind="stable")
        distance = near["v"][order]
        yield Block(np.bincount(near["i"], minlength=rows.stop - rows.start), near["j"][order], distance, distance)


def _by_strips(A: np.ndarray, B: np.ndarray, reach: float, norm: float) -> Blocks:
    """Cut space into strips along the first axis, `reach` wide, and slide a window along each.

    Strips are hashed, so that empty space costs nothing.
    """
    from varsolve.neighbours import loops

    d, size = A.shape[1], 1 << max(len(B).bit_length() - 2, 8)
    centre, strides = np.median(sample(B, 64), axis=0), [1, int(0.618 * size)][: d - 1]
    strips = [_strips(X, centre, np.full(d, max(reach * (1 + 1e-5), 1e-150)), strides) for X in (A, B)]
    beside = np.array([sum(steps) for steps in product(*([-stride, 0, stride] for stride in strides))], np.int64)
    order, starts = loops.grouped(np.argsort(B[:, 0]), strips[1] & (size - 1), size)
    A, B = np.ascontiguousarray(A), B.take(order, axis=0)
    first, window, room = 0, starts[:-1].copy(), BLOCK // 16 + len(B)
    while first < len(A):
        found = np.empty(room, np.int32), np.empty(room)
        count = loops.slide(A[first:], strips[0][first:], B, order, starts, window, beside, reach, norm, *found)
        j, distance = (values[: count.sum()] for values in found)
        yield Block(count, j, distance, distance)
        first += len(count)


def _strips(X: np.ndarray, origin: np.ndarray, width: np.ndarray, strides: list[int]) -> np.ndarray:
    """Return the number of each point's strip. Clipping keeps neighbours in neighbouring strips."""
    strip = np.zeros(len(X), np.int64)
    for axis, stride in enumerate(strides, 1):
        place = (X[:, axis] - origin[axis]) / width[axis]
        strip += np.floor(place.clip(-_MAX_STRIP, _MAX_STRIP)).astype(np.int64) * stride
    return strip
