"""Invariants, and the ends of every range, on each kind of input."""

import numpy as np
import pytest
from oracles import random_space

import varsolve as vs

KINDS = ["atoms", "functions", "arrays"]


def make(kind, seed=0, eps=0.15, classes=(0, 1), priors=(1, 1), d=1, **options):
    """Return a problem on [0, 1]^d that gives each class one of two random distributions, and each the given prior."""
    rng = np.random.default_rng(seed)
    if kind == "atoms":
        X, w = rng.random((2, 5, d)), rng.dirichlet(np.ones(5), 2)
        weights = np.concatenate([prior * w[k] for k, prior in zip(classes, priors, strict=True)])
        return vs.Problem.from_points(
            np.concatenate(X[list(classes)]), np.repeat([0, 1], 5), weights, eps=eps, **options
        )
    if kind == "arrays":
        rho = rng.dirichlet(np.full((40 // d**2) ** d, 0.2), 2).reshape(2, *[40 // d**2] * d)
        densities = [prior * rho[k] for k, prior in zip(classes, priors, strict=True)]
    else:
        phase = rng.random(2)
        densities = [
            lambda x, k=k, prior=prior: prior * (1 + np.sin(2 * np.pi * (x.sum(axis=1) + phase[k])))
            for k, prior in zip(classes, priors, strict=True)
        ]
    return vs.Problem.from_densities(*densities, [[0, 1]] * d, eps=eps, **options)


def optimum(problem, **settings):
    solution = vs.solve(problem, **settings)
    assert solution.status == "optimal"
    return solution.risk


@pytest.fixture(params=[(kind, seed) for kind in [*KINDS, "space"] for seed in (0, 1)], ids=str)
def pair(request):
    """A problem, the same with its classes swapped, and settings that keep its mesh small."""
    kind, seed = request.param
    if kind == "space":
        K, site, w0, w1 = random_space(seed)
        return vs.Problem.from_kernel(K, site, w0, w1), vs.Problem.from_kernel(K, site, w1, w0), {}
    return make(kind, seed), make(kind, seed, classes=(1, 0)), {"mesh": 100} if kind == "functions" else {}


@pytest.mark.parametrize("psi", ["cvar", "linear", "adversarial"])
def test_swapping_the_classes_changes_nothing(pair, psi):
    problem, swapped, mesh = pair
    assert optimum(problem, psi=psi, **mesh) == pytest.approx(optimum(swapped, psi=psi, **mesh), abs=1e-6)


@pytest.mark.parametrize("objective", ["modified", "original"])
def test_the_risk_falls_with_p(pair, objective):
    problem, _, mesh = pair
    risks = [optimum(problem, p=p, objective=objective, **mesh) for p in (1e-12, 0.01, 0.2, 1, 5)]
    assert (np.diff(risks) <= 1e-6).all()
    assert risks[0] == pytest.approx(optimum(problem, psi="ess-sup", objective=objective, **mesh), abs=1e-6)


@pytest.mark.parametrize("p", [0.05, 0.7, 3])
def test_the_risks_are_ordered(pair, p):
    problem, _, mesh = pair
    modified = vs.solve(problem, p=p, **mesh)
    assert optimum(problem, p=p, objective="original", **mesh) <= modified.risk + 1e-6
    assert modified.bayes_risk - 1e-6 <= modified.risk <= optimum(problem, psi="adversarial", **mesh) + 1e-6
    assert modified.risk <= modified.constant_risk + 1e-6
    assert modified.standard_risk + modified.perimeter == pytest.approx(modified.risk)


def test_a_second_run_returns_the_same_classifier(pair):
    problem, _, mesh = pair
    assert np.array_equal(vs.solve(problem, **mesh).labels, vs.solve(problem, **mesh).labels)


@pytest.mark.parametrize("kind", KINDS)
def test_the_adversarial_risk_grows_with_eps(kind):
    risks = [optimum(make(kind, eps=eps), psi="adversarial") for eps in (0, 0.01, 0.03, 0.1, 0.3, 1)]
    assert (np.diff(risks) >= -1e-6).all()
    assert risks[-1] == pytest.approx(0.5, abs=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_the_unit_of_mass_does_not_matter(kind, factor):
    assert optimum(make(kind, priors=(factor, factor))) == pytest.approx(optimum(make(kind)), abs=1e-6)


@pytest.mark.parametrize("method", ["cut", "cvxpy", "gradient"])
@pytest.mark.parametrize(
    ("problem", "bayes"),
    [
        (vs.Problem.from_points([0, 0, 0, 1, 2], [0, 1, 1, 0, 1], eps=0), 0.2),
        (vs.Problem.from_densities([3, 1, 0, 1], [1, 2, 2, 0], [[0, 1]], eps=0), 0.2),
        (vs.Problem.from_densities(lambda x: x, lambda x: 1 - x, [[0, 1]], eps=0), 0.25),
    ],
    ids=["atoms", "arrays", "functions"],
)
@pytest.mark.filterwarnings("ignore:the gap")
def test_no_perturbation_is_the_bayes_problem(problem, bayes, method):
    for settings, factor in (
        ({}, 1),
        ({"psi": "adversarial"}, 1),
        ({"p": 4}, 1),
        ({"p": 4, "objective": "original"}, 0.25),
    ):
        assert vs.solve(problem, method=method, **settings).risk == pytest.approx(factor * bayes, abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("psi", ["cvar", "adversarial"])
@pytest.mark.parametrize("eps", [20, 1e9, 1e100])
def test_a_huge_ball_leaves_only_the_heavier_class(kind, d, psi, eps):
    solution = vs.solve(make(kind, eps=eps, priors=(3, 7), d=d), psi=psi)
    assert solution.status == "optimal"
    assert solution.risk == pytest.approx(0.3, abs=1e-4)
    assert solution.predict(np.full((1, d), 0.5)) == 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("psi", ["cvar", "adversarial"])
@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("method", ["cut", "cvxpy", "gradient"])
def test_one_empty_class_costs_nothing(kind, psi, label, method):
    solution = vs.solve(make(kind, priors=(1 - label, label)), psi=psi, method=method)
    assert (solution.risk, solution.status) == (0, "optimal")
    assert (solution.predict([-5, 0.5, 5]) == label).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("settings", [{}, {"psi": "adversarial"}, {"p": 3}, {"p": 1e-12}], ids=str)
@pytest.mark.parametrize("prior", [0.5, 0.3])
def test_identical_classes_cost_the_lighter_prior(kind, settings, prior):
    problem = make(kind, classes=(0, 0), priors=(prior, 1 - prior))
    assert optimum(problem, **settings) == pytest.approx(prior, abs=1e-6)
