"""Surrogate risks against their definitions, written out for CVXPY and as integrals of 0-1 risks."""

import json
import math
from itertools import pairwise

import cvxpy as cp
import numpy as np
import pytest
from oracles import PSIS, enumerated, faces, normal, random_space, risk
from scipy.integrate import quad
from scipy.special import entr

import varsolve as vs
from varsolve import losses
from varsolve.cli import main

# φ, C*_φ, and φ for CVXPY if it is convex.
LOSSES = {
    "logistic": (lambda a: np.logaddexp(0, -a), lambda e: entr(e) + entr(1 - e), lambda a: cp.logistic(-a)),
    "exponential": (lambda a: np.exp(-a), lambda e: 2 * np.sqrt(e * (1 - e)), lambda a: cp.exp(-a)),
    "hinge": (lambda a: np.maximum(1 - a, 0), lambda e: 2 * np.minimum(e, 1 - e), lambda a: cp.pos(1 - a)),
    "squared": (lambda a: np.maximum(1 - a, 0) ** 2, lambda e: 4 * e * (1 - e), lambda a: cp.pos(1 - a) ** 2),
    "sigmoid": (lambda a: (1 - np.tanh(a / 2)) / 2, lambda e: np.minimum(e, 1 - e), None),
}
PHI, LEAST, CONVEX = ({name: entry[k] for name, entry in LOSSES.items() if entry[k]} for k in range(3))


def conic_optimum(space, loss, p, objective):
    K, site, *w = space
    f, total = cp.Variable(K.shape[1]), 0
    for sign, mass in zip((-1, 1), w, strict=True):
        ell = CONVEX[loss](sign * f)
        for i in np.flatnonzero(mass):
            z = cp.Variable(nonneg=True)
            j = np.flatnonzero(K[i])
            own = z + (cp.pos(ell[site[i]] - z) if objective == "modified" else 0)
            others = j[j != site[i]] if objective == "modified" else j
            cost = own + (K[i, others] @ cp.pos(ell[others] - z) / p if len(others) else 0)
            total += mass[i] * (cp.maximum(ell[site[i]], cost) if objective == "max" else cost)
    return cp.Problem(cp.Minimize(total)).solve(solver="CLARABEL")


def layer_cake(space, f, phi, psi, modified):
    """Return ∫ (the 0-1 risk of each class when {ℓ > t} is wrong) dt."""
    K, site, w0, w1 = space
    total = 0
    for ell, mass in (phi(-f), w0), (phi(f), w1):
        heights = np.unique(np.r_[0, ell])
        for low, high in pairwise(heights):
            lost = mass.sum() * risk((K, site, mass, 0 * mass), (ell > low) * 1.0, psi, modified)
            total += lost * (high - low) if lost else 0
    return total


@pytest.mark.parametrize("objective", ["modified", "original", "max"])
@pytest.mark.parametrize(("seed", "loss", "p"), [(k, name, p) for k, name in enumerate(CONVEX) for p in (0.3, 1.5)])
def test_both_methods_match_the_definition(seed, loss, p, objective):
    space = random_space(seed)
    if loss == "exponential":  # the plain programme is off by 1e-5 where the best score is infinite
        space = (0.92 * space[0] + 0.01, *space[1:])
    expected = conic_optimum(space, loss, p, objective)
    for method in "auto", "cvxpy":
        solution = vs.solve(vs.Problem.from_kernel(*space), loss=loss, p=p, objective=objective, method=method)
        assert solution.status == "optimal"
        assert solution.risk == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("objective", ["modified", "original"])
@pytest.mark.parametrize("name", PSIS)
def test_one_solve_serves_every_loss_under_every_concave_psi(name, objective):
    (settings, psi), modified = PSIS[name], objective == "modified" or name == "adversarial"
    tol = 1e-3 if name == "smooth" else 1e-10
    for seed in range(3):
        space = random_space(seed)
        first = vs.solve(vs.Problem.from_kernel(*space), loss="logistic", objective=objective, tol=tol, **settings)
        for loss, phi in PHI.items():
            solution = first.with_loss(loss)
            assert solution.risk == pytest.approx(layer_cake(space, solution.f, phi, psi, modified), abs=1e-9)
            assert solution.gap <= tol or (name == "smooth" and loss != "logistic")  # chords suit the first loss
        assert first.with_loss("zero-one").risk == pytest.approx(enumerated(space, psi, modified), abs=tol)


