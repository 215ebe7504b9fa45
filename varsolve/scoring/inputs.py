"""Between a problem's coordinates and what a user's model takes and gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from varsolve import checks
from varsolve.errors import InputError
from varsolve.hypotheses.linear import Halfspace
from varsolve.origin import Origin
from varsolve.problem import Problem
from varsolve.scoring.subject import Function, Subject, class_one, one_each

_PROBES = 128  # of each kind


@dataclass(frozen=True, eq=False)
class Inputs:
    """A model's raw inputs are centre + scale·x, in the given `shape`."""

    problem: Problem
    shape: tuple[int, ...]
    features: tuple[str, ...]  # their names, if the user gave any
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, problem: Problem) -> "Inputs":
        """Return the inputs from which the problem was made."""
        d, origin = problem.dimension, problem.origin
        shape = () if not d else origin.shape if origin and origin.shape else (d,)
        return cls(problem, shape, _features(origin), *_units(origin, d))

    @property
    def dimension(self) -> int:
        return self.problem.dimension

    @property
    def classes(self) -> tuple[Any, Any]:
        return self.problem.classes

    def raw(self, X: np.ndarray) -> np.ndarray:
        """Return a copy in raw units, shape (n, d). On a finite space the points are site numbers, shape (n,)."""
        return X * self.scale + self.centre if self.dimension else X.copy()

    def shaped(self, X: np.ndarray) -> np.ndarray:
        """Return `raw` in the shape of the user's own inputs."""
        return self.raw(X).reshape(len(X), *self.shape)

    def order(self, names: Sequence[str]) -> np.ndarray:
        """Return the coordinate of each of a model's features. Without names on both sides, they go by position."""
        if not (len(names) and self.features):
            return np.arange(self.dimension)
        if sorted(names) != sorted(self.features):
            raise InputError(
                f"the classifier was fitted on {checks.shown(list(names))}, "
                f"but the problem has the features {checks.shown(list(self.features))}"
            )
        return np.array([self.features.index(name) for name in names])

    def keeps(self, origin: Origin | None) -> bool:
        """Whether another origin has the same coordinates."""
        in_order = (np.diff(self.order(_features(origin))) > 0).all()
        return bool(in_order) and np.array_equal(_units(origin, self.dimension), (self.centre, self.scale))

    def converter(self, origin: Origin | None) -> Function:
        """Return the map to the coordinates of another origin. If they are the same, it keeps every digit."""
        order, (centre, scale) = self.order(_features(origin)), _units(origin, self.dimension)
        if self.keeps(origin):
            return lambda X: X.reshape(len(X), -1)
        return lambda X: (self.raw(X)[:, order] - centre) / scale

    @cached_property
    def probes(self) -> np.ndarray:
        """Points on which to learn what kind of answers a model gives: in the data, between it, and around it."""
        problem, rng = self.problem, np.random.default_rng(0)
        if problem.space is not None:
            return np.arange(problem.space.K.shape[1])
        assert problem.ball is not None
        if problem.densities is not None:
            low, high = problem.densities.bounds.T
            return rng.uniform(low, high, (3 * _PROBES, self.dimension))
        assert problem.atoms is not None
        a, b = problem.atoms.points[rng.integers(len(problem.atoms.points), size=(2, _PROBES))]
        around = problem.ball.eps * rng.uniform(-1, 1, a.shape) / self.dimension ** (1 / problem.ball.norm)
        return np.r_[a, a + rng.random((_PROBES, 1)) * (b - a), b + around]

    def linear(self, scores: Function) -> Halfspace:
        """Return the coefficients of scores that are known to be affine."""
        middle, step = self.probes.mean(axis=0), np.ptp(self.probes, axis=0)
        step[step == 0] = 1
        values = scores(np.r_[middle[None], middle + np.diag(step)])
        w = (values[1:] - values[0]) / step
        return Halfspace(w, float(values[0] - w @ middle))

    def of_function(self, name: str, function: Callable[[np.ndarray], Any]) -> Subject:
        """Return the subject of a function of coordinates that gives class names, class numbers or scores."""
        first = one_each(function(self.probes), self.probes)
        found = list(dict.fromkeys(first.tolist()))
        if first.dtype == bool or (len(found) <= 2 and class_one(found, self.classes) is not None):
            could_name = first.dtype != bool or all(isinstance(known, bool | np.bool_) for known in self.classes)
            names = self.classes if could_name and class_one(found, self.classes, numbers=False) is not None else (0, 1)
            signs = f"The values 1 and -1 of {name} are read as class names, not as scores, which would swap them."
            notes = (signs,) * (names == (1, -1))
            return Subject(name, lambda X: _labels(one_each(function(X), X), names), notes=notes)
        if first.dtype.kind not in "iuf":
            raise InputError(f"{name} gives {checks.shown(found)}, but the classes are {checks.shown(self.classes)}")
        if first.min() >= 0 and first.max() <= 1 and len(found) > 1:
            raise InputError(
                f"{name} seems to give probabilities; return labels, such as p > 0.5, or scores that are above 0 for "
                "class 1, such as log(p / (1 - p))"
            )
        return Subject.of_scores(name, lambda X: one_each(function(X), X).astype(float))


def _features(origin: Origin | None) -> tuple[str, ...]:
    return origin.features if origin and origin.header else ()


def _units(origin: Origin | None, d: int) -> tuple[np.ndarray, np.ndarray]:
    if origin is None or origin.centre is None or origin.scale is None:
        return np.zeros(d), np.ones(d)
    return origin.centre, origin.scale


def _labels(values: np.ndarray, classes: tuple[Any, Any]) -> np.ndarray:
    """Return where the values name class 1."""
    first = values == values[0]
    names = [values[0], values[first.argmin()]]
    ones = class_one(names, classes, numbers=False)
    if ones is None or not (first | (values == names[1])).all():
        found = checks.shown(list(dict.fromkeys(values.tolist())))
        raise InputError(f"the classifier gives {found}, but the classes are {checks.shown(classes)}")
    return np.where(first, *ones)
