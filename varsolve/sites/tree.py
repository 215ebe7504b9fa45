"""The sites of sparse cells around atoms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varsolve import geometry
from varsolve.sites.balls import InBalls
from varsolve.sites.base import find


@dataclass(frozen=True, eq=False)
class Tree(InBalls):
    """The contested sites are made of the leaves of a forest of cubes, and of the parts that balls cut out of leaves.

    Cubes are in units of `step` from `origin`. Cube k has the lower corner `corner[k]` and the side `side[k]`; roots
    have side 1 and come first. `child[k]` is its first of 2^d children, or −1 for a leaf. A leaf's site is
    `site[k, 0]`, or −1 if only one class reaches it, except that its part in the ball of atom `cutter[k, c]` is
    `site[k, 1 + c]`. Leaves may share a site.
    """

    origin: np.ndarray
    step: float
    corner: np.ndarray
    side: np.ndarray
    child: np.ndarray
    cutter: np.ndarray
    site: np.ndarray

    @cached_property
    def _points(self) -> np.ndarray:
        cube, site = self._leaves
        order = np.argsort(-self.side[cube], kind="stable")
        largest = cube[order[np.unique(site[order], return_index=True)[1]]]
        return self.origin + self.step * (self.corner[largest] + self.side[largest, None] / 2)

    @cached_property
    def _leaves(self) -> tuple[np.ndarray, np.ndarray]:
        """The cube and the contested site of each part of a leaf."""
        cube, part = np.nonzero(self.site >= 0)
        return cube, self.site[cube, part] - self.first

    def _boxes(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cube, site = self._leaves
        lo, hi = (np.full((site.max(initial=-1) + 1, self.dimension), end) for end in (np.inf, -np.inf))
        np.minimum.at(lo, site, self.corner[cube])
        np.maximum.at(hi, site, self.corner[cube] + self.side[cube, None])
        return self.origin + self.step * lo[index], self.origin + self.step * hi[index]

    def _contested(self, X: np.ndarray) -> np.ndarray:
        z = (X - self.origin) / self.step
        cube = find(np.floor(z), self.corner[self.side == 1])
        inside = np.flatnonzero(cube >= 0)
        moving, place = inside, 2 ** np.arange(X.shape[1])[::-1]
        while len(moving := moving[self.child[cube[moving]] >= 0]):
            k = cube[moving]
            cube[moving] = self.child[k] + (z[moving] >= self.corner[k] + self.side[k, None] / 2) @ place
        result = np.full(len(X), -1)
        result[inside] = self.site[cube[inside], 0]
        for c, atom in enumerate(self.cutter[cube[inside]].T):
            cut = inside[(atom >= 0) & (geometry.length(X[inside] - self.atoms[atom], self.norm) < self.eps)]
            result[cut] = self.site[cube[cut], 1 + c]
        return result
