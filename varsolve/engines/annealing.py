"""η̂ on a large mesh without storing its arcs: smoothed flows whose levels stand for the logit, sharpened slowly.

An attack is optimal for every loss once each row sends its mass to its worst sites under log(P1/P0): [S] (21), (22).
Here the rows send along the ramp of `smoothing.py`, and each site steps towards the level L·log(P1/P0). A row then errs
only among sites whose logits are within about 1/L, so the gap falls like 1/L². L rises a little with every sweep, and
Nesterov's momentum carries the potentials along. In the end only the order of the levels counts: the logit is the best
one in that order, which makes the plateaus of η̂ flat again.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from varsolve import surrogate
from varsolve.certificate import Plan, certify
from varsolve.engines.base import Answer, Task
from varsolve.engines.patching import Patcher
from varsolve.engines.smoothing import NEGLIGIBLE, Smoothed
from varsolve.losses import Exponential, Hinge, Squared, log_odds
from varsolve.rows import reach

log = logging.getLogger(__name__)

_FIRST_SHARPNESS, _FIRST_STAGE, _SHARPEST = 0.25, 40.0, 1e5  # L at the start, after one stage, and at most
_MOST_PER_STAGE = 30.0  # the factor by which L may rise
_PACE = 35  # with r = L^(1/5), a stage takes this many times r·Δr sweeps
_SINGLE_PRECISION = 3000.0  # the L up to which float32 resolves the ramp
_TRIM_EVERY = 16
_LONGEST_STEP, _TOP_SPEED = 0.2, 0.5  # in half-widths of the ramp
_LARGEST_LOGIT = 40.0
_DEAD_ZONE = 30.0
_KINK_SHARPNESS = 400.0  # below this L, the dead zone has not done its work
_STAGES, _PATCHED_STAGE = 4, 3  # of one run; from that stage on, a max-flow may help a loss with a kink
_FULL, _INFINITE, _ABSENT = 1e8, 1e9, 1e10  # potentials that stay put, each far beyond the last
_TINY = 1e-30


def _newton_step(up: np.ndarray | float, down: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """Return the step towards log(up/down) = 0, which falls at this rate. The logarithm is a bounded Padé form."""
    return np.clip(2 * (up - down) / ((up + down) * (rate + _TINY) + _TINY), -_LONGEST_STEP, _LONGEST_STEP)


def _row_step(flows: Smoothed, k: int) -> np.ndarray:
    """Return the step towards each row of block k sending exactly its mass."""
    sent, slope = flows.sent(k)
    return flows.form[k].sign * _newton_step(1, sent, slope / (sent + _TINY))


class _Motion:
    """The momentum of some potentials, of which only the `free` ones move."""

    def __init__(self, free: np.ndarray) -> None:
        self.free, (self.velocity, self.last) = free, np.zeros((2, len(free)), np.float32)

    def coast(self, momentum: float) -> np.ndarray:
        """Return the move that the past steps call for."""
        self.velocity = np.clip(momentum * self.velocity, -_TOP_SPEED, _TOP_SPEED)
        return self.velocity

    def push(self, step: np.ndarray) -> np.ndarray:
        """Return the move for a Newton step, over-relaxed as far as the last one agrees with it."""
        agreed, self.last = np.clip(step, np.minimum(self.last, 0), np.maximum(self.last, 0)), step
        move = self.free * (step + 0.3 * agreed)
        self.velocity += move
        return move


@dataclass(frozen=True)
class _Scale:
    """How a level stands for a logit: it is about L·logit, with L the `sharpness`, but for two bends.

    The tails weigh little and are sharpened less. And all levels in a dead zone stand for 0, because the hinge loss has
    a kink there, and would feel to first order the spread of levels that carries flow across a plateau.
    """

    sharpness: float

    @property
    def dead_zone(self) -> float:
        return min(_DEAD_ZONE, self.sharpness / 10)

    def level(self, logit: np.ndarray) -> np.ndarray:
        """Return the level of a logit."""
        bent = 2 * np.arcsinh(np.clip(logit, -_LARGEST_LOGIT, _LARGEST_LOGIT) / 2)
        return self.sharpness * bent + self.dead_zone * np.sign(logit)

    def logit(self, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logit of a level, and its slope outside the dead zone."""
        outer, top = level - np.clip(level, -self.dead_zone, self.dead_zone), math.asinh(_LARGEST_LOGIT / 2)
        z = np.clip(outer / (2 * self.sharpness), -top, top)
        return 2 * np.sinh(z), np.cosh(z) / self.sharpness

    def shift(self, level: np.ndarray, to: "_Scale") -> np.ndarray:
        """Return what must be added to a level for it to keep its logit on another scale."""
        inner = np.clip(level, -self.dead_zone, self.dead_zone)
        return (to.sharpness / self.sharpness - 1) * (level - inner) + (to.dead_zone / self.dead_zone - 1) * inner


