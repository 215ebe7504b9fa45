"""The pseudoflow algorithm of Hochbaum (Operations Research 56, 2008), on any graph that has the four steps below.

Arcs from the source and to the sink start full, so each node has an excess or a deficit. Nodes form trees, in which
only the root has either. A tree with excess hangs itself onto a node whose label, a bound on the distance to a deficit,
is one lower, and sends its excess up the new path; it breaks where an arc fills. If it finds no such node, its labels
rise. On the graphs of a normal form, whose nodes have hundreds of arcs, this scans far fewer than push-relabel does.

numba's cache misses edits made in another file, so touch this one after changing a graph's steps.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numba.extending import overload

Array = np.ndarray
_INLINED = {"error_model": "numpy", "forceinline": True, "_nrt": False}  # no reference counts: 2× faster
loop = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)  # one that allocates nothing
step = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_INLINED)

NONE = -1
PARENT, CHILD, NEXT, ARC, _PREVIOUS, _VISIT, _SCANNED = range(7)  # a node's links; a root's NEXT is in a queue
UP, DOWN = range(2)
MERGERS, _PUSHES = range(2)
_FRONT, _BACK, _COUNT = range(3)  # for each label: its queue of roots with excess, and its number of nodes
_SHORT_WAY, _LONG_WAY = 10, 20  # rising ends once pushes beyond the first for a merger add up to the second for a node
_WORK_PER_CALL = 50_000_000  # so that Ctrl-C waits a fraction of a second at most


def scan(graph: Any, label: Array, v: int, skip: int) -> tuple[int, int]:
    """Return an arc from v that has room and leads to a lower label, or NONE; and how much a later scan may `skip`."""
    raise NotImplementedError


def take(graph: Any, v: int, arc: int) -> tuple[int, int, int]:
    """Give this arc from v to the forest. Return its head, its room, and the room back."""
    raise NotImplementedError


def fill(graph: Any, head: int, back: int, room: int) -> None:
    """Take back a full arc, whose reverse `back` from its head has this room."""
    raise NotImplementedError


def reverse(graph: Any, arc: int) -> int:
    """Return the arc that leads back."""
    raise NotImplementedError


def step_of(graph: type, stub: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Let the decorated function stand for `stub` on graphs of this named tuple."""
    register = overload(stub, _INLINED, strict=False)
    return lambda function: register(lambda kind, *_: function if kind.instance_class is graph else None)


class Forest(NamedTuple):
    """Each node's excess, label and links, and the `room` of its ARC to its parent, UP and DOWN.

    The label of a node that takes no part is the number of nodes. The highest label is served first, or if `rising`
    the lowest. That takes fewer mergers, but more scans, and over a long way it carries each bit of excess alone.
    """

    excess: Array
    label: Array
    links: Array
    room: Array
    queues: Array
    counts: Array  # of MERGERS, and of pushes beyond a short way
    rising: bool


def routed(graph: Any, excess: Array, label: Array, rising: bool = False) -> Forest:
    """Move all that can move from excess to deficits, whose label is 0. Overwrites the graph and both arrays."""
    n = len(excess)
    links, queues = np.full((n + 1, 7), NONE, np.int32), np.full((n + 1, 3), NONE, np.int32)  # NONE has links too
    links[:, _SCANNED], queues[:, _COUNT] = 0, np.bincount(label, minlength=n + 1)
    forest = Forest(excess, label, links, np.zeros((n, 2), np.int64), queues, np.zeros(2, np.int64), rising)
    level, roots, pushes = 0, (excess > 0).nonzero()[0], _LONG_WAY * int(n - queues[n, _COUNT])
    while level >= 0:
        level, roots = _serve(graph, forest, roots, level, pushes, _WORK_PER_CALL), roots[:0]
        if forest.rising and level >= 0 and forest.counts[_PUSHES] >= pushes:
            forest, level = forest._replace(rising=False), int(label[label < n].max())
    return forest


@step
def _enqueue(f: Forest, v: int, level: int) -> int:
    """Let a root with excess wait for its turn, unless it can reach no deficit. Return the `level` to serve next."""
    own = f.label[v]
    if own == len(f.label):
        return level
    f.links[v, NEXT] = NONE
    if f.queues[own, _FRONT] == NONE:
        f.queues[own, _FRONT] = v
    else:
        f.links[f.queues[own, _BACK], NEXT] = v
    f.queues[own, _BACK] = v
    return min(own, level) if f.rising else max(own, level)


