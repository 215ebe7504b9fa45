"""Which leaves part the upper bound from the lower one, for given voters.

With the voters held, both bounds are sums over the leaves. So several passes of halving need no new solve.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from varsolve.discretize.covers import Shares
from varsolve.discretize.leaves import Leaves
from varsolve.votes import Voters

_LARGEST_LOGIT = 40.0  # keeps the loss finite where a vote is lost in rounding


class Verdict:
    """The labels or logits, as `values`, that a vote gives the exact sites of some leaves."""

    def __init__(self, leaves: Leaves, voters: Voters) -> None:
        self.leaves, self.voters = leaves, voters
        self.values, self._upper = _voted(leaves, leaves.exact, voters)

    @cached_property
    def blame(self) -> np.ndarray:
        """By how much each leaf's cost exceeds its relaxed one."""
        lower = _voted(self.leaves, self.leaves.relaxed[0], self.voters)[1]
        return np.where(self._upper > lower * (1 + 1e-12), self._upper - lower, 0)


def _voted(leaves: Leaves, shares: Shares, voters: Voters) -> tuple[np.ndarray, np.ndarray]:
    """Return the label or the logit that the voters give each site, and the cost of each leaf."""
    balls = leaves.forest.balls
    loss, voters = balls.request.loss, replace(voters, weight=voters.weight * (1 - balls.kernel.on_data))
    if loss is None:
        zero, one = shares.scatter(voters.weights(balls.n))
        values, costs = one > zero, np.minimum(zero, one)
    else:
        K = sparse.vstack(shares.matrices(), "csr")
        voters = replace(voters, atom=voters.atom + balls.n * voters.label.astype(np.intp))
        values = np.clip(voters.logit(K), -_LARGEST_LOGIT, _LARGEST_LOGIT)
        costs = voters.costs(K, loss, loss.minimiser(values))
    return values, np.bincount(shares.leaf, costs, leaves.count)
