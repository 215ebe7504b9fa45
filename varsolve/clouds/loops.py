"""The compiled loops of push–relabel on a bipartite graph whose edges have no capacity.

Node v has the neighbours `adjacent[start[v]:end[v]]`, and `left[v]` to send if it is a supplier, or else to receive.
An edge that carries flow has a row of `entries` and an `amount`. Those of a receiver form a list from `head[v]`. The
last item of `head` starts the list of unused rows. `height` never exceeds the number of residual arcs to a receiver
that has room.
"""

import numpy as np
from numba import njit

Array = np.ndarray
_step = njit(cache=True, forceinline=True, _nrt=False)  # no allocation, so no reference counts

SUPPLIER, RECEIVER, NEXT, SIBLING = range(4)  # the columns of `entries`; only `measure` lists a supplier's, by SIBLING
CUT_OFF = 2**30  # the height of a node that can reach no room
_RISE = 12  # a supplier that has risen by more is likely to be cut off, and waits for the next search


@njit(cache=True)
def both_ways(indptr: Array, indices: Array, columns: int, adjacent: Array) -> Array:
    """Fill `adjacent` and return `start`, for the nodes of a CSR matrix: its rows, then its columns."""
    rows = len(indptr) - 1
    start = np.zeros(rows + columns + 2, np.int64)
    start[: rows + 1], place = indptr, start[rows + 1 :]
    place[0] = len(indices)
    for k in range(len(indices)):
        adjacent[k] = rows + indices[k]
        place[np.uint32(indices[k] + 1)] += 1
    for j in range(columns):
        place[j + 1] += place[j]
    for i in range(rows):
        for j in indices[indptr[i] : indptr[i + 1]].view(np.uint32):
            adjacent[np.uint64(place[j])] = i
            place[j] += 1
    return start[:-1]


@njit(cache=True)
def prune(start: Array, end: Array, adjacent: Array, group: Array) -> None:
    """Drop the edges between different groups, and those in group −1. Overwrites `end` and `adjacent`."""
    for v in range(len(end)):
        kept, own = np.uint64(start[v]), group[v]
        if own >= 0:
            for k in range(np.uint64(start[v]), np.uint64(end[v])):
                w = adjacent[k]
                adjacent[kept] = w
                kept += np.uint64(group[w] == own)
        end[v] = kept


@njit(cache=True)
def measure(
    start: Array,
    end: Array,
    adjacent: Array,
    supplies: Array,
    left: Array,
    entries: Array,
    amount: Array,
    height: Array,
) -> Array:
    """Make `height` exact by a breadth-first search, and return the suppliers that can still send, in order."""
    n = len(left)
    first, queue, size, unseen = np.full(n, -1, np.int32), np.empty(n + 1, np.uint32), 0, 0
    for e in range(len(entries)):
        if amount[e]:
            entries[e, SIBLING], first[entries[e, SUPPLIER]] = first[entries[e, SUPPLIER]], e
    for v in range(n):
        room, joined = ~supplies[v] & (left[v] > 0), end[v] > start[v]
        height[v], queue[size] = CUT_OFF * ~room, v
        size += room & joined
        unseen += supplies[v] & joined
    done = 0
    while done < size and unseen:
        i = queue[done]
        done += 1
        for k in range(np.uint64(start[i]), np.uint64(end[i])):
            j = adjacent[k]
            if height[j] == CUT_OFF:
                height[j], e = height[i] + 1, first[j]
                unseen -= 1
                while e >= 0:
                    receiver = queue[size] = np.uint32(entries[e, RECEIVER])
                    size += height[receiver] == CUT_OFF
                    height[receiver], e = min(height[receiver], height[j] + 1), entries[e, SIBLING]
    size = 0
    for v in range(n):
        queue[size] = v
        size += supplies[v] & (left[v] > 0) & (height[v] < CUT_OFF)
    return queue[:size]


