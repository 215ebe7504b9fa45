"""What the user states: a labelled distribution and its perturbations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from varsolve import checks
from varsolve.atoms import Atoms
from varsolve.dataset import Dataset
from varsolve.errors import InputError, concerning
from varsolve.geometry import Ball
from varsolve.kernels import Kernel, Uniform, as_kernel
from varsolve.labels import class_pair
from varsolve.origin import Origin

DensityFunction = Callable[[np.ndarray], Any]


@dataclass(frozen=True, eq=False)
class Densities:
    """Two densities on the box `bounds`, shape (d, 2): functions of x, or cell masses of shape (2, *cells)."""

    bounds: np.ndarray
    rho: np.ndarray | tuple[DensityFunction, DensityFunction]
    finest: float = np.inf  # the width of their thinnest part, if that is known


@dataclass(frozen=True, eq=False)
class FiniteSpace:
    """Points that sit on `site`, have masses of shape (2, n) and perturb by the rows of `K`."""

    K: sparse.csr_array
    site: np.ndarray
    mass: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """A two-class distribution with its perturbations. Masses are scaled to a total of 1 when it is solved.

    Build one with a `from_…` method or `load_problem`. `settings` are its own defaults for `solve`. If it
    consists of rows of data, `origin` says which they are, in the order of `atoms.index`.
    """

    atoms: Atoms | None = None
    densities: Densities | None = None
    space: FiniteSpace | None = None
    ball: Ball | None = None
    kernel: Kernel = field(default_factory=Uniform)
    classes: tuple[Any, Any] = (0, 1)
    name: str = "problem"
    description: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    origin: Origin | None = None
    raw_rows: np.ndarray | None = None  # kept only if the atoms are standardised, which cannot be undone exactly

    def __repr__(self) -> str:
        rows = f", rows={len(self.origin.rows)}, dropped={len(self.origin.dropped)}" if self.origin else ""
        rows += f", features={self.origin.features}" if self.origin and self.origin.features else ""
        return f"Problem({self.name!r}{rows}, ball={self.ball}, kernel={self.kernel.name!r}, classes={self.classes})"

    @classmethod
    def from_points(
        cls,
        X: Any,
        y: Any = None,
        weights: Any = None,
        *,
        eps: float,
        norm: float | str = 2,
        closed: bool = False,
        kernel: Any = "uniform",
        features: Any = None,
        classes: Any = None,
        standardize: bool = False,
    ) -> "Problem":
        """Return the problem Σ weights[i]·δ(X[i], y[i]), for an array X of shape (n, ...) or a data frame.

        With a frame, `y` and `weights` may be columns of it, `features` chooses columns as in `from_csv`, and rows
        with gaps are dropped. `classes` names class 0 and class 1, and rows of other classes are left out. By default
        they are the two values of `y`, sorted. With `standardize`, ε is in standard deviations of each feature.
        """
        empty = cls(ball=Ball.checked(eps, norm, closed), kernel=as_kernel(kernel))
        return empty._holding(Dataset.of(X, y, weights, features, classes).fitted(standardize))

    @classmethod
    def from_csv(
        cls,
        path: str | PathLike[str],
        *,
        eps: float,
        features: Any = None,
        label_column: str | int | None = None,
        weight_column: str | int | None = None,
        classes: Any = None,
        standardize: bool = False,
        delimiter: str | None = None,
        decimal: str | None = None,
        max_memory: float | None = None,
        **perturbation: Any,
    ) -> "Problem":
        """Return the problem of the rows of a table. `perturbation` is `norm`, `closed` and `kernel`.

        Columns go by name, or by number from 1. The label defaults to the last column, and the features to all other
        columns of numbers, except row numbers. Rows with a gap in a chosen column are dropped, and `origin` lists them.
        The encoding is detected, and so are `delimiter` and the `decimal` mark unless they are given.
        """
        from varsolve.tables.reading import read_table  # loads CleverCSV

        path = Path(path)
        table = read_table(path, delimiter, decimal, max_memory)
        choices = {"features": features, "classes": classes, "standardize": standardize}
        with concerning(path.name):
            problem = cls.from_points(table, label_column, weight_column, eps=eps, **choices, **perturbation)
        return replace(problem, name=path.stem)

    @classmethod
    def from_densities(
        cls,
        rho0: Any,
        rho1: Any,
        bounds: Any,
        *,
        eps: float,
        norm: float | str = 2,
        closed: bool = False,
        kernel: Any = "uniform",
        classes: Any = (0, 1),
    ) -> "Problem":
        """Return the problem with class densities `rho0` and `rho1`, priors included, cut off at `bounds` (d, 2).

        They are both functions from points (n, d) to n values, or both arrays of the mass in each cell, with axis k
        along coordinate k. Such arrays are their own mesh.
        """
        box = checks.bounds(bounds)
        if callable(rho0) != callable(rho1):
            raise InputError("rho0 and rho1 must be both functions or both arrays")
        densities = Densities(box, (rho0, rho1) if callable(rho0) else _cell_masses(rho0, rho1, len(box)))
        ball = Ball.checked(eps, norm, closed)
        return cls(densities=densities, ball=ball, kernel=as_kernel(kernel), classes=class_pair(classes))

    @classmethod
    def from_kernel(cls, K: Any, site: Any, w0: Any, w1: Any) -> "Problem":
        """Return the problem where point i sits on `site[i]`, has masses `w0[i]`, `w1[i]` and perturbs by `K[i]`.

        `K` is dense or sparse, with a column for each site and rows that sum to 1.
        """
        K = K if sparse.issparse(K) else checks.finite(K, "K")
        if K.ndim != 2:
            raise InputError("K must be a matrix, with a row for each point and a column for each site")
        K = sparse.csr_array(K, copy=True)
        K.data = checks.masses(K.data, "K")
        K.sum_duplicates()
        K.eliminate_zeros()
        site, w0, w1 = checks.finite(site, "site"), checks.masses(w0, "w0"), checks.masses(w1, "w1")
        if not site.shape == w0.shape == w1.shape == K.shape[:1]:
            raise InputError(f"site, w0 and w1 must each have one entry for each of the {K.shape[0]} rows of K")
        if ((site < 0) | (site >= K.shape[1]) | (site % 1 != 0)).any():
            raise InputError(f"site must hold column numbers of K, from 0 to {K.shape[1] - 1}")
        checks.total(w0, w1)
        sums = K.sum(axis=1)
        worst = abs(sums - 1).argmax()
        if abs(sums[worst] - 1) > 1e-6:
            raise InputError(f"each row of the kernel K must sum to 1, but row {worst} sums to {sums[worst]:.7g}")
        K.data /= np.repeat(sums, np.diff(K.indptr))
        return cls(space=FiniteSpace(K, site.astype(np.intp), np.stack([w0, w1])))

    def with_points(self, X: Any, y: Any, weights: Any = None) -> "Problem":
        """Return this problem with atoms added, in raw units. Their weights are on the scale of the masses there."""
        sample = self._alike(X, y, weights)
        if self.origin is not None:
            old = self._sample()
            origin = replace(old.origin, rows=np.r_[old.origin.rows, old.origin.rows.max() + 1 + sample.origin.rows])
            parts = (np.r_[getattr(old, name), getattr(sample, name)] for name in ("X", "labels", "weights"))
            return self._holding(Dataset(next(parts), next(parts), next(parts), self.classes, origin))
        atoms = sample.atoms()
        if self.atoms is not None:
            atoms = Atoms.merged(np.r_[self.atoms.points, atoms.points], np.c_[self.atoms.mass, atoms.mass])
        return replace(self, atoms=atoms)

    def with_rows(self, X: Any, y: Any = None, weights: Any = None) -> "Problem":
        """Return the problem of other rows, such as a test set, with this one's columns, classes and coordinates."""
        return replace(self, densities=None)._holding(self._alike(X, y, weights))

    def split(self, fraction: float, seed: int = 0) -> tuple["Problem", "Problem"]:
        """Return a problem to fit and one to test on, which has a random `fraction` of the rows of each class.

        If the rows are standardised, both problems get the standardisation of the fitted rows alone.
        """
        fit, test = self._sample().split(fraction, seed)
        return self._holding(fit), self._holding(test)

    def _holding(self, sample: Dataset) -> "Problem":
        raw_rows = None if sample.origin.scale is None else sample.X.copy()
        return replace(self, atoms=sample.atoms(), classes=sample.classes, origin=sample.origin, raw_rows=raw_rows)

    def _sample(self) -> Dataset:
        if self.origin is None or self.atoms is None:
            raise InputError("only rows of data can be held out, and this problem is a distribution")
        X = self.atoms.points[self.atoms.index] if self.raw_rows is None else self.raw_rows
        mass = self.atoms.row_mass
        return Dataset(X, mass.argmax(axis=0), mass.sum(axis=0), self.classes, self.origin)

    def _alike(self, X: Any, y: Any, weights: Any) -> Dataset:
        if self.space is not None:
            raise InputError("a finite space has no coordinates, so it takes no points")
        return Dataset.like(self.origin or Origin((self.dimension,), np.arange(0)), self.classes, X, y, weights)

    def perturbed(
        self, *, eps: float | None = None, norm: Any = None, closed: bool | None = None, kernel: Any = None
    ) -> "Problem":
        """Return the same distribution with other perturbations. What is not given stays."""
        if self.ball is None:
            raise InputError("a finite space has its perturbations in K")
        ball = Ball.checked(
            self.ball.eps if eps is None else eps,
            self.ball.norm if norm is None else norm,
            self.ball.closed if closed is None else closed,
        )
        return replace(self, ball=ball, kernel=self.kernel if kernel is None else as_kernel(kernel))

    @property
    def dimension(self) -> int:
        """The number of coordinates; 0 for a finite space."""
        if self.densities is not None:
            return len(self.densities.bounds)
        return 0 if self.atoms is None else self.atoms.points.shape[1]


def _cell_masses(rho0: Any, rho1: Any, d: int) -> np.ndarray:
    rho0, rho1 = checks.masses(rho0, "rho0"), checks.masses(rho1, "rho1")
    if rho0.shape != rho1.shape or rho0.ndim != d:
        raise InputError(
            f"rho0 and rho1 must have one shape with {d} axes, like bounds, not {rho0.shape} and {rho1.shape}"
        )
    checks.total(rho0, rho1)
    return np.stack([rho0, rho1])
