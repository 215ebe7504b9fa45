"""A solution's labels for new rows, as CSV."""

import csv
import io
import math
from collections.abc import Callable

import numpy as np

from varsolve.solution import Solution
from varsolve.text import cell


def predictions(solution: Solution, rows: np.ndarray, X: np.ndarray, spell: Callable[[str], str]) -> tuple[str, int]:
    """Return the CSV, and how many of its rows are blank since X has NaN there. `spell` is applied to class names.

    The columns are `row`, `prediction` and, under a surrogate loss, the `score` f.
    """
    full = ~np.isnan(X).any(axis=1)
    scores = np.full(len(X), np.nan)
    if full.any():
        scores[full] = solution.decision_function(X if full.all() else X[full])
    names = [_quoted(cell(spell(name))) if isinstance(name, str) else name for name in solution.classes]
    header, kinds = "row,prediction", np.where(full, scores > 0, 2)
    ends = [f",{name}\n" for name in (*names, "")]  # each distinct end of a line is written once
    if solution.loss != "zero-one":  # a spreadsheet would take -inf for a formula
        values, kinds = np.unique(scores.clip(-1e300, 1e300), return_inverse=True)
        header, ends = (
            f"{header},score",
            [",,\n" if math.isnan(f) else f",{names[f > 0]},{f}\n" for f in values.tolist()],
        )
    lines = [f"{row}{ends[kind]}" for row, kind in zip(rows.tolist(), kinds.tolist(), strict=True)]
    return f"{header}\n{''.join(lines)}", int((~full).sum())


def _quoted(text: object) -> str:
    csv.writer(line := io.StringIO()).writerow([text])
    return line.getvalue().removesuffix("\r\n")
