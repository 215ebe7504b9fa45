"""The surrogate risk of the scores f = α_φ(η̂), for every loss φ at once.

A point costs ∫ (its 0-1 loss if the sites with φ > t are wrong) dt. Under Ψ_p that is the least z + E(ℓ(x′) − z)₊/p
over z ≥ 0, or over z ≥ ℓ(x) if modified. The point attains it by moving its mass to its worst sites first, and which
those are depends on the order of η̂ alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from varsolve.losses import Loss, log_odds
from varsolve.objective import Discrete, Objective
from varsolve.rows import Rows, SparseRows, picker

_OWN = 2.0  # added to the share of a point's own site, so that a sum of shares shows whether it is among them


@dataclass(frozen=True, eq=False)
class Levels:
    """The logit of η̂ and the scores f for one loss, with what their risk and its bound need for any loss."""

    logit: np.ndarray
    f: np.ndarray
    exposure: np.ndarray  # (2, n) the mass of each class that the best reply to η̂ puts on each site
    attacked: np.ndarray  # (2, n) the same for the certified attack
    proof: np.ndarray = field(default_factory=lambda: np.zeros((2, 0)))  # `Model.proof`, if there is one

    def risk(self, loss: Loss) -> float:
        """Return the risk of f."""
        return float(loss.cost(self.exposure, self.f).sum())

    def mesh_error(self, loss: Loss) -> float:
        """Return how far that lies above the `proof`'s bound on the continuum optimum."""
        return max(self.risk(loss) - float(loss.least(*self.proof).sum()), 0.0)


def risk(loss: Loss, logit: np.ndarray, exposed: np.ndarray) -> float:
    """Return the risk of f = α_φ(η̂), given the `exposure` of η̂."""
    return float(loss.cost(exposed, loss.minimiser(logit)).sum())


def exposure(form: Sequence[Rows], logit: np.ndarray) -> np.ndarray:
    """Return the mass of each class, shape (2, n), that the best reply to η̂ in the normal form puts on each site."""
    order, exposed = np.argsort(logit, kind="stable"), np.zeros((2, len(logit)))
    for rows in form:
        worst_first = np.ascontiguousarray(order[:: rows.sign])
        exposed[rows.label, worst_first] += rows.increments(np.zeros(len(logit)), worst_first)
    return exposed


def curved_exposure(objective: Objective, problem: Discrete, logit: np.ndarray) -> np.ndarray:
    """Return the `exposure` under Ψ itself, of which the normal form has only chords. This stores every arc."""
    exposed = np.zeros((2, len(logit)))
    for rows in problem.stored.rows:
        ranked, site, t = _ranked(objective, rows, logit)
        lost = np.where(t < _OWN, objective.psi(np.minimum(t, 1)), 1)
        rises, first = np.diff(lost, prepend=0), ranked.matrix.indptr[:-1][ranked.counts > 0]
        rises[first] = lost[first]
        exposed[rows.label] += np.bincount(site, rows.mass[ranked.row] * np.maximum(rises, 0), len(logit))
    return exposed


def shares(objective: Objective, problem: Discrete, loss: Loss, logit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the shares t at which the risk evaluates Ψ, and the weight of each in it."""
    f, found = loss.minimiser(logit), []
    for rows in problem.stored.rows:
        ranked, site, t = _ranked(objective, rows, logit)
        value = np.minimum(loss(rows.sign * f), 1e300)[site]
        following = np.r_[value[1:], 0]
        following[ranked.matrix.indptr[1:] - 1] = 0
        found.append(np.stack([np.minimum(t, 1), rows.mass[ranked.row] * (value - following)])[:, t < _OWN])
    t, weight = np.hstack(found)
    return t, weight


def calibrated(scores: np.ndarray, exposed: np.ndarray) -> np.ndarray:
    """Return the logit that is best, for every loss, among those in the order of `scores`, whose exposure is given.

    That is an isotonic regression. It pools the sites that noise has told apart, and leaves the exposure as it is.
    """
    from scipy.optimize import isotonic_regression

    def starts(mass: np.ndarray, label: int) -> np.ndarray:
        total = mass.sum(axis=0)
        return isotonic_regression(mass[label] / total, weights=total, increasing=bool(label)).blocks[:-1]

    order = np.argsort(scores, kind="stable")
    present = np.flatnonzero(exposed[:, order].any(axis=0))
    if not len(present):
        return np.zeros(len(scores))
    mass = exposed[:, order[present]]
    # η resolves the pools near 0, and 1 − η those near 1.
    first = starts(mass, 1)
    upper = np.r_[first[log_odds(*np.add.reduceat(mass, first, axis=1)) > 0], len(present)][0]
    if upper < len(present):
        first = np.r_[first[first < upper], upper + starts(mass[:, upper:], 0)]
    values = np.maximum.accumulate(log_odds(*np.add.reduceat(mass, first, axis=1)))
    logit = np.empty(len(scores))
    logit[order] = np.repeat(values, np.diff(np.r_[0, present[first[1:]], len(scores)]))
    return logit


def _ranked(objective: Objective, rows: Rows, logit: np.ndarray) -> tuple[SparseRows, np.ndarray, np.ndarray]:
    """Return the rows with their own sites marked, each row's sites from the worst on, and the running shares."""
    K, order = rows.stored().matrix, np.argsort(logit, kind="stable")[:: rows.sign]
    own = _OWN * objective.counts_own_site * picker(rows.site, K.shape[1])
    marked = SparseRows(rows.label, rows.mass, rows.site, K + own)
    place, weight, before = marked.ranked(order)
    return marked, order[place], before + weight
