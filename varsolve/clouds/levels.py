"""The optimal classifier, as a level for each ball, and the optimal attack, as mass moved between conflicting atoms.

Under the 0-1 loss the levels are ±∞, and the atoms that are lost form a vertex cover of the conflicts.
"""

from typing import NamedTuple

import numpy as np

from varsolve.clouds.flows import Flows
from varsolve.losses import log_odds

_BITS = 61  # all capacities of one class sum to less than 2⁶¹, or else to one more for each node


class BallLevels(NamedTuple):
    """Each node's `level`, the `pairs` of nodes that meet, shape (2, m), and the `share` that each sends there."""

    level: np.ndarray
    pairs: np.ndarray
    share: np.ndarray


def cover(flows: Flows, weight: np.ndarray, label: np.ndarray) -> BallLevels:
    """Return a vertex cover of least weight; among several, the one that keeps most of the heavier class."""
    heavier = int(weight[label].sum() > weight[~label].sum())
    capacity = _whole(np.ldexp(weight, _BITS - np.frexp(weight.sum())[1]))
    pairs, amount, side = flows.maximum(capacity, heavier)
    return BallLevels(np.where(side == heavier, np.inf, -np.inf), pairs, amount / capacity[pairs])


def nested_covers(flows: Flows, weight: np.ndarray, label: np.ndarray) -> BallLevels:
    """Return the levels that minimise every surrogate risk.

    A group of atoms with masses w0 and w1 has the one level log(w1/w0) if class 1, scaled to w0, can all be sent to
    class 0. If not, the minimum cut parts the atoms above that level from those below. All groups are cut at once.
    """
    n = len(weight)
    level, floor, ceiling = np.empty(n), np.full(n, -np.inf), np.full(n, np.inf)
    nodes, group, found = np.arange(n), flows.parts(), [(np.zeros((2, 0), np.intp), np.zeros((2, 0)))]
    while len(nodes):
        group = (np.cumsum(np.bincount(group) > 0) - 1)[group]
        count, own = int(group.max()) + 1, label[nodes].astype(np.intp)
        total = np.bincount(2 * group + own, weight[nodes], 2 * count).reshape(count, 2)
        logit = log_odds(*total.T)
        level[nodes] = logit[group].clip(floor[nodes], ceiling[nodes])  # so that rounding cannot swap two levels
        if not np.isfinite(logit).any():
            break
        # Each class is scaled by the other's total and a power of 2, which is exact for whole weights.
        mantissa, exponent = np.frexp(total)
        scaled = np.ldexp(weight[nodes], _BITS - count.bit_length() - exponent[group, own]) * mantissa[group, 1 - own]
        capacity, member = np.ones(n, np.int64), np.full(n, -1)
        capacity[nodes], member[nodes] = _whole(scaled), group
        if len(found) > 1:
            flows.prune(member)
        pairs, amount, above = flows.maximum(capacity, 1)

        offered, sent = np.zeros(2 * count, np.int64), np.zeros(count, np.int64)
        np.add.at(offered, 2 * group + own, capacity[nodes])
        np.add.at(sent, member[pairs[0]], amount)
        most, size = offered.reshape(count, 2).min(axis=1), np.bincount(group)
        parted = (most - sent > (most >> 50) + size) & (np.bincount(group, above[nodes]) % size > 0)
        settled = ~parted[member[pairs[0]]]
        found.append((pairs[:, settled], amount[settled] / capacity[pairs[:, settled]]))
        nodes, group = nodes[parted[group]], group[parted[group]]
        up = above[nodes]
        floor[nodes[up]], ceiling[nodes[~up]], group = level[nodes[up]], level[nodes[~up]], 2 * group + up
    return BallLevels(level, *(np.concatenate(part, axis=1) for part in zip(*found, strict=True)))


def _whole(capacity: np.ndarray) -> np.ndarray:
    """Round down, but not to 0, so that even the lightest atom ends up on the level of a rival."""
    return np.maximum(capacity.astype(np.int64), 1)
