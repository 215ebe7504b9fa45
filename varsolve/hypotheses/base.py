"""What a hypothesis class is given, and what its members offer."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from varsolve import checks
from varsolve.errors import InputError
from varsolve.objective import Discrete, Objective


class Classifier(ABC):
    """A member of a hypothesis class. It gives class 1 where its score is above 0."""

    name: ClassVar[str]

    @abstractmethod
    def scores(self, X: np.ndarray) -> np.ndarray:
        """Return the score of each point of X, shape (n, d)."""

    @abstractmethod
    def soft(self, X: np.ndarray) -> np.ndarray:
        """Return the soft classifier u at each point."""

    @abstractmethod
    def fitted(self, coarse: "Scorer", fine: "Scorer", target: np.ndarray) -> "Classifier":
        """Return a new member of low risk. `target` holds the optimal labels on the coarse sites."""

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """Return the parameters."""

    @abstractmethod
    def restored(self, arrays: Mapping[str, np.ndarray]) -> "Classifier":
        """Return a new member with the given parameters."""


@dataclass(frozen=True, eq=False)
class Scorer:
    """An objective on a discrete problem, whose sites take a classifier's values at `points`."""

    problem: Discrete
    points: np.ndarray
    objective: Objective

    def lesson(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the points that mass reaches, their labels in `target`, and weights in proportion to that mass."""
        reach = self.problem.nu
        seen = reach > 1e-4 * reach.mean()
        return self.points[seen], target[seen].astype(float), reach[seen] / reach.sum()

    def risk(self, classifier: Classifier) -> float:
        """Return the risk of the hard classifier."""
        return self.objective.risk(self.problem, classifier.scores(self.points) > 0)


def as_hypothesis(hypothesis: Any) -> Classifier:
    """Return a first member of the class that "linear" or a torch module stands for."""
    if (torch := sys.modules.get("torch")) and isinstance(hypothesis, torch.nn.Module):
        from varsolve.hypotheses.network import Network

        return Network(hypothesis)
    if not isinstance(hypothesis, str):
        raise InputError(f"hypothesis must be 'linear' or a torch module, not {checks.shown(hypothesis)}")
    from varsolve.hypotheses.linear import Halfspace

    checks.one_of(hypothesis, [Halfspace.name], "hypothesis")
    return Halfspace(np.zeros(0), 0.0)
