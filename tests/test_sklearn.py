"""The scikit-learn estimator."""

import importlib
import sys

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from varsolve.sklearn import RobustBayesClassifier


@parametrize_with_checks([RobustBayesClassifier(), RobustBayesClassifier(psi="adversarial", loss="logistic")])
def test_it_follows_the_conventions(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_pipeline_runs_from_the_nearest_neighbour_to_a_constant():
    X, y = make_moons(50, noise=0.3, random_state=0)
    pipeline = make_pipeline(StandardScaler(), RobustBayesClassifier(psi="adversarial"))
    search = GridSearchCV(pipeline, {"robustbayesclassifier__eps": [1e-6, 3]}).fit(X, np.where(y, "b", "a"))
    nearest = cross_val_score(make_pipeline(StandardScaler(), KNeighborsClassifier(1)), X, y).mean()
    assert search.cv_results_["mean_test_score"] == pytest.approx([nearest, 0.5])
    assert search.predict(X).tolist() == np.where(y, "b", "a").tolist()


def test_probabilities_are_eta_and_exist_only_under_a_surrogate():
    assert not hasattr(RobustBayesClassifier(), "predict_proba")
    model = RobustBayesClassifier(1, psi="adversarial", loss="hinge").fit([[0], [1], [9]], [0, 1, 1], [1, 4, 1])
    assert model.predict_proba([[0.5], [9]]) == pytest.approx(np.array([[0.2, 0.8], [0, 1]]))


def test_without_scikit_learn_the_import_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "varsolve.sklearn")
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[sklearn\]"'):
        importlib.import_module("varsolve.sklearn")
