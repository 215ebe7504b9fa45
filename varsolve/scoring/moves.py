"""Balls around a block of points, and the worst point found so far in each."""

import math
from typing import Any

import numpy as np

from varsolve import geometry
from varsolve.discretize.nodes import rim
from varsolve.geometry import Ball
from varsolve.scoring.subject import Subject

_LARGE = 1e12  # stands for an infinite score, so that differences are finite


class WorstMoves:
    """The balls around `centres`, of class 1 where `label` is true. Points in them are given as moves from the centre.

    A margin is the subject's score, with the sign that makes it negative where the subject is wrong. `move` and
    `margin` hold the least one met in each ball. Unless the search is `thorough`, any negative one will do.
    """

    def __init__(self, subject: Subject, centres: np.ndarray, label: np.ndarray, ball: Ball, thorough: bool) -> None:
        self.subject, self.centres, self.sign, self.thorough = subject, centres, 2.0 * label - 1, thorough
        self.norm, self.radius = ball.norm, ball.eps * rim(ball, centres)
        self.move, self.margin = np.zeros_like(centres), np.full(len(centres), np.inf)

    @property
    def open(self) -> np.ndarray:
        """The rows that are still worth a search."""
        return np.flatnonzero(self.margin > (-_LARGE if self.thorough else 0))

    def margins(self, rows: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Return the margins after moves of shape (rows, k, d), which may leave the balls. Keep the worst inside."""
        if not len(rows):
            return np.zeros(moves.shape[:2])
        points = (self.centres[rows, None] + moves).reshape(-1, moves.shape[2])
        scores = self.subject.scores(points) if self.subject.scores else self.subject.labels(points) - 0.5
        scores = np.where(scores == 0, -1e-300, np.clip(scores, -_LARGE, _LARGE))  # a tie goes to class 0
        margins = self.sign[rows, None] * scores.reshape(moves.shape[:2])
        length = self.length(moves)
        inside = np.where(length <= self.radius * (1 + 1e-12), margins, np.inf)
        least = inside.min(axis=1)
        pick = np.where(inside == least[:, None], length, np.inf).argmin(axis=1)  # the shortest leaves most room
        worse = np.flatnonzero((least <= self.margin[rows]) & (least < np.inf))
        self.move[rows[worse]], self.margin[rows[worse]] = moves[worse, pick[worse]], least[worse]
        return margins

    def attempt(self, rows: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Return `margins` of the moves, each shortened as far as its ball demands."""
        return self.margins(rows, self._shortened(moves))

    def length(self, moves: np.ndarray) -> np.ndarray:
        """Return the norms of moves."""
        return geometry.length(moves, self.norm)

    def to_rim(self, moves: np.ndarray) -> np.ndarray:
        """Return the moves of full length in the same directions."""
        length = self.length(moves)
        return moves * (self.radius / np.where(length > 0, length, np.inf))[..., None]

    def stepped(self, rows: np.ndarray, move: np.ndarray, direction: np.ndarray, share: float) -> np.ndarray:
        """Return the moves after a projected step of this share of ε; in the ℓ1 ball, a Frank–Wolfe step."""
        if self.norm == 1:
            return move + share * (self.farthest(rows, direction) - move)
        move = move + share * self.to_rim(direction if self.norm == 2 else np.sign(direction))
        return self._shortened(move.clip(*self._room(rows)))

    def farthest(self, rows: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """Return the move in each ball, and within the subject's bounds, that goes farthest along a direction."""
        low, high = self._room(rows)
        room, size = np.where(direction > 0, high, -low), abs(direction)
        if self.norm == math.inf:
            size = room
        elif self.norm == 1:  # fill the steepest coordinates first
            order = np.argsort(-size, axis=1)
            filled = np.minimum(np.take_along_axis(room, order, 1).cumsum(axis=1), self.radius)
            np.put_along_axis(size, order, np.diff(filled, prepend=0), 1)
        else:
            for _ in range(1 if self.subject.bounds is None else 6):  # what the bounds cut off goes to the others
                size = np.minimum(self.to_rim(size), room)
        return np.sign(direction) * size

    def _room(self, rows: np.ndarray) -> tuple[Any, Any]:
        """Return the least and the greatest move of each coordinate."""
        if self.subject.bounds is None:
            return -self.radius, self.radius
        low, high = (end - self.centres[rows] for end in self.subject.bounds)
        return low.clip(-self.radius, 0), high.clip(0, self.radius)

    def _shortened(self, moves: np.ndarray) -> np.ndarray:
        return moves * (self.radius / np.maximum(self.length(moves), self.radius))[..., None]
