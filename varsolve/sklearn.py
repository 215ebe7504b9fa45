"""The optimal robust classifier as a scikit-learn estimator."""

from typing import Any

import numpy as np

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
except ModuleNotFoundError as error:
    message = 'the estimator needs scikit-learn; in a clone of varsolve, run: pip install ".[sklearn]"'
    raise ModuleNotFoundError(message, name="sklearn") from error
from sklearn.utils import Tags, check_array
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from varsolve.errors import InputError
from varsolve.losses import as_loss, probability
from varsolve.problem import Problem
from varsolve.psi import NAMED
from varsolve.solver import solve


class RobustBayesClassifier(ClassifierMixin, BaseEstimator):
    """The two-class classifier of least robust risk on the rows that it is fitted to: [G] (7) or (8).

    `eps`, in the units of X, `norm`, `closed` and `kernel` are those of `Problem.from_points`, and the other parameters
    those of `solve`, except that a named `psi` without a level ignores `p`.

    After `fit`, `solution_` holds the `Solution`, with its risk and proof, whose classes 0 and 1 are
    the two of `classes_`.

    Examples
    --------
    >>> model = RobustBayesClassifier(eps=1, p=0.5).fit([[0], [0.8], [2.2]], ["a", "a", "b"], sample_weight=[2, 1, 2])
    >>> round(model.solution_.risk, 6), model.predict([[0.5], [2.0]]).tolist()
    (0.12, ['a', 'b'])
    """

    def __init__(
        self,
        eps: float = 0.1,
        *,
        psi: Any = "cvar",
        p: float | None = None,
        norm: float | str = 2,
        closed: bool = False,
        kernel: Any = "uniform",
        objective: str = "modified",
        loss: Any = "zero-one",
        method: Any = "auto",
        tol: float = 1e-6,
        mesh: int | None = None,
        cells_per_eps: float | None = None,
        max_memory: float | None = None,
    ) -> None:
        self.eps, self.norm, self.closed, self.kernel = eps, norm, closed, kernel
        self.psi, self.p, self.objective, self.loss, self.method = psi, p, objective, loss, method
        self.tol, self.mesh, self.cells_per_eps, self.max_memory = tol, mesh, cells_per_eps, max_memory

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "RobustBayesClassifier":
        """Solve the problem of these rows."""
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            found = "one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise InputError(f"Only binary classification is supported. y has {found}.")
        if sample_weight is not None:
            sample_weight = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
            if not sample_weight.any():
                raise InputError("every sample_weight is zero")
        settings = self.get_params(deep=False)
        balls = {name: settings.pop(name) for name in ("eps", "norm", "closed", "kernel")}
        if isinstance(self.psi, str) and self.psi in NAMED and not NAMED[self.psi].takes_p:
            del settings["p"]  # so that one grid can cross psi with p
        self.solution_ = solve(Problem.from_points(X, labels, sample_weight, **balls), **settings)
        self.classes_ = classes
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return scores above 0 for `classes_[1]`: ±1, or under a surrogate loss f = α_φ(η̂).

        scikit-learn's metrics refuse an infinite score, so it becomes one just beyond all the finite ones.
        """
        check_is_fitted(self)
        f = self.solution_.f
        beyond = 1 if f is None else 1 + abs(f[np.isfinite(f)]).max(initial=0)
        return self.solution_.decision_function(validate_data(self, X, reset=False)).clip(-beyond, beyond)

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of each row, by the very classifier that `solution_.risk` scores."""
        ones = self.decision_function(X) > 0
        return self.classes_[ones.astype(np.intp)]

    @available_if(lambda self: as_loss(self.loss) is not None)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Under a surrogate loss, return 1 − η̂ and η̂ of [S]."""
        check_is_fitted(self)
        assert self.solution_.logit is not None
        logit = self.solution_.logit[self.solution_.layout.locate(validate_data(self, X, reset=False, dtype=float))]
        return probability(np.c_[-logit, logit])
