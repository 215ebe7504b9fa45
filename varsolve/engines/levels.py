"""η̂ of [S] and one attack that is optimal for every loss, by nested minimum cuts with every arc stored.

{η̂ > τ} minimises τ·(class 0 rows) + (1 − τ)·(class 1 rows). Take a connected group of sites, and the τ at which its
two classes weigh the same. Either a flow carries all of one class to the other, and η̂ = τ on the whole group, or a cut
parts the sites above τ from those below. Each arc across the cut is then full or empty for good, so the parts are
independent. One max-flow serves all the groups of a round, each in its own unit, so small masses keep their digits.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from varsolve.certificate import ArcPlan
from varsolve.engines.base import Answer, Task
from varsolve.engines.network import FlowNetwork
from varsolve.losses import log_odds
from varsolve.rows import SparseRows

log = logging.getLogger(__name__)

_UNIT = 2.0**61  # shared out among the groups
_NOISE = 1e-13  # a group whose flow falls short by this share of its mass is level


@dataclass(eq=False)
class _Graph:
    """The rows that have arcs whose flow is still open, those arcs in the order of the rows, and what is settled."""

    label: np.ndarray  # of each row
    left: np.ndarray  # the mass that it has yet to send
    counts: np.ndarray  # its open arcs, which are at least one
    arc: np.ndarray  # the number of each open arc
    site: np.ndarray
    capacity: np.ndarray
    arrived: np.ndarray  # (2, n) what the settled arcs bring to each site
    used: np.ndarray  # the share of its capacity that each settled arc carries

    @classmethod
    def of(cls, form: Sequence[SparseRows], n_sites: int) -> "_Graph":
        blocks = [
            (np.full(len(rows.mass), bool(rows.label)), rows.mass, rows.counts, rows.matrix.indices, rows.matrix.data)
            for rows in form
        ]
        label, mass, counts, site, weight = (
            np.concatenate([np.zeros(0, dtype), *parts]) for dtype, *parts in zip("?dppd", *blocks, strict=True)
        )
        rows, arcs = counts > 0, (np.arange(len(site)), site, mass.repeat(counts) * weight)
        return cls(label[rows], mass[rows], counts[rows], *arcs, np.zeros((2, n_sites)), np.zeros(len(site)))

    @property
    def starts(self) -> np.ndarray:
        """The first arc of each row."""
        return self.counts.cumsum() - self.counts

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of the values on each row's arcs."""
        return np.add.reduceat(values, self.starts)

    def by_arc(self, values: np.ndarray) -> np.ndarray:
        """Return each row's value on all its arcs."""
        return values.repeat(self.counts)

    def settle(self, closed: np.ndarray, flow: np.ndarray) -> None:
        """Close the arcs of a mask. `flow` is what they carry, and 0 on the others."""
        (arcs,), (kept,), n = (flow > 0).nonzero(), (~closed).nonzero(), self.arrived.shape[1]  # most carry nothing
        ends, flow = self.counts.cumsum(), flow[arcs]
        row = np.arange(len(ends)).repeat(_counts(arcs, ends))
        self.used[self.arc[arcs]] = flow / self.capacity[arcs]
        self.arrived += np.bincount(self.site[arcs] + n * self.label[row], flow, 2 * n).reshape(2, n)
        left, counts = np.maximum(self.left - np.bincount(row, flow, len(ends)), 0), _counts(kept, ends)
        (rows,) = counts.nonzero()
        self.label, self.left, self.counts = self.label[rows], left[rows], counts[rows]
        self.arc, self.site, self.capacity = self.arc[kept], self.site[kept], self.capacity[kept]

    def forced(self) -> np.ndarray:
        """Return which rows have no choice: they fill all their arcs, or none, or have only one."""
        return (self.by_row(self.capacity) <= self.left) | (self.left == 0) | (self.counts == 1)

    def spread(self, rows: np.ndarray) -> None:
        """Settle the rows of a mask, by spreading their mass evenly over their capacity."""
        if rows.any():
            total = self.by_row(self.capacity)
            share = rows * np.minimum(self.left, total) / np.where(total > 0, total, 1)
            self.settle(self.by_arc(rows), self.by_arc(share) * self.capacity)

    def part(self, above: np.ndarray) -> None:
        """Settle the arcs between the sites `above` and the others: a row fills its worse side first."""
        worse = above[self.site] != self.by_arc(self.label)
        at_stake = self.capacity * worse
        filled = self.by_arc(self.by_row(at_stake) < self.left)
        self.settle(worse == filled, at_stake * filled)

    def groups(self) -> np.ndarray:
        """Return the connected group of each site."""
        n, size = self.arrived.shape[1], self.arrived.shape[1] + len(self.counts)
        indptr = np.concatenate([np.zeros(n + 1, np.int32), self.counts.cumsum(dtype=np.int32)])
        graph = sparse.csr_array((self.capacity, self.site.astype(np.int32), indptr), (size, size))
        return connected_components(graph, directed=False)[1][:n]


