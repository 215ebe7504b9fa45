"""Where the sites of a discrete problem are, and on which of them a point falls.

Each kind is a record of plain arrays, so that a solution can store it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from varsolve import geometry
from varsolve.errors import InputError


class Sites(ABC):
    """The sites on which a classifier is constant."""

    @property
    @abstractmethod
    def points(self) -> np.ndarray:
        """A point of each site, shape (n, d); on a finite space, the sites' numbers."""

    @property
    def dimension(self) -> int:
        """The number of coordinates; 0 on a finite space."""
        return self.points.shape[1]

    @abstractmethod
    def locate(self, X: np.ndarray) -> np.ndarray:
        """Return the site whose label each point of X takes."""

    def nearest(self, among: np.ndarray, to: np.ndarray) -> np.ndarray | None:
        """Return the nearest of the sites `among` to each of the sites `to`, or None if there are no distances."""
        return among[KDTree(self.points[among]).query(self.points[to])[1]]


@dataclass(frozen=True, eq=False)
class Numbered(Sites):
    """The sites 0, …, count − 1 of a finite space."""

    count: int
    dimension = 0

    @property
    def points(self) -> np.ndarray:
        return np.arange(self.count)

    def locate(self, X: np.ndarray) -> np.ndarray:
        if ((X < 0) | (self.count <= X) | (X % 1 != 0)).any():
            raise InputError(f"the points of a finite space are its site numbers, from 0 to {self.count - 1}")
        return X.ravel().astype(np.intp)

    def nearest(self, among: np.ndarray, to: np.ndarray) -> None:
        return None


@dataclass(frozen=True, eq=False)
class Voronoi(Sites):
    """`atoms`, then the midpoints of `pairs` of them, shape (2, m). A point goes with the nearest of the `anchors`."""

    atoms: np.ndarray
    pairs: np.ndarray
    anchors: np.ndarray
    norm: float

    @property
    def dimension(self) -> int:
        return self.atoms.shape[1]

    @cached_property
    def points(self) -> np.ndarray:
        return np.r_[self.atoms, self.atoms[self.pairs].mean(axis=0)]

    def locate(self, X: np.ndarray) -> np.ndarray:
        return self.anchors[KDTree(self.atoms[self.anchors]).query(X, p=self.norm)[1]]

    def nearest(self, among: np.ndarray, to: np.ndarray) -> None:
        return None  # the anchors decide in the end, and the midpoints may be far too many to place


@dataclass(frozen=True, eq=False)
class Grid(Sites):
    """The cells of a uniform mesh in C order, then `atoms`. A point outside goes with the nearest cell."""

    corner: np.ndarray
    step: np.ndarray
    shape: np.ndarray
    atoms: np.ndarray

    @property
    def dimension(self) -> int:
        return len(self.shape)

    @cached_property
    def points(self) -> np.ndarray:
        axes = [x + h * (np.arange(n) + 0.5) for x, h, n in zip(self.corner, self.step, self.shape, strict=True)]
        return np.r_[geometry.lattice_points(axes), self.atoms]

    def cell(self, X: np.ndarray) -> np.ndarray:
        """Return the cell of each point."""
        index = np.clip((X - self.corner) / self.step, 0, self.shape - 1).astype(np.intp)
        return np.ravel_multi_index(tuple(index.T), tuple(self.shape))

    def locate(self, X: np.ndarray) -> np.ndarray:
        atom = _find(X, self.atoms)
        return np.where(atom >= 0, self.shape.prod() + atom, self.cell(X))

    def nearest(self, among: np.ndarray, to: np.ndarray) -> np.ndarray | None:
        if len(self.atoms):
            return super().nearest(among, to)
        from scipy.ndimage import distance_transform_edt

        empty = np.ones(self.shape, bool)
        empty.flat[among] = False
        index = distance_transform_edt(empty, self.step, return_distances=False, return_indices=True)
        return np.ravel_multi_index(tuple(index.reshape(self.dimension, -1)[:, to]), empty.shape)


@dataclass(frozen=True, eq=False)
class Tree(Sites):
    """`atoms`, then the leaves of a forest of cubes, then the parts that balls cut out of leaves.

    Cubes are in units of `step` from `origin`. Cube k has the lower corner `corner[k]` and the side `side[k]`; roots
    have side 1 and come first. `child[k]` is its first of 2^d children, or −1 for a leaf. A leaf's site is
    `site[k, 0]`, except that its part in the ball of atom `cutter[k, c]` is `site[k, 1 + c]`. Outside every ball, where
    labels cost nothing, the nearest atom rules.
    """

    atoms: np.ndarray
    origin: np.ndarray
    step: float
    eps: float
    norm: float
    corner: np.ndarray
    side: np.ndarray
    child: np.ndarray
    cutter: np.ndarray
    site: np.ndarray

    @cached_property
    def points(self) -> np.ndarray:
        cube, part = np.nonzero(self.site >= 0)
        points = np.r_[self.atoms, np.empty((len(cube), self.atoms.shape[1]))]
        points[self.site[cube, part]] = self.origin + self.step * (self.corner[cube] + self.side[cube, None] / 2)
        return points

    def locate(self, X: np.ndarray) -> np.ndarray:
        z = (X - self.origin) / self.step
        cube = _find(np.floor(z), self.corner[self.side == 1])
        inside = np.flatnonzero(cube >= 0)
        moving, place = inside, 2 ** np.arange(X.shape[1])[::-1]
        while len(moving := moving[self.child[cube[moving]] >= 0]):
            k = cube[moving]
            cube[moving] = self.child[k] + (z[moving] >= self.corner[k] + self.side[k, None] / 2) @ place
        distance, result = KDTree(self.atoms).query(X, p=self.norm)
        inside = inside[(distance[inside] > 0) & (distance[inside] <= self.eps)]
        result[inside] = self.site[cube[inside], 0]
        for c, atom in enumerate(self.cutter[cube[inside]].T):
            cut = inside[(atom >= 0) & (geometry.length(X[inside] - self.atoms[atom], self.norm) < self.eps)]
            result[cut] = self.site[cube[cut], 1 + c]
        return result


def _find(X: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return the index of each row of X in `table`, or −1."""
    if not len(table):
        return np.full(len(X), -1)
    distance, index = KDTree(table).query(X, p=np.inf, distance_upper_bound=1e-150)
    return np.where(distance == 0, index, -1)


KINDS: dict[str, type[Sites]] = {"numbered": Numbered, "voronoi": Voronoi, "grid": Grid, "tree": Tree}
