"""Projected gradient over soft classifiers u in [0, 1], ending on S_Ψ or ProbS_Ψ."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from varsolve import checks
from varsolve.certificate import RampPlan, certify
from varsolve.engines.base import Answer, Method, Task
from varsolve.errors import InputError
from varsolve.rounding import best_superlevel_set

log = logging.getLogger(__name__)

_MOMENTUM = 0.7
_SHARPNESS = 2.0 ** np.arange(0, 7.5, 0.5)


@dataclass(frozen=True, eq=False)
class Gradient(Method):
    """Projected gradient, first on smoothed versions of the convex T and then on S or ProbS.

    S is not convex, so descending it alone stops at a local minimum. That is what a `start` asks for: a number, a value
    for each site, or a function of the sites' points. `steps` is the number of steps in each stage.
    """

    start: Any = None
    steps: int = 60
    name = "gradient"
    takes_any_psi = True

    def __call__(self, task: Task) -> Answer:
        steps = checks.count(self.steps, "steps")
        history: list[tuple[str, float]] = []
        u, plans = _descend_t(task, steps, history, until=1e-3 if self.start is not None else task.tol)
        if self.start is not None:  # the convex stage then supplies only the lower bound
            u, history = self.starting_point(task), []
        u = _descend_s(task, u, steps, history)
        return Answer(u if self.start is not None else task.filled(u), plans, task.unreached, history)

    def starting_point(self, task: Task) -> np.ndarray:
        """Return `start` on the task's sites."""
        n = task.problem.n_sites
        u = checks.finite(
            self.start(task.problem.sites.points) if callable(self.start) else self.start, "start"
        ).ravel()
        if len(u) not in (1, n) or u.min() < 0 or u.max() > 1:
            raise InputError(f"start must be one value in [0, 1], or one for each of the {n} sites")
        return np.resize(u, n)


def _descend_t(
    task: Task, steps: int, history: list[tuple[str, float]], until: float
) -> tuple[np.ndarray, list[RampPlan]]:
    """Return the best level set seen on the way from u = ½, and the best attack, which is the gradient's by-product."""
    from varsolve.engines.smoothing import Smoothed

    n = task.problem.n_sites
    flows = Smoothed(task.form, n)
    u, velocity = np.full(n, 0.5, flows.level.dtype), np.zeros_like(flows.level)
    best, risk, plans, bound = u > 0.5, np.inf, flows.plans(), 0.0
    previous = _SHARPNESS[0]
    for sharpness in _SHARPNESS.tolist():
        flows.scale(sharpness / previous)
        previous = sharpness
        for step in range(steps):
            flows.fit_rows(1e-7, sharpness)
            descent, curvature = flows.site_excess()  # −∇T = P1 − P0, and the diagonal of its Hessian
            move = np.clip(descent / (curvature + 1e-30), -0.1, 0.1) / sharpness
            moved = np.clip(u + move + (_MOMENTUM if step < steps - 5 else 0) * velocity, 0, 1)
            u, velocity = moved, np.clip(moved - u, -0.05 / sharpness, 0.05 / sharpness)
            flows.level = sharpness * (u - 0.5)
        flows.fit_rows(1e-7, sharpness)
        labels, value = best_superlevel_set(task.form, u)
        if value < risk:
            best, risk = labels, value
        if (proved := certify(task.form, flows.plans(), n).lower_bound) > bound:
            plans, bound = flows.plans(), proved
        history.append(("T", risk))
        log.info("gradient: risk %.6f, gap %.1e", risk, risk - bound)
        if risk - bound <= until:
            break
    return best.astype(float), plans


def _descend_s(task: Task, u: np.ndarray, steps: int, history: list[tuple[str, float]]) -> np.ndarray:
    """Descend S or ProbS from u, halving each step until the objective falls."""
    objective, problem = task.objective, task.problem
    stage = "ProbS" if objective.modified else "S"
    value, length = objective.risk(problem, u), 0.25
    history.append((stage, value))
    for _ in range(steps):
        direction = -objective.gradient(problem, u) / np.maximum(task.reach, 1e-300)
        direction[((u <= 0) & (direction < 0)) | ((u >= 1) & (direction > 0))] = 0
        if not direction.any():
            break
        direction /= abs(direction).max()
        while (trial_value := objective.risk(problem, trial := np.clip(u + length * direction, 0, 1))) >= value - 1e-15:
            if (length := length / 2) < 1e-4:
                return u
        u, value, length = trial, trial_value, 2 * length
        history.append((stage, value))
    return u
