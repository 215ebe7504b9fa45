"""Seeded problems that are meant to be awkward, each with what is known about it without varsolve."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import combinations, product

import numpy as np
from oracles import normal, positive

import varsolve as vs
from varsolve.discretize import needs_cells
from varsolve.psi import as_psi

LOSSES = {
    "zero-one": lambda margin: 1.0 * (margin < 0),
    "logistic": lambda margin: np.logaddexp(0, -margin),
    "exponential": lambda margin: np.exp(-margin),
    "hinge": lambda margin: np.maximum(1 - margin, 0),
    "squared": lambda margin: np.maximum(1 - margin, 0) ** 2,
    "sigmoid": lambda margin: (1 - np.tanh(margin / 2)) / 2,
}


@dataclass
class Case:
    problem: vs.Problem
    settings: dict
    psi: Callable  # Ψ written out
    terms: list | None  # pairs (c, p) with Ψ = Σ c·min(t/p, 1), if there are such
    continuum: tuple | None = None  # a finite space with the optimum of the problem itself, if one is known

    @property
    def own_site(self):
        return self.settings["objective"] != "original" or self.settings["psi"] == "adversarial"


def pick(rng, *options):
    return options[rng.integers(len(options))]


def masses(rng, shape):
    """Return masses (2, *shape) with gaps: tied, plain, or hundreds of orders apart, and now and then of one class."""
    w = pick(rng, np.ones, rng.random, rng.random, lambda size: rng.integers(1, 4, size) * 1.0)((2, *shape))
    w *= 10.0 ** -(pick(rng, 0, 0, 0, 6, 20, 200) * rng.random(w.shape) ** 3)
    w *= pick(rng, rng.random(w.shape) < 0.7, *[rng.permuted(np.indices(w.shape)[0] > 0, axis=0)] * 2)
    w /= np.maximum(w.reshape(2, -1).sum(axis=1), 1e-300).reshape(2, *[1] * len(shape)) ** pick(rng, 0, 1)
    w[rng.integers(2)] *= pick(rng, *[1] * 12, 1e-3, 1e-12, 0)
    w.flat[rng.integers(w.size)] += not w.any()
    return w * pick(rng, 1, 1, 1, 1e-100, 1e100)


def concave(rng):
    """Return the settings of a concave Ψ, the function, and its terms."""
    kind = pick(rng, *["cvar"] * 5, "linear", "ess-sup", "adversarial", "knots", "knots", "root")
    if kind == "root":
        return {"psi": np.sqrt, "tol": 1e-4}, np.sqrt, None
    p = pick(rng, 0.05, 0.125, 0.25, 0.5, 1, 3, rng.random(), 10 ** rng.uniform(-14, 0), 1e-300, 1e9)
    terms = {"cvar": [(1, p)], "linear": [(1, 1)]}.get(kind, [(1, 0)])
    if kind == "knots":
        terms = [(c, pick(rng, 0, 1e-4, 0.25, 1, rng.random())) for c in rng.dirichlet([1] * 3)[: rng.integers(1, 4)]]

    def psi(t):
        return sum(c * (np.minimum(t, p) / p if p else positive(t)) for c, p in terms)

    if kind == "knots":
        jump = sum(c for c, p in terms if p == 0)
        kind = [(0, jump), *((t, psi(np.float64(t))) for t in sorted({p for _, p in terms if p} | {1}))]
    return {"psi": kind} | ({"p": p} if kind == "cvar" else {}), psi, terms


def not_concave(rng):
    p = pick(rng, 0.05, 0.25, 0.5, 0.9, 1e-9, rng.random())
    knots = [(0, 0), (0.25, 0.1), (0.25, 0.5), (1, 1)]
    return pick(
        rng,
        *[({"psi": "step", "p": p}, lambda t: positive(t - p * (1 + 1e-12)), None)] * 3,
        ({"psi": np.square}, np.square, None),
        ({"psi": knots}, lambda t: np.where(t > 0.25 * (1 + 1e-12), (1 + 2 * t) / 3, 0.4 * t), None),
    )


def support_only(rng):
    return {"psi": pick(rng, "adversarial", "adversarial", "ess-sup")}, positive, [(1, 0)]


def space(rng, settings):
    n, m = rng.integers(1, 10, 2)
    K = pick(rng, np.ones, rng.random)((n, m)) * 10.0 ** -(pick(rng, 0, 0, 12, 250) * rng.random((n, m)) ** 3)
    K *= rng.random((n, m)) < pick(rng, 0.2, 0.5, 1)
    K[np.arange(n), rng.integers(m, size=n)] = 1
    given = K / K.sum(axis=1, keepdims=True), rng.integers(m, size=n), *masses(rng, [n])
    return vs.Problem.from_kernel(*given), given


def frame(rng, d):
    """Return a unit of length and an origin, by which whole numbers stay exact."""
    unit = 2.0 ** pick(rng, 0, 0, -3, -40, 40, -200, 200)
    return unit, unit * rng.integers(-1, 2, d) * pick(rng, 0, 0, 2.0**10, 2.0**30)


def perturbation(rng, settings):
    kernel = "uniform" if settings["psi"] == "adversarial" else pick(rng, *["uniform"] * 3, "gaussian", "remark11")
    return {"norm": pick(rng, 1, 2, np.inf), "closed": pick(rng, False, True), "kernel": kernel}


def mesh(rng, settings):
    d = pick(rng, 1, 1, 2, 2, 3)
    shape = rng.integers(1, {1: 40, 2: 8, 3: 4}[d], d)
    unit, origin = frame(rng, d)
    sides = shape * pick(rng, 1, 1, rng.integers(1, 4, d))
    eps = pick(rng, 0, 1e-9, 0.5, 1, 1.5, *rng.uniform(0, {1: 20, 2: 3.5, 3: 1.8}[d], 4))
    bounds = np.c_[origin, origin + unit * sides]
    problem = vs.Problem.from_densities(
        *(w := masses(rng, shape)), bounds, eps=unit * eps, **perturbation(rng, settings)
    )
    if rng.random() < 0.2:
        X = origin + unit * rng.integers(-2, 2 * sides + 3, (3, d)) / 2
        problem = problem.with_points(X, rng.integers(2, size=3), w.sum() * rng.random(3) / 3)
    return problem, None


def wide_mesh(rng, settings):
    """Return a mesh whose ball is wide enough for coarser meshes to go first."""
    w, eps = masses(rng, rng.integers(6, 15, 2)), rng.uniform(4.5, 7)
    return vs.Problem.from_densities(*w, [[0, n] for n in w.shape[1:]], eps=eps, norm=pick(rng, 1, 2, np.inf)), None


def points(rng, settings, dimensions=(1, 1, 2, 2, 3), most=6):
    """Return atoms on a lattice, where they repeat and their balls touch, or on a much finer one."""
    d, n, fine = pick(rng, *dimensions), max(rng.integers(1, most + 1, 2)), pick(rng, 1, 1, 1024)
    Z, w = rng.integers(0, pick(rng, 3, 6) * fine, (n, d)), masses(rng, [n])
    ball, (unit, origin) = perturbation(rng, settings), frame(rng, d)
    apart = np.linalg.norm(Z[0] - Z[-1], ball["norm"])
    diameter = pick(rng, int(apart), int(apart), int(apart) + 1, int(apart * 1.5), int(apart * 3), 2 * fine, 10**6)
    Z[n // 2] += pick(rng, *[0] * 7, 10**8)  # an outlier
    unit *= pick(rng, 1, 0.1) if abs(origin).max() < 1e4 * unit else 1  # balls that touch in decimals touch
    X, y = np.tile(origin + unit * Z, (2, 1)), np.arange(2).repeat(n)
    problem = vs.Problem.from_points(X, y, w.ravel(), eps=unit * diameter / 2, **ball)
    Z, which = np.unique(Z, axis=0, return_inverse=True)
    w = np.stack([np.bincount(which, row) for row in w / w.sum()])
    K = exact_kernel(Z[w.any(axis=0)], w := w[:, w.any(axis=0)], diameter, settings["psi"], **ball)
    return problem, None if K is None else (K, np.arange(len(K)), *w)


def uniform_cells(rng, settings):
    problem, continuum = points(rng, settings)
    if needs_cells(problem, as_psi(settings["psi"])):
        settings["cells_per_eps"] = pick(rng, 10 ** -rng.uniform(0, 20), 0.5, 1, 2, 2.7)
    return problem, continuum


def functions(rng, settings):
    d = pick(rng, 1, 1, 2, 3)
    unit, origin = frame(rng, d)
    settings["mesh"] = rng.integers(1, {1: 100, 2: 12, 3: 4}[d])
    bells = [normal(origin + unit * rng.random(d), unit * 10 ** rng.uniform(-1, 1)) for _ in range(2)]
    bounds, eps = np.c_[origin, origin + unit * rng.uniform(0.5, 1, d)], unit * pick(rng, 0, 1e-30, *rng.random(4) / 3)
    return vs.Problem.from_densities(*bells, bounds, eps=eps, **perturbation(rng, settings)), None


def cloud(rng, settings):
    return points(rng, settings, (1, 2, 3, 5, 20, 70), pick(rng, 6, 40))


def samples(rng, settings):
    return points(rng, settings, (4, 5, 9), 4)


def exact_kernel(Z, w, diameter, psi, norm, closed, kernel):
    """Return K for the whole-numbered points Z, with the points themselves as first sites; None if it is not known."""
    n, d = Z.shape
    if diameter == 0:
        return np.eye(n)
    power, shift = 2 if norm == 2 else 1, abs(Z[:, None] - Z)
    far = shift.max(axis=2) if norm == np.inf else (shift**power).sum(axis=2)
    if psi in ("adversarial", "ess-sup"):  # a site for each pair of balls that meet
        meet = far < diameter**power + (closed and psi == "adversarial")
        K = np.array([np.isin(range(n), pair) for pair in zip(*np.nonzero(np.triu(meet)), strict=True)]).T * 1.0
        K /= K.sum(axis=1, keepdims=True)
    elif kernel != "gaussian" and (norm == np.inf or d == 1 or (norm, d) == (1, 2)):
        K = boxes(Z @ [[1, 1], [1, -1]] if (norm, d) == (1, 2) else Z, diameter)
    else:
        return None
    seen = (2**power * far < diameter**power + closed) * w.sum(axis=0)
    share = 0.5 * (kernel == "remark11")
    return np.c_[share * seen / seen.sum(axis=1, keepdims=True), (1 - share) * K]


def boxes(Z, side):
    """Return the share of each cube that lies in exactly each set of cubes, by inclusion and exclusion."""
    sets = [s for size in range(1, len(Z) + 1) for s in combinations(range(len(Z)), size)]

    @cache
    def only(s):
        common = np.prod([Fraction(max(side - int(extent), 0), side) for extent in np.ptp(Z[list(s)], axis=0)])
        return common and common - sum(only(t) for t in sets if set(s) < set(t))

    sets = [s for s in sets if only(s)]
    return np.array([float(only(s)) * (i in s) for i, s in product(range(len(Z)), sets)]).reshape(len(Z), -1)


def drawn(rng, source, psi, losses, settings):
    """Return a case from a source of problems, with one of the kinds `psi` and one of the `losses`."""
    named, function, terms = psi(rng)
    settings = named | {"objective": pick(rng, "modified", "original"), "loss": pick(rng, *losses)} | settings
    problem, continuum = source(rng, settings)
    return Case(problem, settings, function, terms, continuum)


def wild(rng):
    """Return a problem of any scale and settings of any kind, which need not go together."""

    def scale():
        return 10.0 ** pick(rng, 0, 0, 0, rng.uniform(-3, 3), rng.uniform(-18, 18), rng.uniform(-99, 99))

    d, n, unit = pick(rng, 1, 1, 2, 2, 3, 4, 30), pick(rng, 2, 3, 5, 12), scale()
    origin, sides = unit * scale() * rng.normal(size=d) * pick(rng, 0, 1), unit * np.array([scale() for _ in range(d)])
    sides = pick(rng, sides, np.full(d, unit))
    kernels = "gaussian", "remark11", vs.Gaussian(scale()), lambda z: 1.0 * (z[:, 0] > 0.5)
    ball = perturbation(rng, {"psi": None}) | {"eps": unit * scale() * rng.random()}
    ball["kernel"] = pick(rng, *["uniform"] * 4, *kernels)
    X, w = origin + sides * rng.random((n, d)).round(pick(rng, 1, 17)), masses(rng, [n])
    if d > 3 or rng.random() < 0.6:
        rows = np.tile(X, (2, 1)), np.repeat(["a", "b"], n), w.ravel()
        problem = vs.Problem.from_points(*rows, standardize=pick(rng, False, False, True), **ball)
    else:
        rho = pick(rng, masses(rng, rng.integers(1, 6, d)), [normal(x, sides * scale()) for x in X[:2]])
        problem = vs.Problem.from_densities(*rho, np.c_[origin, origin + sides], **ball)
        problem = problem.with_points(X[:2] * pick(rng, 1, scale()), [0, 1]) if rng.random() < 0.3 else problem
    settings = pick(rng, concave, concave, concave, not_concave)(rng)[0] | {"max_memory": 4e6}
    choices = {
        "loss": [*LOSSES, lambda margin: 1 / (1 + np.maximum(margin, -0.5)) ** 2],
        "objective": ["original", "max"],
        "method": ["cvxpy", "gradient"],
        "tol": [1e-300, 1e-12, 0.1, 1e9],
        pick(rng, "mesh", "cells_per_eps"): [1, 3, 10],
    }
    settings |= {key: pick(rng, *options) for key, options in choices.items() if rng.random() < 0.3}
    return problem, settings | ({"hypothesis": "linear"} if rng.random() < 0.03 else {})
