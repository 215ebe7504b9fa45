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


class Moves(NamedTuple):
    """A plan written out: its ramp, if it has one, and what to add to that on some arcs. No arc is over capacity."""

    ramp: "RampPlan | None"
    listed: Arcs

    def deliver(self, rows: Rows, n_sites: int) -> np.ndarray:
        """Return the mass that arrives at each site, once each row that would send more than it has is scaled down."""
        row, site, share = self.listed
        ramp = (self.ramp.offset.astype(float), self.ramp.level.astype(float)) if self.ramp else None
        sent = np.bincount(row, share, len(rows.mass))
        mass = rows.mass / np.maximum(sent + rows.sent(*ramp)[0] if ramp else sent, 1)
        arrived = np.bincount(site, mass[row] * share, n_sites)
        return np.maximum(arrived + rows.received(*ramp, mass)[0], 0) if ramp else arrived


class Plan(Protocol):
    """How one block of rows moves its mass, as an engine proposes it."""

    def parts(self, rows: Rows) -> Moves:
        """Return the plan written out, with each arc cut down to its capacity."""


@dataclass(frozen=True, eq=False)
class ArcPlan:
    """The share of its capacity that each arc of `rows.stored()` carries, or each of those numbered `arc`."""

    used: np.ndarray
    arc: np.ndarray | None = None

    def parts(self, rows: Rows) -> Moves:
        C, (k,) = rows.stored().matrix, (self.used > 0).nonzero()
        arc = k if self.arc is None else self.arc[k]
        if (arc[1:] <= arc[:-1]).any():
            raise ValueError("a plan must list its arcs in order, and each only once")
        return Moves(None, Arcs(rows.stored().row[arc], C.indices[arc], C.data[arc] * np.minimum(self.used[k], 1)))


@dataclass(frozen=True, eq=False)
class RampPlan:
    """Arc (i, j) carries the share f(offset[i] + level[j]) of its capacity, for the ramp f in [0, 1]."""

    offset: np.ndarray
    level: np.ndarray

    def parts(self, rows: Rows) -> Moves:
        return Moves(self, Arcs(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0)))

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
    plans: Sequence[Moves] = ()

    @property
    def lower_bound(self) -> float:
        """Σ min(P0, P1): no classifier has a lower risk."""
        return float(np.minimum(*self.arrived).sum())


def certify(form: Sequence[Rows], plans: Sequence[Plan], n_sites: int) -> Attack:
    """Return the feasible attack that the plans, one for each block of the normal form, give."""
    arrived, moves = np.zeros((2, n_sites)), [plan.parts(rows) for rows, plan in zip(form, plans, strict=True)]
    for rows, part in zip(form, moves, strict=True):
        arrived[rows.label] += part.deliver(rows, n_sites)
    return Attack(arrived, form, moves)
