"""The lower bound: an attack, checked for feasibility in float64, whatever engine proposed it.

In the normal form a row may send at most its mass in all, and at most mass·C[j] to site j. Any classifier then
pays at least the smaller of the two masses that arrive at each site. This is the duality of [S].
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from varsolve.rows import Rows


class Arcs(NamedTuple):
    """Row `row[k]` sends the share `share[k]` of its mass to site `site[k]`."""

    row: np.ndarray
    site: np.ndarray
    share: np.ndarray


class Plan(Protocol):
    """How one block of rows moves its mass, as an engine proposes it."""

    def deliver(self, rows: Rows) -> np.ndarray:
        """Return the mass that arrives at each site, once the plan is cut down to what is feasible."""

    def parts(self, rows: Rows) -> tuple["RampPlan | None", Arcs]:
        """Return the plan as a ramp, if it has one, and what to add to that on some arcs."""


@dataclass(frozen=True, eq=False)
class ArcPlan:
    """The share of its capacity that each arc of `rows.stored()` carries, or each of those numbered `arc`."""

    used: np.ndarray
    arc: np.ndarray | None = None

    def deliver(self, rows: Rows) -> np.ndarray:
        row, site, share = self.parts(rows)[1]
        mass = affordable(rows, np.bincount(row, share, len(rows.mass)))
        return np.bincount(site, mass[row] * share, rows.stored().matrix.shape[1])

    def parts(self, rows: Rows) -> tuple[None, Arcs]:
        C, (k,) = rows.stored().matrix, (self.used > 0).nonzero()
        arc = k if self.arc is None else self.arc[k]
        if (arc[1:] <= arc[:-1]).any():
            raise ValueError("a plan must list its arcs in order, and each only once")
        row = rows.stored().row[arc]
        return None, Arcs(row, C.indices[arc], C.data[arc] * np.minimum(self.used[k], 1))


@dataclass(frozen=True, eq=False)
class RampPlan:
    """Arc (i, j) carries the share f(offset[i] + level[j]) of its capacity, for the ramp f in [0, 1]."""

    offset: np.ndarray
    level: np.ndarray

    def deliver(self, rows: Rows) -> np.ndarray:
        offset, level = self.offset.astype(float), self.level.astype(float)
        return rows.received(offset, level, affordable(rows, rows.sent(offset, level)[0]))[0]

    def parts(self, rows: Rows) -> tuple["RampPlan", Arcs]:
        return self, Arcs(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0))

    def shares(self, row: np.ndarray, site: np.ndarray) -> np.ndarray:
        """Return the share of its capacity that each of these arcs carries."""
        from varsolve.loops import ramp  # loads numba

        return ramp(self.offset[row].astype(float) + self.level[site])


@dataclass(frozen=True, eq=False)
class Attack:
    """The mass of each class that a feasible attack brings to each site, by `plans` on the blocks of `form`.

    A row need not send all its mass. `attacks.FullAttack` sends the rest.
    """

    arrived: np.ndarray  # (2, n)
    form: Sequence[Rows] = ()
    plans: Sequence[Plan] = ()

    @property
    def lower_bound(self) -> float:
        """Σ min(P0, P1): no classifier has a lower risk."""
        return float(np.minimum(*self.arrived).sum())


def affordable(rows: Rows, sent: np.ndarray) -> np.ndarray:
    """Return the masses, scaled down in each row that would send more than it has."""
    return rows.mass / np.maximum(sent, 1)


def certify(form: Sequence[Rows], plans: Sequence[Plan], n_sites: int) -> Attack:
    """Return the feasible attack that the plans, one for each block of the normal form, give."""
    arrived = np.zeros((2, n_sites))
    for rows, plan in zip(form, plans, strict=True):
        arrived[rows.label] += plan.deliver(rows)
    return Attack(arrived, form, plans)
