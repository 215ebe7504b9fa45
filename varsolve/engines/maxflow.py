"""The normal form as a minimum cut with every arc stored.

One class has arcs source → row (mass) and row → site (mass·C), and the source side is its region. The other has
site → row (mass·C) and row → sink (mass). The lighter class is the source, since less is then left to send back.
"""

import numpy as np

from varsolve.certificate import ArcPlan, Plan
from varsolve.engines.base import Answer, Task
from varsolve.engines.network import FlowNetwork

_UNIT = 2.0**60  # the total mass is 1, and OR-tools counts in 64-bit integers


class StoredCut:
    """A maximum flow through the normal form of a task. The first nodes are the sites."""

    def __init__(self, task: Task) -> None:
        self.task, form, n = task, task.stored_form(), task.problem.n_sites
        self.sender = int(sum(rows.sign * rows.mass.sum() for rows in form) <= 0)
        # Each block lists its arcs to the sites, then those to the terminal.
        tail, head, capacity = (np.empty(sum(rows.arcs + len(rows.mass) for rows in form), dtype) for dtype in "iiq")
        self.arcs, self.spans, start, size = (tail, head, capacity), [], 0, n + 2
        for rows in form:
            sends, nodes = rows.label == self.sender, np.arange(size, size + len(rows.mass), dtype=np.int32)
            (inner, outer), middle = (tail, head) if sends else (head, tail), start + rows.arcs
            end = middle + len(nodes)
            inner[start:middle], inner[middle:end] = nodes.repeat(rows.counts), n if sends else n + 1
            outer[start:middle], outer[middle:end] = rows.matrix.indices, nodes
            capacity[middle:end] = mass = _UNIT * rows.mass
            np.multiply(mass.repeat(rows.counts), rows.matrix.data, out=capacity[start:middle], casting="unsafe")
            self.spans.append((start, middle))
            start, size = end, size + len(nodes)
        self.network = FlowNetwork(self.arcs, n, n + 1, size, task.on_grid)

    def plans(self) -> list[Plan]:
        """Return an optimal attack. A row that receives too much is cut down by the certificate, at no loss."""
        flow = self.network.preflow()
        (number,) = (flow > 0).nonzero()
        used = flow[number] / self.arcs[2][number]
        found = zip(self.spans, number.searchsorted(self.spans), strict=True)
        return [ArcPlan(used[low:high], number[low:high] - start) for (start, _), (low, high) in found]

    def answer(self) -> Answer:
        """Return an exact minimiser; among several, the one that the problem's guess leads to."""
        problem, network = self.task.problem, self.network
        free, side = network.free[: problem.n_sites], network.source_side[: problem.n_sites]
        if free.any():
            guess = problem.guess(side == self.sender, free)
            side = network.cut((guess == self.sender).nonzero()[0])[: problem.n_sites]
        return Answer(side == self.sender, self.plans(), free)


def minimum_cut(task: Task) -> Answer:
    """Return the `StoredCut.answer` of a task."""
    return StoredCut(task).answer()
