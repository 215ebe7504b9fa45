"""What one point costs, given a classifier's values on the point and on its perturbations."""

from dataclasses import dataclass

import numpy as np

from varsolve.coarea import layered, over_rows
from varsolve.errors import InputError
from varsolve.functionals.placement import as_seen
from varsolve.losses import Loss
from varsolve.objective import Discrete, Objective
from varsolve.scoring.subject import Subject


@dataclass(frozen=True)
class Criterion:
    """With ℓ the loss of a single input, a point x costs b + ∫ Ψ(P[ℓ(x′) > t]) dt over t > b.

    The floor b is ℓ(x) in the modified objective and 0 in the original one. With `maximum`, the cost is the larger of
    ℓ(x) and the original one: [G] (38). Under the 0-1 loss, which `loss` None stands for, these are [G] (7) and (8).
    """

    objective: Objective
    loss: Loss | None
    maximum: bool

    def require_scores(self, subject: Subject) -> None:
        """Refuse a subject that has no scores, if the loss needs them."""
        if self.loss and subject.scores is None:
            raise InputError(f"the {self.loss.name} loss needs scores, and {subject.name} gives only labels")

    def values(self, subject: Subject, X: np.ndarray) -> np.ndarray:
        """Return the subject's scores at these points. Under the 0-1 loss they are ±1."""
        if self.loss is None:
            return 2.0 * subject.labels(X) - 1
        assert subject.scores is not None
        return self.loss.minimiser(subject.scores(X)) if subject.log_odds else subject.scores(X)

    def single(self, f: np.ndarray, label: np.ndarray | int) -> np.ndarray:
        """Return ℓ for inputs with these scores and labels."""
        return 1.0 * ((f > 0) != label) if self.loss is None else self.loss(np.where(label, f, -f))

    def cost(self, own: np.ndarray, level: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return the costs, given ℓ(x), shape (n,), and values of ℓ(x′), shape (n, m), with their probabilities."""
        if self.loss is None:
            return self.of_shares(own, np.einsum("...i,...i", level, weight))
        return self._capped(own, layered(self.objective.psi, self._floor(own), level, weight))

    def of_shares(self, own: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Return the costs under the 0-1 loss, given the share t of wrong perturbations."""
        return np.maximum(own * self.objective.counts_own_site, self.objective.psi(np.minimum(t, 1)))

    def on_sites(self, problem: Discrete, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return Σ mass·cost and Σ mass·ℓ(x) for each class and site, given the score of each site."""
        costs, owns = [], []
        for rows in problem.rows:
            own = np.where(rows.mass > 0, self.single(f, rows.label)[rows.site], 0)
            seen = as_seen(self.objective.psi, problem.sites, rows, f)
            if self.loss is None:
                costs.append(self.objective.losses(rows, seen > 0))
            else:
                level = self.single(seen, rows.label)
                costs.append(self._capped(own, over_rows(self.objective.psi, rows, self._floor(own), level)))
            owns.append(own)
        return problem.on_sites(costs), problem.on_sites(owns)

    def loses(self, cost: np.ndarray) -> np.ndarray:
        """Whether each cost is a loss: any under the 0-1 loss, and else that of the score 0 or more."""
        return cost > 0 if self.loss is None else cost >= self.loss(np.zeros(1)) * (1 - 1e-12)

    def _floor(self, own: np.ndarray) -> np.ndarray:
        return own if self.objective.counts_own_site and not self.maximum else np.zeros_like(own)

    def _capped(self, own: np.ndarray, cost: np.ndarray) -> np.ndarray:
        return np.maximum(own, cost) if self.maximum else cost
