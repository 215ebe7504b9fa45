"""Minimum cut on a large mesh without storing its arcs: Newton sweeps on smoothed flows, from coarse meshes to fine.

A cut and a flow prove each other optimal once every node's excess has the sign of its side, and no arc across the cut
is short of its capacity. The sweeps therefore aim not at zero excess but at a margin that grows like the sinh of the
node's potential. Away from the boundary the sign is then right long before the sweeps have converged, even in float32.
Without smoothing the margin would not move the cut at all: it is a penalty whose minimiser has the cut as a level set.
"""

import logging
from collections.abc import Sequence

import numpy as np

from varsolve import loops
from varsolve.certificate import Plan, certify
from varsolve.engines import pyramid
from varsolve.engines.base import Answer, Task
from varsolve.engines.patching import MOST_ARCS, Patcher
from varsolve.engines.smoothing import REAL, Margin, Smoothed
from varsolve.engines.warm import Leftovers, spread
from varsolve.rounding import best_superlevel_set

log = logging.getLogger(__name__)

_SHORT_ROUND, _LONG_ROUND = 12, 384  # sweeps between two looks at the gap
_FULL_EVERY = 4
_COARSE_SWEEPS = 300
_COARSEST_RADIUS = 4
_UNDECIDED = 1.5  # while all goes well, only sites with a potential below this are tried with the other label
_PATCH_BELOW = 3e-4  # at a larger gap the boundary is not yet in place
_WARM_SWEEPS = 300  # after these, a warm start gives way to a cold one


