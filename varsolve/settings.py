"""The settings of a solve: their defaults, and which go together."""

from dataclasses import dataclass, replace
from typing import Any, Self

from varsolve import checks
from varsolve.discretize import Request
from varsolve.engines.base import Method
from varsolve.engines.cut import Cut
from varsolve.engines.gradient import Gradient
from varsolve.engines.relaxation import Cvxpy
from varsolve.errors import InputError, LimitError
from varsolve.geometry import Ball
from varsolve.hypotheses import Classifier, as_hypothesis
from varsolve.limits import Limits
from varsolve.losses import ConvexLoss, as_loss
from varsolve.objective import Objective
from varsolve.problem import Problem
from varsolve.psi import DEFAULT_P, as_psi

METHODS: dict[str, type[Method]] = {"auto": Cut, "cut": Cut, "cvxpy": Cvxpy, "gradient": Gradient}
DEFAULTS: dict[str, Any] = {
    "psi": "cvar",
    "p": DEFAULT_P,
    "objective": "modified",
    "loss": "zero-one",
    "method": "auto",
    "tol": 1e-6,
    "mesh": None,
    "cells_per_eps": None,
    "hypothesis": None,
}
_RANKED_ARCS = 1e7  # of a default mesh under "max", whose risk sorts the losses in every ball


@dataclass(frozen=True, eq=False)
class Settings:
    """A problem with checked settings, on which no work has been done. The strings are the names to report."""

    problem: Problem
    request: Request
    engine: Method
    objective: str
    loss: str
    method: str
    hypothesis: Classifier | None
    max_differs: bool  # whether the objective is "max", and its optimum may differ from the modified one

    @property
    def p(self) -> float | None:
        """The level of Ψ, if it has one."""
        return self.request.objective.psi.p

    @property
    def reported(self) -> dict[str, Any]:
        """The settings as fields of a solution, without the loss and the method."""
        problem, ball, request = self.problem, self.problem.ball, self.request
        return {
            "problem": problem.name,
            "classes": problem.classes,
            "psi": request.objective.psi.name,
            "p": self.p,
            "eps": ball.eps if ball else None,
            "norm": ball.norm if ball else None,
            "closed": ball.closed if ball else None,
            "kernel": problem.kernel.name if ball else None,
            "objective": self.objective,
            "max_differs": self.max_differs,
            "tol": request.tol,
            "mesh": request.mesh,
            "cells_per_eps": request.cells_per_eps,
        }

    @classmethod
    def checked(
        cls, problem: Problem, *, p: float | None = None, max_memory: float | None = None, **given: Any
    ) -> Self:
        """Check the settings of `solve`. Those that are None come from the problem's file, or else from `DEFAULTS`."""
        if not isinstance(problem, Problem):
            raise InputError(
                f"the problem must be a Problem, not {type(problem).__name__}; see Problem.from_points and load_problem"
            )
        given = {checks.one_of(key, DEFAULTS, "setting"): value for key, value in given.items() if value is not None}
        unset = {"mesh": None, "cells_per_eps": None} if given.keys() & {"mesh", "cells_per_eps"} else {}
        settings: dict[str, Any] = DEFAULTS | dict(problem.settings) | unset | given
        engine = settings["method"]
        engine = engine if isinstance(engine, Method) else METHODS[checks.one_of(engine, METHODS, "method")]()
        request, method = _request(settings, p, problem.ball, engine, max_memory), engine.name
        if not request.objective.psi.concave:
            method = "auto" if settings["method"] == "auto" else method
            if method != "auto" and not engine.takes_any_psi:
                raise InputError("a psi that is not concave needs method 'auto', 'gradient', or 'cvxpy' with HIGHS")
        hypothesis = None if settings["hypothesis"] is None else as_hypothesis(settings["hypothesis"])
        if request.loss and not request.objective.psi.concave:
            raise InputError("a surrogate loss needs a concave psi, such as 'cvar' or 'adversarial'")
        if max_differs := request.maximum and _own_sites_matter(problem):
            if problem.dimension > 3:
                raise LimitError(
                    "objective 'max' takes at most 3 dimensions if a point has both labels or the kernel is "
                    "'remark11'; use objective 'modified'"
                )
            _check_maximum(request, engine, settings["method"])
            request = replace(request, default_arcs=min(request.default_arcs, _RANKED_ARCS))
        if request.loss and hypothesis:
            raise InputError("a hypothesis is fitted under the 0-1 loss only; `score` takes any loss")
        loss = request.loss.name if request.loss else "zero-one"
        return cls(problem, request, engine, settings["objective"], loss, method, hypothesis, max_differs)


def _request(
    settings: dict[str, Any], p: float | None, ball: Ball | None, engine: Method, max_memory: float | None
) -> Request:
    modified = checks.one_of(settings["objective"], ["modified", "original", "max"], "objective") != "original"
    mesh, cells_per_eps = settings["mesh"], settings["cells_per_eps"]
    if mesh is not None and cells_per_eps is not None:
        raise InputError("give mesh or cells_per_eps, not both")
    psi, loss = as_psi(settings["psi"], p, settings["p"]), as_loss(settings["loss"])
    # A worst case already is a maximum, and without perturbations there is only the point itself.
    differs = loss is not None and not psi.sees_only_support and not (ball and ball.eps == 0)
    return Request(
        Objective(psi, modified),
        checks.number(settings["tol"], "tol"),
        Limits() if max_memory is None else Limits(checks.number(max_memory, "max_memory")),
        None if mesh is None else checks.count(mesh, "mesh"),
        None if cells_per_eps is None else checks.number(cells_per_eps, "cells_per_eps"),
        engine.default_arcs,
        loss,
        settings["objective"] == "max" and differs,
        all_pairs=engine.all_pairs,
        arc_weight=engine.arc_weight,
    )


def _own_sites_matter(problem: Problem) -> bool:
    """Whether the three objectives can differ. They cannot if each point may learn its label by heart at no cost."""
    if problem.densities is not None or problem.atoms is None:
        return True
    return problem.kernel.on_data > 0 or bool(problem.atoms.mass.all(axis=0).any())


def _check_maximum(request: Request, engine: Method, method: Any) -> None:
    if not isinstance(request.loss, ConvexLoss):
        raise InputError("objective 'max' needs the loss 'logistic', 'exponential', 'hinge' or 'squared'")
    if request.objective.psi.curved:
        raise InputError("objective 'max' needs psi as a name or as knots, not as a function")
    if method != "auto" and not isinstance(engine, Cvxpy):
        raise InputError("objective 'max' needs method 'auto' or 'cvxpy' under a surrogate loss")
