"""From a user's problem to a discrete one: sites, a kernel, and how far its optimum may be from the continuum's."""

from varsolve import checks
from varsolve.discretize.base import Model, Request
from varsolve.discretize.cells import on_cells
from varsolve.discretize.conflicts import on_conflicts
from varsolve.errors import InputError, LimitError
from varsolve.objective import Discrete
from varsolve.problem import Problem
from varsolve.psi import Adversarial
from varsolve.rows import SparseRows
from varsolve.sites import Numbered

__all__ = ["Model", "Request", "discretize"]


def discretize(problem: Problem, request: Request) -> Model:
    """Return the discrete problem that suits this distribution and objective."""
    if (space := problem.space) is not None:
        if request.uniform:
            raise InputError("mesh and cells_per_eps have no effect on a finite space")
        rows = SparseRows.by_class(space.K, space.site, space.mass / checks.total(space.mass))
        return Model(Discrete(rows, space.K.shape[1], Numbered(space.K.shape[1])))
    assert problem.ball is not None
    if problem.densities is not None:
        from varsolve.discretize.grid import on_grid  # loads numba

        return on_grid(problem.densities, problem.atoms, problem.ball, problem.kernel, request)
    assert problem.atoms is not None
    psi = request.objective.psi
    sees_edge = problem.kernel.on_data and problem.ball.closed  # through the atoms on it
    fills_ball = isinstance(psi, Adversarial) or (problem.kernel.name != "custom" and not sees_edge)
    if problem.ball.eps == 0 or (psi.sees_only_support and fills_ball):
        if request.uniform:
            raise InputError(
                "mesh and cells_per_eps have no effect here: these points are solved exactly, with no mesh"
            )
        return on_conflicts(problem.atoms, problem.ball, request)
    if problem.dimension > 3:
        raise LimitError(
            f"psi {psi.name!r} needs a mesh, so at most 3 dimensions, not {problem.dimension}; "
            "'adversarial' and 'ess-sup' work in any"
        )
    return on_cells(problem.atoms, problem.ball, problem.kernel, request)
