"""The search for the worst point of each ball. It only ever finds real points, so it gives a lower estimate."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from varsolve import geometry
from varsolve.geometry import Ball
from varsolve.neighbours import nearest
from varsolve.scoring.moves import WorstMoves
from varsolve.scoring.subject import Subject

log = logging.getLogger(__name__)

_NUMBERS = 2**22  # the coordinates of the moves that are tried at once
_FEW = 16  # dimensions in which a search without gradients is cheap enough to follow one with them
_RIVALS = 6  # the nearest points of the other label that each row heads for
_SCATTER = 48  # random moves of each kind
_AXES = 256  # the most axes that are tried
_STEPS = 30  # with a gradient, from each start
_EDITS = 16  # changes of a few coordinates, in each round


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
        """Return numbers of rows, and points in their balls: the worst one found, and the nearest rival itself."""
        rng, rivals, worst = np.random.default_rng(0), self._rivals(X, label), X.copy()
        blind = not self.subject.gradient or X.shape[1] <= _FEW
        width = _AXES * max(self.effort, 1) if blind else _RIVALS
        for block in np.array_split(np.arange(len(X)), min(math.ceil(X.size * width / _NUMBERS), len(X))):
            log.info("searching the balls: %d of %d", block[0], len(X))
            balls = WorstMoves(self.subject, X[block], label[block], self.ball, self.thorough)
            towards = self.landmarks[rivals[block]] - X[block, None]
            if not self.sees_points:
                towards += 1e-7 * balls.to_rim(rng.normal(size=towards.shape))
            _head_for(balls, towards)
            if self.subject.gradient:
                _descend(balls, math.ceil(self.effort * _STEPS), rng)
            if blind:
                rounds = math.ceil(self.effort * (6 + 2 * math.log2(X.shape[1])))
                _scatter(balls, self.effort, rng)
                if self.subject.scores:
                    _probe(balls, math.ceil(rounds / 2), rng)
                    _edit(balls, math.ceil(rounds * min(X.shape[1] / 4, 5)), rng)
                _walk(balls, towards, rounds, rng)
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


def _head_for(balls: WorstMoves, towards: np.ndarray) -> None:
    """Go as far as the ball allows towards each rival: straight, and then with no coordinate beyond ε."""
    balls.attempt(np.arange(len(towards)), towards)
    rows = balls.open
    balls.attempt(rows, towards[rows].clip(-balls.radius, balls.radius))


def _scatter(balls: WorstMoves, effort: float, rng: np.random.Generator) -> None:
    """Try moves along the axes, to random corners and to random points of the rim, and shorter random ones."""
    d, count = balls.move.shape[1], math.ceil(effort * _SCATTER)
    axes = balls.radius * (rng.permutation(d)[: math.ceil(effort * _AXES), None] == np.arange(d))
    rim = balls.to_rim(rng.normal(size=(count, d)))
    corners, inner = balls.to_rim(np.unique(np.sign(rim), axis=0)), rim * rng.random((count, 1)) ** (1 / min(d, 3))
    for moves in axes, -axes, corners, rim, -inner:
        rows = balls.open
        balls.attempt(rows, np.broadcast_to(moves, (len(rows), *moves.shape)))


def _descend(balls: WorstMoves, steps: int, rng: np.random.Generator) -> None:
    """Take ever shorter gradient steps with momentum: from the centre, the best point and a random one."""
    assert balls.subject.gradient is not None
    for move in np.zeros_like(balls.move), balls.move.copy(), balls.to_rim(rng.normal(size=balls.move.shape)):
        direction = np.zeros_like(move)
        for step in range(steps):
            if not len(rows := balls.open):
                return
            slope = balls.sign[rows, None] * balls.subject.gradient(balls.centres[rows] + move[rows])
            direction[rows] = direction[rows] / 2 - _unit(slope)
            move[rows] = balls.stepped(rows, move[rows], direction[rows], 0.02 + 0.98 * (1 - step / steps) ** 2)
            balls.attempt(rows, move[rows, None])


def _probe(balls: WorstMoves, rounds: int, rng: np.random.Generator) -> None:
    """Lower smooth scores along a slope that is estimated from differences."""
    direction, shares = np.zeros_like(balls.move), 0.5 ** np.arange(4)[:, None]
    for width in np.geomspace(0.5, 0.02, rounds):
        rows = balls.open
        direction[rows] = direction[rows] / 2 + _downhill(balls, rows, balls.move[rows], width * balls.radius, rng)
        best = balls.move[rows, None]
        ahead = best + shares * (balls.farthest(rows, direction[rows])[:, None] - best)
        balls.attempt(rows, np.hstack([balls.to_rim(ahead), _shared(balls, rows, direction[rows])]))


def _edit(balls: WorstMoves, rounds: int, rng: np.random.Generator) -> None:
    """Lower scores that come in steps, as a forest's do: draw a few coordinates anew, or shrink some to make room."""
    for _ in range(rounds):
        rows = balls.open
        best = balls.move[rows, None]
        drawn = balls.radius * rng.normal(size=(_EDITS, best.shape[2])) / 4
        drawn = balls.radius * np.sign(drawn) if balls.norm == math.inf else drawn
        moves = np.where(_few(np.ones_like(best), np.geomspace(0.01, 0.1, _EDITS), rng), drawn, best)
        balls.attempt(rows, moves if balls.norm == math.inf else np.hstack([moves, _shrunk(best, rng)]))


