"""Point clouds under the adversarial risk, with no mesh."""

import os
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import varsolve as vs
from varsolve.clouds import cloud, flows, levels
from varsolve.neighbours import search

METRICS = {1: "cityblock", 2: "euclidean", np.inf: "chebyshev"}


@pytest.fixture(params=["stored", "compiled"])
def any_flows(request, monkeypatch):
    monkeypatch.setattr(flows, "_WORTH_COMPILING", np.inf if request.param == "stored" else -1)
    monkeypatch.setattr(levels, "_TOGETHER", np.inf if request.param == "stored" else 12)


def lattice_cloud(seed, n=40):
    """Return X, y, weights, the ball, and the conflicts. Whole coordinates give repeats, both labels and ties."""
    rng = np.random.default_rng(seed)
    d, norm, closed = [1, 2, 5][seed % 3], [1, 2, np.inf][seed // 3 % 3], bool(seed % 2)
    y = np.arange(n) % 2
    X = rng.integers({1: 30, 2: 7, 5: 4}[d], size=(n, d)) + y[:, None] * (rng.random((n, 1)) < 0.5)
    weights = [np.ones(n), rng.integers(1, 4, n), rng.lognormal(0, 1.5, n), rng.integers(1, 3, n) / 10][seed % 4]
    diameter = 2 if d < 5 or norm == np.inf else 3
    distance = cdist(X[y == 0], X[y == 1], METRICS[norm])
    ball = {"eps": diameter / 2, "norm": norm, "closed": closed}
    return X, y, weights / weights.sum(), ball, distance <= diameter if closed else distance < diameter


def incidence(y, conflicts):
    i, j = np.nonzero(conflicts)
    return np.eye(len(y))[np.flatnonzero(y == 0)[i]] + np.eye(len(y))[np.flatnonzero(y == 1)[j]]


@pytest.mark.parametrize("seed", range(18))
def test_risks_agree_with_the_programmes_over_all_conflicts(seed, any_flows):
    X, y, w, ball, conflicts = lattice_cloud(seed)
    problem, M, q = vs.Problem.from_points(X, y, w, **ball), incidence(y, conflicts), cp.Variable(len(y))
    hard, soft = (vs.solve(problem, psi="adversarial", loss=loss) for loss in ("zero-one", "logistic"))
    assert hard.risk == pytest.approx(1 + linprog(-w, M, np.ones(len(M)), bounds=(0, 1)).fun, abs=1e-9)
    assert soft.with_loss("hinge").risk == pytest.approx(2 * hard.risk, abs=1e-12)
    assert soft.risk == pytest.approx(cp.Problem(cp.Minimize(-w @ cp.log(q)), [M @ q <= 1, q <= 1]).solve(), abs=1e-6)
    assert max(hard.gap, soft.gap, soft.with_loss("exponential").gap) < 1e-13


@pytest.mark.parametrize(("seed", "method"), [*product(range(9), ["auto"]), (1, "cvxpy"), (4, "cvxpy")])
@pytest.mark.parametrize("loss", ["zero-one", "logistic"])
def test_the_classifier_has_the_reported_risk_on_all_space(seed, method, loss):
    X, y, w, ball, _ = lattice_cloud(seed)
    solution = vs.solve(vs.Problem.from_points(X, y, w, **ball), psi="adversarial", loss=loss, method=method)
    noise = np.random.default_rng(seed).uniform(-1, 1, (100, *X.shape)) * ball["eps"]
    Z = np.r_[(X + noise).reshape(-1, X.shape[1]), (X[:, None] + X).reshape(-1, X.shape[1]) / 2]
    distance = cdist(X, Z, METRICS[ball["norm"]])
    inside = distance <= ball["eps"] if ball["closed"] else distance < ball["eps"]
    worst = np.where(inside, np.outer(2 * y - 1, solution.decision_function(Z)), np.inf).min(axis=1)
    own = (2 * y - 1) * solution.decision_function(X)
    cost = (lambda margin: margin < 0) if loss == "zero-one" else (lambda margin: np.logaddexp(0, -margin))
    assert w @ cost(worst) == pytest.approx(solution.risk, abs=1e-12)
    assert w @ cost(own) == pytest.approx(solution.standard_risk, abs=1e-12)
    assert np.array_equal(solution.predict(solution.sites), solution.labels)
    assert solution.status == "optimal"


@pytest.mark.parametrize("seed", range(6))
def test_masses_over_many_orders_of_magnitude_leave_no_gap(seed, any_flows):
    X, y, _, ball, conflicts = lattice_cloud(seed)
    problem = vs.Problem.from_points(X, y, 10 ** np.random.default_rng(seed).uniform(-60, 0, len(y)), **ball)
    assert vs.solve(problem, psi="adversarial").gap < 1e-14
    solution = vs.solve(problem, psi="adversarial", loss="logistic")
    assert solution.gap < 1e-12
    i, j = np.nonzero(conflicts)
    assert np.isfinite(solution.decision_function((X[y == 0][i] + X[y == 1][j]) / 2)).all()


def test_log_odds_near_certainty_survive(any_flows):
    problem = vs.Problem.from_points([0, 1, 10, 11], [0, 1, 0, 1], [1, 1e-30, 1e-40, 1], eps=1)
    f = vs.solve(problem, psi="adversarial", loss="logistic").decision_function([0.5, 10.5])
    assert f == pytest.approx(np.log([1e-30, 1e40]))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loss", ["zero-one", "logistic"])
def test_both_flows_agree_on_a_larger_cloud(weighted, loss, monkeypatch):
    rng = np.random.default_rng(5)
    y = rng.random(3000) < 0.3
    weights = rng.lognormal(0, 2, len(y)) if weighted else None
    problem = vs.Problem.from_points(rng.normal(size=(len(y), 2)) + y[:, None], y, weights, eps=0.08)
    monkeypatch.setattr(flows, "_WORTH_COMPILING", -1)
    compiled = vs.solve(problem, psi="adversarial", loss=loss)
    monkeypatch.setattr(flows, "_WORTH_COMPILING", np.inf)
    stored = vs.solve(problem, psi="adversarial", loss=loss)
    assert max(compiled.gap, stored.gap) < 1e-12
    Z = rng.normal(size=(200, 2))
    assert compiled.decision_function(Z) == pytest.approx(stored.decision_function(Z), abs=1e-9)


@pytest.mark.parametrize("objective", ["original", "modified", "max"])
def test_ess_sup_is_the_adversarial_risk_of_open_balls(objective):
    X, y, w, ball, _ = lattice_cloud(1)
    problem = vs.Problem.from_points(X, y, w, **ball)
    opened = vs.solve(problem.perturbed(closed=False), psi="adversarial", loss="squared").risk
    assert vs.solve(problem, psi="ess-sup", loss="squared", objective=objective).risk == pytest.approx(opened)
    assert vs.solve(problem, psi="adversarial", loss="squared").risk > opened + 1e-3


@pytest.mark.parametrize(("eps", "start"), [(1, "No pair"), (3, None), (100, "Every pair")])
def test_a_note_gives_the_distances_if_no_pair_or_every_pair_conflicts(eps, start):
    notes = vs.solve(vs.Problem.from_points([[0, 0], [3, 4], [5, 12]], [0, 1, 1], eps=eps), psi="adversarial").notes
    assert [note.startswith(start) and "from 5 to 13" in note for note in notes] == [True] * bool(start)


def test_one_class_alone_costs_nothing():
    solution = vs.solve(vs.Problem.from_points([0, 1], [1, 1], eps=1), psi="adversarial", loss="logistic")
    assert (solution.risk, solution.notes, solution.predict([7]).tolist()) == (0, (), [1])


def test_a_saved_classifier_is_the_same(tmp_path):
    X, y, w, ball, _ = lattice_cloud(4)
    solution = vs.solve(vs.Problem.from_points(X, y, w, **ball), psi="adversarial", loss="logistic")
    Z = np.r_[X, X + 0.3]
    assert np.array_equal(vs.load_solution(solution.save(tmp_path)).decision_function(Z), solution.decision_function(Z))


def test_a_dense_cloud_is_refused_quickly_with_an_eps_that_fits():
    rng = np.random.default_rng(0)
    problem, started = (
        vs.Problem.from_points(rng.random((10**6, 2)), np.arange(10**6) % 2, eps=0.2),
        time.process_time(),
    )
    with pytest.raises(vs.LimitError, match="% of the rows, or eps"):
        vs.solve(problem, psi="adversarial", max_memory=2e10)
    assert time.process_time() - started < 3
    problem = vs.Problem.from_points(rng.random((4000, 2)), np.arange(4000) % 2, eps=0.2)
    with pytest.raises(vs.LimitError) as refusal:
        vs.solve(problem, psi="adversarial", max_memory=1e7)
    eps = float(str(refusal.value).split()[-3])
    assert vs.solve(problem.perturbed(eps=eps), psi="adversarial", max_memory=1e7).status == "optimal"


def test_a_small_cloud_needs_no_compiler():
    code = (
        "import sys, varsolve as vs; problem = vs.Problem.from_points(range(300), [0, 1, 1] * 100, eps=3);"
        "vs.solve(problem, psi='adversarial', loss='logistic').predict([0.5]); sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.skipif("VARSOLVE_DATA" not in os.environ, reason="VARSOLVE_DATA names no folder with MNIST")
def test_the_published_bounds_for_mnist():
    """Bhagoji, Cullina, Sehwag and Mittal, `log-loss-lower-bounds`: the first 2,000 each of the digits 3 and 7."""
    raw = Path(os.environ["VARSOLVE_DATA"]) / "MNIST" / "raw"
    X = np.fromfile(raw / "train-images-idx3-ubyte", np.uint8, offset=16).reshape(-1, 28, 28)
    y = np.fromfile(raw / "train-labels-idx1-ubyte", np.uint8, offset=8)
    rows = np.concatenate([np.flatnonzero(y == digit)[:2000] for digit in (3, 7)])
    for images, eps in (X[rows] / 255, 3.8), (X[rows], 3.8 * 255):
        problem = vs.Problem.from_points(images, y[rows], eps=eps)
        assert vs.solve(problem, psi="adversarial").risk == pytest.approx(0.1195, abs=1e-9)
        assert vs.solve(problem, psi="adversarial", loss="logistic").risk == pytest.approx(0.24986215127, abs=1e-9)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_many_points_agree_with_scipys_matching(d, monkeypatch):
    monkeypatch.setattr(search, "_WORTH_ORDERING", 0)
    rng = np.random.default_rng(d)
    X, y, eps = rng.normal(size=(40_000, d)), rng.random(40_000) < 0.4, [1e-4, 0.01, 0.05][d - 1]
    conflicts = KDTree(X[y]).sparse_distance_matrix(KDTree(X[~y]), 2 * eps, output_type="coo_matrix").tocsr()
    solution = vs.solve(vs.Problem.from_points(X, y, eps=eps), psi="adversarial")
    assert solution.risk * len(X) == pytest.approx((maximum_bipartite_matching(conflicts) >= 0).sum(), abs=1e-6)
    assert solution.gap < 1e-12
    label, point, site, _ = solution.attack.moves()
    assert (np.linalg.norm(solution.sites[point] - solution.sites[site], axis=1) < eps).all()
    assert (solution.mass[label, point] > 0).all()


@pytest.mark.parametrize("eps", [0.9, 1.3, 2, 3])
@pytest.mark.parametrize("loss", ["zero-one", "logistic"])
def test_a_first_try_on_few_of_many_conflicts_changes_no_optimum(eps, loss, monkeypatch):
    rng = np.random.default_rng(0)
    problem = vs.Problem.from_points(rng.normal(size=(200, 2)), np.arange(200) % 2, rng.integers(1, 3, 200), eps=eps)
    whole = vs.solve(problem, psi="adversarial", loss=loss)
    monkeypatch.setattr(cloud, "_PER_ROW", 6)
    thinned = vs.solve(problem, psi="adversarial", loss=loss)
    assert (thinned.risk, thinned.lower_bound) == pytest.approx((whole.risk, whole.risk), abs=1e-12)