def _counts(arcs: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return how many of the sorted arcs lie in each of the rows that end there."""
    counts = arcs.searchsorted(ends)
    counts[1:] -= counts[:-1].copy()
    return counts


def nested_cuts(task: Task) -> Answer:
    """Return the logit of η̂ as `u`, and the plans of an optimal attack. Both are exact up to rounding."""
    return optimal_levels(task.stored_form(weight=1.5), task.problem.n_sites, task.problem.extended, task.on_grid)


def optimal_levels(
    form: Sequence[SparseRows],
    n: int,
    extended: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    loaded: bool = False,
) -> Answer:
    """Return `nested_cuts` for any form on n sites. `extended(logit, free)` proposes values for the free ones."""
    graph = _Graph.of(form, n)
    low, high, logit = np.full(n, -np.inf), np.full(n, np.inf), np.zeros(n)
    pending, free = np.ones(n, bool), np.zeros(n, bool)
    while left := np.count_nonzero(pending):
        log.info("nested cuts: %s sites to go", f"{left:,}")
        graph.spread(graph.forced())
        group = graph.groups()
        row_group, count = group[graph.site[graph.starts]], group.max() + 1
        mass = np.array([np.bincount(group, arrived) for arrived in graph.arrived], float)
        mass += np.bincount(row_group + count * graph.label, graph.left, 2 * count).reshape(2, count)
        np.copyto(logit, np.minimum(np.maximum(log_odds(*mass)[group], low), high), where=pending)
        np.copyto(free, (mass[0] + mass[1] == 0)[group], where=pending)
        contested = (mass[0] > 0) & (mass[1] > 0) & (np.bincount(row_group, minlength=count) > 0)
        graph.spread(~contested[row_group])
        if not len(graph.left):
            break
        above, pending = _cut(graph, contested[group].nonzero()[0], group, mass, loaded)
        if len(graph.left):
            np.copyto(low, logit, where=pending & above)
            np.copyto(high, logit, where=pending & ~above)
            graph.part(above)
    ends = accumulate((rows.arcs for rows in form), initial=0)
    plans = [ArcPlan(graph.used[start:end]) for start, end in pairwise(ends)]
    return Answer(np.clip(extended(logit, free), low, high) if extended and free.any() else logit, plans, free)


def _cut(
    graph: _Graph, sites: np.ndarray, group: np.ndarray, mass: np.ndarray, loaded: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Settle the groups that are level. Return the sites above their group's mean, and those of groups that part."""
    site_group, row_group, m = group[sites], group[graph.site[graph.starts]], len(graph.site)
    unit = _UNIT / m * np.bincount(row_group, graph.counts, mass.shape[1])
    node_group = np.concatenate([site_group, row_group])
    number, nodes = np.empty(len(group), np.int32), np.arange(len(node_group), dtype=np.int32)
    number[sites], source, sink = nodes[: len(sites)], len(nodes), len(nodes) + 1

    whole = mass[graph.label.view(np.int8), row_group]  # of each row's class in its group
    at_sites = graph.arrived[:, sites] / mass[:, site_group]
    supply = np.concatenate([at_sites[1] - at_sites[0], np.where(graph.label, 1, -1) * graph.left / whole])
    supply *= unit[node_group]
    room = np.minimum(graph.capacity, graph.by_arc(graph.left))
    room /= graph.by_arc(whole)
    room *= graph.by_arc(unit[row_group])
    row, site, sends = graph.by_arc(nodes[len(sites) :]), number[graph.site], graph.by_arc(graph.label)
    arcs = (
        np.concatenate([np.where(sends, row, site), np.where(supply > 0, source, nodes)], dtype=np.int32),
        np.concatenate([np.where(sends, site, row), np.where(supply > 0, nodes, sink)], dtype=np.int32),
        np.concatenate([room, abs(supply)], dtype=np.int64, casting="unsafe"),
    )
    network = FlowNetwork(arcs, source, sink, sink + 1, loaded)

    above, parts = np.zeros(len(group), bool), np.zeros(len(unit), bool)
    above[sites] = network.source_side[: len(sites)]
    if above.any():
        short = np.bincount(node_group, (arcs[2][m:] - network.flow[m:]) * (supply > 0), len(unit))
        parts = (short > _NOISE * unit) & (np.bincount(group, above) > 0) & (np.bincount(group, ~above) > 0)
    if (level := ~parts[row_group]).any():
        flow = network.flow[:m] * graph.by_arc(level / unit[row_group]) * graph.by_arc(whole)
        graph.settle(graph.by_arc(level), flow)
    return above, parts[group]
