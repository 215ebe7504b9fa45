"""Descending S or ProbS through ever sharper smoothings of Ψ, and dithering the result into a hard classifier."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from varsolve.nonconcave import loops
from varsolve.nonconcave.conflicts import homes
from varsolve.objective import Discrete, Objective
from varsolve.psi import Psi
from varsolve.rows import Rows
from varsolve.stencil import StencilRows

WIDTHS = (0.16, 0.08, 0.04, 0.02, 0.01, 0.005, 0.002)
FINE_WIDTHS = (*WIDTHS, 5e-4, 1e-4)
_TABLE = 2**14
_PASSES = 3
_BLOCK_ARCS = 2_000_000  # stored at a time while dithering


def level(psi: Psi) -> float:
    """Return the share at which Ψ has made half its rise; p for the step."""
    return psi.p or next((t for _, t in psi.stairs(1) if t > 0), 1e-3)


class Smoothed(Psi):
    """Ψ convolved with a Cauchy density of the given width in z = t·(1 + s)/(t + s), where s = `level(psi)`.

    In z a jump at a tiny p is as wide as any other. Unlike the ramps of [G] Proposition 4 this has a slope everywhere,
    so that a point that is lost still pulls. With `convex` this is integrated once more, so that it pulls hardest.
    """

    name = "smoothed"

    def __init__(self, psi: Psi, width: float, convex: bool = False) -> None:
        self.scale, z = level(psi), np.linspace(0, 1, _TABLE + 1)
        values = psi(np.minimum(self.scale * z / (1 - z + self.scale), 1))
        spread = 0.5 + np.arctan((np.arange(-_TABLE, _TABLE) + 0.5) / (_TABLE * width)) / np.pi
        spectrum = np.fft.rfft(spread) * np.fft.rfft(np.diff(values), len(spread))
        self.table = values[0] + np.fft.irfft(spectrum)[_TABLE - 1 :]
        self.table = np.cumsum(self.table) / len(self.table) if convex else self.table
        self.rises = np.diff(self.table)

    def _position(self, t: np.ndarray) -> np.ndarray:
        return _TABLE * t * (1 + self.scale) / (t + self.scale)

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return self.table[np.rint(self._position(t)).astype(np.intp)]

    def slope(self, t: np.ndarray) -> np.ndarray:
        rise = self.rises[np.minimum(self._position(t).astype(np.intp), _TABLE - 1)]
        return rise * (_TABLE * (1 + self.scale) * (self.scale / (t + self.scale))) / (t + self.scale)

    def terms(self) -> list[tuple[float, float]]:
        return []


def descend(
    problem: Discrete, objective: Objective, u: np.ndarray, widths: Sequence[float], steps: int, convex: bool = False
) -> Iterator[np.ndarray]:
    """Yield u after `steps` projected Adam steps at each width. Adam moves small sites as fast as large ones."""
    for width in widths:
        smooth = replace(objective, psi=Smoothed(objective.psi, width, convex))
        mean, square = np.zeros(len(u)), np.zeros(len(u))
        for step in range(1, steps + 1):
            gradient = smooth.gradient(problem, u)
            mean += (gradient - mean) * max(0.3, 1 / step)
            square += (gradient**2 - square) * max(0.05, 1 / step)
            length = width * min(1, 2 * (1 - step / (steps + 1)))
            u = np.clip(u - length * mean / np.sqrt(square + 1e-300), 0, 1)
        yield u


def dither(
    problem: Discrete, objective: Objective, u: np.ndarray, widths: Sequence[float], size: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield hard classifiers whose shares follow those of u, each improved by flips at the next width.

    Sites are rounded one at a time in decreasing `size`, so that the small ones make up for the large ones.
    """
    u, order = u.astype(float), np.argsort(-size, kind="stable")
    mass = np.concatenate([rows.mass for rows in problem.rows])
    own, arcs = objective.counts_own_site, sum(rows.arcs for rows in problem.rows)
    t = np.concatenate([objective.shares(rows, u) for rows in problem.rows])
    error = np.concatenate([own * rows.wrong(u)[rows.site] for rows in problem.rows])
    for width in widths:
        psi = Smoothed(objective.psi, width)
        for _ in range(_PASSES):
            gradient = replace(objective, psi=psi).gradient(problem, u)
            sites = order[(((u > 0) & (gradient >= 0)) | ((u < 1) & (gradient <= 0)))[order]]
            before = u.copy()
            for block in np.array_split(sites, 1 + arcs * len(sites) // (len(u) * _BLOCK_ARCS)):
                A = sparse.vstack([_derivatives(rows, block, len(u), own) for rows in problem.rows], "csc")
                loops.choose_labels(block, (A.indptr, A.indices, A.data), mass, psi.table, psi.scale, u, t, error)
            if np.array_equal(u, before):
                break
        yield u > 0.5


def _derivatives(rows: Rows, sites: np.ndarray, n_sites: int, own: bool) -> sparse.csc_array:
    """Return ∂t/∂u + i·∂e/∂u for the given sites: one complex matrix keeps the two on one pattern."""
    n = len(rows.mass)
    if isinstance(rows, StencilRows):
        row = sites[:, None] - rows.offsets
        present = (sites[:, None] < n) & (row >= 0) & (row < n) & (rows.mass.take(row, mode="clip") > 0)
        weights = np.broadcast_to(rows.weights, row.shape)[present]
        K = sparse.csc_array((weights, row[present], np.r_[0, np.cumsum(present.sum(axis=1))]), (n, len(sites)))
    else:
        K = rows.stored().matrix[:, sites].tocsc()
    return -rows.sign * (K + 1j * own * homes(rows, n_sites)[:, sites].tocsc())
