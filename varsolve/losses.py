"""Surrogate losses φ of the margin: a score f costs class 1 φ(f) and class 0 φ(−f).

A probability η is always given by its `logit`, log(η/(1 − η)), so that values near 0 and 1 keep their digits.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from varsolve import checks
from varsolve.errors import InputError


def weighted(mass: np.ndarray, loss: np.ndarray) -> np.ndarray:
    """Return mass·loss, where no mass costs nothing even at an infinite loss."""
    return mass * np.where(mass > 0, loss, 0)


def log_odds(p0: np.ndarray, p1: np.ndarray) -> np.ndarray:
    """Return log(p1/p0), which is ±∞ where one mass is 0, and 0 where both are."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(p0 == p1, 0.0, np.log(p1) - np.log(p0))


def probability(logit: np.ndarray) -> np.ndarray:
    """Return η = 1/(1 + exp(−logit))."""
    return np.exp(-np.logaddexp(0, -logit))


class Loss(ABC):
    """A non-increasing φ ≥ 0 on [−∞, ∞] with φ(∞) = 0."""

    name: ClassVar[str]

    @abstractmethod
    def __call__(self, margin: np.ndarray) -> np.ndarray:
        """Return φ(margin)."""

    @abstractmethod
    def minimiser(self, logit: np.ndarray) -> np.ndarray:
        """Return α_φ(η), a minimiser of η·φ(α) + (1 − η)·φ(−α) that does not decrease with η: [S] (8)."""

    def cost(self, mass: Any, f: np.ndarray) -> np.ndarray:
        """Return mass[1]·φ(f) + mass[0]·φ(−f)."""
        return weighted(mass[1], self(f)) + weighted(mass[0], self(-f))

    def least(self, p0: np.ndarray, p1: np.ndarray) -> np.ndarray:
        """Return (p0 + p1)·C*_φ(p1/(p0 + p1)), the least that any score costs these two masses: [S] (15).

        >>> Exponential().least(np.array([0.1, 0.0]), np.array([0.4, 0.5])).round(9)
        array([0.4, 0. ])
        """
        return self.cost((p0, p1), self.minimiser(log_odds(p0, p1)))


class ConvexLoss(Loss):
    """A convex φ that CVXPY can state."""

    bound: ClassVar[float] = np.inf  # no score need be larger
    strict: ClassVar[bool] = True  # whether α_φ tells all values of η apart

    @abstractmethod
    def expression(self, cp: Any, margin: Any) -> Any:
        """Return φ(margin) in the atoms of the module `cp`, for margins within `bound`."""

    @abstractmethod
    def logit(self, f: np.ndarray) -> np.ndarray:
        """Return the logit that the score f stands for."""


class Logistic(ConvexLoss):
    """φ(α) = log(1 + exp(−α)), in nats."""

    name = "logistic"

    def __call__(self, margin: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, -margin)

    def minimiser(self, logit: np.ndarray) -> np.ndarray:
        return logit

    def expression(self, cp: Any, margin: Any) -> Any:
        return cp.logistic(-margin)

    def logit(self, f: np.ndarray) -> np.ndarray:
        return f


