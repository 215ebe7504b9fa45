"""The functions Ψ, which turn the share t of wrongly labelled perturbations into a loss: [G] (7) and (8)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from varsolve import checks
from varsolve.errors import InputError

DEFAULT_P = 0.05
TIE = 1e-12  # a share this close to a jump of Ψ, in relative terms, is on the jump and takes the lower value
_ROUNDING = 1e-9
_CHORD_GAIN = 20  # by which each refinement of the chords cuts their error
_PROBES = np.union1d(np.linspace(0, 1, 1025), 0.5 ** np.arange(11, 60))


class Psi(ABC):
    """A non-decreasing, lower semicontinuous Ψ: [0, 1] → [0, 1]."""

    name: ClassVar[str]
    curved: ClassVar[bool] = False
    takes_p: ClassVar[bool] = False  # whether its one argument is the level p
    p: float | None = None

    @property
    def concave(self) -> bool:
        """Whether Ψ is concave with Ψ(0) = 0, so that a minimum cut finds the optimum."""
        return True

    @abstractmethod
    def __call__(self, t: np.ndarray) -> np.ndarray:
        """Return Ψ(t)."""

    @abstractmethod
    def terms(self) -> list[tuple[float, float]]:
        """Return pairs (c, p) with Σ c·min(t/p, 1) ≤ Ψ(t) and Σ c ≤ 1, where p = 0 stands for 1{t > 0}.

        Equality holds if Ψ is `concave` and not `curved`.
        """

    def slope(self, t: np.ndarray) -> np.ndarray:
        """Return a short secant of Ψ at t, since the derivative may be infinite."""
        below, above = np.maximum(t - 1e-6, 0), np.minimum(t + 1e-6, 1)
        return (self(above) - self(below)) / (above - below)

    def refined(self, t: np.ndarray, mass: np.ndarray, most: int) -> "Psi | None":
        """Return this Ψ with up to `most` terms, which are closer at the shares `t`; or None if that gains little."""
        return None

    @property
    def sees_only_support(self) -> bool:
        """Whether Ψ = 1{t > 0}, so that only the support of the kernel matters."""
        return self.terms() == [(1.0, 0.0)]

    def stairs(self, count: int) -> list[tuple[float, float]]:
        """Return up to `count` pairs (c, τ) with Ψ(0) + Σ c·1{t > τ} ≤ Ψ(t), in increasing order of τ.

        Equality holds if Ψ consists of jumps that each make up 1/count of its rise or more.

        >>> [(c, round(level, 9)) for c, level in Step(0.25).stairs(4)]
        [(1.0, 0.25)]
        """
        bottom, top = self(np.array([0.0, 1.0]))
        heights = bottom + (top - bottom) * (np.arange(count) + 0.5) / count
        below, above = np.zeros(count).view(np.int64), np.ones(count).view(np.int64)  # floats sort as their bits do
        while (above - below > 1).any():
            middle = (below + above) // 2
            reached = self(middle.view(float)) >= heights
            below, above = np.where(reached, below, middle), np.where(reached, middle, above)
        rises = np.diff(self(above.view(float)), prepend=bottom)
        return [(float(c), float(level)) for c, level in zip(rises, below.view(float), strict=True) if c > 0]


@dataclass(frozen=True)
class Cvar(Psi):
    """Ψ_p(t) = min(t/p, 1) for any p > 0: the conditional value at risk of [G] Proposition 3."""

    p: float = DEFAULT_P
    name = "cvar"
    takes_p = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", checks.number(self.p, "p"))

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return np.minimum(t, self.p) / self.p

    def terms(self) -> list[tuple[float, float]]:
        return [(1.0, self.p)]


@dataclass(frozen=True)
class Step(Psi):
    """Ψ(t) = 1{t > p} for any p ≥ 0: the original probabilistically robust learning, [G] (3) and (4).

    >>> Step(0.3)(np.array([0.1 + 0.2, 0.300001]))
    array([0., 1.])
    """

    p: float = DEFAULT_P
    name = "step"
    takes_p = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", checks.number(self.p, "p", zero=True))

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return (_untied(t) > self.p).astype(float)

    @property
    def concave(self) -> bool:
        return not 0 < self.p < 1 - TIE  # Ψ_0, or zero

    def terms(self) -> list[tuple[float, float]]:
        return [] if self.p else [(1.0, 0.0)]


class Linear(Psi):
    """Ψ(t) = t."""

    name = "linear"

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return t

    def terms(self) -> list[tuple[float, float]]:
        return [(1.0, 1.0)]


class EssSup(Psi):
    """Ψ_0(t) = 1{t > 0}."""

    name = "ess-sup"

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return (t > 0).astype(float)

    def terms(self) -> list[tuple[float, float]]:
        return [(1.0, 0.0)]


class Adversarial(EssSup):
    """The adversarial risk, [G] (2): Ψ_0 with a ball that also sees single points, its centre among them."""

    name = "adversarial"


class PiecewiseLinear(Psi):
    """The Ψ through `knots`, pairs (t, Ψ(t)) from t = 0 to t = 1.

    Two knots with one t are a jump, at which Ψ takes the lower value. A first knot (0, y) is a jump from Ψ(0) = 0.

    >>> PiecewiseLinear([(0, 0), (0.25, 0.25), (0.25, 0.5), (1, 1)])(np.array([0.25, 0.625])).round(9)
    array([0.25, 0.75])
    """

    name = "knots"

    def __init__(self, knots: Any) -> None:
        points = checks.finite(knots, "the knots of psi")
        if points.ndim != 2 or points.shape[1] != 2:
            raise InputError("the knots of psi must be pairs [t, psi(t)]")
        t, value = points.T
        if len(t) < 2 or t[0] != 0 or t[-1] != 1 or (np.diff(t) < 0).any():
            raise InputError("the knots of psi must run from t = 0 to t = 1 in increasing order")
        if value[0] < 0 or value[-1] > 1 + _ROUNDING or (np.diff(value) < -_ROUNDING).any():
            raise InputError("psi must be non-decreasing, with values in [0, 1]")
        self.t, first, count = np.unique(t, return_index=True, return_counts=True)
        self.value, self.jump = value[first], value[first + count - 1] - value[first]
        self.value[0], self.jump[0], self.jump[-1] = self.value[0] + self.jump[0], 0, 0
        self.value -= np.cumsum(self.jump) - self.jump  # what is left is continuous for t > 0

    def __call__(self, t: np.ndarray) -> np.ndarray:
        value = np.where(t > 0, np.interp(t, self.t, self.value), 0.0)
        return value + np.r_[0, np.cumsum(self.jump)][np.searchsorted(self.t, _untied(t))] if self.jump.any() else value

    @property
    def bend(self) -> float | None:
        """A t at which Ψ is not concave, if there is one."""
        weight = np.diff(self.t)[:-1] / (self.t[2:] - self.t[:-2])
        sag = (1 - weight) * self.value[:-2] + weight * self.value[2:] - self.value[1:-1]
        sag = np.maximum(sag, self.jump[1:-1])
        return float(self.t[1 + sag.argmax()]) if (sag > _ROUNDING).any() else None

    @property
    def concave(self) -> bool:
        return self.bend is None

    def terms(self) -> list[tuple[float, float]]:
        slope = np.maximum(np.minimum.accumulate(np.diff(self.value) / np.diff(self.t)), 0)
        weight = np.r_[self.value[0], -self.t[1:] * np.diff(slope, append=0)]
        return [(float(c), float(p)) for c, p in zip(weight, self.t, strict=True) if c > 1e-14]


class Monotone(Psi):
    """A user's own non-decreasing Ψ, as a function of an array of shares. At a jump it takes the lower value."""

    name = "custom"

    def __init__(self, function: Callable[[np.ndarray], Any]) -> None:
        self.function = function
        values = _evaluate(function, _PROBES)
        PiecewiseLinear(np.c_[_PROBES, values])  # raises unless Ψ is non-decreasing
        if 0 < values[0] == values[-1]:
            raise InputError("psi(0) must be 0, or else psi must rise: a constant tells no perturbations apart")

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return _evaluate(self.function, _untied(t))

    @property
    def concave(self) -> bool:
        return False

    def terms(self) -> list[tuple[float, float]]:
        return []


