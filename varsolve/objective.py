"""The discrete problem, its risk, and the normal form on which every engine works."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from varsolve.losses import log_odds
from varsolve.psi import Adversarial, Psi
from varsolve.rows import Rows, SparseRows
from varsolve.sites import Sites


@dataclass(frozen=True, eq=False)
class Discrete:
    """Rows of total mass 1, whose weights are the kernel K, over `n_sites` sites."""

    rows: tuple[Rows, ...]
    n_sites: int
    sites: Sites

    @property
    def arcs(self) -> int:
        """The number of weights in K."""
        return sum(rows.arcs for rows in self.rows)

    @cached_property
    def stored(self) -> "Discrete":
        """The same problem with one stored block for each class that is present, and no row without mass."""
        blocks = [rows.stored() for rows in self.rows]
        K, site = sparse.vstack([rows.matrix for rows in blocks], "csr"), np.concatenate([rows.site for rows in blocks])
        mass = np.hstack([np.outer(np.arange(2) == rows.label, rows.mass) for rows in blocks])
        return replace(self, rows=SparseRows.by_class(K, site, mass))

    @cached_property
    def nu(self) -> np.ndarray:
        """Each site's share of ν = ½ρ + ½∫m_x dρ, half the data and half its perturbations: [G] (13)."""
        return (self.mass.sum(axis=0) + sum(rows.scatter(np.ones(1)) for rows in self.rows)) / 2

    def on_sites(self, values: list[np.ndarray]) -> np.ndarray:
        """Return Σ mass·value for each class and own site, shape (2, n_sites)."""
        result = np.zeros((2, self.n_sites))
        for rows, value in zip(self.rows, values, strict=True):
            np.add.at(result[rows.label], rows.site, rows.mass * value)
        return result

    @cached_property
    def mass(self) -> np.ndarray:
        """The mass of each class on each site, shape (2, n_sites)."""
        return self.on_sites([np.ones(1)] * len(self.rows))

    def standard_risk(self, labels: np.ndarray) -> float:
        """Return the mass whose own site is labelled wrongly."""
        return float(np.where(labels, self.mass[0], self.mass[1]).sum())

    def guess(self, labels: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Return `labels` with each free site following the nearest decided data, or else the heavier class."""
        w0, w1 = self.mass
        guess = np.where(free, np.where(w0 == w1, w1.sum() > w0.sum(), w1 > w0), labels)
        anchor = (w0 + w1 > 0) & ~free
        anchor = anchor if anchor.any() else w0 + w1 > 0
        rest = np.flatnonzero(free & ~anchor)
        if len(rest) and (nearest := self.sites.nearest(np.flatnonzero(anchor), rest)) is not None:
            guess[rest] = guess[nearest]
        return guess

    def extended(self, logit: np.ndarray, free: np.ndarray) -> np.ndarray:
        """Return `logit` with each free site following its own data, or else the nearest decided site."""
        if not free.any():
            return logit
        logit, known = np.where(free, log_odds(*self.mass), logit), ~free | self.mass.any(axis=0)
        rest = np.flatnonzero(~known)
        if len(rest) and (nearest := self.sites.nearest(np.flatnonzero(known), rest)) is not None:
            logit[rest] = logit[nearest]
        return logit


@dataclass(frozen=True)
class Objective:
    """With t = K·u for class 0 and K·(1 − u) for class 1, and e the error on the point's own site:

    original    S(u)     = Σ mass·Ψ(t)                  [G] (7), (31)
    modified    ProbS(u) = Σ mass·(e + (1 − e)·Ψ(t))    [G] (8), (30)
    """

    psi: Psi
    modified: bool

    @property
    def counts_own_site(self) -> bool:
        """Whether a point whose own site is labelled wrongly is lost."""
        return self.modified or isinstance(self.psi, Adversarial)

    def shares(self, rows: Rows, u: np.ndarray) -> np.ndarray:
        """Return t, the share of each row's perturbations that is labelled wrongly."""
        return np.minimum(rows.gather(rows.wrong(u)), 1)

    def losses(self, rows: Rows, u: np.ndarray) -> np.ndarray:
        """Return each row's loss under the soft or hard classifier u."""
        error = rows.wrong(u)[rows.site] if self.counts_own_site else 0.0
        return error + (1 - error) * self.psi(self.shares(rows, u))

    def lost(self, problem: Discrete, u: np.ndarray) -> np.ndarray:
        """Return the part of `problem.mass` that counts towards the risk."""
        return problem.on_sites([self.losses(rows, u) for rows in problem.rows])

    def risk(self, problem: Discrete, u: np.ndarray) -> float:
        """Return S(u) or ProbS(u), which on a hard classifier is its risk."""
        return float(sum((rows.mass * self.losses(rows, u)).sum() for rows in problem.rows))

    def gradient(self, problem: Discrete, u: np.ndarray) -> np.ndarray:
        """Return the gradient of S or ProbS."""
        gradient = np.zeros(len(u))
        for rows in problem.rows:
            t = self.shares(rows, u)
            slope = self.psi.slope(t)
            if self.counts_own_site:
                slope = slope * (1 - rows.wrong(u)[rows.site])
                gradient -= rows.sign * np.bincount(rows.site, rows.mass * (1 - self.psi(t)), len(u))
            gradient -= rows.sign * rows.scatter(slope)
        return gradient

    def constant_risk(self, problem: Discrete) -> float:
        """Return the risk of the better constant classifier."""
        (right, wrong), lighter = self.psi(np.array([0.0, 1.0])), problem.mass.sum(axis=1).min()
        return float(lighter * (1.0 if self.counts_own_site else wrong) + (1 - lighter) * right)

    def normal_form(self, problem: Discrete) -> tuple[Rows, ...]:
        """Return rows with capacities C, such that a hard classifier's risk is Σ mass·min(C·wrong, 1).

        If Ψ is curved or not concave, that sum only bounds the risk from below.
        """
        terms = self.psi.terms()
        rest = 1 - sum(share for share, _ in terms)
        if self.counts_own_site and rest > 1e-12:
            terms = [*terms, (rest, np.inf)]  # the standard risk
        return tuple(rows.capacities(share, p, self.counts_own_site) for rows in problem.rows for share, p in terms)
