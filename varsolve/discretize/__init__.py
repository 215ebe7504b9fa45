"""From a user's problem to a discrete one: sites, a kernel, and how far its optimum may be from the continuum's."""

from varsolve import checks
from varsolve.discretize.base import Model, Request
from varsolve.discretize.cells import on_cells
from varsolve.discretize.conflicts import on_conflicts
from varsolve.errors import InputError
from varsolve.objective import Discrete
from varsolve.problem import Problem
from varsolve.psi import Adversarial, Psi
from varsolve.rows import SparseRows
from varsolve.sites import Numbered

__all__ = ["Model", "Request", "discretize", "needs_cells"]


def discretize(problem: Problem, request: Request) -> Model:
    """Return the discrete problem that suits this distribution and objective."""
    if (space := problem.space) is not None:
        if request.uniform:
            raise InputError("mesh and cells_per_eps have no effect on a finite space")
        rows = SparseRows.by_class(space.K, space.site, checks.normalised(space.mass))
        return Model(Discrete(rows, space.K.shape[1], Numbered(space.K.shape[1])))
    assert problem.ball is not None
    if problem.densities is not None:
        from varsolve.discretize.grid import on_grid  # loads numba

        return on_grid(problem.densities, problem.atoms, problem.ball, problem.kernel, request)
    assert problem.atoms is not None
    if needs_cells(problem, request.objective.psi):
        return on_cells(problem.atoms, problem.ball, problem.kernel, request)
    if request.uniform:
        raise InputError("mesh and cells_per_eps have no effect here: these points are solved exactly, with no mesh")
    return on_conflicts(problem.atoms, problem.ball, request)


def needs_cells(problem: Problem, psi: Psi) -> bool:
    """Whether the problem is one of atoms alone, and the shares of their balls matter."""
    if problem.ball is None or problem.densities is not None or problem.ball.eps == 0:
        return False
    sees_edge = problem.kernel.sees_edge(problem.ball)
    fills_ball = isinstance(psi, Adversarial) or (problem.kernel.fills_ball and not sees_edge)
    return not (psi.sees_only_support and fills_ball)
