"""The sites of a uniform mesh."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varsolve import geometry
from varsolve.blocks import slices
from varsolve.sites.base import Sites, find

_BLOCK = 2**13  # points that stay in the cache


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
        if len(X) > _BLOCK:
            return np.concatenate([self.cell(X[part]) for part in slices(len(X), _BLOCK)])
        cell = np.zeros(len(X), np.intp)
        for x, low, h, n in zip(X.T, self.corner.tolist(), self.step.tolist(), self.shape.tolist(), strict=True):
            cell = cell * n + ((x - low) / h).clip(0, n - 1).astype(np.intp)
        return cell

    def locate(self, X: np.ndarray) -> np.ndarray:
        if not len(self.atoms):
            return self.cell(X)
        atom = find(X, self.atoms)
        return np.where(atom >= 0, self.shape.prod() + atom, self.cell(X))

    def nearest(self, among: np.ndarray, to: np.ndarray) -> np.ndarray | None:
        if len(self.atoms):
            return super().nearest(among, to)
        if self.dimension == 1:
            among = np.sort(among)
            return among[(among[:-1] + among[1:]).searchsorted(2 * to)]
        from scipy.ndimage import distance_transform_edt

        empty = np.ones(self.shape, bool)
        empty.flat[among] = False
        index = distance_transform_edt(empty, self.step, return_distances=False, return_indices=True)
        return np.ravel_multi_index(tuple(index.reshape(self.dimension, -1)[:, to]), empty.shape)
