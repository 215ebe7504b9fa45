"""Distinct points with masses."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Atoms:
    """Distinct points, shape (n, d), and the mass of each class on them, shape (2, n)."""

    points: np.ndarray
    mass: np.ndarray

    @classmethod
    def merged(cls, points: np.ndarray, mass: np.ndarray) -> "Atoms":
        """Return the atoms with repeated points merged and massless ones dropped."""
        kept = mass.any(axis=0)
        distinct, index = np.unique(points[kept] + 0.0, axis=0, return_inverse=True)  # + 0.0 turns -0.0 into 0.0
        return cls(distinct, np.stack([np.bincount(index.ravel(), w[kept], len(distinct)) for w in mass]))
