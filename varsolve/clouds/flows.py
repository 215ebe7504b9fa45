"""Maximum flows from the atoms of one class to those of the other, along their conflicts.

The nodes are the graph's rows, of class 0, and then its columns, of class 1. Only the nodes have capacities.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from varsolve.engines.network import FlowNetwork
from varsolve.neighbours import Graph

_WORTH_COMPILING = 60_000  # pairs and nodes


class Flow(NamedTuple):
    """The pairs of nodes that carry flow, shape (2, m), the amounts, and a minimum cut's largest source side."""

    pairs: np.ndarray
    amount: np.ndarray
    with_suppliers: np.ndarray


class Flows(ABC):
    """A graph that can be cut into groups, each with a flow of its own."""

    def __init__(self, graph: Graph) -> None:
        self.rows, self.size = graph.rows, graph.rows + graph.columns

    @abstractmethod
    def joined(self) -> np.ndarray:
        """Return which nodes have an edge."""

    @abstractmethod
    def prune(self, group: np.ndarray) -> None:
        """Drop the edges between different groups, and those in group −1."""

    @abstractmethod
    def maximum(self, capacity: np.ndarray, supplier: int) -> Flow:
        """Return a maximum flow out of the class `supplier`, for positive int64 capacities."""

    def _class(self, label: int) -> np.ndarray:
        """Return which nodes are of this class."""
        mask = np.full(self.size, not label)
        mask[self.rows :] = label
        return mask


class Stored(Flows):
    """By the max-flow library, which needs no compiler."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.pairs = np.array(graph.ends(), np.int32)
        self.pairs[1] += self.rows

    def joined(self) -> np.ndarray:
        return np.bincount(self.pairs.ravel(), minlength=self.size) > 0

    def prune(self, group: np.ndarray) -> None:
        first, second = group.take(self.pairs)
        self.pairs = self.pairs.compress((first == second) & (first >= 0), axis=1)

    def maximum(self, capacity: np.ndarray, supplier: int) -> Flow:
        n, m, side = self.size, self.pairs.shape[1], self._class(supplier)
        nodes = self.joined().nonzero()[0]
        # The arcs run against the flow, so that one search from the source finds all that the suppliers' side lacks.
        supplies = side.take(nodes)
        tail = np.concatenate([self.pairs[1 - supplier], np.where(supplies, nodes, n)], dtype=np.int32)
        head = np.concatenate([self.pairs[supplier], np.where(supplies, n + 1, nodes)], dtype=np.int32)
        # The library must not overflow where it adds up the flow from the source, so the groups share its range.
        network = FlowNetwork((tail, head, np.concatenate([np.full(m, 2**62), capacity.take(nodes)])), n, n + 1, n + 2)
        side[nodes] = ~network.source_side.take(nodes)
        used = network.flow[:m].nonzero()[0]
        return Flow(self.pairs.take(used, axis=1).astype(np.intp), network.flow.take(used), side)


class Compiled(Flows):
    """By a push–relabel of its own, which stores 8 bytes for each pair, and flows only where they are not 0.

    `FlowNetwork` holds a capacity and a flow for every arc, and builds its graph anew for each cut. It takes 2 to 4
    times as long on points in the plane, and over 10 times on images with a tenth of their pairs in conflict.
    """

    def __init__(self, graph: Graph) -> None:
        from varsolve.clouds import loops

        super().__init__(graph)
        self.adjacent = np.empty(2 * len(graph), np.uint32)  # NumPy asks for huge pages, which numba does not
        self.start = loops.both_ways(graph.indptr, graph.indices, graph.columns, self.adjacent)
        self.end = self.start[1:].copy()

    def joined(self) -> np.ndarray:
        return self.end > self.start[:-1]

    def prune(self, group: np.ndarray) -> None:
        from varsolve.clouds import loops

        loops.prune(self.start, self.end, self.adjacent, group.astype(np.int32))

    def maximum(self, capacity: np.ndarray, supplier: int) -> Flow:
        from varsolve.clouds import loops

        graph, n, degree = (self.start, self.end, self.adjacent), self.size, self.end - self.start[:-1]
        supplies, left, head = self._class(supplier), capacity.copy(), np.full(n + 1, -1, np.int32)
        height, active = supplies.astype(np.int32), (supplies & (degree > 0)).nonzero()[0].astype(np.uint32)
        entries, amount = np.zeros((0, 4), np.int32), np.zeros(0, np.int64)
        work = int(degree.sum()) // 2 + 8 * len(active) + 2 * n  # between two searches, about as much as one costs
        while True:
            if head[-1] < 0:
                head[-1], size = len(amount), max(2 * len(amount), 2 * len(active), 1)
                entries.resize((size, 4), refcheck=False)
                amount.resize(size, refcheck=False)
                entries[head[-1] : -1, loops.NEXT], entries[-1, loops.NEXT] = np.arange(head[-1] + 1, size), -1
            loops.push(*graph, left, entries, amount, head, height, active, work // max(len(active), 1))
            if not len(active := loops.measure(*graph, supplies, left, entries, amount, height)):
                break
        used = (amount > 0).nonzero()[0]
        pairs = entries.take(used, axis=0).T[:2][:: 1 - 2 * supplier]
        return Flow(pairs.astype(np.intp, order="C"), amount.take(used), height == loops.CUT_OFF)


def suitable(graph: Graph) -> type[Flows]:
    """Return the kind of flows that is faster on this graph."""
    return Compiled if len(graph) + graph.rows + graph.columns > _WORTH_COMPILING else Stored