class Concave(Psi):
    """A user's own concave Ψ with Ψ(0) = 0, as a function of an array of shares.

    Its chords give the lower bound, and `solve` adds chords where the classifier's shares fall.
    """

    name = "custom"
    curved = True

    def __init__(self, function: Callable[[np.ndarray], Any], knots: Any = (0, 1 / 64, 1 / 8, 1 / 2, 1)) -> None:
        self.function = function
        if (bend := PiecewiseLinear(np.c_[_PROBES, self(_PROBES)]).bend) is not None:
            raise InputError(f"psi must be concave, but its slope rises at t = {bend:g}")
        if self(_PROBES[:1])[0] != 0:
            raise InputError("psi(0) must be 0")
        self.chords = PiecewiseLinear(np.c_[knots, self(np.asarray(knots, float))])

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return _evaluate(self.function, t)

    def terms(self) -> list[tuple[float, float]]:
        return self.chords.terms()

    def refined(self, t: np.ndarray, mass: np.ndarray, most: int) -> Psi | None:
        t, index = np.unique(t, return_inverse=True)
        knots, mass, value, errors = self.chords.t, np.bincount(index, mass), self(t), []
        while True:
            sag, piece = value - np.interp(t, knots, self(knots)), knots.searchsorted(t)
            by_piece = np.bincount(piece, mass * sag)
            errors.append(by_piece.sum())
            worst = np.argsort(-by_piece)[: max(most + 1 - len(knots), 0)]
            worst = worst[by_piece[worst] > max(by_piece.max() / 4, 1e-14)]
            if not len(worst) or errors[-1] < errors[0] / _CHORD_GAIN:
                break
            knots = np.union1d(knots, [t[np.where(piece == k, sag, -1).argmax()] for k in worst])
        if not errors[-1] < errors[0] / 3:
            return None
        result = copy(self)
        result.chords = PiecewiseLinear(np.c_[knots, self(knots)])
        return result


