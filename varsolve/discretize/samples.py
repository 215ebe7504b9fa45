"""Atoms from 4 dimensions on: the overlaps of their balls are sampled, so the optimum is an estimate.

Each ball draws Sobol points, and every ball that holds a point shares it. With m[i] draws in ball i, the point stands
for 1/Σ m[i] of a ball's volume, summed over those balls. Both classes thus see the same places, as they do in truth.
Every site lies in the balls that reach it, so the estimate is never above the adversarial optimum.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from varsolve import geometry
from varsolve.discretize.balls import Balls
from varsolve.discretize.base import Model, Request
from varsolve.discretize.thresholds import as_logit, best_voters, slopes
from varsolve.errors import InputError
from varsolve.geometry import Ball
from varsolve.kernels import Gaussian
from varsolve.limits import rounded_down
from varsolve.neighbours import close_pairs
from varsolve.rows import reweighted
from varsolve.sites import Samples
from varsolve.votes import Voters

_ARCS, _SURROGATE_ARCS = 1_000_000, 250_000  # in all, unless that leaves a ball fewer than `_FEWEST` samples
_FEWEST, _MOST = 32, 2**14  # draws in a ball
_DRAWS, _COORDINATES = 2**18, 2**24  # in all, likewise
_BLOCK = 2**21  # coordinates drawn at a time
_RESAMPLES = 8


@dataclass(frozen=True, eq=False)
class OnSamples(Model):
    """`shares` are those of the contested sites, each of which is uncertain by the factor 1 ± `noise`."""

    balls: Balls
    shares: sparse.csr_array
    noise: np.ndarray
    scale: np.ndarray  # of each atom's shares, so that they sum to no more than 1

    @property
    def sites(self) -> Samples:
        """The sites, before any vote is known."""
        assert isinstance(self.problem.sites, Samples)
        return self.problem.sites

    def mesh_error(self, labels: np.ndarray, risk: float) -> tuple[float, bool]:
        """Return twice the spread of the risk when the sites' volumes are drawn again."""
        random, variance, risks = np.random.default_rng(0), self.noise**2, np.zeros(_RESAMPLES)
        for k in range(_RESAMPLES):
            drawn = reweighted(
                self.shares, self.shares.data * random.gamma(1 / variance, variance)[self.shares.indices]
            )
            risks[k] = self.balls.request.task(self.balls.problem([drawn] * 2, self.sites)).risk(labels)
        return 2 * float(np.sqrt(np.mean(np.square(risks - risk)))), False

    def reused(self, request: Request) -> None:
        return None

    def classifier(self, labels: np.ndarray) -> tuple[np.ndarray, Samples]:
        values = self.balls.with_rest(labels)
        voters = best_voters(self.balls.request.objective, self.problem, values)
        return self.voting(replace(voters, weight=voters.weight * self.scale[voters.atom]), values)

    def voting(self, voters: Voters, values: np.ndarray) -> tuple[np.ndarray, Samples]:
        """Return the values, and the sites on which these voters classify the points that are no samples.

        The vote only imitates a user's own kernel, so the samples then take its values, and the risk is truly its own.
        """
        levels, sites = np.unique(as_logit(values), return_index=True)
        finite = np.isfinite(levels)
        vote = replace(self.sites.ruled_by(voters), levels=levels[finite], level_sites=sites[finite])
        if self.balls.kernel.density is None or isinstance(self.balls.kernel, Gaussian):
            return values, vote
        rest = np.setdiff1d(vote.first + np.arange(len(vote.samples)), vote.level_sites)
        site, values = replace(vote, samples=vote.samples[:0]).locate(vote.samples[rest - vote.first]), values.copy()
        values[rest] = values[site]
        return values, vote


