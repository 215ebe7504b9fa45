"""Which leaves part the upper bound from the lower one, for given voters.

With the voters held, both bounds are sums over the leaves. So several passes of halving need no new solve.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varsolve.discretize.covers import Shares
from varsolve.discretize.leaves import Leaves
from varsolve.votes import Voters

_LARGEST_LOGIT = 40.0  # keeps the loss finite where a vote is lost in rounding


@dataclass(frozen=True, eq=False)
class Verdict:
    """The `values` that a vote gives the exact sites, and by how much each leaf's cost exceeds its relaxed one."""

    values: np.ndarray
    blame: np.ndarray
    relaxed: Shares
    site: np.ndarray  # of each relaxed piece


def verdict(leaves: Leaves, voters: Voters, lasting: bool = False) -> Verdict:
    """Return the verdict of these voters. If `lasting`, the edges that they need stay sharp, or rounds might cycle."""
    balls, exact = leaves.forest.balls, leaves.exact
    weights = voters.weights(balls.n) * (1 - balls.kernel.on_data)
    if balls.request.loss is None:
        zero, one = exact.scatter(weights)
        values, upper, sharp = one > zero, np.minimum(zero, one), _outvoted(leaves, weights)
    else:
        values, upper = _scored(leaves, exact, voters)
        sharp = _pressed(leaves, voters, values)
    relaxed, site = leaves.relaxed(sharp | leaves.met.sharp.T)
    leaves.met.sharp[:] |= lasting & sharp.T
    lower = _scored(leaves, relaxed, voters)[1] if balls.request.loss else relaxed.scatter(weights).min(axis=0)
    upper, lower = (np.bincount(x.leaf, cost, leaves.count) for x, cost in ((exact, upper), (relaxed, lower)))
    return Verdict(values, np.where(upper > lower * (1 + 1e-12), upper - lower, 0), relaxed, site)


def _outvoted(leaves: Leaves, weights: np.ndarray) -> np.ndarray:
    """Return the meetings of voters whose class does not rule the whole leaf."""
    whole, weight = np.stack([*map(leaves.covers.sums, weights)]), weights.take(leaves.met.atom, axis=1)
    least, most = (
        whole + [np.bincount(leaves.leaf, w * density, leaves.count) for w in weight]
        for density in (leaves.density(1) * leaves.met.full, leaves.density(2))
    )
    return (weight > 0) & (least < most[::-1]).take(leaves.leaf, axis=1)


def _pressed(leaves: Leaves, voters: Voters, logit: np.ndarray) -> np.ndarray:
    """Return the meetings in leaves whose logit is near or past the threshold of the ball."""
    margin = np.full((2, leaves.forest.balls.n), -np.inf)
    np.maximum.at(margin, (voters.label, voters.atom), (2.0 * voters.label - 1) * voters.threshold)
    there = logit[leaves.site[leaves.leaf, 0]]
    return np.stack([-there, there]) < margin[:, leaves.met.atom] + 0.05


def _scored(leaves: Leaves, shares: Shares, voters: Voters) -> tuple[np.ndarray, np.ndarray]:
    """Return the logit that the voters give each site, and its cost there under the surrogate loss."""
    balls = leaves.forest.balls
    assert balls.request.loss is not None
    K = sparse.vstack(shares.matrices(), "csr") * (1 - balls.kernel.on_data)
    voters = Voters(voters.atom + balls.n * voters.label.astype(np.intp), voters.label, voters.weight, voters.threshold)
    logit = np.clip(voters.logit(K), -_LARGEST_LOGIT, _LARGEST_LOGIT)
    return logit, voters.costs(K, balls.request.loss, balls.request.loss.minimiser(logit))
