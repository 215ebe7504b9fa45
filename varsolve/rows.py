"""Rows: the points of one class, each with a mass and a weight on the sites that it reaches.

The weights are the kernel K in a discrete problem, and the capacities C in its normal form. `SparseRows` stores them.
`StencilRows`, in `stencil.py`, is one pattern shifted over a mesh, and stores none.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

NEAR_RAMP = 1.25  # the ramp is flat beyond ±1


def capacity(weights: np.ndarray, p: float) -> np.ndarray:
    """Return min(K/p, 1), which for p = 0 is 1 on the support."""
    return np.minimum(weights, p) / p if p else (weights > 0).astype(float)


def picker(index: np.ndarray, size: int) -> sparse.csr_array:
    """Return the matrix of x ↦ x[index]."""
    return sparse.csr_array((np.ones(len(index)), index, np.arange(len(index) + 1)), (len(index), size))


def reweighted(matrix: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    """Return a matrix with this one's pattern, which is not checked again, and other weights."""
    result = copy(matrix)
    result.data = weights
    if not matrix.has_canonical_format:  # SciPy may then sort either in place, so they must share nothing
        result = result.copy()
        result.sum_duplicates()
    return result


class Arcs(ABC):
    """Weights W between rows and sites, of which each carries the share f(offset[i] + level[j]) for the ramp f."""

    @abstractmethod
    def sent(self, offset: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return Σ_j W[i,j]·f(offset[i] + level[j]), and its derivative, in the precision of `level`."""

    @abstractmethod
    def received(self, offset: np.ndarray, level: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return Σ_i mass[i]·W[i,j]·f(offset[i] + level[j]), and its derivative."""


@dataclass(frozen=True, eq=False)
class Rows(Arcs):
    """Points of class `label` with masses `mass`, on the sites `site`. Below, W is their matrix of weights."""

    label: int
    mass: np.ndarray
    site: np.ndarray

    @property
    def sign(self) -> int:
        """+1 for class 1 and −1 for class 0."""
        return 2 * self.label - 1

    def wrong(self, u: np.ndarray) -> np.ndarray:
        """Return how far each site's label u is from these rows' own."""
        return 1.0 - u if self.label else np.asarray(u, float)

    @property
    @abstractmethod
    def arcs(self) -> int:
        """The number of weights of rows with mass."""

    @property
    def swept_arcs(self) -> int:
        """The number of weights that a pass over the rows or the sites visits."""
        return self.arcs

    @property
    @abstractmethod
    def totals(self) -> np.ndarray | float:
        """The row sums of W."""

    @abstractmethod
    def gather(self, x: np.ndarray) -> np.ndarray:
        """Return W·x by direct sums, so that zeros are exact. Rows without mass may get any value."""

    @abstractmethod
    def scatter(self, y: np.ndarray) -> np.ndarray:
        """Return Wᵀ·(mass·y)."""

    @abstractmethod
    def capacities(self, share: float, p: float, own: bool) -> "Rows":
        """Return rows of mass share·mass and weights min(W/p, 1); with `own`, the weight on the own site is 1."""

    def focused(self, rows: np.ndarray, sites: np.ndarray) -> Arcs:
        """Return arcs whose sums need be right only for the rows and sites where these masks are true."""
        return self

    def in_use(self, offset: np.ndarray, level: np.ndarray) -> Arcs:
        """Return arcs whose sums may leave out those with offset[i] + level[j] < −NEAR_RAMP, which carry nothing."""
        return self

    @abstractmethod
    def stored(self) -> "SparseRows":
        """Return the same rows with every weight stored; those without mass may be left empty."""

    @abstractmethod
    def columns(self, sites: np.ndarray) -> sparse.csr_array:
        """Return W[:, sites], without storing the rest. Rows without mass may be left empty."""

    @abstractmethod
    def increments(self, start: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Return the rise in Σ mass·min(W·x, 1) as each site of `order` in turn goes from 0 to 1 in x = `start`."""


@dataclass(frozen=True, eq=False)
class SparseRows(Rows):
    """Rows whose weights are a CSR matrix without explicit zeros."""

    matrix: sparse.csr_array

    @classmethod
    def by_class(cls, matrix: sparse.csr_array, site: np.ndarray, mass: np.ndarray) -> tuple["SparseRows", ...]:
        """Split points with masses of shape (2, n) into the rows of each class that has any."""
        return tuple(
            cls(label, mass[label, i], site[i], matrix if len(i) == len(site) else matrix[i])
            for label, (i,) in enumerate(w.nonzero() for w in mass)
            if len(i)
        )

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of weights in each row."""
        return self.matrix.indptr[1:] - self.matrix.indptr[:-1]

    @cached_property
    def row(self) -> np.ndarray:
        """The row of each stored weight."""
        return np.arange(len(self.mass), dtype=np.int32).repeat(self.counts)

    @cached_property
    def _turned(self) -> sparse.csc_array:
        return self.matrix.T

    @cached_property
    def _transpose(self) -> sparse.csr_array:
        return self._turned.tocsr()

    @property
    def arcs(self) -> int:
        return self.matrix.nnz

    @property
    def totals(self) -> np.ndarray:
        return self.gather(np.ones(self.matrix.shape[1]))

    def gather(self, x: np.ndarray) -> np.ndarray:
        return self.matrix @ x

    def scatter(self, y: np.ndarray) -> np.ndarray:
        return self._turned @ (self.mass * y)

    def capacities(self, share: float, p: float, own: bool) -> "SparseRows":
        K, n = self.matrix, len(self.site)
        C = reweighted(K, capacity(K.data, p))
        if own:
            at_home = (C.indices == self.site.astype(C.indices.dtype).repeat(self.counts)).nonzero()[0]
            C.data[at_home] = 1
            if len(at_home) < n:
                C = C.maximum(picker(self.site, K.shape[1]))
        if not C.data.min(initial=1):
            C = C.copy()
            C.eliminate_zeros()
        return SparseRows(self.label, share * self.mass, self.site, C)

    def stored(self) -> "SparseRows":
        return self

    def columns(self, sites: np.ndarray) -> sparse.csr_array:
        return self.matrix[:, sites]

    def increments(self, start: np.ndarray, order: np.ndarray) -> np.ndarray:
        place, weight, before = self.ranked(order)
        room = (1 - self.gather(start)).repeat(self.counts) - before
        rises = self.mass.repeat(self.counts) * np.minimum(np.maximum(room, 0), weight)
        return np.bincount(place, rises, len(order))[: len(order)]

    def ranked(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sort each row's weights by their sites' places in `order`, and put those of other sites at len(order).

        Return the places, the weights, and the sum of the weights before each in its row.
        """
        W, place = copy(self.matrix), np.full(self.matrix.shape[1], len(order), self.matrix.indices.dtype)
        place[order] = np.arange(len(order))
        W.indices, W.data, W.has_sorted_indices = place.take(W.indices), W.data.copy(), False
        W.sort_indices()
        running = np.zeros((2, len(W.data) + 1))  # over all rows, and what its rounding has lost
        W.data.cumsum(out=running[0, 1:])
        (W.data - (running[0, 1:] - running[0, :-1])).cumsum(out=running[1, 1:])
        before = running[:, :-1] - running[:, W.indptr[:-1]].repeat(self.counts, axis=1)
        return W.indices, W.data, before[0] + before[1]

    def sent(self, offset: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _flow(self.matrix, offset, level, np.ones_like(level))

    def received(self, offset: np.ndarray, level: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _flow(self._transpose, level, offset, mass)


def reach(blocks: Sequence[Rows], n_sites: int, above: float = 0) -> np.ndarray:
    """Return Σ_i mass[i]·W[i,j] for each class and site j, shape (2, n_sites), over the rows of mass `above` this."""
    result = np.zeros((2, n_sites))
    for rows in blocks:
        result[rows.label] += rows.scatter(rows.mass > above)
    return result


def _flow(W: sparse.csr_array, here: np.ndarray, there: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from varsolve import loops  # small problems never load numba

    flow, slope = np.empty_like(here), np.empty_like(here)
    loops.sparse_flow(W.indptr, W.indices, W.data, here, there, mass, flow, slope)
    return flow, slope
