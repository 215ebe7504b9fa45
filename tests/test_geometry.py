"""Atoms: norms, closed balls, kernels, ties, and the real risk of what `predict` returns."""

import math

import numpy as np
import pytest
from oracles import LENS, PSIS, ball_nodes, cvar, enumerated, faces, least_cover, normal_tail, real_risk

import varsolve as vs
from varsolve.geometry import volume_in_boxes

NORMS = [1, 2, math.inf]


def cloud(seed, n, d):
    rng = np.random.default_rng(seed)
    return rng.random((n, d)), np.arange(n) % 2, rng.random(n) + 0.1


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_volume_of_a_ball_in_a_box(d, norm):
    lo, hi = np.sort(np.random.default_rng(d).uniform(-1.3, 1.3, (2, 20, d)), axis=0)
    z = ball_nodes(d, math.inf, 60_000)
    z_in_ball = z[np.linalg.norm(z, norm, axis=1) < 1, None]
    counted = ((z_in_ball > lo) & (z_in_ball < hi)).all(axis=2).sum(axis=0) * 2**d / len(z)
    assert volume_in_boxes(lo, hi, norm) == pytest.approx(counted, abs=0.01)


@pytest.mark.parametrize(
    ("norm", "offset", "share"),
    [
        (1, [1.5, 0], 0.25**2),
        (1, [1, 0.5], 0.25 * 0.75),
        (1, [1.5, 0, 0], 0.25**3),
        (2, [1.8, 0], LENS),
        (2, [1, 1, 0.5], 11 / 128),  # (4 + r)(2 − r)²/16 at the distance r = 1.5
        ("inf", [1.5, 0.7], 0.25 * 0.65),
        ("inf", [1.5, 0.7, 1.1], 0.25 * 0.65 * 0.45),
    ],
)
def test_two_atoms_pay_for_their_overlap(norm, offset, share):
    problem = vs.Problem.from_points([np.zeros(len(offset)), offset], [0, 1], eps=1, norm=norm)
    solution = vs.solve(problem, p=0.5)
    assert solution.risk == pytest.approx(share, abs=1e-4)
    assert -1e-9 <= solution.risk - share <= solution.mesh_error + 1e-9


@pytest.mark.parametrize("name", PSIS)
def test_atoms_on_a_line_match_their_exact_faces(name):
    settings, psi = PSIS[name]
    for seed in range(3):
        X, y, w = cloud(seed, 5, 1)
        solution = vs.solve(vs.Problem.from_points(X, y, w, eps=0.15), **settings)
        assert solution.risk == pytest.approx(enumerated(faces(X[:, 0], y, w, 0.15), psi, True), abs=2e-6), seed


@pytest.mark.parametrize("method", ["cut", "cvxpy", "gradient"])
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("d", [1, 2, 3, 10])
def test_the_adversarial_optimum_is_a_vertex_cover(d, norm, method):
    X, y, w = cloud(d, 12, d)
    eps = np.quantile(np.linalg.norm(X[::2, None] - X[1::2], norm, axis=-1), 0.2 + 1e-3) / 2
    solution = vs.solve(vs.Problem.from_points(X, y, w, eps=eps, norm=norm), psi="adversarial", method=method, tol=1e-3)
    assert solution.risk == pytest.approx(least_cover(X, y, w, eps, norm))
    assert solution.mesh_error == 0
    z = np.random.default_rng(0).normal(size=(2000, d))
    z *= 0.9999 * eps / np.linalg.norm(z, norm, axis=1, keepdims=True)
    assert real_risk(solution.predict, X, y, w, z, lambda t: t > 0) == pytest.approx(solution.risk)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("d", [1, 2, 3])
def test_predict_has_the_risk_that_is_reported(d, norm):
    X, y, w = cloud(1, 6, d)
    solution = vs.solve(vs.Problem.from_points(X, y, w, eps=0.4, norm=norm), p=0.4, tol=1e-2)
    measured = real_risk(solution.predict, X, y, w, 0.4 * ball_nodes(d, norm, 20_000), cvar(0.4))
    assert measured == pytest.approx(solution.risk, abs=5e-3)
    assert solution.risk > 0.02


@pytest.mark.parametrize("shift", [0, 1e6])
@pytest.mark.parametrize("d", [1, 2])
def test_touching_balls_conflict_only_if_closed_and_adversarial(d, shift):
    X = np.c_[[0.1, 0.4], np.zeros((2, d - 1))] + shift
    for closed in False, True:
        problem = vs.Problem.from_points(X, [0, 1], eps=0.15, closed=closed)
        assert vs.solve(problem, psi="adversarial").risk == 0.5 * closed
        assert vs.solve(problem, psi="ess-sup").risk == 0
        assert vs.solve(problem, p=1e-12).risk == 0


