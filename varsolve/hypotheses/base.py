"""What a hypothesis class is given, and what its members offer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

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