@_step
def _downhill(j: int, start: Array, end: Array, adjacent: Array, height: Array, current: Array) -> int:
    """Move current[j] to a lower neighbour, lifting supplier j above the lowest if need be. Return the work."""
    k, last, own, work = np.uint64(start[j] + current[j]), np.uint64(end[j]), height[j], 8 - current[j]
    while k < last and height[adjacent[k]] >= own:
        k += np.uint64(1)
    current[j] = np.int64(k) - start[j]
    work += current[j]
    if k == last:
        least = np.int64(CUT_OFF) << 32
        for t in range(np.uint64(start[j]), last):
            least = min(least, np.int64(height[adjacent[t]]) << 32 | (np.int64(t) - start[j]))
        height[j], current[j] = min((least >> 32) + 1, CUT_OFF), least & 0xFFFFFFFF
        work += end[j] - start[j]
    return work


@_step
def _receive(i: int, j: int, left: Array, entries: Array, amount: Array, head: Array) -> None:
    """Move all that supplier j has left to receiver i, which may then have too much."""
    e = head[i] if left[i] < left[j] else -1
    while e >= 0 and entries[e, SUPPLIER] != j:
        e = entries[e, NEXT]
    if e < 0:
        e = head[-1]
        head[-1], entries[e, NEXT], head[i] = entries[e, NEXT], head[i], e
        entries[e, SUPPLIER], entries[e, RECEIVER] = j, i
    amount[e] += left[j]
    left[i] -= left[j]
    left[j] = 0


@_step
def _lowest(i: int, entries: Array, head: Array, height: Array) -> tuple[int, int]:
    """Return the entry of receiver i's lowest supplier and the entry before it, and lift i to just above it."""
    e, before, best, before_best, least = head[i], -1, -1, -1, CUT_OFF + 1
    while e >= 0 and least >= height[i]:
        if height[entries[e, SUPPLIER]] < least:
            best, before_best, least = e, before, height[entries[e, SUPPLIER]]
        before, e = e, entries[e, NEXT]
    height[i] = min(least + 1, CUT_OFF)
    return best, before_best


@njit(cache=True)
def push(
    start: Array,
    end: Array,
    adjacent: Array,
    left: Array,
    entries: Array,
    amount: Array,
    head: Array,
    height: Array,
    active: Array,
    work: int,
) -> None:
    """Let each active supplier send, and then those that it displaces, until about `work` edges are looked at for it.

    That keeps to one place in memory at a time. A receiver that gets too much returns it to its lowest suppliers.
    Stops if `entries` is full. Overwrites `left`, `entries`, `amount`, `head` and `height`.
    """
    n, limit = len(left), np.minimum(height + np.int32(_RISE), np.int32(CUT_OFF))
    queue, current = np.empty(n, np.uint32), np.zeros(n, np.int32)
    for first in active:
        queue[0], done, size, spent = first, 0, 1, 0
        while done < size and spent < work:
            j = queue[done]
            done += 1
            if not left[j] or height[j] >= limit[j]:
                continue
            if head[-1] < 0:
                return
            spent += _downhill(j, start, end, adjacent, height, current)
            if height[j] == CUT_OFF:
                continue
            i = adjacent[np.uint64(start[j] + current[j])]
            _receive(i, j, left, entries, amount, head)
            while left[i] <= 0:
                e, before = _lowest(i, entries, head, height)
                if left[i] == 0:
                    break
                back, returned = np.uint32(entries[e, SUPPLIER]), min(-left[i], amount[e])
                if left[back] == 0 and size < n:
                    queue[size] = back
                    size += 1
                left[i] += returned
                left[back] += returned
                amount[e] -= returned
                if amount[e] == 0:
                    if before < 0:
                        head[i] = entries[e, NEXT]
                    else:
                        entries[before, NEXT] = entries[e, NEXT]
                    entries[e, NEXT], head[-1] = head[-1], e
