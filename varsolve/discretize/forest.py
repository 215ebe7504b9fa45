"""Cubes that cover the balls of some atoms, and which balls meet which of them."""

import math

import numpy as np

from varsolve import geometry
from varsolve.errors import LimitError
from varsolve.geometry import Ball
from varsolve.kernels import Kernel
from varsolve.limits import Limits

# One record for each ball that meets a leaf. `volume` is the ball's part of the leaf, in units of ε^d, and `mean` and
# `least` are the kernel's density there.
_MEETING = np.dtype([("atom", "i4"), ("cube", "i4"), ("full", "?"), ("volume", "f8"), ("mean", "f8"), ("least", "f8")])


class Forest:
    """Only cubes that a ball meets exist, so an outlier costs no more than any other point. See `sites.Tree`."""

    def __init__(self, points: np.ndarray, ball: Ball, kernel: Kernel, step: float, limits: Limits) -> None:
        n, d = points.shape
        self.ball, self.kernel, self.step, self.radius = ball, kernel, step, ball.eps / step
        self.origin = np.clip(0, points.min(axis=0), points.max(axis=0))  # so that no point loses a digit
        self.centres = (points - self.origin) / step
        if abs(self.centres).max() > 2.0**50:
            raise LimitError("the points span more than 1e15 cells, past float64; use a larger eps or a coarser mesh")
        limits.require("use a coarser mesh", arcs=2 * n * min(2 * self.radius + 2, 1e30) ** d)
        self.slack = np.minimum(geometry.ROUNDING * (1 + geometry.length(points, ball.norm) / ball.eps), 1e-6)
        self.total = kernel.total(d, ball.norm)
        block = geometry.lattice_points([np.arange(math.ceil(2 * self.radius) + 1.0)] * d)
        corner = (np.floor(self.centres - self.radius)[:, None] + block).reshape(-1, d)
        self.meetings, met = self._meet(np.repeat(np.arange(n), len(block)), corner, np.ones(len(corner)))
        order = np.lexsort(corner[met].T)
        corner = corner[met[order]]
        new = np.r_[True, np.diff(corner, axis=0).any(axis=1)]
        self.meetings["cube"][order] = np.cumsum(new) - 1
        self.corner = corner[new]
        self.side, self.child = np.ones(len(self.corner)), np.full(len(self.corner), -1)

    def _meet(self, atom: np.ndarray, corner: np.ndarray, side: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the records, less their `cube`, of the given balls and cubes that do meet, and their indices."""
        norm = self.ball.norm
        lo = (corner - self.centres[atom]) / self.radius
        hi = lo + side[:, None] / self.radius
        near, far = geometry.box_distances(lo, hi, norm)
        met = np.flatnonzero(geometry.within(near, 1, self.slack[atom], closed=False))
        lo, hi, meetings = lo[met], hi[met], np.zeros(len(met), _MEETING)
        meetings["atom"] = atom[met]
        meetings["full"] = full = geometry.within(far[met], 1, self.slack[atom[met]], closed=True)
        meetings["volume"] = (side[met] / self.radius) ** lo.shape[1]
        meetings["volume"][~full] = np.maximum(geometry.volume_in_boxes(lo[~full], hi[~full], norm), 1e-200)
        mean, least = self.kernel.sample(np.maximum(lo, -1), np.minimum(hi, 1), norm)
        meetings["mean"], meetings["least"] = mean / self.total, least / self.total
        return meetings, met

    def split(self, leaves: np.ndarray) -> None:
        """Halve the given leaves along every axis."""
        d = self.corner.shape[1]
        steps, half = geometry.lattice_points([np.arange(2.0)] * d), self.side[leaves] / 2
        self.child[leaves] = len(self.side) + 2**d * np.arange(len(leaves))
        self.corner = np.r_[self.corner, (self.corner[leaves, None] + half[:, None, None] * steps).reshape(-1, d)]
        self.side = np.r_[self.side, np.repeat(half, 2**d)]
        self.child = np.r_[self.child, np.full(2**d * len(leaves), -1)]
        first = self.child[self.meetings["cube"]]
        cube = (first[first >= 0, None] + np.arange(2**d)).ravel()
        new, met = self._meet(np.repeat(self.meetings["atom"][first >= 0], 2**d), self.corner[cube], self.side[cube])
        new["cube"] = cube[met]
        self.meetings = np.concatenate([self.meetings[first < 0], new])
