"""From a soft classifier to its best superlevel set: [G] Meta Theorem 1."""

from collections.abc import Sequence

import numpy as np

from varsolve.rows import Rows


def best_superlevel_set(form: Sequence[Rows], u: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the set {u ≥ τ} of least risk in the normal form, and that risk. Both constants are among the sets.

    One sweep over the sites with 0 < u < 1, in sorted order, scores every level.
    """
    soft = np.flatnonzero((u > 0) & (u < 1))
    order = soft[np.argsort(-u[soft], kind="stable")]
    risk, constant = np.zeros(len(order) + 1), np.zeros(2)  # risk[k]: the first k sites of `order` are class 1
    for rows in form:
        # Each class counts up from where it is best off, so that no share is ever taken as 1 − t.
        wrong = (u <= 0 if rows.label else u >= 1).astype(float)
        risk += (rows.mass * np.minimum(rows.gather(wrong), 1)).sum()
        if len(order):
            risk += np.r_[0, np.cumsum(rows.increments(wrong, order[:: -rows.sign]))][:: -rows.sign]
        constant[1 - rows.label] += (rows.mass * np.minimum(rows.totals, 1)).sum()
    if len(order):
        risk[1:-1][np.diff(u[order]) == 0] = np.inf  # a level never parts equal values
    best = int(risk.argmin())
    if constant.min() < risk[best] * (1 - 1e-12):
        return np.full(len(u), bool(constant.argmin())), float(constant.min())
    labels = u >= 1
    labels[order[:best]] = True
    return labels, float(risk[best])
