"""Minimum cut on a large mesh without storing its arcs: Newton sweeps on smoothed flows, from coarse meshes to fine.

A cut and a flow prove each other optimal once every node's excess has the sign of its side, and no arc across the cut
is short of its capacity. The sweeps therefore aim not at zero excess but at a margin that grows like the sinh of the
node's potential. Away from the boundary the sign is then right long before the sweeps have converged, even in float32.
Without smoothing the margin would not move the cut at all: it is a penalty whose minimiser has the cut as a level set.
"""

import logging
import math
from collections.abc import Sequence

import numpy as np

from varsolve import loops
from varsolve.certificate import Attack, Plan, certify
from varsolve.engines import pyramid
from varsolve.engines.base import Answer, Task
from varsolve.engines.patching import Patcher
from varsolve.engines.smoothing import REAL, Margin, Smoothed
from varsolve.rounding import best_superlevel_set

log = logging.getLogger(__name__)

_SHORT_ROUND, _LONG_ROUND = 12, 384  # sweeps between two looks at the gap
_FIRST_ROUND, _WELL_STARTED = 5, 20  # from this radius on, so few sweeps prepare the finest mesh for a patch
_NARROW, _WIDE, _WIDE_EVERY = 1.5, 0.75, 4  # a focus ends this many widths before the margin is ½
_COARSE_SWEEPS = 300
_COARSEST_RADIUS = 4
_COARSE_GAP = 5e-3  # over radius², what a coarse mesh is off by anyway
_UNDECIDED = 1.5  # while all goes well, only sites with a potential below this are tried with the other label
_ROUGH_START, _BLUNT = 2e-3, 1.1  # so much unsettled excess clears sooner if the margin's width goes back to this
_SLOW = 0.6  # a longer round that leaves this share of the gap calls for a sharper ramp
_PATCH_BELOW = 3e-3  # at a larger gap the boundary is not yet in place
_LEAST_PATCH, _PATCH_GROWTH = 0.1, 3  # as a share of the nodes, and of the last patch
_SWEEPS_PER_PATCH = 16  # that take as long as a patch on all nodes
_SINGLE_PRECISION = 5e-7  # a smaller gap needs a patch's excess in float64


