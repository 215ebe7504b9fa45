"""The one form in which any classifier is scored, and the conversions that all kinds need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from varsolve import checks
from varsolve.errors import InputError
from varsolve.hypotheses.linear import Halfspace

Function = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Subject:
    """A classifier of points (n, d) in the problem's coordinates. What it does not offer is None."""

    name: str
    labels: Function  # true for class 1
    scores: Function | None = None  # above 0 for class 1, and perhaps infinite
    log_odds: bool = False  # whether the scores stand for a probability η, whose score under a loss is α_φ(η)
    gradient: Function | None = None  # of the scores, or of anything that rises with them
    rule: Halfspace | None = None  # the scores, if they are linear
    bounds: tuple[np.ndarray, np.ndarray] | None = None  # a box to which the model clamps its inputs
    notes: tuple[str, ...] = ()

    @classmethod
    def of_scores(cls, name: str, scores: Function, **more: Any) -> "Subject":
        """Return the classifier that gives class 1 where the score is above 0."""
        return cls(name, lambda X: scores(X) > 0, scores, **more)

    @classmethod
    def of_rule(cls, name: str, rule: Halfspace) -> "Subject":
        """Return the classifier of a linear rule."""
        return cls.of_scores(name, rule.scores, rule=rule)


def one_each(values: Any, X: np.ndarray) -> np.ndarray:
    """Return a model's answers as an array with one entry for each point."""
    array = np.asarray(values)
    if array.shape not in ((len(X),), (len(X), 1)):
        raise InputError(f"the classifier must give one value for each of {len(X)} points, not shape {array.shape}")
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise InputError("the classifier gives NaN within eps of the data")
    return array.reshape(len(X))


def class_one(names: Sequence[Any], classes: tuple[Any, Any], numbers: bool = True) -> np.ndarray | None:
    """Return which of a model's class names stand for class 1, or None if they are not the problem's.

    Names match by value or by their text. Otherwise 0 and 1, or False and True, may be the classes' `numbers`.

    >>> class_one(["b", "a"], ("a", "b")), class_one([0, 1], ("1", "0")), class_one([0, 1], ("a", "b"))
    (array([ True, False]), array([ True, False]), array([False,  True]))
    """
    for pair in [classes, (0, 1)][: 1 + numbers]:
        same = np.array([[name == known or str(name) == str(known) for known in pair] for name in names])
        if same.any(axis=1).all():
            return same[:, 1]
    return None


def class_order(names: Sequence[Any], classes: tuple[Any, Any]) -> int:
    """Return +1 if a model's two classes come in the problem's order, and −1 if the other way round."""
    if len(names) != 2 or (ones := class_one(names, classes)) is None or ones[0] == ones[1]:
        known = checks.shown(np.asarray(names).tolist())
        raise InputError(
            f"the classifier has the classes {known}, but the problem has {classes[0]!r} and {classes[1]!r}"
        )
    return 1 if ones[1] else -1