class _Annealer:
    """Smoothed flows, and the sweeps that sharpen them, `slowness` times as many as usual."""

    def __init__(self, task: Task, slowness: int) -> None:
        flows = self.flows = Smoothed(task.form, task.problem.n_sites)
        self.scale, self.slowness, self.sweeps = _Scale(_FIRST_SHARPNESS), slowness, 0
        reached = reach(task.form, len(flows.level), NEGLIGIBLE)
        contested, self.reached = reached.min(axis=0) > 0, reached.max(axis=0) > 0
        start = self.scale.level(log_odds(*reached @ contested))  # from equal potentials, the rows start out fitted
        # A site that one class alone reaches is infinitely good for it.
        flows.level[:] = np.where(contested, start, np.where(reached[1], _INFINITE, -_INFINITE))
        self.motions = [_Motion(contested)]
        for rows, mass, potential in zip(flows.form, flows.mass, flows.potential, strict=True):
            choosing = (mass > 0) & (rows.gather(contested) > 1)  # any other row fills its arcs to contested sites
            potential[:] = np.where(choosing, start, rows.sign * np.where(mass > 0, _FULL, -_ABSENT))
            self.motions.append(_Motion(choosing))

    def anneal(self, sharpness: float) -> None:
        """Raise L to `sharpness` more and more slowly, and then let the flows settle, for longer in each stage."""
        settling = self.sweeps and max(self.sweeps // 4, 32)
        if sharpness > _SINGLE_PRECISION:
            self.flows = self.flows.precise()
        start, stop = self.scale.sharpness**0.2, sharpness**0.2
        angles = np.linspace(0, np.pi / 2, math.ceil(self.slowness * _PACE * stop * (stop - start)) + 1)[1:]
        for root in np.r_[start + (stop - start) * np.sin(angles), np.full(settling, stop)].tolist():
            self._sweep(_Scale(root**5))

    def _sweep(self, scale: _Scale) -> None:
        """Go over to this scale, coast, and step the rows and then the sites."""
        flows, momentum = self.flows, 1 - 15 / (self.sweeps + 100)
        for x, motion in zip((flows.level, *flows.potential), self.motions, strict=True):
            x += motion.free * self.scale.shift(x, scale) + motion.coast(momentum)
        self.scale, self.sweeps = scale, self.sweeps + 1
        if self.sweeps % _TRIM_EVERY == 0 and scale.sharpness > 2:
            flows.skip_idle_arcs()
        for k, motion in enumerate(self.motions[1:]):
            flows.potential[k] += motion.push(_row_step(flows, k))
        (arrived, slopes), (logit, slope) = flows.arrived(), scale.logit(flows.level)
        root_odds, rate = np.exp(logit / 2), (slopes / (arrived + _TINY)).sum(axis=0) + slope
        flows.level += self.motions[0].push(_newton_step(arrived[1] / root_odds, arrived[0] * root_odds, rate))

    def fitted(self) -> Smoothed:
        """Return the flows in float64 with the rows fitted, since the bound feels unsent mass to first order."""
        self.flows.skip_idle_arcs()
        flows = self.flows.precise()
        for k, motion in 2 * list(enumerate(self.motions[1:])):
            flows.potential[k] += motion.free * _row_step(flows, k)
        return flows

    def order(self, guess: np.ndarray) -> np.ndarray:
        """Return scores in the order of the levels. The logit `guess` decides where the masses were too small to."""
        return np.where(self.motions[0].free, 0, self.scale.level(guess)) + np.where(self.reached, self.flows.level, 0)


@dataclass(frozen=True, eq=False)
class _Proof:
    """Plans, and the gaps that they leave under the task's loss, the smooth named losses and those with a kink."""

    plans: Sequence[Plan]
    own: float
    smooth: float
    kinked: float

    @classmethod
    def of(cls, task: Task, logit: np.ndarray, exposed: np.ndarray, plans: Sequence[Plan]) -> "_Proof":
        assert task.loss is not None
        attack = certify(task.form, plans, len(logit))
        # The logistic gap is below the exponential one, and the sigmoid and 0-1 gaps are half the hinge gap.
        own, exponential, squared, hinge = (
            surrogate.risk(loss, logit, exposed) - float(loss.least(*attack.arrived).sum())
            for loss in (task.loss, Exponential(), Squared(), Hinge())
        )
        return cls(plans, own, max(exponential, squared), hinge)

    def shortfall(self, tol: float) -> tuple[float, ...]:
        """Return what makes one proof worse than another, most important first."""
        return max(self.own, tol), max(self.smooth, tol), max(self.kinked, tol)


def _judged(task: Task, annealer: _Annealer, guess: np.ndarray, patch: bool) -> tuple[np.ndarray, _Proof]:
    """Return the best logit in the order of the levels, and its proof."""
    flows, scores = annealer.fitted(), annealer.order(guess)
    exposed = surrogate.exposure(task.form, scores)
    logit = surrogate.calibrated(scores, exposed)
    proof = _Proof.of(task, logit, exposed, flows.plans())
    # On a plateau at η̂ = ½ the classes must cancel site by site, which a max-flow achieves sooner than sweeps.
    wanted = patch and proof.smooth <= task.tol < proof.kinked
    if wanted and (patched := Patcher(task, flows).within(1.25 * annealer.scale.dead_zone)):
        proof = min(proof, _Proof.of(task, logit, exposed, patched.plans), key=lambda p: p.shortfall(task.tol))
    return logit, proof


def _stages(task: Task, annealer: _Annealer, guess: np.ndarray) -> Iterator[tuple[np.ndarray, _Proof]]:
    """Yield the logit and proof of each stage of one run. The law gap ~ 1/L² tells how far the next must go."""
    sharpness, enough = _FIRST_STAGE, np.inf
    for stage in range(1, _STAGES + 1):
        annealer.anneal(sharpness)
        logit, proof = _judged(task, annealer, guess, patch=stage >= _PATCHED_STAGE)
        log.info("%s sites: %d sweeps, gap %.1e", f"{len(logit):,}", annealer.sweeps, proof.own)
        yield logit, proof
        enough = min(enough, sharpness * math.sqrt(max(2 * proof.smooth / task.tol, 1)))
        aim = max(enough, 1.3 * sharpness, _KINK_SHARPNESS * (proof.kinked > task.tol))
        sharpness = min(aim, _MOST_PER_STAGE * sharpness, _SHARPEST)


def anneal_to_tolerance(task: Task, sweeps: float) -> tuple[Answer, float]:
    """Return the best logit and attack within about this many sweeps, and their gap under the task's loss.

    A run aims at all named losses. If it misses the task's own, some flows froze too soon, and a slower run follows.
    """
    found: list[tuple[np.ndarray, _Proof]] = []
    reached, slowness = reach(task.form, task.problem.n_sites), 1
    guess = log_odds(*reached)  # the logit if every arc were full
    while True:
        annealer = _Annealer(task, slowness)
        for result in _stages(task, annealer, guess):
            found = [min([*found, result], key=lambda pair: pair[1].shortfall(task.tol))]
            logit, proof = found[0]
            if max(proof.shortfall(task.tol)) <= task.tol or annealer.sweeps >= sweeps:
                break
        sweeps, slowness = sweeps - annealer.sweeps, 3 * slowness
        if proof.own <= task.tol or sweeps < annealer.sweeps:
            logit = task.problem.extended(np.where(np.isinf(guess), guess, logit), reached.sum(axis=0) == 0)
            return Answer(logit, proof.plans, task.unreached), proof.own
