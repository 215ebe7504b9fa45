"""The adversarial optimum for open balls, which no optimum under another Ψ exceeds.

Cells cannot always part balls that touch, which matters as p → 0. The adversarial classifier then takes their place.
"""

from dataclasses import dataclass, replace

import numpy as np

from varsolve.discretize.balls import Balls
from varsolve.discretize.base import Judged, Model, Request
from varsolve.discretize.conflicts import on_conflicts
from varsolve.engines.base import Method
from varsolve.engines.cut import Cut
from varsolve.losses import Loss
from varsolve.minimise import minimise
from varsolve.objective import Objective
from varsolve.psi import Adversarial


@dataclass(frozen=True, eq=False)
class Capped(Judged):
    """The conflicts, with shares of 1: a point that the adversarial classifier gives up counts as lost whole."""

    risk: float
    known: Method

    def method(self, engine: Method) -> Method:
        return self.known

    def above(self, floor: float, proof: np.ndarray, proved: bool) -> "Capped":
        """Return the model with its mesh error, given the cells' bound and the attack that proves it."""
        error = max(self.risk - floor, 0)
        note = "The adversarial classifier beats the cells, so it is returned; its own risk may lie mesh_error lower."
        return replace(self, error=error, proved=proved, proof=proof, notes=self.notes + (note,) * bool(error > 1e-9))


def worst_case(balls: Balls, loss: Loss | None) -> tuple[Model, Request]:
    """Return the adversarial problem for open balls, and the request that it answers."""
    request = replace(balls.request, objective=Objective(Adversarial(), modified=True), loss=loss, all_pairs=False)
    return on_conflicts(balls.atoms, replace(balls.ball, closed=False), request), request


def adversarial_cap(balls: Balls) -> Capped:
    """Return the adversarial optimum under the request's loss, as a model whose mesh error is yet to be set."""
    model, request = worst_case(balls, balls.request.loss)
    task, known = request.task(model.problem), model.method(Cut())
    stored = (rows.stored() for rows in model.problem.rows)
    problem = replace(model.problem, rows=tuple(replace(rows, matrix=rows.matrix.sign()) for rows in stored))
    return Capped(problem, np.inf, True, task.risk(minimise(task, known)[1]), known, notes=model.notes)
