"""What any route to a classifier hands to the front door, which scores it again."""

from dataclasses import dataclass

import numpy as np

from varsolve.certificate import Attack
from varsolve.discretize import Model
from varsolve.sites import Sites
from varsolve.surrogate import Levels


@dataclass(frozen=True)
class Bound:
    """No classifier has a risk below `value`. `proof` names the argument, which is `attack` if that is not None."""

    value: float
    proof: str
    attack: Attack | None = None

    @classmethod
    def of(cls, attack: Attack) -> "Bound":
        """Return the bound that a feasible attack proves."""
        return cls(attack.lower_bound, "a feasible attack", attack)


@dataclass(frozen=True, eq=False)
class Outcome:
    """A hard and a soft classifier on the `sites` of a model, and a bound."""

    model: Model
    sites: Sites
    labels: np.ndarray
    u: np.ndarray
    free: np.ndarray
    bound: Bound
    history: list[tuple[str, float]]
    levels: Levels | None = None  # under a surrogate loss, where `labels` are f > 0
    method: str | None = None  # if the route chose it
