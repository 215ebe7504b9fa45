"""The surface tension σ_Ψ: what a flat boundary costs for each unit of ε, density and area."""

import math
from typing import Any

import numpy as np

from varsolve import checks, geometry
from varsolve.errors import InputError
from varsolve.functionals.caps import Caps
from varsolve.kernels import as_kernel
from varsolve.psi import as_psi

_LEVELS = 2**20  # the midpoint rule is then within 5e-7 for any monotone Ψ, jumps included


def sigma_psi(
    psi: Any = "cvar",
    *,
    p: float | None = None,
    dimension: int,
    norm: float | str = 2,
    kernel: Any = "uniform",
    direction: Any = None,
) -> float:
    """σ_Ψ[v] = ∫₀^∞ Ψ(P[z·v ≥ t]) dt, for z drawn from the kernel on the unit ball: [G] Theorem 5.

    As ε → 0, ProbPer_Ψ(A)/ε tends to ∫_∂A σ_Ψ[−n]·ρ0 + σ_Ψ[n]·ρ1, with n the outer normal. The unit vector v is along
    `direction`, by default the first axis; it matters only if the kernel or the norm is not round.

    >>> round(sigma_psi("cvar", p=0.05, dimension=1), 6), round(sigma_psi("cvar", p=0.05, dimension=2), 6)
    (0.95, 0.883918)
    """
    function, d = as_psi(psi, p), checks.count(dimension, "dimension")
    v = np.ones(1) if direction is None else checks.lengths(direction, "direction").ravel()
    if direction is not None and (len(v) != d or not v.any()):
        raise InputError(f"direction must be a non-zero vector with {d} coordinates")
    caps = Caps(v / math.hypot(*v), d, geometry.Ball.checked(1, norm, False).norm, as_kernel(kernel))
    t = caps.reach * np.linspace(0, 1, 2**15) ** 2
    levels = (np.arange(_LEVELS) + 0.5) * (caps.reach / _LEVELS)
    return float(caps.reach * function(np.interp(levels, t, caps(t))).mean())