class Exponential(ConvexLoss):
    """φ(α) = exp(−α)."""

    name = "exponential"

    def __call__(self, margin: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(-margin)

    def minimiser(self, logit: np.ndarray) -> np.ndarray:
        return logit / 2

    def expression(self, cp: Any, margin: Any) -> Any:
        return cp.exp(-margin)

    def logit(self, f: np.ndarray) -> np.ndarray:
        return 2 * f


class Hinge(ConvexLoss):
    """φ(α) = (1 − α)₊."""

    name = "hinge"
    bound = 1.0
    strict = False

    def __call__(self, margin: np.ndarray) -> np.ndarray:
        return np.maximum(1 - margin, 0)

    def minimiser(self, logit: np.ndarray) -> np.ndarray:
        return np.where(logit > 0, 1.0, -1.0)

    def expression(self, cp: Any, margin: Any) -> Any:
        return 1 - margin

    def logit(self, f: np.ndarray) -> np.ndarray:
        return log_odds(1 - f, 1 + f)


class Squared(Hinge):
    """φ(α) = (1 − α)₊², which is (1 − α)² wherever a minimiser lies."""

    name = "squared"
    strict = True

    def __call__(self, margin: np.ndarray) -> np.ndarray:
        return super().__call__(margin) ** 2

    def minimiser(self, logit: np.ndarray) -> np.ndarray:
        return np.tanh(logit / 2)

    def expression(self, cp: Any, margin: Any) -> Any:
        return cp.square(1 - margin)


class Sigmoid(Loss):
    """φ(α) = 1/(1 + exp(α))."""

    name = "sigmoid"

    def __call__(self, margin: np.ndarray) -> np.ndarray:
        return probability(-margin)

    def minimiser(self, logit: np.ndarray) -> np.ndarray:
        return np.where(logit > 0, np.inf, -np.inf)


class ZeroOne(Loss):
    """φ(α) = 1{α < 0} on the scores ±1. A solve for it alone needs one cut and no η̂, so `as_loss` gives None."""

    name = "zero-one"

    def __call__(self, margin: np.ndarray) -> np.ndarray:
        return (margin < 0).astype(float)

    def minimiser(self, logit: np.ndarray) -> np.ndarray:
        return np.where(logit > 0, 1.0, -1.0)


class Decreasing(Loss):
    """A user's own φ, as a function of an array of margins. It need not be convex.

    α_φ is found numerically: the best of some thousand margins, then a golden-section search beside that one.

    >>> Decreasing(lambda margin: np.exp(-margin)).minimiser(np.array([-3.0, 1.0])).round(6)
    array([-1.5,  0.5])
    """

    name = "custom"

    def __init__(self, function: Callable[[np.ndarray], Any]) -> None:
        self.function = function
        half = np.union1d(np.linspace(0, 8, 257), np.r_[np.geomspace(1e-6, 700, 256), 10.0 ** np.arange(3, 301, 3)])
        half = half[~np.isnan(self._evaluate(half) + self._evaluate(-half))]  # a formula may overflow far out
        if not len(half) or half[0] > 0 or half[-1] < 8:
            raise InputError("the loss must give a number for every margin, and gave NaN")
        self.margins, self.largest = np.r_[-half[:0:-1], half], half[-1]
        values = self(self.margins)
        if (rises := values[1:] > values[:-1] * (1 + 1e-9) + 1e-15).any():
            raise InputError(f"the loss must not increase with the margin, but does at {self.margins[:-1][rises][0]:g}")
        if not 0 < self(half[:1])[0] < np.inf or abs(values[-1]) > 1e-12 * self(half[:1])[0]:
            raise InputError("the loss must be positive and finite at the margin 0, and tend to 0 at large margins")

    def _evaluate(self, margin: np.ndarray) -> np.ndarray:
        def one(value: float) -> float:
            try:
                return self.function(value)  # type: ignore[arg-type]
            except OverflowError:
                return np.nan

        with np.errstate(all="ignore"):
            try:
                return np.broadcast_to(np.asarray(self.function(margin), float), margin.shape)
            except (TypeError, ValueError):  # a function of one number, such as one that uses `math`
                return np.vectorize(one, otypes=[float])(margin)

    def __call__(self, margin: np.ndarray) -> np.ndarray:
        return self._evaluate(np.clip(margin, -self.largest, self.largest))

    def minimiser(self, logit: np.ndarray) -> np.ndarray:
        distinct, index = np.unique(logit, return_inverse=True)
        mass = np.stack([probability(-distinct), probability(distinct)])
        with np.errstate(over="ignore"):
            best = self._best_margins(mass)
            f = self._polished(mass, *self.margins.take([best, best - 1, best + 1], mode="clip"))
        return np.maximum.accumulate(f)[index]

    def _best_margins(self, mass: np.ndarray) -> np.ndarray:
        """Return the best of `margins` for each pair of masses, and the nearest to 0 among equals."""
        order = np.argsort(abs(self.margins), kind="stable")
        losses = np.minimum([self(-self.margins[order]), self(self.margins[order])], np.finfo(float).max / 2)
        blocks = np.array_split(mass.T, 1 + mass.size // 4096)
        return order[np.concatenate([(block @ losses).argmin(axis=1) for block in blocks])]

    def _polished(self, mass: np.ndarray, f: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return the result of a golden-section search in [low, high], from the best known point f."""
        cost = self.cost(mass, f)
        for _ in range(64):
            right = high - f > f - low
            trial = f + 0.381966 * (np.where(right, high, low) - f)
            trial_cost = self.cost(mass, trial)
            better = trial_cost < cost
            end = np.where(better, f, trial)
            low, high = np.where(better == right, end, low), np.where(better == right, high, end)
            f, cost = np.where(better, trial, f), np.minimum(cost, trial_cost)
        return f


NAMED: dict[str, type[Loss]] = {kind.name: kind for kind in (ZeroOne, Logistic, Exponential, Hinge, Squared, Sigmoid)}


def as_loss(loss: Any) -> Loss | None:
    """Return the surrogate loss that a name, an object or a function stands for, or None for the 0-1 loss."""
    if not isinstance(loss, Loss):
        loss = Decreasing(loss) if callable(loss) else NAMED[checks.one_of(loss, NAMED, "loss")]()
    return None if isinstance(loss, ZeroOne) else loss
