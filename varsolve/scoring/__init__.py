"""How far a given classifier is from the best possible one."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from varsolve.atoms import Atoms
from varsolve.discretize import Model
from varsolve.errors import InputError
from varsolve.neighbours import nearest
from varsolve.problem import Problem
from varsolve.scoring.adapters import as_subject
from varsolve.scoring.inputs import Inputs
from varsolve.scoring.measure import Meter, same_sites
from varsolve.scoring.result import Risk, Score
from varsolve.solution import Solution
from varsolve.solver import set_up

__all__ = ["Risk", "Score", "held_out", "score"]

_LOOKED_UP = 500
_COMPARED = ("psi", "p", "eps", "norm", "closed", "kernel", "objective", "loss")


def score(
    problem: Problem, classifier: Any, *, test: Problem | None = None, effort: float = 1, **settings: Any
) -> Score:
    """Return a classifier's risk, the least risk of any classifier, and the excess of the one over the other.

    Parameters
    ----------
    classifier : a `Solution`; a pair (w, b), for class 1 where w·x + b > 0; a function that gives labels or scores;
        an object with `predict`; a torch module; or the folder of a two-class run. Each takes the data's raw units.
    test : held-out rows, from `problem.split` or `problem.with_rows`, on which the risk is measured too
    effort : multiplies the steps of a search and the number of samples, where the risk cannot be exact
    settings : those of `solve`, with the same defaults

    Examples
    --------
    >>> problem = Problem.from_points([0, 0.8, 2.2], [0, 0, 1], [2, 1, 2], eps=1)
    >>> result = score(problem, ([1], -1.5), psi="adversarial")
    >>> result, result.lost_rows
    (Score(risk=0.600000, optimum=0.200000, excess=0.400000, how='exact'), array([1, 2]))
    """
    if settings.get("hypothesis") is not None:
        raise InputError("score compares with all classifiers; solve with the hypothesis, and score that solution")
    setup = set_up(problem, **settings)
    meter, subject = Meter(problem, setup.request, effort), as_subject(classifier, problem)
    meter.criterion.require_scores(subject)
    tested = None if test is None else held_out(problem, classifier, test, effort=effort, **settings)
    optimum, model = setup.solve()
    if advice := setup.advice(optimum):
        warnings.warn(advice, stacklevel=2)
    risk = _of_solution(classifier, optimum, model, meter) or meter.of(subject, optimum)
    if abs(risk.risk - optimum.risk) < 1e-12:  # the same sum in another order
        risk = replace(risk, risk=optimum.risk)
    notes = (*subject.notes, *_other_settings(classifier, optimum))
    return Score(**vars(risk), classifier=subject.name, solution=optimum, test=tested, notes=notes)


def held_out(problem: Problem, classifier: Any, test: Problem, *, effort: float = 1, **settings: Any) -> Risk:
    """Return the `test` of `score` alone, which needs no solve."""
    request = set_up(problem, **settings).request
    if not isinstance(test, Problem) or test.atoms is None or test.densities is not None:
        raise InputError("test must be a Problem of rows; see Problem.split and Problem.with_rows")
    if (test.classes, test.dimension) != (problem.classes, problem.dimension) or not Inputs.of(problem).keeps(
        test.origin
    ):
        raise InputError("test must have the problem's classes, features and units; make it with problem.with_rows")
    if test is not problem:
        _warn_if_seen(problem, classifier, test.atoms)
    test = replace(test, ball=problem.ball, kernel=problem.kernel)
    subject = as_subject(classifier, problem)
    risk = Meter(test, request, effort).of(subject, fitted=problem)
    if request.loss is None:
        return risk
    hard = Meter(test, replace(request, loss=None, maximum=False), effort)
    return replace(risk, zero_one=hard.of(subject, fitted=problem))


def _warn_if_seen(problem: Problem, classifier: Any, test: Atoms) -> None:
    """Warn if many held-out points are among those that a solution, or else the optimum, was fitted on."""
    X, fitted = test.points[:: 1 + len(test.points) // _LOOKED_UP], problem.atoms and problem.atoms.points
    if isinstance(classifier, Solution) and classifier.layout.dimension == problem.dimension:
        X, fitted = Inputs.of(problem).raw(X), getattr(classifier.layout, "atoms", None)
        X = classifier.origin.standardised(X) if classifier.origin else X
    if isinstance(fitted, np.ndarray) and len(fitted):
        seen = np.isclose(X, fitted[nearest(X, fitted, 1, norm=2)[:, 0]], rtol=1e-12, atol=1e-12).all(axis=1).mean()
        if seen > 0.25:
            message = f"{seen:.0%} of the held-out points were also fitted, so their risk may be optimistic"
            warnings.warn(message, stacklevel=3)


def _of_solution(given: Any, optimum: Solution, model: Model, meter: Meter) -> Risk | None:
    """Return the risk of a solution that lies on the optimum's own sites, where it needs no search or sampling."""
    if not isinstance(given, Solution) or given.classifier or given.classes != optimum.classes:
        return None
    if not (same_sites(given, optimum) and Inputs.of(meter.problem).keeps(given.origin)):
        return None
    f, loss = given.labels - 0.5, meter.request.loss
    if loss and given.levels:
        f = given.levels.f if given.max_differs else loss.minimiser(given.levels.logit)
    return meter.on_own_sites(model, f)


def _other_settings(given: Any, optimum: Solution) -> list[str]:
    if not isinstance(given, Solution):
        return []
    values = {key: getattr(given, key) for key in _COMPARED}
    other = [f"{key} = {value}" for key, value in values.items() if value not in (None, getattr(optimum, key))]
    return [f"The solution was found for other settings: {', '.join(other)}."] if other else []
