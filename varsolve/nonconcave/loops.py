"""Compiled loops for a non-concave Ψ. They share a file because numba's cache misses edits made in another."""

import numpy as np
from numba import njit

Array = np.ndarray
Compressed = tuple[Array, Array, Array]  # the indptr, indices and data of a CSR or CSC matrix


@njit(cache=True, nogil=True)
def overlaps(rows: Compressed, columns: Compressed, first: int, out: Array) -> None:
    """Add Σ_j min(A[first + i, j], B[k, j]) to out[i, k], for A by `rows` and B by `columns`."""
    for i in range(len(out)):
        for a in range(rows[0][first + i], rows[0][first + i + 1]):
            j, weight = rows[1][a], rows[2][a]
            for b in range(columns[0][j], columns[0][j + 1]):
                out[i, columns[1][b]] += min(weight, columns[2][b])


@njit(inline="always")
def _loss(t: float, error: float, table: Array, scale: float) -> float:
    t = min(max(t, 0.0), 1.0)
    z = t * (1 + scale) / (t + scale) * (len(table) - 1)
    k = min(int(z), len(table) - 2)
    return error + (1 - error) * (table[k] + (z - k) * (table[k + 1] - table[k]))


@njit(cache=True, nogil=True)
def choose_labels(
    sites: Array, columns: Compressed, mass: Array, table: Array, scale: float, u: Array, t: Array, error: Array
) -> None:
    """Give each of `sites` in turn its better label under the smoothed Ψ in `table`. Overwrites u, t and error.

    Column k holds the derivatives in u[sites[k]] of the rows' shares t (real part) and own errors (imaginary part).
    """
    start, row, slope = columns
    for k, j in enumerate(sites):
        rise = 0.0  # of the objective, from label 0 to label 1
        for a in range(start[k], start[k + 1]):
            i, dt, de = row[a], slope[a].real, slope[a].imag
            t0, e0 = t[i] - u[j] * dt, error[i] - u[j] * de
            rise += mass[i] * (_loss(t0 + dt, e0 + de, table, scale) - _loss(t0, e0, table, scale))
        change = (rise < 0 if rise else u[j] > 0.5) - u[j]
        for a in range(start[k], start[k + 1]):
            t[row[a]] += change * slope[a].real
            error[row[a]] += change * slope[a].imag
        u[j] = round(u[j] + change)
