"""Exact max-flows on a mesh whose arcs are not stored: from nothing, or as a patch on smoothed flows.

Sweeps are slow to settle near-ties on the boundary, and to carry a little excess a long way through a region without
slack, such as a plateau. Augmenting paths do both at once.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from varsolve.certificate import Arcs, Moves, Plan, RampPlan
from varsolve.engines.base import Answer, Task
from varsolve.engines.bitflow import BitFlow
from varsolve.engines.forest import MERGERS
from varsolve.engines.smoothing import NEGLIGIBLE, Smoothed
from varsolve.rows import Rows
from varsolve.stencil import StencilRows

_BYTES_PER_FILLED = 80  # while the plan is listed and checked
_LARGEST_PATCH = 3e8  # in bytes of bits
_SITES_BEYOND = 1.0  # a row trades with the sites whose levels are within about this of its potential


@dataclass(frozen=True, eq=False)
class PatchedPlan:
    """A ramp plan or none, but for the arcs from `row` by a stencil's `offsets[entry]`, which use the shares `used`."""

    base: RampPlan | None
    row: np.ndarray
    entry: np.ndarray
    used: np.ndarray

    def parts(self, rows: Rows) -> Moves:
        assert isinstance(rows, StencilRows)
        number = np.sort(self.row * np.int64(len(rows.offsets)) + self.entry)
        if (number[1:] == number[:-1]).any():
            raise ValueError("a plan may patch each arc only once")
        site = self.row + rows.offsets.astype(np.int32)[self.entry]
        change = self.used.clip(0, 1) - (self.base.shares(self.row, site) if self.base else 0)
        return Moves(self.base, Arcs(self.row, site, rows.weights[self.entry] * change))


class StencilCut:
    """The exact cut of a task whose rows all follow stencils. About `filled` arcs will carry its flow."""

    def __init__(self, task: Task) -> None:
        self.task, self.form = task, [rows for rows in task.form if isinstance(rows, StencilRows)]
        self.filled = sum(rows.arcs / max(rows.totals, 1) for rows in self.form)
        (fixed, each), nodes = BitFlow.memory(self.form), (len(self.form) + 1) * task.problem.n_sites
        bits = 0 if all(rows.unbounded for rows in self.form) else each * nodes
        self.fits = task.limits.fits(size=fixed + bits + _BYTES_PER_FILLED * self.filled)

    def network(self, pull: np.ndarray | float = 0) -> BitFlow:
        """Return the maximum flow, if each site also pays `pull` more for class 0 than for class 1."""
        excess = np.array([np.zeros(self.task.problem.n_sites) + pull, *(rows.sign * rows.mass for rows in self.form)])
        active = excess != 0
        active[0] = True
        return BitFlow(self.form, excess, active)

    def answer(self) -> Answer:
        """Return an exact minimiser; among several, the one that the problem's guess leads to."""
        network = self.network()
        labels, free = network.source_side, network.free
        if free.any():
            labels = network.cut(self.task.problem.guess(labels, free))
        return Answer(labels, [PatchedPlan(None, *arcs) for arcs in network.changed()], free)


class Patch(NamedTuple):
    """The labels of a minimum cut, its flows, about the bound that they prove, and the share of the nodes in it."""

    labels: np.ndarray
    plans: list[Plan]
    bound: float
    share: float


class Patcher:
    """Flows and their `Smoothed.excess`, if known. The flows of atoms stay as they are.

    The nodes that are nearest to changing sides are patched first, and no more than fit into memory.
    """

    def __init__(self, task: Task, flows: Smoothed, excess: np.ndarray | None = None) -> None:
        self.flows, self.potential, n = flows, flows.potentials(), len(flows.level)
        self.excess = flows.precise().excess() if excess is None else excess
        self.blocks = {k: rows for k, rows in enumerate(flows.form) if isinstance(rows, StencilRows)}
        self.form, first = list(self.blocks.values()), np.cumsum([0, n, *(len(rows.mass) for rows in flows.form)])
        self.node = first[[0, *(k + 1 for k in self.blocks)], None] + np.arange(len(self.form[0].mass))
        self.mass = np.concatenate([np.zeros(n), *(rows.mass for rows in flows.form)])
        distance = np.where(self.mass > 0, abs(self.potential), np.inf)
        distance[:n] = np.where(task.unreached, np.inf, abs(flows.level) - _SITES_BEYOND)
        order = self.node.ravel()[np.argsort(distance[self.node].ravel())]
        self.distance = distance[order]
        self.order = order[: self.distance.searchsorted(np.inf)]
        fixed, each = BitFlow.memory(self.form)
        self.room = (task.limits.room - fixed) / 2  # for the bits, and as much for the arcs that change
        self.most = min(len(self.order), min(self.room, _LARGEST_PATCH) / each)

    def within(self, potential: float) -> Patch | None:
        """Return the patch on the nodes within this of 0."""
        return self._patch(min(self.distance.searchsorted(potential), self.most))

    def smallest(self, target: float, best: np.ndarray, blur: float, least: float, most: float) -> Patch | None:
        """Return the smallest patch, on `least` to `most` of the nodes, that reaches all but `target` of the gap.

        The gap to the `best` labels lies in excess of the wrong sign, and its part `blur` in the rows on the ramp.
        """
        near = self.mass * np.maximum(1 - abs(self.potential), 0)
        side = np.concatenate([best, self.potential[len(best) :] > 0])
        lost = abs(self.excess) * (side != (self.excess > 0)) + near * (blur / (near.sum() + NEGLIGIBLE))
        needed = np.cumsum(lost[self.order]).searchsorted(lost.sum() - target) + 1
        most = min(most * len(self.order), self.most)
        return None if needed > most else self._patch(min(max(needed, least * len(self.order)), most))

    def _patch(self, count: float) -> Patch | None:
        if count < 1:
            return None
        active, node, bases = np.zeros(len(self.excess), bool), self.node, self.flows.plans()
        active[self.order[: int(count)]] = True
        potential = np.array([self.potential[node[0]], *(bases[k].offset * x.sign for k, x in self.blocks.items())])
        network = BitFlow(self.form, self.excess[node], active[node], potential)
        if _BYTES_PER_FILLED * network.forest.counts[MERGERS] > self.room:
            return None
        plans: list[Plan] = list(bases)
        for k, arcs in zip(self.blocks, network.changed(), strict=True):
            plans[k] = PatchedPlan(bases[k], *arcs)
        labels = self.flows.level > 0
        labels[node[0]] = network.cut(labels[node[0]])
        return Patch(labels, plans, self.flows.bound(self.excess) + network.routed, count / len(self.order))
