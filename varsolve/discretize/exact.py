"""Atoms whose balls cut each other into few enough parts for each to be a site, so that there is no mesh error."""

from dataclasses import dataclass

import numpy as np

from varsolve.discretize.balls import Balls
from varsolve.discretize.base import Model, Request
from varsolve.discretize.cap import worst_case
from varsolve.discretize.faces import NOISE, faces
from varsolve.discretize.line import intervals
from varsolve.discretize.refinement import budget
from varsolve.sites import Sites

# As for `budget`. Beyond these, cells are cheaper, or spare a small table the wait for compiled loops.
_ARCS = {1: (50_000, 0, 50_000, 20), 2: (40_000, 250, 4_000_000, 60)}
_SURROGATE_GAIN = 12  # η̂ takes small cells everywhere, and not only along one boundary
_UNSEEN = 1e-8  # a loss that is too small to matter


@dataclass(frozen=True, eq=False)
class Exact(Model):
    """The sites are intervals on a line, or faces in the plane."""

    balls: Balls

    def reused(self, request: Request) -> "Exact | None":
        return self if _suits(self.balls, request) else None

    def classifier(self, labels: np.ndarray) -> tuple[np.ndarray, Sites]:
        return self.balls.with_rest(labels), self.problem.sites


def on_parts(balls: Balls) -> Exact | None:
    """Return the exact problem, or None if it takes cells."""
    if not _suits(balls, balls.request):
        return None
    least, more, most, each = _ARCS[balls.d]
    gain = _SURROGATE_GAIN if balls.request.loss else 1
    arcs = budget(balls, gain * least, gain * more, most, each)
    if not (parts := intervals(balls, arcs) if balls.d == 1 else faces(balls, arcs)):
        return None
    shares, sites = parts
    odd = not shares.nnz or np.ptp(balls.points, axis=0).max() < 4 * balls.ball.eps  # no pair conflicts, or perhaps all
    return Exact(balls.problem([shares] * 2, sites), balls, notes=worst_case(balls, None)[0].notes if odd else ())


def _suits(balls: Balls, request: Request) -> bool:
    psi = request.objective.psi
    if request.uniform or not (balls.kernel.uniform and psi.concave):
        return False
    return balls.d == 1 or (balls.d == balls.ball.norm == 2 and psi(np.array([NOISE]))[0] <= _UNSEEN)
