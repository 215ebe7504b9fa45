"""The default method: minimum cuts, with stored arcs or without, whichever is faster."""

from dataclasses import dataclass

from varsolve.engines.base import Answer, Method, Task
from varsolve.engines.levels import nested_cuts
from varsolve.engines.maxflow import minimum_cut

_STORED_ARC, _SITE, _SWEEP_OVERHEAD = 800, 60, 8e5  # measured in arcs of a sweep; the last two for each block
_STORED_ARC_ON_A_LINE = 320
_USUAL_SWEEPS, _MOST_SWEEPS = 105, 3000
_SMALL_GRAPH = 5e6  # below this many arcs, sweeps must have twice the room, for the sake of hard inputs
_CUTS_PER_LEVELS = 3  # η̂ costs about this many times a single cut, by either route
_MEMORY_PER_LEVELS = 1.5


@dataclass(frozen=True)
class Cut(Method):
    """Minimum cut. `stored=True` always builds the explicit graph; by default large meshes do without.

    Sweeps may spend what the stored graph would cost, and then give way to it.
    """

    stored: bool = False
    name = "cut"

    def __call__(self, task: Task) -> Answer:
        fits = task.limits.fits(arcs=task.arcs)
        if not (sweeps := self._sweeps(task, fits)):
            return minimum_cut(task)
        from varsolve.engines.multilevel import sweep_to_tolerance

        answer, gap = sweep_to_tolerance(task, sweeps, _sweep_cost(task))
        return minimum_cut(task) if gap > task.tol and fits else answer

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


def _sweep_cost(task: Task) -> float:
    """Return the arcs of a stored cut that takes as long as one sweep."""
    work = sum(rows.swept_arcs + _SITE * len(rows.mass) + _SWEEP_OVERHEAD for rows in task.form)
    return work / (_STORED_ARC_ON_A_LINE if task.problem.sites.dimension == 1 else _STORED_ARC)
