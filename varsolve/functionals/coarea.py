"""The mean of a loss over the superlevel sets of a soft classifier."""

from dataclasses import replace

import numpy as np

from varsolve.objective import Objective
from varsolve.rows import Rows

_BLOCK = 2**20  # the arcs that are sorted at once


def coarea_losses(objective: Objective, rows: Rows, u: np.ndarray) -> np.ndarray:
    """Return ∫₀¹ `objective.losses` of {u > t} dt for each row, exactly and for any Ψ: [G] (29).

    A row's share changes only at the values of u that it reaches, so one sort of those gives the whole integral.
    """
    wrong, present = rows.wrong(u), np.flatnonzero(rows.mass)
    own = wrong[rows.site] if objective.counts_own_site else np.zeros(len(rows.mass))
    result = own.copy()  # below this level the point itself is wrong
    for block in np.array_split(present, min(1 + rows.arcs // _BLOCK, len(present))):
        mass = np.zeros_like(rows.mass)
        mass[block] = 1
        K = replace(rows, mass=mass).stored().matrix[block]  # a mesh stores only the rows with mass
        counts = np.diff(K.indptr)
        filled = np.arange(counts.max() + 1) < counts[:, None]
        level, weight = np.zeros((2, *filled.shape))
        level[filled], weight[filled] = wrong[K.indices], K.data
        level[:, -1] = 1  # from here down to the row's highest value, its share is 0
        order = np.argsort(-level, axis=1)
        level, weight = np.take_along_axis(level, order, 1), np.take_along_axis(weight, order, 1)
        floor = own[block, None]
        height = -np.diff(np.maximum(level, floor), append=floor)
        result[block] += (height * objective.psi(np.minimum(weight.cumsum(axis=1), 1))).sum(axis=1)
    return result
