"""The hard linear classifiers of [G] Example 2. Their risk is not convex, but they have at most three parameters."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from varsolve.hypotheses.base import Classifier, Scorer

_LANDMARKS = 512
_GENERATIONS = 30
_POLISH = 25  # evaluations on the fine problem, for each parameter


@dataclass(frozen=True, eq=False)
class Halfspace(Classifier):
    """Class 1 where w·x + b > 0, with |w| = 1; the two constants have w = 0."""

    w: np.ndarray
    b: float
    name = "linear"

    def scores(self, X: np.ndarray) -> np.ndarray:
        return X @ self.w + self.b

    def soft(self, X: np.ndarray) -> np.ndarray:
        return (self.scores(X) > 0).astype(float)

    def fitted(self, coarse: Scorer, fine: Scorer, target: np.ndarray) -> "Halfspace":
        """Search all half-spaces by differential evolution on the coarse problem, and polish on the fine one.

        The risk is flat wherever points are kept or lost whole, so one start imitates the optimal labels.
        """
        chart, d = _Chart(coarse), coarse.points.shape[1]
        found = optimize.differential_evolution(
            lambda x: coarse.risk(chart(x)),
            [(-1, 1)] * d + [(0, 1)],
            strategy="randtobest1bin",
            maxiter=_GENERATIONS,
            popsize=12,
            tol=1e-4,
            x0=chart.imitating(*coarse.lesson(target)),
            seed=0,
            polish=False,
        ).x
        found[:d] /= np.linalg.norm(found[:d]) or 1
        # Only the directions across w, and the offset, change the half-space.
        frame = np.linalg.svd(np.r_[found[:d], 0][None])[2][1:]
        simplex = {"initial_simplex": 0.04 * (np.eye(d + 1, d) - 1 / (d + 1)), "maxfev": _POLISH * d, "fatol": 0}
        move = optimize.minimize(
            lambda x: fine.risk(chart(found + x @ frame)), np.zeros(d), method="Nelder-Mead", options=simplex
        ).x
        constants = (Halfspace(np.zeros(d), b) for b in (-1.0, 1.0))
        return min(*constants, chart(found + move @ frame), chart(found), key=fine.risk)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"w": self.w, "b": np.array(self.b)}

    def restored(self, arrays: Mapping[str, np.ndarray]) -> "Halfspace":
        return Halfspace(arrays["w"], float(arrays["b"]))


class _Chart:
    """Half-spaces by a direction and a quantile of the data along it, so that neither units nor outliers matter."""

    def __init__(self, scorer: Scorer) -> None:
        problem = scorer.problem
        mass = problem.mass.sum(axis=0)
        sites = np.unique(np.searchsorted(np.cumsum(mass), (np.arange(_LANDMARKS) + 0.5) / _LANDMARKS))
        self.landmarks, self.shares = scorer.points[sites], np.linspace(0, 1, len(sites) + 2)
        # How far perturbations reach along each axis, from those of the heaviest point.
        rows = max(problem.rows, key=lambda rows: rows.mass.max())
        reach = np.ptp(scorer.points[rows.scatter(1.0 * (np.arange(len(rows.mass)) == rows.mass.argmax())) > 0], axis=0)
        low, high = np.quantile(self.landmarks, [0.1, 0.9], axis=0)
        self.reach, self.scale = reach / 2, np.where(high - low + reach > 0, high - low + reach, 1)

    def __call__(self, x: np.ndarray) -> Halfspace:
        w = x[:-1] / self.scale
        w /= np.linalg.norm(w) or 1
        return Halfspace(w, -float(np.interp(x[-1], *self._quantiles(w))))

    def imitating(self, X: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the coordinates of the half-space that logistic regression fits to the labels."""
        centre = np.median(self.landmarks, axis=0)
        A = (2 * labels[:, None] - 1) * np.c_[(X - centre) / self.scale, np.ones(len(X))]
        fit = optimize.minimize(
            lambda x: (weights @ np.logaddexp(0, -A @ x), -(weights * special.expit(-A @ x)) @ A),
            np.zeros(A.shape[1]),
            jac=True,
        ).x
        if not fit[:-1].any():
            return np.full(len(fit), 0.5)
        fit /= abs(fit[:-1]).max() * 1.01  # inside the bounds of the search
        w = fit[:-1] / self.scale
        share, along = self._quantiles(w)
        return np.r_[fit[:-1], np.interp(w @ centre - fit[-1], along, share)]

    def _quantiles(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        along, beyond = np.sort(self.landmarks @ w), abs(w) @ self.reach
        return self.shares, np.concatenate([along[:1] - beyond, along, along[-1:] + beyond])
