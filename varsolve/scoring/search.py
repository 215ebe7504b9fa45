"""The search for the worst point of each ball. It only ever finds real points, so it gives a lower estimate."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from varsolve import geometry
from varsolve.geometry import Ball
from varsolve.neighbours import nearest
from varsolve.scoring.balls import Balls
from varsolve.scoring.subject import Subject

log = logging.getLogger(__name__)

_BLOCK = 2**14  # the coordinates of the centres in one block
_RIVALS = 6  # the nearest points of the other label that each row heads for
_SCATTER = 48  # random moves of each kind
_STEPS = 30  # with a gradient, from each start
_ROUNDS = 8  # without one


@dataclass(frozen=True, eq=False)
class Search:
    """A search of the subject's balls. `landmarks` are points whose labels show where the other class lies."""

    subject: Subject
    ball: Ball
    landmarks: np.ndarray
    thorough: bool  # whether to go on past the first wrong point, to the least margin
    sees_points: bool  # whether a single wrong point counts, as it does for the adversary
    effort: float

    def candidates(self, X: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return numbers of rows, and points in their balls: the worst one found, and the nearest rival to the digit."""
        rng, rivals, worst = np.random.default_rng(0), self._rivals(X, label), X.copy()
        for block in np.array_split(np.arange(len(X)), min(math.ceil(X.size / _BLOCK), len(X))):
            log.info("searching the balls: %d of %d", block[0], len(X))
            balls = Balls(self.subject, X[block], label[block], self.ball, self.thorough)
            towards = self.landmarks[rivals[block]] - X[block, None]
            if not self.sees_points:
                towards += 1e-7 * balls.to_rim(rng.normal(size=towards.shape))
            _head_for(balls, towards)
            if self.subject.gradient:
                _descend(balls, math.ceil(self.effort * _STEPS), rng)
            else:
                _scatter(balls, math.ceil(self.effort * _SCATTER), rng)
                if self.subject.scores:
                    _probe(balls, math.ceil(self.effort * _ROUNDS), rng)
                _walk(balls, towards, math.ceil(self.effort * _ROUNDS), rng)
            worst[block] += balls.move
        rival = self.landmarks[rivals[:, 0]]
        near = np.flatnonzero(self.sees_points & (geometry.length(rival - X, self.ball.norm) <= balls.radius))
        return np.r_[np.arange(len(X)), near], np.r_[worst, rival[near]]

    def _rivals(self, X: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Return the nearest landmarks that the subject gives the other label, or any if there are none."""
        given, rivals = self.subject.labels(self.landmarks), np.zeros((len(X), _RIVALS), np.intp)
        for side in False, True:
            rows, others = np.flatnonzero(label == side), np.flatnonzero(given != side)
            if len(rows) and len(others):
                near = nearest(X[rows], self.landmarks[others], min(_RIVALS, len(others)), self.ball.norm)
                rivals[rows] = others[near[:, np.arange(_RIVALS) % near.shape[1]]]
        return rivals


def _head_for(balls: Balls, towards: np.ndarray) -> None:
    """Go as far as the ball allows towards each rival: straight, and then with no coordinate beyond ε."""
    balls.attempt(np.arange(len(towards)), towards)
    rows = balls.open
    balls.attempt(rows, towards[rows].clip(-balls.radius, balls.radius))


def _scatter(balls: Balls, count: int, rng: np.random.Generator) -> None:
    """Try random moves: dense and sparse ones on the rim, with the corners of the ℓ1 and ℓ∞ balls, and shorter ones."""
    d = balls.move.shape[1]
    dense = rng.normal(size=(count, d))
    sparse = np.sign(dense) * (abs(dense) >= abs(dense).max(axis=1, keepdims=True) * rng.uniform(-1, 2, (count, 1)).clip(0, 1))
    rim = balls.to_rim(dense)
    for moves in np.unique(balls.to_rim(sparse), axis=0), rim, -rim * rng.random((count, 1)) ** (1 / min(d, 3)):
        rows = balls.open
        balls.attempt(rows, np.broadcast_to(moves, (len(rows), *moves.shape)))


def _descend(balls: Balls, steps: int, rng: np.random.Generator) -> None:
    """Take Frank–Wolfe steps with momentum, which suit every norm: from the centre, the best point and a random one."""
    assert balls.subject.gradient is not None
    for move in np.zeros_like(balls.move), balls.move.copy(), balls.to_rim(rng.normal(size=balls.move.shape)):
        direction = np.zeros_like(move)
        for step in range(steps):
            if not len(rows := balls.open):
                return
            slope = balls.sign[rows, None] * balls.subject.gradient(balls.centres[rows] + move[rows])
            direction[rows] = direction[rows] / 2 - _unit(slope)
            move[rows] += 2 / (step + 3) * (balls.farthest(rows, direction[rows]) - move[rows])
            balls.attempt(rows, balls.farthest(rows, direction[rows])[:, None])
            balls.attempt(rows, move[rows, None])


def _probe(balls: Balls, rounds: int, rng: np.random.Generator) -> None:
    """Lower the scores without a gradient: along a slope from differences, and by changing a few coordinates."""
    direction, shares = np.zeros_like(balls.move), 0.5 ** np.arange(4)[:, None]
    for width in np.geomspace(0.5, 0.02, rounds):
        rows = balls.open
        direction[rows] = direction[rows] / 2 + _downhill(balls, rows, balls.move[rows], width * balls.radius, rng)
        best = balls.move[rows, None]
        ahead = best + shares * (balls.farthest(rows, direction[rows])[:, None] - best)
        changed = best + _few(rng, len(rows), best.shape[2]) * balls.radius * rng.normal(size=(len(rows), 16, 1))
        balls.attempt(rows, np.hstack([balls.to_rim(ahead), changed.clip(-balls.radius, balls.radius)]))


def _walk(balls: Balls, towards: np.ndarray, rounds: int, rng: np.random.Generator) -> None:
    """From a rival outside the ball, walk along the boundary towards the centre. This needs labels alone."""
    rows, d = np.flatnonzero(balls.margin > 0), towards.shape[2]
    edge = _first_wrong(balls, rows, towards[rows], np.full((len(rows), d), np.inf))
    normal = np.zeros_like(edge)
    for left in range(rounds, 0, -1):
        hope = (balls.margin[rows] > 0) & (balls.length(edge) < balls.radius * (1 + math.sqrt(d) * left / rounds))
        rows, edge, normal = rows[hope], edge[hope], normal[hope]
        distance = balls.length(edge)[:, None]
        normal = 0.8 * normal + _downhill(balls, rows, edge, distance / 16, rng)
        across = balls.farthest(rows, normal) * distance / balls.radius
        turned = edge[:, None] + 0.5 ** np.arange(4)[:, None] * (across - edge)[:, None]
        undone = edge[:, None] * (1 - _few(rng, len(rows), d) * rng.uniform(0, 2, (len(rows), 16, 1)).clip(0, 1))
        clipped = edge.clip(-0.9 * abs(edge).max(axis=1, keepdims=True), 0.9 * abs(edge).max(axis=1, keepdims=True))
        edge = _first_wrong(balls, rows, np.hstack([turned, undone, clipped[:, None]]), edge)
        balls.attempt(rows, np.stack([edge, balls.farthest(rows, normal)], axis=1))


def _first_wrong(balls: Balls, rows: np.ndarray, moves: np.ndarray, edge: np.ndarray) -> np.ndarray:
    """Return the shortest wrong one of `moves` and `edge`, cut back to the boundary; infinite if there is none."""
    lengths = np.where(balls.margins(rows, moves) < 0, balls.length(moves), np.inf)
    edge = np.where((lengths.min(axis=1) < balls.length(edge))[:, None], moves[np.arange(len(rows)), lengths.argmin(axis=1)], edge)
    found = np.flatnonzero(np.isfinite(edge[:, 0]))
    share = np.ones(len(found))
    for step in 1 / 8, 1 / 64, 1 / 512:
        tried = share[:, None] - step * np.arange(8)
        wrong = balls.margins(rows[found], edge[found, None] * tried[:, 1:, None]) < 0
        share = np.where(np.c_[np.ones(len(found), bool), wrong], tried, 1).min(axis=1)
    edge[found] *= share[:, None]
    return edge


def _downhill(
    balls: Balls, rows: np.ndarray, move: np.ndarray, width: np.ndarray | float, rng: np.random.Generator
) -> np.ndarray:
    """Estimate the direction in which the margin falls, from probes this far around each move."""
    d = move.shape[1]
    count = min(d, 64)
    frames = np.vstack([np.linalg.qr(rng.normal(size=(d, count)))[0].T for _ in range(math.ceil(8 / count))])
    probes = np.r_[frames, -frames]
    offsets = np.reshape(width, (-1, 1, 1)) * probes / balls.length(probes).mean()
    return -_unit(np.arcsinh(balls.margins(rows, move[:, None] + offsets)) @ probes)


def _few(rng: np.random.Generator, rows: int, d: int) -> np.ndarray:
    """Return 16 masks for each row, which range from a single coordinate to a quarter of them."""
    draw = rng.random((16, d))
    mask = draw <= np.maximum(draw.min(axis=1), np.geomspace(min(1 / d, 1 / 4) / 4, 1 / 4, 16))[:, None]
    return np.broadcast_to(mask, (rows, 16, d))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
