"""The front door: discretise, minimise, round, and certify."""

import time
import warnings
from typing import Any

import numpy as np

from varsolve import checks
from varsolve.discretize import Request, discretize
from varsolve.engines.base import Method
from varsolve.engines.cut import Cut
from varsolve.engines.gradient import Gradient
from varsolve.engines.relaxation import Cvxpy
from varsolve.errors import InputError
from varsolve.limits import Limits
from varsolve.minimise import minimise
from varsolve.objective import Objective
from varsolve.problem import Problem
from varsolve.psi import DEFAULT_P, Cvar, as_psi
from varsolve.solution import Solution

METHODS: dict[str, type[Method]] = {"auto": Cut, "cut": Cut, "cvxpy": Cvxpy, "gradient": Gradient}
DEFAULTS: dict[str, Any] = {
    "psi": "cvar",
    "p": DEFAULT_P,
    "objective": "modified",
    "loss": "zero-one",
    "method": "auto",
    "tol": 1e-6,
    "mesh": None,
    "cells_per_eps": None,
}


def solve(
    problem: Problem,
    *,
    psi: Any = None,
    p: float | None = None,
    objective: str | None = None,
    loss: str | None = None,
    method: str | Method | None = None,
    tol: float | None = None,
    mesh: int | None = None,
    cells_per_eps: float | None = None,
    max_memory: float | None = None,
) -> Solution:
    """Minimise a robust risk over all classifiers A, and prove the minimum with an attack.

        original    R(A)     = E Ψ(P[x′ ~ m_x is labelled wrongly])                    [G] (7)
        modified    ProbR(A) = E max(1{x is labelled wrongly}, Ψ(the same share))      [G] (8)

    A setting that is left out comes from the problem's file, or else is the default below.

    Parameters
    ----------
    psi : "cvar" (default), "linear", "ess-sup", "adversarial", a list of knots or a concave function
    p : the level of "cvar", Ψ(t) = min(t/p, 1); any p > 0, by default 0.05
    objective : "modified" (default) or "original"; under the 0-1 loss "max" equals "modified"
    loss : "zero-one"
    method : "auto" (default), "cut", "cvxpy", "gradient", or a `Cut`, `Cvxpy` or `Gradient`
    tol : the absolute gap up to which the status is "optimal", by default 1e-6; a larger gap warns
    mesh, cells_per_eps : a uniform mesh, with this many cells along the data's longest side or across ε
    max_memory : the bytes beyond which the job is refused, by default 80% of the machine's

    Examples
    --------
    >>> problem = Problem.from_points([0, 0.8, 2.2], [0, 0, 1], [2, 1, 2], eps=1)
    >>> solution = solve(problem, p=0.5)
    >>> round(solution.risk, 6), solution.predict([0.5, 2.0])
    (0.12, array([0, 1]))
    """
    started = time.perf_counter()
    if not isinstance(problem, Problem):
        raise InputError(
            f"solve takes a Problem, not {type(problem).__name__}; see Problem.from_points and load_problem"
        )
    given = {"psi": psi, "objective": objective, "loss": loss, "method": method, "tol": tol}
    settings = DEFAULTS | dict(problem.settings) | {key: value for key, value in given.items() if value is not None}
    if mesh is not None or cells_per_eps is not None:
        settings |= {"mesh": mesh, "cells_per_eps": cells_per_eps}
    engine = settings["method"]
    engine = engine if isinstance(engine, Method) else METHODS[checks.one_of(engine, METHODS, "method")]()
    request = _request(settings, p, engine, max_memory)

    model = discretize(problem, request)
    discrete, goal = model.problem, request.objective
    answer, rounded, attack = minimise(request.task(discrete), engine)
    labels, sites = model.classifier(rounded)
    u = labels.astype(float) if np.array_equal(answer.u, rounded) else answer.u
    lost = discrete.on_sites([goal.losses(rows, labels) for rows in discrete.rows])
    risk = float(lost.sum())
    if not attack.lower_bound <= risk + 1e-9:
        raise RuntimeError(f"the lower bound {attack.lower_bound} is above the risk {risk}; is psi concave everywhere?")
    mesh_error, proved = model.mesh_error(labels, risk)
    standard_risk = float(np.where(labels, *discrete.mass).sum())
    ball = problem.ball
    solution = Solution(
        risk=risk,
        lower_bound=min(attack.lower_bound, risk),
        mesh_error=mesh_error,
        mesh_error_proved=proved,
        standard_risk=standard_risk,
        perimeter=max(risk - standard_risk, 0.0) if goal.counts_own_site else None,
        soft_risk=risk if np.array_equal(u, labels) else goal.risk(discrete, u),
        bayes_risk=float(discrete.mass.min(axis=0).sum()),
        constant_risk=goal.constant_risk(discrete),
        seconds=time.perf_counter() - started,
        problem=problem.name,
        classes=problem.classes,
        psi=goal.psi.name,
        p=goal.psi.p if isinstance(goal.psi, Cvar) else None,
        eps=ball.eps if ball else None,
        norm=ball.norm if ball else None,
        closed=ball.closed if ball else None,
        kernel=problem.kernel.name if ball else None,
        objective=settings["objective"],
        loss=settings["loss"],
        method=engine.name,
        tol=request.tol,
        mesh=request.mesh,
        cells_per_eps=request.cells_per_eps,
        layout=sites,
        labels=labels.astype(np.int8),
        u=u,
        free=answer.free,
        mass=discrete.mass,
        lost=lost,
        attack=attack,
        history=answer.history,
    )
    if solution.status != "optimal":
        remedy = "use method 'cut'" if engine.name != "cut" else "use a coarser mesh"
        remedy = "give psi as knots, which need no chords" if goal.psi.curved else remedy
        warnings.warn(
            f"the gap {solution.gap:.1e} is above tol = {solution.tol:g}; raise tol or {remedy}", stacklevel=2
        )
    return solution


def _request(settings: dict[str, Any], p: float | None, engine: Method, max_memory: float | None) -> Request:
    """Check the settings."""
    checks.one_of(settings["loss"], ["zero-one"], "loss")
    modified = checks.one_of(settings["objective"], ["modified", "original", "max"], "objective") != "original"
    mesh, cells_per_eps = settings["mesh"], settings["cells_per_eps"]
    if mesh is not None and cells_per_eps is not None:
        raise InputError("give mesh or cells_per_eps, not both")
    return Request(
        Objective(as_psi(settings["psi"], p, settings["p"]), modified),
        checks.number(settings["tol"], "tol"),
        Limits() if max_memory is None else Limits(checks.number(max_memory, "max_memory")),
        None if mesh is None else checks.count(mesh, "mesh"),
        None if cells_per_eps is None else checks.number(cells_per_eps, "cells_per_eps"),
        engine.default_arcs,
    )
