"""The front door: discretise, minimise, round, and certify."""

import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from varsolve.attacks import FullAttack
from varsolve.discretize import Model, discretize
from varsolve.engines.base import Method
from varsolve.maximum import minimise_maximum
from varsolve.minimise import minimise
from varsolve.outcome import Bound, Outcome
from varsolve.problem import Problem
from varsolve.settings import Settings
from varsolve.solution import Solution, under_loss


def solve(
    problem: Problem,
    *,
    psi: Any = None,
    p: float | None = None,
    objective: str | None = None,
    loss: Any = None,
    method: str | Method | None = None,
    tol: float | None = None,
    mesh: int | None = None,
    cells_per_eps: float | None = None,
    max_memory: float | None = None,
    hypothesis: Any = None,
) -> Solution:
    """Minimise a robust risk over all classifiers A, and prove the minimum with an attack.

        original    R(A)     = E Ψ(P[x′ ~ m_x is labelled wrongly])                    [G] (7)
        modified    ProbR(A) = E max(1{x is labelled wrongly}, Ψ(the same share))      [G] (8)

    A setting that is left out comes from the problem's file, or else is the default below.

    Parameters
    ----------
    psi : "cvar" (default), "linear", "step", "ess-sup", "adversarial", a list of knots or a non-decreasing function
    p : the level of "cvar", Ψ(t) = min(t/p, 1), or of "step", Ψ(t) = 1{t > p}; by default 0.05
    objective : "modified" (default), "original", or "max", which is [G] (38) and equals "modified" under the 0-1 loss
    loss : "zero-one" (default), "logistic", "exponential", "hinge", "squared", "sigmoid" or a non-increasing φ
    method : "auto" (default), "cut", "cvxpy", "gradient", or a `Cut`, `Cvxpy` or `Gradient`
    tol : the absolute gap up to which the status is "optimal", by default 1e-6; a larger gap warns
    mesh, cells_per_eps : a uniform mesh, with this many cells along the data's longest side or across ε
    max_memory : the bytes beyond which the job is refused, by default 80% of the machine's
    hypothesis : "linear" or a torch module, which is copied: return the best classifier found within that class, with
        the `optimum` over all classifiers and its `excess` over that

    Examples
    --------
    >>> problem = Problem.from_points([0, 0.8, 2.2], [0, 0, 1], [2, 1, 2], eps=1)
    >>> solution = solve(problem, p=0.5)
    >>> round(solution.risk, 6), solution.predict([0.5, 2.0])
    (0.12, array([0, 1]))
    """
    setup = set_up(
        problem,
        psi=psi,
        p=p,
        objective=objective,
        loss=loss,
        method=method,
        tol=tol,
        mesh=mesh,
        cells_per_eps=cells_per_eps,
        max_memory=max_memory,
        hypothesis=hypothesis,
    )
    solution = setup.solve()[0]
    if advice := setup.advice(solution):
        warnings.warn(advice, stacklevel=2)
    return solution


class Setup(Settings):
    """Settings that can be solved."""

    def solve(self, model: Model | None = None) -> tuple[Solution, Model]:
        """Return the solution and its model. A sweep passes in the model of a neighbouring point."""
        started = time.perf_counter()
        if self.hypothesis is not None:
            from varsolve.fitting import scorers, within

            coarse, fine = scorers(self.problem, self.request)
            optimum, model = replace(self, hypothesis=None).solve(model)
            solution = within(self.hypothesis, self.problem, coarse, fine, optimum)
            return replace(solution, seconds=time.perf_counter() - started), model
        if self.max_differs:
            outcome = minimise_maximum(self.problem, self.request, self.engine)
        elif self.request.objective.psi.concave:
            request = replace(self.request, maximum=False) if self.request.maximum else self.request
            outcome = self._minimise(model or discretize(self.problem, request))
        else:
            from varsolve.nonconcave import minimise_nonconcave  # loads numba

            outcome = minimise_nonconcave(self.problem, self.request, self.engine)
        return self._scored(outcome, started), outcome.model

    def _minimise(self, model: Model) -> Outcome:
        task = self.request.task(model.problem)
        answer, found, attack = minimise(task, model.method(self.engine))
        values, sites = model.classifier(found)
        levels = task.levels(values, attack) if task.loss else None
        labels = levels.f > 0 if levels else values
        u = labels.astype(float) if answer.u is found or np.array_equal(answer.u, found) else answer.u
        return Outcome(model, sites, labels, u, answer.free, Bound.of(attack), answer.history, levels)

    def _scored(self, outcome: Outcome, started: float) -> Solution:
        """Return the solution, with every risk computed afresh from K and Ψ."""
        model, figures = outcome.model, self._figures(outcome)
        risk, bound = figures["risk"], figures["lower_bound"]
        if not bound <= risk + 1e-9:
            shape = "concave" if self.request.objective.psi.concave else "non-decreasing"
            raise RuntimeError(f"the lower bound {bound} is above the risk {risk}; is psi {shape} everywhere?")
        mesh_error, proved = model.mesh_error(outcome.levels.logit if outcome.levels else outcome.labels, risk)
        figures.update(lower_bound=min(bound, risk), mesh_error=float(mesh_error))
        attack = outcome.bound.attack and model.real(outcome.bound.attack)
        return Solution(
            **figures,
            **self.reported,
            method=outcome.method or self.method,
            proof=outcome.bound.proof,
            mesh_error_proved=bool(proved),
            layout=outcome.sites,
            free=outcome.free,
            mass=model.problem.mass,
            attack=FullAttack.of(attack, outcome.sites, self.problem) if attack else None,
            history=outcome.history,
            sampled=model.sampled,
            origin=self.problem.origin,
            notes=model.notes,
            seconds=time.perf_counter() - started,
        )

    def _figures(self, outcome: Outcome) -> dict[str, Any]:
        """Return the fields of the solution that depend on the loss."""
        goal, discrete, labels, u = self.request.objective, outcome.model.problem, outcome.labels, outcome.u
        lost, levels, proof = goal.lost(discrete, labels), outcome.levels, outcome.model.proof
        if levels and self.request.loss:
            levels = levels if proof is None else replace(levels, proof=proof)
            return under_loss(self.request.loss, levels, discrete.mass, goal.counts_own_site) | {"lost": lost}
        risk, standard_risk = float(lost.sum()), discrete.standard_risk(labels)
        return {
            "loss": self.loss,
            "labels": labels.astype(np.int8),
            "u": u,
            "lost": lost,
            "risk": risk,
            "soft_risk": risk if (u == labels).all() else goal.risk(discrete, u),
            "lower_bound": float(outcome.bound.value),
            "standard_risk": standard_risk,
            "perimeter": max(risk - standard_risk, 0.0) if goal.counts_own_site else None,
            "bayes_risk": float(np.minimum(*discrete.mass).sum()),
            "constant_risk": goal.constant_risk(discrete),
        }

    def advice(self, solution: Solution) -> str | None:
        """Return what to change if the optimum over all classifiers is not proved."""
        gap = solution.gap - max(solution.excess or 0, 0)  # a hypothesis class may well stay above the optimum
        if gap <= solution.tol:
            return None
        above = f"the gap {gap:.1e} is above tol = {solution.tol:g}"
        if not self.request.objective.psi.concave:
            return f"{above}, as is usual when psi is not concave; raise tol, or use psi 'cvar' for an exact optimum"
        remedy = "use method 'cut'" if self.engine.name != "cut" else "use a coarser mesh"
        remedy = "give psi as knots, which need no chords" if self.request.objective.psi.curved else remedy
        return f"{above}; raise tol or {remedy}"


set_up = Setup.checked
