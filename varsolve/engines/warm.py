"""Starting the sweeps of a minimum cut from those of a neighbouring level p."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from varsolve.certificate import Plan
from varsolve.engines.base import Task
from varsolve.engines.smoothing import Margin, Smoothed

_LEAST_SPREAD, _MOST_RATIO = 7.0, 3.0  # a warm start pays below p = 1/7, and within this factor of the last p
_WIDEST = 1.1


def spread(task: Task) -> float:
    """Return how many times over a row could send its mass, which is about 1/p."""
    return max(float(np.max(rows.totals)) for rows in task.form)


@dataclass(frozen=True, eq=False)
class Leftovers:
    """What a task leaves to the next: the potentials of its sites and rows before it sharpened them, and its answer."""

    potentials: list[np.ndarray]
    margin: Margin
    spread: float
    labels: np.ndarray
    plans: Sequence[Plan]

    def _fit(self, task: Task) -> bool:
        return [len(x) for x in self.potentials] == [task.problem.n_sites, *(len(rows.mass) for rows in task.form)]

    def only_scaled(self, task: Task) -> bool:
        """Whether no row is ever lost whole, so that p only scales the risk and the last answer holds."""
        return self._fit(task) and max(self.spread, spread(task)) <= 1 + 1e-9

    def start(self, task: Task) -> tuple[Smoothed, Margin] | None:
        """Return flows to start from, unless the boundary moves too far or the coarse meshes are quick."""
        least, most = sorted([self.spread, spread(task)])
        if not self._fit(task) or least < max(_LEAST_SPREAD, most / _MOST_RATIO):
            return None
        flows, margin = Smoothed(task.form, task.problem.n_sites), self.margin
        flows.level, *flows.potential = (x.copy() for x in self.potentials)
        while margin.width > _WIDEST:  # sharpness that its coarse meshes needed would only slow this one
            margin = margin.scaled(0.5, margin.steepness / 1.4)
            flows.scale(0.5)
        # A row that is no longer lost, or newly so, is far across the flat part of the ramp from where it belongs.
        for reach in 4.0, 4.0, 2.0, 1.0, 0.5, 0.25:
            flows.fit_rows(margin.kappa, margin.width, reach=reach)
        return flows, margin
