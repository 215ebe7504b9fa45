"""The optimal attack of [S]: the measures P0* and P1*, the plan that leads there, and draws from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from varsolve import checks
from varsolve.attacks import placing
from varsolve.attacks.flow import BlockAttack
from varsolve.certificate import Attack
from varsolve.errors import InputError
from varsolve.geometry import Ball
from varsolve.labels import named
from varsolve.limits import Limits, rounded_down
from varsolve.origin import Origin
from varsolve.problem import Problem
from varsolve.sites import Grid, Sites

_ARC_BYTES = 56  # at the peak of writing a plan out


class Moves(NamedTuple):
    """Point `point[k]` sends `mass[k]` of class `label[k]`, 0 or 1, to site `site[k]`."""

    label: np.ndarray
    point: np.ndarray
    site: np.ndarray
    mass: np.ndarray


class Perturbed(NamedTuple):
    """Perturbed inputs `X`, their true classes `y`, and the inputs `source` that they came from."""

    X: np.ndarray
    y: np.ndarray
    source: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class FullAttack:
    """A feasible attack that moves all the mass, or Ψ(1) of it in the original objective.

    A point's number is that of its own site, or on a finite space its row of K. Nothing is computed until it is used.

    >>> import varsolve as vs
    >>> attack = vs.solve(vs.Problem.from_points([0, 1, 5], ["a", "b", "b"], eps=1), psi="adversarial").attack
    >>> X, y, source = attack.sample(100)
    >>> sorted({*zip(y.tolist(), source.ravel().tolist(), X.ravel().tolist())})
    [('a', 0.0, 0.5), ('b', 1.0, 0.5), ('b', 5.0, 5.0)]
    """

    flows: Sequence[BlockAttack]
    n_points: int
    n_sites: int
    layout: Sites
    ball: Ball | None
    classes: tuple[Any, Any]
    origin: Origin | None

    @classmethod
    def of(cls, attack: Attack, layout: Sites, problem: Problem) -> "FullAttack":
        """Return the completion of a checked attack on the sites `layout` of a problem."""
        space, n_sites, flows = problem.space, attack.arrived.shape[1], []
        for rows, (ramp, listed) in zip(attack.form, attack.plans, strict=True):
            point = rows.site if space is None else space.mass[rows.label].nonzero()[0]
            flows.append(BlockAttack.of(rows, ramp, listed, point, n_sites))
        n_points = n_sites if space is None else len(space.site)
        return cls(flows, n_points, n_sites, layout, problem.ball, problem.classes, problem.origin)

    def __repr__(self) -> str:
        return f"FullAttack(mass={self.mass:.6g}, lower_bound={self.lower_bound:.6f})"

    @cached_property
    def _arrived(self) -> np.ndarray:
        arrived = np.zeros((2, self.n_sites))
        for flow in self.flows:
            arrived[flow.label] += flow.arrived
        return arrived

    @property
    def p0(self) -> np.ndarray:
        """P0*, the mass of class 0 that arrives at each site."""
        return self._arrived[0]

    @property
    def p1(self) -> np.ndarray:
        """P1*, the mass of class 1 that arrives at each site."""
        return self._arrived[1]

    @property
    def eta(self) -> np.ndarray:
        """η* = P1*/(P0* + P1*), and NaN where nothing arrives."""
        with np.errstate(invalid="ignore"):
            return self.p1 / (self.p0 + self.p1)

    @property
    def mass(self) -> float:
        """Σ P0* + P1*."""
        return float(sum(flow.moved.sum() for flow in self.flows))

    @property
    def lower_bound(self) -> float:
        """Σ min(P0*, P1*): no classifier gets less of this attack wrong, nor has a lower 0-1 risk."""
        return float(self._arrived.min(axis=0).sum())

    def plan(self, label: int, points: Any = None, *, max_memory: float | None = None) -> sparse.csr_array:
        """Return the mass of class `label`, 0 or 1, that each point sends to each site; or that these `points` send.

        A mesh's plan is written out only here, and is refused if it might not fit into `max_memory` bytes.
        """
        if isinstance(label, str) or label not in (0, 1):
            raise InputError(f"label must be 0 or 1, the place of a class in {self.classes}, not {checks.shown(label)}")
        wanted = np.arange(self.n_points) if points is None else self._numbers(points)
        chosen = np.zeros(self.n_points, bool)
        chosen[wanted] = True
        parts = [(f, np.flatnonzero(chosen[f.point] & (f.mass > 0))) for f in self.flows if f.label == label]
        _require(sum(flow.widths[rows].sum() for flow, rows in parts), max_memory)
        plan = sparse.csr_array((self.n_points, self.n_sites))
        for flow, rows in parts:
            if len(rows):
                gather = sparse.csr_array(
                    (flow.mass[rows], (flow.point[rows], np.arange(len(rows)))), (self.n_points, len(rows))
                )
                plan += gather @ sparse.vstack([shares for _, shares in flow.shares(rows)], "csr")
        plan.sort_indices()
        return plan if points is None else plan[wanted]

    def _numbers(self, points: Any) -> np.ndarray:
        numbers = checks.finite(points, "points").ravel()
        if np.asarray(points).dtype == bool or ((numbers < 0) | (numbers >= self.n_points) | (numbers % 1 != 0)).any():
            raise InputError(f"points must be whole numbers from 0 to {self.n_points - 1}")
        return numbers.astype(np.intp)

    def moves(self, *, max_memory: float | None = None) -> Moves:
        """Return the entries of both plans as a list."""
        _require(sum(flow.widths.sum() for flow in self.flows), max_memory)
        zero, one = (self.plan(label, max_memory=max_memory).tocoo() for label in (0, 1))
        label = np.repeat(np.arange(2, dtype=np.int8), [zero.nnz, one.nnz])
        return Moves(label, np.r_[zero.row, one.row], np.r_[zero.col, one.col], np.r_[zero.data, one.data])

    def place(
        self, point: np.ndarray, site: np.ndarray, rng: np.random.Generator, label: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return where some moves start and end, in the problem's coordinates. On a finite space they are numbers.

        Given each move's `label`, those that meet the other class end in the ball of a point that they meet.
        """
        if self.ball is None:
            return point, site
        if isinstance(self.layout, Grid):
            return placing.on_grid(self.layout, self.ball, point, site)
        sources = rivals = self.layout.boxes(point)[0]
        if label is not None and self.layout.dimension <= 3:  # beyond that, the classes meet on single points
            rivals = self.layout.boxes(self._rivals(label, point, site, rng))[0]
        return sources, placing.in_sites(self.layout, self.ball, site, sources, rivals, rng)

    def _rivals(self, label: np.ndarray, point: np.ndarray, site: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return for each move a point of the other class that it meets on its site, or for a surplus its own point."""
        rivals = point.copy()
        meets = rng.random(len(site)) * self._arrived[label, site] < self._arrived[1 - label, site]
        for other in 0, 1:
            if len(k := np.flatnonzero(meets & (label != other))):
                rivals[k] = _pick(self.plan(other).T.tocsr(), site[k], rng)
        return rivals

    def sample(self, count: int, seed: int | np.random.Generator = 0) -> Perturbed:
        """Draw perturbed inputs from P0* + P1*, in the units, shape and class names of the data.

        Every classifier's expected error on them is at least `lower_bound / mass`.
        """
        count = checks.count(count, "count")
        size = count * (150 + 80 * self.layout.dimension)
        Limits().require(lambda share: f"draw {rounded_down(share * count):.0f} or fewer at a time", size=size)
        try:
            rng = np.random.default_rng(seed)
        except (TypeError, ValueError):
            raise InputError(f"seed must be a whole number >= 0 or a Generator, not {checks.shown(seed)}") from None
        if not self.mass:
            raise InputError("this attack has no mass to sample, since psi is 0")
        moved = np.concatenate([flow.moved for flow in self.flows])
        draws = rng.multinomial(count, moved[moved > 0] / moved.sum())
        rows = np.flatnonzero(moved).repeat(draws)
        first = np.cumsum([0] + [len(flow.mass) for flow in self.flows])
        parts = np.split(rows, rows.searchsorted(first[1:-1]))
        drawn = [_draw(flow, part - k, rng) for flow, part, k in zip(self.flows, parts, first, strict=False)]
        label, point, site = np.hstack(drawn)[:, rng.permutation(count)]
        source, X = self.place(point, site, rng, label)
        if self.origin is not None:
            source, X = (self.origin.raw(Z).reshape(count, *self.origin.shape) for Z in (source, X))
        return Perturbed(X, named(self.classes, label), source)

    def arrays(self) -> dict[str, Any]:
        """Return what `restored` needs, apart from what the solution holds anyway."""
        arrays = {f"{k}.{name}": value for k, flow in enumerate(self.flows) for name, value in flow.arrays().items()}
        return arrays | {"sizes": np.array([len(self.flows), self.n_points, self.n_sites])}

    @classmethod
    def restored(
        cls,
        arrays: Mapping[str, np.ndarray],
        layout: Sites,
        ball: Ball | None,
        classes: tuple[Any, Any],
        origin: Origin | None,
    ) -> "FullAttack":
        """Return the attack that gave these arrays. Raise KeyError, TypeError or ValueError if they are damaged."""
        count, n_points, n_sites = arrays["sizes"].tolist()
        flows = [
            BlockAttack.restored(
                {key.split(".", 1)[1]: v for key, v in arrays.items() if key.startswith(f"{k}.")}, n_sites
            )
            for k in range(count)
        ]
        return cls(flows, n_points, n_sites, layout, ball, classes, origin)


def _require(arcs: float, max_memory: float | None) -> None:
    """Refuse to write out more arcs than fit."""
    limits = Limits() if max_memory is None else Limits(checks.number(max_memory, "max_memory"))
    limits.require("ask `plan` for fewer points, or use `sample`", size=_ARC_BYTES * float(arcs))


def _draw(flow: BlockAttack, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the label, the point and a random destination of each of these rows, which are in order; shape (3, n)."""
    distinct, which = np.unique(rows, return_inverse=True)
    site = np.empty(len(rows), np.intp)
    for run, shares in flow.shares(distinct):
        draws = slice(*which.searchsorted([run.start, run.stop]))
        site[draws] = _pick(shares, which[draws] - run.start, rng)
    return np.stack([np.full(len(rows), flow.label), flow.point[rows], site])


def _pick(matrix: sparse.csr_array, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a column for each of these rows, with probabilities in proportion to its entries."""
    first, last, running = matrix.indptr[rows], matrix.indptr[rows + 1], np.r_[0, np.cumsum(matrix.data)]
    entry = running.searchsorted(rng.uniform(running[first], running[last]), "right") - 1
    return matrix.indices[entry.clip(first, last - 1)]
