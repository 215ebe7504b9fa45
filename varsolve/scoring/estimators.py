"""An object with `predict` as a subject: a scikit-learn estimator, or anything like one."""

from dataclasses import replace
from typing import Any

import numpy as np

from varsolve.errors import InputError
from varsolve.losses import log_odds
from varsolve.scoring.inputs import Inputs
from varsolve.scoring.subject import Function, Subject, class_order, one_each

_AFFINE = {"MaxAbsScaler", "MinMaxScaler", "PCA", "RobustScaler", "StandardScaler", "TruncatedSVD"}


def of_estimator(model: Any, inputs: Inputs) -> Subject:
    """Return the classifier that `predict` is. Its scores are `decision_function`, or else the log-odds."""
    name, columns = type(model).__name__, getattr(model, "feature_names_in_", ())
    if (d := getattr(model, "n_features_in_", inputs.dimension)) != inputs.dimension and inputs.dimension:
        raise InputError(f"{name} was fitted on {d} features, but the problem has {inputs.dimension}")
    order = inputs.order(list(columns))

    def given(X: np.ndarray) -> Any:
        if len(columns):
            from pandas import DataFrame

            return DataFrame(inputs.raw(X)[:, order], columns=columns, copy=False)
        return inputs.raw(X).reshape(len(X), -1) if hasattr(model, "n_features_in_") else inputs.shaped(X)

    if not hasattr(model, "classes_"):
        if hasattr(model, "__sklearn_tags__"):
            raise InputError(f"{name} has no classes_, so it is either not fitted or not a classifier")
        return inputs.of_function(name, lambda X: model.predict(given(X)))
    sign = class_order(model.classes_, inputs.classes)
    one = model.classes_[int(sign > 0)]
    subject = Subject(name, lambda X: one_each(model.predict(given(X)), X) == one)

    def decision(X: np.ndarray) -> np.ndarray:
        return sign * one_each(model.decision_function(given(X)), X).astype(float)

    def odds(X: np.ndarray) -> np.ndarray:
        return sign * one_each(log_odds(*np.asarray(model.predict_proba(given(X)), float).T), X)

    if hasattr(model, "decision_function") and _agree(subject, decision, inputs):
        if _is_linear(model):
            return Subject.of_rule(name, inputs.linear(decision))
        return replace(subject, scores=decision)
    if hasattr(model, "predict_proba") and _agree(subject, odds, inputs):
        return replace(subject, scores=odds, log_odds=True)
    return subject


def _agree(subject: Subject, scores: Function, inputs: Inputs) -> bool:
    """Whether the scores' sign is the prediction. It is not if the model has a threshold of its own."""
    values = scores(inputs.probes)
    return bool(((values == 0) | ((values > 0) == subject.labels(inputs.probes))).all())


def _is_linear(model: Any) -> bool:
    """Whether this is one of scikit-learn's own linear classifiers, perhaps in a search or after affine steps."""
    if not type(model).__module__.startswith("sklearn."):
        return False
    if hasattr(model, "best_estimator_"):
        return _is_linear(model.best_estimator_)
    if hasattr(model, "steps"):
        *before, last = (step for _, step in model.steps if step not in (None, "passthrough"))
        return all(
            type(step).__name__ in _AFFINE and not getattr(step, "clip", False) for step in before
        ) and _is_linear(last)
    return hasattr(model, "coef_") and hasattr(model, "intercept_")
