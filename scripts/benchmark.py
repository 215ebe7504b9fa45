"""Time varsolve beside SciPy's and OR-tools' max-flow on the explicit graph, and the linear programme through CVXPY.

    python scripts/benchmark.py [main] [large] [lp] [hard] [command] [sweep] [--seed S]

Prints Markdown tables. Each run has its own process, for its peak memory. Our time is the whole of `solve`, with the
certificate and the mesh error, after a small solve that loads the compiled loops. A max-flow's time is the library call
alone, without building the graph. A baseline that is cut off is shown with ">". Needs Linux or macOS, and about 8 GB.
"""

import argparse
import itertools
import math
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import varsolve as vs


def mixture(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return three random Gaussians at the points x, with total mass 1."""
    total = np.zeros(x.shape[:-1])
    for _ in range(3):
        angle, widths = rng.uniform(0, np.pi), rng.uniform(0.12, 0.35, 2)
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        z = (x - rng.uniform(-0.6, 0.6, 2)) @ rotation / widths
        total += rng.uniform(0.5, 1) * np.exp(-np.square(z).sum(axis=-1) / 2) / widths.prod()
    return total / total.sum()


@dataclass(frozen=True)
class Case:
    """Cell masses on [−1, 1]², and the settings to solve them with."""

    kind: str
    seed: int
    n: int = 256
    eps: float = 0.1
    settings: dict[str, Any] = field(default_factory=lambda: {"p": 0.05})

    def __str__(self) -> str:
        settings = ", ".join(f"{key} = {value}" for key, value in self.settings.items())
        return f"{self.kind}, {self.n}², ε = {self.eps}, {settings}"

    def problem(self) -> vs.Problem:
        rng, axis = np.random.default_rng(self.seed), (np.arange(self.n) + 0.5) * 2 / self.n - 1
        x = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1)
        a, b, dark = mixture(x, rng), mixture(x, rng), np.floor(2 * x).sum(axis=-1) % 2
        masses = {
            "mixture": (a, b),
            "checkerboard": (dark, 1 - dark),
            "plateau": (x[..., 0] < 0.4, x[..., 0] > -0.4),
            "noisy histogram": (rng.poisson(1e5 * a), rng.poisson(1e5 * b)),
            "nearly equal": (a, 0.99 * a + 0.01 * b),
        }[self.kind]
        return vs.Problem.from_densities(*masses, [[-1, 1]] * 2, eps=self.eps)


def explicit_graph(case: Case, unit: int, dtype: type) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the tails, heads and integer capacities of the same discrete problem. Node 0 is the source, 1 the sink."""
    from varsolve.discretize import Request, discretize
    from varsolve.limits import Limits
    from varsolve.objective import Objective
    from varsolve.psi import as_psi

    objective = Objective(as_psi(case.settings.get("psi", "cvar"), case.settings.get("p")), modified=True)
    problem = discretize(case.problem(), Request(objective, 1e-6, Limits(), None, None, math.inf)).problem
    parts, first = [], 2 + problem.n_sites
    for rows in objective.normal_form(problem):
        cells = np.flatnonzero(rows.mass * unit >= 1).astype(np.int32)
        nodes, mass = first + np.arange(len(cells), dtype=np.int32), unit * rows.mass[cells]
        ends = np.repeat(nodes, len(rows.offsets)), (2 + cells[:, None] + rows.offsets.astype(np.int32)).ravel()
        parts.append((*ends[:: rows.sign], np.outer(mass, rows.weights).astype(dtype).ravel()))
        parts.append((*(np.full_like(nodes, 1 - rows.label), nodes)[:: rows.sign], mass.astype(dtype)))
        first += len(cells)
    tail, head, capacity = map(np.concatenate, zip(*parts, strict=True))
    return tail[capacity > 0], head[capacity > 0], capacity[capacity > 0]


def ours(case: Case, **options: Any) -> Callable[[], float]:
    vs.solve(Case("mixture", 0, n=96).problem())
    problem = case.problem()

    def run() -> float:
        solution = vs.solve(problem, **case.settings, **options)
        return solution.risk if solution.gap <= 1e-6 else math.nan

    return run


def scipy_cut(case: Case) -> Callable[[], float]:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_flow

    tail, head, capacity = explicit_graph(case, 2**31 - 1, np.int32)
    graph = csr_array((capacity, (tail, head)), shape=(max(tail.max(), head.max()) + 1,) * 2)
    return lambda: maximum_flow(graph, 0, 1).flow_value / (2**31 - 1)


def ortools_cut(case: Case) -> Callable[[], float]:
    from ortools.graph.python.max_flow import SimpleMaxFlow

    network = SimpleMaxFlow()
    network.add_arcs_with_capacity(*explicit_graph(case, 2**50, np.int64))
    return lambda: network.optimal_flow() / 2**50 if network.solve(0, 1) == network.OPTIMAL else math.nan


def linear_programme(case: Case) -> Callable[[], float]:
    import cvxpy  # noqa: F401  # so that loading it is not timed

    return ours(case, method="cvxpy", max_memory=1e12)


@dataclass(frozen=True)
class Run:
    seconds: float
    gigabytes: float = math.nan
    value: float = math.nan
    mark: str = ""

    def __str__(self) -> str:
        return f"{self.mark}{self.seconds:.3g} s" + ("" if self.mark else f", {self.gigabytes:.2f} GB")


def _child(prepare: Callable[[Case], Callable[[], float]], case: Case, pipe: Any) -> None:
    run = prepare(case)
    pipe.send("ready")
    started = time.perf_counter()
    value, seconds = run(), time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    pipe.send((seconds, peak, value))


def measure(prepare: Callable[[Case], Callable[[], float]], case: Case, limit: float = 900) -> Run:
    """Run one contender in a fresh process, for at most `limit` seconds."""
    here, there = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_child, args=(prepare, case, there))
    process.start()
    there.close()
    try:
        here.recv()
        return Run(*here.recv()) if here.poll(limit) else Run(limit, mark="> ")
    finally:
        process.kill()
        process.join()


