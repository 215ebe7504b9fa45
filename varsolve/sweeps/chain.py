"""Points that share work: those of one ε share a model and its limits, and those of a cloud its distances."""

import time
from abc import ABC, abstractmethod
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from varsolve.certificate import Attack
from varsolve.clouds import Cloud
from varsolve.discretize import Model, discretize, needs_cells
from varsolve.discretize.conflicts import on_conflicts
from varsolve.engines.cut import Cut
from varsolve.limits import Limits
from varsolve.minimise import minimise
from varsolve.objective import Discrete, Objective
from varsolve.psi import EssSup
from varsolve.rows import SparseRows
from varsolve.sites import Grid, Voronoi
from varsolve.solution import Solution
from varsolve.solver import Setup, set_up
from varsolve.sweeps.minimisers import Minimisers
from varsolve.sweeps.result import SweepPoint

_THREADED_ARCS = 1e6, 3e8  # a smaller mesh mostly holds the GIL, and one point of a larger keeps all cores busy
_BYTES_PER_THREAD = 4e9


@dataclass(eq=False)
class Chain(ABC):
    """The points still to solve, and what the last one left for them. It can be sent to another process."""

    setups: list[Setup]

    @abstractmethod
    def advance(self) -> SweepPoint:
        """Solve the first point, and take it off the chain."""

    def points(self) -> Generator[SweepPoint, None, None]:
        """Solve all points in this process."""
        while self.setups:
            yield self.advance()

    def split(self, length: int) -> list["Chain"]:
        """Return chains of at most this many points."""
        return [replace(self, setups=self.setups[k : k + length]) for k in range(0, len(self.setups), length)]


def chains(setups: list[Setup], distances: bool) -> list[Chain]:
    """Return the chains of these points, which are sorted by ε."""
    cloud = [setup for setup in setups if _is_cloud(setup)]
    groups = groupby((setup for setup in setups if not _is_cloud(setup)), lambda setup: setup.problem.ball)
    return [*(OneRadius(list(group), distances) for _, group in groups), *([OneCloud(cloud)] if cloud else [])]


@dataclass(eq=False)
class OneCloud(Chain):
    """Points of any ε that need no mesh. The first measures the distances for all."""

    cloud: Cloud | None = None

    def advance(self) -> SweepPoint:
        started, setup = time.perf_counter(), self.setups[0]
        if self.cloud is None:
            assert setup.problem.atoms is not None
            balls = [ball for each in self.setups if (ball := each.problem.ball)]
            balls += [replace(ball, closed=False) for ball in balls]
            self.cloud = Cloud.measured(setup.problem.atoms, balls, setup.request.limits, setup.request.pair_weight)
        solution = adversarial = self._solve(setup)
        solution = replace(solution, seconds=time.perf_counter() - started)
        if not _is_limit(solution):
            adversarial = self._solve(_adversarial(setup))
        self.setups.pop(0)
        self.cloud = self.cloud if self.setups else None
        return SweepPoint(solution, adversarial.risk, adversarial.gap, adversarial.mesh_error, adversarial.risk)

    def _solve(self, setup: Setup) -> Solution:
        assert setup.problem.atoms is not None and setup.problem.ball is not None
        return setup.solve(on_conflicts(setup.problem.atoms, setup.problem.ball, setup.request, self.cloud))[0]


