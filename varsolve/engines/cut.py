"""The default method: minimum cuts, with stored arcs or without, whichever is faster."""

from dataclasses import dataclass

from varsolve.engines.base import Answer, Method, Task
from varsolve.engines.levels import nested_cuts
from varsolve.engines.maxflow import minimum_cut

_SWEEPS_PER_STORED_CUT = 3000  # a stored arc costs about as much as this many swept ones
_SWEEP_OVERHEAD = 5e6  # the fixed cost of a sweep, in arcs
_USUAL_SWEEPS = 100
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

        answer, gap = sweep_to_tolerance(task, sweeps)
        return minimum_cut(task) if gap > task.tol and fits else answer

    def levels(self, task: Task) -> Answer:
        fits = task.limits.fits(arcs=_MEMORY_PER_LEVELS * task.arcs)
        if not (sweeps := self._sweeps(task, fits)):
            return nested_cuts(task)
        from varsolve.engines.annealing import anneal_to_tolerance

        answer, gap = anneal_to_tolerance(task, min(_CUTS_PER_LEVELS * sweeps, _SWEEPS_PER_STORED_CUT))
        return nested_cuts(task) if gap > task.tol and fits else answer

    def _sweeps(self, task: Task, fits: bool) -> float:
        """Return the sweeps that one cut may spend, or 0 if the stored graph, which `fits` or not, is the way."""
        if self.stored or not task.on_mesh:
            return 0
        swept = sum(rows.swept_arcs for rows in task.form)
        sweeps = _SWEEPS_PER_STORED_CUT * (task.arcs / (swept + _SWEEP_OVERHEAD) if fits else 1)
        return sweeps if sweeps >= _USUAL_SWEEPS else 0
