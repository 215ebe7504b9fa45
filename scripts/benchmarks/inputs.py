"""Seeded inputs that several parts share."""

import math
from dataclasses import dataclass

import numpy as np


def centres(n: int, d: int) -> np.ndarray:
    """Return the centres of the n^d cells of [−1, 1]^d."""
    return np.stack(np.meshgrid(*[(np.arange(n) + 0.5) * 2 / n - 1] * d, indexing="ij"), axis=-1)


def mixture(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return three random Gaussians at the points x, with total mass 1."""
    total, d = np.zeros(x.shape[:-1]), x.shape[-1]
    for _ in range(3):
        angle, widths, rotation = rng.uniform(0, np.pi), rng.uniform(0.12, 0.35, d), np.eye(d)
        if d > 1:
            rotation[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        z = (x - rng.uniform(-0.6, 0.6, d)) @ rotation / widths
        total += rng.uniform(0.5, 1) * np.exp(-np.square(z).sum(axis=-1) / 2) / widths.prod()
    return total / total.sum()


@dataclass(frozen=True)
class Plane:
    """Points from two unit normals whose means are 1.5 apart, or from two half-overlapping squares."""

    kind: str
    count: int
    seed: int
    loss: str = "zero-one"

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        rng, y = np.random.default_rng(self.seed), np.arange(self.count) % 2
        if self.kind == "normals":
            return rng.normal(size=(self.count, 2)) + np.outer(y, [1.2, 0.9]), y
        return rng.random((self.count, 2)) + np.outer(y, [0.3, 0.3]), y

    def eps(self, neighbours: float) -> float:
        """Return the ε at which a point has this many conflicts on average."""
        overlap = math.exp(-(1.5**2) / 4) / (4 * math.pi) if self.kind == "normals" else 0.49  # ∫ρ0·ρ1
        return math.sqrt(neighbours / (self.count / 2 * overlap * math.pi)) / 2
