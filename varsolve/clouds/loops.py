"""The compiled loops of push–relabel on a bipartite graph whose edges have no capacity.

Node v has the neighbours `adjacent[start[v]:end[v]]`, and `left[v]` to send if it is a supplier, or else to receive.
An edge that carries flow has a row of `entries`. Those of a receiver form a list from `head[v]`. The last item of
`head` starts the list of unused rows. `height` never exceeds the number of residual arcs to a receiver that has room.
"""

import numpy as np
from numba import njit

SUPPLIER, RECEIVER, AMOUNT, NEXT = range(4)  # the columns of `entries`
CUT_OFF = 2**30  # the height of a node that can reach no room


@njit(cache=True)
def both_ways(indptr: np.ndarray, indices: np.ndarray, columns: int, adjacent: np.ndarray) -> np.ndarray:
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
def prune(start: np.ndarray, end: np.ndarray, adjacent: np.ndarray, group: np.ndarray) -> None:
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
    start: np.ndarray,
    end: np.ndarray,
    adjacent: np.ndarray,
    supplies: np.ndarray,
    left: np.ndarray,
    entries: np.ndarray,
    height: np.ndarray,
) -> np.ndarray:
    """Make `height` exact by a breadth-first search, and return the suppliers that can still send."""
    n = len(left)
    first, following = np.full(n, -1, np.int32), np.empty(len(entries), np.int32)  # each supplier's entries
    for e in range(len(entries)):
        if entries[e, AMOUNT]:
            following[e], first[entries[e, SUPPLIER]] = first[entries[e, SUPPLIER]], e
    queue, active, size, count, unseen = np.empty(n + 1, np.uint32), np.empty(n, np.uint32), 0, 0, 0
    for v in range(n):
        room = not supplies[v] and left[v] > 0
        height[v], queue[size] = 0 if room else CUT_OFF, v
        size += room and end[v] > start[v]
        unseen += supplies[v] and end[v] > start[v]
    done = 0
    while done < size and unseen:
        i = queue[done]
        done += 1
        for k in range(np.uint64(start[i]), np.uint64(end[i])):
            j = adjacent[k]
            if height[j] == CUT_OFF:
                height[j], active[count] = height[i] + 1, j
                count += left[j] > 0
                unseen -= 1
                e = first[j]
                while e >= 0:
                    if height[entries[e, RECEIVER]] == CUT_OFF:
                        height[entries[e, RECEIVER]], queue[size] = height[j] + 1, entries[e, RECEIVER]
                        size += 1
                    e = following[e]
    return active[:count]


@njit(cache=True, inline="always")
def _receive(i: int, j: int, left: np.ndarray, entries: np.ndarray, head: np.ndarray) -> None:
    """Move all that supplier j has left to receiver i, which may then have too much."""
    e = head[i] if left[i] < left[j] else -1
    while e >= 0 and entries[e, SUPPLIER] != j:
        e = entries[e, NEXT]
    if e < 0:
        e = head[-1]
        head[-1], entries[e, NEXT], head[i] = entries[e, NEXT], head[i], e
        entries[e, SUPPLIER], entries[e, RECEIVER] = j, i
    entries[e, AMOUNT] += left[j]
    left[i] -= left[j]
    left[j] = 0


@njit(cache=True, inline="always")
def _lowest(i: int, entries: np.ndarray, head: np.ndarray, height: np.ndarray) -> tuple[int, int]:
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
    start: np.ndarray,
    end: np.ndarray,
    adjacent: np.ndarray,
    active: np.ndarray,
    left: np.ndarray,
    entries: np.ndarray,
    head: np.ndarray,
    height: np.ndarray,
    work: int,
) -> None:
    """Let suppliers send, in turn, until about `work` edges are looked at or `entries` is full.

    A receiver that gets too much returns it to its lowest suppliers. Overwrites `left`, `entries`, `head`, `height`.
    """
    n = len(left)
    queue, current, done, size = np.empty(n, np.uint32), start[:n].copy(), 0, len(active)
    queue[:size] = active
    while size and work > 0:
        j = queue[done]
        done, size = done + 1 if done + 1 < n else 0, size - 1
        risen = False
        while left[j] and height[j] < CUT_OFF:
            if head[-1] < 0 or work <= 0:
                return
            k, last, own = np.uint64(current[j]), np.uint64(end[j]), height[j]
            while k < last and height[adjacent[k]] >= own:
                k += np.uint64(1)
            work -= np.int64(k) - current[j] + 8
            if k == last and risen:  # it may be cut off, and must not use up the others' time
                current[j], queue[done + size - (n if done + size >= n else 0)] = k, j
                size += 1
                break
            if k == last:  # no neighbour is lower, so rise above the lowest
                risen, least = True, np.int64(CUT_OFF) << 32
                for t in range(np.uint64(start[j]), last):
                    least = min(least, np.int64(height[adjacent[t]]) << 32 | (np.int64(t) - start[j]))
                work -= end[j] - start[j]
                height[j], k = min((least >> 32) + 1, CUT_OFF), np.uint64(start[j] + (least & 0xFFFFFFFF))
                if height[j] == CUT_OFF:
                    break
            current[j], i = k, adjacent[k]
            _receive(i, j, left, entries, head)
            while left[i] <= 0:
                e, before = _lowest(i, entries, head, height)
                if left[i] == 0:
                    break
                back, amount = entries[e, SUPPLIER], min(-left[i], entries[e, AMOUNT])
                if left[back] == 0 and back != j:
                    queue[done + size - (n if done + size >= n else 0)] = back
                    size += 1
                left[i] += amount
                left[back] += amount
                entries[e, AMOUNT] -= amount
                if entries[e, AMOUNT] == 0:
                    if before < 0:
                        head[i] = entries[e, NEXT]
                    else:
                        entries[before, NEXT] = entries[e, NEXT]
                    entries[e, NEXT], head[-1] = head[-1], e
