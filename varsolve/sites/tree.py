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
        cube, part, site = self._parts
        order = np.argsort(-self.side[cube], kind="stable")
        largest = order[np.unique(site[order], return_index=True)[1]]
        cube, part = cube[largest], part[largest]
        lo, half = self.origin + self.step * self.corner[cube], self.step * self.side[cube, None] / 2
        # A part of a leaf may not hold its centre. It does hold the leaf's point nearest to its ball, or else farthest.
        cutter, centre = self.cutter[cube, np.maximum(part - 1, 0)], lo + half
        atom = self.atoms[cutter]
        start = np.where(part[:, None] > 0, np.clip(atom, lo, lo + 2 * half), centre + np.copysign(half, centre - atom))
        room = abs(geometry.length(start - atom, self.norm) - self.eps) / 2
        way = np.minimum(room / np.maximum(geometry.length(centre - start, self.norm), room + 1e-300), 1)
        return np.where(cutter[:, None] < 0, centre, start + way[:, None] * (centre - start))

    @cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cube, the number within it, and the contested site of each part of a leaf."""
        cube, part = np.nonzero(self.site >= 0)
        return cube, part, self.site[cube, part] - self.first

    def _boxes(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cube, _, site = self._parts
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
