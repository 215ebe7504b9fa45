"""Each kind of classifier that a user may give, as a `Subject`."""

import sys
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from varsolve import checks
from varsolve.errors import InputError
from varsolve.hypotheses.linear import Halfspace
from varsolve.neighbours import nearest
from varsolve.problem import Problem
from varsolve.scoring.inputs import Inputs
from varsolve.scoring.subject import Function, Subject, class_order
from varsolve.sites import Voronoi
from varsolve.solution import Solution


def as_subject(classifier: Any, problem: Problem) -> Subject:
    """Return a classifier of raw inputs as one of the problem's coordinates, with the problem's order of classes."""
    inputs = Inputs.of(problem)
    if isinstance(classifier, Solution):
        return _solution(classifier, inputs)
    if isinstance(classifier, tuple | list):
        return _rule(classifier, inputs)
    if isinstance(classifier, str | PathLike):
        try:
            import_module("varsolve.training")
        except ModuleNotFoundError as error:  # which names the extra
            raise InputError(error) from None
        from varsolve.scoring.networks import of_run

        return of_run(Path(classifier), inputs)
    if (torch := sys.modules.get("torch")) and isinstance(classifier, torch.nn.Module):
        from varsolve.scoring.networks import of_module

        return of_module(classifier, inputs)
    if isinstance(classifier, type):
        raise InputError(f"{classifier.__name__} is a class; give a fitted instance of it")
    if hasattr(classifier, "predict"):
        from varsolve.scoring.estimators import of_estimator

        return of_estimator(classifier, inputs)
    if not callable(classifier):
        raise InputError(
            "the classifier must be a solution, a pair (w, b), a function, an object with predict, a torch module or "
            f"a run's folder, not {type(classifier).__name__}"
        )
    return inputs.of_function("the function", lambda X: classifier(inputs.shaped(X)))


def _rule(pair: Any, inputs: Inputs) -> Subject:
    d = inputs.dimension
    if not d:
        raise InputError("a linear rule needs coordinates, which a finite space does not have")
    if len(pair) != 2:
        raise InputError(f"a linear rule is a pair (w, b), not {len(pair)} values")
    w, b = checks.lengths(pair[0], "w").ravel(), checks.lengths(pair[1], "b")
    if len(w) != d or b.size != 1:
        raise InputError(f"a linear rule needs {d} weights and one offset here, not {len(w)} and {b.size}")
    return Subject.of_rule("the linear rule", Halfspace(w * inputs.scale, float(w @ inputs.centre + b.item())))


def _solution(solution: Solution, inputs: Inputs) -> Subject:
    if (d := solution.layout.dimension) != inputs.dimension:
        raise InputError(f"the solution has {d} coordinates, but the problem has {inputs.dimension}")
    sign, own = class_order(solution.classes, inputs.classes), inputs.converter(solution.origin)

    def scores(X: np.ndarray) -> np.ndarray:
        return sign * solution.at_coordinates(own(X))

    def labels(X: np.ndarray) -> np.ndarray:
        return (sign * scores(X) > 0) == (sign > 0)

    if isinstance(solution.classifier, Halfspace):
        return Subject.of_rule("the solution", inputs.linear(scores))
    if solution.classifier:
        return Subject("the solution", labels, scores)
    subject, logit = Subject("the solution", labels), solution.logit
    if isinstance(solution.layout, Voronoi) and inputs.keeps(solution.origin):
        subject = replace(subject, gradient=_across_bisectors(solution, solution.layout, sign))
    if logit is None or solution.max_differs:
        return subject if logit is None else replace(subject, scores=scores)
    return replace(subject, scores=lambda X: sign * logit[solution.layout.locate(own(X))], log_odds=True)


def _across_bisectors(solution: Solution, sites: Voronoi, sign: int) -> Function | None:
    """Return what serves a nearest-point rule as a gradient: from the nearest kept point of class 0 to that of 1."""
    n = len(sites.atoms)
    kept = [sites.atoms[w] for w in solution.lost[:, :n] < solution.mass[:, :n] / 2]
    if not all(map(len, kept)):
        return None

    def gradient(X: np.ndarray) -> np.ndarray:
        zero, one = (points[nearest(X, points, 1, sites.norm)[:, 0]] for points in kept)
        return sign * (one - zero)

    return gradient
