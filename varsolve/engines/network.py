"""A maximum flow and its minimum cuts: by OR-tools, or on graphs that repay loading numba by `pseudoflow`."""

from functools import cached_property
from typing import Any

import numpy as np
from ortools.graph.python.max_flow import SimpleMaxFlow
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

_COMPILED_ARCS, _LOADED_ARCS = 100_000, 2000


class FlowNetwork:
    """Arcs (tails, heads, capacities) between `size` nodes, and a maximum `flow` on them.

    Capacities are int64, and so are their sums out of the source and into the sink. No arc enters the source, leaves
    the sink or joins the two. `loaded` says that the job has loaded numba anyway.
    """

    def __init__(self, arcs: tuple[np.ndarray, ...], source: int, sink: int, size: int, loaded: bool = False) -> None:
        if len(arcs[0]) < (_LOADED_ARCS if loaded else _COMPILED_ARCS):
            self._solved: Any = _PushRelabel(arcs, source, sink, size)
        else:
            from varsolve.engines.pseudoflow import Pseudoflow

            self._solved = Pseudoflow(arcs, source, sink, size)

    @cached_property
    def flow(self) -> np.ndarray:
        """The flow on each arc."""
        return self._solved.flow()

    def preflow(self) -> np.ndarray:
        """Return what each arc that is not at a terminal carries.

        This is quicker than `flow`, since a node on the source side may receive more than it sends.
        """
        return self._solved.preflow()

    @cached_property
    def source_side(self) -> np.ndarray:
        """The nodes that every minimum cut puts with the source."""
        return self._solved.from_source()

    @cached_property
    def free(self) -> np.ndarray:
        """The nodes that some minimum cuts put with the source and others with the sink."""
        return ~self.source_side & ~self._solved.to_sink()

    def cut(self, wanted: np.ndarray) -> np.ndarray:
        """Return the smallest source side of a minimum cut that holds the free ones among the nodes `wanted`.

        Nodes that are free one by one need not be free together, so they are closed under the residual arcs.
        """
        wanted = wanted[self.free[wanted]]
        return self.source_side | self._solved.reached(wanted, self.free) if len(wanted) else self.source_side.copy()


class _PushRelabel:
    """The same members as `Pseudoflow`, from OR-tools."""

    def __init__(self, arcs: tuple[np.ndarray, ...], source: int, sink: int, size: int) -> None:
        self.arcs, self.source, self.size, self.solver = arcs, source, size, SimpleMaxFlow()
        self.numbers = self.solver.add_arcs_with_capacity(*arcs)
        self.solver.add_arc_with_capacity(source, sink, 0)  # it knows only the nodes that have an arc
        if (status := self.solver.solve(source, sink)) != self.solver.OPTIMAL:
            raise RuntimeError(f"the max-flow solver stopped with status {status}")

    def flow(self) -> np.ndarray:
        return self.solver.flows(self.numbers)

    preflow = flow

    def from_source(self) -> np.ndarray:
        return self._mask(self.solver.get_source_side_min_cut())

    def reached(self, nodes: np.ndarray, within: np.ndarray) -> np.ndarray:
        inside = np.flatnonzero(within.take(self.arcs[0]) & within.take(self.arcs[1]))
        if not len(inside):
            return self._mask(nodes)
        (tail, head, capacity), flow = (x[inside] for x in self.arcs), self.solver.flows(self.numbers[inside])
        forward, backward = flow < capacity, flow > 0
        starts = np.concatenate([tail[forward], head[backward], np.full(len(nodes), self.source)])
        ends = np.concatenate([head[forward], tail[backward], nodes])
        residual = sparse.csr_array((np.ones(len(ends)), (starts, ends)), shape=(self.size, self.size))
        return self._mask(breadth_first_order(residual, self.source, return_predecessors=False))

    def to_sink(self) -> np.ndarray:
        return self._mask(self.solver.get_sink_side_min_cut())

    def _mask(self, nodes: list[int] | np.ndarray) -> np.ndarray:
        mask = np.zeros(self.size, bool)
        mask[nodes] = True
        return mask
