"""A score in plain words."""

from varsolve.report import settings_line, source_lines
from varsolve.scoring.result import Risk, Score
from varsolve.text import printable

_LISTED = 20  # lost rows
_HOW = {
    "exact": "exact",
    "mesh": "on the optimum's mesh",
    "sampled": "an estimate from points sampled in each ball",
    "searched": "only a lower estimate: a stronger search may raise it",
}


def describe(score: Score) -> str:
    """Return the summary that `varsolve score` prints."""
    best, least = score.solution, "at least " * score.lower_estimate
    proof = {"optimal": "proved", "bounded": f"at least {best.lower_bound:.6f}", "estimate": "an estimate"}[best.status]
    proof += f", with a mesh error of {best.mesh_error:.1e}" * (best.mesh_error > best.tol)
    lines = [
        f"{best.problem}: {settings_line(best)}",
        *source_lines(best),
        "",
        f"The risk of {score.classifier} is {least}{score.excess:.6f} above the best possible."
        if score.excess > 0
        else f"No excess was found for {score.classifier}.",
        "",
        _row("risk", score.risk, _HOW[score.how]),
        _row("optimum", score.optimum, f"the best of all classifiers; {proof}"),
        _row("excess", score.excess, "risk - optimum"),
        _row("standard risk", score.standard_risk, "without perturbations"),
        *(["", *test_lines(score.test)] if score.test else []),
        *(["", _lost(score)] if len(score.rows) else []),
        *score.notes,
        *best.notes,
    ]
    return "\n".join(map(printable, lines))


def test_lines(test: Risk) -> list[str]:
    """Return the lines on held-out rows."""
    assert test.interval is not None
    low, high = test.interval
    return [
        _row("held-out risk", test.risk, f"95% interval {low:.4f} to {high:.4f}, from {len(test.rows):,} rows"),
        f"{'':<27}{_HOW[test.how]}",
        "The optimum is that of the fitted rows, and is optimistic for new ones.",
    ]


def _row(name: str, value: float, note: str) -> str:
    return f"  {name:<15}{value:<9.6f} {note}"


def _lost(score: Score) -> str:
    lost, whole = score.lost_rows, int((score.losses >= 1 - 1e-9).sum())
    if not len(lost):
        return f"It loses none of the {len(score.rows):,} rows."
    part = f", {len(lost) - whole:,} of them in part" if score.bounded and whole < len(lost) else ""
    more = ", ... (--json lists all)" * (len(lost) > _LISTED)
    return f"It loses {len(lost):,} of {len(score.rows):,} rows{part}: {', '.join(map(str, lost[:_LISTED]))}{more}"
