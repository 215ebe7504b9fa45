"""Cubes that cover the places where balls of both classes reach, and which balls meet which of them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from varsolve import geometry
from varsolve.blocks import slices
from varsolve.discretize.balls import Balls
from varsolve.errors import LimitError

_BLOCK = 200_000  # pairs of a ball and a cube that are measured at a time
_ARCS_PER_MEETING = 2.5  # the memory of a root's meeting, with all that one solve builds on it


class Meetings(NamedTuple):
    """The ball of `atom` holds the share `fill` of `cube`, or all of it if `full`.

    `density` has the mean, the least and the greatest density there over the uniform one. Under that it is empty.
    """

    atom: np.ndarray
    cube: np.ndarray
    full: np.ndarray
    fill: np.ndarray
    density: np.ndarray

    def take(self, mask: np.ndarray) -> "Meetings":
        index = np.flatnonzero(mask)
        return Meetings(*(column.take(index, axis=0) for column in self))

    @staticmethod
    def joined(parts: Sequence["Meetings"]) -> "Meetings":
        return Meetings(*map(np.concatenate, zip(*parts, strict=True)))


class Forest:
    """Cubes as in `sites.Tree`. Only those that both classes reach are `live`, so an outlier costs nothing.

    A ball of uniform density that holds a cube whole is noted once, in `covers`, and never handed down to its children.
    Halving a leaf thus costs only as much as the edges that cross it. Those, at the live leaves, are the `meetings`.
    """

    def __init__(self, balls: Balls, step: float, remedy: Callable[[float], str]) -> None:
        ball, d = balls.ball, balls.d
        self.balls, self.step, self.radius, self.present = balls, step, ball.eps / step, balls.mass > 0
        near = _near_rivals(balls, 2 * ball.eps + 1.001 * step * d ** (1 / ball.norm))
        points = balls.points[near if len(near) else [0]]
        self.origin = np.clip(0, points.min(axis=0), points.max(axis=0))  # so that no point loses a digit
        self.centres = (balls.points - self.origin) / step
        roots = len(near) * min(2 * self.radius + 1, 1e30) ** d
        arcs = max(_ARCS_PER_MEETING, balls.request.arc_weight) * roots * balls.request.terms
        # On a coarser mesh, all the atoms may be near.
        balls.request.limits.require(lambda share: remedy(share * len(near) / balls.n), arcs=arcs)
        if abs(self.centres[near]).max(initial=0) > 2.0**50:
            raise LimitError("the points span more than 1e15 cells, past float64; use a larger eps or a coarser mesh")
        self.slack = np.minimum(geometry.ROUNDING * (1 + geometry.length(balls.points, ball.norm) / ball.eps), 1e-6)
        self.unit = self.radius**-d / geometry.ball_volume(d, ball.norm)  # the share of a ball that a root is
        self.mean = balls.kernel.total(d, ball.norm) / geometry.ball_volume(d, ball.norm)

        block = geometry.lattice_points([np.arange(math.ceil(2 * self.radius) + 1.0 if len(near) else 0)] * d)
        self.corner, cube = _distinct((np.floor(self.centres[near] - self.radius)[:, None] + block).reshape(-1, d))
        self.side = np.ones(len(self.corner))
        met = self._meet(near.repeat(len(block)), cube)
        both = np.logical_and(*self._reached(met))
        met = met.take(both[met.cube])
        self.corner, self.side = self.corner[both], self.side[both]
        self.child, self.parent = np.full((2, len(self.side)), -1, np.int32)
        self.covers = np.zeros((2, 0), np.int32)  # the atom and the cube
        self._covered = np.zeros((2, len(self.side)), bool)
        self._settle(met._replace(cube=(np.cumsum(both, dtype=np.int32) - 1)[met.cube]))

    def split(self, leaves: np.ndarray) -> None:
        """Halve the given leaves along every axis."""
        d = self.balls.d
        steps, half = geometry.lattice_points([np.arange(2.0)] * d), self.side[leaves] / 2
        self.child[leaves] = len(self.side) + 2**d * np.arange(len(leaves))
        self.corner = np.r_[self.corner, (self.corner[leaves, None] + half[:, None, None] * steps).reshape(-1, d)]
        self.side, parent = np.r_[self.side, half.repeat(2**d)], leaves.astype(np.int32).repeat(2**d)
        self.child, self.parent = np.r_[self.child, np.full_like(parent, -1)], np.r_[self.parent, parent]
        self._covered = np.c_[self._covered, self._covered[:, parent]]
        first = self.child[self.meetings.cube]
        cube = (first[first >= 0, None] + np.arange(2**d, dtype=np.int32)).ravel()
        new = self._meet(self.meetings.atom[first >= 0].repeat(2**d), cube)
        self._settle(Meetings.joined([self.meetings.take(first < 0), new]))

    def ancestors(self, leaves: np.ndarray) -> sparse.csr_array:
        """Return the matrix, leaves × cubes, with a 1 where the cube is the leaf or holds it."""
        cube = leaves.astype(np.int32)
        count = 1 - np.log2(self.side[cube]).round().astype(np.int64)
        indptr = np.concatenate([[0], count.cumsum()], dtype=np.int32)
        indices, place = np.empty(indptr[-1], np.int32), indptr[1:] - 1
        while len(cube):
            indices[place], cube = cube, self.parent[cube]
            cube, place = cube[cube >= 0], place[cube >= 0] - 1
        return sparse.csr_array((np.ones(len(indices)), indices, indptr), (len(leaves), len(self.side)))

    def _settle(self, met: Meetings) -> None:
        """Take these as the meetings of all leaves, and drop the leaves that are not contested."""
        if self.balls.kernel.density is None:
            whole, met = met.take(met.full), met.take(~met.full)
            self.covers = np.c_[self.covers, np.stack([whole.atom, whole.cube])]
            self._covered |= self._reached(whole)
        live = (self._covered | self._reached(met)).all(axis=0) & (self.child < 0)
        self.live, self.meetings = np.flatnonzero(live), met.take(live[met.cube])

    def _reached(self, met: Meetings) -> np.ndarray:
        """Return whether each class has one of these meetings in each cube."""
        reached = np.zeros((2, len(self.side)), bool)
        for label in 0, 1:
            reached[label, met.cube[self.present[label][met.atom]]] = True
        return reached

    def _meet(self, atom: np.ndarray, cube: np.ndarray) -> Meetings:
        """Return those of the given balls and cubes that do meet."""
        parts = slices(max(len(atom), 1), _BLOCK)
        return Meetings.joined([self._measure(atom[part], cube[part]) for part in parts])

    def _measure(self, atom: np.ndarray, cube: np.ndarray) -> Meetings:
        norm, kernel, side = self.balls.ball.norm, self.balls.kernel, self.side[cube] / self.radius
        lo = (self.corner.take(cube, axis=0) - self.centres.take(atom, axis=0)) / self.radius
        hi = lo + side[:, None]
        near, far = geometry.box_distances(lo, hi, norm)
        met = np.flatnonzero(geometry.within(near, 1, self.slack[atom], closed=False))
        full = geometry.within(far[met], 1, self.slack[atom[met]], closed=True)
        fill, crossed = np.ones(len(met)), met[~full]
        volume = geometry.volume_in_boxes(lo.take(crossed, axis=0), hi.take(crossed, axis=0), norm)
        fill[~full] = np.clip(volume / side[crossed] ** self.balls.d, 1e-150, 1)
        density = np.zeros((len(met), 0))
        if kernel.density is not None:
            density = np.stack(kernel.sample(np.maximum(lo[met], -1), np.minimum(hi[met], 1), norm), 1) / self.mean
        return Meetings(atom[met].astype(np.int32), cube[met], full, fill, density)


def _near_rivals(balls: Balls, reach: float) -> np.ndarray:
    """Return the atoms that have one of the other class within `reach`."""
    near, (zeros, ones) = np.zeros(balls.n, bool), (np.flatnonzero(w) for w in balls.mass)
    for these, those in (zeros, ones), (ones, zeros):
        tree = KDTree(balls.points[those], balanced_tree=False)
        near[these] |= tree.query(balls.points[these], p=balls.ball.norm, distance_upper_bound=reach)[0] < np.inf
    return np.flatnonzero(near)


def _distinct(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows, and which of them each row is."""
    order = np.lexsort(corners.T[::-1])
    corners, index = corners.take(order, axis=0), np.empty(len(order), np.int32)
    new = np.diff(corners, axis=0, prepend=np.nan).any(axis=1)
    index[order] = np.cumsum(new) - 1
    return corners[new], index
