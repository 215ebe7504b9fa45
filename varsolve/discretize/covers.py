"""The shares of the balls in the parts of a forest's leaves, without a weight for each ball that holds a leaf whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from varsolve.discretize.balls import spans

_RANKS = 128  # into which leaves are sorted, from one class's region to the other's
_LARGE = 0.015  # the share of a ball from which on a leaf is always kept
_FEWEST = 40  # leaves in a ball, on average, for any to be dropped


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


class Front(NamedTuple):
    """The part of each ball that faces the other class, up to the share `depth`. Its loss is decided there.

    `side` says how far each class's atoms lie in class 1's region, from 0 to 1.
    """

    side: np.ndarray
    depth: float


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

    def matrices(self, front: Front | None = None) -> list[sparse.csr_array]:
        """Return each class's shares, atoms × sites. Small leaves behind the `front` may be left out."""
        held, result = self.covers.held, []
        (n, leaves), shape = held.shape, (held.shape[0], len(self.leaf))
        first = self.leaf.searchsorted(np.arange(leaves + 1)).astype(np.int32)
        start, pieces, holder = first.take(held.indices), np.diff(first), np.arange(n).repeat(np.diff(held.indptr))
        rank = self._ranks(front.side) if front and front.depth < 1 and held.nnz > _FEWEST * n else None
        for label, (atom, site, share) in enumerate(self.edges):
            kept = self.covers.present[label].take(holder)
            if front and rank is not None:
                volume, place = np.bincount(self.leaf, self.size, leaves), rank if label else _RANKS - 1 - rank
                atoms, leaf = np.concatenate([holder, atom]), np.concatenate([held.indices, self.leaf.take(site)])
                ahead = _ahead(atoms, place.take(leaf), np.concatenate([volume.take(held.indices), share]), front.depth)
                whole, crossed = np.split(ahead | (volume > _LARGE).take(leaf), [len(holder)])
                kept, (atom, site, share) = kept & whole, (x[crossed] for x in (atom, site, share))
            count = pieces.take(held.indices) * kept
            inner, indptr = spans(start, count), np.concatenate([[0], count.cumsum()], dtype=np.int32)[held.indptr]
            K = sparse.csr_array((self.size.take(inner), inner, indptr), shape)
            result.append(K + sparse.csr_array((share, (atom, site.astype(np.int32))), shape))
        return result

    def _ranks(self, side: np.ndarray) -> np.ndarray:
        """Return the mean `side` of the balls in each leaf, as a whole number below `_RANKS`."""
        present = self.covers.present
        total, balls = (np.bincount(self.leaf, self.scatter(x * present).sum(axis=0)) for x in (side, 1.0))
        return ((_RANKS - 1) * np.clip(total / np.maximum(balls, 1e-300), 0, 1)).astype(np.int32)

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


def _ahead(atom: np.ndarray, rank: np.ndarray, share: np.ndarray, depth: float) -> np.ndarray:
    """Return whether the same atom's entries of a lower rank have less than the share `depth`."""
    slot = atom * _RANKS + rank
    table = np.bincount(slot, share, (atom.max() + 1) * _RANKS).reshape(-1, _RANKS)
    return (table.cumsum(axis=1) - table < depth).take(slot)
