"""From a move between two sites to a point and its perturbation.

The perturbed point must lie in the ball, or it is no perturbation. And where the classes meet on a site they must
have the same law there, or a classifier could tell them apart within it and beat Σ min(P0, P1).
"""

import numpy as np

from varsolve import geometry
from varsolve.blocks import slices
from varsolve.geometry import Ball
from varsolve.sites import Grid, Sites

_TRIES = (2, 8, 64, 512, 4096)  # draws for each point that is still missing, round by round
_BATCH = 1_000_000  # coordinates that are drawn at a time


def in_sites(
    layout: Sites, ball: Ball, site: np.ndarray, sources: np.ndarray, rivals: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a uniform point of each site within the balls of its source and its rival, or else of the source alone."""
    low, high = layout.boxes(site)
    targets, missing = low.copy(), np.flatnonzero((low < high).any(axis=1))
    for others, tries in [(rivals, tries) for tries in _TRIES[:-1]] + [(sources, tries) for tries in _TRIES]:
        found, step = np.zeros(len(site), bool), 1 + _BATCH // (tries * layout.dimension)
        for part in slices(len(missing), step):
            k = missing[part].repeat(tries)
            centres = np.stack([sources[k], others[k]])
            X = _proposals(low[k], high[k], centres, ball, rng)
            hit = np.flatnonzero((geometry.length(X - centres, ball.norm) < ball.eps).all(axis=0))
            hit = hit[layout.locate(X[hit]) == site[k[hit]]]
            targets[k[hit]], found[k[hit]] = X[hit], True
        missing = missing[~found[missing]]
    targets[missing] = near(sources[missing], low[missing], high[missing], ball)  # slivers, which carry next to nothing
    return targets


def _proposals(
    low: np.ndarray, high: np.ndarray, centres: np.ndarray, ball: Ball, rng: np.random.Generator
) -> np.ndarray:
    """Return uniform points of a set that holds what each box has in common with two balls."""
    count, d = low.shape
    if d > 3:  # a ball is then a vanishing part of its box
        return centres[0] + ball.eps * rng.permutation(
            geometry.BallPoints(d, ball.norm, int(rng.integers(2**31))).take(count)
        )
    low, high = np.maximum(low, centres.max(axis=0) - ball.eps), np.minimum(high, centres.min(axis=0) + ball.eps)
    return low + (high - low) * rng.random(low.shape)


def on_grid(grid: Grid, ball: Ball, own: np.ndarray, site: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a point of each site `own`, and the centre of each `site`, which is in the ball around that point.

    There is such a point: if the ball around one cell's centre meets another cell, the converse holds too.
    """

    def box(index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        half = np.outer(index < grid.shape.prod(), grid.step / 2)
        return grid.points[index] - half, grid.points[index] + half

    sources = near(grid.points[site], *box(own), ball)
    targets = grid.points[site]
    atoms = own >= grid.shape.prod()  # these cannot give way, so their targets do
    targets[atoms] = near(sources[atoms], *box(site[atoms]), ball)
    return sources, targets


def near(centres: np.ndarray, low: np.ndarray, high: np.ndarray, ball: Ball) -> np.ndarray:
    """Return a point of each box in the ball around each centre, which meets it: the box's middle if that will do."""
    middle, nearest = low + (high - low) / 2, np.clip(centres, low, high)
    far, close = (geometry.length(X - centres, ball.norm) for X in (middle, nearest))
    step = np.divide(ball.eps - close, far - close, out=np.ones(len(far)), where=far > close).clip(0, 1) / 2
    return np.where((far <= ball.eps * (1 - 1e-6))[:, None], middle, nearest + step[:, None] * (middle - nearest))
