"""A solution's labels for new rows, as CSV."""

import csv
import io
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
    names = [cell(spell(name)) if isinstance(name, str) else name for name in solution.classes]
    columns = {"row": rows, "prediction": np.array([*names, ""], object)[np.where(full, scores > 0, 2)]}
    if solution.loss != "zero-one":  # a spreadsheet would take -inf for a formula
        columns["score"] = np.where(full, scores.clip(-1e300, 1e300).astype(object), "")
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(zip(*(column.tolist() for column in columns.values()), strict=True))
    return text.getvalue(), int((~full).sum())
