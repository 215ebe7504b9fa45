"""The distribution m_x of a point's random perturbations within its ball."""

from collections.abc import Callable
from typing import Any

import numpy as np

from varsolve import checks, geometry
from varsolve.blocks import slices
from varsolve.errors import InputError

_BOXES = 2048  # sampled at a time


class Kernel:
    """Perturbations x + ε·z, where z has the given density on the unit ball.

    `density` maps displacements z of shape (n, d) to n values ≥ 0. It need not be normalised; the default is uniform.
    A subclass passes its own, or overrides `at`.
    """

    name = "custom"
    on_data = 0.0  # the share of m_x that follows the data in the ball instead of the density

    def __init__(self, density: Callable[[np.ndarray], Any] | None = None) -> None:
        self.density = density if type(self).at is Kernel.at else self.at

    @property
    def fills_ball(self) -> bool:
        """Whether the density is known to be positive on the whole ball, so that geometry alone gives its support."""
        return self.density is None

    @property
    def symmetric(self) -> bool:
        """Whether the density is known to stay the same when a coordinate changes its sign."""
        return self.density is None

    @property
    def uniform(self) -> bool:
        """Whether m_x is the uniform distribution on the ball."""
        return self.density is None and not self.on_data

    def sees_edge(self, ball: geometry.Ball) -> bool:
        """Whether m_x can have mass on the sphere, through the atoms on it."""
        return ball.closed and self.on_data > 0

    def at(self, z: np.ndarray) -> np.ndarray:
        """Return the density, not normalised, at displacements z of shape (n, d) in the unit ball."""
        if self.density is None:
            return np.ones(len(z))
        value = checks.masses(self.density(z), "the kernel")
        if value.shape != (len(z),):
            raise InputError("a kernel must map displacements of shape (n, d) to n densities")
        return value

    def draws(self, count: int, d: int, norm: float, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return `count` Sobol points in the unit ball, and their probabilities under the density.

        >>> z, weight = Uniform().draws(1024, 5, norm=2)
        >>> round(float(weight @ np.square(z).sum(axis=1)), 3)  # 5/7
        0.714
        """
        z = geometry.BallPoints(d, norm, seed).take(count)
        weight = self.at(z)
        return z, weight / checks.number(weight.sum(), "the kernel's mass on the ball")

    def sample(self, lo: np.ndarray, hi: np.ndarray, norm: float) -> tuple[np.ndarray, ...]:
        """Return the mean, least and greatest density on the part of the unit ball in each box, from 3^d nodes."""
        if self.density is None:
            return (np.ones(len(lo)),) * 3
        nodes, weights = geometry.gauss_rule(3, lo.shape[1])
        result = np.empty((3, len(lo)))
        for part in slices(len(lo), _BOXES):
            z = lo[part] + (hi[part] - lo[part]) * nodes[:, None]
            radius = geometry.length(z, norm)
            z /= np.maximum(radius * (1 + 1e-9), 1)[..., None]
            value = self.at(z.reshape(-1, lo.shape[1])).reshape(radius.shape)
            counts = weights[:, None] * np.where(radius < 1, 1, 1e-9)  # nodes outside count only if none is inside
            result[:, part] = (counts * value).sum(axis=0) / counts.sum(axis=0), value.min(axis=0), value.max(axis=0)
        return tuple(result)

    def mass_in_boxes(self, lo: np.ndarray, hi: np.ndarray, norm: float) -> np.ndarray:
        """Return the integral of the density over the part of the unit ball in each box."""
        volume = geometry.volume_in_boxes(lo, hi, norm)
        if self.density is None:
            return volume
        return volume * self.sample(np.maximum(lo, -1), np.minimum(hi, 1), norm)[0]

    def total(self, d: int, norm: float) -> float:
        """Return the integral of the density over the unit ball."""
        if self.density is None:
            return geometry.ball_volume(d, norm)
        edges, step = np.linspace(-1, 1, {1: 4096, 2: 128, 3: 32}[d], endpoint=False, retstep=True)
        lo = geometry.lattice_points([edges] * d)
        total = float(self.mass_in_boxes(lo, lo + step, norm).sum())
        if total == 0:
            raise InputError("the kernel is zero on the whole ball")
        return total


class Uniform(Kernel):
    """The uniform distribution on the ball."""

    name = "uniform"


class Gaussian(Kernel):
    """N(x, (σε)² I), cut off at the ball."""

    name = "gaussian"
    fills_ball = True
    symmetric = True

    def __init__(self, sigma: float = 0.5) -> None:
        self.sigma = checks.number(sigma, "sigma")
        super().__init__(self._bell)

    def _bell(self, z: np.ndarray) -> np.ndarray:
        return np.exp(-np.square(z / self.sigma).sum(axis=1) / 2)


class Remark11(Kernel):
    """½·Unif(B) + ½·ρ|B / ρ(B) for the ball B and the data distribution ρ: [G] Remark 11."""

    name = "remark11"
    on_data = 0.5


NAMED: dict[str, type[Kernel]] = {kind.name: kind for kind in (Uniform, Gaussian, Remark11)}


def as_kernel(kernel: Any) -> Kernel:
    """Return the kernel that a name, an object or a density stands for."""
    if isinstance(kernel, Kernel):
        return kernel
    return Kernel(kernel) if callable(kernel) else NAMED[checks.one_of(kernel, NAMED, "kernel")]()
