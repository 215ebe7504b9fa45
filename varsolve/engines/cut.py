"""The default method: minimum cuts, by whichever of their routes is fastest."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from varsolve.engines.base import Answer, Method, Task
from varsolve.engines.levels import nested_cuts
from varsolve.engines.maxflow import minimum_cut
from varsolve.rows import SparseRows

if TYPE_CHECKING:
    from varsolve.engines.patching import StencilCut

_STORED_ARC, _SITE, _SWEEP_OVERHEAD = 800, 60, 8e5  # measured in arcs of a sweep; the last two for each block
_STORED_ARC_ON_A_LINE = 320
_USUAL_SWEEPS, _MOST_SWEEPS = 105, 3000
_SMALL_GRAPH = 5e6  # below this many arcs, sweeps must have twice the room, for the sake of hard inputs
_CUTS_PER_LEVELS = 3  # η̂ costs about this many times a single cut, by either route
_MEMORY_PER_LEVELS = 1.5
_TINY_MESH = 2000  # arcs that do not repay loading a compiled loop
_FEW_FILLED, _FILLED_PER_ROW = 1.5e5, 3  # an exact cut beats the sweeps if no more arcs than this fill
_SWEEPS_BEFORE_EXACT = 200


@dataclass(frozen=True)
class Cut(Method):
    """Minimum cut. `stored=True` always builds the explicit graph; by default large meshes do without.

    An exact cut takes time for each arc that it fills, and sweeps do not. If they stall, they give way to it.
    """

    stored: bool = False
    name = "cut"

    @property
    def all_pairs(self) -> bool:
        return self.stored

    def __call__(self, task: Task) -> Answer:
        exact = None if self.stored or task.arcs <= _TINY_MESH else stencil_cut(task)
        if exact and exact.filled <= _FEW_FILLED + _FILLED_PER_ROW * sum(len(rows.mass) for rows in task.form):
            return exact.answer()
        fits = task.limits.fits(arcs=task.arcs)
        if not (sweeps := _SWEEPS_BEFORE_EXACT if exact else self._sweeps(task, fits)):
            return minimum_cut(task)
        from varsolve.engines.multilevel import sweep_to_tolerance

        answer, gap = sweep_to_tolerance(task, sweeps)
        if gap <= task.tol or not (exact or fits):
            return answer
        return exact.answer() if exact else minimum_cut(task)

    def levels(self, task: Task) -> Answer:
        fits = task.limits.fits(arcs=_MEMORY_PER_LEVELS * task.arcs)
        if not (sweeps := self._sweeps(task, fits)):
            return nested_cuts(task)
        from varsolve.engines.annealing import anneal_to_tolerance

        answer, gap = anneal_to_tolerance(task, min(_CUTS_PER_LEVELS * sweeps, _MOST_SWEEPS))
        return nested_cuts(task) if gap > task.tol and fits else answer

    def _sweeps(self, task: Task, fits: bool) -> float:
        """Return the sweeps that one cut may spend, or 0 if the stored graph, which `fits` or not, is the way."""
        if self.stored or not task.on_mesh:
            return 0
        sweeps = task.arcs / _sweep_cost(task) if fits else _MOST_SWEEPS
        return sweeps if sweeps >= _USUAL_SWEEPS * (2 if task.arcs < _SMALL_GRAPH else 1) else 0


def stencil_cut(task: Task) -> "StencilCut | None":
    """Return the exact cut without stored arcs, if all rows follow stencils and it fits into memory."""
    if any(isinstance(rows, SparseRows) for rows in task.form):
        return None
    from varsolve.engines.patching import StencilCut  # loads numba

    return cut if (cut := StencilCut(task)).fits else None


def _sweep_cost(task: Task) -> float:
    """Return the arcs of a stored cut that takes as long as one sweep."""
    work = sum(rows.swept_arcs + _SITE * len(rows.mass) + _SWEEP_OVERHEAD for rows in task.form)
    return work / (_STORED_ARC_ON_A_LINE if task.problem.sites.dimension == 1 else _STORED_ARC)