class _Mesh:
    """The sweeps on one mesh, and the best classifier and attack that they have seen."""

    def __init__(self, flows: Smoothed, margin: Margin) -> None:
        self.flows, self.margin = flows, margin
        self.arcs = sum(rows.arcs for rows in flows.form)
        nearby = sum(rows.scatter(1 / np.maximum(rows.totals, 1)) for rows in flows.form)
        self.nearby = np.maximum(nearby / 2, 1e-20).astype(REAL)
        self.labels, self.risk = np.zeros(len(flows.level), bool), np.inf
        self.plans: Sequence[Plan] = flows.plans()
        self.bound, self.proved = -np.inf, False
        self.largest_patch = min(self.arcs // 16, MOST_ARCS)
        self.patch_arcs = min(self.arcs // 400 + 1000, MOST_ARCS // 16)
        self.blunt: list[np.ndarray] = []  # the potentials before the first sharpening
        flows.fit_rows(margin.kappa, margin.width)

    @property
    def gap(self) -> float:
        return self.risk - self.bound

    def offer(self, plans: Sequence[Plan], estimate: float | None = None) -> None:
        """Keep these plans if their bound, or this estimate of it, is the best so far."""
        bound = certify(self.flows.form, plans, len(self.labels)).lower_bound if estimate is None else estimate
        if bound > self.bound:
            self.plans, self.bound, self.proved = plans, bound, estimate is None

    def reached(self, target: float) -> bool:
        """Whether the gap is proved to be this small. An estimate in float32 can be off by 1e-6."""
        if self.gap <= target and not self.proved:
            self.bound = -np.inf
            self.offer(self.plans)
        return self.gap <= target

    def sweep(self, count: int) -> None:
        """Step all sites, then all rows, `count` times. A longer round can be over-relaxed more, except at its end."""
        for left in range(count, 0, -1):
            if (count - left) % _FULL_EVERY == 0 or left == 1:
                flows = self.flows
            elif flows is self.flows:  # nodes with a margin above a tenth of their mass can wait
                flows = flows.focused(self.margin.width * (self.margin.steepness - 1.5))
            omega = min(1 - 2.0 / count, 1 - 1 / left) if left > 2 else 0.0
            shape = self.margin.kappa, self.margin.width, omega
            loops.newton_step(flows.level, *flows.site_excess(), self.nearby, shape, loops.TANGENT)
            flows.fit_rows(*shape)

    def consider(self, u: np.ndarray) -> None:
        """Keep the best superlevel set of u if it is the best classifier so far."""
        labels, risk = best_superlevel_set(self.flows.form, u)
        if risk < self.risk * (1 - 1e-12):
            self.labels, self.risk = labels, risk

    def measure(self, all_levels: bool) -> tuple[float, float]:
        """Return the gap, and the part of it that more sweeps would close: excess of the wrong sign."""
        flows = self.flows
        span = self.margin.width * self.margin.steepness if all_levels else _UNDECIDED
        self.consider(flows.level.astype(float) / (2 * span) + 0.5)
        excess = [flows.site_excess()[0], *(rows.mass * flows.row_excess(k)[0] for k, rows in enumerate(flows.form))]
        supply = sum(rows.mass.sum() for rows in flows.form if rows.label)
        bound = supply - sum(np.maximum(e, 0).sum(dtype=float) for e in excess)
        sides = flows.level, *flows.potential
        unsettled = sum(np.maximum(-np.sign(x) * e, 0).sum(dtype=float) for x, e in zip(sides, excess, strict=True))
        self.offer(flows.plans(), max(bound, 0))
        return self.risk - bound, unsettled

    def sharpen(self) -> None:
        """Double the potentials against the ramp, and lower the margin near the boundary."""
        if self.margin.width < 20:  # beyond this, float32 no longer resolves the ramp
            margin = self.margin = self.margin.scaled(2, min(1.4 * self.margin.steepness, 24))
            self.blunt = self.blunt or [x.copy() for x in (self.flows.level, *self.flows.potential)]
            self.flows.scale(2)
            self.flows.fit_rows(margin.kappa, margin.width)

    def patch(self, most: int, target: float) -> None:
        """Try to finish with the smallest exact max-flow that might, from `patch_arcs` up to `most` arcs."""
        if self.patch_arcs <= most and (
            patched := Patcher(self.flows).smallest(target, self.labels, self.patch_arcs, most)
        ):
            self.consider(patched[0].astype(float))
            self.offer(patched[1])
            self.patch_arcs = min(2 * sum(plan.limit for plan in patched[1]), self.largest_patch)

    def run(self, target: float, sweeps: float, finest: bool) -> None:
        """Sweep and sharpen until the gap is below `target` or the sweeps are spent."""
        count = patience = _SHORT_ROUND
        gap = gap_when_sharpened = np.inf
        done, next_large_patch = 0, 7.0 * _SHORT_ROUND
        while done < sweeps:
            log.info("%s sites: %d sweeps, gap %.1e", f"{len(self.labels):,}", done, min(self.gap, 1))
            self.sweep(count)
            done += count
            previous, (gap, unsettled) = gap, self.measure(all_levels=count > _SHORT_ROUND)
            stalled = gap > previous / 2
            if unsettled > 3 * gap:  # it is noise in a region of ties, where the sign does not matter
                unsettled = gap / 4
            if finest and not self.reached(target) and gap < _PATCH_BELOW:
                if stalled and done >= next_large_patch:
                    self.patch(self.largest_patch, target)
                    next_large_patch = 1.3 * done
                else:
                    self.patch(min(self.arcs // 120, self.largest_patch), target)
            if self.reached(target) if finest else self.gap <= target:
                return
            settled = unsettled < (0.3 if stalled else 0.2) * gap
            if (settled and count >= patience) or (gap > 0.8 * previous and count > patience):
                if gap > gap_when_sharpened / 2:  # the last sharpening did not pay, so sweep for longer after this one
                    patience = min(2 * patience, _LONG_ROUND // 2)
                self.sharpen()
                gap_when_sharpened, gap, count = gap, np.inf, max(_SHORT_ROUND, patience // 2)
            elif stalled:
                count = min(2 * count, _LONG_ROUND)


def _from_coarse(task: Task) -> _Mesh:
    """Start from the interpolated potentials of ever finer meshes."""
    meshes, margin = [Smoothed(task.form, task.problem.n_sites)], Margin()
    while pyramid.radius(meshes[-1].form) > _COARSEST_RADIUS:
        meshes.append(pyramid.coarsen(meshes[-1]))
    while len(meshes) > 1:
        coarse = meshes.pop()
        # A coarse mesh is off by about 1/radius² anyway, and detail below that does not carry over.
        target = max(task.tol, 1e-3 / pyramid.radius(coarse.form) ** 2)
        mesh = _Mesh(coarse, margin)
        mesh.run(target, _COARSE_SWEEPS, finest=False)
        margin = mesh.margin
        pyramid.refine(coarse, meshes[-1])
    return _Mesh(meshes[0], margin)


def _from_neighbour(task: Task) -> _Mesh | None:
    """Start from the potentials that the last task left, if it was close enough for that to beat the coarse meshes."""
    last = task.warm and task.warm.state
    if not isinstance(last, Leftovers):
        return None
    if last.only_scaled(task):
        mesh = _Mesh(Smoothed(task.form, task.problem.n_sites), Margin())
        mesh.consider(last.labels.astype(float))
        mesh.offer(last.plans)
        return mesh if mesh.reached(0.9 * task.tol) else None
    start = last.start(task)
    return start and _Mesh(*start)


def sweep_to_tolerance(task: Task, sweeps: float) -> tuple[Answer, float]:
    """Return the best answer within about this many sweeps of the finest mesh, and its gap."""
    # Among equally good classifiers the first one stays, and the plain Bayes classifier looks most sensible.
    everywhere = np.ones(task.problem.n_sites, bool)
    bayes = task.problem.guess(everywhere, everywhere).astype(float)
    for start, budget in (_from_neighbour, min(sweeps, _WARM_SWEEPS)), (_from_coarse, sweeps):
        if (found := start(task)) is not None:
            mesh, margin = found, found.margin
            mesh.consider(bayes)
            if not mesh.reached(0.9 * task.tol):
                mesh.run(0.9 * task.tol, budget, finest=True)
            if mesh.gap <= task.tol:
                break
    if task.warm is not None:
        potentials = mesh.blunt or [mesh.flows.level, *mesh.flows.potential]
        task.warm.state = Leftovers(potentials, margin, spread(task), mesh.labels, mesh.plans)
    return Answer(task.filled(mesh.labels), mesh.plans, task.unreached), mesh.gap
