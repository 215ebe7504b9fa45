"""The shares of the balls in a forest's leaves: exact ones for an upper bound, and relaxed ones for a lower bound.

With the exact shares, a classifier on the sites is a real one. For the lower bound, think of a leaf as an interval
that is sorted by the classifier's value. A ball that fills the share φ of the leaf does best on the φ at its own
class's end, and better still when squeezed into less. So no real classifier beats the optimum on those intervals. That
is exact in a leaf which one class rules, however many edges cross it, so only the boundary needs small cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from varsolve import geometry
from varsolve.discretize.forest import Forest
from varsolve.sites import Tree

_FILLS = np.array([1 / 64, 1 / 8, 1 / 2])  # an interval is cut once for the fills between two of these


@dataclass(frozen=True, eq=False)
class Shares:
    """Class c's shares, atoms × sites, are direct[c] + covers·spread. Site j lies in the live leaf `leaf[j]`."""

    direct: tuple[sparse.coo_array, ...]
    covers: sparse.coo_array
    spread: sparse.csc_array
    leaf: np.ndarray

    def matrices(self, present: np.ndarray) -> list[sparse.csr_array]:
        """Return each class's shares in full, for the atoms on which it is `present`."""
        covers, spread = self.covers.tocsr(), self.spread.tocsr()
        whole = (sparse.diags_array(1.0 * mask, format="csr") @ covers @ spread for mask in present)
        return [direct.tocsr() + product for direct, product in zip(self.direct, whole, strict=True)]

    def gather(self, label: int, x: np.ndarray) -> np.ndarray:
        """Return a class's shares times x."""
        return np.atleast_1d(self.direct[label] @ x + self.covers @ (self.spread @ x))

    def scatter(self, weights: np.ndarray) -> np.ndarray:
        """Return the sum of each class's shares with these weights on the atoms, shape (2, sites)."""
        direct = np.stack([np.atleast_1d(w @ part) for w, part in zip(weights, self.direct, strict=True)])
        return direct + weights @ self.covers @ self.spread

    def merged(self, site: np.ndarray) -> "Shares":
        """Return the shares once site j has become part of `site[j]`."""
        shape = (len(site), site.max(initial=-1) + 1)
        merge = sparse.csr_array((np.ones(len(site)), site, np.arange(len(site) + 1)), shape)
        direct = (sparse.coo_array((K.data, (K.row, site[K.col])), (K.shape[0], shape[1])) for K in self.direct)
        return Shares(tuple(direct), self.covers, self.spread @ merge, np.zeros(shape[1], np.intp))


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
        self.ancestors, shape = forest.ancestors(self.live), (forest.balls.n, len(forest.side))
        self.covers = sparse.coo_array((np.ones(forest.covers.shape[1]), tuple(forest.covers)), shape)
        self.cutters = self._cutters()
        self.part = np.zeros(len(self.leaf), np.int8)  # 1 or 2 for a meeting that cuts out a part
        for c, cutter in enumerate(self.cutters.T):
            self.part[cutter[cutter >= 0]] = 1 + c
        exists = np.c_[np.ones(self.count, bool), self.cutters >= 0]
        self.site = np.where(exists, np.cumsum(exists).reshape(-1, 3) - 1, -1)
        cut_out = np.where(exists[:, 1:], np.r_[self.met.fill, 0][self.cutters], 0)
        sliver = 1e-150 * (exists.sum(axis=1) == 2)  # one edge always leaves a rest, however it rounds
        self.fills = np.c_[np.maximum(1 - cut_out.sum(axis=1), sliver), cut_out]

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

    def relaxed(self, sharp: np.ndarray) -> tuple[Shares, np.ndarray]:
        """Return the shares on the pieces of the intervals, and the site of each piece.

        Intervals are cut in the middle, and for the meetings that are `sharp`, shape (2, meetings). Others make do.
        """
        met, share, fill = self.met, self.volume[self.leaf] * self.met.fill, self.met.fill
        if met.density.size:  # a smooth density on a whole leaf is no worse than its peak on a part; others count least
            mean, least, peak = met.density.T
            smooth = met.full & (self.cutters[self.leaf, 0] < 0) & (2 * least > peak)
            share, fill = share * np.where(smooth, mean, least), np.where(smooth, mean / np.maximum(peak, 1e-300), fill)
            sharp = sharp | smooth
        # Complex numbers sort by their real parts first: here the leaf, and then the place in its interval.
        crowded = np.flatnonzero(np.bincount(self.leaf[~met.full & (self.part == 0)]))
        cuts, ends = [np.arange(self.count) + 0j, crowded + 0.5j, np.arange(self.count) + 1j], []
        for label, present in enumerate(self.forest.present):
            k = np.flatnonzero(present[met.atom] & (share > 0))
            low = np.where(self.part[k] > 0, self.part[k] == 1, label == 1)
            place = self.leaf[k] + 1j * np.where(low, fill[k], 1 - fill[k])
            wanted = np.flatnonzero(sharp[label, k] | (self.part[k] > 0))
            kind = 2 * np.searchsorted(_FILLS, fill[k[wanted]]) + low[wanted]
            cuts.append(place[wanted[_least_in_groups(kind + 16.0 * self.leaf[k[wanted]], fill[k[wanted]])]])
            ends.append((k, low, place))
        cut = np.sort(np.concatenate(cuts), kind="stable")  # which merges the sorted runs
        cut = cut[np.diff(cut, prepend=-1) != 0]
        first, piece = np.flatnonzero(cut.imag == 0), np.flatnonzero(cut.imag < 1)
        leaf, middle = cut.real[piece].astype(np.int32), (cut.imag[piece] + cut.imag[piece + 1]) / 2
        last, spans = np.r_[first[1:], len(cut)] - 1, []
        for k, low, place in ends:
            at, own = np.minimum(np.searchsorted(cut, place), len(cut) - 1), self.leaf[k]
            start, stop = np.where(low, first[own], at), np.where(low, at - (cut[at] != place), last[own])
            spans.append((k, start - own, stop - own, share[k]))  # each leaf has one more cut than it has pieces
        part = (middle < self.fills[leaf, 1]) + 2 * (
            (middle > 1 - self.fills[leaf, 2]) & (middle >= self.fills[leaf, 1])
        )
        return self._shares(leaf, np.diff(cut.imag)[piece], spans), self.site[leaf, part]

    def _shares(self, leaf: np.ndarray, fills: np.ndarray, spans: Sequence[tuple[np.ndarray, ...]]) -> Shares:
        """Return the shares on sites with these `fills` of their leaves.

        Each class has meetings, and for each a start, a stop and a share that is spread evenly over those sites.
        """
        direct = []
        for meeting, start, stop, share in spans:
            count = stop - start
            k = np.repeat(np.arange(len(count), dtype=np.int32), count)
            site = (np.arange(len(k)) + (stop - np.cumsum(count))[k]).astype(np.int32)
            values = fills[site] * (share / np.maximum(np.bincount(k, fills[site], len(count)), 1e-300))[k]
            shape = self.forest.balls.n, len(leaf)
            direct.append(sparse.coo_array((values, (self.met.atom[meeting][k], site)), shape))
        parts = sparse.csc_array((fills * self.volume[leaf], leaf, np.arange(len(leaf) + 1)), (self.count, len(leaf)))
        return Shares(tuple(direct), self.covers, self.ancestors @ parts, leaf)

    @cached_property
    def depth(self) -> np.ndarray:
        """The number of balls that meet each leaf."""
        covers = np.bincount(self.forest.covers[1], minlength=len(self.forest.side))
        return covers @ self.ancestors + np.bincount(self.leaf, minlength=self.count)


def _least_in_groups(group: np.ndarray, value: np.ndarray) -> np.ndarray:
    """Return the index of the least value in each group."""
    order = np.argsort(group + 1j * value, kind="stable")
    return order[np.diff(group[order], prepend=-1) != 0]