def test_the_training_objective_lies_strictly_between_the_others():
    K = [[0, 0.5, 0.5], [0.25, 0.5, 0.25], [0.25, 0.25, 0.5]]
    problem = vs.Problem.from_kernel(K, [0, 1, 2], [0.25, 0, 0.25], [0, 0.5, 0])
    low, middle, high = (vs.solve(problem, p=1, loss="hinge", objective=o) for o in ("original", "max", "modified"))
    assert (middle.risk, high.risk) == pytest.approx((13 / 16, 7 / 8), abs=1e-7)
    assert low.risk < middle.risk - 0.01
    with pytest.raises(vs.InputError, match="with_loss needs"):
        middle.with_loss("logistic")


@pytest.mark.parametrize("loss", PHI)
def test_no_perturbation_gives_the_classical_risk(loss):
    rho = normal(-0.5, 1), normal(0.5, 1)
    problem = vs.Problem.from_densities(*rho, [[-8, 8]], eps=0)
    density = lambda x: (rho[0](np.array([[x]])) + rho[1](np.array([[x]])))[0] / 2  # noqa: E731
    expected = quad(lambda x: density(x) * LEAST[loss](1 / (1 + math.exp(-x))), -8, 8, points=[0])[0]
    solution = vs.solve(problem, loss=loss)
    assert solution.risk == pytest.approx(expected, abs=1e-5)
    assert solution.bayes_risk == pytest.approx(solution.risk, abs=1e-12)
    assert solution.constant_risk == pytest.approx(LEAST[loss](0.5))


def test_extreme_odds_keep_their_digits_and_infinite_scores_cost_nothing():
    K = [[0.5, 0.5, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    problem = vs.Problem.from_kernel(K, [0, 1, 2, 3], [1e-40, 0, 1, 0], [0, 1, 1e-200, 1])
    solution = vs.solve(problem, psi="adversarial", loss="exponential")
    assert solution.logit[1:] == pytest.approx([40 * math.log(10), -200 * math.log(10), math.inf])
    assert solution.risk == pytest.approx(2e-20 / 3, rel=1e-9, abs=0)
    assert solution.predict([1, 2, 3]).tolist() == [1, 0, 1]


@pytest.mark.parametrize("seed", range(30))
def test_masses_of_all_sizes_leave_no_gap(seed):
    K, site, w0, w1 = random_space(seed, 25, 20)
    solution = vs.solve(vs.Problem.from_kernel(K, site, w0**12, w1**12), p=0.2, loss="logistic")
    for other in map(solution.with_loss, PHI):
        assert other.gap <= 1e-10


@pytest.mark.parametrize("name", PHI)
def test_a_function_gives_what_its_name_does(name):
    eta = np.array([1e-9, 0.01, 0.3, 0.5, 0.77, 1 - 1e-6])
    assert losses.Decreasing(PHI[name]).least(1 - eta, eta) == pytest.approx(LEAST[name](eta), abs=1e-9)
    assert losses.as_loss(name).least(1 - eta, eta) == pytest.approx(LEAST[name](eta), abs=1e-12)
    problem = vs.Problem.from_kernel(*random_space(1))
    assert vs.solve(problem, loss=PHI[name]).risk == pytest.approx(vs.solve(problem, loss=name).risk, abs=1e-9)


def test_a_loss_that_is_not_convex_or_takes_one_number():
    eta = np.array([0, 0.2, 0.6, 1])
    savage = losses.Decreasing(lambda a: 1 / (1 + math.exp(a)) ** 2)
    assert savage.least(1 - eta, eta) == pytest.approx(eta * (1 - eta), abs=1e-12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "logistik"}, "logistic"),
        ({"loss": lambda a: (1 - a) ** 2}, "must not increase"),
        ({"loss": lambda a: 1 + np.exp(-a)}, "tend to 0"),
        ({"loss": lambda a: -np.log(a)}, "NaN"),
        ({"loss": "hinge", "psi": "step"}, "concave psi"),
        ({"loss": "hinge", "method": "gradient"}, "only the 0-1 loss"),
        ({"loss": "hinge", "hypothesis": "linear"}, "0-1 loss only"),
        ({"loss": "sigmoid", "objective": "max"}, "needs the loss"),
        ({"loss": "hinge", "objective": "max", "method": "cut"}, "'auto' or 'cvxpy'"),
    ],
)
def test_what_cannot_be_solved_is_refused_by_name(settings, message):
    with pytest.raises(vs.InputError, match=message):
        vs.solve(vs.Problem.from_kernel(*random_space(0)), **settings)


