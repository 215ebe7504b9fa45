"""A solution in plain words. The text is ASCII, apart from the user's own, so that every terminal can show it."""

import math
from collections.abc import Sequence
from pathlib import Path

from varsolve.solution import Solution
from varsolve.text import printable

_COARSE = "The mesh error is large beside the risk. If the data has detail finer than a cell, try a finer --mesh."


def settings_line(solution: Solution) -> str:
    """Return the objective and the perturbations, in one line."""
    s = solution
    parts = ["adversarial risk"] if s.psi == "adversarial" else [f"{s.objective} objective", f"psi = {s.psi}"]
    if s.p is not None:
        parts.append(f"p = {s.p:g}")
    if s.eps is not None:
        parts.append(f"eps = {s.eps:g} ({'closed ' if s.closed else ''}l{s.norm:g} ball)")
    if s.kernel not in (None, "uniform") and s.psi != "adversarial":
        parts.append(f"{s.kernel} kernel")
    return ", ".join(parts)


def describe(solution: Solution, files: Sequence[Path]) -> str:
    """Return the summary that `varsolve solve` prints."""
    s = solution
    bound = f"{math.floor(s.lower_bound * 1e6 + 1e-6) / 1e6:.6f}"  # rounded down, so that it is still a bound
    where = " on this mesh" if s.mesh_error > s.tol else ""
    if s.excess is not None:
        verdict = f"The best {s.hypothesis} classifier found is {s.excess:.1e} above the best found among all."
    elif s.status == "optimal":
        verdict = f"The classifier found attains that to within {s.tol:g}, so it is optimal."
    else:
        verdict = f"The classifier found is {s.gap:.1e} above that, so it is not proved optimal."
    if s.mesh_error_proved and s.mesh_error == 0:
        mesh = "0", "exact"
    else:
        kind = "proved" if s.mesh_error_proved else "estimated"
        mesh = f"{s.mesh_error:.1e}", f"{kind}: how far the optimum without a mesh may lie from this one"
    parts = "" if s.perimeter is None else f"standard risk {s.standard_risk:.6f} + perimeter {s.perimeter:.6f}"
    softer = s.soft_risk < s.risk - s.tol
    table = [
        ("risk", f"{s.risk:.6f}", parts),
        ("lower bound", bound, f"proved by {s.proof}; gap {s.gap:.1e}"),
        *([("soft risk", f"{s.soft_risk:.6f}", "of the best soft classifier found")] if softer else []),
        ("mesh error", *mesh),
        ("Bayes risk", f"{s.bayes_risk:.6f}", "the best without perturbations"),
        ("best constant", f"{s.constant_risk:.6f}", "always answering the heavier class"),
    ]
    lines = [
        f"{s.problem}: {settings_line(s)}",
        "",
        f"No classifier{where} can do better than {bound}.",
        verdict,
        "",
        *(f"  {name:<15}{value:<10}{note}".rstrip() for name, value, note in table),
        "",
        *([_COARSE, ""] if s.mesh_error > max(s.risk / 4, 1e-3) else []),
        f"Solved by {s.method} on {len(s.labels):,} sites in {s.seconds:.2f} s. Saved:",
        *(f"  {file}" for file in files),
    ]
    return "\n".join(map(printable, lines))
