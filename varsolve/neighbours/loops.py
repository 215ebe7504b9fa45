"""The compiled loops of large searches."""

import numpy as np
from numba import njit

_CHUNK = 64  # coordinates between two looks at whether a distance is already too long
_TILE = 2**16  # coordinates that stay in the cache while all rows meet them


@njit(cache=True)
def grouped(items: np.ndarray, group: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the items in stable order of group[item], and where each of the `size` groups starts."""
    starts, order = np.zeros(size + 2, np.int64), np.empty(len(items), np.int32)
    for item in items:
        starts[group[item] + 2] += 1
    for k in range(size):
        starts[k + 2] += starts[k + 1]
    for item in items:
        order[starts[group[item] + 1]] = item
        starts[group[item] + 1] += 1
    return order, starts[:-1]


@njit(cache=True)
def slide(
    A: np.ndarray,
    strip: np.ndarray,
    B: np.ndarray,
    name: np.ndarray,
    starts: np.ndarray,
    window: np.ndarray,
    beside: np.ndarray,
    reach: float,
    norm: float,
    j: np.ndarray,
    distance: np.ndarray,
) -> np.ndarray:
    """Write the neighbours of as many rows of A as surely fit to `j` and `distance`, and return how many each has.

    B is sorted by strip and then along it. `window` keeps where each strip was last entered.
    """
    count, found, d = np.empty(len(A), np.int64), np.uint64(0), A.shape[1]
    limit = reach * reach if norm == 2 else reach
    rows = 0
    while rows < len(A) and found + len(B) < len(j):
        x, y, z, before = A[rows, 0], A[rows, min(1, d - 1)], A[rows, d - 1], found
        for step in beside:
            s = (strip[rows] + step) & (len(window) - 1)
            first, start, end = window[s], starts[s], starts[s + 1]
            if first > start and x - B[first - 1, 0] <= reach:  # A is not sorted
                first = start + np.searchsorted(B[start:first, 0], x - reach)
            while first < end and x - B[first, 0] > reach:
                first += 1
            window[s] = first
            for k in range(np.uint64(first), np.uint64(end)):
                dx = B[k, 0] - x
                if dx > reach:
                    break
                dy, dz = abs(B[k, 1] - y) if d > 1 else 0.0, abs(B[k, 2] - z) if d > 2 else 0.0
                if norm == 2:
                    length = dx * dx + dy * dy + dz * dz
                else:
                    length = abs(dx) + dy + dz if norm == 1 else max(abs(dx), dy, dz)
                j[found], distance[found] = name[k], length
                found += np.uint64(length <= limit)
        count[rows] = found - before
        rows += 1
    if norm == 2:
        for k in range(found):
            distance[k] = np.sqrt(distance[k])
    return count[:rows].copy()


@njit(cache=True, fastmath={"reassoc", "nnan", "nsz"})
def distances(A: np.ndarray, B: np.ndarray, add: bool, reach: float) -> np.ndarray:
    """Return the ℓ¹ distances if `add`, and else the ℓ∞ ones. One past `reach` may be any value past it."""
    result, d = np.empty((len(A), len(B))), A.shape[1]
    for j in range(len(B)):
        for i in range(len(A)):
            length = 0.0
            for first in range(0, d, _CHUNK):
                chunk = range(np.uint64(first), np.uint64(min(first + _CHUNK, d)))
                if add:
                    for k in chunk:
                        length += abs(A[i, k] - B[j, k])
                else:
                    bits = np.int64(0)  # lengths sort as their bits do, and a maximum of integers vectorises
                    for k in chunk:
                        bits = max(bits, np.float64(abs(A[i, k] - B[j, k])).view(np.int64))
                    length = max(length, np.int64(bits).view(np.float64))
                if length > reach:
                    break
            result[i, j] = length
    return result


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def products(a: np.ndarray, b: np.ndarray, count: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Return the product of each row of a with its `count` increasing rows among b[j], without their padding."""
    result, ends = np.empty(len(j), np.float32), np.cumsum(count)
    place, d = ends - count, a.shape[1] - 2
    step = max(_TILE // d, 1)
    for limit in range(step, len(b) + step, step):
        for i in range(len(a)):
            k = place[i]
            while k < ends[i] and j[k] < limit:
                total, other = np.float32(0), j[k]
                for axis in range(np.uint64(d)):
                    total += a[i, axis] * b[other, axis]
                result[k] = total
                k += 1
            place[i] = k
    return result
