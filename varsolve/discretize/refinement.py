"""Halving cells until an upper and a lower bound on the continuum optimum meet.

Each round solves the relaxed problem of `leaves`, whose optimum is a lower bound. Its voters then label the exact
sites, which gives an upper bound, and the leaves on which the two differ are halved. The relaxed problem keeps
only the front of each ball, as the best voters so far see it.
"""

import logging

import numpy as np

from varsolve.certificate import Attack
from varsolve.discretize.balls import Balls
from varsolve.discretize.covers import Front, Shares
from varsolve.discretize.forest import Forest
from varsolve.discretize.leaves import Leaves
from varsolve.discretize.thresholds import as_logit, best_voters
from varsolve.discretize.verdict import Verdict
from varsolve.engines.cut import Cut
from varsolve.limits import BYTES_PER_ARC
from varsolve.losses import probability
from varsolve.minimise import minimise
from varsolve.objective import Discrete
from varsolve.votes import Voters

log = logging.getLogger(__name__)

_GOAL = 1e-4  # the bracket that is worth `_ARCS`; a tenth of `tol` is worth `_CHEAP_ARCS`
_CHEAP_ARCS = 100_000
_ARCS = (1_600_000, 4_000, 9_000_000, 100)  # the least and so many more an atom, up to the most or else so many an atom
_SITE_COST, _QUADRATURE_COST = 6, 30  # of a site, in arcs
_MARGIN = 0.12  # of a ball, that is kept beyond the share that loses it
_ROUNDS_AT_FULL_SIZE = 5  # bounds the time
_SURROGATE_COST = 1.5  # of an arc, against the 0-1 loss
_BYTES_PER_ARC = 400
_SMALLEST_SIDE = {1: 2.0**-44, 2: 2.0**-26, 3: 2.0**-18}  # below these, volumes are lost in rounding
_MAX_ROUNDS, _MAX_PASSES, _POLISHING_ROUNDS = 40, 6, 3


