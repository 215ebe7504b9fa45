"""The points of one ε, which share a model and its limits, and start from each other."""

from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from varsolve.certificate import Attack
from varsolve.discretize import Model
from varsolve.engines.base import Task, Warm
from varsolve.engines.cut import Cut
from varsolve.minimise import minimise
from varsolve.objective import Objective
from varsolve.psi import EssSup
from varsolve.sites import Grid, Voronoi
from varsolve.solution import Solution
from varsolve.solver import Setup, set_up
from varsolve.sweeps.minimisers import Minimisers
from varsolve.sweeps.result import SweepPoint


@dataclass(eq=False)
class Chain:
    """The points still to solve, and what the last one left for them. It can be sent to another process."""

    setups: list[Setup]
    distances: bool
    warm: Warm = field(default_factory=Warm)
    model: Model | None = None
    adversarial: Solution | None = None
    mesh_limit: float = np.nan
    minimisers: Minimisers | None = None

    def advance(self) -> SweepPoint:
        """Solve the first point, and take it off the chain."""
        setup = self.setups.pop(0)
        shared = self.model and self.model.reused(setup.request)
        before = self.model and self.model.problem.sites
        solution, self.model = setup.solve(shared, self.warm)
        adversarial = self.adversarial = self.adversarial or self._adversarial(setup, solution)
        if shared is None and not _same_sites(before, self.model.problem.sites):
            self._find_limit(setup, self.model, adversarial)
        comparable = _same_sites(solution.layout, self.model.problem.sites)  # a hypothesis may be scored on others
        distances = self.minimisers.distances(solution.labels > 0) if self.minimisers and comparable else ()
        limits = adversarial.risk, adversarial.gap, adversarial.mesh_error, self.mesh_limit
        return SweepPoint(solution, *limits, *distances)

    def split(self, length: int) -> list["Chain"]:
        """Return chains of at most this many points."""
        return [replace(self, setups=self.setups[k : k + length]) for k in range(0, len(self.setups), length)]

    def _adversarial(self, setup: Setup, solution: Solution) -> Solution:
        """Minimise the adversarial risk with open balls: without a mesh, unless there are densities."""
        if solution.psi == "adversarial" and not solution.closed and solution.status == "optimal":
            return solution
        problem, request = replace(setup.problem, settings={}), setup.request
        return set_up(
            problem.perturbed(closed=False) if problem.ball else problem,
            psi="adversarial",
            loss=setup.loss,
            tol=request.tol,
            mesh=problem.densities and request.mesh,
            cells_per_eps=problem.densities and request.cells_per_eps,
            max_memory=request.limits.memory,
        ).solve(warm=copy(self.warm))[0]

    def _find_limit(self, setup: Setup, model: Model, adversarial: Solution) -> None:
        """Find where the optimum on this model's own sites goes as p → 0, and the minimisers there."""
        request, ball, sites = setup.request, setup.problem.ball, model.problem.sites
        if isinstance(sites, Voronoi) and ball and ball.eps:  # no mesh, and no kernel that could measure a distance
            self.mesh_limit = adversarial.risk
            return
        task = Task(model.problem, Objective(EssSup(), request.objective.modified), request.tol, request.limits)
        attack: Attack | None
        if setup.problem.kernel.name in ("uniform", "gaussian") and _same_sites(sites, adversarial.layout):
            self.mesh_limit, labels = adversarial.risk, adversarial.labels > 0
            attack = Attack(full.p0, full.p1) if (full := adversarial.attack) else None
        else:
            _, labels, attack = minimise(replace(task, warm=copy(self.warm)), Cut())
            self.mesh_limit = task.objective.risk(task.problem, labels)
        if self.distances and attack:
            self.minimisers = Minimisers(model.problem, ball, labels, attack, request.limits)


def _same_sites(a: object, b: object) -> bool:
    if isinstance(a, Grid) and isinstance(b, Grid):
        return np.array_equal([a.step, a.shape], [b.step, b.shape])
    return a is b
