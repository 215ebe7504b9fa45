"""Finishing smoothed flows with an exact max-flow on the few arcs that are neither full nor empty.

Sweeps are slow to settle near-ties on the boundary, and to carry a little excess a long way through a region without
slack, such as a plateau. Augmenting paths do both at once.
"""

from typing import NamedTuple

import numpy as np

from varsolve import loops
from varsolve.certificate import PatchedPlan
from varsolve.engines.network import FlowNetwork
from varsolve.engines.smoothing import NEGLIGIBLE, Smoothed

_UNIT = 2.0**54  # leaves room for the rows' excess, which can be many times their mass
MOST_ARCS = 4_000_000


class Patch(NamedTuple):
    """The labels of a minimum cut, its flows, and about the bound that they prove."""

    labels: np.ndarray
    plans: list[PatchedPlan]
    bound: float


class Patcher:
    """Flows and their `Smoothed.excess`, if known. Rows that are nearest to changing sides are patched first.

    `blur` is the part of the gap that is due to the ramp, and so to the rows with a potential within ±1.
    """

    def __init__(self, flows: Smoothed, excess: np.ndarray | None = None, blur: float = 0) -> None:
        self.form, self.n_sites, self.bases = flows.form, len(flows.level), flows.plans()
        self.arguments = [(base.offset.astype(float), base.level.astype(float)) for base in self.bases]
        self.first = np.cumsum([self.n_sites] + [len(rows.mass) for rows in self.form])
        present = [np.flatnonzero(rows.mass) for rows in self.form]
        self.orders = [i[np.argsort(abs(potential[i]))] for i, potential in zip(present, flows.potential, strict=True)]
        self.excess = self._precise_excess() if excess is None else excess
        self.bound, self.side = flows.bound(self.excess), flows.potentials() > 0
        near = [rows.mass * np.maximum(1 - abs(v), 0) for rows, v in zip(self.form, flows.potential, strict=True)]
        self.blur = np.concatenate([np.zeros(self.n_sites), *near])
        self.blur *= blur / (self.blur.sum() + NEGLIGIBLE)

    def _precise_excess(self) -> np.ndarray:
        excess = [np.zeros(self.n_sites)]
        for rows, (offset, level) in zip(self.form, self.arguments, strict=True):
            excess[0] += rows.sign * rows.received(offset, level, rows.mass)[0]
            excess.append(rows.sign * rows.mass * (1 - rows.sent(offset, level)[0]))
        return np.concatenate(excess)

    def smallest(self, target: float, best: np.ndarray, arcs: int, most: int) -> Patch | None:
        """Return the smallest `patch` of `arcs` to `most` arcs that might do."""
        while (patched := self.patch(arcs, target, best)) is None and arcs < most:
            arcs = min(3 * arcs, most)
        return patched

    def patch(self, arcs: int, target: float, best: np.ndarray) -> Patch | None:
        """Return the labels and flows of a minimum cut on at most `arcs` arcs, with all other flows as they are.

        Return None at once if more than `target` of the gap to the `best` labels is out of those arcs' reach.
        """
        limit = arcs // len(self.form)
        found = [
            rows.on_ramp(*a, order, limit)
            for rows, a, order in zip(self.form, self.arguments, self.orders, strict=True)
        ]
        touched = np.zeros(len(self.excess), bool)
        for start, (i, j, _) in zip(self.first, found, strict=False):
            touched[start:][i] = touched[j] = True
        wrong = np.r_[best, self.side[self.n_sites :]] != (self.excess > 0)
        if (abs(self.excess) * wrong + self.blur)[~touched].sum() > target:
            return None

        node = np.cumsum(touched, dtype=np.int32) - 1  # the network holds only the touched nodes
        blocks = [
            (*(node[start:][i], node[j])[:: rows.sign], _UNIT * rows.mass[i] * weight, loops.ramp(offset[i] + level[j]))
            for rows, start, (offset, level), (i, j, weight) in zip(
                self.form, self.first, self.arguments, found, strict=False
            )
        ]
        tail, head, capacity, used = map(np.concatenate, zip(*blocks, strict=True))
        supply = _UNIT * self.excess[touched]
        n, nodes = len(supply), np.arange(len(supply))
        residual = (
            np.concatenate([tail, head, np.where(supply > 0, n, nodes)], dtype=np.int32),
            np.concatenate([head, tail, np.where(supply > 0, nodes, n + 1)], dtype=np.int32),
            np.concatenate([capacity * (1 - used), capacity * used, abs(supply)], dtype=np.int64, casting="unsafe"),
        )
        network = FlowNetwork(residual, source=n, sink=n + 1, size=n + 2)
        used += (network.flow[: len(used)] - network.flow[len(used) : 2 * len(used)]) / np.maximum(capacity, 1)
        shares = np.split(used, np.cumsum([len(i) for i, _, _ in found[:-1]]))
        plans = [PatchedPlan(*parts, limit) for parts in zip(self.bases, shares, self.orders, strict=True)]
        routed = network.flow[2 * len(used) :][supply > 0].sum() / _UNIT
        side = self.side.copy()
        side[touched] = network.cut(np.flatnonzero(side[touched]))[:n]
        return Patch(side[: self.n_sites], plans, self.bound + routed)
