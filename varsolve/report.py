"""A solution in plain words. The text is ASCII, apart from the user's own, so that every terminal can show it."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from varsolve import checks
from varsolve.origin import Origin
from varsolve.solution import Solution
from varsolve.text import printable

_COARSE = "The mesh error is large beside the risk. If the data has detail finer than a cell, try a finer --mesh."
_UNEVEN = 10  # the ratio of two features' spreads from which one ball no longer suits both
_WIDTH = 110


def settings_line(solution: Solution) -> str:
    """Return the objective and the perturbations, in one line."""
    s = solution
    parts = ["adversarial risk"] if s.psi == "adversarial" else [f"{s.objective} objective", f"psi = {s.psi}"]
    if s.p is not None:
        parts.append(f"p = {s.p:g}")
    if s.eps is not None:
        unit = " standard deviations" if s.origin and s.origin.scale is not None else ""
        parts.append(f"eps = {s.eps:g}{unit} ({'closed ' if s.closed else ''}l{s.norm:g} ball)")
    if s.kernel not in (None, "uniform") and s.psi != "adversarial":
        parts.append(f"{s.kernel} kernel")
    if s.loss != "zero-one":
        parts.append(f"{s.loss} loss{' in nats' if s.loss == 'logistic' else ''}")
    return ", ".join(parts)


def source_lines(solution: Solution) -> list[str]:
    """Return which rows, columns and classes were used, and what was assumed in reading them."""
    if (origin := solution.origin) is None:
        return []
    shape = f" ({' x '.join(map(str, origin.shape))})" if len(origin.shape) > 1 else ""
    features = checks.listed(origin.features, str) or f"{origin.dimension:,}{shape}"
    classes = "{} (class 0) and {} (class 1)".format(*solution.classes)
    table = {
        "rows": rows_line(origin),
        "features": features + ("" if origin.scale is None else ", standardised"),
        "classes": classes + (f", from {origin.label}" if origin.label else ""),
        "weights": origin.weight,
    }
    lines = [f"  {name:<15}{text}" for name, text in table.items() if text]
    return [printable(line) for line in lines + wrapped([*origin.notes, *_scales(origin)], "  ")]


def rows_line(origin: Origin) -> str:
    """Return how many rows were used, and what became of the others."""
    dropped = origin.dropped.tolist()
    where = f" for gaps (row{'s' * (len(dropped) > 1)} {checks.listed(dropped, most=5)})" if dropped else ""
    others = f"of other classes ({origin.other_classes})"
    rest = {"held out": origin.held_out, others: origin.others, "of weight 0": origin.weightless}
    parts = [f"{len(origin.rows):,} used", f"{len(dropped):,} dropped{where}"]
    return ", ".join(parts + [f"{count:,} {what}" for what, count in rest.items() if count])


def _scales(origin: Origin) -> list[str]:
    """Return the pointer to --standardize, if the features' scales are far apart."""
    if origin.spread is None or origin.scale is not None:
        return []
    names = origin.features or [f"feature {k + 1}" for k in range(origin.dimension)]
    spreads = sorted((spread, name) for spread, name in zip(origin.spread, names, strict=True) if spread > 0)
    if not spreads or spreads[-1][0] < _UNEVEN * spreads[0][0]:
        return []
    (least, narrow), (most, wide) = spreads[0], spreads[-1]
    return [
        f"The scales differ: the standard deviation is {most:.3g} for {wide} but {least:.3g} for {narrow}, and eps is "
        "the same for both. With --standardize, eps is in standard deviations."
    ]


