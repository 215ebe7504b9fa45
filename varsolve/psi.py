"""Concave functions Ψ, which turn the share t of wrongly labelled perturbations into a loss: [G] (7) and (8)."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from varsolve import checks
from varsolve.errors import InputError

DEFAULT_P = 0.05
_ROUNDING = 1e-9


class Psi(ABC):
    """A concave, non-decreasing Ψ: [0, 1] → [0, 1] with Ψ(0) = 0."""

    name: ClassVar[str]
    curved: ClassVar[bool] = False

    @abstractmethod
    def __call__(self, t: np.ndarray) -> np.ndarray:
        """Return Ψ(t)."""

    @abstractmethod
    def terms(self) -> list[tuple[float, float]]:
        """Return pairs (c, p) with Σ c·min(t/p, 1) ≤ Ψ(t) and Σ c ≤ 1, where p = 0 stands for 1{t > 0}.

        Equality holds unless Ψ is `curved`.
        """

    def refined(self, t: np.ndarray, mass: np.ndarray) -> "Psi | None":
        """Return this Ψ with terms that are closer at the shares `t`, or None if they are exact there."""
        return None

    @property
    def sees_only_support(self) -> bool:
        """Whether Ψ = 1{t > 0}, so that only the support of the kernel matters."""
        return self.terms() == [(1.0, 0.0)]


@dataclass(frozen=True)
class Cvar(Psi):
    """Ψ_p(t) = min(t/p, 1) for any p > 0: the conditional value at risk of [G] Proposition 3."""

    p: float = DEFAULT_P
    name = "cvar"

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", checks.number(self.p, "p"))

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return np.minimum(t, self.p) / self.p

    def terms(self) -> list[tuple[float, float]]:
        return [(1.0, self.p)]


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
    """The Ψ through `knots`, pairs (t, Ψ(t)) from t = 0 to t = 1. A knot (0, y) with y > 0 is a jump at 0.

    >>> PiecewiseLinear([(0, 0), (0.25, 0.5), (1, 1)])(np.array([0.125, 1.0]))
    array([0.25, 1.  ])
    """

    name = "knots"

    def __init__(self, knots: Any) -> None:
        points = checks.finite(knots, "the knots of psi")
        if points.ndim != 2 or points.shape[1] != 2:
            raise InputError("the knots of psi must be pairs [t, psi(t)]")
        if len(points) > 1 and points[1, 0] == 0 and not points[0].any():
            points = points[1:]
        self.t, self.value = points.T
        if len(points) < 2 or self.t[0] != 0 or self.t[-1] != 1 or (np.diff(self.t) <= 0).any():
            raise InputError("the knots of psi must run from t = 0 to t = 1 in increasing order")
        if self.value[0] < 0 or self.value[-1] > 1 + _ROUNDING or (np.diff(self.value) < -_ROUNDING).any():
            raise InputError("psi must be non-decreasing, with values in [0, 1]")
        weight = np.diff(self.t)[:-1] / (self.t[2:] - self.t[:-2])
        sag = (1 - weight) * self.value[:-2] + weight * self.value[2:] - self.value[1:-1]
        if (sag > _ROUNDING).any():
            raise InputError(f"psi must be concave, but its slope rises at t = {self.t[1 + sag.argmax()]:g}")

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return np.where(t > 0, np.interp(t, self.t, self.value), 0.0)

    def terms(self) -> list[tuple[float, float]]:
        slope = np.maximum(np.minimum.accumulate(np.diff(self.value) / np.diff(self.t)), 0)
        weight = np.r_[self.value[0], -self.t[1:] * np.diff(slope, append=0)]
        return [(float(c), float(p)) for c, p in zip(weight, self.t, strict=True) if c > 1e-14]


class Concave(Psi):
    """A user's own Ψ, as a function of an array of shares.

    Its chords give the lower bound, and `solve` adds chords where the classifier's shares fall.
    """

    name = "custom"
    curved = True

    def __init__(self, function: Callable[[np.ndarray], Any], knots: Any = (0, 1 / 64, 1 / 8, 1 / 2, 1)) -> None:
        self.function = function
        probe = np.union1d(np.linspace(0, 1, 1025), 0.5 ** np.arange(11, 60))
        PiecewiseLinear(np.c_[probe, self(probe)])  # raises unless Ψ is concave and non-decreasing
        if self(probe[:1])[0] != 0:
            raise InputError("psi(0) must be 0")
        self.chords = PiecewiseLinear(np.c_[knots, self(np.asarray(knots, float))])

    def __call__(self, t: np.ndarray) -> np.ndarray:
        try:
            value = self.function(t)
        except (TypeError, ValueError):  # a function of one number, such as math.sqrt
            value = np.vectorize(self.function, otypes=[float])(t)
        return np.broadcast_to(checks.finite(value, "psi(t)"), t.shape)

    def terms(self) -> list[tuple[float, float]]:
        return self.chords.terms()

    def refined(self, t: np.ndarray, mass: np.ndarray) -> Psi | None:
        error = mass * (self(t) - self.chords(t))
        piece = np.searchsorted(self.chords.t, t)
        by_piece = np.bincount(piece, error)
        worst = np.flatnonzero(by_piece > max(by_piece.max() / 8, 1e-14))
        new = [t[np.where(piece == k, self(t) - self.chords(t), -1).argmax()] for k in worst]
        return Concave(self.function, np.union1d(self.chords.t, new)) if new else None


NAMED: dict[str, type[Psi]] = {kind.name: kind for kind in (Cvar, Linear, EssSup, Adversarial)}


def as_psi(psi: Any, p: float | None = None, default_p: float = DEFAULT_P) -> Psi:
    """Return the Ψ that a name, an object, a function or a list of knots stands for."""
    if isinstance(psi, str):
        kind = NAMED[checks.one_of(psi, NAMED, "psi")]
        if kind is Cvar:
            return Cvar(default_p if p is None else p)
        psi = kind()
    elif not isinstance(psi, Psi):
        psi = Concave(psi) if callable(psi) else PiecewiseLinear(psi)
    if p is not None:
        raise InputError(f"p has no effect on this psi ({psi.name}); leave it out, or choose psi 'cvar'")
    return psi