def test_a_saved_solution_still_serves_every_loss(tmp_path, capsys):
    flags = ["--problem", "example5", "--psi", "adversarial", "--loss", "logistic", "--json", "--out", str(tmp_path)]
    assert main(["solve", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["risk"] == pytest.approx(0.6 * LEAST["logistic"](2 / 3))
    solution = vs.load_solution(tmp_path)
    assert solution.with_loss("exponential").risk == pytest.approx(0.6 * LEAST["exponential"](2 / 3))
    assert solution.decision_function([1.5]) == pytest.approx([math.log(2)])


@pytest.mark.parametrize("first", ["hinge", "squared"])
def test_a_second_loss_on_cells_brackets_the_exact_faces(first):
    x, y = np.random.default_rng(4).random(8), np.arange(8) % 2
    exact = vs.solve(vs.Problem.from_kernel(*faces(x, y, 1.0 + 4 * y, 0.3)), p=0.5, loss="logistic")
    solution = vs.solve(vs.Problem.from_points(x, y, 1 + 4 * y, eps=0.3), p=0.5, loss=first)
    for loss in [*PHI, "zero-one"]:
        other, expected = solution.with_loss(loss), exact.with_loss(loss).risk
        assert other.mesh_error_proved and other.risk - other.mesh_error - 1e-9 <= expected <= other.risk + 1e-9
    assert solution.with_loss("logistic").risk == pytest.approx(exact.risk, abs=1e-5)


@pytest.mark.parametrize("both", [False, True])
def test_the_training_objective_on_points_brackets_the_exact_faces(both):
    rng, settings = np.random.default_rng(7), {"p": 0.9, "loss": "logistic", "objective": "max"}
    x, w = rng.random(5), rng.integers(1, 9, (2, 5)) * (1.0 if both else np.arange(5) % 2 == [[0], [1]])
    K, site = faces(x, np.zeros(5), np.ones(5), 0.3)[:2]
    expected = conic_optimum((K, site, *w / w.sum()), **settings)
    solution = vs.solve(vs.Problem.from_points(np.r_[x, x], np.arange(10) // 5, w.ravel(), eps=0.3), **settings)
    assert solution.risk - solution.mesh_error - 1e-6 <= expected <= solution.risk + 1e-6
    assert both or solution.mesh_error < 1e-6


def test_the_training_objective_classifies_new_points_in_four_dimensions():
    X, settings = np.random.default_rng(0).normal(size=(4, 4)) * 0.15, {"loss": "logistic", "objective": "max"}
    problem = vs.Problem.from_points(X, [0, 1, 0, 1], eps=0.5)
    solution = vs.solve(problem, p=0.9, **settings)
    scored = vs.score(problem, solution.decision_function, p=0.9, **settings)
    assert scored.risk == pytest.approx(solution.risk, abs=5e-3)
    with pytest.raises(vs.LimitError, match="both labels"):
        vs.solve(problem.with_points(X[:1], [1]), **settings)


@pytest.mark.parametrize(("p", "route"), [(0.3, "cut"), (2, "cvxpy")])
def test_max_on_a_mesh_is_solved_by_cuts_where_they_prove_it(p, route):
    x = np.linspace(-1, 1, 60)
    problem = vs.Problem.from_densities(np.exp(-8 * (x + 0.3) ** 2), np.exp(-8 * (x - 0.3) ** 2), [[-1, 1]], eps=0.2)
    auto, conic = (vs.solve(problem, p=p, objective="max", loss="logistic", method=m) for m in ("auto", "cvxpy"))
    assert (auto.method, auto.status) == (route, "optimal")
    assert auto.risk == pytest.approx(conic.risk, abs=2e-6)


def test_max_keeps_the_bounds_of_the_cuts_if_the_conic_programme_does_not_fit():
    problem = vs.Problem.from_densities(*np.random.default_rng(0).random((2, 24, 24)), [[-1, 1]] * 2, eps=0.3)
    with pytest.warns(UserWarning, match="coarser mesh"):
        solution = vs.solve(problem, p=2, objective="max", loss="logistic", max_memory=400e6)
    assert (solution.method, solution.status) == ("cut", "bounded")


def test_a_sweep_under_max_may_change_its_mesh():
    rho = [lambda x, mean=mean: np.exp(-8 * (x[:, 0] - mean) ** 2) for mean in (-0.3, 0.3)]
    problem, settings = vs.Problem.from_densities(*rho, [[-2, 2]], eps=0.2), {"objective": "max", "loss": "logistic"}
    points = vs.sweep(problem, p=[0.01, 1.2], **settings)
    assert points.column("risk") == pytest.approx([vs.solve(problem, p=p, **settings).risk for p in (0.01, 1.2)])
