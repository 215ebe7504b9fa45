"""The share of a ball that lies beyond a hyperplane."""

import math

import numpy as np
from scipy.special import betaincc

from varsolve import geometry
from varsolve.discretize.nodes import SEEN, ball_nodes
from varsolve.kernels import Kernel

_NODES = 2**19
_NUMBERS = 2**23  # in all the nodes' coordinates


def reach(v: np.ndarray, norm: float) -> float:
    """Return the largest z·v on the unit ball: the dual norm of v."""
    return float(geometry.length(v, {1.0: math.inf, 2.0: 2.0, math.inf: 1.0}[norm]))


class Caps:
    """t ↦ P[z·v ≥ t], for z drawn from the kernel on the unit ball and a unit vector v, padded with zeros to d.

    It is `exact` for the uniform kernel on a round ball, and else comes from nodes. Its support is always exact.

    >>> Caps(np.ones(1), 1, 2, Kernel())(np.array([-2, -0.5, 0.5, 1])).round(9)
    array([1.  , 0.75, 0.25, 0.  ])
    """

    def __init__(self, v: np.ndarray, d: int, norm: float, kernel: Kernel) -> None:
        self.d, self.reach, self.exact = d, reach(v, norm), kernel.density is None and (norm == 2 or d == 1)
        if not self.exact:
            z, weight = ball_nodes(d, norm, kernel, min(_NODES, _NUMBERS // d))
            along = z[:, : len(v)] @ v
            order = np.argsort(-along)
            tail = np.cumsum(weight[order]) - weight[order] / 2
            self._table = np.r_[-self.reach, along[order][::-1], self.reach], np.r_[1, tail[::-1], 0]

    def __call__(self, t: np.ndarray) -> np.ndarray:
        if self.exact:  # the support comes from geometry, not from volumes that underflow
            cap = np.maximum(betaincc(0.5, (self.d + 1) / 2, np.minimum(t * t, 1)) / 2, SEEN)
            share = np.where(t < 0, 1 - cap, cap)
        else:
            share = np.minimum(np.interp(t, *self._table), 1)
        return np.where(t < self.reach, share, 0)
