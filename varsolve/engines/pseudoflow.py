"""Maximum flows in large graphs with a list of arcs, by the pseudoflow algorithm of `forest.py`."""

from typing import NamedTuple

import numpy as np
from numba import int64, njit, uint64

from varsolve.engines import forest
from varsolve.engines.forest import ARC, NONE, PARENT, Array, step_of

_loop = njit(cache=True, nogil=True)


class Residual(NamedTuple):
    """The arcs of node v are first[v] to first[v + 1]. Arc a leads to head[a], has `room`, and mate[a] leads back."""

    first: Array
    head: Array
    mate: Array
    room: Array


class Pseudoflow:
    """The residual graph of a maximum pseudoflow. `stuck` are the nodes that its excess can reach."""

    def __init__(self, arcs: tuple[Array, ...], source: int, sink: int, size: int) -> None:
        self.arcs = tuple(np.asarray(x, dtype) for x, dtype in zip(arcs, "iiq", strict=True))
        self.source, self.sink = source, sink
        # NumPy asks for huge pages, and numba does not. A spare arc without room stands for those left out.
        count = len(arcs[0])
        self.graph = Residual(np.zeros(size + 1, np.int64), *(np.zeros(2 * count + 1, dtype) for dtype in "IIq"))
        self.back = np.full(count, 2 * count, np.uint32)
        self.supply = _build(*self.arcs, source, sink, self.graph, self.back)
        self.excess = _route(self.graph, _match(self.graph, self.supply.copy()))
        self.stuck = _reached(self.graph, np.flatnonzero(self.excess > 0))

    def preflow(self) -> Array:
        """Return what each inner arc carries, and 0 for the others."""
        return self.graph.room[self.back]

    def flow(self) -> Array:
        """Return the flow on every arc, once what could not cross the cut has gone back to where it came from."""
        supply = np.maximum(self.supply, 0) * self.stuck
        unsent = _route(self.graph, np.maximum(self.excess, 0) - supply, self.stuck) + supply
        self.excess = np.where(self.excess < 0, self.excess, unsent)
        return _with_terminals(*self.arcs, self.source, self.sink, self.excess.copy(), self.preflow())

    def from_source(self) -> Array:
        """Return the nodes that a residual path reaches from the source."""
        found = self.stuck.copy()
        found[self.source] = True
        return found

    def reached(self, nodes: Array, within: Array) -> Array:
        """Return the nodes that a residual path reaches from these, without leaving the mask `within`."""
        return _reached(self.graph, nodes, within)

    def to_sink(self) -> Array:
        """Return the nodes from which a residual path reaches the sink."""
        found = _distances(self.graph, self.excess < 0, ~self.stuck) < len(self.excess)
        found[self.sink] = True
        return found


def _route(graph: Residual, excess: Array, within: Array | None = None) -> Array:
    """Move all that can move from excess to deficits, `within` a mask if given. Overwrites both; returns `excess`."""
    trees = forest.routed(graph, excess, _distances(graph, excess < 0, within))
    (child,) = (trees.links[:, PARENT] != NONE).nonzero()
    arc = trees.links[child, ARC]
    graph.room[arc], graph.room[graph.mate[arc]] = trees.room[child].T
    return excess


@_loop
def _build(tail: Array, head: Array, capacity: Array, source: int, sink: int, graph: Residual, back: Array) -> Array:
    """Write the inner arcs to `graph`, and where each one's reverse is to `back`. Return each node's net supply."""
    first, to, mate, room = graph
    supply = np.zeros(len(first) - 1, np.int64)
    for a in range(len(tail)):
        if tail[a] == source:
            supply[head[a]] += capacity[a]
        elif head[a] == sink:
            supply[tail[a]] -= capacity[a]
        elif capacity[a] > 0:
            first[uint64(tail[a] + 1)] += 1
            first[uint64(head[a] + 1)] += 1
    for v in range(len(supply)):
        first[v + 1] += first[v]
    place = first.copy()
    for a in range(len(tail)):
        u, v = uint64(tail[a]), uint64(head[a])
        if tail[a] != source and head[a] != sink and capacity[a] > 0:
            i, j = uint64(place[u]), uint64(place[v])
            place[u], place[v] = i + 1, j + 1
            to[i], mate[i], room[i] = v, j, capacity[a]
            to[j], mate[j], back[a] = u, i, j
    return supply