def against_cuts(cases: list[Case], patience: float) -> list[float]:
    """Print a row for each case, cutting a baseline off at `patience` times our time; return the faster cut's times."""
    print(
        "\n| input | varsolve | SciPy | OR-tools | faster by | less memory by | risks differ by |\n" + "|---" * 7 + "|"
    )
    times = []
    for case in cases:
        us = measure(ours, case)
        first = measure(scipy_cut, case, patience * us.seconds)
        second = measure(ortools_cut, case, min(patience * us.seconds, 1.05 * first.seconds))
        best = min(first, second, key=lambda run: run.seconds)
        speed = "not certified" if math.isnan(us.value) else f"{best.mark}{best.seconds / us.seconds:.1f}×"
        rest = "|" if best.mark else f"{best.gigabytes / us.gigabytes:.0f}× | {abs(best.value - us.value):.0e}"
        print(f"| {case} | {us} | {first} | {second} | {speed} | {rest} |", flush=True)
        times.append(best.seconds)
    return times


def command() -> None:
    """Time the README's command against the imports, with an empty cache of compiled loops each time."""
    lines = {
        "command": ["-m", "varsolve", "solve", "--problem", "two_points", "--psi", "cvar", "--p", "0.05"],
        "imports": ["-c", "import numpy, scipy.sparse, matplotlib.pyplot"],
    }
    times: dict[str, list[float]] = {name: [] for name in lines}
    for name in [*lines] * 7:
        with tempfile.TemporaryDirectory() as folder:
            started, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": folder}
            subprocess.run([sys.executable, *lines[name]], cwd=folder, env=environment, check=True, capture_output=True)
            times[name].append(time.perf_counter() - started)
    us, base = map(statistics.median, times.values())
    print(f"\nThe command: {us:.2f} s, {us / base:.2f}× the imports' {base:.2f} s (medians of 7).", flush=True)


def sweeps(seed: int) -> None:
    """Time 20 values of p at 256² as 20 solves, which find no limits or distances, and as a sweep, which does."""
    vs.solve(Case("mixture", 0, n=96).problem())
    print("\n| mixture | p | 20 solves | the sweep's points | the whole sweep | with a job a core | risks differ by |")
    print("|---" * 7 + "|")
    for k, (low, high) in itertools.product(range(2), [(0.001, 10), (0.01, 1)]):
        problem, ps = Case("mixture", seed + k).problem(), np.geomspace(low, high, 20)
        apart, results, times = [vs.solve(problem, p=p) for p in ps], [], []
        for jobs in 1, os.cpu_count():
            started = time.perf_counter()
            results.append(vs.sweep(problem, p=ps, jobs=jobs))
            times.append(time.perf_counter() - started)
        solves = sum(solution.seconds for solution in apart)
        shares = " | ".join(f"{t:.1f} s, {t / solves:.2f}×" for t in (results[0].column("seconds").sum(), *times))
        differ = max(abs(result.column("risk") - [solution.risk for solution in apart]).max() for result in results)
        last = f"{differ:.0e}" if all(result.column("gap").max() <= 1e-6 for result in results) else "not certified"
        print(f"| {seed + k} | {low:g}:{high:g}:20:log | {solves:.1f} s | {shares} | {last} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["command", "main", "large", "lp", "hard", "sweep"])
    parser.add_argument("--seed", type=int, default=2000, help="the first seed of the random mixtures")
    args = parser.parse_args()
    seed = args.seed
    if "command" in args.parts:
        command()
    if "main" in args.parts or "large" in args.parts:
        cuts = against_cuts([Case("mixture", seed + k) for k in range(4 if "main" in args.parts else 1)], patience=200)
    if "large" in args.parts:
        us = measure(ours, case := Case("mixture", seed, n=1024))
        status = "not certified" if math.isnan(us.value) else "certified"
        print(f"\n{case}: {us}, {status}; the time of {us.seconds / cuts[0]:.1f} explicit cuts at 256².", flush=True)
    if "lp" in args.parts:
        us = measure(ours, case := Case("mixture", seed, n=64, eps=0.2))
        lp = measure(linear_programme, case, 1500 * us.seconds)
        print(f"\n{case}: {us}; CVXPY with HiGHS {lp}; faster by {lp.mark}{lp.seconds / us.seconds:.0f}×.", flush=True)
    if "sweep" in args.parts:
        sweeps(seed)
    if "hard" in args.parts:
        cases = [Case(kind, seed) for kind in ("checkerboard", "plateau", "noisy histogram", "nearly equal")]
        cases += [Case("mixture", seed, settings=s) for s in ({"p": 0.001}, {"p": 1}, {"p": 5}, {"psi": "adversarial"})]
        against_cuts([*cases, Case("mixture", seed, n=128, eps=0.4)], patience=3)


if __name__ == "__main__":
    main()
