"""The sites of points that are solved without a mesh."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from varsolve.sites.base import Sites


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
