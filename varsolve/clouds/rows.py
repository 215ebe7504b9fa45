"""The rows of a cloud, each of which reaches its own atom and some midpoints."""

import numpy as np
from scipy import sparse

from varsolve.rows import SparseRows, reweighted


class Reaching(SparseRows):
    """Rows that reach their own sites, so that the normal form of a worst case is just their pattern."""

    @classmethod
    def of(cls, label: int, mass: np.ndarray, atom: np.ndarray, row: np.ndarray, first: int) -> "Reaching":
        """Return the rows on these atoms, of which `row[k]` also reaches the site `first` + k."""
        n, size = len(atom), first + len(row)
        row = np.concatenate([np.arange(n), row])
        count, indptr, arcs = np.bincount(row), np.zeros(n + 1, np.int32), row << 32
        arcs[:n] |= atom
        arcs[n:] |= np.arange(first, size)
        arcs.sort()  # by row and then by site, which is in the lower half
        count.cumsum(out=indptr[1:])
        K = sparse.csr_array(((1 / count).take(arcs >> 32), arcs.astype(np.int32), indptr), (n, size))
        K.has_canonical_format = True
        return cls(label, mass, atom, K)

    def capacities(self, share: float, p: float, own: bool) -> SparseRows:
        if p:
            return super().capacities(share, p, own)
        return _Pattern(self.label, share * self.mass, self.site, reweighted(self.matrix, np.ones(self.arcs)))


class _Pattern(SparseRows):
    """Rows of ones, none of them empty. Each rises only at its first site, which takes no sorting to find."""

    def increments(self, start: np.ndarray, order: np.ndarray) -> np.ndarray:
        place = np.full(len(start), len(order))
        place[order] = np.arange(len(order))
        first = np.minimum.reduceat(place.take(self.matrix.indices), self.matrix.indptr[:-1])
        return np.bincount(first, self.mass * np.maximum(1 - self.gather(start), 0), len(order) + 1)[:-1]
