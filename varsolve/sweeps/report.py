"""A sweep in plain words."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from varsolve.report import settings_line, source_lines, wrapped
from varsolve.sweeps.result import Sweep
from varsolve.text import printable

_COLUMNS = {  # heading and format
    "eps": ("eps", "g"),
    "p": ("p", ".4g"),
    "risk": ("risk", ".6f"),
    "robust_accuracy": ("accuracy", ".2%"),
    "gap": ("gap", ".0e"),
    "mesh_error": ("mesh error", ".0e"),
    "adversarial_risk": ("adversarial", ".6f"),
    "mesh_adversarial_risk": ("on the mesh", ".6f"),
    "bayes_risk": ("Bayes", ".6f"),
    "adversarial_distance": ("to adversarial", ".4f"),
    "bayes_distance": ("to Bayes", ".4f"),
}
_MEANINGS = {
    "robust_accuracy": "1 - the risk of the same classifier under the 0-1 loss",
    "adversarial_risk": "the least risk against an adversary in open balls",
    "mesh_adversarial_risk": "the adversarial value of the point's own mesh, which is its limit as p -> 0",
    "bayes_risk": "the least risk without perturbations",
    "adversarial_distance": "the share of the data and its perturbations that the nearest minimiser labels otherwise",
}


def shared_settings(sweep: Sweep) -> str:
    """Return the settings that all points have in common, in one line."""
    varied: dict[str, Any] = {key: None for key in ("p", "eps") if getattr(sweep[0], key) != getattr(sweep[-1], key)}
    last = sweep[-1].solution
    balls = f", {'closed ' if last.closed else ''}l{last.norm:g} balls" if "eps" in varied else ""
    return settings_line(replace(last, **varied)) + balls


def describe(sweep: Sweep, files: Sequence[Path]) -> str:
    """Return the summary that `varsolve sweep` prints."""
    rows, first = sweep.summary()["points"], sweep[0].solution
    shown = {key: any(row[key] is not None for row in rows) for key in _COLUMNS} | {
        "mesh_error": any(point.mesh_error for point in sweep),
        "adversarial_risk": any(point.psi != "adversarial" or point.closed or point.hypothesis for point in sweep),
        "mesh_adversarial_risk": any(point.mesh_limit_differs for point in sweep),
        "robust_accuracy": shows_accuracy(sweep),
    }
    columns = [
        [heading, *("-" if row[key] is None else format(row[key], style) for row in rows)]
        for key, (heading, style) in _COLUMNS.items()
        if shown[key]
    ]
    widths = [max(map(len, column)) + 2 for column in columns]
    paragraphs = [
        [f"{first.problem}: {shared_settings(sweep)}"],
        source_lines(first),
        ["".join(map(str.rjust, line, widths)) for line in zip(*columns, strict=True)],
        [f"{_COLUMNS[key][0]}: {meaning}." for key, meaning in _MEANINGS.items() if shown[key]],
        wrapped(_notes(sweep)),
        [f"{_verdict(sweep)} Saved:", *(f"  {file}" for file in files)],
    ]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs if lines)


def shows_accuracy(sweep: Sweep) -> bool:
    """Whether the accuracy is worth showing beside the risk."""
    first = sweep[0]
    return first.robust_accuracy is not None and (first.loss != "zero-one" or first.psi == "adversarial")


def _notes(sweep: Sweep) -> list[str]:
    """Return the points' notes if all have one. A sweep may well begin with no conflicts, or end with all."""
    points = [point for point in sweep if point.eps != 0]
    if not all(point.notes for point in points):
        return []
    return list(dict.fromkeys(note for point in points for note in point.notes))[:2]


def _verdict(sweep: Sweep) -> str:
    optimal, estimates = (sum(point.status == status for point in sweep) for status in ("optimal", "estimate"))
    sampled = f", and {estimates} are estimates from samples" if estimates else ""
    return f"{optimal} of {len(sweep)} points are proved optimal to within {sweep[0].tol:g}{sampled}."
