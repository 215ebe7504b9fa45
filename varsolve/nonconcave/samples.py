"""Atoms under a non-concave Ψ from 4 dimensions on.

Labels chosen sample by sample would fit the samples and nothing else. So the classifier is a vote of the balls, which
is defined everywhere, and only the voters' weights are fitted: each follows the slope of a smoothed Ψ at its share.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from varsolve.discretize.balls import Balls
from varsolve.discretize.samples import OnSamples, on_samples
from varsolve.discretize.thresholds import best_voters
from varsolve.engines.cut import Cut
from varsolve.minimise import minimise
from varsolve.nonconcave.atoms import continuum_bound
from varsolve.nonconcave.descent import Smoothed
from varsolve.nonconcave.search import guide
from varsolve.outcome import Outcome
from varsolve.problem import Problem
from varsolve.votes import Voters

_SHARPNESS = 2.0  # so that weights can shift a boundary through an overlap, rather than only take it whole
_RATE = 0.15
_NOISE = 0.02  # the width that judges a vote, since a share right below a jump is there by luck
_STAGES = [(0.08, True), (0.04, True), (0.02, True), (0.16, False), (0.08, False), (0.04, False), (0.02, False)]


@dataclass(frozen=True, eq=False)
class _Searched(OnSamples):
    floor: float

    def mesh_error(self, labels: np.ndarray, risk: float) -> tuple[float, bool]:
        return super().mesh_error(labels, risk)[0] + max(risk - self.floor, 0), False


def fit_votes(problem: Problem, balls: Balls, steps: int) -> Outcome:
    """Return the best vote found. It is no worse than the minimiser under `cvar`."""
    model, request = on_samples(balls), balls.request
    objective, discrete = request.objective, model.problem
    bound, uncovered = continuum_bound(problem, request, discrete)
    answer, plain, _ = minimise(replace(request.task(discrete), objective=guide(objective)), Cut())
    plain = balls.with_rest(plain)
    plain, sites = model.voting(best_voters(guide(objective), discrete, plain), plain)

    wanted = uncovered or [np.ones(len(rows.mass), bool) for rows in discrete.rows]
    weights = _fitted(on_samples(balls, seed=1), plain, wanted, steps)  # other samples than those that score it
    labels = np.r_[plain[: balls.first], _bells(model) @ (weights[1] - weights[0]) > 0]
    if objective.risk(discrete, labels) < objective.risk(discrete, plain):
        label, atom = np.nonzero(weights)
        voters = Voters(atom, label, weights[label, atom], np.where(label, np.inf, -np.inf))
        sites = replace(sites, sharpness=_SHARPNESS, tilt=0 * sites.tilt).ruled_by(voters)
    else:
        labels = plain
    bound = replace(bound, value=min(bound.value, objective.risk(discrete, labels)))  # the risk is only an estimate
    return Outcome(_Searched(**vars(model), floor=bound.value), sites, labels, 1.0 * labels, answer.free, bound, [])


def _bells(model: OnSamples) -> sparse.csr_array:
    """Return how much each atom's weight counts on each contested site, shape (sites, atoms)."""
    balls, (atom, site) = model.balls, model.shares.tocoo().coords
    parts = np.array_split(np.arange(len(atom)), 1 + len(atom) * balls.d // 2**21)
    shifts = (model.sites.boxes(balls.first + site[k])[0] - balls.points[atom[k]] for k in parts)
    squares = np.concatenate([np.square(shift / balls.ball.eps).sum(axis=1) for shift in shifts])
    return sparse.csr_array((np.exp(-_SHARPNESS * squares), (site, atom)), model.shares.shape[::-1])


def _fitted(model: OnSamples, start: np.ndarray, wanted: list[np.ndarray], steps: int) -> np.ndarray:
    """Return the weights, shape (2, n), of the best vote met. The first stages insist on the `wanted` rows."""
    balls, objective, blocks = model.balls, model.balls.request.objective, model.problem.rows
    bells, judge = _bells(model), Smoothed(objective.psi, _NOISE)
    alive = [~(objective.counts_own_site & (start[rows.site] != rows.label)) for rows in blocks]
    weights, pull = np.zeros_like(balls.mass), np.zeros_like(balls.mass)
    for rows, kept in zip(blocks, wanted, strict=True):
        weights[rows.label, rows.site] = rows.mass * kept
    best, least = weights, np.inf
    for width, convex in _STAGES:
        psi = Smoothed(objective.psi, width, convex)
        for step in range(steps):
            labels, risk = np.r_[start[: balls.first], bells @ (weights[1] - weights[0]) > 0], 0.0
            for rows, kept, counts in zip(blocks, wanted, alive, strict=True):
                t, mass = objective.shares(rows, labels), rows.mass * counts
                pull[rows.label, rows.site] = mass * (kept | (not convex)) * np.maximum(psi.slope(t), 0)
                risk += mass @ judge(t)
            best, least = (weights, risk) if risk < least else (best, least)
            weights = weights + _RATE * (1 - step / steps) * (pull / max(pull.sum(), 1e-300) - weights)
    return best
