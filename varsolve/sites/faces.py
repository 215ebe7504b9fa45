"""The sites of discs in the plane."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from varsolve.blocks import slices
from varsolve.sites.balls import InBalls

_HALVINGS = 40
_BLOCK = 2**15  # points that are located at a time


@dataclass(frozen=True, eq=False)
class Faces(InBalls):
    """A contested site is all the points that lie in the same discs. Its `key` is the sum of their atoms' `code`.

    It lies in the box from `low` to `high`, and from `rim`, a point of its edge, it begins in the direction `inward`.
    """

    code: np.ndarray
    key: np.ndarray
    low: np.ndarray
    high: np.ndarray
    rim: np.ndarray
    inward: np.ndarray

    @cached_property
    def _points(self) -> np.ndarray:
        points, missed = (self.low + self.high) / 2, np.arange(len(self.key))
        for halving in range(_HALVINGS):
            if not len(missed := missed[self._contested(points[missed]) != self.first + missed]):
                break
            points[missed] = self.rim[missed] + self.inward[missed] / 2**halving
        return points

    def nearest(self, among: np.ndarray, to: np.ndarray) -> np.ndarray:
        places = np.concatenate([self._uncontested, self.rim + self.inward])  # near enough, and cheaper than `points`
        return among[KDTree(places[among]).query(places[to])[1]]

    def _boxes(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.low[index], self.high[index]

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.key)
        return self.key[order], self.first + order

    def _contested(self, X: np.ndarray) -> np.ndarray:
        if not len(self.key):
            return np.full(len(X), -1)
        key, (keys, sites) = np.zeros(len(X), np.int64), self._sorted
        for part in slices(len(X), _BLOCK):
            atom, point = self._holders(X[part])
            np.add.at(key[part], point, self.code[atom])
        k = np.minimum(np.searchsorted(keys, key), len(keys) - 1)
        return np.where(keys[k] == key, sites[k], -1)
