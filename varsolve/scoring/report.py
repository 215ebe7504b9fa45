"""A score in plain words."""

import math

from varsolve import checks
from varsolve.report import rows_line, settings_line, source_lines, wrapped
from varsolve.scoring.result import Risk, Score
from varsolve.text import printable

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
    verdict = f"The risk of {score.classifier} is {least}{score.excess:.6f} above the best possible."
    paragraphs = [
        [f"{best.problem}: {settings_line(best)}"],
        source_lines(best),
        [verdict if score.excess > 0 else f"No excess was found for {score.classifier}."],
        [
            _row("risk", score.risk, _HOW[score.how]),
            _row("optimum", score.optimum, f"the best of all classifiers; {proof}"),
            _row("excess", score.excess, "risk - optimum"),
            _row("standard risk", score.standard_risk, "without perturbations"),
        ],
        held_out_lines(score.test),
        wrapped([*_lost(score), *_infinite(score), *score.notes, *best.notes]),
    ]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs if lines)


def held_out_lines(test: Risk | None) -> list[str]:
    """Return the lines on held-out rows, if there are any."""
    if not (test and test.interval):
        return []
    return [
        *_estimate("held-out risk", test),
        *(_estimate("its 0-1 risk", test.zero_one) if test.zero_one else []),
        f"  {'held-out rows':<15}{rows_line(test.origin) if test.origin else len(test.rows)}",
        "The optimum is that of the fitted rows, so it is optimistic for new ones.",
        *_infinite(test),
    ]


def _estimate(name: str, risk: Risk) -> list[str]:
    lines = [_row(name, risk.risk, _HOW[risk.how])]
    if risk.interval and risk.risk < math.inf:
        lines.append("  {:<15}{:.4f} to {:.4f}".format("95% interval", *risk.interval))
    return lines


def _row(name: str, value: float, note: str) -> str:
    return f"  {name:<15}{value:<9.6f} {note}"


def _infinite(risk: Risk) -> list[str]:
    return (
        ["The risk is infinite because the classifier is certain, and wrong, in some ball."]
        if risk.risk == math.inf
        else []
    )


def _lost(score: Score) -> list[str]:
    lost, whole = score.lost_rows.tolist(), int((score.losses >= 1 - 1e-9).sum())
    if not lost:
        return [f"It loses none of the {len(score.rows):,} rows."] if len(score.rows) else []
    part = f", {len(lost) - whole:,} of them only in part" if score.bounded and whole < len(lost) else ""
    return [f"It loses {len(lost):,} of {len(score.rows):,} rows{part}: {checks.listed(lost, most=20)}."]
