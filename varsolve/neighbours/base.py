"""What all searches share: sets of points, blocks of pairs, and float64 distances."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from varsolve.blocks import CACHE, slices

BLOCK = 2**20  # the pairs in a block, which bounds its memory and the wait for Ctrl-C
SMALL = 1e6  # the number of coordinates in all pairs up to which computing every distance is fastest
_WORTH_COMPILING = 1e9


@dataclass(frozen=True, eq=False)
class Subset:
    """`points[rows]`, without a copy."""

    points: np.ndarray
    rows: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """That of the copy."""
        return len(self.rows), self.points.shape[1]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.points.take(self.rows[index], axis=0)


Points = np.ndarray | Subset


class Block(NamedTuple):
    """The next rows of A have `count` pairs each, with the rows `j` of B, at distances from `low` to `high`.

    `high` is `low` itself if they are the float64 distances.
    """

    count: np.ndarray  # type: ignore[assignment]
    j: np.ndarray
    low: np.ndarray
    high: np.ndarray


Blocks = Generator[Block, None, None]


def row_slices(indptr: np.ndarray, pairs: int = BLOCK) -> Iterator[slice]:
    """Yield consecutive slices of the rows of a CSR matrix, each with at most this many entries or a single row."""
    first = 0
    while first < len(indptr) - 1:
        last = max(int(indptr.searchsorted(indptr[first] + pairs, "right")) - 1, first + 1)
        yield slice(first, last)
        first = last


def sample(points: Points, count: int) -> np.ndarray:
    """Return at most this many of the points, evenly spaced."""
    return points[:: -(-len(points) // count)]


def selected(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the number of true entries in each row of a matrix, and their columns and flat positions."""
    flat, starts = mask.ravel().nonzero()[0], np.arange(0, mask.size + 1, mask.shape[1])
    count = steps(flat.searchsorted(starts))
    return count, flat - starts[:-1].repeat(count), flat


def steps(values: np.ndarray) -> np.ndarray:
    """Return `np.diff`, in a fifth of its time on a short array."""
    return values[1:] - values[:-1]


def below(thresholds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return how many of the increasing thresholds are below each value."""
    if len(thresholds) > 32:
        return np.searchsorted(thresholds, values).astype(np.min_scalar_type(len(thresholds)))
    count = np.zeros(len(values), np.uint8)
    for threshold in thresholds:
        count += (values > threshold).view(np.uint8)
    return count


def among(kept: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Return how many of each row's `count` pairs are among the positions `kept`."""
    return steps(kept.searchsorted(np.concatenate([[0], count]).cumsum()))


def suits_tree(B: Points, against_products: bool = False) -> bool:
    """Whether there are so many points for their dimension that a k-d tree beats looking at all of them."""
    return B.shape[1] <= 3 or len(B).bit_length() > B.shape[1] + (9 if against_products else 6)


def paired(A: Points, B: Points, i: np.ndarray, j: np.ndarray, norm: float) -> np.ndarray:
    """Return ‖A[i] − B[j]‖ from the differences, so that nothing cancels."""
    result = np.empty(len(i))
    for part in slices(len(i), CACHE / A.shape[1]):
        difference = A[i[part]] - B[j[part]]
        result[part] = np.linalg.norm(difference, norm, axis=1)
    return result


def distance_rows(A: Points, B: Points, norm: float, reach: float = np.inf) -> Iterator[np.ndarray]:
    """Yield the rows of the matrix of distances in blocks; in ℓ² their squares, which take a third of the time.

    A distance past `reach` may be any value past it.
    """
    B = np.ascontiguousarray(B[:])
    compiled = norm != 2 and len(A) * B.size > _WORTH_COMPILING
    for rows in slices(len(A), min(BLOCK / len(B), 64 * BLOCK / B.size + 32)):
        if compiled:
            from varsolve.neighbours.loops import distances

            yield distances(np.ascontiguousarray(A[rows]), B, norm == 1, reach)
        else:
            yield cdist(A[rows], B, {1.0: "cityblock", 2.0: "sqeuclidean", np.inf: "chebyshev"}[norm])
