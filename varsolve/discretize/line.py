"""A few atoms on a line, exactly: a uniform kernel cannot tell apart the points between two ends of balls."""

import numpy as np
from scipy import sparse

from varsolve.discretize.balls import Balls, spans
from varsolve.sites import Intervals

_NARROWEST = 1e8  # roundings in an interval, so that its width has enough digits


def intervals(balls: Balls, most: float) -> tuple[sparse.csr_array, Intervals] | None:
    """Return each ball's share of the contested intervals; or None, if those are more than `most`, or too narrow."""
    x, n, eps = balls.points[:, 0], balls.n, balls.ball.eps
    edges, index = np.unique(np.concatenate([x - eps, x + eps]), return_inverse=True)
    start, stop, width = index[:n], index[n:], edges[1:] - edges[:-1]
    if (start == stop).any() or width.min() < _NARROWEST * np.spacing(max(-edges[0], edges[-1])):
        return None
    zero, one = (np.bincount(index, np.concatenate([w, -w])).cumsum() > 0 for w in np.sign(balls.mass))
    contested = np.flatnonzero(zero & one)
    first = contested.searchsorted(start)
    count = contested.searchsorted(stop) - first
    if count.sum() > most:
        return None
    site = spans(first, count)
    share = width[contested[site]] / (edges[stop] - edges[start]).repeat(count)
    shares = sparse.csr_array((share, site, np.concatenate([[0], count.cumsum()])), (n, len(contested)))
    return shares, Intervals(*balls.layout, edges[contested], edges[contested + 1])
