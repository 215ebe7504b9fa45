"""Minimising under a Ψ that is not concave, such as the step of the original PRL.

The risk is then not submodular, and a superlevel set of a soft minimiser need not be optimal ([G] Example 1). So
classifiers come from descent and dithering, bounds from several arguments, and a gap may be left between the two.
"""

from dataclasses import replace

import numpy as np

from varsolve import checks
from varsolve.discretize import Request, discretize, needs_cells
from varsolve.discretize.balls import Balls
from varsolve.discretize.base import Judged
from varsolve.discretize.cells import plant
from varsolve.discretize.leaves import Leaves
from varsolve.engines.base import Method
from varsolve.engines.cut import Cut
from varsolve.engines.gradient import Gradient
from varsolve.engines.relaxation import Cvxpy
from varsolve.errors import InputError
from varsolve.minimise import minimise
from varsolve.nonconcave.atoms import continuum_bound, problems, split_cells
from varsolve.nonconcave.conflicts import conflict_bound
from varsolve.nonconcave.descent import WIDTHS
from varsolve.nonconcave.exact import branch_and_bound, enumerate_all
from varsolve.nonconcave.samples import fit_votes
from varsolve.nonconcave.search import Search, guide
from varsolve.nonconcave.tangents import tangent_bound
from varsolve.outcome import Bound, Outcome
from varsolve.problem import Problem
from varsolve.sites import Grid

_STEPS = 30


def minimise_nonconcave(problem: Problem, request: Request, engine: Method) -> Outcome:
    """Return the best classifiers and bound found. `Gradient` omits the exact methods; `Cvxpy` insists on one."""
    steps = checks.count(engine.steps, "steps") if isinstance(engine, Gradient) else _STEPS
    own_start = isinstance(engine, Gradient) and engine.start is not None
    if not needs_cells(problem, request.objective.psi):
        model = discretize(problem, request)
        search = _on_fixed_sites(Search(request.task(model.problem), steps), engine)
        search.tidy()
        error, proved = model.mesh_error(search.labels, search.risk)
        if problem.densities is not None and problem.ball and problem.ball.eps:
            error += max(search.risk - search.soft_risk, 0)  # finer cells would dither the soft classifier better
        return _outcome(search, (error, proved))
    assert problem.atoms is not None and problem.ball is not None
    balls = Balls(problem.atoms, problem.ball, problem.kernel, request)
    if problem.dimension > 3:
        if own_start or isinstance(engine, Cvxpy):
            raise InputError("from 4 dimensions on, a psi that is not concave takes no method 'cvxpy' and no start")
        return fit_votes(problem, balls, steps)
    if request.uniform or own_start:
        outer, inner = problems(Leaves(plant(balls)))
        search, floor = Search(request.task(outer), steps), continuum_bound(problem, request, inner)[0]
        search.prove(floor)
        _on_fixed_sites(search, engine)
    else:
        search = split_cells(problem, request, steps, exact=not isinstance(engine, Gradient))
        floor = search.bound
        if not search.done:  # `cvar` refines other cells, and its minimiser must not be missed
            model = discretize(problem, replace(request, objective=guide(request.objective)))
            rival = Search(request.task(model.problem), steps)
            rival.prove(floor)
            rival.offer(minimise(rival.guide, model.method(Cut()))[1])
            search = rival if rival.risk < search.risk - request.tol / 1000 else search
    search.tidy()
    return _outcome(search, (max(search.risk - floor.value, 0), problem.kernel.density is None))


def _on_fixed_sites(search: Search, engine: Method) -> Search:
    """Search among the classifiers that give each site one label."""
    task = search.task
    problem, objective = task.problem, task.objective
    if objective.psi.terms():  # of a concave function below Ψ
        search.prove(Bound.of(minimise(task, Cut())[2]))
    bound, cover = conflict_bound(task)
    search.prove(bound)
    if isinstance(engine, Gradient) and engine.start is not None:
        search.improve(engine.starting_point(task))
        return search
    plain = search.offer_plain()
    if isinstance(grid := problem.sites, Grid) and not objective.modified:  # from p = ½ on, fine stripes can be free
        checkerboard = np.indices(grid.shape.tolist()).sum(axis=0).ravel() % 2
        search.offer(np.r_[checkerboard, plain[len(checkerboard) :]])
    if isinstance(engine, Cut) and not search.done and (tried := enumerate_all(problem, objective)):
        search.prove(tried[0])
        search.offer(tried[1])
    if cover is not None:
        search.improve(cover.start, WIDTHS[1:], cover.kept)
    search.improve(plain)
    if not objective.modified or problem.arcs < 1e6:
        search.improve(np.full(problem.n_sites, 0.5))
    if not search.done:
        search.prove(tangent_bound(problem, objective, search.u))
    due = not isinstance(engine, Gradient) and not search.done
    if due and (result := branch_and_bound(problem, objective, whole=True, insist=isinstance(engine, Cvxpy))):
        search.prove(result[0])
        search.offer(result[1])
    return search


def _outcome(search: Search, mesh_error: tuple[float, bool]) -> Outcome:
    problem, free = search.task.problem, search.guide.unreached
    return Outcome(
        Judged(problem, *mesh_error), problem.sites, search.labels, search.u, free, search.bound, search.history
    )
