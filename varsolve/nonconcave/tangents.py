"""A lower bound from lines below Ψ, which is close where Ψ is convex.

If Ψ(t) ≥ λ·t − c for each point's own λ and c, the risk is above a linear function of u, whose minimum is taken site
by site. This is an attack that pays the toll c for its strength λ.
"""

import numpy as np
from scipy.optimize import isotonic_regression

from varsolve.objective import Discrete, Objective
from varsolve.outcome import Bound

_SHARES = np.linspace(0, 1, 2**17 + 1)


def tangent_bound(problem: Discrete, objective: Objective, u: np.ndarray) -> Bound:
    """Return the bound from the tangents to the convex envelope of Ψ at the shares of the soft classifier u."""
    values = objective.psi(_SHARES)
    values = np.r_[values[0], values[:-1]]  # as Ψ does not decrease, the chords through these lie below it
    slopes = isotonic_regression(np.diff(values)).x
    envelope = values[0] + np.r_[0, np.cumsum(slopes)]
    envelope -= (envelope - values).max()  # by rounding only
    arrived, toll = np.zeros((2, problem.n_sites)), 0.0
    for rows in problem.rows:
        k = np.minimum(objective.shares(rows, u) * len(slopes), len(slopes) - 1).astype(np.intp)
        arrived[rows.label] += rows.scatter(slopes[k] * len(slopes))
        toll += rows.mass @ (slopes[k] * k - envelope[k])
    return Bound(float(arrived.min(axis=0).sum() - toll), "tangents to psi")
