"""The distance ν(A Δ B) from a classifier A to the nearest adversarial minimiser B, and to the nearest Bayes one.

ν = ½ρ + ½∫m_x dρ is the measure of [G] (13) and Theorem 7. The nearest B comes from a second cut, which minimises
R(B) + λ·ν(A Δ B) for a tiny λ. Comparing that with any minimiser shows that B's risk is within λ of the least, and that
no minimiser is nearer. With λ = 0⁺ the rounding of the masses would decide which ties count.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from varsolve.certificate import Attack
from varsolve.engines.base import Task
from varsolve.engines.cut import stencil_cut
from varsolve.engines.maxflow import minimum_cut
from varsolve.geometry import Ball
from varsolve.limits import BYTES_PER_ARC, Limits
from varsolve.neighbours import close_pairs
from varsolve.objective import Discrete, Objective
from varsolve.psi import Adversarial, EssSup
from varsolve.rows import Rows, SparseRows
from varsolve.sites import Faces, Grid, Intervals, Numbered, Tree

SLACK = 1e-6  # λ
_ARCS = 2e6  # beyond this, a second cut on a mesh stores no arcs, or if it must, only those of the sites in doubt
_DECISIVE = 0.05  # the surplus of one class in the attack, as a share of ν, that leaves no doubt
_ADVERSARIAL = Objective(Adversarial(), modified=True)


class Minimisers:
    """The minimisers among the classifiers on a problem's sites, given an adversarial one with its attack."""

    def __init__(self, problem: Discrete, ball: Ball | None, labels: np.ndarray, attack: Attack, limits: Limits):
        n, sites = problem.n_sites, problem.sites
        self.nu = problem.nu
        # An adversary also sees the atoms in a ball. On a grid, as in `solve`, an atom has its cell's label for that.
        self.owner = np.arange(n)
        if isinstance(sites, Grid):
            self.owner[sites.shape.prod() :] = sites.cell(sites.atoms)
        self.problem = (
            _seeing_atoms(problem, sites.atoms, ball, limits)
            if isinstance(sites, Tree | Intervals | Faces) and ball
            else problem
        )
        self.limits, self.labels = limits, labels[self.owner]
        self.risk = _ADVERSARIAL.risk(self.problem, self.labels)
        self.surplus = np.bincount(self.owner, attack.arrived[1] - attack.arrived[0], n)
        self.gap = max(self.risk - (attack.arrived[0].sum() + np.minimum(self.surplus, 0).sum()), 0)

        task = Task(self.problem, _ADVERSARIAL, SLACK, limits)
        budget = min(_ARCS, limits.memory / BYTES_PER_ARC / 2)
        self.exact, self.open = not task.on_mesh or task.arcs <= budget, np.arange(n)
        self.whole = None if self.exact else stencil_cut(task)
        if self.whole:
            self.exact, self.rows = True, task.form
        else:
            self.open = self.open if self.exact else self._in_doubt(int(budget * n / task.arcs / 2))
            self.rows = _confined(task.form, self.labels, self.open)
        # The nearest minimiser grows with A, so whatever A is, it lies between those for the two constants.
        smallest, largest = (self._nearest(np.full(n, label)) for label in (False, True))
        differ = np.flatnonzero(smallest[self.open] != largest[self.open])
        if not self.whole or len(differ) * task.arcs <= budget * n:
            self.rows = _confined(self.rows, smallest[self.open], differ)
            self.whole, self.labels, self.open = None, smallest, self.open[differ]

    def distances(self, labels: np.ndarray) -> tuple[float, float, float]:
        """Return the distance to an adversarial minimiser, a bound that none is below, and the distance to Bayes."""
        distance = float(self.nu @ (self._nearest(labels)[self.owner] != labels))
        if not self.exact and _ADVERSARIAL.risk(self.problem, labels[self.owner]) <= self.risk + SLACK * distance:
            distance = min(distance, float(self.nu @ (labels[self.owner] != labels)))
        w0, w1 = self.problem.mass
        bayes = float(self.nu @ (np.where(labels, w0 - w1, w1 - w0) > SLACK * self.nu))
        return distance, distance if self.exact else min(self._bound(labels), distance), bayes

    def _costs(self, labels: np.ndarray) -> np.ndarray:
        """Return what each site adds to the distance if B gives it class 0, and if class 1."""
        return np.stack([np.bincount(self.owner, self.nu * a, len(labels)) for a in (labels, ~labels)])

    def _in_doubt(self, count: int) -> np.ndarray:
        """Return at most this many sites, where the attack does least to support the labels."""
        support = np.where(self.labels, self.surplus, -self.surplus) / np.maximum(self.nu, 1e-300)
        sites = np.flatnonzero((support < _DECISIVE) & (self.nu > 1e-4 / len(self.nu)))
        return np.sort(sites[np.argsort(support[sites], kind="stable")[:count]])

    def _nearest(self, labels: np.ndarray) -> np.ndarray:
        """Return the B that minimises R_adv(B) + λ·ν(A Δ B), changing `self.labels` on the open sites only."""
        if self.whole:
            return self.whole.network(SLACK * np.where(labels, self.nu, -self.nu)).source_side
        result, n = self.labels.copy(), len(self.open)
        if n:
            pull = SLACK * self._costs(labels)[::-1, self.open]
            rows = (*self.rows, *SparseRows.by_class(sparse.eye_array(n, format="csr"), np.arange(n), pull))
            task = Task(Discrete(rows, n, Numbered(n)), Objective(EssSup(), modified=False), SLACK, self.limits)
            result[self.open] = minimum_cut(task).u > 0
        return result

    def _bound(self, labels: np.ndarray) -> float:
        """Return a distance that no minimiser is below.

        A classifier's risk exceeds the attack's bound by at least the surplus on the sites where it goes against the
        attack. For a minimiser that is at most the gap, and pricing this constraint makes the sites independent.
        """
        costs, against = self._costs(labels), np.maximum([self.surplus, -self.surplus], 0)
        prices = np.geomspace(10, 1e6, 11)
        return max(0.0, *(float(np.minimum(*(costs + x * against)).sum() - x * self.gap) for x in prices))


def _seeing_atoms(problem: Discrete, atoms: np.ndarray, ball: Ball, limits: Limits) -> Discrete:
    """Return the problem in which each row also reaches the sites of the atoms in its open ball."""
    blocks = []
    for rows in (rows.stored() for rows in problem.rows):
        i, j = close_pairs(atoms[rows.site], atoms, replace(ball, closed=False), limits)
        blocks.append(
            replace(rows, matrix=rows.matrix + sparse.csr_array((np.ones(len(i)), (i, j)), rows.matrix.shape))
        )
    return replace(problem, rows=tuple(blocks))


def _confined(form: tuple[Rows, ...], labels: np.ndarray, sites: np.ndarray) -> tuple[Rows, ...]:
    """Return the rows that `sites` alone can save or lose while all others keep their labels, on just those sites."""
    blocks = []
    for rows in form:
        wrong, matrix = rows.wrong(labels), rows.columns(sites)
        wrong[sites] = 0
        kept = np.flatnonzero((rows.gather(wrong) == 0) & (rows.mass > 0) & (np.diff(matrix.indptr) > 0))
        blocks.append(SparseRows(rows.label, rows.mass[kept], np.zeros(len(kept), np.intp), matrix[kept]))
    return tuple(blocks)