@_loop
def _match(graph: Residual, excess: Array) -> Array:
    """Pass excess straight through each node to the deficits beside it. This saves half of the later work.

    Overwrites both, and returns `excess`.
    """
    first, head, mate, room = graph
    for v in range(len(excess)):
        a, b, end = uint64(first[v]), uint64(first[v]), uint64(first[v + 1])
        while excess[v] == 0 and a < end and b < end:
            if excess[head[a]] <= 0 or room[mate[a]] == 0:
                a += uint64(1)
            elif excess[head[b]] >= 0 or room[b] == 0:
                b += uint64(1)
            else:
                sent = min(excess[head[a]], room[mate[a]], room[b], -excess[head[b]])
                excess[head[a]] -= sent
                excess[head[b]] += sent
                for arc in mate[a], np.uint32(b):
                    room[arc] -= sent
                    room[mate[arc]] += sent
    return excess


@_loop
def _with_terminals(
    tail: Array, head: Array, capacity: Array, source: int, sink: int, excess: Array, flow: Array
) -> Array:
    """Return `flow` with the arcs at the source and the sink, which are full but for `excess`. Overwrites both."""
    for a in range(len(tail)):
        if tail[a] == source or head[a] == sink:
            node, sign = (head[a], 1) if tail[a] == source else (tail[a], -1)
            unused = min(max(sign * excess[node], 0), capacity[a])
            excess[node] -= sign * unused
            flow[a] = capacity[a] - unused
    return flow


@_loop
def _search(graph: Residual, starts: Array, within: Array, backward: bool) -> Array:
    """Return each node's number of residual arcs from the nearest of `starts`, or to it; n if there is no path."""
    first, head, mate, room = graph
    n = len(first) - 1
    distance, queue, size = np.full(n, n, np.int32), np.empty(n, np.int32), 0
    for v in starts:
        if distance[v] == n:
            distance[v], queue[size], size = 0, v, size + 1
    most = size + ((distance == n) & within & (first[1:] > first[:-1])).sum()
    for k in range(n):
        if size in (k, most):
            break
        v = queue[k]
        for a in range(uint64(first[v]), uint64(first[v + 1])):
            if distance[head[a]] == n and within[head[a]] and room[mate[a] if backward else a] > 0:
                distance[head[a]], queue[size], size = distance[v] + 1, head[a], size + 1
    return distance


def _distances(graph: Residual, targets: Array, within: Array | None = None) -> Array:
    return _search(graph, np.flatnonzero(targets), np.ones_like(targets) if within is None else within, True)


def _reached(graph: Residual, starts: Array, within: Array | None = None) -> Array:
    n = len(graph.first) - 1
    return _search(graph, starts.astype(np.intp), np.ones(n, bool) if within is None else within, False) < n


@step_of(Residual, forest.scan)
def _scan(graph: Residual, label: Array, v: int, skip: int) -> tuple[int, int]:
    (first, head, _, room), level = graph, label[v]
    for a in range(uint64(first[v] + skip), uint64(first[v + 1])):
        if (label[head[a]] < level) & (room[a] > 0):  # one branch, seldom taken
            return int64(a), int64(a) - first[v]
    return NONE, first[v + 1] - first[v]


@step_of(Residual, forest.take)
def _take(graph: Residual, v: int, arc: int) -> tuple[int, int, int]:
    return int64(graph.head[arc]), graph.room[arc], graph.room[graph.mate[arc]]


@step_of(Residual, forest.fill)
def _fill(graph: Residual, head: int, back: int, room: int) -> None:
    graph.room[back], graph.room[graph.mate[back]] = room, 0


@step_of(Residual, forest.reverse)
def _reverse(graph: Residual, arc: int) -> int:
    return int64(graph.mate[arc])
