"""Maximum flows in large graphs, by the pseudoflow algorithm of Hochbaum (Operations Research 56, 2008).

Arcs from the source and to the sink start full, so each node has an excess or a deficit. Nodes form trees, in which
only the root has either. A tree with excess hangs itself onto a node whose label, a bound on the distance to a deficit,
is one lower, and sends its excess up the new path; it breaks where an arc fills. If it finds no such node, its labels
rise. On the graphs of a normal form, whose nodes have hundreds of arcs, this scans far fewer than push-relabel does.
"""

from typing import NamedTuple

import numpy as np
from numba import njit, uint64

Array = np.ndarray
_loop = njit(cache=True, nogil=True)
_step = njit(cache=True, nogil=True, forceinline=True, _nrt=False)  # no allocation, so no reference counts: 2× faster

_NONE = -1
_PARENT, _CHILD, _NEXT, _PREVIOUS, _SCAN = range(5)  # a node's links; a root's _NEXT is its place in a queue
_FRONT, _BACK, _COUNT = range(3)  # for each label: its queue of roots with excess, and its number of nodes
_ARCS_PER_CALL = 50_000_000  # so that Ctrl-C waits a fraction of a second at most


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
    n = len(excess)
    label = _distances(graph, excess < 0, within)
    links, queues = np.full((n, 5), _NONE, np.int32), np.full((n + 1, 3), _NONE, np.int32)
    queues[:, _COUNT] = np.bincount(label, minlength=n + 1)
    current, up = graph.first[:n].copy(), np.zeros(n, np.uint32)
    top = _enqueue_all(np.flatnonzero(excess > 0), label, links, queues)
    while top >= 0:
        top = _work(*graph, excess, label, links, queues, current, up, top, _ARCS_PER_CALL)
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


@_step
def _enqueue(v: int, label: Array, links: Array, queues: Array) -> int:
    """Let a root with excess wait for its turn, unless it can reach no deficit. Return its label if it waits."""
    level = label[v]
    if level >= len(label):
        return _NONE
    links[v, _NEXT] = _NONE
    if queues[level, _FRONT] == _NONE:
        queues[level, _FRONT] = v
    else:
        links[queues[level, _BACK], _NEXT] = v
    queues[level, _BACK] = v
    return level


@_step
def _enqueue_all(roots: Array, label: Array, links: Array, queues: Array) -> int:
    top = _NONE
    for v in roots:
        top = max(top, _enqueue(v, label, links, queues))
    return top


@_step
def _hang(v: int, parent: int, links: Array) -> None:
    """Take v from its parent, if it has one, and give it this one, which may be _NONE."""
    old, after, before = links[v, _PARENT], links[v, _NEXT], links[v, _PREVIOUS]
    if old != _NONE:
        if before == _NONE:
            links[old, _CHILD] = after
        else:
            links[before, _NEXT] = after
        if after != _NONE:
            links[after, _PREVIOUS] = before
    links[v, _PARENT] = parent
    if parent != _NONE:
        after = links[parent, _CHILD]
        links[v, _NEXT], links[v, _PREVIOUS], links[parent, _CHILD] = after, _NONE, v
        if after != _NONE:
            links[after, _PREVIOUS] = v


@_step
def _find(
    root: int, first: Array, head: Array, room: Array, label: Array, links: Array, queues: Array, current: Array
) -> tuple[int, int]:
    """Return a node of the tree whose `current` arc leads one label below the root's, or _NONE; and the work done.

    Nodes without such an arc are relabelled, children first. If no node has that label, the tree is cut off for good.
    """
    level, v, entering, work = label[root], root, True, 0
    cut_off = level > 0 and queues[level - 1, _COUNT] == 0
    while v != _NONE:
        if entering:
            links[v, _SCAN] = links[v, _CHILD]
            if not cut_off:
                for a in range(uint64(current[v]), uint64(first[v + 1])):
                    if (label[head[a]] == level - 1) & (room[a] > 0):  # one branch, seldom taken
                        current[v] = a
                        return v, work
            work += first[v + 1] - first[v]
        child = links[v, _SCAN]
        while child != _NONE and not cut_off and label[child] != level:
            child = links[child, _NEXT]
        entering = child != _NONE
        if entering:
            links[v, _SCAN], v = links[child, _NEXT], child
        else:
            queues[label[v], _COUNT] -= 1
            label[v], current[v] = len(label) if cut_off else level + 1, first[v]
            queues[label[v], _COUNT] += 1
            v = links[v, _PARENT]
    return _NONE, work


@_step
def _work(
    first: Array,
    head: Array,
    mate: Array,
    room: Array,
    excess: Array,
    label: Array,
    links: Array,
    queues: Array,
    current: Array,
    up: Array,
    top: int,
    budget: int,
) -> int:
    """Serve the roots with the highest label `top` for about `budget` steps, and return the new `top`."""
    while top >= 0 and budget > 0:
        root = queues[top, _FRONT]
        if root == _NONE:
            top -= 1
            continue
        queues[top, _FRONT] = links[root, _NEXT]
        v, work = _find(root, first, head, room, label, links, queues, current)
        budget -= work + 10
        if v == _NONE:
            top = max(top, _enqueue(root, label, links, queues))
            continue
        arc = np.uint32(current[v])  # hang v onto its head, and turn the path from v to the root around
        parent = np.int64(head[arc])
        while v != _NONE:
            old, back = links[v, _PARENT], mate[up[v]]
            _hang(v, parent, links)
            up[v], parent, v, arc = arc, v, old, back
        v, waiting = root, False
        while excess[v] > 0 and links[v, _PARENT] != _NONE:
            parent, arc = links[v, _PARENT], up[v]
            sent, waiting = min(excess[v], room[arc]), excess[parent] > 0
            room[arc] -= sent
            room[mate[arc]] += sent
            excess[v] -= sent
            excess[parent] += sent
            if excess[v] > 0:
                _hang(v, _NONE, links)
                top = max(top, _enqueue(v, label, links, queues))
            v = parent
        if excess[v] > 0 and not waiting:
            top = max(top, _enqueue(v, label, links, queues))
    return top