def _untied(t: np.ndarray) -> np.ndarray:
    """Return t, lowered past any jump that it exceeds only by rounding."""
    return np.asarray(t, float) * (1 - TIE)


def _evaluate(function: Callable[[np.ndarray], Any], t: np.ndarray) -> np.ndarray:
    try:
        value = function(t)
    except (TypeError, ValueError):  # a function of one number, such as math.sqrt
        value = np.vectorize(function, otypes=[float])(t)
    return np.broadcast_to(checks.finite(value, "psi(t)"), t.shape)


def _from_function(function: Callable[[np.ndarray], Any]) -> Psi:
    with suppress(InputError):
        return Concave(function)
    return Monotone(function)


NAMED: dict[str, type[Psi]] = {kind.name: kind for kind in (Cvar, Linear, Step, EssSup, Adversarial)}


def as_psi(psi: Any, p: float | None = None, default_p: float = DEFAULT_P) -> Psi:
    """Return the Ψ that a name, an object, a function or a list of knots stands for."""
    if isinstance(psi, str):
        kind: Any = NAMED[checks.one_of(psi, NAMED, "psi")]
        if kind.takes_p:
            return kind(default_p if p is None else p)
        psi = kind()
    elif not isinstance(psi, Psi):
        psi = _from_function(psi) if callable(psi) else PiecewiseLinear(psi)
    if p is not None:
        others = " or ".join(repr(name) for name, kind in NAMED.items() if kind.takes_p)
        raise InputError(f"p has no effect on this psi ({psi.name}); leave it out, or choose psi {others}")
    return psi
