"""What a discretisation is asked for, and what it returns."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from varsolve.certificate import Attack
from varsolve.engines.base import Method, Task
from varsolve.geometry import Ball
from varsolve.limits import BYTES_PER_SOLVED_CELL, Limits, rounded_down
from varsolve.losses import Loss
from varsolve.objective import Discrete, Objective
from varsolve.psi import Adversarial
from varsolve.sites import Grid, Sites


@dataclass(frozen=True)
class Request:
    """The objective, the user's choice of mesh if any, and the number of arcs that the method can afford by default."""

    objective: Objective
    tol: float
    limits: Limits
    mesh: int | None
    cells_per_eps: float | None
    default_arcs: float
    loss: Loss | None = None
    maximum: bool = False  # whether the objective is (38) of [G], where that is not the modified one
    all_pairs: bool = False  # whether a cloud gets a site for every conflict, so that any engine can solve it
    arc_weight: float = 0  # the memory that each arc will take, in units of a stored cut's

    @property
    def uniform(self) -> bool:
        """Whether the user chose a uniform mesh."""
        return self.mesh is not None or self.cells_per_eps is not None

    @property
    def terms(self) -> int:
        """How many times the normal form repeats each row."""
        return max(len(self.objective.psi.terms()), 1)

    @property
    def pair_weight(self) -> float:
        """The memory that a cloud's conflict will take as a site, in units of a stored cut's; 0 if it gets none."""
        return self.all_pairs * max(self.arc_weight, 1)

    def remedy(self, share: float) -> str:
        """Return the setting that leaves this share of the arcs, if they grow at least in proportion to it."""
        if self.cells_per_eps is not None:
            return f"use a coarser mesh: cells_per_eps {rounded_down(0.9 * share * self.cells_per_eps):g} or less"
        if self.mesh is not None and 0.9 * share * self.mesh >= 1:
            return f"use a coarser mesh: mesh {int(0.9 * share * self.mesh)} or less"
        return f"use a smaller eps, or {100 * rounded_down(0.9 * share):g}% of the data"

    def seen(self, ball: Ball) -> Ball:
        """Return the ball as Ψ sees it: its sphere has no volume, so it counts only under `adversarial`."""
        return replace(ball, closed=ball.closed and isinstance(self.objective.psi, Adversarial))

    def task(self, problem: Discrete, tol: float | None = None) -> Task:
        """Return the task of minimising the objective on `problem`."""
        held = BYTES_PER_SOLVED_CELL * problem.n_sites * isinstance(problem.sites, Grid)
        limits = replace(self.limits, held=held)
        return Task(problem, self.objective, tol or self.tol, limits, loss=self.loss, remedy=self.remedy)


@dataclass(frozen=True, eq=False)
class Model:
    """A discrete problem. This base class is for those that are exact.

    Under a surrogate loss, the `labels` of its methods are the logit of η̂.
    """

    problem: Discrete
    _: KW_ONLY
    sampled: bool = False  # whether the kernel was sampled, so that a risk is only an estimate
    notes: tuple[str, ...] = ()  # sentences for the summary, on what the user may not have meant
    proof: np.ndarray | None = None  # on cells, the masses (2, m) of an attack on the continuum, for every loss

    def method(self, engine: Method) -> Method:
        """Return the engine, or what gives the answer in its place if making the model took solving it."""
        return engine

    def mesh_error(self, labels: np.ndarray, risk: float) -> tuple[float, bool]:
        """Return how far the continuum optimum may lie from the discrete one, and whether that is proved."""
        return 0.0, True

    def real(self, attack: Attack) -> Attack:
        """Return an attack that is also one on the continuum, given the optimal one of the discrete problem."""
        return attack

    def reused(self, request: Request) -> "Model | None":
        """Return this model for another level p, or None if its sites depend on p."""
        return self

    def classifier(self, labels: np.ndarray) -> tuple[np.ndarray, Sites]:
        """Return the labels and sites of a classifier on the whole space, with no more risk than `labels`."""
        return labels, self.problem.sites


@dataclass(frozen=True, eq=False)
class Judged(Model):
    """A discrete problem made for one classifier, whose mesh error is already known."""

    error: float
    proved: bool

    def mesh_error(self, labels: np.ndarray, risk: float) -> tuple[float, bool]:
        return self.error, self.proved

    def reused(self, request: Request) -> None:
        return None
