"""The sites of atoms on a line."""

from dataclasses import dataclass

import numpy as np

from varsolve.sites.balls import InBalls


@dataclass(frozen=True, eq=False)
class Intervals(InBalls):
    """The contested sites are the disjoint intervals from `low[k]` to `high[k]`, in increasing order."""

    low: np.ndarray
    high: np.ndarray

    @property
    def _points(self) -> np.ndarray:
        return (self.low + self.high)[:, None] / 2

    def _boxes(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.low[index, None], self.high[index, None]

    def _contested(self, X: np.ndarray) -> np.ndarray:
        k = np.searchsorted(self.high, X[:, 0], "right")
        return np.where(np.append(self.low, np.inf)[k] <= X[:, 0], self.first + k, -1)
