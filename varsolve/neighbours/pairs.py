"""The pairs within each of several radii, from one search, and exact at each threshold."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from varsolve import geometry
from varsolve.blocks import CACHE, slices
from varsolve.geometry import Ball
from varsolve.limits import Limits
from varsolve.neighbours.base import BLOCK, Block, Points, Subset, among, below, paired, row_slices, steps
from varsolve.neighbours.budget import Budget
from varsolve.neighbours.search import search

_MAX_SLACK = 1e-3  # of the radius


@dataclass(frozen=True, eq=False)
class Graph:
    """Row i is joined to the columns `indices[indptr[i]:indptr[i + 1]]`, in no particular order."""

    indptr: np.ndarray
    indices: np.ndarray
    columns: int

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self.indptr) - 1

    def __len__(self) -> int:
        return len(self.indices)

    def ends(self, rows: slice | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and column of each pair, or of each in these rows."""
        first, last = (rows.start, rows.stop) if rows else (0, self.rows)
        starts = self.indptr[first : last + 1]
        return np.arange(first, last).repeat(steps(starts)), self.indices[starts[0] : starts[-1]].astype(np.intp)

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield `ends` in parts."""
        return map(self.ends, row_slices(self.indptr, CACHE))

    def thinned(self, most: int) -> "Graph":
        """Return at most this many pairs of each row, evenly spaced from a start that differs between rows."""
        degree = np.diff(self.indptr)
        count = np.minimum(degree, most)
        indptr, row = np.r_[0, count.cumsum()], np.repeat(np.arange(len(count)), count)
        place = (np.arange(len(row)) - indptr[row]) * degree[row] + row * 7919 % degree[row]
        return Graph(indptr, self.indices[self.indptr[row] + place // count[row]], self.columns)

    def induced(self, rows: np.ndarray, columns: np.ndarray) -> "Graph":
        """Return the graph on the rows and columns of these masks, numbered anew."""
        number, counts, parts = columns.cumsum(dtype=np.int32) * columns - 1, [], []
        for part in row_slices(self.indptr):
            starts = self.indptr[part.start : part.stop + 1]
            j = number.take(self.indices[starts[0] : starts[-1]].compress(rows[part].repeat(steps(starts))))
            counts.append(among(kept := (j >= 0).nonzero()[0], steps(starts).compress(rows[part])))
            parts.append(j.take(kept))
        return _joined(counts, parts, int(np.count_nonzero(columns)))

    def descends(self, rows: np.ndarray, columns: np.ndarray) -> bool:
        """Whether in every pair the row's value is at least the column's."""
        for part in row_slices(self.indptr, CACHE):
            starts = self.indptr[part.start : part.stop + 1]
            if (rows[part].repeat(steps(starts)) < columns.take(self.indices[starts[0] : starts[-1]])).any():
                return False
        return True


@dataclass(frozen=True, eq=False)
class Pairs:
    """The `graph` of the largest of the increasing `balls`, and for each pair the `rank` of the first that holds it."""

    balls: list[Ball]
    graph: Graph
    rank: np.ndarray

    def within(self, ball: Ball) -> Graph:
        """Return the pairs within one of the balls."""
        if ball == self.balls[-1]:
            return self.graph
        rank, indptr = self.balls.index(ball), self.graph.indptr
        counts, parts = [], []
        for rows in row_slices(indptr):
            part = slice(indptr[rows.start], indptr[rows.stop])
            kept = (self.rank[part] <= rank).nonzero()[0]
            counts.append(steps(kept.searchsorted(indptr[rows.start : rows.stop + 1] - part.start)))
            parts.append(self.graph.indices[part][kept])
        return _joined(counts, parts, self.graph.columns)

    def blocks(self, ball: Ball) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the rows and columns of the pairs within one of the balls, in parts."""
        rank, graph = self.balls.index(ball), self.graph
        for part in slices(len(graph), 4 * CACHE):
            if len(kept := (self.rank[part] <= rank).nonzero()[0] + part.start):
                first, last = graph.indptr.searchsorted([part.start, part.stop - 1], "right")
                yield graph.indptr[first:last].searchsorted(kept, "right") + (first - 1), graph.indices.take(kept)


