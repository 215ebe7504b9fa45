"""Points under `cvar`: accuracy against a uniform mesh with OR-tools, and growth with the number of rows.

Ours follows a rough solve that loads the compiled loops. The baseline gets the coarsest mesh from which on it is as
close to our result as we prove ourselves to be, or 1e-4.
"""

from typing import NamedTuple

import numpy as np

import varsolve as vs
from benchmarks.baselines import uniform_mesh
from benchmarks.harness import OPTIONS, Run, Work, heading, measure, row, sized, times

MAX_BASELINE_ARCS = 3e7
PATIENCE = 4  # no finer mesh is tried once one has taken this many times our time


class Case(NamedTuple):
    """Two unit normals in the plane, 1.5 apart; or with `tiles`, that many copies side by side."""

    rows: int
    eps: float
    p: float
    seed: int
    tiles: int = 1

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(self.seed)
        y, tile = rng.integers(2, size=self.rows), rng.integers(self.tiles, size=self.rows)
        return rng.normal(size=(self.rows, 2)) + np.c_[1.5 * y, 20.0 * tile], y


def ours(case: Case) -> Work:
    vs.solve(vs.Problem.from_points(*Case(3000, 0.2, 0.05, 0).data(), eps=0.2), tol=0.01)
    X, y = case.data()

    def run() -> tuple[float, float]:
        solution = vs.solve(vs.Problem.from_points(X, y, eps=case.eps), p=case.p)
        return solution.risk, solution.mesh_error

    return run


def on_mesh(case: Case, across: int) -> Work:
    X, y = case.data()
    return lambda: uniform_mesh(X, y, case.eps, case.p, across)


def _baseline(case: Case, us: Run) -> tuple[object, ...]:
    """Return the cells for the coarsest uniform mesh that, like the next finer one, is as accurate as we are."""
    meshes = [k for k in (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64) if case.rows * np.pi * k**2 <= MAX_BASELINE_ARCS]
    (risk, error), first = us.value, None
    for across in meshes[:: sized(1, 4)]:
        run = measure(on_mesh, case, across)
        if abs(run.value - risk) > max(error, 1e-4):
            first = None
        elif first:
            break
        else:
            first = across, run
        if run.seconds > PATIENCE * us.seconds:
            break
    across, run = first or (across, run)
    return across, f"{abs(run.value - risk):.0e}", run, times(run.seconds / us.seconds, "" if first else "> ")


def accuracy() -> None:
    """Tables of up to 3000 rows, with few and many rivals for each."""
    heading(
        "rows", "ε", "p", "varsolve", "proved error", "baseline's cells per ε", "differs by", "baseline", "faster by"
    )
    cases = [(250, 0.3, 0.05), (3000, 0.05, 0.05), (3000, 0.3, 0.05), (3000, 0.3, 0.5), (3000, 0.8, 0.05)]
    for settings in sized(cases, cases[:1]):
        us = measure(ours, case := Case(*settings, OPTIONS.seed))
        row(*settings, us, f"{us.value[1]:.0e}", *_baseline(case, us))


def rows() -> None:
    """Ten times the rows, with the same number of rivals each."""
    heading("rows, with about 2 rivals each", "varsolve", "risk", "proved error")
    for count in sized([10**3, 10**4, 10**5, 10**6], [1000]):
        us = measure(ours, Case(count, 0.08, 0.05, OPTIONS.seed, tiles=count // 1000))
        row(f"{count:,}", us, f"{us.value[0]:.5f}", f"{us.value[1]:.0e}")
