"""The best classifiers and the best bound found so far on one discrete problem."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from varsolve.engines.base import Task
from varsolve.engines.cut import Cut
from varsolve.minimise import minimise
from varsolve.nonconcave.descent import WIDTHS, descend, dither, level
from varsolve.objective import Discrete, Objective
from varsolve.outcome import Bound
from varsolve.psi import Cvar

log = logging.getLogger(__name__)

_LEVEL_SETS = np.linspace(0.1, 0.9, 5)
_BETTER = 1e-13  # a classifier or a bound must gain this much to replace an earlier one, which tends to be plainer


def guide(objective: Objective) -> Objective:
    """Return the `cvar` objective that stands in for this one: for the step, its concave envelope."""
    return replace(objective, psi=Cvar(level(objective.psi)))


class Search:
    """Holds the hard `labels` of least `risk`, the soft `u` of least `soft_risk`, and the highest `bound`."""

    def __init__(self, task: Task, steps: int) -> None:
        self.task, self.steps = task, steps
        self.guide = replace(task, objective=guide(task.objective))
        self.labels: np.ndarray = np.zeros(0, bool)
        self.u: np.ndarray = np.zeros(0)
        self.risk = self.soft_risk = np.inf
        self.bound = Bound(0.0, "the sign of psi")
        self.history: list[tuple[str, float]] = []

    @property
    def done(self) -> bool:
        """Whether the bound proves the labels optimal."""
        return self.risk - self.bound.value <= self.task.tol

    def prove(self, bound: Bound) -> None:
        """Keep the bound if it is the highest so far."""
        if bound.value > self.bound.value + _BETTER:
            self.bound = bound

    def offer(self, u: np.ndarray) -> None:
        """Keep a soft or hard classifier if it is the best of its kind so far."""
        u = u.astype(float)
        risk = self.task.objective.risk(self.task.problem, u)
        if risk < self.soft_risk - _BETTER:
            self.u, self.soft_risk = u, risk
            self.history.append(("ProbS" if self.task.objective.modified else "S", risk))
        if risk < self.risk - _BETTER and not (u % 1).any():
            self.labels, self.risk = u > 0.5, risk

    def tidy(self) -> None:
        """Give the sites that next to no mass reaches the label of the nearest data, if that costs next to nothing."""
        problem, objective, u = self.task.problem, self.task.objective, self.u
        labels = self.guide.filled(self.labels) > 0.5
        if (risk := objective.risk(problem, labels)) <= self.risk * (1 + min(self.task.tol, 1e-6) / 1000):
            self.labels, self.risk = labels, risk
            self.u, self.soft_risk = labels.astype(float), risk
            for soft in np.where(self.guide.unreached, labels, u), u:
                if (value := objective.risk(problem, soft)) < self.soft_risk - self.task.tol / 1000:
                    self.u, self.soft_risk = soft, value

    def offer_plain(self) -> np.ndarray:
        """Offer the `cvar` minimiser, the Bayes classifier and both constants, and return the first."""
        problem = self.task.problem
        labels = minimise(self.guide, Cut())[1]
        for plain in labels, self.guide.filled(problem.guess(labels, np.ones_like(labels))), False, True:
            self.offer(np.broadcast_to(plain, problem.n_sites))
        return labels

    def improve(self, u: np.ndarray, widths: Sequence[float] = WIDTHS, kept: Discrete | None = None) -> None:
        """Descend from u, and round the result. A first, convex descent insists on the rows of `kept`, if given."""
        problem, objective = self.task.problem, self.task.objective
        self.offer(u := u.astype(float))
        if self.done:
            return
        log.info("descending on %s sites: risk %.6f, bound %.6f", f"{len(u):,}", self.risk, self.bound.value)
        path = [u]
        if kept is not None:
            path += descend(kept, objective, u, widths, self.steps, convex=True)
        path += descend(problem, objective, path[-1], widths[3:] if kept else widths, self.steps)
        u = min(reversed(path), key=lambda point: objective.risk(problem, point))
        self.offer(u)
        for height in _LEVEL_SETS:
            self.offer(u > height)
        for labels in dither(problem, objective, u, widths[-5:], self.guide.reach):
            self.offer(labels)
            if self.done:
                break