@step
def _hang(links: Array, v: int, parent: int) -> None:
    """Take v from its parent, if it has one, and give it this one, which may be NONE."""
    old, after, before = links[v, PARENT], links[v, NEXT], links[v, _PREVIOUS]
    if old != NONE:
        if before == NONE:
            links[old, CHILD] = after
        else:
            links[before, NEXT] = after
        links[after, _PREVIOUS] = before
    links[v, PARENT] = parent
    if parent != NONE:
        after = links[parent, CHILD]
        links[v, NEXT], links[v, _PREVIOUS], links[parent, CHILD], links[after, _PREVIOUS] = after, NONE, v, v


@step
def _find(graph: Any, f: Forest, root: int) -> tuple[int, int, int]:
    """Return a node of the tree and its arc to the label below the root's, or NONE; and the work done.

    Nodes without such an arc are relabelled, children first. If no node has that label, the tree is cut off for good.
    """
    label, links, queues = f.label, f.links, f.queues
    level, v, entering, work = label[root], root, True, 0
    cut_off = level > 0 and queues[level - 1, _COUNT] == 0
    while v != NONE:
        if entering:
            links[v, _VISIT] = links[v, CHILD]
            if not cut_off:
                arc, links[v, _SCANNED] = scan(graph, label, v, links[v, _SCANNED])
                if arc != NONE:
                    return v, arc, work
                work += links[v, _SCANNED]
        child = links[v, _VISIT]
        while child != NONE and not cut_off and label[child] != level:
            child = links[child, NEXT]
        entering = child != NONE
        if entering:
            links[v, _VISIT], v = links[child, NEXT], child
        else:
            queues[label[v], _COUNT] -= 1
            label[v], links[v, _SCANNED] = len(label) if cut_off else level + 1, 0
            queues[label[v], _COUNT] += 1
            v = links[v, PARENT]
    return NONE, NONE, work


@step
def _merge(graph: Any, f: Forest, v: int, arc: int) -> None:
    """Hang v onto the head of its arc, and turn the path from v to its root around."""
    parent, up, down = take(graph, v, arc)
    f.counts[MERGERS], f.counts[_PUSHES] = f.counts[MERGERS] + 1, max(f.counts[_PUSHES] - _SHORT_WAY, 0)
    while v != NONE:
        old, turned = f.links[v, PARENT], (f.room[v, DOWN], f.room[v, UP], reverse(graph, f.links[v, ARC]))
        _hang(f.links, v, parent)
        f.room[v, UP], f.room[v, DOWN], f.links[v, ARC] = up, down, arc
        parent, v, (up, down, arc) = v, old, turned


@step
def _push(graph: Any, f: Forest, start: int, level: int) -> int:
    """Send the excess of `start` up its tree. New roots other than `start` wait; return the `level` to serve next."""
    excess, links, room, v, waiting = f.excess, f.links, f.room, start, False
    while excess[v] > 0 and links[v, PARENT] != NONE:
        parent, sent = links[v, PARENT], min(excess[v], room[v, UP])
        waiting = excess[parent] > 0
        room[v, UP], room[v, DOWN] = room[v, UP] - sent, room[v, DOWN] + sent
        excess[v], excess[parent] = excess[v] - sent, excess[parent] + sent
        if excess[v] > 0:
            _hang(links, v, NONE)
            fill(graph, parent, reverse(graph, links[v, ARC]), room[v, DOWN])
            level = level if v == start else _enqueue(f, v, level)
        v = parent
        f.counts[_PUSHES] += 1
    return _enqueue(f, v, level) if excess[v] > 0 and not waiting else level


@loop
def _serve(graph: Any, f: Forest, roots: Array, level: int, pushes: int, budget: int) -> int:
    """Let these roots wait too, and serve them from this label on. Return the next label, or −1 at the end.

    It pauses once the `budget` of work is spent, and stops rising at this many `pushes`.
    """
    for root in roots:
        level = _enqueue(f, root, level)
    while level >= 0 and budget > 0 and not (f.rising and f.counts[_PUSHES] >= pushes):
        root = f.queues[level, _FRONT]
        if root == NONE:
            if f.rising and f.queues[level, _COUNT] == 0:  # no path leads down across an empty label
                return -1
            level += 1 if f.rising else -1
            continue
        f.queues[level, _FRONT] = f.links[root, NEXT]
        while f.excess[root] > 0:
            v, arc, work = _find(graph, f, root)
            budget -= work + 20
            if v == NONE:
                level = _enqueue(f, root, level)
                break
            _merge(graph, f, v, arc)
            level = _push(graph, f, root, level)
    return level
