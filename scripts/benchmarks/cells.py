"""Points under `cvar`: accuracy against a uniform mesh with OR-tools, and growth with the number of rows.

    python scripts/benchmarks/cells.py [accuracy] [growth] [--seed S] [--rows N]

Prints Markdown tables of CPU time and peak memory. Each run has its own process, and ours follows a small solve that
loads the compiled loops. The baseline counts the cell centres in each ball, keeps the cells that both classes reach,
and cuts. It gets the coarsest mesh from which on it is as close to our result as we prove ourselves to be, or 1e-4.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from ortools.graph.python.max_flow import SimpleMaxFlow

import varsolve as vs

MAX_BASELINE_ARCS = 3e7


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


class Run(NamedTuple):
    risk: float
    error: float
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.gigabytes:.2f} GB"


def ours(case: Case) -> Callable[[], tuple[float, float]]:
    vs.solve(vs.Problem.from_points(*Case(3000, 0.05, 0.05, 0).data(), eps=0.05), tol=0.1)
    X, y = case.data()

    def run() -> tuple[float, float]:
        solution = vs.solve(vs.Problem.from_points(X, y, eps=case.eps), p=case.p)
        return solution.risk, solution.mesh_error

    return run


def uniform_mesh(case: Case, across: int) -> Callable[[], tuple[float, float]]:
    X, y = case.data()

    def run() -> tuple[float, float]:
        centres, offsets = X / case.eps * across, np.arange(-across, across + 2)
        corner = np.floor(centres).astype(np.int64)
        dx, dy = ((corner[:, k, None] + offsets - centres[:, k, None]) ** 2 for k in (0, 1))
        row, a, b = np.nonzero(dx[:, :, None] + dy[:, None, :] < across**2)
        corner -= corner.min(axis=0)
        key = (corner[row, 0] + a) * (corner[:, 1].max() + len(offsets)) + corner[row, 1] + b
        reached = np.zeros((2, key.max() + 1), bool)
        reached[y[row], key] = True
        both, unit, rows = reached.all(axis=0), 2**36, np.arange(len(y))
        share = (unit * np.minimum(1 / (case.p * np.bincount(row)), 1)).astype(np.int64)
        row, cell = row[both[key]], len(y) + 2 + np.cumsum(both)[key[both[key]]]
        network, one = SimpleMaxFlow(), y[row] > 0
        network.add_arcs_with_capacity(np.where(one, row, cell), np.where(one, cell, row), share[row])
        network.add_arcs_with_capacity(np.where(y, len(y), rows), np.where(y, rows, len(y) + 1), np.full(len(y), unit))
        network.solve(len(y), len(y) + 1)
        return network.optimal_flow() / unit / len(y), np.nan

    return run


def _child(prepare: Callable[..., Callable[[], tuple[float, float]]], *args: Any) -> Run:
    run = prepare(*args)
    started = time.process_time()
    result, seconds = run(), time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return Run(*result, seconds, peak)


def measure(*args: Any) -> Run:
    """Run one contender in a fresh process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_child, *args).result()


def baseline(case: Case, us: Run) -> str:
    """Describe the coarsest uniform mesh that, like the next finer one, is as accurate as we are."""
    meshes = [k for k in (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64) if case.rows * np.pi * k**2 <= MAX_BASELINE_ARCS]
    first = None
    for across in meshes:
        run = measure(uniform_mesh, case, across)
        if abs(run.risk - us.risk) > max(us.error, 1e-4):
            first = None
        elif first:
            break
        else:
            first = across, run
    across, run = first or (across, run)
    mark = "" if first else "> "
    return f"{across} | {abs(run.risk - us.risk):.0e} | {run} | {mark}{run.seconds / us.seconds:.2g}×"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["accuracy", "growth"])
    parser.add_argument("--seed", type=int, default=3000)
    parser.add_argument("--rows", type=int, default=1_000_000, help="the most rows in the growth table")
    args = parser.parse_args()
    if "accuracy" in args.parts:
        print(
            "\n| rows | ε | p | varsolve | proved error | baseline's cells per ε | differs by | baseline | faster by |"
        )
        print("|---" * 9 + "|")
        for rows, eps, p in (
            (250, 0.3, 0.05),
            (3000, 0.05, 0.05),
            (3000, 0.3, 0.05),
            (3000, 0.3, 0.5),
            (3000, 0.8, 0.05),
        ):
            us = measure(ours, case := Case(rows, eps, p, args.seed))
            print(f"| {rows} | {eps} | {p} | {us} | {us.error:.0e} | {baseline(case, us)} |", flush=True)
    if "growth" in args.parts:
        print("\n| rows, with a rival for about every third | varsolve | risk | proved error |\n" + "|---" * 4 + "|")
        for rows in (10**k for k in range(3, 7) if 10**k <= args.rows):
            us = measure(ours, Case(rows, 0.03, 0.05, args.seed, tiles=rows // 1000))
            print(f"| {rows:,} | {us} | {us.risk:.5f} | {us.error:.0e} |", flush=True)


if __name__ == "__main__":
    main()