def unlike_fitted(solution: Solution, X: np.ndarray) -> str | None:
    """Return a warning if new rows (n, d), in raw units, seem to have other columns or units than the fitted ones."""
    origin, X = solution.origin, X[~np.isnan(X).any(axis=1)]
    if origin is None or not len(X) or not len(atoms := getattr(solution.layout, "atoms", ())):
        return None
    low, high = origin.raw(np.stack([np.min(atoms, axis=0), np.max(atoms, axis=0)]))
    span = np.ptp([low, high]) if len(origin.shape) > 1 or not origin.features else high - low  # pixels share a unit
    far = ((low - 3 * span > X) | (high + 3 * span < X)).mean(axis=0) * (span > 0) > 0.5
    if far.any():
        name = origin.features[far.argmax()] if origin.features else f"feature {far.argmax() + 1}"
        return f"most new rows lie far outside the fitted range of {name}; check their columns and units"
    if X.size >= 100 and 0 < np.ptp(X) < np.ptp([low, high]) / 100:
        return "the new rows span under 1% of the range of the fitted ones; check their units"
    return None


def wrapped(sentences: Sequence[str], indent: str = "") -> list[str]:
    """Return the lines of these sentences, each beginning a new one."""
    wrapper = textwrap.TextWrapper(_WIDTH, indent, indent, break_long_words=False, break_on_hyphens=False)
    return [line for sentence in sentences for line in wrapper.wrap(printable(sentence))]


def _bound(s: Solution) -> str:
    return f"{math.floor(s.lower_bound * 1e6 + 1e-6) / 1e6:.6f}"  # rounded down, so that it is still a bound


def _verdict(s: Solution) -> list[str]:
    what, unit = "classifier" if s.loss == "zero-one" else "score function", " nats" if s.loss == "logistic" else ""
    if s.status == "estimate" and s.excess is None:
        return [
            f"The best that any {what} can do is about {s.risk:.6f}{unit}.",
            "That is an estimate, not a proof: the perturbations were sampled.",
        ]
    if s.excess is not None:
        found = f"The best {s.hypothesis} {what} found is {s.excess:.1e} above the best found among all."
    elif s.status == "optimal":
        found = f"The {what} found attains that to within {s.tol:g}, so it is optimal."
    else:
        found = f"The {what} found is {s.gap:.1e} above that, so it is not proved optimal."
    where = " on this mesh" if s.mesh_error > s.tol else ""
    return [f"No {what}{where} can do better than {_bound(s)}{unit}.", found]


def _figures(s: Solution) -> list[str]:
    sampled = s.status == "estimate" and s.excess is None
    if s.mesh_error_proved and s.mesh_error == 0:
        mesh = "0", "exact"
    else:
        kind, without = "proved" if s.mesh_error_proved else "estimated", "sampling" if sampled else "a mesh"
        mesh = f"{s.mesh_error:.1e}", f"{kind}: how far the optimum without {without} may lie from this one"
    parts = "" if s.perimeter is None else f"standard risk {s.standard_risk:.6f} + perimeter {s.perimeter:.6f}"
    softer = s.soft_risk < s.risk - s.tol
    constant = "always answering the heavier class" if s.loss == "zero-one" else "the same score everywhere"
    table = [
        ("risk", f"{s.risk:.6f}", parts),
        ("lower bound", _bound(s), f"proved{' for the samples' if sampled else ''} by {s.proof}; gap {s.gap:.1e}"),
        *([("soft risk", f"{s.soft_risk:.6f}", "of the best soft classifier found")] if softer else []),
        ("mesh error", *mesh),
        ("Bayes risk", f"{s.bayes_risk:.6f}", "the best without perturbations"),
        ("best constant", f"{s.constant_risk:.6f}", constant),
    ]
    return [f"  {name:<15}{value:<9} {note}".rstrip() for name, value, note in table]


def describe(solution: Solution, files: Sequence[Path], extra: Sequence[str] = ()) -> str:
    """Return the summary that `varsolve solve` prints, with the `extra` lines after its figures."""
    s = solution
    coarse = s.mesh_error > max(s.risk / 4, 1e-3) and s.status != "estimate"
    solved = f"Solved by {s.method} on {len(s.labels):,} sites in {s.seconds:.2f} s."
    paragraphs = [
        [f"{s.problem}: {settings_line(s)}"],
        source_lines(s),
        _verdict(s),
        _figures(s),
        extra,
        wrapped([*s.notes, *([_COARSE] if coarse else [])]),
        [f"{solved} Saved:", *(f"  {file}" for file in files)] if files else [solved],
    ]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs if lines)
