"""Atoms under `adversarial` or `ess-sup`, or with ε = 0: exact in any dimension, with no mesh.

A site at the midpoint of two conflicting atoms, which both reach, says that their balls overlap. The conflicts may be
far too many for that. So the cloud is solved first, and only the pairs that its optimal attack joins become sites.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varsolve import checks
from varsolve.atoms import Atoms
from varsolve.certificate import ArcPlan
from varsolve.clouds import Cloud
from varsolve.discretize.base import Model, Request
from varsolve.engines.base import Answer, Method, Task
from varsolve.geometry import Ball
from varsolve.neighbours import Graph
from varsolve.objective import Discrete
from varsolve.rows import SparseRows
from varsolve.sites import Sites, Voronoi


@dataclass(frozen=True, eq=False)
class _Known(Method):
    """The log-odds on each site, and the share of its mass that each end sends to a midpoint, shape (2, m)."""

    logit: np.ndarray
    sent: np.ndarray
    name = "cut"

    def __call__(self, task: Task) -> Answer:
        return self._answer(self.logit > 0, task)

    def levels(self, task: Task) -> Answer:
        return self._answer(self.logit, task)

    def _answer(self, values: np.ndarray, task: Task) -> Answer:
        plans, first = [], len(values) - self.sent.shape[1]
        for rows in task.form:
            site = rows.stored().matrix.indices
            arc = (site >= first).nonzero()[0]
            plans.append(ArcPlan(self.sent[rows.label].take(site.take(arc) - first), arc))
        return Answer(values, plans, np.zeros(len(values), bool))


@dataclass(frozen=True, eq=False)
class _Solved(Model):
    """Its optimum is the cloud's. Of its minimisers, only the `known` one is sure to respect the other conflicts."""

    known: _Known

    def method(self, engine: Method) -> Method:
        return self.known


@dataclass(frozen=True, eq=False)
class _AllPairs(Model):
    cloud: Cloud
    graph: Graph
    ball: Ball
    pairs: np.ndarray

    def classifier(self, labels: np.ndarray) -> tuple[np.ndarray, Sites]:
        cloud, hard, level = self.cloud, labels.dtype == bool, np.full(len(self.cloud.atom), -np.inf)
        between = labels[len(cloud.atoms.points) :]
        np.maximum.at(level, self.pairs[0], np.where(between, np.inf, -np.inf) if hard else between)
        for nodes in slice(cloud.split, None), slice(cloud.split):
            level[nodes] = cloud.best_replies(self.graph.blocks(), level)[nodes]
        logit, sites = cloud.classifier(self.ball, level, self.pairs)
        return logit > 0 if hard else logit, sites


def on_conflicts(atoms: Atoms, ball: Ball, request: Request, cloud: Cloud | None = None) -> Model:
    """Return the problem whose sites are the atoms, then the midpoints of conflicts. A sweep passes a `cloud`."""
    X, n = atoms.points, len(atoms.points)
    if ball.eps == 0:
        rows = SparseRows.by_class(sparse.eye_array(n, format="csr"), np.arange(n), checks.normalised(atoms.mass))
        return Model(Discrete(rows, n, Voronoi(X, np.zeros((2, 0), np.intp), np.arange(n), ball.norm)))
    ball = request.seen(ball)
    cloud = cloud or Cloud.measured(atoms, [ball], request.limits, request.pair_weight)
    graph = cloud.conflicts(ball)
    if request.all_pairs:
        pairs = np.stack(graph.ends()) + np.array([[0], [cloud.split]])
        sites = Voronoi(X, cloud.atom[pairs], np.arange(n), ball.norm)
        return _AllPairs(cloud.problem(pairs, sites), cloud, graph, ball, pairs, notes=cloud.notes(graph))
    level, pairs, share = cloud.optimum(graph, nested=request.loss is not None)
    logit, sites = cloud.classifier(ball, level, pairs)
    return _Solved(cloud.problem(pairs, sites), _Known(logit, share), notes=cloud.notes(graph))
