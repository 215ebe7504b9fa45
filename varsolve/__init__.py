"""Certified optimal robust classifiers.

>>> import varsolve as vs
>>> solution = vs.solve(vs.load_problem("two_points"), psi="cvar", p=0.05)
>>> round(solution.risk, 5), solution.status
(0.37386, 'optimal')

[G] is Bungert, García Trillos, Jacobs, McKenzie, Nikolić and Wang, arXiv:2305.18779.
[S] is Frank and Niles-Weed, arXiv:2206.09098.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0.dev0"

# Names load on first use, so that `varsolve --help` imports nothing heavy.
_HOMES = {
    "Concave": "psi",
    "Cut": "engines.cut",
    "Cvar": "psi",
    "Cvxpy": "engines.relaxation",
    "FullAttack": "attacks",
    "Gaussian": "kernels",
    "Gradient": "engines.gradient",
    "InputError": "errors",
    "Kernel": "kernels",
    "LimitError": "errors",
    "Loss": "losses",
    "Monotone": "psi",
    "PiecewiseLinear": "psi",
    "Problem": "problem",
    "Score": "scoring",
    "Solution": "solution",
    "Sweep": "sweeps.result",
    "SweepPoint": "sweeps.result",
    "Step": "psi",
    "load_problem": "io.problems",
    "load_solution": "io.solutions",
    "prob_j": "functionals.risks",
    "prob_per": "functionals.risks",
    "prob_r": "functionals.risks",
    "prob_s": "functionals.risks",
    "prob_t": "functionals.risks",
    "prob_tv": "functionals.risks",
    "r_adv": "functionals.risks",
    "r_psi": "functionals.risks",
    "r_std": "functionals.risks",
    "s_psi": "functionals.risks",
    "score": "scoring",
    "sigma_psi": "functionals.tension",
    "solve": "solver",
    "sweep": "sweeps",
    "t_psi": "functionals.risks",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'varsolve' has no attribute {name!r}")
    return getattr(import_module(f"varsolve.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
