"""What the sites within the balls of some atoms have in common, whether they are cells or samples."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from varsolve.sites.base import Sites


@dataclass(frozen=True, eq=False)
class InBalls(Sites):
    """The `atoms`, then a site for each class, then sites for the places that both classes may reach.

    A class's site is all the rest of its balls. `label` is each atom's heavier class. Outside every ball, where labels
    cost nothing, the nearest atom rules.
    """

    atoms: np.ndarray
    label: np.ndarray
    eps: float
    norm: float

    @abstractmethod
    def _contested(self, X: np.ndarray) -> np.ndarray:
        """Return the site of each point of X, which lies in some ball, or −1 if only one class matters there."""

    @abstractmethod
    def _boxes(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the corners of a box around each of these contested sites, which are numbered from 0."""

    @property
    @abstractmethod
    def _points(self) -> np.ndarray:
        """A point of each contested site."""

    @property
    def first(self) -> int:
        """The number of the first contested site."""
        return len(self.atoms) + 2

    @property
    def dimension(self) -> int:
        return self.atoms.shape[1]

    @property
    def _uncontested(self) -> np.ndarray:
        return np.concatenate([self.atoms, self.atoms[[self.label.argmin(), self.label.argmax()]]])

    @cached_property
    def points(self) -> np.ndarray:
        return np.concatenate([self._uncontested, self._points])

    def boxes(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lo, hi = (self.atoms[np.minimum(index, len(self.atoms) - 1)] for _ in range(2))
        rest, contested = index >= len(self.atoms), index >= self.first
        lo[rest], hi[rest] = self.atoms.min(axis=0) - self.eps, self.atoms.max(axis=0) + self.eps
        lo[contested], hi[contested] = self._boxes(index[contested] - self.first)
        return lo, hi

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.atoms)

    def _holders(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs of an atom and a point of X that lies in its open ball."""
        tree = KDTree(X, balanced_tree=False)
        near = self._tree.sparse_distance_matrix(tree, self.eps, self.norm, output_type="ndarray")
        return near["i"][near["v"] < self.eps], near["j"][near["v"] < self.eps]

    def locate(self, X: np.ndarray) -> np.ndarray:
        distance, result = self._tree.query(X, p=self.norm)
        inside = np.flatnonzero((distance > 0) & (distance <= self.eps))
        site = self._contested(X[inside])
        result[inside] = np.where(site >= 0, site, len(self.atoms) + self.label[result[inside]].astype(np.intp))
        return result
