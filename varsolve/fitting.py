"""Setting a problem up for a hypothesis class, and comparing its best member with the optimum."""

from dataclasses import replace

import numpy as np

from varsolve.discretize import Request
from varsolve.discretize.nodes import needs_nodes, sampled
from varsolve.errors import InputError, LimitError
from varsolve.hypotheses.base import Classifier, Scorer
from varsolve.problem import Problem
from varsolve.sites import Voronoi
from varsolve.solution import Solution

_COARSE_ARCS = 2e6
_COARSE_SITES = 16_000
_FEWEST_NODES = 64  # in the cube around a ball


def scorers(problem: Problem, request: Request) -> tuple[Scorer, Scorer]:
    """Return a coarse problem to search on, and a fine one to score on."""
    if problem.ball is None:
        raise InputError("a hypothesis needs coordinates, which a finite space does not have")
    if (d := problem.dimension) > 3:
        raise LimitError(f"a hypothesis can be fitted in at most 3 dimensions, not {d}")
    free = replace(request, mesh=None, cells_per_eps=None)

    def scorer(request: Request) -> Scorer:
        return Scorer(*sampled(problem, request), request.objective)

    if needs_nodes(problem):
        assert problem.atoms is not None
        nodes = max(_COARSE_SITES / len(problem.atoms.points), _FEWEST_NODES)
        return scorer(replace(free, cells_per_eps=nodes ** (1 / d) / 2)), scorer(free)
    fine = scorer(request)
    if problem.densities is None or isinstance(problem.densities.rho, np.ndarray):
        return fine, fine
    coarse = scorer(replace(free, default_arcs=_COARSE_ARCS))
    if coarse.problem.n_sites > 2 * _COARSE_SITES and coarse.problem.arcs > coarse.problem.n_sites:
        coarse = scorer(replace(free, mesh=round(_COARSE_SITES ** (1 / d))))
    return min(coarse, fine, key=lambda scorer: scorer.problem.arcs), fine


def within(hypothesis: Classifier, problem: Problem, coarse: Scorer, fine: Scorer, optimum: Solution) -> Solution:
    """Return the solution of the best member found. Its bound is that of `optimum`, over all classifiers."""
    classifier = hypothesis.fitted(coarse, fine, optimum.labels[optimum.layout.locate(coarse.points)])
    discrete, goal = fine.problem, fine.objective
    labels, u = classifier.scores(fine.points) > 0, classifier.soft(fine.points)
    lost = goal.lost(discrete, labels)
    risk, standard_risk = float(lost.sum()), discrete.standard_risk(labels)
    layout, n, error = discrete.sites, discrete.n_sites, optimum.mesh_error
    if on_nodes := needs_nodes(problem):  # the nodes only served the quadrature
        assert problem.atoms is not None and problem.ball is not None
        n, error = len(problem.atoms.points), error + abs(risk - coarse.risk(classifier))
        layout = Voronoi(problem.atoms.points, np.zeros((2, 0), np.intp), np.arange(n), problem.ball.norm)
    return replace(
        optimum,
        risk=risk,
        lower_bound=min(optimum.lower_bound, risk),
        mesh_error=error,
        mesh_error_proved=optimum.mesh_error_proved and not on_nodes,
        sampled=on_nodes,
        standard_risk=standard_risk,
        perimeter=max(risk - standard_risk, 0.0) if goal.counts_own_site else None,
        soft_risk=goal.risk(discrete, u),
        optimum=optimum.risk,
        hypothesis=classifier.name,
        classifier=classifier,
        layout=layout,
        labels=labels[:n].astype(np.int8),
        u=u[:n],
        free=np.zeros(n, bool),
        mass=discrete.mass[:, :n].copy(),
        lost=lost[:, :n].copy(),
        attack=None if on_nodes else optimum.attack,
        history=[],
    )
