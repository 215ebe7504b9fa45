"""η̂ of [S] and one attack that is optimal for every loss, by nested minimum cuts with every arc stored.

{η̂ > τ} minimises τ·(class 0 rows) + (1 − τ)·(class 1 rows). Take a connected group of sites, and the τ at which its
two classes weigh the same. Either a flow carries all of one class to the other, and η̂ = τ on the whole group, or a cut
parts the sites above τ from those below. Each arc across the cut is then full or empty for good, so the parts are
independent. One max-flow serves all the groups of a round, each in its own unit, so small masses keep their digits.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from varsolve.certificate import ArcPlan, Plan
from varsolve.engines.base import Answer, Task
from varsolve.engines.network import FlowNetwork
from varsolve.losses import log_odds
from varsolve.rows import SparseRows

log = logging.getLogger(__name__)

_UNIT = 2.0**61  # shared out among the groups
_NOISE = 1e-13  # a group whose flow falls short by this share of its mass is level


@dataclass(eq=False)
class _Graph:
    """The arcs whose flow is still open, sorted by row, and what is settled."""

    arc: np.ndarray  # the number of each open arc
    row: np.ndarray
    site: np.ndarray
    capacity: np.ndarray
    label: np.ndarray  # of each row
    left: np.ndarray  # the mass that each row has yet to send
    arrived: np.ndarray  # (2, n) what the settled arcs bring to each site
    used: np.ndarray  # the share of its capacity that each settled arc carries

    @classmethod
    def of(cls, form: Sequence[SparseRows], n_sites: int) -> "_Graph":
        first = np.cumsum([0] + [len(rows.mass) for rows in form])
        blocks = [
            (int(start) + rows.row, rows.matrix.indices, rows.mass[rows.row] * rows.matrix.data, rows.mass)
            for rows, start in zip(form, first, strict=False)
        ]
        row, site, capacity, mass = (
            np.concatenate([np.zeros(0, dtype), *parts]) for dtype, *parts in zip("iidd", *blocks, strict=True)
        )
        label = np.repeat([rows.label for rows in form], np.diff(first)).astype(np.int8)
        return cls(np.arange(len(row)), row, site, capacity, label, mass, np.zeros((2, n_sites)), np.zeros(len(row)))

    def by_row(self, arcs: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the capacity of each row's open arcs, or of those among `arcs`."""
        return np.bincount(self.row[arcs], self.capacity[arcs], len(self.left))

    def settle(self, arcs: np.ndarray, share: np.ndarray) -> None:
        """Close the arcs of a mask, with these shares of their capacities, one for each open arc."""
        kept, arcs = np.flatnonzero(~arcs), np.flatnonzero(arcs & (share > 0))  # most carry nothing
        share, n = share[arcs], self.arrived.shape[1]
        self.used[self.arc[arcs]] = share
        flow, row = share * self.capacity[arcs], self.row[arcs]
        self.left = np.maximum(self.left - np.bincount(row, flow, len(self.left)), 0)
        self.arrived += np.bincount(self.site[arcs] + n * (self.label[row] > 0), flow, 2 * n).reshape(2, n)
        self.arc, self.row, self.site, self.capacity = (x[kept] for x in (self.arc, self.row, self.site, self.capacity))

    def forced(self) -> np.ndarray:
        """Return which rows have no choice: they fill all their arcs, or none, or have only one."""
        return (self.by_row() <= self.left) | (self.left == 0) | (np.bincount(self.row, minlength=len(self.left)) == 1)

    def spread(self, rows: np.ndarray) -> None:
        """Settle the rows of a mask, by spreading their mass evenly over their capacity."""
        if (arcs := rows[self.row]).any():
            total = self.by_row()
            self.settle(arcs, (np.minimum(self.left, total) / np.where(total > 0, total, 1))[self.row])

    def part(self, above: np.ndarray) -> None:
        """Settle the arcs between the sites `above` and the others: a row fills its worse side first."""
        worse = above[self.site] != self.label[self.row]
        filled = (self.by_row(worse) < self.left)[self.row]
        self.settle(worse == filled, filled)

    def groups(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows with open arcs, and the connected group of each site and of each such row."""
        n, starts = self.arrived.shape[1], np.flatnonzero(np.diff(self.row, prepend=-1))
        indptr = np.r_[np.zeros(n, int), starts, len(self.row)]
        graph = sparse.csr_array((self.capacity, self.site, indptr), (n + len(starts),) * 2)
        group = connected_components(graph, directed=False)[1]
        return self.row[starts], group[:n], group[n:]


def nested_cuts(task: Task) -> Answer:
    """Return the logit of η̂ as `u`, and the plans of an optimal attack. Both are exact up to rounding."""
    return optimal_levels(task.stored_form(weight=1.5), task.problem.n_sites, task.problem.extended)


def optimal_levels(
    form: Sequence[SparseRows], n: int, extended: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
) -> Answer:
    """Return `nested_cuts` for any form on n sites. `extended(logit, free)` proposes values for the free ones."""
    graph = _Graph.of(form, n)
    low, high, logit = np.full(n, -np.inf), np.full(n, np.inf), np.zeros(n)
    pending, free, one_sided = np.ones(n, bool), np.zeros(n, bool), np.zeros(len(graph.left), bool)
    while pending.any():
        log.info("nested cuts: %s sites to go", f"{pending.sum():,}")
        graph.spread(graph.forced())
        rows, group, row_group = graph.groups()
        mass = np.stack([np.bincount(group, graph.arrived[k]) for k in (0, 1)]).astype(float)
        np.add.at(mass, (graph.label[rows], row_group), graph.left[rows])
        logit[pending] = np.clip(log_odds(*mass)[group], low, high)[pending]
        free[pending] = (mass.sum(axis=0) == 0)[group[pending]]
        contested = mass.all(axis=0) & (np.bincount(row_group, minlength=mass.shape[1]) > 0)
        one_sided[rows] = ~contested[row_group]
        graph.spread(one_sided)
        if not contested.any():
            break
        rows, row_group = rows[contested[row_group]], row_group[contested[row_group]]
        above, pending = _cut(graph, np.flatnonzero(contested[group]), rows, group, row_group, mass)
        low[pending & above], high[pending & ~above] = logit[pending & above], logit[pending & ~above]
        graph.part(above)
    used = np.split(graph.used, np.cumsum([rows.arcs for rows in form]))
    plans: list[Plan] = [ArcPlan(share) for share in used[:-1]]
    return Answer(np.clip(extended(logit, free), low, high) if extended else logit, plans, free)


def _cut(
    graph: _Graph, sites: np.ndarray, rows: np.ndarray, group: np.ndarray, row_group: np.ndarray, mass: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Settle the groups that are level. Return the sites above their group's mean, and those of groups that part."""
    n, arc_group, label = len(group), group[graph.site], graph.label[graph.row]
    size = np.bincount(arc_group, minlength=mass.shape[1])
    unit = _UNIT * size / size.sum()
    number = np.empty(n + len(graph.left), np.int32)
    number[np.r_[sites, n + rows]] = nodes = np.arange(len(sites) + len(rows), dtype=np.int32)
    source, sink, node_group = len(nodes), len(nodes) + 1, np.r_[group[sites], row_group]

    at_sites = graph.arrived[:, sites] / mass[:, group[sites]]
    at_rows = (2 * graph.label[rows] - 1) * graph.left[rows] / mass[graph.label[rows], row_group]
    supply = np.r_[at_sites[1] - at_sites[0], at_rows] * unit[node_group]
    whole = mass[label, arc_group]
    capacity = np.minimum(graph.capacity, graph.left[graph.row]) / whole * unit[arc_group]
    row, site = number[n + graph.row], number[graph.site]
    arcs = (
        np.concatenate([np.where(label, row, site), np.where(supply > 0, source, nodes)], dtype=np.int32),
        np.concatenate([np.where(label, site, row), np.where(supply > 0, nodes, sink)], dtype=np.int32),
        np.concatenate([capacity, abs(supply)], dtype=np.int64, casting="unsafe"),
    )
    network = FlowNetwork(arcs, source, sink, sink + 1)
    flow, unsent = network.flow[: len(row)], (arcs[2] - network.flow)[len(row) :]

    above = np.zeros(n, bool)
    above[sites] = network.source_side[: len(sites)]
    short = np.bincount(node_group, unsent * (supply > 0), len(size))
    parts = (short > _NOISE * unit) & (np.bincount(group, above) > 0) & (np.bincount(group, ~above) > 0)
    graph.settle(~parts[arc_group], flow / unit[arc_group] * whole / np.maximum(graph.capacity, 1e-320))
    return above, parts[group]
