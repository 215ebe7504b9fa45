"""The shares of the balls in the parts of a forest's leaves, without a weight for each ball that holds a leaf whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from varsolve.discretize.balls import spans


@dataclass(frozen=True, eq=False)
class Covers:
    """The ball of atom `pairs[0, k]` holds the cube `pairs[1, k]`, which is among some leaves' `ancestors`."""

    pairs: np.ndarray
    ancestors: sparse.csr_array
    present: np.ndarray  # whether each class has mass on each atom

    def sums(self, weight: np.ndarray) -> np.ndarray:
        """Return for each leaf the weight of the atoms that hold it."""
        return self.ancestors @ np.bincount(self.pairs[1], weight.take(self.pairs[0]), self.ancestors.shape[1])

    @cached_property
    def held(self) -> sparse.csr_array:
        """The matrix, atoms × leaves, with a 1 where the ball holds the leaf. Its indices are sorted."""
        shape = self.ancestors.shape[1], self.present.shape[1]
        return (self.ancestors @ sparse.csr_array((np.ones(self.pairs.shape[1]), self.pairs[::-1]), shape)).T.tocsr()


class Entries(NamedTuple):
    """The ball of `atom` has this `share` on `site`."""

    atom: np.ndarray
    site: np.ndarray
    share: np.ndarray


@dataclass(frozen=True, eq=False)
class Shares:
    """Site j is the share `size[j]` of each ball that holds its `leaf[j]`. `edges` has each class's others."""

    covers: Covers
    edges: Sequence[Entries]
    leaf: np.ndarray  # increasing
    size: np.ndarray

    def matrices(self) -> list[sparse.csr_array]:
        """Return each class's shares in full, atoms × sites."""
        held, result = self.covers.held, []
        first = self.leaf.searchsorted(np.arange(held.shape[1] + 1)).astype(np.int32)
        start, count, shape = (
            first.take(held.indices),
            np.diff(first).take(held.indices),
            (held.shape[0], len(self.leaf)),
        )
        for present, edges in zip(self.covers.present, self.edges, strict=True):
            own = count * present.repeat(np.diff(held.indptr))
            site, indptr = spans(start, own), np.concatenate([[0], own.cumsum()], dtype=np.int32)[held.indptr]
            whole = sparse.csr_array((self.size.take(site), site, indptr), shape)
            result.append(whole + sparse.csr_array((edges.share, (edges.atom, edges.site.astype(np.int32))), shape))
        return result

    def gather(self, label: int, x: np.ndarray) -> np.ndarray:
        """Return a class's shares times x."""
        held, (atom, site, share) = self.covers.held, self.edges[label]
        whole = held @ np.bincount(self.leaf, self.size * x, held.shape[1])
        return whole + np.bincount(atom, share * x[site], len(whole))

    def scatter(self, weights: np.ndarray) -> np.ndarray:
        """Return the sum of each class's shares with these weights on the atoms, shape (2, sites)."""
        result = np.empty((2, len(self.leaf)))
        for total, weight, (atom, site, share) in zip(result, weights, self.edges, strict=True):
            total[:] = self.covers.sums(weight)[self.leaf] * self.size
            total += np.bincount(site, share * weight.take(atom), len(total))
        return result
