"""Balls, and how much of a ball lies in a box."""

import math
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
