"""Maximum flows between the sites of a mesh and rows that follow stencils, without a list of arcs.

Under the algorithm of `forest.py`, only the arcs of the trees hold a flow. Any other arc is full, empty or still as it
started, so a bit each way says whether it has room. Nodes are numbered as the mesh is, in one layer for the sites and
one for each block of rows. A node's neighbours then lie in strips at fixed steps from it, and one vector comparison
searches a whole strip for a lower label.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from varsolve.engines import forest
from varsolve.engines.forest import ARC, CHILD, DOWN, NEXT, NONE, PARENT, UP, Array, Forest, loop, step, step_of
from varsolve.loops import STRIP, lanes_below, ramp_and_slope
from varsolve.stencil import StencilRows

_ENDLESS = 2**62
_BYTES_PER_NODE, _BYTES_PER_ENTRY = 130, 16
_ON_RAMP = 0.85  # beyond this, the ramp leaves an arc less than 2e-8 of its capacity


class _Graph(NamedTuple):
    """Node v has the strips in the range spans[v // width], and in strip s the arcs a = s·STRIP + lane of lanes[s].

    Arc a leads to v + shift[s] + lane and mate[a] leads back. Its capacity is its row's mass times weight[a], of which
    f(depth[v] − depth[w]) is at first its room. Its bit in free[first[v] + s] says that it has room and is not in the
    forest. In an `endless` graph no arc fills, so the bits never change and each layer has them once.
    """

    width: int
    endless: bool
    spans: Array
    shift: Array
    lanes: Array
    entry: Array  # of each arc, in its block's `offsets`
    weight: Array
    mate: Array
    first: Array
    free: Array
    mass: Array
    depth: Array


class BitFlow:
    """A maximum flow among the `active` nodes. Arrays have shape (1 + blocks, cells): the sites, then the rows.

    At first the arc from v to w carries the share f(potential[v] − potential[w]) of its capacity, which leaves each
    node its `excess`. Without potentials it carries nothing. `routed` is the excess that has since found a deficit.
    """

    def __init__(self, form: Sequence[StencilRows], excess: Array, active: Array, potential: Array | None = None):
        self.form, self.guard = form, max(rows.guard for rows in form)
        self.width, unit = excess.shape[1] + self.guard, 2.0 ** (61 - math.ceil(math.log2(1.5 + abs(excess).sum())))
        active, excess = self._spread(active, bool), self._spread(unit * excess * active, np.int64)
        self.nodes, self._absent = active.nonzero()[0], ~active
        self.graph = self._graph(self.nodes, unit, potential)
        label, before = np.where(active, excess >= 0, np.int32(len(active))), np.maximum(excess, 0).sum()
        self.forest = forest.routed(self.graph, excess, label, rising=True)
        self.routed = (before - np.maximum(excess, 0).sum()) / unit

    @staticmethod
    def memory(form: Sequence[StencilRows]) -> tuple[float, float]:
        """Return the bytes that are always needed, and those for each active node if arcs can fill."""
        layers, strips = len(form) + 1, 2 * sum(len(rows.strips) for rows in form)
        return _BYTES_PER_NODE * layers * len(form[0].mass) + _BYTES_PER_ENTRY * STRIP * strips, 4 * strips / layers

    def _graph(self, nodes: Array, unit: float, potential: Array | None) -> _Graph:
        form, width = self.form, self.width
        endless = potential is None and all(rows.unbounded for rows in form)
        counts = [len(rows.strips) for rows in form]
        edges = np.array([0, *accumulate([sum(counts), *counts])])
        shift, lanes = np.empty(edges[-1], np.int64), np.empty(edges[-1], np.uint32)
        tables = shift, lanes, *(np.zeros(edges[-1] * STRIP, dtype) for dtype in "idi")
        for b, rows in enumerate(form, 1):
            _describe(rows.strips, rows.offsets - b * width, rows.weights, edges[b], tables)
        mass = self._spread([np.zeros(len(form[0].mass)), *(unit * rows.mass for rows in form)], float)
        depth = self._spread([[0], *([rows.sign] for rows in form)] if potential is None else -potential, float)
        first = np.zeros(len(mass), np.int64)
        if endless:
            free = lanes * np.repeat([rows.label == side for side in (0, 1) for rows in form], 2 * counts)
        else:
            layer = nodes // width + 1
            ends = (edges[layer] - edges[layer - 1]).cumsum()
            first[nodes], free = ends - edges[layer], np.zeros(ends.max(initial=0), np.uint32)
        graph = _Graph._make((width, endless, edges, *tables, first, free, mass, depth))
        _start(graph, nodes[: 0 if endless else None])
        return graph

    def _spread(self, x: Array | list, dtype: type) -> Array:
        """Return values by node, with zeros between the layers."""
        result = np.zeros((len(self.form) + 1) * self.width + self.guard, dtype)
        self._layers(result)[:] = x
        return result

    def _layers(self, x: Array) -> Array:
        return x[self.guard :].reshape(-1, self.width)[:, : -self.guard]

    def _reached(self, starts: Array, known: Array, backward: bool = False) -> Array:
        """Return the `known` nodes, and those that a residual path joins to `starts` without passing through them."""
        seen = (known | starts).view(np.int8)
        (starts,), stack = (starts & ~known).nonzero(), np.empty(len(seen), np.int32)
        stack[: len(starts)] = starts
        _search(self.graph, self.forest, stack, len(starts), seen, backward)
        return seen.view(bool)

    @cached_property
    def _source_side(self) -> Array:
        return self._reached(self.forest.excess > 0, self._absent)

    @cached_property
    def source_side(self) -> Array:
        """The active cells that every minimum cut gives class 1."""
        return self._layers(self._source_side & ~self._absent)[0]

    @cached_property
    def free(self) -> Array:
        """The cells that some minimum cuts give class 1 and others class 0, and those that are not active."""
        decided = self._reached(self.forest.excess < 0, self._source_side, backward=True)
        return self._layers(~decided | self._absent)[0]

    def cut(self, wanted: Array) -> Array:
        """Return the fewest cells of class 1 in a minimum cut that holds the free ones among those `wanted`."""
        starts, wanted = np.zeros(len(self._absent), bool), wanted & self.free
        self._layers(starts)[0] = wanted
        return self._layers(self._reached(starts, self._source_side) & ~self._absent)[0] | wanted

    def changed(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield for each block the row, the index of the offset, and the share in use, of the arcs that changed."""
        most = self.forest.counts[forest.MERGERS]
        node, entry, used = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most)
        classes = np.array([0, *(rows.label for rows in self.form)])
        count = _list(self.graph, self.forest, self.nodes, classes, node, entry, used)
        for start in range(self.width, len(self.form) * self.width + 1, self.width):
            (k,) = ((node[:count] >= start) & (node[:count] < start + self.width)).nonzero()
            yield node[k] - (start + self.guard), entry[k], used[k]


