"""Which leaves part the upper bound from the lower one, for given voters.

With the voters held, both bounds are sums over the leaves. So several passes of halving need no new solve.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from varsolve.discretize.covers import Shares
from varsolve.discretize.leaves import Leaves
from varsolve.votes import Voters

_LARGEST_LOGIT = 40.0  # keeps the loss finite where a vote is lost in rounding


class Verdict(NamedTuple):
    """The `values` that a vote gives the exact sites, and by how much each leaf's cost exceeds its relaxed one."""

    values: np.ndarray
    blame: np.ndarray


def verdict(leaves: Leaves, voters: Voters) -> Verdict:
    """Return the verdict of these voters."""
    (values, upper), (_, lower) = (_voted(leaves, shares, voters) for shares in (leaves.exact, leaves.relaxed[0]))
    return Verdict(values, np.where(upper > lower * (1 + 1e-12), upper - lower, 0))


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
