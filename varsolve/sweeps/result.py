"""The result of a sweep, and its two tables."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from varsolve import checks
from varsolve.files import replacing
from varsolve.solution import Solution
from varsolve.text import cell

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
_FIRST_COLUMNS = ("p", "eps", "risk", "lower_bound", "gap", "status", "mesh_error", "adversarial_risk", "bayes_risk")
_JSON_ONLY = ("problem", "classes", "data", "notes")


@dataclass(frozen=True, eq=False, repr=False)
class SweepPoint:
    """A solution, whose attributes it shares, beside its limits. `docs/sweeps.md` has each field."""

    solution: Solution
    adversarial_risk: float
    adversarial_gap: float
    adversarial_mesh_error: float
    mesh_adversarial_risk: float
    adversarial_distance: float | None = None
    adversarial_distance_bound: float | None = None
    bayes_distance: float | None = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "solution":  # pickle looks before the fields are there
            raise AttributeError(name)
        return getattr(self.solution, name)

    def __repr__(self) -> str:
        return f"SweepPoint(p={self.p}, eps={self.eps}, risk={self.risk:.6f}, status={self.status!r})"

    @cached_property
    def robust_accuracy(self) -> float | None:
        """1 − the risk of `predict` under the 0-1 loss; None where the objective "max" has no η̂."""
        if self.solution.levels is None:
            return 1 - self.risk
        return None if self.solution.max_differs else 1 - self.solution.with_loss("zero-one").risk

    @property
    def mesh_limit_differs(self) -> bool:
        """Whether this point's mesh has another limit as p → 0 than `adversarial_risk`."""
        return abs(self.mesh_adversarial_risk - self.adversarial_risk) > self.tol

    def limits(self) -> dict[str, Any]:
        """Return the figures that a sweep adds to the solution's."""
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    def summary(self) -> dict[str, Any]:
        """Return the figures and settings, as `varsolve sweep --json` prints them."""
        return self.solution.summary() | self.limits() | {"robust_accuracy": self.robust_accuracy}


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Sequence[SweepPoint]):
    """Points in increasing order of ε, then of p. It is `complete` unless it was cut short."""

    points: tuple[SweepPoint, ...]
    complete: bool = True

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: Any) -> Any:
        return self.points[index]

    def __repr__(self) -> str:
        return f"Sweep({len(self)} points{'' if self.complete else ', cut short'})"

    def column(self, name: str) -> np.ndarray:
        """Return one field of every point, with NaN where it does not apply."""
        values = (row[checks.one_of(name, row, "field")] for row in self.summary()["points"])
        return np.array([np.nan if value is None else value for value in values])

    def summary(self) -> dict[str, Any]:
        """Return what `varsolve sweep --json` prints."""
        return {"points": [point.summary() for point in self.points]}

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """Draw the optimum between its limits, the distances and a strip of classifiers, and return the figure."""
        from varsolve.plot.sweep import plot_sweep

        return plot_sweep(self, figure)

    def save(self, dir: str | PathLike[str]) -> Path:
        """Write `sweep.csv` and `sweep.json` into a folder, each whole or not at all, and return the folder."""
        folder, summary, table = Path(dir), self.summary(), io.StringIO()
        folder.mkdir(parents=True, exist_ok=True)
        columns = dict.fromkeys([*_FIRST_COLUMNS, *(key for row in summary["points"] for key in row)])
        writer = csv.DictWriter(table, [key for key in columns if key not in _JSON_ONLY], extrasaction="ignore")
        writer.writeheader()
        writer.writerows({key: cell(value) for key, value in row.items()} for row in summary["points"])
        (folder / "sweep.png").unlink(missing_ok=True)  # it would show other points
        with replacing(folder / "sweep.csv") as file:
            file.write(table.getvalue().encode())
        write_json(folder / "sweep.json", {"complete": self.complete} | summary)
        return folder


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write an object with the format's version, whole or not at all."""
    with replacing(path) as file:
        file.write(json.dumps({"format_version": FORMAT_VERSION} | content, indent=2).encode() + b"\n")
