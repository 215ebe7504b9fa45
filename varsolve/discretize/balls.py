"""The balls of some atoms as a discrete problem, once cells or samples have measured the places that they contest."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from varsolve import checks
from varsolve.atoms import Atoms
from varsolve.discretize.base import Request
from varsolve.geometry import Ball
from varsolve.kernels import Kernel
from varsolve.neighbours import close_pairs
from varsolve.objective import Discrete
from varsolve.rows import SparseRows
from varsolve.sites import Numbered, Sites


class Balls:
    """Atoms at `points`, with a `mass` of 1 in all. Their sites are in the order of `sites.balls.InBalls`."""

    def __init__(self, atoms: Atoms, ball: Ball, kernel: Kernel, request: Request) -> None:
        self.points, self.mass = atoms.points, checks.normalised(atoms.mass)
        self.atoms, self.ball, self.kernel, self.request = atoms, ball, kernel, request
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

    def problem(self, shares: Sequence[sparse.csr_array], sites: Sites | None = None) -> Discrete:
        """Return the problem in which each class's atoms have these shares of their density on the contested sites.

        Given `sites`, the rest of each ball goes to its class's site. A problem without serves only for a bound.
        """
        n_sites, blocks = self.first + shares[0].shape[1], []
        for label, mass in enumerate(self.mass):
            if len(atom := np.flatnonzero(mass)):
                K = self._rows(shares[label], atom, label, sites is not None)
                blocks.append(SparseRows(label, mass[atom], atom, K))
        return Discrete(tuple(blocks), n_sites, sites or Numbered(n_sites))

    def _rows(self, shares: sparse.csr_array, atom: np.ndarray, label: int, complete: bool) -> sparse.csr_array:
        """Return the kernel of these atoms of a class. Each row has its class's site first."""
        start = shares.indptr[atom]
        count = shares.indptr[atom + 1] - start + 1
        indptr, source = np.concatenate([[0], count.cumsum()], dtype=start.dtype), spans(start - 1, count)
        own = indptr[:-1]
        share, site = (np.append(x, x.dtype.type(0)).take(source) for x in (shares.data, shares.indices))
        site += self.first
        site[own], share[own] = self.n + label, 0
        if self.kernel.density is not None:  # whose quadrature is not exact
            share *= self.scale(np.add.reduceat(share, own), atom, complete).repeat(count)
        if complete:
            share[own] = np.maximum(1 - np.add.reduceat(share, own), 0) * (self.mass[1 - label, atom] == 0)
        K = sparse.csr_array((share, site, indptr), (len(atom), self.first + shares.shape[1]))
        K.eliminate_zeros()
        K.sort_indices()
        if self.kernel.on_data:
            among_atoms = self.on_data[atom]
            among_atoms.resize(K.shape)
            return (1 - self.kernel.on_data) * K + among_atoms
        return K

    def scale(self, total: np.ndarray, atom: np.ndarray, complete: bool) -> np.ndarray:
        """Return factors that bring each atom's `total` down to 1, and a `complete` one up if it has both labels."""
        return 1 / np.maximum(total, np.where(complete & self.mass[:, atom].all(axis=0), 1e-300, 1))

    def with_rest(self, values: np.ndarray) -> np.ndarray:
        """Return the labels or logits with each class's own site given to it, which no ball can mind."""
        values = values.copy()
        values[self.n : self.first] = [False, True] if values.dtype == bool else [-np.inf, np.inf]
        return values


def spans(start: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Return `count[k]` consecutive numbers from each `start[k]` on."""
    shift = (start + count - count.cumsum()).astype(start.dtype).repeat(count)
    return shift + np.arange(len(shift), dtype=start.dtype)
