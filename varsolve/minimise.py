"""Running an engine, and checking what it returns."""

from dataclasses import replace

import numpy as np

from varsolve.certificate import Attack, certify
from varsolve.engines.base import Answer, Method, Task
from varsolve.rounding import best_superlevel_set

_MAX_CHORDS = 64
_MAX_CHORD_ARCS = 1e9


def minimise(task: Task, engine: Method) -> tuple[Answer, np.ndarray, Attack]:
    """Return the engine's answer, its best superlevel set and its checked attack. A curved Ψ gains chords."""
    problem = task.problem
    while True:
        answer, objective = engine(task), task.objective
        labels = best_superlevel_set(task.form, answer.u)[0]
        attack = certify(task.form, answer.plans, problem.n_sites)
        stored = sum(rows.arcs for rows in problem.rows) * len(objective.psi.terms())
        if not objective.psi.curved or objective.risk(problem, labels) - attack.lower_bound <= task.tol:
            return answer, labels, attack
        shares = np.concatenate([objective.shares(rows, labels) for rows in problem.rows])
        psi = objective.psi.refined(shares, np.concatenate([rows.mass for rows in problem.rows]))
        affordable = min(2 * engine.default_arcs, _MAX_CHORD_ARCS if task.on_mesh else _MAX_CHORD_ARCS / 200)
        if psi is None or len(psi.terms()) > _MAX_CHORDS or stored > affordable:
            return answer, labels, attack
        task = replace(task, objective=replace(objective, psi=psi))
