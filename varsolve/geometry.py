"""Balls: points in them, and how much of one lies in a box or in another."""

import math
import warnings
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from varsolve import checks
from varsolve.errors import InputError, LimitError
from varsolve.limits import MAX_LENGTH

ROUNDING = 4 * np.finfo(float).eps  # lengths this close, relative to the coordinates behind them, count as equal
NORMS = {"1": 1.0, "2": 2.0, "inf": math.inf}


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


def box_distances(lo: np.ndarray, hi: np.ndarray, norm: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances from the origin to the nearest and farthest points of the boxes [lo, hi]."""
    return length(np.maximum(np.maximum(lo, -hi), 0), norm), length(np.maximum(-lo, hi), norm)


def lattice_points(axes: list[np.ndarray]) -> np.ndarray:
    """Return the Cartesian product of the axes, shape (n, d), with the last axis running fastest."""
    return np.stack(np.meshgrid(*axes, indexing="ij", copy=False), axis=-1).reshape(-1, len(axes))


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
    d = lo.shape[1]
    if norm == math.inf or d == 1:
        return np.maximum(np.minimum(hi, 1) - np.maximum(lo, -1), 0).prod(axis=1)
    # By symmetry an interval is a signed sum of three tails {x > a}, a ≥ 0, and a box a signed sum of their products.
    near, far = np.minimum(abs(lo), abs(hi)), np.maximum(abs(lo), abs(hi))
    straddles = (lo < 0) & (hi > 0)
    starts = np.stack([near, far, np.zeros_like(lo)])
    signs = np.stack([1.0 - 2 * straddles, -np.ones_like(lo), 2.0 * straddles])
    volume, axes = np.zeros(len(lo)), np.arange(d)
    for pick in product(range(3), repeat=d):
        corner, sign = starts[pick, :, axes].T, signs[pick, :, axes].prod(axis=0)
        met = (sign != 0) & (length(corner, norm) < 1)
        if met.any():
            volume[met] += sign[met] * _volume_beyond(corner[met], norm)
    return np.clip(volume, 0, (hi - lo).prod(axis=1))


def _volume_beyond(corner: np.ndarray, norm: float) -> np.ndarray:
    """Return the volume of the unit ball in {x > corner}, for corners ≥ 0 inside it."""
    d = corner.shape[1]
    if norm == 1:
        return (1 - corner.sum(axis=1)) ** d / math.factorial(d)
    if d == 2:
        return _disc_beyond(corner[:, 0], corner[:, 1], 1.0)[0]
    # The divergence theorem gives the volume from the four faces, and Gauss–Bonnet the area of the curved one.
    curved, flat = np.full(len(corner), -np.pi), np.zeros(len(corner))
    for a, b, c in (np.roll(corner, k, axis=1).T for k in range(3)):
        area, angle = _disc_beyond(b, c, 1 - a * a)
        curved = curved + np.arctan2(np.sqrt(np.maximum(1 - a * a - b * b, 0)), a * b) - a * angle
        flat = flat + a * area
    return (curved - flat) / 3


def _disc_beyond(a: np.ndarray, b: np.ndarray, radius2: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Return the area of a disc in {x > a, y > b}, and the angle of its arc there."""
    top, right = np.sqrt(np.maximum(radius2 - a * a, 0)), np.sqrt(np.maximum(radius2 - b * b, 0))
    angle = np.arctan2(top, a) - np.arctan2(b, right)
    return (radius2 * angle - a * (top - b) - b * (right - a)) / 2, angle
