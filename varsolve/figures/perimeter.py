"""[G] Theorem 5: ProbPer/ε of a disc tends to σ_Ψ times its perimeter, weighted by ρ0 + ρ1."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import varsolve as vs
from varsolve.figures import style

RADIUS = 0.5
EPS = (0.2, 0.16, 0.12, 0.08, 0.05, 0.025)
PSIS: dict[str, dict[str, Any]] = {
    "CVaR, $p = 0.05$": {"psi": "cvar", "p": 0.05},
    "step, $p = 0.05$": {"psi": "step", "p": 0.05},
    "CVaR, $p = 0.5$": {"psi": "cvar", "p": 0.5},
    "linear": {"psi": "linear"},
}
LEVELS = np.r_[0.001, 0.01, 0.025, np.arange(1, 21) / 20]


def rho0(x: np.ndarray) -> float:
    return 1 / 8


def rho1(x: np.ndarray) -> np.ndarray:
    return 2.5 / np.pi * np.maximum(1 - np.square(x).sum(axis=1), 0) ** 4


def disc(x: np.ndarray) -> np.ndarray:
    return np.hypot(*x.T) < RADIUS


@cache
def numbers() -> dict[str, Any]:
    """Return ProbPer/(ε·Per) at each ε and σ_Ψ, both for each Ψ, and σ_Ψ along p for two families."""
    on_boundary = np.array([[RADIUS, 0]])  # the densities are constant along it
    local = 2 * np.pi * RADIUS * (rho0(on_boundary) + rho1(on_boundary)).item()
    ratios: dict[str, list[float]] = {name: [] for name in PSIS}
    for eps in EPS:
        problem = vs.Problem.from_densities(rho0, rho1, [[-1, 1]] * 2, eps=eps)
        for name, psi in PSIS.items():
            ratios[name].append(vs.prob_per(problem, disc, cells_per_eps=8 + 80 * eps, **psi) / eps / local)
    return {
        "local": local,
        "ratios": ratios,
        "sigma": {name: vs.sigma_psi(dimension=2, **psi) for name, psi in PSIS.items()},
        "along_p": {psi: [vs.sigma_psi(psi, p=p, dimension=2) for p in LEVELS] for psi in ("cvar", "step")},
    }


def draw() -> Figure:
    figure, found = style.page(3.1), numbers()
    limit, along = figure.subplots(1, 2, sharey=True, width_ratios=[1.35, 1])
    for curve, (name, psi) in zip(style.CURVES, PSIS.items(), strict=True):
        sigma = found["sigma"][name]
        limit.plot(EPS, found["ratios"][name], label=name, **curve)
        limit.hlines(sigma, 0, EPS[0], color=curve["color"], **style.LIMIT)
        limit.annotate(
            rf"$\sigma_\Psi$ = {sigma:.4f}", (EPS[0], sigma), (5, 0), textcoords="offset points", va="center"
        )
        along.plot(psi.get("p", 1), sigma, zorder=3, markersize=5, clip_on=False, **curve)
    limit.set(
        title=r"(a) A disc $A$, with $\mathrm{Per}(A) = \int_{\partial A}\, (\rho_0 + \rho_1)$ = "
        + f"{found['local']:.4f}",
        xlabel=r"$\varepsilon$",
        ylabel=r"$\mathrm{ProbPer}_\Psi(A)\ /\ (\varepsilon\ \mathrm{Per}(A))$",
        xlim=(0, 0.257),
        ylim=(-0.02, 1.16),
        xticks=np.arange(5) / 20,
    )
    limit.spines.bottom.set_bounds(0, EPS[0])
    for family, text, at in (
        ("cvar", r"CVaR, $\min(t/p, 1)$", (0.4, 0.6)),
        ("step", r"step, $\mathbf{1}_{t > p}$", (0.53, 0.05)),
    ):
        along.plot(LEVELS, found["along_p"][family], color=style.GREY, linestyle="-" if family == "cvar" else "-.")
        along.text(*at, text)
    along.set(title=r"(b) The limit $\sigma_\Psi$ in the plane", xlabel="$p$", ylabel=r"$\sigma_\Psi$", xlim=(0, 1))
    along.tick_params(labelleft=True)
    style.legend(figure, limit.get_lines())
    return figure
