"""What the user states: a labelled distribution and its perturbations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from varsolve import checks
from varsolve.atoms import Atoms
from varsolve.errors import InputError
from varsolve.geometry import Ball
from varsolve.kernels import Kernel, Uniform, as_kernel

DensityFunction = Callable[[np.ndarray], Any]


@dataclass(frozen=True, eq=False)
class Densities:
    """Two densities on the box `bounds`, shape (d, 2): functions of x, or cell masses of shape (2, *cells)."""

    bounds: np.ndarray
    rho: np.ndarray | tuple[DensityFunction, DensityFunction]


@dataclass(frozen=True, eq=False)
class FiniteSpace:
    """Points that sit on `site`, have masses of shape (2, n) and perturb by the rows of `K`."""

    K: sparse.csr_array
    site: np.ndarray
    mass: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """A two-class distribution with its perturbations. Masses are scaled to a total of 1 when it is solved.

    Build one with a `from_…` method or `load_problem`. `settings` are its own defaults for `solve`.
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

    def __repr__(self) -> str:
        return f"Problem({self.name!r}, ball={self.ball}, kernel={self.kernel.name!r}, classes={self.classes})"

    @classmethod
    def from_points(
        cls,
        X: Any,
        y: Any,
        weights: Any = None,
        *,
        eps: float,
        norm: float | str = 2,
        closed: bool = False,
        kernel: Any = "uniform",
        classes: Any = None,
    ) -> "Problem":
        """Return the problem Σ weights[i]·δ(X[i], y[i]), for X of shape (n, d) or (n,).

        `classes` names class 0 and class 1. By default they are the values of `y`, sorted.
        """
        classes = _two_classes(_labels(y)) if classes is None else _class_pair(classes)
        ball = Ball.checked(eps, norm, closed)
        return cls(atoms=_atoms(X, y, weights, classes), ball=ball, kernel=as_kernel(kernel), classes=classes)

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
        box = np.atleast_2d(checks.lengths(bounds, "bounds"))
        if box.ndim != 2 or box.shape[1] != 2 or (box[:, 0] >= box[:, 1]).any():
            raise InputError("bounds must hold one pair [low, high] with low < high for each coordinate")
        if not 1 <= len(box) <= 3:
            raise InputError(f"densities can have 1, 2 or 3 dimensions, not {len(box)}")
        if callable(rho0) != callable(rho1):
            raise InputError("rho0 and rho1 must be both functions or both arrays")
        densities = Densities(box, (rho0, rho1) if callable(rho0) else _cell_masses(rho0, rho1, len(box)))
        ball = Ball.checked(eps, norm, closed)
        return cls(densities=densities, ball=ball, kernel=as_kernel(kernel), classes=_class_pair(classes))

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
        """Return this problem with atoms added. Their weights are on the scale of the masses already there."""
        if self.space is not None:
            raise InputError("a finite space has no coordinates, so points cannot be added to it")
        atoms = _atoms(X, y, weights, self.classes)
        if atoms.points.shape[1] != self.dimension:
            raise InputError(
                f"the points have {atoms.points.shape[1]} coordinates, but the problem has {self.dimension}"
            )
        if self.atoms is not None:
            atoms = Atoms.merged(np.r_[self.atoms.points, atoms.points], np.c_[self.atoms.mass, atoms.mass])
        return replace(self, atoms=atoms)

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


def _class_pair(classes: Any) -> tuple[Any, Any]:
    names = np.asarray(classes, dtype=object)
    if names.shape != (2,) or names[0] == names[1] or not all(map(np.isscalar, names)):
        raise InputError(f"classes must be two different names, not {checks.shown(classes)}")
    first, second = (name.item() if isinstance(name, np.generic) else name for name in names)
    return first, second


def _labels(y: Any) -> np.ndarray:
    try:
        labels = np.asarray(y)
    except ValueError:
        raise InputError("y must hold one label for each point") from None
    return labels.astype(str) if labels.dtype.kind == "S" else labels


def _two_classes(y: np.ndarray) -> tuple[Any, Any]:
    values = set(y.ravel().tolist())
    if any(value is None or value != value for value in values):
        raise InputError("y contains NaN or None")
    found = sorted(values, key=lambda value: (isinstance(value, str), value))
    if len(found) > 2:
        raise InputError(f"y must hold two classes, but has {len(found)}: {', '.join(map(repr, found[:10]))}")
    if len(found) == 2:
        return found[0], found[1]
    return (0, 1) if values <= {0, 1} else (found[0], f"not {found[0]}")


def _atoms(X: Any, y: Any, weights: Any, classes: tuple[Any, Any]) -> Atoms:
    X, y = checks.lengths(X, "X"), _labels(y)
    if X.ndim == 0 or X.size == 0:
        raise InputError("X holds no points")
    weights = np.ones(len(X)) if weights is None else checks.masses(weights, "weights")
    for name, values in ("y", y), ("weights", weights):
        if values.shape != (len(X),):
            raise InputError(f"{name} must have one entry for each of the {len(X)} points, not shape {values.shape}")
    member = np.stack([y == name for name in classes])
    if not member.any(axis=0).all():
        raise InputError(f"the label {y[~member.any(axis=0)].tolist()[0]!r} is not one of the classes {classes}")
    checks.total(weights)
    return Atoms.merged(X.reshape(len(X), -1), member * weights)
