"""The optimal classifier, as a level for each ball, and the optimal attack, as mass moved between conflicting atoms.

Under the 0-1 loss the levels are ±∞, and the atoms that are lost form a vertex cover of the conflicts.
"""

import math
from typing import NamedTuple

import numpy as np

from varsolve.clouds.flows import Flows, suitable
from varsolve.losses import log_odds
from varsolve.neighbours import Graph

_BITS = 61  # all capacities of one class sum to less than 2⁶¹, or else to one more for each node
_TOGETHER = 2**14  # the nodes whose flows fit the cache
_INFINITIES = np.array([-np.inf, np.inf])


class BallLevels(NamedTuple):
    """Each node's `level`, the `pairs` of nodes that meet, shape (2, m), and the `share` that each sends there."""

    level: np.ndarray
    pairs: np.ndarray
    share: np.ndarray


def cover(graph: Graph, weight: np.ndarray) -> BallLevels:
    """Return a vertex cover of least weight; among several, the one that keeps most of the heavier class."""
    zeros, ones = weight[: graph.rows].sum(), weight[graph.rows :].sum()
    heavier, capacity = int(ones > zeros), _whole(np.ldexp(weight, _BITS - math.frexp(zeros + ones)[1]))
    pairs, amount, side = suitable(graph)(graph).maximum(capacity, heavier)
    return BallLevels(_INFINITIES.take(side == heavier), pairs, amount / capacity.take(pairs))


def nested_covers(graph: Graph, weight: np.ndarray) -> BallLevels:
    """Return the levels that minimise every surrogate risk.

    A group of atoms with masses w0 and w1 has the one level log(w1/w0) if class 1, scaled to w0, can all be sent to
    class 0. If not, the minimum cut parts the atoms above that level from those below. The two parts of a large graph
    become graphs of their own, which soon fit the cache.
    """
    kind, level, found = suitable(graph), np.empty(len(weight)), []
    pending = [(graph, np.arange(len(weight)), -np.inf, np.inf)]
    while pending:
        graph, nodes, floor, ceiling = pending.pop()
        (level[nodes], pairs, share), group = _cut(kind(graph), weight.take(nodes), floor, ceiling)
        found.append((nodes.take(pairs), share))
        for half in range(group.max() + 1):
            part = nodes.compress(inside := group == half)
            smaller, middle = graph.induced(inside[: graph.rows], inside[graph.rows :]), float(level[part[0]])
            pending.append((smaller, part, middle, ceiling) if half else (smaller, part, floor, middle))
    return BallLevels(level, *_joined(found))


def _cut(flows: Flows, weight: np.ndarray, low: float, high: float) -> tuple[BallLevels, np.ndarray]:
    """Cut all groups of a graph at once, until none parts; or cut a large graph just once.

    Return the levels so far, between `low` and `high`, and each node's group: 0 below the cut, 1 above, −1 if settled.
    """
    n, found = len(weight), [(np.zeros((2, 0), np.intp), np.zeros((2, 0)))]
    level, capacity, member = np.where(np.arange(n) < flows.rows, low, high), np.ones(n, np.int64), flows.joined() - 1
    nodes, count = (member >= 0).nonzero()[0], int(member.max()) + 1
    group, floor, ceiling = member.take(nodes), np.full(count, low), np.full(count, high)
    while count:
        own, slot = weight.take(nodes), 2 * group + (nodes >= flows.rows)
        total = np.bincount(slot, own, 2 * count).reshape(count, 2)
        logit = np.minimum(np.maximum(log_odds(*total.T), floor), ceiling)  # so that rounding cannot swap two levels
        level[nodes] = logit.take(group)
        # Each class is scaled by the other's total and a power of 2, which is exact for whole weights.
        mantissa, exponent = np.frexp(total)
        own = np.ldexp(own, (_BITS - count.bit_length() - exponent).take(slot)) * mantissa.take(slot ^ 1)
        capacity[nodes] = own = _whole(own)
        pairs, amount, above = flows.maximum(capacity, 1)

        offered, sent, carrier = np.zeros(2 * count, np.int64), np.zeros(count, np.int64), member.take(pairs[0])
        np.add.at(offered, slot, own)
        np.add.at(sent, carrier, amount)
        most, half = np.minimum(offered[::2], offered[1::2]), 2 * group + above.take(nodes)
        below, over = np.bincount(half, minlength=2 * count).reshape(count, 2).T
        parted = (most - sent > (most >> 50) + below + over) & (below * over > 0)
        settled = (~parted).take(carrier).nonzero()[0]
        pairs = pairs.take(settled, axis=1)
        found.append((pairs, amount.take(settled) / capacity.take(pairs)))

        halves = parted.repeat(2)
        member[nodes] = group = (halves.cumsum() * halves - 1).take(half)
        if not (count := int(np.count_nonzero(halves))) or len(nodes) > _TOGETHER:
            break
        floor, ceiling = np.array([[floor, logit], [logit, ceiling]]).mT.reshape(2, -1).compress(halves, axis=1)
        nodes, group = nodes.compress(group >= 0), group.compress(group >= 0)
        flows.prune(member)
    return BallLevels(level, *_joined(found)), member


def _joined(found: list[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(part, axis=1) for part in zip(*found, strict=True)]


def _whole(capacity: np.ndarray) -> np.ndarray:
    """Round down, but not to 0, so that even the lightest atom ends up on the level of a rival."""
    return np.maximum(capacity.astype(np.int64), 1)
