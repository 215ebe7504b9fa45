"""Meshes, beside SciPy's and OR-tools' max-flow on the explicit graph, and the linear programme through CVXPY.

Our time is the whole of `solve`, with the certificate and the mesh error, after a small solve that loads the compiled
loops. A max-flow's time is the library call alone, without building the graph.
"""

import itertools
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import varsolve as vs
from benchmarks.harness import OPTIONS, Run, Work, fastest, heading, measure, row, sized, times
from benchmarks.inputs import centres, mixture


@dataclass(frozen=True)
class Case:
    """Cell masses on [−1, 1]^d, and the settings to solve them with. `offset` is added to the seed."""

    kind: str = "mixture"
    offset: int = 0
    n: int = field(default_factory=lambda: sized(256, 48))
    eps: float = 0.1
    d: int = 2
    settings: dict[str, Any] = field(default_factory=lambda: {"p": 0.05})

    def __str__(self) -> str:
        settings = ", ".join(f"{key} = {value}" for key, value in self.settings.items())
        return f"{self.kind}, {self.n}{'¹²³'[self.d - 1]}, ε = {self.eps:g}, {settings}"

    def problem(self) -> "vs.Problem":
        rng, x = np.random.default_rng(OPTIONS.seed + self.offset), centres(self.n, self.d)
        a, b, dark = mixture(x, rng), mixture(x, rng), np.floor(2 * x).sum(axis=-1) % 2
        masses = {
            "mixture": lambda: (a, b),
            "checkerboard": lambda: (dark, 1 - dark),
            "plateau": lambda: (x[..., 0] < 0.4, x[..., 0] > -0.4),
            "noisy histogram": lambda: (rng.poisson(1e5 * a), rng.poisson(1e5 * b)),
            "nearly equal": lambda: (a, 0.99 * a + 0.01 * b),
        }[self.kind]()
        return vs.Problem.from_densities(*masses, [[-1, 1]] * self.d, eps=self.eps)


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


def _load(**settings: Any) -> None:
    """Load the compiled loops of both routes of `cut`."""
    for n in 48, 176:
        vs.solve(Case(n=n, offset=-1).problem(), **settings)


def ours(case: Case, options: dict[str, Any] | None = None) -> Work:
    _load()
    problem = case.problem()

    def run() -> float:
        solution = vs.solve(problem, **case.settings, **options or {})
        return solution.risk if solution.gap <= 1e-6 else math.nan

    return run


def our_eta(case: Case) -> Work:
    from varsolve.losses import NAMED

    _load(loss="logistic")
    problem = case.problem()

    def run() -> float:
        solution = vs.solve(problem, loss="logistic", **case.settings)
        return max(solution.with_loss(loss).gap for loss in NAMED)

    return run


def our_sweep(case: Case, ps: np.ndarray) -> Work:
    _load()
    problem = case.problem()

    def run() -> tuple[float, float, float]:
        apart, started = [vs.solve(problem, p=p) for p in ps], time.perf_counter()
        result, whole = vs.sweep(problem, p=ps), time.perf_counter() - started
        differ = abs(result.column("risk") - [solution.risk for solution in apart]).max()
        differ = differ if result.column("gap").max() <= 1e-6 else math.nan
        return sum(solution.seconds for solution in apart), whole, differ

    return run


def scipy_cut(case: Case) -> Work:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_flow

    tail, head, capacity = explicit_graph(case, 2**31 - 1, np.int32)
    graph = csr_array((capacity, (tail, head)), shape=(max(tail.max(), head.max()) + 1,) * 2)
    return lambda: maximum_flow(graph, 0, 1).flow_value / (2**31 - 1)


def ortools_cut(case: Case) -> Work:
    from ortools.graph.python.max_flow import SimpleMaxFlow

    network = SimpleMaxFlow()
    network.add_arcs_with_capacity(*explicit_graph(case, 2**50, np.int64))
    return lambda: network.optimal_flow() / 2**50 if network.solve(0, 1) == network.OPTIMAL else math.nan


def linear_programme(case: Case) -> Work:
    import cvxpy  # noqa: F401  # so that loading it is not timed

    return ours(case, {"method": "cvxpy", "max_memory": 1e12})


_CUTS: dict[str, tuple[Run, Run]] = {}


