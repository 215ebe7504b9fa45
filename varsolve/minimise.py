"""Running an engine, and checking what it returns."""

from dataclasses import replace

import numpy as np

from varsolve import surrogate
from varsolve.certificate import Attack, certify
from varsolve.engines.base import Answer, Method, Task
from varsolve.rounding import best_superlevel_set

_MAX_CHORDS = 64
_MAX_CHORD_ARCS = 1e9


def minimise(task: Task, engine: Method) -> tuple[Answer, np.ndarray, Attack]:
    """Return the engine's answer, its values and its checked attack. A curved Ψ gains chords.

    The values are the answer's labels, or those of its best superlevel set, or under a surrogate loss its logit.
    """
    problem = task.problem
    while True:
        answer, objective = engine.levels(task) if task.loss else engine(task), task.objective
        values = answer.u if task.loss or answer.u.dtype == bool else best_superlevel_set(task.form, answer.u)[0]
        attack = answer.attack or certify(task.form, answer.plans, problem.n_sites)
        if not objective.psi.curved or task.risk(values) - task.bound(attack) <= task.tol:
            return answer, values, attack
        affordable = min(2 * engine.default_arcs, _MAX_CHORD_ARCS if task.on_mesh else _MAX_CHORD_ARCS / 200)
        most = int(min(2 * affordable / max(problem.arcs, 1), _MAX_CHORDS))
        if (psi := objective.psi.refined(*_shares(task, values), most)) is None:
            return answer, values, attack
        task = replace(task, objective=replace(objective, psi=psi))


def _shares(task: Task, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the shares at which the risk evaluates Ψ, and the weight of each."""
    if task.loss:
        return surrogate.shares(task.objective, task.problem, task.loss, values)
    blocks = task.problem.rows
    shares = np.concatenate([task.objective.shares(rows, values) for rows in blocks])
    lost = [rows.wrong(values)[rows.site] * task.objective.counts_own_site for rows in blocks]  # whatever their shares
    return shares, np.concatenate([rows.mass for rows in blocks]) * (1 - np.concatenate(lost))
