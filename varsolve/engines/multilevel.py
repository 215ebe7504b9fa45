"""Minimum cut on a large mesh without storing an arc: Newton sweeps on smoothed flows, from coarse meshes to fine.

A cut and a flow prove each other optimal once every node's excess has the sign of its side, and no arc across the cut
is short of its capacity. The sweeps therefore aim not at zero excess but at a margin, κ·sinh(potential/width) times the
mass nearby. Away from the boundary the sign is then right long before the sweeps have converged, in float32. Without
smoothing the margin would not move the cut at all: it is a penalty whose minimiser has the cut as its zero level set.
"""

import logging
from dataclasses import dataclass

import numpy as np

from varsolve import loops
from varsolve.certificate import certify
from varsolve.engines import pyramid
from varsolve.engines.base import Answer, Task
from varsolve.engines.smoothing import REAL, Smoothed
from varsolve.rounding import best_superlevel_set

log = logging.getLogger(__name__)

import os
E = lambda k, d: type(d)(os.environ.get(k, d))
_SWEEPS = E("IT", 10)  # between two looks at the gap
_OMEGA = E("OM", 0.85)
_COARSEST_RADIUS = 4
_COARSE_ROUNDS = E("CR", 30)
_MAX_ROUNDS = 300
_UNDECIDED = E("UD", 1.5)  # beyond this potential a site is not tried with the other label


@dataclass
class _Margin:
    kappa: float = E("K0", 0.03)
    width: float = E("S0", 0.5)


class _Level:
    """The sweeps on one mesh, and the best classifier that they have seen."""

    def __init__(self, flows: Smoothed, margin: _Margin) -> None:
        self.flows, self.margin = flows, margin
        nearby = sum(rows.scatter(1 / np.maximum(rows.totals, 1)) for rows in flows.form)
        self.nearby = np.maximum(nearby / 2, 1e-20).astype(REAL)
        self.labels, self.risk = np.zeros(len(flows.level), bool), np.inf
        self.cost = _SWEEPS * (5e-4 + 1e-8 * len(flows.level) + 1e-10 * sum(rows.arcs for rows in flows.form))
        flows.fit_rows(margin.kappa, margin.width)

    def sweep(self) -> None:
        for k in range(_SWEEPS):
            shape = self.margin.kappa, self.margin.width, _OMEGA if k < _SWEEPS - 2 else 0.0
            loops.newton_step(self.flows.level, *self.flows.site_excess(), self.nearby, shape)
            self.flows.fit_rows(*shape)

    def measure(self) -> tuple[float, float]:
        """Return the gap, and the part of it that more sweeps would close: excess of the wrong sign."""
        flows = self.flows
        labels, risk = best_superlevel_set(flows.form, flows.level / (2 * _UNDECIDED) + 0.5)
        if risk < self.risk:
            self.labels, self.risk = labels, risk
        excess = [flows.site_excess()[0], *(rows.mass * flows.row_excess(k)[0] for k, rows in enumerate(flows.form))]
        supply = sum(rows.mass.sum() for rows in flows.form if rows.label)
        bound = supply - sum(np.maximum(e, 0).sum(dtype=float) for e in excess)
        sides = flows.level, *flows.potential
        unsettled = sum(np.maximum(-np.sign(x) * e, 0).sum(dtype=float) for x, e in zip(sides, excess, strict=True))
        return self.risk - max(bound, 0), unsettled

    def sharpen(self) -> None:
        self.flows.scale(E("F", 1.5))
        self.margin.width *= E("SF", 1.4)
        self.margin.kappa /= E("KF", 1.5)
        self.flows.fit_rows(self.margin.kappa, self.margin.width)

    def run(self, target: float, rounds: int) -> float:
        """Sweep and sharpen until the gap is below `target`, and return the gap."""
        gap = np.inf
        for r in range(rounds):
            self.sweep()
            gap, unsettled = self.measure()
            log.info("%s sites, gap %.1e", f"{len(self.flows.level):,}", gap)
            if E("V", 0): print(len(self.flows.level), r, self.margin, "gap %.1e bad %.1e risk %.7f max %.0f" % (gap, unsettled, self.risk, abs(self.flows.level).max()))
            if gap <= target:
                break
            if unsettled < E("RAT", 0.3) * gap and self.margin.width < 200:
                self.sharpen()
        return gap


def sweep_to_tolerance(task: Task, budget: float) -> tuple[Answer, float]:
    """Return the best answer within about `budget` seconds, by a model of the work, and its gap."""
    meshes, margin = [Smoothed(task.form, task.problem.n_sites)], _Margin()
    while pyramid.radius(meshes[-1].form) > _COARSEST_RADIUS:
        meshes.append(pyramid.coarsen(meshes[-1]))
    while len(meshes) > 1:
        coarse = meshes.pop()
        _Level(coarse, margin).run(max(task.tol, E("A", 1e-2) / pyramid.radius(coarse.form) ** 2), _COARSE_ROUNDS)
        pyramid.refine(coarse, meshes[-1])
    level = _Level(meshes[0], margin)
    gap = level.run(0.9 * task.tol, min(int(budget / level.cost) + 1, E("MAX", _MAX_ROUNDS)))
    return Answer(task.filled(level.labels), level.flows.plans(), task.unreached), gap
