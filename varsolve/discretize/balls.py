"""The balls of some atoms as a discrete problem, once cells or samples have measured the places that they contest."""

from functools import cached_property

import numpy as np
from scipy import sparse

from varsolve import checks
from varsolve.atoms import Atoms
from varsolve.discretize.base import Request
from varsolve.discretize.conflicts import close_pairs
from varsolve.geometry import Ball
from varsolve.kernels import Kernel
from varsolve.objective import Discrete
from varsolve.rows import SparseRows
from varsolve.sites import Numbered, Sites


class Balls:
    """Atoms at `points`, with a `mass` of 1 in all. Their sites are in the order of `sites.balls.InBalls`."""

    def __init__(self, atoms: Atoms, ball: Ball, kernel: Kernel, request: Request) -> None:
        self.points, self.mass = atoms.points, atoms.mass / checks.total(atoms.mass)
        self.ball, self.kernel, self.request = ball, kernel, request
        self.n, self.d = self.points.shape
        self.first = self.n + 2

    @property
    def layout(self) -> tuple[np.ndarray, np.ndarray, float, float]:
        """The fields of `InBalls`."""
        return self.points, self.mass[1] > self.mass[0], self.ball.eps, self.ball.norm

    @cached_property
    def on_data(self) -> sparse.csr_array:
        """The part of the kernel that follows the data, from atoms to atoms."""
        if not self.kernel.on_data:
            return sparse.csr_array((self.n, self.n))
        i, j = close_pairs(self.points, self.points, self.ball, self.request.limits)
        mass = self.mass.sum(axis=0)[j]
        return sparse.csr_array((self.kernel.on_data * mass / np.bincount(i, mass)[i], (i, j)), (self.n, self.n))

    def problem(self, shares: sparse.csr_array, sites: Sites | None = None) -> Discrete:
        """Return the problem in which the kernel's density has these shares of the contested sites.

        Given `sites`, the rest of each ball goes to its class's site. A problem without serves only for a bound.
        """
        rest = sparse.csr_array((self.n, 2))
        if sites is not None:
            left = np.maximum(1 - shares.sum(axis=1), 0) * ~self.mass.all(axis=0)
            rest = sparse.csr_array((left, self.layout[1].astype(np.int32), np.arange(self.n + 1)), rest.shape)
        K = sparse.hstack([self.on_data, rest, shares], "csr")
        if self.kernel.on_data:
            K.data[K.indices >= self.n] *= 1 - self.kernel.on_data
        K.eliminate_zeros()
        return Discrete(SparseRows.by_class(K, np.arange(self.n), self.mass), K.shape[1], sites or Numbered(K.shape[1]))

    def with_rest(self, values: np.ndarray) -> np.ndarray:
        """Return the labels or logits with each class's own site given to it, which no ball can mind."""
        values = values.copy()
        values[self.n : self.first] = [False, True] if values.dtype == bool else [-np.inf, np.inf]
        return values
