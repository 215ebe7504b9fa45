"""Data of more than three dimensions, and its ε-ball, as shadows on a plane."""

import numpy as np

from varsolve import geometry

_ANGLES = np.linspace(0, 2 * np.pi, 129)
CIRCLE = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]


def principal_axes(centred: np.ndarray) -> np.ndarray:
    """Return two orthonormal rows along which the points spread most, by subspace iteration. A full SVD takes long."""
    scaled = centred / (abs(centred).max() or 1)
    basis = np.random.default_rng(0).normal(size=(centred.shape[1], 12))
    for _ in range(6):
        basis = np.linalg.qr(scaled.T @ (scaled @ basis))[0]
    within = scaled @ basis
    axes = (basis @ np.linalg.eigh(within.T @ within)[1][:, :-3:-1]).T
    return axes * np.sign(axes[[0, 1], abs(axes).argmax(axis=1)])[:, None]


def unit_sphere(norm: float) -> np.ndarray:
    """Return the outline of the unit ball in the plane."""
    return CIRCLE / geometry.length(CIRCLE, norm)[:, None]


def shadow(axes: np.ndarray, norm: float) -> np.ndarray:
    """Return the outline of the unit ball's projection on these axes: that of its farthest point in each direction."""
    directions = CIRCLE @ axes
    if norm == 1:
        corner = abs(directions).argmax(axis=1)
        return axes.T[corner] * np.sign(directions[np.arange(len(corner)), corner])[:, None]
    return CIRCLE if norm == 2 else np.sign(directions) @ axes.T
