"""The default method: a minimum cut, with stored arcs or without, whichever is faster."""

from dataclasses import dataclass

from varsolve.engines.base import Answer, Method, Task
from varsolve.engines.levels import nested_cuts
from varsolve.engines.maxflow import minimum_cut

_SWEEPS_PER_STORED_CUT = 3000  # a stored arc costs about as much as this many swept ones
_SWEEP_OVERHEAD = 5e6  # the fixed cost of a sweep, in arcs
_USUAL_SWEEPS = 100


@dataclass(frozen=True)
class Cut(Method):
    """Minimum cut. `stored=True` always builds the explicit graph; by default large meshes do without."""

    stored: bool = False
    name = "cut"

    def __call__(self, task: Task) -> Answer:
        if self.stored or not task.on_mesh:
            return minimum_cut(task)
        # Sweeps may spend what the stored graph would cost, and then give way to it.
        fits, swept = task.limits.fits(arcs=task.arcs), sum(rows.swept_arcs for rows in task.form)
        sweeps = _SWEEPS_PER_STORED_CUT * (task.arcs / (swept + _SWEEP_OVERHEAD) if fits else 1)
        if sweeps < _USUAL_SWEEPS:
            return minimum_cut(task)
        from varsolve.engines.multilevel import sweep_to_tolerance

        answer, gap = sweep_to_tolerance(task, sweeps)
        return minimum_cut(task) if gap > task.tol and fits else answer

    def levels(self, task: Task) -> Answer:
        return nested_cuts(task)
