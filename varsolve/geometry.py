"""Balls: points in them, and how much of one lies in a box or in another."""

import math
import warnings
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from varsolve import checks
from varsolve.blocks import slices
from varsolve.errors import InputError, LimitError
from varsolve.limits import MAX_LENGTH

ROUNDING = 4 * np.finfo(float).eps  # lengths this close, relative to the coordinates behind them, count as equal
NORMS = {"1": 1.0, "2": 2.0, "inf": math.inf}
_BOXES = 2048  # measured at a time, so that their 3^d corners stay in the cache


@dataclass(frozen=True)
class Ball:
    """The perturbations of a point: those of norm below `eps`, or up to `eps` if `closed`."""

    eps: float
    norm: float = 2.0
    closed: bool = False

    @classmethod
    def checked(cls, eps: Any, norm: Any, closed: Any) -> "Ball":
        """Return the ball for a user's values."""
        if not isinstance(closed, bool | np.bool_):
            raise InputError(f"closed must be true or false, not {checks.shown(closed)}")
        name = checks.one_of(str(norm).removesuffix(".0"), NORMS, "norm")
        eps = checks.number(eps, "eps", zero=True)
        if eps and not 1 / MAX_LENGTH <= eps <= MAX_LENGTH:
            raise LimitError(f"eps must be 0 or from {1 / MAX_LENGTH:g} to {MAX_LENGTH:g}; use other units")
        return cls(eps, NORMS[name], bool(closed))


def length(vectors: np.ndarray, norm: float) -> np.ndarray:
    """Return the norms along the last axis."""
    return np.linalg.norm(vectors, norm, axis=-1)


def within(distance: np.ndarray, radius: float, slack: np.ndarray | float, closed: bool) -> np.ndarray:
    """Whether each distance is inside the radius. One within `slack` of it is on the sphere."""
    return distance <= radius + slack if closed else distance < radius - slack


def box_distance(lo: np.ndarray, hi: np.ndarray, norm: float) -> np.ndarray:
    """Return the distances from the origin to the boxes [lo, hi]."""
    return length(np.maximum(np.maximum(lo, -hi), 0), norm)


