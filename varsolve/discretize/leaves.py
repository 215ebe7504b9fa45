"""The shares of the balls in a forest's leaves: exact ones for an upper bound, and relaxed ones for a lower bound.

With the exact shares, a classifier on the sites is a real one. For the lower bound, think of a leaf as an interval
that is sorted by the classifier's value. A ball that fills the share φ of the leaf does best on the φ at its own
class's end, and better still when squeezed into less. So no real classifier beats the optimum on those intervals. That
is exact in a leaf which one class rules, however many edges cross it, so only the boundary needs small cells.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from varsolve import geometry
from varsolve.discretize.balls import spans
from varsolve.discretize.covers import Covers, Entries, Shares
from varsolve.discretize.forest import Forest
from varsolve.sites import Tree

_FILLS = np.array([1 / 32, 1 / 8, 1 / 3, 2 / 3])  # an interval is cut once for the fills between two of these


class Leaves:
    """The live leaves of a forest as it is now. One that a single edge crosses is cut along it, into two sites.

    So is a leaf that two disjoint balls cross, into three. Other leaves are one site each.
    """

    def __init__(self, forest: Forest, since: int = 0) -> None:
        """Leave out the cubes before the number `since`."""
        self.forest, self.live = forest, forest.live[forest.live >= since]
        self.met = forest.meetings.take(forest.meetings.cube >= since) if since else forest.meetings
        self.count = len(self.live)
        number = np.empty(len(forest.side), np.int32)
        number[self.live] = np.arange(self.count)
        self.leaf = number[self.met.cube]  # of each meeting
        self.volume = forest.unit * forest.side[self.live] ** forest.balls.d
        self.covers = Covers(forest.covers, forest.ancestors(self.live), forest.present)
        self.cutters = self._cutters()
        self.part = np.zeros(len(self.leaf), np.int8)  # 1 or 2 for a meeting that cuts out a part
        for c, cutter in enumerate(self.cutters.T):
            self.part[cutter[cutter >= 0]] = 1 + c
        exists, self.fills = np.ones((self.count, 3), bool), np.empty((self.count, 3))
        exists[:, 1:], self.fills[:, 1:] = self.cutters >= 0, np.append(self.met.fill, 0)[self.cutters]
        self.site = np.where(exists, np.cumsum(exists).reshape(-1, 3) - 1, -1)
        sliver = 1e-150 * (exists[:, 1] & ~exists[:, 2])  # one edge always leaves a rest, however it rounds
        self.fills[:, 0] = np.maximum(1 - (self.fills[:, 1] + self.fills[:, 2]), sliver)

    def _cutters(self) -> np.ndarray:
        """Return, for each leaf, up to two meetings along whose balls it is cut, or −1."""
        forest, cutters = self.forest, np.full((self.count, 2), -1)
        edges = np.bincount(self.leaf[~self.met.full], minlength=self.count)
        crossing = np.flatnonzero(~self.met.full & (edges <= 2)[self.leaf])
        leaf = self.leaf[crossing]
        cutters[leaf, 0] = crossing
        second = cutters[leaf, 0] != crossing
        cutters[leaf[second], 1] = crossing[second]
        two = np.flatnonzero(edges == 2)
        a, b = self.met.atom[cutters[two]].T
        distance = geometry.length(forest.centres[a] - forest.centres[b], forest.balls.ball.norm) / forest.radius
        cutters[two[geometry.within(distance, 2, forest.slack[a] + forest.slack[b], closed=False)]] = -1
        return cutters

    def tree(self, merged: np.ndarray | None = None) -> Tree:
        """Return the sites; with `merged`, after site j has become part of `merged[j]`."""
        forest, balls = self.forest, self.forest.balls
        cutter, site = (np.full((len(forest.side), width), -1, np.int32) for width in (2, 3))
        cutter[self.live] = np.r_[self.met.atom, -1][self.cutters]
        site[self.live] = np.where(
            self.site < 0, -1, balls.first + (self.site if merged is None else merged[self.site])
        )
        cubes = forest.corner, forest.side, forest.child.copy()
        return Tree(*balls.layout, forest.origin, forest.step, *cubes, cutter, site)

    @cached_property
    def exact(self) -> Shares:
        """The true shares of the sites."""
        return self._on_sites(self.density(0))

    @cached_property
    def inner(self) -> Shares:
        """The shares that each ball has everywhere in a site."""
        return self._on_sites(self.density(1) * (self.met.full | (self.part > 0)))

    def density(self, column: int) -> np.ndarray:
        """Return the mean (0), the least (1) or the greatest (2) density of each meeting."""
        return self.met.density[:, column] if self.met.density.size else np.ones(len(self.leaf))

    def _on_sites(self, density: np.ndarray) -> Shares:
        leaf, part = np.nonzero(self.site >= 0)
        start = self.site[self.leaf, self.part]
        stop = np.where(self.met.full, self.site.max(axis=1, initial=0)[self.leaf], start) + 1
        share, fills = self.volume[self.leaf] * self.met.fill * density, self.fills[leaf, part]
        found = (np.flatnonzero(present[self.met.atom] & (share > 0)) for present in self.forest.present)
        return self._shares(leaf, fills, [(k, start[k], stop[k], share[k]) for k in found])

    @cached_property
    def relaxed(self) -> tuple[Shares, np.ndarray]:
        """The shares on the pieces of the intervals, and the site of each piece."""
        met, share, fill = self.met, self.volume[self.leaf] * self.met.fill, self.met.fill
        if met.density.size:  # a smooth density on a whole leaf is no worse than its peak on a part; others count least
            mean, least, peak = met.density.T
            smooth = met.full & (self.cutters[self.leaf, 0] < 0) & (2 * least > peak)
            share, fill = share * np.where(smooth, mean, least), np.where(smooth, mean / np.maximum(peak, 1e-300), fill)
        # Balls that only touch may have fills that sum to more than 1 by rounding, and a jump of Ψ would count that.
        rounding = self.forest.slack[met.atom] * self.forest.radius / self.forest.side[met.cube]
        fill = np.where(met.full, fill, fill * (1 - np.minimum(rounding + geometry.ROUNDING, 1e-3)))
        cuts, ends = np.ones((self.count, 2, len(_FILLS) + 1)), []  # the least fill of each size, from either end
        for label, present in enumerate(self.forest.present):
            k = np.flatnonzero(present[met.atom] & (share > 0))
            low = np.where(self.part[k] > 0, self.part[k] == 1, label == 1)
            ends.append((k, low))
            slot = (2 * self.leaf[k] + ~low) * cuts.shape[2] + _FILLS.searchsorted(fill[k])
            np.minimum.at(cuts.ravel(), slot, fill[k])
        cuts[:, 1] = 1 - cuts[:, 1]
        cuts = np.sort(np.column_stack([np.zeros(self.count), *cuts.swapaxes(0, 1), np.ones(self.count)]))
        leaf, column = (cuts[:, 1:] > cuts[:, :-1]).nonzero()
        bottom, top = cuts[leaf, column], cuts[leaf, column + 1]
        middle = (bottom + top) / 2
        part = np.where(middle < self.fills[leaf, 1], 1, 2 * (middle > 1 - self.fills[leaf, 2]))

        # A ball gets the whole pieces within its fill, from its own end on.
        first, found = leaf.searchsorted(np.arange(self.count + 1)), []
        for k, low in ends:
            start, stop, place = first[self.leaf[k]], first[self.leaf[k] + 1], np.where(low, fill[k], 1 - fill[k])
            at = _first_above(top, start, stop, place)
            after = at + ((at < stop) & (bottom.take(at, mode="clip") < place))
            found.append((k, np.where(low, start, after), np.where(low, at, stop), share[k]))
        return self._shares(leaf, top - bottom, found), self.site[leaf, part]

    def _shares(self, leaf: np.ndarray, fills: np.ndarray, runs: Sequence[tuple[np.ndarray, ...]]) -> Shares:
        """Return the shares on sites with these `fills` of their leaves.

        Each class has meetings, and for each a start, a stop and a share that is spread evenly over those sites.
        """
        edges = []
        for meeting, start, stop, share in runs:
            count = stop - start
            k, site = np.arange(len(count)).repeat(count), spans(start, count)
            value = fills[site]
            value *= (share / np.maximum(np.bincount(k, value, len(count)), 1e-300))[k]
            edges.append(Entries(self.met.atom[meeting][k], site, value))
        return Shares(self.covers, edges, leaf, fills * self.volume[leaf])

    @cached_property
    def depth(self) -> np.ndarray:
        """The number of balls that meet each leaf."""
        return self.covers.sums(np.ones(self.forest.balls.n)) + np.bincount(self.leaf, minlength=self.count)


def _first_above(values: np.ndarray, start: np.ndarray, stop: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Return the first index from each `start` on whose value is above `level`, or `stop`. Each such run increases."""
    for power in reversed(range(int((stop - start).max(initial=0)).bit_length())):
        ahead = start + (2**power - 1)
        start = start + 2**power * ((ahead < stop) & (values.take(ahead, mode="clip") <= level))
    return start