@dataclass(eq=False)
class OneRadius(Chain):
    """Points of one ε, which share their limits and, where they can, their model."""

    distances: bool
    model: Model | None = None
    adversarial: Solution | None = None
    mesh_limit: float = np.nan
    minimisers: Minimisers | None = None

    def advance(self) -> SweepPoint:
        setup = self.setups.pop(0)
        return self._beside_limits(setup, *setup.solve(self.model and self.model.reused(setup.request)))

    def points(self) -> Generator[SweepPoint, None, None]:
        """On a mesh, threads solve the points side by side while the limits are found."""
        first, limits = self.setups[0], self.setups[0].request.limits
        model = discretize(first.problem, first.request) if _is_plain_mesh(first) else None
        if model is None or (threads := min(_threads(model.problem, limits), len(self.setups))) < 2:
            yield self._beside_limits(self.setups.pop(0), *first.solve(model))
            yield from super().points()
            return
        limits = replace(limits, memory=limits.memory / threads)
        setups = [replace(setup, request=replace(setup.request, limits=limits)) for setup in self.setups]
        pool = ThreadPoolExecutor(threads)
        try:
            solved = pool.map(lambda setup: setup.solve(model.reused(setup.request)), setups)
            for setup, result in zip(setups, solved, strict=True):
                yield self._beside_limits(setup, *result)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _beside_limits(self, setup: Setup, solution: Solution, model: Model) -> SweepPoint:
        before, self.model = self.model and self.model.problem.sites, model
        if self.adversarial is None:
            self.adversarial = solution if _is_limit(solution) else _adversarial(setup).solve()[0]
        adversarial = self.adversarial
        if not _same_sites(before, self.model.problem.sites):
            self._find_limit(setup, self.model, adversarial)
        comparable = _same_sites(solution.layout, self.model.problem.sites)  # a hypothesis may be scored on others
        distances = self.minimisers.distances(solution.labels > 0) if self.minimisers and comparable else ()
        limits = adversarial.risk, adversarial.gap, adversarial.mesh_error, self.mesh_limit
        return SweepPoint(solution, *limits, *distances)

    def _find_limit(self, setup: Setup, model: Model, adversarial: Solution) -> None:
        """Find where the optimum on this model's own sites goes as p → 0, and the minimisers there."""
        request, ball, sites = setup.request, setup.problem.ball, model.problem.sites
        self.minimisers = None  # the last model's are on other sites
        if isinstance(sites, Voronoi) and ball and ball.eps:  # no mesh, and no kernel that could measure a distance
            self.mesh_limit = adversarial.risk
            return
        task = replace(request.task(model.problem), objective=Objective(EssSup(), request.objective.modified))
        attack: Attack | None
        if setup.problem.kernel.name in ("uniform", "gaussian") and _same_sites(sites, adversarial.layout):
            self.mesh_limit, labels = adversarial.risk, adversarial.labels > 0
            attack = Attack(np.stack([full.p0, full.p1])) if (full := adversarial.attack) else None
        else:
            _, values, attack = minimise(task, Cut())
            self.mesh_limit, labels = task.risk(values), values > 0
        if self.distances and attack:
            self.minimisers = Minimisers(model.problem, ball, labels, attack, request.limits)


def _is_plain_mesh(setup: Setup) -> bool:
    """Whether the point is one cut, or one η̂, on a mesh that does not depend on p."""
    plain = setup.engine == Cut() and not (setup.hypothesis or setup.request.maximum)
    return plain and setup.problem.densities is not None and setup.request.objective.psi.concave


def _threads(problem: Discrete, limits: Limits) -> int:
    """Return how many points to solve at once. Only cuts on stencils can do with a part of the memory."""
    least, most = _THREADED_ARCS
    if not least <= problem.arcs <= most or any(isinstance(rows, SparseRows) for rows in problem.rows):
        return 1
    from varsolve.stencil import THREADS

    return int(min(THREADS, limits.memory / _BYTES_PER_THREAD))


def _is_cloud(setup: Setup) -> bool:
    """Whether the point is one that `on_conflicts` solves, with balls."""
    problem, psi = setup.problem, setup.request.objective.psi
    has_balls = problem.densities is None and problem.ball is not None and problem.ball.eps > 0
    return has_balls and psi.concave and not (needs_cells(problem, psi) or setup.request.uniform or setup.hypothesis)


def _is_limit(solution: Solution) -> bool:
    return solution.psi == "adversarial" and not solution.closed and solution.status == "optimal"


def _adversarial(setup: Setup) -> Setup:
    """Return the setup of the adversarial risk with open balls: without a mesh, unless there are densities."""
    problem, request = replace(setup.problem, settings={}), setup.request
    return set_up(
        problem.perturbed(closed=False) if problem.ball else problem,
        psi="adversarial",
        loss=request.loss,
        tol=request.tol,
        mesh=problem.densities and request.mesh,
        cells_per_eps=problem.densities and request.cells_per_eps,
        max_memory=request.limits.memory,
    )


def _same_sites(a: object, b: object) -> bool:
    if isinstance(a, Grid) and isinstance(b, Grid):
        return np.array_equal([a.step, a.shape], [b.step, b.shape])
    return a is b
