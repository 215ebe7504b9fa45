"""Atoms with their conflicts: the optimal levels, the discrete problem and the classifier."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varsolve import checks
from varsolve.atoms import Atoms
from varsolve.blocks import slices
from varsolve.clouds.levels import BallLevels, cover, nested_covers
from varsolve.clouds.rows import Reaching
from varsolve.geometry import Ball
from varsolve.limits import Limits
from varsolve.losses import log_odds
from varsolve.neighbours import Budget, Graph, Pairs, Subset, find_pairs, greatest_distance, least_distance
from varsolve.neighbours.base import BLOCK
from varsolve.neighbours.search import local_order
from varsolve.objective import Discrete
from varsolve.sites import Voronoi

_PER_ROW = 128  # conflicts in a first try on a dense graph
_BYTES_PER_ATOM = 400
_BYTES_PER_CONFLICT = 17  # its end and rank, a copy for one radius, and both directions in a network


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
        each = as_sites * Budget.each or _BYTES_PER_CONFLICT
        budget = Budget(limits, each, fixed, max(ball.eps for ball in balls))
        near = find_pairs(zeros, ones, [*balls, *map(_doubled, balls)], budget)
        return cls(atoms, np.concatenate([zeros.rows, ones.rows]), len(zeros), balls[0].norm, near)

    def conflicts(self, ball: Ball) -> Graph:
        """Return the nodes of class 1, counted from 0, whose balls overlap that of each node of class 0."""
        return self.near.within(_doubled(ball))

    @cached_property
    def weight(self) -> np.ndarray:
        """Each node's mass, on the user's scale."""
        return np.concatenate(
            [w.take(atoms) for w, atoms in zip(self.atoms.mass, self._halves(self.atom), strict=True)]
        )

    @cached_property
    def distances(self) -> tuple[float, float]:
        """The least and the greatest distance between the classes."""
        zeros, ones = (Subset(self.atoms.points, rows) for rows in self._halves(self.atom))
        rank, among = self.near.rank, None
        if len(rank):  # the nearest pair is in the smallest ball that holds any
            among = np.flatnonzero(np.diff(self.near.within(self.near.balls[rank.min()]).indptr))
        least = least_distance(zeros if among is None else Subset(zeros.points, zeros.rows[among]), ones, self.norm)
        return least, greatest_distance(zeros, ones, self.norm)

    def notes(self, conflicts: Graph) -> tuple[str, ...]:
        """Return a warning if there are pairs, but none of them conflict, or several that all do."""
        count = conflicts.rows * conflicts.columns
        if not count or 0 < len(conflicts) < max(count, 2):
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
        dense = 2 * len(graph) > graph.rows * graph.columns and graph.columns > 8 * _PER_ROW
        # Where most pairs conflict, the optimum for a few of them tends to respect the rest, and is then theirs too.
        for some in [graph.thinned(_PER_ROW), graph] if dense else [graph]:
            level, pairs, share = (nested_covers if nested else cover)(some, self.weight)
            if graph.descends(*self._halves(level)):
                break
        else:
            raise RuntimeError("the levels of two conflicting points cross")
        if (idle := self._witnesses(graph, level, pairs)) is not None:
            pairs, share = np.concatenate([pairs, idle], axis=1), np.concatenate([share, 0 * idle], axis=1)
        return BallLevels(level, pairs, share)

    def problem(self, pairs: np.ndarray, sites: Voronoi) -> Discrete:
        """Return the problem whose sites are the atoms, then the midpoints of these pairs of nodes, shape (2, m)."""
        n, mass = len(self.atoms.points), checks.normalised(self.weight)
        classes = zip(self._halves(mass), self._halves(self.atom), [pairs[0], pairs[1] - self.split], strict=True)
        rows = tuple(Reaching.of(label, w, atom, row, n) for label, (w, atom, row) in enumerate(classes) if len(w))
        return Discrete(rows, n + pairs.shape[1], sites)

    def best_replies(self, blocks: Iterable[tuple[np.ndarray, np.ndarray]], level: np.ndarray) -> np.ndarray:
        """Return the best level for each node that those of its neighbours, in these blocks of pairs, leave it."""
        best = self._unopposed.copy()
        (floor, ceiling), (zeros, ones) = self._halves(best), self._halves(level)
        for i, j in blocks:
            np.maximum.at(floor, i, ones.take(j))
            np.minimum.at(ceiling, j, zeros.take(i))
        return best

    def classifier(self, ball: Ball, level: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, Voronoi]:
        """Return the log-odds on the atoms and the midpoints of the pairs, and those sites as a classifier.

        Each level, unless it is the best possible for its node, must be shared by both ends of one of the pairs.
        """
        n, (zeros, ones) = len(self.atoms.points), self._halves(self.atom)
        logit, ends = np.empty(n + pairs.shape[1]), level.take(pairs)
        # An atom is a site of its own, and does as well as the other class's balls around it allow.
        floor, ceiling = self._halves(self.best_replies(self.near.blocks(ball), level))
        logit[ones], logit[zeros], logit[n:] = ceiling, floor, ends[0]
        if len(level) > n:  # some atoms have both classes
            both = self.atoms.mass[0].take(ones).nonzero()[0]
            own = log_odds(*self.atoms.mass[:, ones[both]])
            logit[ones[both]] = np.minimum(np.maximum(own, logit[ones[both]]), ceiling[both])

        values, node_rank = _ranked(level)
        rank, anchors, tight = np.empty((2, n), node_rank.dtype), np.empty(len(values), np.intp), ends[0] == ends[1]
        rank[0], rank[1] = len(values), -1
        rank[0][zeros], rank[1][ones] = self._halves(node_rank)
        anchors[node_rank.take(pairs[0].compress(tight))] = n + tight.nonzero()[0]
        for end, infinity in (0, -np.inf), (-1, np.inf):
            if values[end] == infinity:
                anchors[end] = (logit[:n] == infinity).argmax()
        sites = Voronoi(self.atoms.points, self.atom.take(pairs), anchors, self.norm, rank)
        loose = n + (~tight).nonzero()[0]
        for part in slices(len(loose), 16 * BLOCK / sites.dimension):
            logit[loose[part]] = logit[sites.locate(sites.boxes(loose[part])[0])]
        return logit, sites

    @cached_property
    def _unopposed(self) -> np.ndarray:
        """The level of each node if it had no conflicts."""
        level = np.full(len(self.atom), np.inf)
        level[: self.split] = -np.inf
        return level

    def _halves(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values[: self.split], values[self.split :]

    def _witnesses(self, graph: Graph, level: np.ndarray, pairs: np.ndarray) -> np.ndarray | None:
        """Return a conflict on its own level for each node that suffers a loss, but is too light to carry any flow."""
        wanted = level != self._unopposed
        wanted[pairs.ravel()] = False
        if not len(nodes := wanted.nonzero()[0]):
            return None
        rival = np.full(len(level), -1)
        for i, j in graph.blocks():
            tight = np.flatnonzero(level[i] == level[j + self.split])
            rival[i[tight]], rival[j[tight] + self.split] = j[tight] + self.split, i[tight]
        return np.sort([nodes, rival[nodes]], axis=0)


def _ranked(level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct levels, and the place of each level among them."""
    low, high = level.min(), level.max()
    if low < high and ((top := level == high) | (level == low)).all():  # as under the 0-1 loss
        return np.array([low, high]), top.view(np.int8)
    values = np.unique(level)
    return values, values.searchsorted(level)


def _doubled(ball: Ball) -> Ball:
    return Ball(2 * ball.eps, ball.norm, ball.closed)
