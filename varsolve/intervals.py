"""Confidence intervals for the mean of a sample."""

import math
from statistics import NormalDist

LEVEL = 0.95


def wilson(mean: float, n: float) -> tuple[float, float]:
    """Return Wilson's interval for the mean of n values in [0, 1], which vary no more than 0s and 1s do.

    >>> [round(end, 4) for end in wilson(0.0, 20)]
    [0.0, 0.1611]
    """
    spread = NormalDist().inv_cdf((1 + LEVEL) / 2) ** 2 / n
    centre, half = mean + spread / 2, math.sqrt(spread * (max(mean * (1 - mean), 0) + spread / 4))
    return max(min((centre - half) / (1 + spread), mean), 0.0), min(max((centre + half) / (1 + spread), mean), 1.0)
