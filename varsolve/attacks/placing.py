"""From a move between two sites to a point and its perturbation.

The perturbed point must lie in the ball, or it is no perturbation. Its law on a site must not depend on where it came
from, or a classifier could tell the classes apart within the site and beat Σ min(P0, P1).
"""

import numpy as np

from varsolve import geometry
from varsolve.geometry import Ball
from varsolve.sites import Grid, Sites

_TRIES = (2, 8, 64, 512, 4096)  # draws for each point that is still missing, round by round
_BATCH = 500_000


def place(
    layout: Sites, ball: Ball, own: np.ndarray, site: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a point of each of the sites `own`, and a point of each `site` in the ball around it."""
    if isinstance(layout, Grid):
        return _on_grid(layout, ball, own, site)
    sources, (low, high) = layout.boxes(own)[0], layout.boxes(site)
    targets, missing = low.copy(), np.flatnonzero((low < high).any(axis=1))
    for tries in _TRIES:
        found = np.zeros(len(site), bool)
        for first in range(0, len(missing), _BATCH // tries):
            k = missing[first : first + _BATCH // tries].repeat(tries)
            X = rng.uniform(np.maximum(low[k], sources[k] - ball.eps), np.minimum(high[k], sources[k] + ball.eps))
            hit = np.flatnonzero(geometry.length(X - sources[k], ball.norm) < ball.eps)
            hit = hit[layout.locate(X[hit]) == site[k[hit]]]
            targets[k[hit]], found[k[hit]] = X[hit], True
        missing = missing[~found[missing]]
    targets[missing] = _near(
        sources[missing], low[missing], high[missing], ball
    )  # slivers, which carry next to nothing
    return sources, targets


def _on_grid(grid: Grid, ball: Ball, own: np.ndarray, site: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Send all to the centres of cells. If the ball around a centre meets a cell, the converse holds too."""

    def box(index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        half = np.outer(index < grid.shape.prod(), grid.step / 2)
        return grid.points[index] - half, grid.points[index] + half

    sources = _near(grid.points[site], *box(own), ball)
    targets = grid.points[site]
    atoms = own >= grid.shape.prod()  # these cannot give way, so their targets do
    targets[atoms] = _near(sources[atoms], *box(site[atoms]), ball)
    return sources, targets


def _near(centres: np.ndarray, low: np.ndarray, high: np.ndarray, ball: Ball) -> np.ndarray:
    """Return a point of each box in the ball around each centre, which meets it: the box's middle if that will do."""
    middle, nearest = low + (high - low) / 2, np.clip(centres, low, high)
    far, near = (geometry.length(X - centres, ball.norm) for X in (middle, nearest))
    step = np.divide(ball.eps - near, far - near, out=np.ones(len(far)), where=far > near).clip(0, 1) / 2
    return np.where((far <= ball.eps * (1 - 1e-6))[:, None], middle, nearest + step[:, None] * (middle - nearest))
