"""The sites of points that are solved without a mesh, and the classifier that they give on all space."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from varsolve.neighbours import Subset, nearest
from varsolve.neighbours.base import paired
from varsolve.sites.base import Sites


@dataclass(frozen=True, eq=False)
class Voronoi(Sites):
    """`atoms`, then the midpoints of `pairs` of them, shape (2, m). Other points get the value of one of the `anchors`.

    Without `rank`, that is the nearest. With it, the anchors hold the classifier's values in increasing order, and
    `rank`, shape (2, n), has the greatest value that each class 0 atom allows in its ball, and the least for class 1.
    A point's value is then at least t if a class 1 atom of rank ≥ t is nearer than all class 0 atoms of rank < t.
    No two such atoms conflict, so every ball gets what it allows.
    """

    atoms: np.ndarray
    pairs: np.ndarray
    anchors: np.ndarray
    norm: float
    rank: np.ndarray = field(default_factory=lambda: np.zeros((2, 0), np.intp))

    @property
    def dimension(self) -> int:
        return self.atoms.shape[1]

    @cached_property
    def points(self) -> np.ndarray:
        return self.boxes(np.arange(len(self.atoms) + self.pairs.shape[1]))[0]

    def boxes(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, second = np.c_[np.tile(np.arange(len(self.atoms)), (2, 1)), self.pairs][:, index]
        points = self.atoms[first]
        points += self.atoms[second]
        points /= 2
        return points, points

    def locate(self, X: np.ndarray) -> np.ndarray:
        if not self.rank.size:
            return self.anchors[nearest(X, Subset(self.atoms, self.anchors), 1, self.norm)[:, 0]]
        site, first = np.full(len(X), -1), np.sort(self.atoms[:, 0])
        maybe = np.flatnonzero(first.take(np.searchsorted(first, X[:, 0]), mode="clip") == X[:, 0])
        if len(maybe):
            rows, wanted = _as_bytes(self.atoms), _as_bytes(X[maybe] + 0.0)
            found = self._order.take(np.searchsorted(rows, wanted, sorter=self._order), mode="clip")
            site[maybe] = np.where(rows[found] == wanted, found, -1)
        others = np.flatnonzero(site < 0)
        site[others] = self.anchors[self.rank_at(X[others])]
        return site

    def nearest(self, among: np.ndarray, to: np.ndarray) -> None:
        return None  # the anchors decide in the end, and the midpoints may be far too many to place

    def rank_at(self, X: np.ndarray) -> np.ndarray:
        """Return the rank of the value at each point, by bisection. Each step looks only at atoms of the ranks left."""
        if len(self.anchors) == 2:  # one search then decides, and it never has far to go
            zeros, ones = np.flatnonzero(self.rank[0] == 0), np.flatnonzero(self.rank[1] == 1)
            if len(zeros) and len(ones):
                return 1 * (nearest(X, Subset(self.atoms, np.r_[zeros, ones]), 1, self.norm)[:, 0] >= len(zeros))
        result, known = np.empty(len(X), np.intp), np.full((2, len(X)), np.inf)  # distances to atoms of other ranks
        order = np.argsort(self.rank, kind="stable")
        starts = [
            np.searchsorted(rank[o], np.arange(len(self.anchors) + 1)) for rank, o in zip(self.rank, order, strict=True)
        ]
        ranges = [(np.arange(len(X)), 0, len(self.anchors))]
        while ranges:
            rows, low, high = ranges.pop()
            if high - low == 1 or not len(rows):
                result[rows] = low
                continue
            middle, distance, here = (low + high) // 2, known[:, rows], Subset(X, rows)
            for label, ends in enumerate([[low, middle], [middle, high]]):
                if len(there := Subset(self.atoms, order[label, slice(*starts[label][ends])])):
                    found = nearest(here, there, 1, self.norm)[:, 0]
                    distance[label] = np.minimum(
                        distance[label], paired(here, there, np.arange(len(rows)), found, self.norm)
                    )
            up = distance[1] < distance[0]
            known[0, rows[up]], known[1, rows[~up]] = distance[0, up], distance[1, ~up]
            ranges += [(rows[~up], low, middle), (rows[up], middle, high)]
        return result

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(_as_bytes(self.atoms))


def _as_bytes(X: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(X).view(f"V{X.itemsize * X.shape[1]}").ravel()