@loop
def _describe(strips: Array, steps: Array, weights: Array, start: int, tables: tuple[Array, ...]) -> None:
    """Describe a block's strips from number `start` on, and in the first half the mirrored ones of the sites."""
    shift, lanes, entry, weight, mate = tables
    for n in range(len(strips)):
        first, stop, s = strips[n, 0], strips[n, 1], start + n
        mirror = s - len(shift) // 2
        shift[s], shift[mirror] = steps[first], -steps[stop - 1]
        lanes[s] = lanes[mirror] = (1 << stop - first) - 1
        for k in range(first, stop):
            a, b = s * STRIP + k - first, mirror * STRIP + stop - 1 - k
            entry[a] = entry[b] = k
            weight[a] = weight[b] = weights[k]
            mate[a], mate[b] = b, a


@step
def _strips(g: _Graph, v: int) -> tuple[int, int]:
    layer = uint32(v) // uint32(g.width)
    return g.spans[layer], g.spans[layer + uint32(1)]


@step
def _head(g: _Graph, v: int, a: int) -> int:
    return v + g.shift[uint64(a) // uint64(STRIP)] + a % STRIP


@step
def _word(g: _Graph, v: int, a: int) -> tuple[int, int]:
    """Return where the bit of this arc is, and its mask."""
    return uint64(g.first[uint64(v)] + a // STRIP), uint32(1 << a % STRIP)


@step
def _is_free(g: _Graph, v: int, a: int) -> bool:
    word, bit = _word(g, v, a)
    return g.free[word] & bit != 0


@step
def _flip(g: _Graph, v: int, a: int) -> None:
    word, bit = _word(g, v, a)
    g.free[word] ^= bit


@step
def _lowest(strip: int, bits: int) -> int:
    """Return the first of these arcs of a strip."""
    return strip * STRIP + int64(trailing_zeros(bits))


@step
def _free_at_first(g: _Graph, v: int, s: int) -> int:
    return lanes_below(g.depth, v + g.shift[s], g.depth[v] + _ON_RAMP) & g.lanes[s]


@loop
def _start(g: _Graph, nodes: Array) -> None:
    for v in nodes:
        start, stop = _strips(g, v)
        for s in range(uint64(start), uint64(stop)):
            g.free[uint64(g.first[v]) + s] = _free_at_first(g, v, s)


@step_of(_Graph, forest.scan)
def _scan(g: _Graph, label: Array, v: int, skip: int) -> tuple[int, int]:
    (start, stop), first, level = _strips(g, v), uint64(g.first[v]), label[v]
    for s in range(uint64(start + skip), uint64(stop)):
        found = lanes_below(label, v + g.shift[s], level) & g.free[first + s]
        if found:
            return _lowest(int64(s), found), int64(s) - start
    return NONE, stop - start


@step_of(_Graph, forest.take)
def _take(g: _Graph, v: int, a: int) -> tuple[int, int, int]:
    w = _head(g, v, a)
    if g.endless:
        return w, _ENDLESS, 0
    capacity, back = g.mass[max(v, w)] * g.weight[a], 0
    _flip(g, v, a)
    if _is_free(g, w, g.mate[a]):  # with room both ways, the arc is as it started
        _flip(g, w, g.mate[a])
        back = int64(capacity * ramp_and_slope(g.depth[w] - g.depth[v], np.float64)[0])
    return w, int64(capacity) - back, back


@step_of(_Graph, forest.fill)
def _fill(g: _Graph, head: int, back: int, room: int) -> None:
    if not g.endless:
        _flip(g, head, back)


@step_of(_Graph, forest.reverse)
def _reverse(g: _Graph, a: int) -> int:
    return int64(g.mate[a])


@loop
def _search(g: _Graph, f: Forest, stack: Array, size: int, seen: Array, backward: bool) -> None:
    """Mark as `seen` the nodes that a residual path reaches from stack[:size], or from which one reaches those."""
    links, (up, down) = f.links, (DOWN, UP) if backward else (UP, DOWN)
    while size:
        size -= 1
        v = stack[size]
        w = links[v, PARENT]
        if not seen[w] and f.room[v, up] > 0:
            seen[w], stack[size], size = 1, w, size + 1
        w = links[v, CHILD]
        while w != NONE:
            if not seen[w] and f.room[w, down] > 0:
                seen[w], stack[size], size = 1, w, size + 1
            w = links[w, NEXT]
        start, stop = _strips(g, v)
        for s in range(start, stop):
            found = g.free[g.first[v] + s]
            if backward:  # an arc that is free, and started with all the room, has none coming back
                found = g.lanes[s] & ~(found & lanes_below(g.depth, v + g.shift[s], g.depth[v] - _ON_RAMP))
            found = uint32(found & lanes_below(seen, v + g.shift[s], 1))
            while found:
                a, found = _lowest(s, found), uint32(found & (found - 1))
                if not backward or _is_free(g, _head(g, v, a), g.mate[a]):
                    seen[_head(g, v, a)], stack[size], size = 1, _head(g, v, a), size + 1


@loop
def _list(g: _Graph, f: Forest, nodes: Array, classes: Array, node: Array, entry: Array, used: Array) -> int:
    """Write the row, entry and share in use of each arc that is not as it started, and count them."""
    count = 0
    for v in nodes:
        w = f.links[v, PARENT]
        if w != NONE:
            row, a = max(v, w), f.links[v, ARC]
            flow = f.room[v, DOWN if (row == v) == classes[row // g.width] else UP]
            node[count], entry[count], used[count] = row, g.entry[a], flow / max(g.mass[row] * g.weight[a], 1)
            count += 1
        if g.endless:
            continue
        start, stop = _strips(g, v)
        for s in range(start, stop):
            found = uint32(g.free[g.first[v] + s] ^ _free_at_first(g, v, s))
            while found:
                a, found = _lowest(s, found), uint32(found & (found - 1))
                w = _head(g, v, a)
                if _is_free(g, w, g.mate[a]):  # v → w was free, and is now full
                    row = max(v, w)
                    node[count], entry[count], used[count] = row, g.entry[a], (row == v) == classes[row // g.width]
                    count += 1
    return count