def find_pairs(A: Points, B: Points, balls: Sequence[Ball], budget: Budget) -> Pairs:
    """Return the pairs for which b is in the ball around a, for each of several balls of one norm.

    A distance that is within the rounding of a, b and the radius counts as the radius itself.

    >>> balls = Ball(0.3), Ball(0.3, closed=True)
    >>> pairs = find_pairs(np.array([[0.1]]), np.array([[0.2], [0.4], [0.5]]), balls, Budget())
    >>> [pairs.within(ball).indices.tolist() for ball in balls]
    [[0], [0, 1]]
    """
    balls = sorted(set(balls), key=lambda ball: (ball.eps, ball.closed))
    if not len(A) or not len(B):
        return Pairs(balls, _joined([np.zeros(len(A), np.intp)], [], len(B)), np.zeros(0, np.uint8))
    spheres = _Spheres.around(A, B, balls)
    counts, parts, ranks, first, total = [], [], [], 0, 0
    with closing(search(A, B, spheres.outer, spheres.norm)) as blocks:
        for block in blocks:
            count, j, rank = block.count, block.j.astype(np.int32, copy=False), spheres.ranks(A, B, first, block)
            if rank.max(initial=0) == len(balls):
                kept = np.flatnonzero(rank < len(balls))
                count, j, rank = among(kept, count), j[kept], rank[kept]
            counts.append(count)
            parts.append(j)
            ranks.append(rank)
            first, total = first + len(count), total + len(j)
            if total - len(j) <= BLOCK < total or not budget.fits(total):
                budget.foresee(A, B, balls[-1].eps, spheres.norm)
                budget.require(total)
    return Pairs(balls, _joined(counts, parts, len(B)), np.concatenate(ranks))


@dataclass(frozen=True, eq=False)
class _Spheres:
    """A distance up to `inner` is inside that radius and one above `outer` outside, however it was rounded."""

    balls: list[Ball]
    inner: np.ndarray
    outer: np.ndarray
    norm: float

    @classmethod
    def around(cls, A: Points, B: Points, balls: list[Ball]) -> "_Spheres":
        radii, norm = np.array([ball.eps for ball in balls]), balls[0].norm
        X = min(A, B, key=len)
        X = X.points if isinstance(X, Subset) else X
        # No point of X is longer than this, and the other end of a near pair is hardly longer.
        size = np.sqrt(np.einsum("ij,ij", X, X, dtype=float) * (X.shape[1] if norm == 1 else 1))
        doubt = np.minimum(2 * geometry.ROUNDING * size, _MAX_SLACK * radii) + 1e-9 * radii
        return cls(balls, np.nextafter(radii - doubt, -1), radii + doubt, norm)

    def ranks(self, A: Points, B: Points, first: int, block: Block) -> np.ndarray:
        """Return the number of balls that leave out each pair of a block, whose rows start at A[first]."""
        rank = below(self.outer, block.low)
        doubtful = (rank != below(self.inner, block.high)).nonzero()[0]
        if len(doubtful):
            i, j = first + np.searchsorted(np.cumsum(block.count), doubtful, "right"), block.j[doubtful]
            # A long sum of the searches' may be off by more than the slack, but a maximum is not.
            known = block.high is block.low and (self.norm == np.inf or A.shape[1] <= 8)
            distance = block.low[doubtful] if known else paired(A, B, i, j, self.norm)
            rank[doubtful] = below(self.outer, distance)
            if len(on := (rank[doubtful] != below(self.inner, distance)).nonzero()[0]):
                rank[doubtful[on]] = self._on_spheres(distance[on], self._sizes(A, i[on]) + self._sizes(B, j[on]))
        return rank

    def _sizes(self, X: Points, rows: np.ndarray) -> np.ndarray:
        needed, size = np.flatnonzero(np.bincount(rows)), np.empty(len(X))
        for part in slices(len(needed), CACHE / X.shape[1]):
            size[needed[part]] = geometry.length(X[needed[part]], self.norm)
        return size[rows]

    def _on_spheres(self, distance: np.ndarray, size: np.ndarray) -> np.ndarray:
        rank = np.zeros(len(distance), np.intp)
        for ball in self.balls:
            slack = np.minimum(geometry.ROUNDING * (size + ball.eps), _MAX_SLACK * ball.eps)
            rank += ~geometry.within(distance, ball.eps, slack, ball.closed)
        return rank


def _joined(counts: list[np.ndarray], parts: list[np.ndarray], columns: int) -> Graph:
    return Graph(np.concatenate([[0], *counts]).cumsum(), np.concatenate([np.zeros(0, np.int32), *parts]), columns)


def close_pairs(A: np.ndarray, B: np.ndarray, ball: Ball, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices i, j, in sorted order, for which B[j] is in the ball around A[i]."""
    i, j = find_pairs(A, B, [ball], Budget(limits)).graph.ends()
    return i, np.sort(i * len(B) + j) - i * len(B)
