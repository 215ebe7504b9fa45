"""From a classifier on sites to the voters that carry it over to any other places, at no more cost."""

import numpy as np

from varsolve.objective import Discrete, Objective
from varsolve.psi import Psi
from varsolve.rows import SparseRows
from varsolve.votes import Voters

_LEAST_P = 1e-250  # stands for p = 0, below the volume of any sliver


def best_voters(objective: Objective, problem: Discrete, values: np.ndarray) -> Voters:
    """Return the thresholds of least cost under these labels or logits. Each atom is its own site."""
    logit, found = as_logit(values), []
    order = np.argsort(logit, kind="stable")
    for rows in problem.rows:
        if values.dtype == bool:
            terms = [(slopes(objective.psi, objective.shares(rows, values)), np.full(len(rows.mass), np.inf))]
        else:
            worst_first = order[:: rows.sign]
            ranked = rows.stored(), worst_first, rows.sign * logit[worst_first]
            terms = [(np.full(len(rows.mass), c / p), _quantiles(*ranked, p)) for c, p in _terms(objective.psi)]
        for slope, margin in terms:
            margin = np.minimum(margin, rows.sign * logit[rows.site]) if objective.counts_own_site else margin
            columns = rows.site, np.full(len(slope), rows.label), rows.mass * slope, rows.sign * margin
            found.append(np.stack(columns)[:, (slope > 0) & (margin > -np.inf)])
    table = np.hstack([np.zeros((4, 0)), *found])
    atom, label, weight, threshold = table[:, np.argsort(table[3], kind="stable")]
    return Voters(atom.astype(np.intp), label.astype(np.int8), weight, threshold)


def slopes(psi: Psi, t: np.ndarray) -> np.ndarray:
    """Return the slope of a concave Ψ just above each share t."""
    return psi.slope(t) if psi.curved else sum((c / p * (t < p) for c, p in _terms(psi)), np.zeros(len(t)))


def _terms(psi: Psi) -> list[tuple[float, float]]:
    return [(c, max(p, _LEAST_P)) for c, p in psi.terms()]


def as_logit(values: np.ndarray) -> np.ndarray:
    """Return logits as they are, and labels as ±∞."""
    return np.where(values, np.inf, -np.inf) if values.dtype == bool else values


def _quantiles(rows: SparseRows, order: np.ndarray, margins: np.ndarray, p: float) -> np.ndarray:
    """Return the margin at which each row's share reaches p, or ∞. The `margins` of the sites in `order` increase."""
    rows = rows.capacities(1, p, own=False)
    place, capacity, before = rows.ranked(order)
    result, reached = np.full(len(rows.mass), np.inf), np.flatnonzero(before + capacity >= 1 - 1e-9)
    np.minimum.at(result, rows.row[reached], margins[place[reached]])
    return result
