"""A maximum flow and its minimum cuts: the one call to a max-flow library."""

from functools import cached_property

import numpy as np
from ortools.graph.python.max_flow import SimpleMaxFlow
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order


class Network:
    """Arcs between `size` nodes, with int64 capacities whose sum out of the source fits too, and a maximum `flow`.

    Arcs that are not `useful` are known to carry no flow, and count only for the cuts.
    """

    def __init__(
        self, arcs: tuple[np.ndarray, ...], source: int, sink: int, size: int, useful: np.ndarray | bool = True
    ) -> None:
        tail, head, capacity = arcs
        self.source, self.sink, self.flow = source, sink, np.zeros_like(capacity)
        live = np.flatnonzero((capacity > 0) & useful)
        if len(live):
            solver = SimpleMaxFlow()
            numbers = solver.add_arcs_with_capacity(tail[live], head[live], capacity[live])
            if (status := solver.solve(source, sink)) != solver.OPTIMAL:
                raise RuntimeError(f"the max-flow solver stopped with status {status}")
            self.flow[live] = solver.flows(numbers)
            del solver
        forward, backward = self.flow < capacity, self.flow > 0
        ends = np.r_[tail[forward], head[backward]], np.r_[head[forward], tail[backward]]
        self._residual = sparse.csr_array((np.ones(len(ends[0])), ends), shape=(size, size))

    @cached_property
    def source_side(self) -> np.ndarray:
        """The nodes that every minimum cut puts with the source."""
        return _reachable(self._residual, np.array([self.source]))

    @cached_property
    def free(self) -> np.ndarray:
        """The nodes that some minimum cuts put with the source and others with the sink."""
        return ~self.source_side & ~_reachable(self._residual.T.tocsr(), np.array([self.sink]))

    def cut(self, wanted: np.ndarray) -> np.ndarray:
        """Return the smallest source side of a minimum cut that holds the free ones among the nodes `wanted`.

        Nodes that are free one by one need not be free together, so they are closed under the residual arcs.
        """
        return _reachable(self._residual, np.r_[self.source, wanted[self.free[wanted]]])


def _reachable(graph: sparse.csr_array, starts: np.ndarray) -> np.ndarray:
    """Return which nodes a path from one of `starts` reaches."""
    n, size = graph.shape[0], graph.nnz + len(starts)
    rooted = sparse.csr_array((np.ones(size), np.r_[graph.indices, starts], np.r_[graph.indptr, size]), (n + 1, n + 1))
    found = np.zeros(n + 1, bool)
    found[breadth_first_order(rooted, n, return_predecessors=False)] = True
    return found[:n]