@pytest.mark.parametrize("d", [1, 2, 3])
def test_balls_that_just_miss_cost_nothing(d):
    X = np.outer([0, 2 + 1e-7], np.ones(d) / math.sqrt(d))
    assert vs.solve(vs.Problem.from_points(X, [0, 1], eps=1), p=1e-6).risk == 0


def test_an_outlier_changes_only_the_total_mass():
    problem = vs.Problem.from_points([[-0.9, 0], [0.9, 0], [1e7, -1e7]], [0, 1, 1], eps=1)
    assert vs.solve(problem).risk == pytest.approx(20 * LENS / 3, abs=1e-6)


@pytest.mark.parametrize("settings", [{"psi": "adversarial"}, {"psi": "ess-sup"}, {"p": 0.05}], ids=str)
@pytest.mark.parametrize("method", ["cut", "cvxpy", "gradient"])
def test_tied_sites_are_filled_together(method, settings):
    X, y = np.arange(4.0)[:, None], np.array([0, 0, 1, 1])
    solution = vs.solve(vs.Problem.from_points(X, y, eps=0.6), method=method, tol=1e-3, **settings)
    assert solution.risk == pytest.approx(0.25)
    measured = real_risk(solution.predict, X, y, None, 0.6 * ball_nodes(1, 2, 2000), cvar(0.05))
    assert measured == pytest.approx(0.25, abs=5e-3)
    assert solution.predict([-50, 0, 3, 50]).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("psi", ["cvar", "adversarial"])
def test_predict_speaks_in_the_users_class_names(psi):
    solution = vs.solve(vs.Problem.from_points([[0, 0], [3, 0]], ["dog", "cat"], eps=1), psi=psi)
    X = [[-9, 2], [0.5, 0.5], [3, 0], [9, 9]]
    assert solution.predict(X).tolist() == ["dog", "dog", "cat", "cat"]
    assert np.sign(solution.decision_function(X)).tolist() == [1, 1, -1, -1]
    assert solution.predict(np.zeros((0, 2))).shape == (0,)


def _gaussian_tail(sigma):
    return (normal_tail(0.6 / sigma) - normal_tail(1 / sigma)) / (1 - 2 * normal_tail(1 / sigma))


@pytest.mark.parametrize(
    ("kernel", "tail"),
    [
        ("uniform", 0.2),
        ("gaussian", _gaussian_tail(0.5)),
        (vs.Gaussian(0.3), _gaussian_tail(0.3)),
        (lambda z: 7 * (1 - abs(z[:, 0])), 0.08),
        (vs.Kernel(lambda z: 1.0 * (abs(z[:, 0]) < 0.5)), 0),
        ("remark11", 0.1),
    ],
    ids=["uniform", "gaussian", "narrow", "tent", "half-ball", "remark11"],
)
def test_kernels_on_two_atoms(kernel, tail):
    # Under the linear Ψ the midpoint is a best boundary, so the risk is the kernel's mass beyond 0.6 ε.
    solution = vs.solve(vs.Problem.from_points([-0.6, 0.6], [0, 1], eps=1, kernel=kernel), psi="linear")
    assert solution.risk == pytest.approx(tail, abs=1e-4)
    assert abs(solution.risk - tail) <= solution.mesh_error + 1e-7


def test_a_one_sided_kernel_keeps_its_direction():
    def rightwards(z):
        return 1.0 * (z[:, 0] > 0)

    solution = vs.solve(vs.Problem.from_points([0, 0.75], [0, 1], eps=1, kernel=rightwards), psi="linear")
    assert solution.risk == pytest.approx(0.125, abs=1e-4)
    assert solution.predict([0.5, 1.5]).tolist() == [0, 1]


@pytest.mark.parametrize("name", ["cvar-0.4", "linear", "ess-sup"])
@pytest.mark.parametrize("objective", ["modified", "original"])
def test_remark11_also_perturbs_onto_the_atoms(name, objective):
    settings, psi = PSIS[name]
    X, y, w = cloud(0, 5, 1)
    K, *rest = faces(X[:, 0], y, w, 0.25)
    seen = (abs(X - X.T) < 0.25) * w
    K[:, :5] = seen / seen.sum(axis=1, keepdims=True)
    solution = vs.solve(vs.Problem.from_points(X, y, w, eps=0.25, kernel="remark11"), objective=objective, **settings)
    assert solution.risk == pytest.approx(enumerated((K / 2, *rest), psi, objective == "modified"), abs=2e-6)
