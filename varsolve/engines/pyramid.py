"""Coarser copies of a normal form on a mesh, and the way back. They only supply a start, so they need not be exact."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage, sparse

from varsolve.engines.smoothing import Smoothed
from varsolve.rows import Rows
from varsolve.stencil import StencilRows

_BORDER = 1  # cells added on each side of a coarser mesh, where its stencil may stick out


def _mesh(form: Sequence[Rows]) -> StencilRows:
    return max((rows for rows in form if isinstance(rows, StencilRows)), key=lambda rows: rows.stencil.size)


def radius(form: Sequence[Rows]) -> int:
    """Return the radius of the stencil, in cells."""
    return max(_mesh(form).stencil.shape) // 2


def coarsen(fine: Smoothed) -> Smoothed:
    """Return the problem on cells twice as wide."""
    shape = _mesh(fine.form).shape
    coarse = tuple((n + 1) // 2 + 2 * _BORDER for n in shape)
    cells, extra = math.prod(coarse), len(fine.level) - math.prod(shape)
    parent = np.ravel_multi_index(np.ix_(*(np.arange(n) // 2 + _BORDER for n in shape)), coarse).ravel()
    parent = np.r_[parent, cells + np.arange(extra)]
    form: list[Rows] = []
    for rows in fine.form:
        if isinstance(rows, StencilRows):
            mass = np.bincount(parent[rows.site], rows.mass, cells)
            form.append(StencilRows(rows.label, mass, np.arange(cells), coarse, _halved(rows.stencil), cells + extra))
        else:
            stored = rows.stored()
            entries = stored.matrix.data, (stored.row, parent[stored.matrix.indices])
            matrix = sparse.csr_array(entries, (len(rows.mass), cells + extra))
            form.append(replace(stored, site=parent[rows.site], matrix=matrix.minimum(1)))
    return Smoothed(form, cells + extra)


def _halved(stencil: np.ndarray) -> np.ndarray:
    """Return the capacity between coarse cells, averaged over where the row sits in its own."""
    result = np.pad(stencil, [(side // 2 % 2,) * 2 for side in stencil.shape])
    for axis in range(stencil.ndim):
        result = ndimage.correlate1d(result, [0.5, 1, 0.5], axis, mode="constant")
    result = result[(slice(None, None, 2),) * stencil.ndim]
    if stencil.sum() > 0.9 * np.count_nonzero(stencil) > 1:  # a ball that costs all or nothing must keep its radius
        return (result >= min(2 ** (stencil.ndim - 1), result.max())).astype(float)
    return np.minimum(result, 1)


def refine(coarse: Smoothed, fine: Smoothed) -> None:
    """Overwrite the fine potentials with the interpolated coarse ones."""
    source, target = _mesh(coarse.form).shape, _mesh(fine.form).shape

    def interpolate(x: np.ndarray) -> np.ndarray:
        grid = x[: math.prod(source)].reshape(source)
        for axis, n in enumerate(target):
            near = np.arange(n) // 2 + _BORDER
            grid = 0.75 * grid.take(near, axis) + 0.25 * grid.take(near + 2 * (np.arange(n) % 2) - 1, axis)
        return np.r_[grid.ravel(), x[math.prod(source) :]]

    fine.level = interpolate(coarse.level)
    for k, rows in enumerate(coarse.form):
        potential = coarse.potential[k]
        if isinstance(rows, StencilRows):  # a row without mass was never fitted, so its neighbours stand in for it
            present = (rows.mass > 0).astype(potential.dtype)
            potential = interpolate(potential * present) / np.maximum(interpolate(present), 1e-6)
        fine.potential[k] = potential
