"""Where one block of rows sends all its mass, held in as little memory as the engine's plan.

Row i sends to site j the share

    keep[i]·(C[i,j]·ramp[i,j] + listed[i,j]) + spread[i]·C[i,j] + stay[i]·1{j is i's own site}

of its mass. The bracket is the engine's plan, and the rest completes it. More mass can only raise the dual value, and
no feasible attack takes that past the risk. So the completed attack is as near to optimal as the plan was, and both
complementary slackness conditions of [S] hold to within the same gap.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from varsolve.certificate import Arcs, RampPlan
from varsolve.rows import SparseRows

_ROUNDING = 1e-12  # a row that has sent all but this share is full
_BLOCK = 1_000_000  # arcs that are written out at a time


class Pattern(NamedTuple):
    """The capacities of `StencilRows` as plain arrays, so that loading a solution does not load numba."""

    shape: np.ndarray
    stencil: np.ndarray


@dataclass(frozen=True, eq=False)
class BlockAttack:
    """The rows `point` of class `label`, with masses `mass` on the sites `site`, and the engine's plan for them."""

    label: int
    mass: np.ndarray
    point: np.ndarray
    site: np.ndarray
    n_sites: int
    capacity: sparse.csr_array | Pattern
    ramp: RampPlan | None
    listed: Arcs

    @classmethod
    def of(cls, rows: Any, ramp: RampPlan | None, listed: Arcs, point: np.ndarray, n_sites: int) -> "BlockAttack":
        """Return the flow that completes a plan within the capacities of these rows."""
        capacity = Pattern(np.array(rows.shape), rows.stencil) if hasattr(rows, "stencil") else rows.stored().matrix
        return cls(rows.label, rows.mass, point, rows.site, n_sites, capacity, ramp, listed)

    @cached_property
    def _rows(self) -> Any:
        if not isinstance(self.capacity, Pattern):
            return SparseRows(self.label, self.mass, self.site, self.capacity)
        from varsolve.stencil import StencilRows  # loads numba

        shape, stencil = self.capacity
        return StencilRows(self.label, self.mass, self.site, tuple(shape.tolist()), stencil, self.n_sites)

    @cached_property
    def _may_stay(self) -> np.ndarray:
        """Whether each row's own site could take all its mass."""
        if isinstance(self.capacity, Pattern):
            return np.full(len(self.mass), self.capacity.stencil.flat[self.capacity.stencil.size // 2] >= 1)
        return self.capacity[np.arange(len(self.mass)), self.site] >= 1

    @cached_property
    def _potentials(self) -> tuple[np.ndarray, ...]:
        return (self.ramp.offset.astype(float), self.ramp.level.astype(float)) if self.ramp else ()

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`keep`, `spread` and `stay`: unsent mass stays at home if it may, or else fills the spare capacity."""
        sent = np.bincount(self.listed.row, self.listed.share, len(self.mass))
        sent = sent + self._rows.sent(*self._potentials)[0] if self.ramp else sent
        totals, scale, sent = self._rows.totals, 1 / np.maximum(sent, 1), np.minimum(sent, 1)
        unsent = np.minimum(totals, 1) - sent
        short = (unsent > _ROUNDING * sent) & (self.mass > 0)
        spread = np.divide(unsent, totals - sent, out=np.zeros(len(sent)), where=short & ~self._may_stay)
        return scale * (1 - spread), spread, np.where(short & self._may_stay, unsent, 0)

    @cached_property
    def moved(self) -> np.ndarray:
        """The mass that each row sends in all."""
        return self.mass * np.minimum(self._rows.totals, 1)

    @cached_property
    def arrived(self) -> np.ndarray:
        """The mass that arrives at each site."""
        (keep, spread, stay), (row, site, share) = self._factors, self.listed
        arrived = np.bincount(self.site, self.mass * stay, self.n_sites)
        arrived += np.bincount(site, (self.mass * keep)[row] * share, self.n_sites)
        if self.ramp:
            arrived += self._rows.received(*self._potentials, self.mass * keep)[0]
        if spread.any():
            arrived += self._rows.scatter(spread)
        return np.maximum(arrived, 0)

    @cached_property
    def _listed(self) -> sparse.csr_array:
        return sparse.csr_array((self.listed.share, self.listed[:2]), (len(self.mass), self.n_sites))

    @cached_property
    def _dense(self) -> np.ndarray:
        """Whether each row may use all its arcs."""
        return (self._factors[1] > 0) | ((self.ramp is not None) & (self.mass > 0))

    @cached_property
    def widths(self) -> np.ndarray:
        """The most sites that each row sends to."""
        arcs = len(self._rows.offsets) if isinstance(self.capacity, Pattern) else np.diff(self.capacity.indptr)
        return np.where(self._dense, arcs, np.diff(self._listed.indptr) + (self.mass > 0))

    def shares(self, rows: np.ndarray) -> Iterator[tuple[slice, sparse.csr_array]]:
        """Yield runs of these rows, which must have mass, and the share of it that they send to each site."""
        cuts = np.unique(np.cumsum(self.widths[rows]) // _BLOCK, return_index=True)[1].tolist()
        for first, last in zip(cuts, [*cuts[1:], len(rows)], strict=False):
            yield slice(first, last), self._shares(rows[first:last])

    def _shares(self, rows: np.ndarray) -> sparse.csr_array:
        keep, spread, stay = (factor[rows] for factor in self._factors)
        shares = self._listed[rows]
        shares.data *= keep.repeat(np.diff(shares.indptr))
        shares += _one_each(stay, self.site[rows], self.n_sites)
        if len(dense := np.flatnonzero(self._dense[rows])):
            C = self._capacities(rows[dense])
            widths = np.zeros(len(rows), C.indptr.dtype)
            widths[dense] = np.diff(C.indptr)
            used = spread.repeat(widths)
            if self.ramp:
                used += keep.repeat(widths) * self.ramp.shares(rows.repeat(widths), C.indices)
            shares += sparse.csr_array((C.data * used, C.indices, np.r_[0, np.cumsum(widths)]), shares.shape)
        np.maximum(shares.data, 0, out=shares.data)  # a patch that empties an arc does so only up to rounding
        shares.eliminate_zeros()
        return shares

    def _capacities(self, rows: np.ndarray) -> sparse.csr_array:
        if not isinstance(self.capacity, Pattern):
            return self.capacity[rows]
        offsets, weights = self._rows.offsets, self._rows.weights
        entries = np.tile(weights, len(rows)), (rows[:, None] + offsets).ravel()
        return sparse.csr_array((*entries, np.arange(len(rows) + 1) * len(offsets)), (len(rows), self.n_sites))

    def arrays(self) -> dict[str, Any]:
        """Return what `restored` needs. Capacities that neither a ramp nor the completion uses are left out."""
        arrays = {"label": self.label, "mass": self.mass} | {f"listed.{k}": v for k, v in self.listed._asdict().items()}
        arrays |= {"offset": self.ramp.offset, "level": self.ramp.level} if self.ramp else {}
        if isinstance(self.capacity, Pattern):
            return arrays | self.capacity._asdict()
        arrays |= {"point": self.point, "site": self.site}
        if self.ramp or not self._may_stay.all():
            arrays |= {name: getattr(self.capacity, name) for name in ("data", "indices", "indptr")}
        return arrays

    @classmethod
    def restored(cls, arrays: Mapping[str, np.ndarray], n_sites: int) -> "BlockAttack":
        """Return the flow that gave these arrays. Raise ValueError if they would send a loop out of range."""
        mass, listed = arrays["mass"], Arcs(*(arrays[f"listed.{name}"] for name in Arcs._fields))
        ramp, n = RampPlan(arrays["offset"], arrays["level"]) if "offset" in arrays else None, len(mass)
        capacity: sparse.csr_array | Pattern
        if "stencil" in arrays:
            point = site = np.arange(n)
            capacity = Pattern(arrays["shape"], arrays["stencil"])
            fits = math.prod(capacity.shape) == n and len(capacity.shape) == capacity.stencil.ndim
        else:
            point, site, fits = arrays["point"], arrays["site"], True
            if "data" in arrays:
                capacity = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), (n, n_sites))
            else:
                capacity = _one_each(np.ones(n), site, n_sites)
            capacity.check_format()
        fits &= mass.shape == point.shape == site.shape == (n,) and len({part.shape for part in listed}) == 1
        fits &= not ramp or (ramp.offset.shape, ramp.level.shape) == ((n,), (n_sites,))
        fits &= _within(listed.row, n) and _within(listed.site, n_sites) and _within(site, n_sites)
        if not fits or arrays["label"] not in (0, 1):
            raise ValueError("the arrays of its attack do not fit together")
        return cls(int(arrays["label"]), mass, point, site, n_sites, capacity, ramp, listed)


def _one_each(values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    return sparse.csr_array((values, columns, np.arange(len(values) + 1)), (len(values), width))


def _within(index: np.ndarray, size: int) -> bool:
    return index.dtype.kind in "iu" and bool(((index >= 0) & (index < size)).all())
