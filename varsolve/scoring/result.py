"""What scoring returns."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import stdtrit

from varsolve import intervals
from varsolve.origin import Origin
from varsolve.solution import Solution

_SETTINGS = ("problem", "classes", "psi", "p", "eps", "norm", "closed", "kernel", "objective", "loss", "data")


@dataclass(frozen=True, eq=False, repr=False)
class Risk:
    """A classifier's risk on a problem. `docs/scoring.md` has each field."""

    risk: float
    standard_risk: float
    how: str  # "exact", "mesh", "sampled" or "searched"
    bounded: bool  # whether each row's loss is at most 1

    origin: Origin | None
    rows: np.ndarray  # the number of each row of the data; densities have none
    weights: np.ndarray
    losses: np.ndarray
    lost_rows: np.ndarray  # the numbers of those that it loses, the costliest first
    zero_one: "Risk | None" = field(default=None, kw_only=True)  # of its labels, on held-out rows under a surrogate

    @property
    def lower_estimate(self) -> bool:
        """Whether a stronger search could only raise the risk."""
        return self.how == "searched"

    @property
    def interval(self) -> tuple[float, float] | None:
        """A 95% confidence interval for the risk on the population, if the classifier never saw these rows.

        It is Wilson's under the 0-1 loss, and else Student's. Weights count as (Σ w)²/Σ w² rows.
        """
        if not len(self.rows):
            return None
        share = self.weights / self.weights.sum()
        n = 1 / (share @ share)
        if self.bounded:
            return intervals.wilson(self.risk, float(n))
        if self.risk == math.inf or n < 1.5:
            return 0.0 if self.risk < math.inf else math.inf, math.inf
        half = stdtrit(n - 1, (1 + intervals.LEVEL) / 2) * math.sqrt(
            share @ np.square(self.losses - self.risk) / (n - 1)
        )
        return max(float(self.risk - half), 0.0), float(self.risk + half)

    def __repr__(self) -> str:
        return f"Risk(risk={self.risk:.6f}, how={self.how!r})"


@dataclass(frozen=True, eq=False, repr=False)
class Score(Risk):
    """A classifier's risk beside the least that any classifier has."""

    classifier: str
    solution: Solution  # the optimal one
    test: Risk | None  # on held-out rows
    notes: tuple[str, ...]

    @property
    def optimum(self) -> float:
        """The risk of `solution`."""
        return self.solution.risk

    @property
    def excess(self) -> float:
        """risk − optimum."""
        return self.risk - self.optimum

    def __repr__(self) -> str:
        return f"Score(risk={self.risk:.6f}, optimum={self.optimum:.6f}, excess={self.excess:.6f}, how={self.how!r})"

    def summary(self) -> dict[str, Any]:
        """Return the figures and settings, as `varsolve score --json` prints them."""
        solved = self.solution.summary()
        return (
            {name: _number(getattr(self, name)) for name in ("risk", "optimum", "excess", "standard_risk")}
            | {name: getattr(self, name) for name in ("how", "lower_estimate", "classifier", "notes")}
            | {"lost_rows": self.lost_rows.tolist() if len(self.rows) else None}
            | held_out_summary(self.test)
            | {name: solved[name] for name in ("lower_bound", "gap", "status", "mesh_error", *_SETTINGS)}
        )


def held_out_summary(test: Risk | None) -> dict[str, Any]:
    """Return the figures of held-out rows for JSON, or nulls if there are none."""
    hard = test and (test.zero_one or test)
    return {
        "test_risk": test and _number(test.risk),
        "test_interval": test and test.interval and list(map(_number, test.interval)),
        "test_zero_one_risk": hard and hard.risk,
        "test_zero_one_interval": hard and hard.interval,
        "test_standard_risk": test and _number(test.standard_risk),
        "test_how": test and test.how,
        "test_rows": test and len(test.rows),
        "test_lost_rows": test and test.lost_rows.tolist(),
    }


def _number(value: float) -> float | str:
    return value if value < math.inf else "inf"  # JSON has no infinity, and null would say that it does not apply
