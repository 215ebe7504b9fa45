"""The result of a solve: a classifier, its risk, and the proof."""

import json
import math
import operator
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from varsolve import checks
from varsolve.certificate import Attack
from varsolve.errors import InputError
from varsolve.io.files import read_npz, replacing
from varsolve.sites import KINDS, Sites

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMAT_VERSION = 1
_ARRAYS = ("labels", "u", "free", "mass", "lost")
_DETAILS = (*_ARRAYS, "layout", "attack", "history")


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
    attack: Attack | None  # None if something else proves the bound
    history: list[tuple[str, float]]
    eta = None  # η̂ belongs to surrogate losses

    @property
    def gap(self) -> float:
        """risk − lower_bound."""
        return self.risk - self.lower_bound

    @property
    def status(self) -> str:
        """Either "optimal", if the gap is at most `tol`, or "bounded"."""
        return "optimal" if self.gap <= self.tol else "bounded"

    @property
    def sites(self) -> np.ndarray:
        """A point of each site, shape (n, d); on a finite space, the sites' numbers."""
        return self.layout.points

    def __repr__(self) -> str:
        figures = f"risk={self.risk:.6f}, gap={self.gap:.1e}, mesh_error={self.mesh_error:.1e}"
        return f"Solution({figures}, status={self.status!r})"

    def _locate(self, X: Any) -> np.ndarray:
        X, d = checks.lengths(X, "X"), max(self.layout.dimension, 1)
        X = X.reshape(len(X), math.prod(X.shape[1:])) if X.ndim > 1 else X.reshape((-1, 1) if d == 1 else (1, -1))
        if X.shape[1] != d:
            raise InputError(f"X must have {d} coordinates in each row, not {X.shape[1]}")
        return self.layout.locate(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of each point of X, shape (n, d), by the very classifier that `risk` scores."""
        mixed = isinstance(self.classes[0], str) != isinstance(self.classes[1], str)
        return np.array(self.classes, object if mixed else None)[self.labels[self._locate(X)]]

    def decision_function(self, X: Any) -> np.ndarray:
        """Return +1 where `predict` gives class 1 and −1 elsewhere: under the 0-1 loss only the sign has a meaning."""
        return 2.0 * self.labels[self._locate(X)] - 1

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the classifier with its data, and return the axes."""
        from varsolve.plot import plot_solution

        return plot_solution(self, ax)

    def summary(self) -> dict[str, Any]:
        """Return the figures and settings, as `varsolve solve --json` prints them."""
        figures = {"risk": self.risk, "lower_bound": self.lower_bound, "gap": self.gap, "status": self.status}
        figures |= {field.name: getattr(self, field.name) for field in fields(self) if field.name not in _DETAILS}
        return figures | {"norm": self.norm and ("inf" if self.norm == math.inf else int(self.norm))}

    def save(self, dir: str | PathLike[str]) -> Path:
        """Write `solution.npz` and `summary.json` into a folder, each whole or not at all, and return the folder."""
        folder = Path(dir)
        folder.mkdir(parents=True, exist_ok=True)
        kind = next(name for name, kind in KINDS.items() if isinstance(self.layout, kind))
        layout: Any = self.layout  # every kind is a dataclass
        arrays: dict[str, Any] = {name: getattr(self, name) for name in _ARRAYS}
        arrays |= {f"layout.{field.name}": getattr(layout, field.name) for field in fields(layout)}
        arrays |= vars(self.attack) if self.attack else {}
        header = json.dumps({"summary": self.summary(), "layout": kind, "history": self.history})
        with replacing(folder / "solution.npz") as file:
            np.savez(file, format_version=FORMAT_VERSION, header=header, **arrays)
        with replacing(folder / "summary.json") as file:
            file.write(json.dumps({"format_version": FORMAT_VERSION} | self.summary(), indent=2).encode() + b"\n")
        return folder


def load_solution(dir: str | PathLike[str]) -> Solution:
    """Read the solution that `Solution.save` wrote into a folder."""
    path = Path(dir) / "solution.npz" if Path(dir).is_dir() else Path(dir)
    stored = read_npz(path)
    try:
        if (version := operator.index(stored["format_version"])) != FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, but this varsolve reads {FORMAT_VERSION}; upgrade it"
            )
        header = json.loads(str(stored["header"]))
        summary = {key: value for key, value in header["summary"].items() if key not in ("gap", "status")}
        summary |= {"norm": summary["norm"] and float(summary["norm"]), "classes": tuple(summary["classes"])}
        summary |= {name: stored[name] for name in _ARRAYS}
        layout = {key.removeprefix("layout."): value[()] for key, value in stored.items() if key.startswith("layout.")}
        return Solution(
            **summary,
            layout=KINDS[header["layout"]](**layout),
            attack=Attack(stored["p0"], stored["p1"]) if "p0" in stored else None,
            history=[(stage, value) for stage, value in header["history"]],
        )
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is not a varsolve solution, or is damaged ({error})") from None
