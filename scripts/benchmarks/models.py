"""How much of a model's adversarial risk the search of `score` finds, beside plain attacks.

The data is scikit-learn's 357 digits 3 and 8, in 64 dimensions. A higher risk is a stronger search. The baseline is
PGD with 3 starts of 100 steps for the network, and 5,000 random points of the rim, or corners, for a black box. The
exact risk is known for the linear model, which the search sees only as labels. Times are without the solve.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import Work, heading, measure_all, row, sized
from varsolve import Problem
from varsolve.scoring import held_out

BALLS = {2: 0.6, np.inf: 0.12}
SEED = 2031


def network(X: np.ndarray, y: np.ndarray) -> torch.nn.Module:
    layers = [torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 128), torch.nn.ReLU()]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(128, 2))
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(200):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(torch.tensor(X).float()), torch.tensor(y)).backward()
        optimiser.step()
    return model


def pgd(model: torch.nn.Module, X: np.ndarray, y: np.ndarray, norm: float) -> float:
    x, sign, eps = torch.tensor(X).float(), torch.tensor(2.0 * y - 1), BALLS[norm]
    lost = torch.zeros(len(x), dtype=torch.bool)
    for start in range(3):
        move = (start > 0) * eps / 8 * (2 * torch.rand_like(x) - 1)
        for step in range(100):
            margin = sign * model(x + move.requires_grad_()).diff()[:, 0]
            lost |= margin < 0
            (slope,) = torch.autograd.grad(margin.sum(), move)
            slope = torch.nn.functional.normalize(slope) if norm == 2 else slope.sign()
            move = move.detach() - 0.3 * eps * (1 - step / 100) * slope
            move = move.renorm(2, 0, eps) if norm == 2 else move.clamp(-eps, eps)
    return lost.double().mean().item()


def at_random(predict: Callable[[np.ndarray], np.ndarray], X: np.ndarray, y: np.ndarray, norm: float) -> float:
    rng, left = np.random.default_rng(SEED), np.flatnonzero(predict(X) == y)
    for _ in range(20):
        z = rng.normal(size=(250, X.shape[1]))
        z = BALLS[norm] * (z / np.linalg.norm(z, axis=1, keepdims=True) if norm == 2 else np.sign(z))
        labels = predict((X[left, None] + z).reshape(-1, X.shape[1])).reshape(len(left), -1)
        left = left[(labels == y[left, None]).all(axis=1)]
    return 1 - len(left) / len(y)


def _job(contender: str, kind: str, norm: float) -> Work:
    torch.manual_seed(SEED)
    X, digit = load_digits(return_X_y=True)
    X, y = X[np.isin(digit, [3, 8])] / 16, (digit[np.isin(digit, [3, 8])] == 8).astype(int)
    fit: Any = {
        "linear": LogisticRegression().fit,
        "forest": RandomForestClassifier(30, random_state=SEED).fit,
        "network": network,
    }[kind]
    model, problem = fit(X, y), Problem.from_points(X, y, eps=BALLS[norm], norm=norm)
    if contender == "baseline":
        return partial(pgd, model, X, y, norm) if kind == "network" else partial(at_random, model.predict, X, y, norm)
    hidden = contender == "search" and kind == "linear"
    return lambda: held_out(problem, model.predict if hidden else model, problem, psi="adversarial").risk


def models() -> None:
    """Three models in two balls. No memory is reported, so the contenders share a process."""
    heading("model", "ball", "`score`", "baseline", "exact")
    for kind in "linear", "forest", "network":
        for norm, eps in list(BALLS.items())[: sized(2, 1)]:
            jobs = [partial(_job, who, kind, norm) for who in ["search", "baseline", "exact"][: 2 + (kind == "linear")]]
            cells = [f"{run.value:.3f} in {run.time}" for run in measure_all(jobs, [120] * len(jobs))]
            row(kind, f"ℓ{norm:g}, ε = {eps}", *[*cells, ""][:3])