def on_samples(balls: Balls, seed: int = 0) -> OnSamples:
    """Return the problem on samples of the places that both classes reach."""
    request, X, ball = balls.request, balls.points, balls.ball
    if request.uniform:
        raise InputError(f"mesh and cells_per_eps have no effect in {balls.d} dimensions, where balls are sampled")
    zeros, ones = (np.flatnonzero(w) for w in balls.mass)
    i, k = close_pairs(X[zeros], X[ones], Ball(2 * ball.eps, ball.norm), request.limits)
    pairs = np.stack([zeros[i], ones[k]])
    blocks = np.array_split(pairs, 1 + pairs.size * balls.d // _BLOCK, axis=1)
    overlap = np.concatenate([geometry.overlap((X[i] - X[k]) / ball.eps, ball.norm) for i, k in blocks])

    samples, holds, draws = _draw(balls, np.bincount(pairs.ravel(), np.tile(overlap, 2), balls.n), seed)
    volume = 1 / (draws @ holds)
    noise: np.ndarray = np.ones(len(volume))
    if balls.kernel.density is None and request.objective.psi.concave:
        # Samples in the same balls deserve the same label. Only a Ψ that is not concave may want to split them.
        key = np.random.default_rng(0).integers(2**63, size=balls.n, dtype=np.uint64) @ holds.astype(np.uint64)
        _, first, count = np.unique(key, return_index=True, return_counts=True)
        samples, holds, volume, noise = samples[first], holds[:, first], volume[first] * count, count**-0.5
    density, bell = _densities(balls, samples, holds)
    pairs, thin = _thin_overlaps(balls, pairs, overlap, holds, max(draws.max(), _FEWEST))
    shares = sparse.hstack([density @ sparse.diags_array(volume), thin], "csr")

    shares.sort_indices()
    scale = balls.scale(shares.sum(axis=1), np.arange(balls.n), complete=True)
    shares.data *= scale.repeat(np.diff(shares.indptr))
    sites = Samples(*balls.layout, samples, pairs, bell[0], bell[1:], *[np.zeros(0, np.intp)] * 6)
    note = (
        f"In {balls.d} dimensions the balls' overlaps are sampled. Overlaps shrink with the dimension, "
        "so the worst case can be far higher: psi 'adversarial' gives that, exactly."
    )
    noise = np.r_[noise, np.ones(pairs.shape[1])]
    return OnSamples(balls.problem([shares] * 2, sites), balls, shares, noise, scale, sampled=True, notes=(note,))


def _draw(balls: Balls, overlap: np.ndarray, seed: int) -> tuple[np.ndarray, sparse.csr_array, np.ndarray]:
    """Return the draws that both classes reach, which balls hold each, and the number of draws in each ball.

    A ball doubles its draws until it holds its share of the arcs, so crowded balls draw few. `overlap` is the sum of
    its overlaps with the other class: where no draw is likely to land in them, it draws nothing.
    """
    request, ball, n, d = balls.request, balls.ball, balls.n, balls.d
    rivals = np.flatnonzero(overlap > 0)
    most = np.clip(min(_DRAWS, _COORDINATES / d) / max(len(rivals), 1), _FEWEST, _MOST)
    drawing = rivals if ball.norm == 1 else np.flatnonzero(overlap * most > 0.01)
    arcs = min(_SURROGATE_ARCS if request.loss else _ARCS, request.default_arcs, request.limits.room / 1500)
    quota = max(arcs / request.terms / max(len(drawing), 1), _FEWEST)

    sequence, random = geometry.BallPoints(d, ball.norm, seed), np.random.default_rng(seed)
    samples, holds, draws, held = [np.zeros((0, d))], [sparse.csc_array((n, 0))], np.zeros(n), np.zeros(n)
    while len(drawing) and (count := int(max(draws[drawing[0]], 1))) + draws[drawing[0]] <= most:
        request.limits.require(
            lambda share: f"use at most {rounded_down(n * share):.0f} rows, or a smaller eps",
            arcs=4 * held.sum() * request.terms,
            size=4 * sum(part.nbytes for part in samples),
        )
        z = ball.eps * sequence.take(count)
        for block in np.array_split(drawing, min(1 + len(drawing) * z.size // _BLOCK, len(drawing))):
            mirror = random.choice([-1.0, 1.0], (len(block), 1, d))  # so that the balls' errors do not add up
            points, matrix = _contested(balls, rivals, block.repeat(count), balls.points[block, None] + mirror * z)
            samples.append(points)
            holds.append(matrix)
            held += matrix.sum(axis=1)
        draws[drawing] += count
        drawing = drawing[held[drawing] < quota / 1.5]
    return np.concatenate(samples), sparse.hstack(holds, "csc").tocsr(), draws


def _contested(
    balls: Balls, rivals: np.ndarray, owner: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, sparse.csc_array]:
    """Return those of the points, each in the ball of its `owner`, that both classes reach, and the balls that do."""
    points, present, limits = points.reshape(len(owner), -1), balls.mass > 0, balls.request.limits
    ball, both = replace(balls.ball, closed=False), np.ones(len(owner), bool)
    for label in 0, 1:
        asked = np.flatnonzero(~present[label, owner])
        found = close_pairs(points[asked], balls.points[rivals[present[label, rivals]]], ball, limits)[0]
        both[asked] = np.bincount(found, minlength=len(asked)) > 0
    points, owner = points[both], owner[both]
    point, atom = close_pairs(points, balls.points[rivals], ball, limits)
    entries = np.r_[rivals[atom], owner], np.r_[point, np.arange(len(owner))]  # whatever the rounding
    return points, sparse.csc_array((np.ones(len(entries[0]), bool), entries), (balls.n, len(points))).astype(float)


def _densities(balls: Balls, samples: np.ndarray, holds: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the density at each sample over the uniform one, and the (s, *b) of the nearest exp(b·z − s·|z|²)."""
    if balls.kernel.density is None:
        return holds, np.zeros(1 + balls.d)
    z, weight = balls.kernel.draws(max(min(_MOST, _BLOCK // balls.d), _FEWEST), balls.d, balls.ball.norm)
    terms = np.c_[np.ones(len(z)), -np.square(z).sum(axis=1), z if 4 * balls.d < len(z) else 0 * z]
    least = weight[weight > 0].min() / (1 if weight.all() else 100)  # stands for 0
    bell = np.linalg.lstsq(terms, np.log(np.maximum(weight, least)))[0][1:]
    blocks = np.array_split(np.stack(holds.tocoo().coords), 1 + holds.nnz * balls.d // _BLOCK, axis=1)
    density = [balls.kernel.at((samples[j] - balls.points[i]) / balls.ball.eps) for i, j in blocks if len(i)]
    values = np.concatenate([np.zeros(0), *density]) / balls.kernel.at(z).mean()
    return sparse.csr_array((values, holds.indices, holds.indptr), holds.shape), bell


def _thin_overlaps(
    balls: Balls, pairs: np.ndarray, overlap: np.ndarray, holds: sparse.csr_array, draws: float
) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the pairs that overlap but share no sample, and the shares of a site for each.

    They decide the optimum as p → 0. Together they add less than one draw to a ball, so they bias no larger p.
    """
    psi = balls.request.objective.psi
    crowd = np.bincount(pairs.ravel())[pairs].max(axis=0)
    share = np.maximum(np.minimum(overlap, 1 / draws / crowd), 1e-200)
    steepest = slopes(psi, np.zeros(1))[0] if psi.concave else 1 / (psi.p or 1)
    thin = (overlap * draws < 30) & (share * crowd * steepest > 1e-4) & balls.kernel.fills_ball
    pairs, share = pairs[:, thin], share[thin]
    if thin.any():
        (rows, i), (columns, k) = (np.unique(atoms, return_inverse=True) for atoms in pairs)
        apart = (holds[rows] @ holds[columns].T).sorted_indices()[i, k] == 0
        pairs, share = pairs[:, apart], share[apart]
    entries = pairs.ravel(), np.tile(np.arange(len(share)), 2)
    return pairs, sparse.csr_array((np.tile(share, 2), entries), (balls.n, len(share)))