def box_distances(lo: np.ndarray, hi: np.ndarray, norm: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances from the origin to the nearest and farthest points of the boxes [lo, hi]."""
    return box_distance(lo, hi, norm), length(np.maximum(-lo, hi), norm)


def lattice_points(axes: list[np.ndarray]) -> np.ndarray:
    """Return the Cartesian product of the axes, shape (n, d), with the last axis running fastest."""
    d = len(axes)
    points = np.empty((*map(len, axes), d), np.result_type(*axes))
    for k, x in enumerate(axes):
        points[..., k] = x.reshape(-1, *[1] * (d - 1 - k))
    return points.reshape(-1, d)


@cache
def gauss_rule(count: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes (count^d, d) of Gauss's rule in the unit cube, and their weights of sum 1."""
    nodes, weights = (lattice_points([x] * d) for x in np.polynomial.legendre.leggauss(count))
    return (nodes + 1) / 2, (weights / 2).prod(axis=1)


def ball_volume(d: int, norm: float) -> float:
    """Return the volume of the unit ball."""
    return (2 * math.gamma(1 + 1 / norm)) ** d / math.gamma(1 + d / norm)


class BallPoints:
    """A scrambled Sobol sequence that is uniform in the open unit ball. Past Sobol's dimensions it is random."""

    def __init__(self, d: int, norm: float, seed: int = 0) -> None:
        from scipy.stats import qmc

        self.norm, self.width, self.random = norm, d + (norm < math.inf), np.random.default_rng(seed)
        self.sobol = qmc.Sobol(self.width, seed=seed) if self.width <= qmc.Sobol.MAXDIM else None

    def take(self, count: int) -> np.ndarray:
        """Return the next `count` points."""
        from scipy.special import ndtri

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The balance properties")  # any count is unbiased
            u = (
                self.sobol.random(count)
                if self.sobol
                else self.random.integers(2**30, size=(count, self.width)) / 2**30
            )
        u += 2.0**-31  # the middle of a cell of 30 bits is never 0, ½ or 1
        if self.norm == math.inf:
            return 2 * u - 1
        radius, u = u[:, 0] ** (1 / (self.width - 1)), u[:, 1:]
        z = ndtri(u) if self.norm == 2 else np.sign(0.5 - u) * np.log1p(-abs(2 * u - 1))  # normal, or Laplace
        return z * (radius / length(z, self.norm))[:, None]


def overlap(shift: np.ndarray, norm: float) -> np.ndarray:
    """Return the share of the unit ball that its copy covers when moved by each `shift`, of shape (n, d).

    For ℓ1 from 3 dimensions on, this is only a lower bound: the largest ball that fits into both.
    """
    d = shift.shape[1]
    if norm == math.inf or (norm, d) == (1, 2):  # in the plane, the ℓ1 ball is a turned square
        return np.maximum(1 - abs(shift if norm == math.inf else shift @ [[1, 1], [1, -1]]) / 2, 0).prod(axis=1)
    half = np.minimum(length(shift, norm) / 2, 1)
    if norm == 1 or d == 1:
        return (1 - half) ** d
    from scipy.special import betainc

    return betainc((d + 1) / 2, 0.5, (1 - half) * (1 + half))  # twice the cap beyond the bisector


def volume_in_boxes(lo: np.ndarray, hi: np.ndarray, norm: float) -> np.ndarray:
    """Return the volume of the unit ball in each box [lo, hi], in closed form. Shapes are (n, d), d ≤ 3."""
    n, d = lo.shape
    if n > _BOXES:
        return np.concatenate([volume_in_boxes(lo[part], hi[part], norm) for part in slices(n, _BOXES)])
    if norm == math.inf or d == 1:
        return np.maximum(np.minimum(hi, 1) - np.maximum(lo, -1), 0).prod(axis=1)
    # By symmetry an interval is a signed sum of three tails {x > a}, a ≥ 0, and a box a signed sum of their products.
    lo, hi, (starts, signs) = lo.T.copy(), hi.T.copy(), np.empty((2, d, 3, n))
    straddles = (lo < 0) & (hi > 0)
    starts[:, 0], starts[:, 1], starts[:, 2] = np.minimum(abs(lo), abs(hi)), np.maximum(-lo, hi), ~straddles
    signs[:, 0], signs[:, 1], signs[:, 2] = 1.0 - 2 * straddles, -1, 2
    reach, *others = starts**norm
    for powers in others:
        reach = reach[..., None, :] + powers
    *picks, box = np.unravel_index(np.flatnonzero(reach < 1), reach.shape)
    term = (np.array(picks) + np.arange(0, 3 * d, 3)[:, None]) * n + box
    volume = np.bincount(box, signs.take(term).prod(axis=0) * _volume_beyond(starts.take(term), norm), n)
    return np.minimum(np.maximum(volume, 0), (hi - lo).prod(axis=0))


def _volume_beyond(corner: np.ndarray, norm: float) -> np.ndarray:
    """Return the volume of the unit ball in {x > corner}, for corners ≥ 0 inside it, of shape (d, n)."""
    d = len(corner)
    if norm == 1:
        return (1 - corner.sum(axis=0)) ** d / math.factorial(d)
    if d == 2:
        return _disc_beyond(corner[0], corner[1], 1.0)[0]
    # The divergence theorem gives the volume from the four faces, and Gauss–Bonnet the area of the curved one.
    a, b, c = corner, corner[[1, 2, 0]], corner[[2, 0, 1]]
    area, angle = _disc_beyond(b, c, radius2 := 1 - a * a)
    turn = np.arctan2(np.sqrt(np.maximum(radius2 - b * b, 0)), a * b)
    return ((turn - a * (angle + area)).sum(axis=0) - np.pi) / 3


def _disc_beyond(a: np.ndarray, b: np.ndarray, radius2: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Return the area of a disc in {x > a, y > b}, and the angle of its arc there."""
    top, right = np.sqrt(np.maximum(radius2 - a * a, 0)), np.sqrt(np.maximum(radius2 - b * b, 0))
    angle = np.arctan2(top, a) - np.arctan2(b, right)
    return (radius2 * angle - a * (top - b) - b * (right - a)) / 2, angle
