"""What a classifier costs at each point of a cloud, in any dimension: in closed form, by a search, or by sampling."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from varsolve import geometry
from varsolve.discretize.nodes import SEEN, ball_nodes, rim
from varsolve.functionals.caps import Caps, reach
from varsolve.geometry import Ball
from varsolve.hypotheses.linear import Halfspace
from varsolve.kernels import Kernel
from varsolve.psi import Adversarial
from varsolve.scoring.criterion import Criterion
from varsolve.scoring.search import Search
from varsolve.scoring.subject import Subject

log = logging.getLogger(__name__)

_NUMBERS = 2**22  # the coordinates that are held at once
_TOTAL, _FEWEST, _MOST = 2**19, 2**8, 2**16  # nodes in all, and in one ball
_SLICES = 1024  # of a ball, parallel to a linear rule


@dataclass(frozen=True, eq=False)
class PointCosts:
    """Points X with labels, perturbed by a kernel that does not follow the data."""

    X: np.ndarray
    label: np.ndarray
    ball: Ball
    kernel: Kernel
    criterion: Criterion
    support_only: bool  # whether the worst point of a ball decides its cost

    def costs(
        self, subject: Subject, landmarks: np.ndarray, hints: tuple[np.ndarray, np.ndarray], effort: float
    ) -> tuple[np.ndarray, np.ndarray, str]:
        """Return each point's cost, its loss without perturbations, and how the cost was found.

        `hints` are points for the search to try, after the numbers of the rows in whose balls they lie.
        """
        own, criterion = self._single(subject, self.X, self.label), self.criterion
        if self.ball.eps == 0 or (subject.rule and not subject.rule.w.any()):
            return self._of_worst(own, own), own, "exact"
        if subject.rule and self.support_only:
            return self._of_worst(own, self._worst_linear(subject.rule)), own, "exact"
        if subject.rule:
            cost, exact = self._shares_linear(subject.rule, own)
            return cost, own, "exact" if exact else "sampled"

        # Under the 0-1 loss, a row needs no search if it is wrong already, and no sampling if nothing near it is.
        hard, adversarial = criterion.loss is None, isinstance(criterion.objective.psi, Adversarial)
        worst = own.copy() if criterion.objective.counts_own_site else np.zeros_like(own)
        rows = np.flatnonzero(worst < (1 if hard else np.inf))
        screens = hard and (self.X.shape[1] <= 3 or subject.gradient)  # else a search costs more than it saves
        if len(rows) and (self.support_only or screens):
            search = Search(subject, self.ball, landmarks, not hard, adversarial, effort)
            index, points = search.candidates(self.X[rows], self.label[rows])
            for row, tried in (rows[index], points), hints:
                np.maximum.at(worst, row, self._single(subject, tried, self.label[row]) if len(row) else 0)
            rows = rows[worst[rows] > 0]
        cost = self._of_worst(own, worst)
        if self.support_only:
            return cost, own, "searched"
        if len(rows):
            cost[rows] = self._sampled(subject, rows, own[rows], effort)
        return cost, own, "searched" if criterion.objective.psi.sees_only_support else "sampled"

    def _single(self, subject: Subject, X: np.ndarray, label: np.ndarray) -> np.ndarray:
        return self.criterion.single(self.criterion.values(subject, X), label)

    def _of_worst(self, own: np.ndarray, worst: np.ndarray) -> np.ndarray:
        return self.criterion.cost(own, worst[:, None], np.ones(1))

    def _scores(self, rule: Halfspace) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores, and the most that a ball changes one by. A ball within rounding of the plane touches."""
        scores, span = rule.scores(self.X), self.ball.eps * reach(rule.w, self.ball.norm)
        slack = np.minimum(geometry.ROUNDING * (abs(self.X) @ abs(rule.w) + abs(rule.b) + span), span / 1000)
        return scores, np.where(abs(abs(scores) - span) <= slack, abs(scores), span)

    def _worst_linear(self, rule: Halfspace) -> np.ndarray:
        """Return the loss at the score w·x + b ∓ ε‖w‖*. The plane is class 0, and only a closed ball meets it."""
        scores, span = self._scores(rule)
        worst = np.where(self.label, scores - span, scores + span)
        return self.criterion.single(
            np.where((worst == 0) & self.label & (not self.ball.closed), 1e-300, worst), self.label
        )

    def _shares_linear(self, rule: Halfspace, own: np.ndarray) -> tuple[np.ndarray, bool]:
        """Return the costs from the caps that planes parallel to the rule cut off, and whether they are exact."""
        (scores, span), cost, length = self._scores(rule), np.zeros_like(own), math.hypot(*rule.w)
        for label, sign in enumerate((-1, 1)):
            rows = np.flatnonzero(self.label == label)
            caps = Caps(-sign * rule.w / length, len(rule.w), self.ball.norm, self.kernel)
            if self.criterion.loss is None:
                cost[rows] = self.criterion.of_shares(own[rows], caps(sign * scores[rows] / span[rows] * caps.reach))
                continue
            edges = caps.reach * np.sinh(np.linspace(-2, 2, _SLICES + 1)) / np.sinh(2)  # closest in the middle
            t, weight = np.r_[(edges[1:] + edges[:-1]) / 2, caps.reach], np.r_[-np.diff(caps(edges)), SEEN]
            for block in np.array_split(rows, 1 + len(rows) * _SLICES // _NUMBERS):
                level = self.criterion.single(scores[block, None] - sign * self.ball.eps * length * t, label)
                cost[block] = self.criterion.cost(own[block], level, weight)
        return cost, caps.exact and self.criterion.loss is None

    def _sampled(self, subject: Subject, rows: np.ndarray, own: np.ndarray, effort: float) -> np.ndarray:
        """Return the costs of these rows from nodes in their balls."""
        d, rng = self.X.shape[1], np.random.default_rng(0)
        count = math.ceil(effort * np.clip(_TOTAL / len(rows) / max(d / 16, 1), _FEWEST, _MOST))
        count = max(min(count, 4 * _NUMBERS // d), 16)
        z, weight = ball_nodes(d, self.ball.norm, self.kernel, count, rim(self.ball, self.X))
        cost = np.empty(len(rows))
        for block in np.array_split(np.arange(len(rows)), min(1 + len(rows) * z.size // _NUMBERS, len(rows))):
            log.info("sampling the balls: %d of %d", block[0], len(rows))
            # Each row mirrors the nodes in its own way, if the kernel allows that, so that their errors cancel.
            mirror = rng.choice([-1.0, 1.0] if self.kernel.symmetric else [1.0], (len(block), 1, d))
            points = (self.X[rows[block], None] + self.ball.eps * mirror * z).reshape(-1, d)
            level = self._single(subject, points, np.repeat(self.label[rows[block]], len(z)))
            cost[block] = self.criterion.cost(own[block], level.reshape(len(block), -1), weight)
        return cost