def cuts(case: Case, limit: float) -> tuple[Run, Run]:
    """Return SciPy's and OR-tools' cut. The second is cut off once it has lost, and an earlier part's runs are kept."""
    best = fastest(_CUTS.get(repr(case), [Run(0, mark="> ")]))
    if best.mark and best.seconds < limit:
        first = measure(scipy_cut, case, limit=limit)
        _CUTS[repr(case)] = first, measure(ortools_cut, case, limit=min(limit, 1.05 * first.seconds))
    return _CUTS[repr(case)]


def _against_cuts(cases: list[Case], patience: Iterable[float]) -> None:
    heading("input", "varsolve", "SciPy", "OR-tools", "faster by", "less memory by", "risks differ by")
    for case, factor in zip(cases, patience, strict=False):
        us = measure(ours, case)
        theirs = cuts(case, factor * us.seconds)
        row(case, _certified(us), *theirs, *us.against(fastest(theirs)))


def _certified(run: Run) -> str:
    return f"{run}, not certified" if math.isnan(run.value) else str(run)


def smooth() -> None:
    """Four mixtures. Baselines may take 200 times as long as we do, or on the last two 15 times."""
    _against_cuts([Case(offset=k) for k in range(sized(4, 1))], patience=[200, 200, 15, 15])


def large() -> None:
    """The first mixture with 4 times the cells a side, in units of one explicit cut of the first."""
    us, cut = measure(ours, case := Case(n=sized(1024, 192))), fastest(cuts(Case(), 100))
    heading("input", "varsolve", f"in explicit cuts at {Case().n}²")
    row(case, _certified(us), f"{us.seconds / cut.seconds:.1f}")


def lp() -> None:
    """The linear programme with HiGHS, cut off at 1100 times our time."""
    us = measure(ours, case := Case(n=sized(64, 12), eps=0.2))
    them = measure(linear_programme, case, limit=min(1100 * us.seconds, 120))
    heading("input", "varsolve", "CVXPY", "faster by")
    row(case, _certified(us), them, us.against(them)[0])


def hard() -> None:
    """Inputs with ties, noise or extreme settings. Baselines are cut off at 2.2 times our time."""
    cases = [Case(kind) for kind in ("checkerboard", "plateau", "noisy histogram", "nearly equal")]
    cases += [Case(settings=s) for s in ({"p": 0.001}, {"p": 1}, {"p": 5}, {"psi": "adversarial"})]
    _against_cuts([*cases, Case(n=sized(128, 24), eps=0.4)][:: sized(1, 8)], patience=itertools.repeat(2.2))


def eta() -> None:
    """η̂ beside one 0-1 cut, which is cut off at 1.2 times our time. The gap is the largest under any named loss."""
    cases = [Case(offset=k) for k in range(4)] + [Case(settings=s) for s in ({"psi": "adversarial"}, {"p": 1})]
    heading("input", "η̂", "largest gap", "SciPy's cut", "OR-tools' cut", "faster by")
    for case in [*cases, Case("checkerboard"), Case("plateau")][:: sized(1, 7)]:
        us = measure(our_eta, case)
        theirs = cuts(case, 1.2 * us.seconds)
        row(case, us, f"{us.value:.0e}", *theirs, us.against(fastest(theirs))[0])


def sweep() -> None:
    """20 values of p as separate solves, which find no limits or distances, and as a sweep, which does."""
    heading("mixture", "p", "20 solves", "the sweep", "risks differ by")
    for k, (low, high) in itertools.product(range(sized(2, 1)), [(0.001, 10), (0.01, 1)]):
        solves, swept, differ = measure(our_sweep, Case(offset=k), np.geomspace(low, high, 20)).value
        share = f"{swept:.1f} s, {times(swept / solves)}"
        last = "not certified" if math.isnan(differ) else f"{differ:.0e}"
        row(OPTIONS.seed + k, f"{low:g}:{high:g}:20:log", f"{solves:.1f} s", share, last)


def huge() -> None:
    """Meshes whose explicit graphs no machine holds: 96³ with ε of 6 cells, and 2048² with ε of 32."""
    heading("input", "varsolve")
    for n, across, d in sized([(96, 6, 3), (2048, 32, 2)], [(24, 3, 3), (128, 8, 2)]):
        case = Case(n=n, eps=2 * across / n, d=d)
        row(case, _certified(measure(ours, case)))
