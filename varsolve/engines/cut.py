"""The default method: a minimum cut, with stored arcs or without, whichever is faster."""

from dataclasses import dataclass

from varsolve.engines.base import Answer, Method, Task
from varsolve.engines.maxflow import minimum_cut

_SMALL = 200_000  # below this many arcs the stored graph is done before the sweeps have set up
_SECONDS_PER_STORED_ARC = 2e-7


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

        # Sweeps that have cost as much as the stored graph would have give way to it.
        answer, gap = sweep_to_tolerance(task, budget=arcs * _SECONDS_PER_STORED_ARC)
        return minimum_cut(task) if gap > task.tol and fits else answer