class Refinement:
    """The `leaves` so far, and the best bounds: no real classifier beats `floor`, and `voters` reach `ceiling`.

    `attack` is the last relaxed one, with the site of each of its pieces, unless leaves have been halved since.
    """

    def __init__(self, forest: Forest) -> None:
        self.balls, self.request, self.leaves = forest.balls, forest.balls.request, Leaves(forest)
        self.floor, self.ceiling, self.goal = 0.0, np.inf, self.request.tol / 10
        self.proof = np.zeros((2, 1))  # the masses of the attack behind `floor`
        self.attack: tuple[Attack, np.ndarray] | None = None
        self.voters: Voters
        self._uncontested: np.ndarray  # the values that go with `voters` on the sites before the contested ones
        self._side: np.ndarray | None = None  # the mean η̂ or label that `voters` give each class's balls
        self._full = max((p for _, p in self.request.objective.psi.terms()), default=1)  # the share that loses a row
        self._margin = _MARGIN
        self._budget = budget(self.balls, *_ARCS)
        self._site_cost = _SITE_COST if self.balls.kernel.density is None else _QUADRATURE_COST

    def run(self, cap: float) -> None:
        """Refine until the bounds meet. If the lower one runs out of arcs first, improve the upper one alone.

        `cap` is the risk of another classifier, which serves as the upper bound once cells are no longer cheap.
        """
        left = _ROUNDS_AT_FULL_SIZE * self._budget
        for number in range(_MAX_ROUNDS):
            shares, site = self.leaves.relaxed
            problem = self._problem(shares)
            work = problem.arcs + self._site_cost * len(site)
            if number and work > min(1.5 * self._budget, left):
                break
            left -= work
            attack, found = self._solve(problem)
            self.attack = attack, site
            if (floor := self.request.task(problem).bound(attack)) >= self.floor:
                self.floor, self.proof = floor, attack.arrived
            bracket = self.ceiling - self.floor
            log.info("refining: %s arcs, mesh error %.1e", f"{problem.arcs:,}", bracket)
            if work * self.request.terms > _CHEAP_ARCS:
                self.goal, bracket = max(self.goal, _GOAL), min(bracket, cap - self.floor)
            if self.request.uniform or bracket <= self.goal:
                return
            thinning = np.clip(work / max(self._arcs(self.leaves, True).sum(), 1), 0.2, 1) if number else 1
            # With whole balls the blame would add up to the bracket or more.
            too_thin = found.blame.sum() < bracket / 2 and self._full + self._margin < 1
            self._margin *= 1.5 if too_thin else 1
            if not (self._halve(found, self._budget / thinning, pieces=True) or too_thin):
                break
        self.goal = max(self.goal, _GOAL)
        for _ in range(1 if self.request.loss else _POLISHING_ROUNDS):
            if self.ceiling - self.floor <= self.goal:
                break
            found = self._solve(self._problem(self.leaves.exact))[1]
            log.info("polishing: risk %.6f", self.ceiling)
            if not self._halve(found, self._budget, pieces=False):
                break

    @property
    def values(self) -> np.ndarray:
        """The labels or logits that the best voters give the exact sites."""
        return np.r_[self._uncontested, Verdict(self.leaves, self.voters).values]

    def _problem(self, shares: Shares) -> Discrete:
        front = None if self._side is None else Front(self._side, self._full + self._margin)
        return self.balls.problem(shares.matrices(front))

    def _solve(self, problem: Discrete) -> tuple[Attack, Verdict]:
        """Solve a problem on the leaves, and keep its voters if they are the best so far."""
        objective, balls = self.request.objective, self.balls
        _, values, attack = minimise(self.request.task(problem, self.goal), Cut())
        voters = best_voters(objective, problem, values)
        found, uncontested = Verdict(self.leaves, voters), balls.with_rest(values[: balls.first])
        if (risk := self._risk(np.r_[uncontested, found.values])) <= self.ceiling:
            self.ceiling, self.voters, self._uncontested = risk, voters, uncontested
            wrong = [probability(sign * as_logit(found.values)) for sign in (1, -1)]
            self._side = np.stack([self.leaves.exact.gather(0, wrong[0]), 1 - self.leaves.exact.gather(1, wrong[1])])
        return attack, found

    def _risk(self, values: np.ndarray) -> float:
        """Return the risk of these values on the exact sites."""
        balls, objective, exact = self.balls, self.request.objective, self.leaves.exact
        if self.request.loss:
            return self.request.task(balls.problem(exact.matrices(), self.leaves.tree())).risk(values)
        risk = 0.0
        for label, mass in enumerate(balls.mass):
            on_atoms, _, contested = np.split(1.0 * (values != label), [balls.n, balls.first])
            t = (1 - balls.kernel.on_data) * exact.gather(label, contested) + balls.on_data @ on_atoms
            risk += mass @ np.maximum(objective.psi(np.minimum(t, 1)), objective.counts_own_site * on_atoms)
        return risk

    def _arcs(self, leaves: Leaves, pieces: bool) -> np.ndarray:
        """Return the cost of each leaf in a problem on its sites, or on its relaxed `pieces`."""
        shares = leaves.relaxed[0] if pieces else leaves.exact
        return (leaves.depth + self._site_cost) * np.bincount(shares.leaf, minlength=leaves.count)

    def _halve(self, found: Verdict, limit: float, pieces: bool) -> bool:
        """Halve leaves until little blame is left, or their arcs (or their `pieces`') quadruple or reach `limit`.

        Return whether any were. Each pass looks at the new leaves alone.
        """
        forest, before = self.leaves.forest, len(self.leaves.forest.side)
        blame, arcs = found.blame, self._arcs(self.leaves, pieces)
        most, enough = max(4 * arcs.sum(), 5000), max(self.goal / 2, blame.sum() / 30)
        for _ in range(_MAX_PASSES):
            if blame.sum() <= enough or arcs.sum() > most:
                break
            old, since = forest.live, len(forest.side)
            bounded = np.minimum(blame, self.balls.mass.max())  # no leaf is worse than a point that is lost
            part = min(1.4 * (1 - 0.8 * enough / blame.sum()), 0.97)  # halving removes about three quarters
            if not len(cubes := worst(forest, bounded, arcs, limit, part)):
                break
            forest.split(cubes)
            whole, new = forest.child[old] < 0, Leaves(forest, since)
            blame = np.concatenate([blame[whole], Verdict(new, found.voters).blame])
            arcs = np.concatenate([arcs[whole], self._arcs(new, pieces)])
        if len(forest.side) > before:
            self.leaves, self.attack = Leaves(forest), None
        return len(forest.side) > before


def budget(balls: Balls, least: float, more: float, most: float, each: float) -> float:
    """Return the arcs that refining may reach, as far as method and memory allow. See `_ARCS`."""
    request = balls.request
    arcs = max(min(least + more * balls.n, most) / (_SURROGATE_COST if request.loss else 1), each * balls.n)
    each_arc = max(_BYTES_PER_ARC, BYTES_PER_ARC * request.arc_weight)
    return min(arcs, request.default_arcs, request.limits.room / each_arc) / request.terms


def worst(forest: Forest, blame: np.ndarray, arcs: np.ndarray, limit: float, part: float) -> np.ndarray:
    """Return the live leaves that bear this `part` of the blame, as far as halving keeps `arcs` within `limit`."""
    d = forest.balls.d
    blame, growth = blame * (forest.side[forest.live] > _SMALLEST_SIDE[d]), (2**d - 1) * arcs
    order = np.flatnonzero(blame > 0)
    order = order[np.argsort(-blame[order] / growth[order], kind="stable")]
    room, needed = limit - arcs.sum(), np.cumsum(blame[order]) - blame[order] < part * blame.sum()
    return forest.live[order[needed & (np.cumsum(growth[order]) <= room) & (room > limit / 5)]]
