"""The default method: a minimum cut, with stored arcs or without, whichever is faster."""

from dataclasses import dataclass

from varsolve.engines.base import Answer, Method, Task
from varsolve.engines.maxflow import minimum_cut

_SMALL = 200_000  # below this many arcs the stored graph is done before the sweeps have set up
_MAX_SWEEPS = 3000  # these cost about as much as a stored graph would


@dataclass(frozen=True)
class Cut(Method):
    """Minimum cut. `stored=True` always builds the explicit graph; by default large meshes do without."""

    stored: bool = False
    name = "cut"

    def __call__(self, task: Task) -> Answer:
        arcs, fits = task.arcs, task.limits.fits(arcs=task.arcs)
        if self.stored or not task.on_mesh or (fits and arcs < _SMALL):
            return minimum_cut(task)
        from varsolve.engines.multilevel import sweep_to_tolerance

        overhead = 5e6  # a sweep's fixed cost, in arcs
        answer, gap = sweep_to_tolerance(task, _MAX_SWEEPS * (arcs / (arcs + overhead) if fits else 1))
        return minimum_cut(task) if gap > task.tol and fits else answer
