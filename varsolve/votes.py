"""The best value of a classifier at any place, given a threshold for each row.

Under the normal form a row costs the least ℓ(z) + Σ_j C[j]·(ℓ(j) − ℓ(z))₊ over its threshold z. With the thresholds
held, the places are independent, and each is decided by a vote of the rows that reach it. Values are logits; under the
0-1 loss they are ±∞, a row that is kept always votes, and a row that is given up never does.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varsolve.losses import Loss, log_odds, weighted


@dataclass(frozen=True, eq=False)
class Voters:
    """Rows in increasing order of `threshold`. Each votes for its `label` where the logit is on its wrong side."""

    atom: np.ndarray
    label: np.ndarray
    weight: np.ndarray  # for each unit of the kernel's share
    threshold: np.ndarray

    def weights(self, n: int) -> np.ndarray:
        """Return the weight of each class on each of the n atoms, shape (2, n)."""
        return np.bincount(self.atom + n * self.label.astype(np.intp), self.weight, 2 * n).reshape(2, n)

    def logit(self, K: sparse.csr_array) -> np.ndarray:
        """Return the best logit on each column of K, the shares of the atoms. It is 0 where the vote is tied.

        It is the λ at which the class 1 votes with thresholds above λ are exp(λ) times the class 0 votes below.
        """
        votes = self._votes(K)
        count, one = np.diff(votes.indptr), self.label[votes.indices] > 0
        column = np.repeat(np.arange(len(count)), count)
        share = votes.data / np.bincount(column, votes.data)[column]
        share = np.maximum(share, 4 * np.spacing(len(count) + 1.0))  # no vote is lost in the running sums
        zeros, ones = (np.r_[0, np.cumsum(share * mask)] for mask in (~one, one))
        below, above = zeros[:-1] - zeros[votes.indptr[:-1]][column], ones[votes.indptr[1:]][column] - ones[:-1]
        logit = np.where(np.diff(zeros[votes.indptr]) > 0, -np.inf, 0.0)
        np.maximum.at(logit, column, np.minimum(log_odds(below, above), self.threshold[votes.indices]))
        return logit

    def costs(self, K: sparse.csr_array, loss: Loss, f: np.ndarray) -> np.ndarray:
        """Return Σ weight·K·(ℓ(f) − ℓ(z))₊ on each column of K, for finite scores f."""
        votes, sign = self._votes(K), 2.0 * self.label - 1
        column = np.repeat(np.arange(len(f)), np.diff(votes.indptr))
        allowed = loss(sign * loss.minimiser(self.threshold))[votes.indices]
        excess = np.stack([loss(-f), loss(f)])[self.label[votes.indices], column] - allowed
        return np.bincount(column, weighted(votes.data, np.maximum(excess, 0)), len(f))

    def _votes(self, K: sparse.csr_array) -> sparse.csc_array:
        votes = K[self.atom].tocsc()  # which sorts each column by threshold
        votes.data = np.maximum(votes.data * self.weight[votes.indices], 1e-300)
        return votes
