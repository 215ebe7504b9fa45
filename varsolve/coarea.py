"""The mean of a loss over the superlevel sets of a soft classifier."""

from dataclasses import replace

import numpy as np

from varsolve.blocks import slices
from varsolve.objective import Objective
from varsolve.psi import Psi
from varsolve.rows import Rows

_BLOCK = 2**20  # the arcs that are sorted at once


def layered(psi: Psi, floor: np.ndarray, level: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return floor + ∫ Ψ(P[level > t]) dt over t > floor, for rows of levels (n, m) with these probabilities.

    The share changes only at a row's levels, so one sort gives the whole integral. They may be infinite.

    >>> from varsolve import Cvar
    >>> layered(Cvar(0.25), np.zeros(1), np.arange(5.0)[None], np.full(5, 0.2))
    array([3.8])
    """
    order = np.argsort(-level, axis=1)
    share = np.take_along_axis(np.broadcast_to(weight, level.shape), order, 1).cumsum(axis=1)
    rise = np.diff(psi(np.minimum(share, 1)), prepend=0, append=1)  # how much each level counts, and then the floor
    level = np.c_[np.maximum(np.take_along_axis(level, order, 1), floor[:, None]), floor]
    return (rise * np.where(rise > 0, level, 0)).sum(axis=1)


def over_rows(psi: Psi, rows: Rows, floor: np.ndarray, loss: np.ndarray, top: float = 0) -> np.ndarray:
    """Return `layered` for each row, given the `loss` on each site. Up to `top`, even a share of 0 costs Ψ(0)."""
    result, present = np.zeros(len(floor)), np.flatnonzero(rows.mass)
    for block in (present[part] for part in slices(len(present), _BLOCK * len(present) / max(rows.arcs, 1))):
        mass = np.zeros_like(rows.mass)
        mass[block] = 1
        K = replace(rows, mass=mass).stored().matrix[block]  # a mesh stores only the rows with mass
        counts = np.diff(K.indptr)
        filled = np.arange(counts.max()) < counts[:, None]
        level, weight = np.zeros((2, len(block), filled.shape[1] + 1))
        level[:, 1:][filled], weight[:, 1:][filled], level[:, 0] = loss[K.indices], K.data, top
        result[block] = layered(psi, floor[block], level, weight)
    return result


def coarea_losses(objective: Objective, rows: Rows, u: np.ndarray) -> np.ndarray:
    """Return ∫₀¹ `objective.losses` of {u > t} dt for each row, exactly and for any Ψ: [G] (29)."""
    wrong = rows.wrong(u)
    return over_rows(objective.psi, rows, wrong[rows.site] * objective.counts_own_site, wrong, top=1)
