"""What an engine is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from varsolve import surrogate
from varsolve.certificate import Attack, Plan
from varsolve.errors import InputError
from varsolve.limits import Limits, Remedy
from varsolve.losses import Loss
from varsolve.objective import Discrete, Objective
from varsolve.rows import Rows, SparseRows
from varsolve.sites import Grid


@dataclass(frozen=True, eq=False)
class Task:
    """Minimise `objective` on `problem` to within `tol`, under a surrogate `loss` or else the 0-1 loss."""

    problem: Discrete
    objective: Objective
    tol: float
    limits: Limits
    loss: Loss | None = None
    remedy: Remedy = "use a coarser mesh or a smaller eps"  # if the arcs do not fit

    @cached_property
    def form(self) -> tuple[Rows, ...]:
        """The blocks of the normal form."""
        return self.objective.normal_form(self.problem)

    @property
    def arcs(self) -> int:
        """The number of arcs between rows and sites."""
        return sum(rows.arcs for rows in self.form)

    @property
    def on_mesh(self) -> bool:
        """Whether some rows follow a stencil, and so need not be stored."""
        return not all(isinstance(rows, SparseRows) for rows in self.form)

    @property
    def on_grid(self) -> bool:
        """Whether the sites are a uniform mesh, for which numba is loaded."""
        return isinstance(self.problem.sites, Grid)

    def require_arcs(self, weight: float) -> None:
        """Refuse unless there is `weight` times the usual memory for storing every arc."""
        self.limits.require(self.remedy, arcs=weight * self.arcs)

    def stored_form(self, weight: float = 1) -> list[SparseRows]:
        """Return the normal form with every arc stored, if `weight` times the usual memory for that is there."""
        self.require_arcs(weight)
        return [rows.stored() for rows in self.form]

    def exposure(self, logit: np.ndarray) -> np.ndarray:
        """Return the mass of each class that the best reply to η̂ puts on each site."""
        if not self.objective.psi.curved:
            return surrogate.exposure(self.form, logit)
        self.limits.require("give psi as knots, or use a coarser mesh", arcs=self.problem.arcs)
        return surrogate.curved_exposure(self.objective, self.problem, logit)

    def levels(self, logit: np.ndarray, attack: Attack) -> surrogate.Levels:
        """Return η̂ with its scores under the surrogate loss, its exposure and the attack."""
        assert self.loss is not None
        return surrogate.Levels(logit, self.loss.minimiser(logit), self.exposure(logit), attack.arrived)

    def risk(self, values: np.ndarray) -> float:
        """Return the risk of these labels, or under a surrogate loss of this logit."""
        if self.loss is None:
            return self.objective.risk(self.problem, values)
        return surrogate.risk(self.loss, values, self.exposure(values))

    def bound(self, attack: Attack) -> float:
        """Return the lower bound that a feasible attack proves: [S] (15)."""
        return attack.lower_bound if self.loss is None else float(self.loss.least(*attack.arrived).sum())

    @cached_property
    def reach(self) -> np.ndarray:
        """The most that each site's label can change the risk."""
        return sum((rows.scatter(np.ones(1)) for rows in self.form), np.zeros(self.problem.n_sites))

    @cached_property
    def unreached(self) -> np.ndarray:
        """Sites whose labels, all together, change the risk by less than tol/1000."""
        return self.reach <= min(self.tol, 1e-6) / 1000 / self.problem.n_sites

    def filled(self, u: np.ndarray) -> np.ndarray:
        """Return u with sensible labels on the unreached sites."""
        return np.where(self.unreached, self.problem.guess(u > 0.5, self.unreached), u).astype(float)


@dataclass(frozen=True, eq=False)
class Answer:
    """Labels, a soft classifier or a logit, a plan for each block of the normal form, and the sites left free."""

    u: np.ndarray
    plans: Sequence[Plan]
    free: np.ndarray
    history: list[tuple[str, float]] = field(default_factory=list)
    attack: Attack | None = None  # what `certify` made of the plans, if the engine has called it


class Method(ABC):
    """A way to solve a task. `solve` rounds, scores and certifies whatever it returns."""

    name: ClassVar[str]
    default_arcs: ClassVar[float] = np.inf  # a mesh that the solver chooses stays below this
    arc_weight: ClassVar[float] = 0  # the memory that it always needs for an arc, in units of a stored cut's

    @property
    def takes_any_psi(self) -> bool:
        """Whether `nonconcave` has a route for it."""
        return False

    @property
    def all_pairs(self) -> bool:
        """Whether it needs a site for each conflict of a cloud, and so is not replaced by the cloud's own flows."""
        return True

    @abstractmethod
    def __call__(self, task: Task) -> Answer:
        """Return a minimiser and an attack."""

    def levels(self, task: Task) -> Answer:
        """Return the logit of η̂, and an attack."""
        raise InputError(f"method {self.name!r} takes only the 0-1 loss; use 'auto', 'cut' or 'cvxpy'")