class _Mesh:
    """The sweeps on one mesh, and the best classifier and attack that they have seen."""

    def __init__(self, flows: Smoothed, margin: Margin) -> None:
        self.flows, self.margin = flows, margin
        nearby = sum(rows.scatter(1 / np.maximum(rows.totals, 1)) for rows in flows.form)
        self.nearby = np.maximum(nearby / 2, 1e-20).astype(REAL)
        self.labels, self.risk = np.zeros(len(flows.level), bool), np.inf
        self.plans: Sequence[Plan] = flows.plans()
        self.attack: Attack | None = None  # that of the plans, once they are certified
        self.bound, self.misled = -np.inf, False
        self.credit, self.last_patch = 0.0, 0.0  # the share of the nodes left for patches, and that in the last one
        self._focus(_WIDE).fit_rows(margin.kappa, margin.width)

    @property
    def gap(self) -> float:
        return self.risk - self.bound

    def offer(self, plans: Sequence[Plan], estimate: float) -> None:
        """Keep these plans if this estimate of their bound is the best so far."""
        if estimate > self.bound:
            self.plans, self.bound, self.attack = plans, estimate, None

    def reached(self, target: float) -> bool:
        """Whether the gap is proved to be this small. An estimate in float32 can be off by 1e-6."""
        if self.gap <= target and self.attack is None:
            self.attack = certify(self.flows.form, self.plans, len(self.labels))
            self.bound = self.attack.lower_bound
            self.misled |= self.gap > target
        return self.gap <= target

    def _focus(self, widths: float) -> Smoothed:
        return self.flows.focused(self.margin.width * (self.margin.steepness - widths))

    def sweep(self, count: int) -> None:
        """Step the sites, then the rows, `count` times. A longer round can be over-relaxed more, except at its end.

        Nodes with a large margin can wait: most of the time, and all of it while short rounds do well.
        """
        wide = flows = self._focus(_WIDE) if count <= _SHORT_ROUND else self.flows
        for left in range(count, 0, -1):
            if (count - left) % _WIDE_EVERY == 0 or left == 1:
                flows = wide
            elif flows is wide:
                flows = self._focus(_NARROW)
            omega = min(1 - 2.0 / count, 1 - 1 / left) if left > 2 else 0.0
            shape = self.margin.kappa, self.margin.width, omega
            loops.newton_step(flows.level, *flows.site_excess(), self.nearby, shape, loops.TANGENT)
            flows.fit_rows(*shape)

    def consider(self, u: np.ndarray) -> None:
        """Keep the best superlevel set of u if it is the best classifier so far."""
        labels, risk = best_superlevel_set(self.flows.form, u)
        if risk < self.risk * (1 - 1e-12):
            self.labels, self.risk = labels, risk

    def measure(self, all_levels: bool) -> tuple[float, float, np.ndarray]:
        """Return the gap, the part of it that more sweeps would close (excess of the wrong sign), and the excess."""
        flows = self.flows
        span = self.margin.width * self.margin.steepness if all_levels else _UNDECIDED
        self.consider(flows.level.astype(float) / (2 * span) + 0.5)
        excess = flows.excess()
        bound, unsettled = flows.bound(excess), np.maximum(-np.sign(flows.potentials()) * excess, 0).sum()
        self.offer(flows.plans(), max(bound, 0))
        gap = self.risk - bound
        return gap, gap / 4 if unsettled > 3 * gap else unsettled, excess  # in a region of ties, signs are noise

    def sharpen(self, times: int) -> None:
        """Double the potentials against the ramp and lower the margin near the boundary; `times` < 0 undoes that."""
        margin = self.margin = self.margin.scaled(2.0**times, min(1.4**times * self.margin.steepness, 24))
        self.flows.scale(2.0**times)
        for reach in 0.5, 0.5, 0.25:
            self.flows.fit_rows(margin.kappa, margin.width, reach=reach)

    def patch(self, task: Task, target: float, excess: np.ndarray, blur: float) -> None:
        """Try to finish with the smallest exact max-flow that might, if it is affordable and well above the last."""
        if (least := min(max(_LEAST_PATCH, _PATCH_GROWTH * self.last_patch), 1)) > self.credit:
            return
        patcher = Patcher(task, self.flows, None if self.misled or target < _SINGLE_PRECISION else excess)
        if patched := patcher.smallest(target / 2, self.labels, blur, least, self.credit):
            self.consider(patched.labels.astype(float))
            self.offer(patched.plans, patched.bound)
            self.credit, self.last_patch = self.credit - patched.share, patched.share
            log.debug("a patch on %.3f of the nodes leaves a gap of %.1e", patched.share, self.risk - patched.bound)

    def run(self, target: float, sweeps: float, task: Task | None = None) -> None:
        """Sweep and sharpen until the gap is below `target` or the sweeps are spent.

        On the `task`'s own mesh, prove the gap, and spend up to as much on patches as on sweeps.
        """
        count = patience = _SHORT_ROUND
        gap = gap_when_sharpened = np.inf
        done = 0
        while done < sweeps:
            log.info("%s sites: %d sweeps, gap %.1e", f"{len(self.labels):,}", done, min(self.gap, 1))
            self.sweep(_FIRST_ROUND if task and not done and pyramid.radius(task.form) >= _WELL_STARTED else count)
            done += count
            previous, (gap, unsettled, excess) = gap, self.measure(all_levels=count > _SHORT_ROUND)
            log.debug("width %.2f: gap %.1e, of which %.1e is unsettled", self.margin.width, gap, unsettled)
            stalled = gap > previous / 2
            if task:
                self.credit += count / _SWEEPS_PER_PATCH
                recovering = not stalled and gap > gap_when_sharpened / 2
                if not self.reached(target) and gap < _PATCH_BELOW and not recovering:
                    self.patch(task, target, excess, max(gap - unsettled, 0))
            if self.reached(target) if task else self.gap <= target:
                return
            settled = unsettled < (0.3 if stalled else 0.2) * gap
            if done == count and unsettled > _ROUGH_START and self.margin.width > _BLUNT:
                self.sharpen(-min(math.ceil(math.log(self.margin.width / _BLUNT, 2 / 1.4)), 3))
                gap = np.inf
            elif (settled and count >= patience) or (gap > _SLOW * previous and count > patience):
                if gap > gap_when_sharpened / 2:  # the last sharpening did not pay, so sweep for longer after this one
                    patience = min(2 * patience, _LONG_ROUND // 2)
                if self.margin.width < 20:  # beyond this, float32 no longer resolves the ramp
                    self.sharpen(1)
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
        mesh = _Mesh(coarse, margin)
        mesh.run(max(task.tol, _COARSE_GAP / pyramid.radius(coarse.form) ** 2), _COARSE_SWEEPS)
        margin = mesh.margin
        pyramid.refine(coarse, meshes[-1])
    return _Mesh(meshes[0], margin)


def sweep_to_tolerance(task: Task, sweeps: float) -> tuple[Answer, float]:
    """Return the best answer within about this many sweeps, and its gap."""
    mesh, everywhere = _from_coarse(task), np.ones(task.problem.n_sites, bool)
    # Among equally good classifiers the first one stays, and the plain Bayes classifier looks most sensible.
    mesh.consider(task.problem.guess(everywhere, everywhere).astype(float))
    mesh.run(0.9 * task.tol, sweeps, task)
    return Answer(task.filled(mesh.labels), mesh.plans, task.unreached, attack=mesh.attack), mesh.gap
