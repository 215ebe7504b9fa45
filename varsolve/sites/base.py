"""What all kinds of sites can do, and the sites of a finite space."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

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

    def boxes(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper corners of a box around each of these sites; both are equal for a single point."""
        return self.points[index], self.points[index]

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


def find(X: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return the index of each row of X in `table`, or −1."""
    if not len(table):
        return np.full(len(X), -1)
    distance, index = KDTree(table).query(X, p=np.inf, distance_upper_bound=1e-150)
    return np.where(distance == 0, index, -1)
