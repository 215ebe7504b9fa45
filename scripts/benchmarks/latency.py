"""The time of jobs that are almost nothing: the README's command, `--help`, and tiny solves in a loop."""

import compileall
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import varsolve as vs
from benchmarks.harness import OPTIONS, Work, heading, measure, python, row, sized, times

HEAVY = "numpy", "scipy", "matplotlib", "numba", "ortools", "pandas", "cvxpy", "torch"
TINY: dict[str, tuple[str, dict[str, Any]]] = {
    "a finite space of 10 sites": ("space", {}),
    "a finite space of 10 sites, logistic": ("space", {"loss": "logistic"}),
    "10 points in the plane, adversarial": ("plane", {"psi": "adversarial"}),
    "10 points in the plane, adversarial, logistic": ("plane", {"psi": "adversarial", "loss": "logistic"}),
    "10 points on a line": ("line", {}),
    "20 cells on a line": ("cells", {}),
}


def _medians(*lines: list[str]) -> list[float]:
    """Time these arguments of Python in turns, with an empty cache of compiled loops each time."""
    compileall.compile_dir(Path(vs.__file__).parent, quiet=1)  # as pip has done for the other libraries
    seconds: list[list[float]] = [[] for _ in lines]
    for _ in range(sized(7, 1)):
        for line, taken in zip(lines, seconds, strict=True):
            with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
                started = time.perf_counter()
                python(*line)()
                taken.append(time.perf_counter() - started)
    return list(map(statistics.median, seconds))


def command() -> None:
    """The README's command against the imports that it cannot avoid."""
    line = ["-m", "varsolve", "solve", "--problem", "two_points", "--psi", "cvar", "--p", "0.05"]
    us, base = _medians(line, ["-c", "import numpy, scipy.sparse, matplotlib.pyplot"])
    print(f"\nThe command: {us:.2f} s, {times(us / base)} the imports' {base:.2f} s (medians of 7).")


def _loop(kind: str, settings: dict[str, Any], count: int) -> Work:
    rng, y = np.random.default_rng(OPTIONS.seed), np.arange(10) % 2
    make = {
        "space": lambda: vs.Problem.from_kernel(rng.dirichlet(np.ones(10), 10), np.arange(10), *rng.random((2, 10))),
        "plane": lambda: vs.Problem.from_points(rng.normal(size=(10, 2)), y, eps=0.5),
        "line": lambda: vs.Problem.from_points(rng.normal(size=10), y, eps=0.3),
        "cells": lambda: vs.Problem.from_densities(*rng.random((2, 20)), [[-1, 1]], eps=0.2),
    }[kind]
    problems = [make() for _ in range(count)]
    vs.solve(make(), **settings)
    return lambda: max(vs.solve(problem, **settings).gap for problem in problems)


def tiny() -> None:
    """A thousand different tiny problems of each kind, under `cvar` unless stated; and what `--help` loads."""
    count = sized(1000, 50)
    heading(f"{count:,} solves of", "each", "largest gap")
    for name, (kind, settings) in TINY.items():
        run = measure(_loop, kind, settings, count)
        row(name, f"{1e3 * run.seconds / count:.2f} ms", f"{run.value:.0e}")
    check = f"assert not sys.modules.keys() & {set(HEAVY)}"
    python("-c", f"import sys, varsolve.cli\ntry: varsolve.cli.main(['--help'])\nfinally: {check}")()
    us, base = _medians(["-m", "varsolve", "--help"], ["-c", "pass"])
    print(f"\n`varsolve --help`: {1e3 * us:.0f} ms, of which Python takes {1e3 * base:.0f} ms. It loads nothing heavy.")
