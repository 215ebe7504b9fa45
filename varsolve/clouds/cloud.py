"""Atoms with their conflicts: the optimal levels, the discrete problem and the classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from varsolve import checks
from varsolve.atoms import Atoms
from varsolve.clouds.flows import Flows
from varsolve.clouds.levels import BallLevels, cover, nested_covers
from varsolve.geometry import Ball
from varsolve.limits import Limits
from varsolve.losses import log_odds
from varsolve.neighbours import Budget, Graph, Pairs, Subset, find_pairs, greatest_distance, least_distance
from varsolve.neighbours.base import BLOCK, slices
from varsolve.neighbours.search import local_order
from varsolve.objective import Discrete
from varsolve.rows import SparseRows
from varsolve.sites import Voronoi

_PER_ROW = 128  # conflicts in a first try on a dense graph
_BYTES_PER_ATOM = 400
_BYTES_PER_CONFLICT = 17  # its end and rank, a copy for one radius, and both directions in a network


class _Reaching(SparseRows):
    """Rows that reach their own sites, so that the normal form of a worst case is just their pattern."""

    def capacities(self, share: float, p: float, own: bool) -> SparseRows:
        if p:
            return super().capacities(share, p, own)
        K = self.matrix
        pattern = sparse.csr_array((np.ones(K.nnz), K.indices, K.indptr), K.shape)
        return SparseRows(self.label, share * self.mass, self.site, pattern)


@dataclass(frozen=True, eq=False)
class Cloud:
    """Atoms, with the distances between their classes up to some radius.

    Each class on an atom is a *node*, those of class 0 first. `atom` has each one's atom; `split` counts class 0's.
    """

    atoms: Atoms
    atom: np.ndarray
    split: int
    norm: float
    near: Pairs

    @classmethod
    def measured(cls, atoms: Atoms, balls: Sequence[Ball], limits: Limits, as_sites: float = 0) -> "Cloud":
        """Return the cloud for all these balls, which have one norm, from one pass over the distances.

        There must be room for `as_sites` times a stored site for each conflict.
        """
        order = local_order(atoms.points)
        zeros, ones = (Subset(atoms.points, order.compress((w > 0).take(order))) for w in atoms.mass)
        fixed = 2 * atoms.points.nbytes + _BYTES_PER_ATOM * len(atoms.points)
        budget = Budget(limits, fixed=fixed, eps=max(ball.eps for ball in balls))
        budget = replace(budget, each=as_sites * budget.each or _BYTES_PER_CONFLICT)
        near = find_pairs(zeros, ones, [*balls, *map(_doubled, balls)], budget)
        return cls(atoms, np.concatenate([zeros.rows, ones.rows]), len(zeros), balls[0].norm, near)

    def conflicts(self, ball: Ball) -> Graph:
        """Return the nodes of class 1, counted from 0, whose balls overlap that of each node of class 0."""
        return self.near.within(_doubled(ball))

    @cached_property
    def label(self) -> np.ndarray:
        """Whether each node is of class 1."""
        return np.arange(len(self.atom)) >= self.split

    @cached_property
    def weight(self) -> np.ndarray:
        """Each node's mass, on the user's scale."""
        return self.atoms.mass.take(self.atom + len(self.atoms.points) * self.label)

    @cached_property
    def distances(self) -> tuple[float, float]:
        """The least and the greatest distance between the classes."""
        zeros, ones = (Subset(self.atoms.points, rows) for rows in np.split(self.atom, [self.split]))
        rank, among = self.near.rank, None
        if len(rank):  # the nearest pair is in the smallest ball that holds any
            among = np.flatnonzero(np.diff(self.near.within(self.near.balls[rank.min()]).indptr))
        least = least_distance(zeros if among is None else Subset(zeros.points, zeros.rows[among]), ones, self.norm)
        return least, greatest_distance(zeros, ones, self.norm)

    def notes(self, conflicts: Graph) -> tuple[str, ...]:
        """Return a warning if there are pairs, but none or all of them conflict."""
        count = self.split * (len(self.atom) - self.split)
        if not count or 0 < len(conflicts) < count:
            return ()
        least, greatest = self.distances
        return (
            f"{'Every' if len(conflicts) else 'No'} pair of points of opposite classes is within 2 eps. "
            f"Their distances range from {least:.4g} to {greatest:.4g}, so eps may be in the wrong units.",
        )

    def optimum(self, graph: Graph, nested: bool) -> BallLevels:
        """Return the optimal levels for these conflicts, under the 0-1 loss or if `nested` under all others.

        The risk on the sites of the returned pairs is that on all space: no other conflict asks more of any ball.
        """
        columns = len(self.atom) - self.split
        dense = 2 * len(graph) > self.split * columns and columns > 8 * _PER_ROW
        # Where most pairs conflict, the optimum for a few of them tends to respect the rest, and is then theirs too.
        for some in [graph.thinned(_PER_ROW), graph] if dense else [graph]:
            level, pairs, share = (nested_covers if nested else cover)(Flows.on(some, columns), self.weight, self.label)
            if (self.best_reply(graph, level, 0) <= level[: self.split]).all():
                break
        else:
            raise RuntimeError("the levels of two conflicting points cross")
        idle = self._witnesses(graph, level, pairs)
        return BallLevels(level, np.concatenate([pairs, idle], axis=1), np.concatenate([share, 0 * idle], axis=1))

    def problem(self, pairs: np.ndarray, sites: Voronoi) -> Discrete:
        """Return the problem whose sites are the atoms, then the midpoints of these pairs of nodes, shape (2, m)."""
        n, m = len(self.atoms.points), pairs.shape[1]
        mass, blocks = self.weight / checks.total(self.weight), []
        for label, nodes in enumerate([slice(0, self.split), slice(self.split, len(mass))]):
            if size := len(own := self.atom[nodes]):
                row = np.concatenate([np.arange(size), pairs[label] - nodes.start])
                site = np.concatenate([own, np.arange(n, n + m)])
                K = sparse.csr_array((1 / np.bincount(row)[row], (row, site)), (size, n + m))
                blocks.append(_Reaching(label, mass[nodes], own, K))
        return Discrete(tuple(blocks), n + m, sites)

    def best_reply(self, graph: Graph, level: np.ndarray, label: int) -> np.ndarray:
        """Return the best level for each node of one class that its neighbours' levels leave it."""
        if not label:
            return graph.row_maxima(level[self.split :])
        return -graph.column_maxima(-level[: self.split], len(level) - self.split)

    def classifier(self, ball: Ball, level: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, Voronoi]:
        """Return the log-odds on the atoms and the midpoints of the pairs, and those sites as a classifier.

        Each level, unless it is the best possible for its node, must be shared by both ends of one of the pairs.
        """
        n, values = len(self.atoms.points), np.unique(level)
        logit, covering = np.empty(n + pairs.shape[1]), self.near.within(ball)
        zeros, ones = np.split(self.atom, [self.split])
        # An atom is a site of its own, and does as well as the other class's balls around it allow.
        logit[ones] = ceiling = self.best_reply(covering, level, 1)
        logit[zeros] = self.best_reply(covering, level, 0)
        if len(both := np.flatnonzero(self.atoms.mass[0, ones])):
            own = log_odds(*self.atoms.mass[:, ones[both]])
            logit[ones[both]] = np.minimum(np.maximum(own, logit[ones[both]]), ceiling[both])
        node_rank, rank = np.searchsorted(values, level), np.repeat([[len(values)], [-1]], n, axis=1)
        rank[0, zeros], rank[1, ones] = np.split(node_rank, [self.split])
        sites = Voronoi(self.atoms.points, self.atom[pairs], np.empty(len(values), np.intp), self.norm, rank)
        logit[n:], tight = level[pairs[0]], level[pairs[0]] == level[pairs[1]]
        sites.anchors[node_rank[pairs[0][tight]]] = n + np.flatnonzero(tight)
        for end, infinity in (0, -np.inf), (-1, np.inf):
            if values[end] == infinity:
                sites.anchors[end] = np.argmax(logit[:n] == infinity)
        loose = n + np.flatnonzero(~tight)
        for part in slices(len(loose), 16 * BLOCK / sites.dimension):
            logit[loose[part]] = logit[sites.locate(sites.boxes(loose[part])[0])]
        return logit, sites

    def _witnesses(self, graph: Graph, level: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Return a conflict on its own level for each node that suffers a loss, but is too light to carry any flow."""
        wanted, rival = level != np.where(self.label, np.inf, -np.inf), np.full(len(level), -1)
        wanted[pairs] = False
        for i, j in graph.blocks() if wanted.any() else ():
            tight = np.flatnonzero(level[i] == level[j + self.split])
            rival[i[tight]], rival[j[tight] + self.split] = j[tight] + self.split, i[tight]
        nodes = np.flatnonzero(wanted)
        return np.sort([nodes, rival[nodes]], axis=0)


def _doubled(ball: Ball) -> Ball:
    return replace(ball, eps=2 * ball.eps)
