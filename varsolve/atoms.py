"""Distinct points with masses."""

from dataclasses import dataclass, field

import numpy as np

from varsolve.blocks import for_rows


@dataclass(frozen=True, eq=False)
class Atoms:
    """Distinct points, shape (n, d), and the mass of each class on them, shape (2, n).

    Of the m rows given to `merged`, `index` has the atom that each became, or −1 if it has no mass, and `row_mass`
    the masses, shape (2, m).
    """

    points: np.ndarray
    mass: np.ndarray
    index: np.ndarray = field(default_factory=lambda: np.zeros(0, np.intp))
    row_mass: np.ndarray = field(default_factory=lambda: np.zeros((2, 0)))

    @classmethod
    def merged(cls, points: np.ndarray, mass: np.ndarray) -> "Atoms":
        """Return a float64 copy with repeated points merged and massless ones dropped.

        The atoms' order does not depend on that of the rows. In up to three dimensions it is lexicographic.

        >>> atoms = Atoms.merged(np.array([[2], [1], [2], [5]]), np.array([[1, 1, 0, 0], [0, 0, 1, 0]]))
        >>> atoms.points.ravel(), atoms.index
        (array([1., 2.]), array([ 1,  0,  1, -1]))
        """
        key, index = _key(points), np.full(len(points), -1)
        rows = key.argsort()
        if not (heavy := (mass[0] > 0) | (mass[1] > 0)).all():
            rows = rows[heavy[rows]]
        key, new = key.take(rows), np.ones(len(rows), bool)
        new[1:] = key[1:] != key[:-1]
        if new.all():
            index[rows] = np.arange(len(rows))
            return cls(_copied(points, rows), mass.take(rows, axis=1).astype(float, copy=False), index, mass)
        tied = np.flatnonzero(~new | np.append(~new[1:], False))  # only rows that share their key need comparing
        rank = _ranks(_copied(points, rows[tied]))
        order = np.lexsort((rank, key[tied]))
        rows[tied] = rows[tied[order]]
        new[tied[1:]] = np.diff(rank[order]) != 0
        index[rows] = atom = new.cumsum() - 1
        return cls(_copied(points, rows[new]), np.array([np.bincount(atom, w[rows]) for w in mass]), index, mass)


def _key(points: np.ndarray) -> np.ndarray:
    """Return a number for each row that equal rows share, and others seldom do."""
    if points.shape[1] <= 3:
        return points[:, 0].astype(float)
    # Neither a matrix product nor einsum, whose rounding may depend on where a row is.
    weights, key = np.sin(np.arange(1, points.shape[1] + 1) ** 2), np.empty(len(points))

    def project(block: slice) -> None:
        np.multiply(points[block], weights, order="C", dtype=float).sum(axis=1, out=key[block])

    for_rows(project, points.shape)
    return key


def _ranks(points: np.ndarray) -> np.ndarray:
    """Return each row's place among the distinct ones, in lexicographic order."""
    bits = points.view(np.int64)
    ordered = (bits ^ ((bits >> 63) | np.iinfo(np.int64).min)).astype(">i8")  # as bytes, these sort like the numbers
    return np.unique(ordered.view(f"V{8 * points.shape[1]}").ravel(), return_inverse=True)[1]


def _copied(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    result = np.empty((len(rows), points.shape[1]))

    def copy(block: slice) -> None:
        part = points.take(rows[block], axis=0) if points.flags.c_contiguous else points[rows[block]]
        np.add(part, 0.0, out=result[block])  # which turns -0.0 into 0.0

    for_rows(copy, result.shape)
    return result