def _walk(balls: WorstMoves, towards: np.ndarray, rounds: int, rng: np.random.Generator) -> None:
    """From a rival outside the ball, walk along the boundary towards the centre. This needs labels alone.

    Undoing some coordinates of the move suits a model that looks at few, and turning to the normal a smooth one.
    """
    rows, d = np.flatnonzero(balls.margin > 0), towards.shape[2]
    edge = _first_wrong(balls, rows, towards[rows], np.full((len(rows), d), np.inf))
    normal = np.zeros_like(edge)
    for left in range(rounds, 0, -1):
        hope = (balls.margin[rows] > 0) & (balls.length(edge) < balls.radius * (2 * d) ** (left / rounds))
        rows, edge, normal = rows[hope], edge[hope], normal[hope]
        distance, here = balls.length(edge)[:, None], edge[:, None]
        normal = 0.9 * normal + _downhill(balls, rows, edge, distance / 16, rng)
        across = np.hstack([balls.farthest(rows, normal)[:, None], _shared(balls, rows, normal)])
        turned = [here + share * (across * distance[:, None] / balls.radius - here) for share in (1, 1 / 2, 1 / 8)]
        top = 0.9 * abs(here).max(axis=2, keepdims=True)
        edge = _first_wrong(balls, rows, np.hstack([*turned, _shrunk(here, rng), here.clip(-top, top)]), edge)
        balls.attempt(rows, np.hstack([edge[:, None], across]))


def _shared(balls: WorstMoves, rows: np.ndarray, downhill: np.ndarray) -> np.ndarray:
    """Return a move for each row along the mean of all rows' directions, which is less noisy if the model is flat."""
    sign = balls.sign[rows]
    return balls.farthest(rows, np.outer(sign, sign @ downhill))[:, None]


def _first_wrong(balls: WorstMoves, rows: np.ndarray, moves: np.ndarray, edge: np.ndarray) -> np.ndarray:
    """Return the shortest wrong one of `moves` and `edge`, cut back to the boundary; infinite if there is none."""
    lengths = np.where(balls.margins(rows, moves) < 0, balls.length(moves), np.inf)
    edge = np.where(
        (lengths.min(axis=1) < balls.length(edge))[:, None], moves[np.arange(len(rows)), lengths.argmin(axis=1)], edge
    )
    found = np.flatnonzero(np.isfinite(edge[:, 0]))
    share = np.ones(len(found))
    for step in 1 / 8, 1 / 64, 1 / 512:
        tried = share[:, None] - step * np.arange(8)
        wrong = balls.margins(rows[found], edge[found, None] * tried[:, 1:, None]) < 0
        share = np.where(np.c_[np.ones(len(found), bool), wrong], tried, 1).min(axis=1)
    edge[found] *= share[:, None]
    return edge


def _downhill(
    balls: WorstMoves, rows: np.ndarray, move: np.ndarray, width: np.ndarray | float, rng: np.random.Generator
) -> np.ndarray:
    """Estimate the direction in which the margin falls, from probes this far around each move."""
    d = move.shape[1]
    count = min(d, 64)
    frames = np.vstack([np.linalg.qr(rng.normal(size=(d, count)))[0].T for _ in range(math.ceil(8 / count))])
    probes = np.r_[frames, -frames]
    offsets = np.reshape(width, (-1, 1, 1)) * probes / balls.length(probes).mean()
    return -_unit(np.arcsinh(balls.margins(rows, move[:, None] + offsets)) @ probes)


def _shrunk(move: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return edits of moves (rows, 1, d), in which from one to most of the coordinates are shortened or undone."""
    factor = rng.uniform(-1, 1, (len(move), _EDITS, 1)).clip(0)
    return np.where(_few(abs(move), np.linspace(-0.25, 0.75, _EDITS), rng), factor * move, move)


def _few(weight: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mask for each row and share, of at least one coordinate among those whose weight is not negligible."""
    draw = np.where(weight > weight.max(axis=2, keepdims=True) / 100, rng.random((len(shares), weight.shape[2])), 1)
    return draw <= np.maximum(draw.min(axis=2, keepdims=True), shares[:, None])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
