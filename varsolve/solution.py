"""The result of a solve: a classifier, its risk, and the proof."""

import math
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from varsolve.attacks import FullAttack
from varsolve.errors import InputError
from varsolve.hypotheses.base import Classifier
from varsolve.labels import named
from varsolve.losses import Loss, ZeroOne, as_loss, probability
from varsolve.origin import Origin
from varsolve.sites import Sites
from varsolve.surrogate import Levels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ARRAYS = ("labels", "u", "free", "mass", "lost")
_DETAILS = (*ARRAYS, "layout", "attack", "history", "classifier", "levels", "origin")
DERIVED = ("gap", "status", "excess", "data")  # in the summary, but no fields


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A classifier with its risk and a lower bound for the discrete problem. `docs/python.md` has each field."""

    risk: float
    lower_bound: float
    proof: str
    mesh_error: float
    mesh_error_proved: bool
    standard_risk: float
    perimeter: float | None
    soft_risk: float
    bayes_risk: float
    constant_risk: float
    seconds: float

    problem: str
    classes: tuple[Any, Any]
    psi: str
    p: float | None
    eps: float | None
    norm: float | None
    closed: bool | None
    kernel: str | None
    objective: str
    loss: str
    method: str
    tol: float
    mesh: int | None
    cells_per_eps: float | None

    layout: Sites
    labels: np.ndarray  # (n,) 0 or 1 on each site
    u: np.ndarray  # (n,) the soft classifier
    free: np.ndarray  # (n,) sites whose label the risk does not decide
    mass: np.ndarray  # (2, n) the mass of each class that sits on each site
    lost: np.ndarray  # (2, n) the part of it that counts towards the risk
    attack: FullAttack | None  # None if something else proves the bound
    history: list[tuple[str, float]]

    sampled: bool = False  # whether `risk` comes from a quadrature of the kernel
    max_differs: bool = False  # whether the objective is "max" and may differ from "modified": f serves one loss only
    hypothesis: str | None = None
    optimum: float | None = None  # with a hypothesis, the least risk found among all classifiers
    classifier: Classifier | None = None  # with a hypothesis, its member that `predict` evaluates
    levels: Levels | None = None  # under a surrogate loss
    origin: Origin | None = None  # the table or array that the points came from
    notes: tuple[str, ...] = ()

    @property
    def logit(self) -> np.ndarray | None:
        """Under a surrogate loss, log(η̂/(1 − η̂)) on each site."""
        return self.levels.logit if self.levels else None

    @property
    def eta(self) -> np.ndarray | None:
        """Under a surrogate loss, η̂ of [S] on each site."""
        return probability(self.levels.logit) if self.levels else None

    @property
    def f(self) -> np.ndarray | None:
        """Under a surrogate loss, the score α_φ(η̂) of each site, which may be ±∞."""
        return self.levels.f if self.levels else None

    @property
    def gap(self) -> float:
        """risk − lower_bound."""
        return self.risk - self.lower_bound

    @property
    def excess(self) -> float | None:
        """With a hypothesis, risk − optimum."""
        return None if self.optimum is None else self.risk - self.optimum

    @property
    def status(self) -> str:
        """Either "optimal", if the gap is at most `tol`, or "bounded"; but "estimate" if the kernel was sampled."""
        return "estimate" if self.sampled else "optimal" if self.gap <= self.tol else "bounded"

    @property
    def sites(self) -> np.ndarray:
        """A point of each site, shape (n, d); on a finite space, the sites' numbers."""
        return self.layout.points

    def __repr__(self) -> str:
        figures = f"risk={self.risk:.6f}, gap={self.gap:.1e}, mesh_error={self.mesh_error:.1e}"
        figures += "" if self.excess is None else f", excess={self.excess:.1e}"
        return f"Solution({figures}, status={self.status!r})"

    def with_loss(self, loss: Any) -> "Solution":
        """Return the solution for another loss, with no second solve: η̂ and the attack serve them all.

        On cells around points, `mesh_error` is proved afresh. Where it is an estimate, it is only rescaled.

        >>> import varsolve as vs
        >>> solution = vs.solve(vs.Problem.from_kernel([[1]], [0], [1], [4]), loss="hinge")
        >>> round(solution.risk, 9), round(solution.with_loss("exponential").risk, 9)
        (0.4, 0.8)
        """
        if not self.levels or self.max_differs:
            raise InputError("with_loss needs a solution for a surrogate loss and objective 'modified' or 'original'")
        loss = as_loss(loss) or ZeroOne()
        levels = replace(self.levels, f=loss.minimiser(self.levels.logit))
        figures = under_loss(loss, levels, self.mass, counts_own_site=self.perimeter is not None)
        scale = figures["constant_risk"] / self.constant_risk if self.constant_risk else 1
        figures["mesh_error"] = levels.mesh_error(loss) if levels.proof.size else scale * self.mesh_error
        return replace(self, **figures | {"lower_bound": min(figures["lower_bound"], figures["risk"])})

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of each point of X, shape (n, d), by the very classifier that `risk` scores."""
        X = self._coordinates(X)
        labels = self.classifier.scores(X) > 0 if self.classifier else self.labels.take(self.layout.locate(X))
        return named(self.classes, labels)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return values above 0 where `predict` gives class 1: f, a hypothesis's own scores, or else ±1."""
        return self.at_coordinates(self._coordinates(X))

    def _coordinates(self, X: Any) -> np.ndarray:
        return (self.origin or Origin((max(self.layout.dimension, 1),), np.arange(0))).coordinates(X)

    def at_coordinates(self, X: np.ndarray) -> np.ndarray:
        """Return `decision_function` for checked points, shape (n, d), in the problem's own coordinates."""
        if self.classifier:
            return self.classifier.scores(X)
        site = self.layout.locate(X)
        return self.levels.f[site] if self.levels else 2.0 * self.labels[site] - 1

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the classifier with its data, and return the axes."""
        from varsolve.plot import plot_solution

        return plot_solution(self, ax)

    def summary(self) -> dict[str, Any]:
        """Return the figures and settings, as `varsolve solve --json` prints them."""
        figures = {"risk": self.risk, "lower_bound": self.lower_bound, "gap": self.gap, "status": self.status}
        figures |= {field.name: getattr(self, field.name) for field in fields(self) if field.name not in _DETAILS}
        return figures | {
            "excess": self.excess,
            "data": self.origin and self.origin.summary(),
            "standard_risk": self.standard_risk if self.standard_risk < math.inf else None,  # JSON has no infinity
            "norm": self.norm and ("inf" if self.norm == math.inf else int(self.norm)),
        }

    def save(self, dir: str | PathLike[str]) -> Path:
        """Write `solution.npz` and `summary.json` into a folder, each whole or not at all, and return the folder."""
        from varsolve.io.solutions import save_solution

        save_solution(self, Path(dir))
        return Path(dir)


def under_loss(loss: Loss, levels: Levels, mass: np.ndarray, counts_own_site: bool) -> dict[str, Any]:
    """Return the fields of a solution that depend on the loss, but for `mesh_error`."""
    risk, standard_risk = levels.risk(loss), float(loss.cost(mass, levels.f).sum())
    moved = mass if counts_own_site else levels.exposure  # the original objective counts Ψ(1) of it
    return {
        "loss": loss.name,
        "levels": levels,
        "labels": (levels.f > 0).astype(np.int8),
        "u": (levels.f > 0).astype(float),
        "risk": risk,
        "soft_risk": risk,
        "lower_bound": float(loss.least(*levels.attacked).sum()),
        "standard_risk": standard_risk,
        "perimeter": max(risk - standard_risk, 0.0) if counts_own_site else None,
        "bayes_risk": float(loss.least(*mass).sum()),
        "constant_risk": float(loss.least(*moved.sum(axis=1, keepdims=True))[0]),
    }
