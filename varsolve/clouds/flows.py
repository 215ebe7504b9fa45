"""Maximum flows from the atoms of one class to those of the other, along their conflicts.

The nodes are the graph's rows, of class 0, and then its columns, of class 1. Only the nodes have capacities.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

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

    @staticmethod
    def on(graph: Graph, columns: int) -> "Flows":
        """Return the kind that is faster on this graph."""
        return (Compiled if len(graph) + len(graph.indptr) + columns > _WORTH_COMPILING else Stored)(graph, columns)

    @abstractmethod
    def parts(self) -> np.ndarray:
        """Return a group for each node, such that no edge joins two groups."""

    @abstractmethod
    def prune(self, group: np.ndarray) -> None:
        """Drop the edges between different groups, and those in group −1."""

    @abstractmethod
    def maximum(self, capacity: np.ndarray, supplier: int) -> Flow:
        """Return a maximum flow out of the class `supplier`, for positive int64 capacities."""


class Stored(Flows):
    """By the max-flow library, which needs no compiler."""

    def __init__(self, graph: Graph, columns: int) -> None:
        self.rows = len(graph.indptr) - 1
        self.size, self.pairs = self.rows + columns, np.stack(graph.ends()) + np.array([[0], [self.rows]])

    def parts(self) -> np.ndarray:
        joined = sparse.csr_array((np.ones(self.pairs.shape[1]), tuple(self.pairs)), (self.size, self.size))
        return connected_components(joined, directed=False)[1]

    def prune(self, group: np.ndarray) -> None:
        first, second = group[self.pairs]
        self.pairs = self.pairs[:, (first == second) & (first >= 0)]

    def maximum(self, capacity: np.ndarray, supplier: int) -> Flow:
        side = (np.arange(self.size) >= self.rows) == supplier
        if not (m := self.pairs.shape[1]):
            return Flow(self.pairs, np.zeros(0, np.int64), side)
        nodes, ends = np.unique(self.pairs.ravel(), return_inverse=True)
        n, supplies, ends = len(nodes), side[nodes], ends.reshape(2, m)
        tail = np.concatenate([ends[supplier], np.where(supplies, n, np.arange(n))])
        head = np.concatenate([ends[1 - supplier], np.where(supplies, np.arange(n), n + 1)])
        # The library must not overflow where it adds up the flow from the source, so the groups share its range.
        network = FlowNetwork((tail, head, np.concatenate([np.full(m, 2**62), capacity[nodes]])), n, n + 1, n + 2)
        side[nodes] = (network.source_side | network.free)[:n]
        used = np.flatnonzero(network.flow[:m])
        return Flow(self.pairs[:, used], network.flow[used], side)


class Compiled(Flows):
    """By push–relabel, which stores 8 bytes for each pair, and flows only where they are not 0."""

    def __init__(self, graph: Graph, columns: int) -> None:
        from varsolve.clouds import loops

        self.rows = len(graph.indptr) - 1
        self.adjacent = np.empty(2 * len(graph), np.uint32)  # NumPy asks for huge pages, which numba does not
        self.start = loops.both_ways(graph.indptr, graph.indices, columns, self.adjacent)
        self.end = self.start[1:].copy()

    def parts(self) -> np.ndarray:
        return np.where(self.end > self.start[:-1], 2, np.arange(len(self.end)) >= self.rows)

    def prune(self, group: np.ndarray) -> None:
        from varsolve.clouds import loops

        loops.prune(self.start, self.end, self.adjacent, group.astype(np.int32))

    def maximum(self, capacity: np.ndarray, supplier: int) -> Flow:
        from varsolve.clouds import loops

        graph, n, degree = (self.start, self.end, self.adjacent), len(self.end), self.end - self.start[:-1]
        supplies = (np.arange(n) >= self.rows) == supplier
        left, height, head = capacity.copy(), supplies.astype(np.int32), np.full(n + 1, -1, np.int32)
        entries, active = np.zeros((0, 4), np.int64), np.flatnonzero(supplies & (degree > 0)).astype(np.uint32)
        work = int(degree.sum()) // 2 + 4 * n  # between two searches, about as much as one costs
        while True:
            if head[-1] < 0:
                head[-1], spare = len(entries), np.zeros((max(len(entries), len(active)) + 1, 4), np.int64)
                spare[:-1, loops.NEXT], spare[-1, loops.NEXT] = len(entries) + np.arange(1, len(spare)), -1
                entries = np.concatenate([entries, spare])
            loops.push(*graph, active, left, entries, head, height, work)
            active = np.sort(loops.measure(*graph, supplies, left, entries, height))  # which the cache likes
            if not len(active):
                break
        entries = entries[np.flatnonzero(entries[:, loops.AMOUNT])].T
        return Flow(entries[:2][:: 1 - 2 * supplier], entries[loops.AMOUNT], height == loops.CUT_OFF)
