"""A smoothed normal form, whose flows are a function of one potential per site and per row.

A class 1 row with potential v sends the share f(v − level[j] − shift) of its capacity to site j, and a class 0 row the
share f(level[j] − v − shift), for the ramp f of `loops.py`. So capacities hold by construction and no arc is stored. A
positive potential stands for the class 1 side of the cut. The shift makes rows send their mass when all are equal.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from varsolve import loops
from varsolve.certificate import RampPlan
from varsolve.rows import Arcs, Rows

REAL = np.float32  # the certificate is recomputed in float64
NEGLIGIBLE = 1e-25  # smaller masses cannot matter, and would leave float32's normal range and slow every loop


@dataclass(frozen=True)
class Margin:
    """The excess to aim at, as a share of the mass nearby: κ·sinh(potential/width), about ½ at `steepness` widths."""

    steepness: float = 4.0
    width: float = 0.5

    @property
    def kappa(self) -> float:
        return (1 + self.steepness / 64) ** -64  # the exponential of `loops.newton_step`

    def scaled(self, factor: float, steepness: float) -> "Margin":
        """Return a margin of this steepness that is ½ at `factor` times the potential."""
        return Margin(steepness, factor * self.width * self.steepness / steepness)


class Smoothed:
    """The potentials of the sites (`level`) and of each block of rows (`potential`)."""

    def __init__(self, form: Sequence[Rows], n_sites: int) -> None:
        self.form = form
        self.arcs: Sequence[Arcs] = form  # those that the sums visit
        self.level = np.zeros(n_sites, REAL)
        self.potential = [np.zeros(len(rows.mass), REAL) for rows in form]
        self.mass = [np.where(rows.mass > NEGLIGIBLE, rows.mass, 0).astype(REAL) for rows in form]
        self._present = [(rows.mass > 0).astype(REAL) for rows in form]
        self._shift = [_neutral_shift(rows) for rows in form]
        self._stiffness = [np.zeros(1, REAL)] * (len(form) + 1)  # added to the rates of each block, then of the sites

    def _arguments(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        sign = self.form[k].sign
        return sign * self.potential[k] - self._shift[k], -sign * self.level

    def plans(self) -> list[RampPlan]:
        """Return the current flows."""
        return [RampPlan(*self._arguments(k)) for k in range(len(self.form))]

    def precise(self) -> "Smoothed":
        """Return a copy whose potentials and sums are in float64."""
        result = copy(self)
        result.level, *result.potential = (x.astype(float) for x in (self.level, *self.potential))
        return result

    def sent(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the share of its mass that each row of block k sends, and the slope of that."""
        return self.arcs[k].sent(*self._arguments(k))

    def arrived(self) -> tuple[np.ndarray, np.ndarray]:
        """Return P0 and P1 at each site, shape (2, n), and their slopes."""
        arrived, slopes = np.zeros((2, 2, len(self.level)), self.level.dtype)
        for k, rows in enumerate(self.form):
            flow, slope = self.arcs[k].received(*self._arguments(k), self.mass[k])
            arrived[rows.label] += flow
            slopes[rows.label] += slope
        return arrived, slopes

    def row_excess(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return inflow minus outflow per unit of mass in block k, and the rate at which its potential lowers that."""
        sent, slope = self.sent(k)
        return self.form[k].sign * (1 - sent) * self._present[k], slope + self._stiffness[k]

    def site_excess(self) -> tuple[np.ndarray, np.ndarray]:
        """Return P1 − P0 at each site, and the rate at which its level lowers that."""
        arrived, slopes = self.arrived()
        return arrived[1] - arrived[0], slopes[0] + slopes[1] + self._stiffness[-1]

    def potentials(self) -> np.ndarray:
        """Return the potentials of the sites, and then of the rows of each block."""
        return np.concatenate([self.level, *self.potential])

    def excess(self) -> np.ndarray:
        """Return inflow minus outflow, in the order of `potentials`."""
        at_rows = (rows.mass * self.row_excess(k)[0] for k, rows in enumerate(self.form))
        return np.concatenate([self.site_excess()[0], *at_rows])

    def bound(self, excess: np.ndarray) -> float:
        """Return the mass of class 1 less all positive excess. The flows' certified bound is no lower."""
        return float(sum(rows.mass.sum() for rows in self.form if rows.label) - np.maximum(excess, 0).sum())

    def fit_rows(self, kappa: float, width: float, omega: float = 0.0, reach: float = loops.TANGENT) -> None:
        """Take one Newton step in each row towards an excess of κ·sinh(potential/width)."""
        for k, potential in enumerate(self.potential):
            loops.newton_step(potential, *self.row_excess(k), self._present[k], (kappa, width, omega), reach)

    def focused(self, within: float) -> "Smoothed":
        """Return a view on the same potentials, in which steps leave alone all that are beyond ±`within`."""
        view, sites = copy(self), abs(self.level) < within
        near = [
            (abs(potential) < within) & (rows.mass > 0)
            for rows, potential in zip(self.form, self.potential, strict=True)
        ]
        view.arcs = [rows.focused(mask, sites) for rows, mask in zip(self.form, near, strict=True)]
        view._stiffness = [np.where(mask, REAL(0), REAL(1e30)) for mask in (*near, sites)]
        return view

    def skip_idle_arcs(self) -> None:
        """Leave out of the sums the arcs that are now well short of the ramp."""
        self.arcs = [rows.in_use(*self._arguments(k)) for k, rows in enumerate(self.form)]

    def scale(self, factor: float) -> None:
        """Multiply all potentials, which makes the ramp that much sharper against them."""
        for potential in self.level, *self.potential:
            potential *= factor


def _neutral_shift(rows: Rows) -> np.ndarray:
    """Return the shift with f(−shift)·ΣC = 1, or near it where the row cannot send its mass."""
    share = 1 / np.maximum(rows.totals, 1 / 0.9)
    shift = np.sign(0.5 - share) * (1 - (2 * np.minimum(share, 1 - share)) ** (1 / loops.RAMP_DEGREE))
    return np.asarray(shift, REAL)
