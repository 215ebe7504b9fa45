"""The components from which a problem file mixes a density."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from varsolve import checks, geometry
from varsolve.errors import InputError, LimitError
from varsolve.limits import MAX_LENGTH
from varsolve.problem import DensityFunction

_DRAWS = 4096


class Component(NamedTuple):
    """A function of points (n, d) with integral 1, what draws points from it, and its `width` where it is thinnest."""

    density: DensityFunction
    draw: Callable[[np.random.Generator], np.ndarray]
    width: float


def _vector(values: Any, d: int, what: str) -> np.ndarray:
    vector = np.atleast_1d(checks.lengths(values, what))
    if vector.shape != (d,):
        raise InputError(f"{what} must have {d} coordinates, like bounds")
    return vector


def _length(value: Any, what: str) -> float:
    if not 1 / MAX_LENGTH <= (length := checks.number(value, what)) <= MAX_LENGTH:
        raise LimitError(
            f"{what} is {length:g}, but must be from {1 / MAX_LENGTH:g} to {MAX_LENGTH:g}; use other units"
        )
    return length


def gaussian(d: int, *, mean: Any, std: Any = None, cov: Any = None) -> Component:
    """A normal distribution, with `std` (one number, or one for each axis) or a covariance matrix `cov`."""
    centre = _vector(mean, d, "mean")
    if (std is None) == (cov is None):
        raise InputError("a gaussian needs either std or cov")
    if cov is None:
        widths = _vector(std if isinstance(std, list) else [std] * d, d, "std")
        root = np.diag([_length(width, "std") for width in widths.tolist()])
    else:
        matrix = np.atleast_2d(checks.finite(cov, "cov"))
        if matrix.shape != (d, d) or not np.allclose(matrix, matrix.T, atol=0) or np.linalg.eigvalsh(matrix)[0] <= 0:
            raise InputError(f"cov must be a symmetric, positive definite {d} by {d} matrix")
        root = np.linalg.cholesky(matrix)
    whiten, scale = np.linalg.inv(root).T, np.diag(root).prod() * (2 * math.pi) ** (d / 2)
    return Component(
        lambda x: np.exp(-np.square((x - centre) @ whiten) @ np.full(d, 0.5)) / scale,
        lambda rng: centre + rng.normal(size=(_DRAWS, d)) @ root.T,
        4 * np.linalg.svdvals(root)[-1],
    )


def box(d: int, *, low: Any, high: Any) -> Component:
    """The uniform distribution on the box from `low` to `high`."""
    lo, hi = _vector(low, d, "low"), _vector(high, d, "high")
    if (lo >= hi).any():
        raise InputError("a box needs low < high in every coordinate")
    volume = math.prod(_length(side, "a side of a box") for side in hi - lo)
    return Component(
        lambda x: ((x >= lo) & (x < hi)).all(axis=1) / volume,
        lambda rng: rng.uniform(lo, hi, (_DRAWS, d)),
        min(hi - lo),
    )


def ring(d: int, *, centre: Any, radius: Any, std: Any, angles: Any = None) -> Component:
    """A sphere with normal noise along the radius; in 2-D, optionally only the arc between two `angles` in degrees."""
    middle, radius, std = _vector(centre, d, "centre"), _length(radius, "radius"), _length(std, "std")
    first, last = (0, 360) if angles is None else np.resize(checks.finite(angles, "angles"), 2)
    if angles is not None and (d != 2 or np.shape(angles) != (2,) or not 0 < last - first <= 360):
        raise InputError("angles needs 2 dimensions and a pair [from, to] in degrees, at most 360 apart")

    def profile(r: np.ndarray) -> np.ndarray:
        return np.exp(-np.square((r - radius) / std) / 2)

    r = np.linspace(max(radius - 9 * std, 0), radius + 9 * std, 4001)
    scale = np.trapezoid(profile(r) * r ** (d - 1), r) * d * geometry.ball_volume(d, 2) * (last - first) / 360

    def density(x: np.ndarray) -> np.ndarray:
        z = x - middle
        on_arc = angles is None or (np.degrees(np.arctan2(z[:, 1], z[:, 0])) - first) % 360 <= last - first
        return on_arc * profile(geometry.length(z, 2)) / scale

    def draw(rng: np.random.Generator) -> np.ndarray:
        turn, running = np.radians(rng.uniform(first, last, _DRAWS)), np.cumsum(profile(r) * (r / r[-1]) ** (d - 1))
        z = np.c_[np.cos(turn), np.sin(turn)] if d == 2 else rng.normal(size=(_DRAWS, d))
        return (
            middle + z * (np.interp(rng.uniform(0, running[-1], _DRAWS), running, r) / geometry.length(z, 2))[:, None]
        )

    return Component(density, draw, 4 * std)


SHAPES: dict[str, Callable[..., Component]] = {"gaussian": gaussian, "box": box, "ring": ring}
