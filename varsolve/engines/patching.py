"""Finishing smoothed flows with an exact max-flow on the few arcs that are neither full nor empty.

Sweeps are slow to settle near-ties on the boundary, and to carry a little excess a long way through a region without
slack, such as a plateau. Augmenting paths do both at once.
"""

import numpy as np

from varsolve import loops
from varsolve.certificate import PatchedPlan
from varsolve.engines.network import Network
from varsolve.engines.smoothing import Smoothed

_UNIT = 2.0**54  # leaves room for the rows' excess, which can be many times their mass
MOST_ARCS = 4_000_000

Patch = tuple[np.ndarray, list[PatchedPlan]]


class Patcher:
    """The flows in float64. Nodes are the sites, then each block's rows; those nearest to changing sides come first."""

    def __init__(self, flows: Smoothed) -> None:
        self.form, self.n_sites, self.bases = flows.form, len(flows.level), flows.plans()
        self.arguments = [(base.offset.astype(float), base.level.astype(float)) for base in self.bases]
        self.first = np.cumsum([self.n_sites] + [len(rows.mass) for rows in self.form])
        self.orders, excess = [], [np.zeros(self.n_sites)]
        for rows, potential, (offset, level) in zip(self.form, flows.potential, self.arguments, strict=True):
            present = np.flatnonzero(rows.mass)
            self.orders.append(present[np.argsort(abs(potential[present]))])
            excess[0] += rows.sign * rows.received(offset, level, rows.mass)[0]
            excess.append(rows.sign * rows.mass * (1 - rows.sent(offset, level)[0]))
        self.excess, self.side = np.concatenate(excess), np.concatenate([flows.level, *flows.potential]) > 0

    def smallest(self, target: float, best: np.ndarray, arcs: int, most: int) -> Patch | None:
        """Return the smallest `patch` of `arcs` to `most` arcs that might do."""
        while (patched := self.patch(arcs, target, best)) is None and arcs < most:
            arcs = min(3 * arcs, most)
        return patched

    def patch(self, arcs: int, target: float, best: np.ndarray) -> Patch | None:
        """Return the labels and flows of a minimum cut on at most `arcs` arcs, with all other flows as they are.

        Return None at once if more excess than `target` opposes the `best` labels out of those arcs' reach.
        """
        limit, n = arcs // len(self.form), len(self.excess)
        found = [
            rows.on_ramp(*a, order, limit)
            for rows, a, order in zip(self.form, self.arguments, self.orders, strict=True)
        ]
        touched = np.zeros(n, bool)
        for start, (i, j, _) in zip(self.first, found, strict=False):
            touched[start:][i] = touched[j] = True
        at_sites = self.excess[: self.n_sites]
        if abs(at_sites[~touched[: self.n_sites] & (best != (at_sites > 0))]).sum() > target:
            return None

        blocks = [
            (*(int(start) + i, j)[:: rows.sign], _UNIT * rows.mass[i] * weight, loops.ramp(offset[i] + level[j]))
            for rows, start, (offset, level), (i, j, weight) in zip(
                self.form, self.first, self.arguments, found, strict=False
            )
        ]
        tail, head, capacity, used = map(np.concatenate, zip(*blocks, strict=True))
        nodes, supply = np.flatnonzero(touched), _UNIT * self.excess[touched]
        residual = (
            np.concatenate([tail, head, np.where(supply > 0, n, nodes)], dtype=np.int32),
            np.concatenate([head, tail, np.where(supply > 0, nodes, n + 1)], dtype=np.int32),
            np.concatenate([capacity * (1 - used), capacity * used, abs(supply)], dtype=np.int64, casting="unsafe"),
        )
        network = Network(residual, source=n, sink=n + 1, size=n + 2)
        used += (network.flow[: len(used)] - network.flow[len(used) : 2 * len(used)]) / np.maximum(capacity, 1)
        shares = np.split(used, np.cumsum([len(i) for i, _, _ in found[:-1]]))
        plans = [PatchedPlan(*parts, limit) for parts in zip(self.bases, shares, self.orders, strict=True)]
        return network.cut(np.flatnonzero(self.side))[: self.n_sites], plans
