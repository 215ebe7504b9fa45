"""The sites of sparse cells around atoms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from varsolve import geometry
from varsolve.sites.base import Sites, find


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
        cube = find(np.floor(z), self.corner[self.side == 1])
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
