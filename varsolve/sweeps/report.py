"""A sweep in plain words."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from varsolve.report import settings_line
from varsolve.sweeps.result import Sweep
from varsolve.text import printable

_COLUMNS = {  # heading and format
    "eps": ("eps", "g"),
    "p": ("p", ".4g"),
    "risk": ("risk", ".6f"),
    "gap": ("gap", ".0e"),
    "mesh_error": ("mesh error", ".0e"),
    "adversarial_risk": ("adversarial", ".6f"),
    "mesh_adversarial_risk": ("on the mesh", ".6f"),
    "bayes_risk": ("Bayes", ".6f"),
    "adversarial_distance": ("to adversarial", ".4f"),
    "bayes_distance": ("to Bayes", ".4f"),
}


def shared_settings(sweep: Sweep) -> str:
    """Return the settings that all points have in common, in one line."""
    varied: dict[str, Any] = {key: None for key in ("p", "eps") if getattr(sweep[0], key) != getattr(sweep[-1], key)}
    last = sweep[-1].solution
    balls = f", {'closed ' if last.closed else ''}l{last.norm:g} balls" if "eps" in varied else ""
    return settings_line(replace(last, **varied)) + balls


def describe(sweep: Sweep, files: Sequence[Path]) -> str:
    """Return the summary that `varsolve sweep` prints."""
    rows, differs = sweep.summary()["points"], any(point.mesh_limit_differs for point in sweep)
    columns = [
        [heading, *("-" if row[key] is None else format(row[key], style) for row in rows)]
        for key, (heading, style) in _COLUMNS.items()
        if any(row[key] is not None for row in rows) and (differs or key != "mesh_adversarial_risk")
    ]
    widths = [max(map(len, column)) + 2 for column in columns]
    optimal = sum(point.status == "optimal" for point in sweep)
    notes = ["adversarial, Bayes: the least risk against an adversary in open balls, and against none."]
    if differs:
        notes.append("on the mesh: the adversarial value of the point's own mesh, which is its limit as p -> 0.")
    if any(point.adversarial_distance is not None for point in sweep):
        notes.append("to ...: the share of the data and its perturbations that the nearest minimiser labels otherwise.")
    lines = [
        f"{sweep[0].problem}: {shared_settings(sweep)}",
        "",
        *("".join(map(str.rjust, line, widths)) for line in zip(*columns, strict=True)),
        "",
        *notes,
        "",
        f"{optimal} of {len(sweep)} points are proved optimal to within {sweep[0].tol:g}. Saved:",
        *(f"  {file}" for file in files),
    ]
    return "\n".join(map(printable, lines))
