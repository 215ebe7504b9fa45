"""The full attack: it is feasible, optimal in the sense of [S], made of real perturbations, and it transfers."""

import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from oracles import PSIS, random_space, square_mesh
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import varsolve as vs

# Each loss φ, with C*_φ times the mass.
LOSSES = {
    "zero-one": (lambda margin: 1.0 * (margin < 0), np.minimum),
    "exponential": (lambda margin: np.exp(-margin), lambda p0, p1: 2 * np.sqrt(p0 * p1)),
    "squared": (lambda margin: (1 - margin) ** 2, lambda p0, p1: 4 * p0 * p1 / np.maximum(p0 + p1, 1e-300)),
}
CENTRES = (np.indices((48, 48)).transpose(1, 2, 0) + 0.5) / 24 - 1
BUMPS = [np.exp(-5 * ((CENTRES - mean) ** 2).sum(axis=-1)) for mean in ([-0.3, 0], [0.3, 0.1])]
SWEPT = {"max_memory": 1e7}  # too little for a stored graph


def cloud(n, d, **ball):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n)
    return vs.Problem.from_points(rng.normal(size=(n, d)) + y[:, None] * np.eye(d)[0], y, **ball)


def mesh(**ball):
    return vs.Problem.from_densities(*BUMPS, [[-1, 1]] * 2, **ball)


CASES = {
    "cloud": (cloud(60, 6, eps=1.1), {"psi": "adversarial"}),
    "cloud, logistic": (cloud(60, 6, eps=0.7, norm="inf"), {"psi": "adversarial", "loss": "logistic"}),
    "cells on a line": (cloud(30, 1, eps=0.1), {"p": 0.3}),
    "cells": (cloud(40, 2, eps=0.4), {}),
    "cells, original": (cloud(20, 2, eps=0.6, norm=1), {"p": 2, "objective": "original", "tol": 1e-4}),
    "cells, logistic": (cloud(20, 2, eps=0.4), {"loss": "logistic", "tol": 1e-4}),
    "samples": (cloud(20, 4, eps=1.5), {"p": 0.2}),
    "stored mesh": (mesh(eps=0.07), {"objective": "original", "p": 0.5}),
    "mesh": (mesh(eps=0.25), SWEPT),
    "mesh, adversarial": (mesh(eps=0.25, closed=True), {"psi": "adversarial", **SWEPT}),
    "mesh, logistic": (mesh(eps=0.1), {"loss": "logistic"}),
    "swept mesh, logistic": (mesh(eps=0.25), {"loss": "logistic", **SWEPT}),
    "mesh and atoms": (mesh(eps=0.1).with_points([[0.51, 0.02], [-0.4, 0.3]], [0, 1], [20, 30]), {}),
}


@cache
def solved(case):
    return vs.solve(CASES[case][0], **CASES[case][1])


def times(mass, loss):
    return mass * np.where(mass > 0, loss, 0)


def scores(solution):
    return 2.0 * solution.labels - 1 if solution.f is None else solution.f


def worst_case(K, own, values, psi):
    """Return each point's ∫ (its loss if the sites with values > t are wrong) dt."""
    levels = np.unique(np.r_[0, values])
    wrong = values > levels[:-1, None]
    lost = psi(np.minimum(wrong @ K.T, 1)) if own is None else np.maximum(psi(wrong @ K.T), wrong[:, own])
    return times(lost, np.diff(levels)[:, None]).sum(axis=0)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("objective", ["modified", "original"])
@pytest.mark.parametrize("name", ["cvar-tiny", "cvar-0.4", "cvar-3", "adversarial", "knots", "jump"])
def test_the_plan_is_full_feasible_and_meets_both_slackness_conditions(name, objective, loss):
    (settings, psi), (phi, least) = PSIS[name], LOSSES[loss]
    home = objective == "modified" or name == "adversarial"
    settings = settings if name == "adversarial" else settings | {"objective": objective}
    for seed in range(6):
        K, site, *mass = random_space(seed)
        solution = vs.solve(vs.Problem.from_kernel(K, site, *mass), loss=loss, **settings)
        attack, f, own = solution.attack, scores(solution), site if home else None
        for label, arrived in enumerate([attack.p0, attack.p1]):
            plan, values = attack.plan(label).toarray(), phi((2 * label - 1) * f)
            assert plan.sum(axis=1) == pytest.approx(mass[label] * (1 if home else psi(1.0)), abs=1e-12)
            assert plan.sum(axis=0) == pytest.approx(arrived, abs=1e-12)
            # No set of sites gets more of a point than the point loses if they are wrong.
            sets = np.random.default_rng(seed).random((40, K.shape[1])) < 0.3
            most = mass[label] * np.array([worst_case(K, own, 1.0 * wrong, psi) for wrong in sets])
            assert plan.min() >= 0 and (sets @ plan.T <= most + 1e-12).all()
            assert not plan[(K == 0) & ~(home & (site[:, None] == np.arange(K.shape[1])))].any()
            attained = times(plan, values).sum(axis=1)
            assert attained == pytest.approx(times(mass[label], worst_case(K, own, values, psi)), abs=1e-8)  # (21)
        cost = times(attack.p1, phi(f)) + times(attack.p0, phi(-f))
        assert cost == pytest.approx(least(attack.p0, attack.p1), abs=1e-8)  # (22)


@pytest.mark.parametrize(("objective", "p"), [("modified", 0.05), ("original", 0.05), ("original", 4)])
@pytest.mark.parametrize("method", ["cut", "gradient"])
@pytest.mark.filterwarnings("ignore:the gap")
def test_an_implicit_plan_fits_the_kernel_written_out(objective, p, method):
    solution = vs.solve(mesh(eps=5 / 24, norm="inf"), p=p, objective=objective, method=method, tol=1e-5, **SWEPT)
    attack, (K, site, *mass) = solution.attack, square_mesh(*(bump / np.sum(BUMPS) for bump in BUMPS), 5)
    assert all(flow.ramp for flow in attack.flows)
    inside = np.flatnonzero((abs(solution.sites) < 1 + 5 / 24).all(axis=1))  # the solver's mesh has a wider rim
    C = (K / p).minimum(1)
    C = C.maximum(sparse.eye_array(K.shape[1], format="csr")[site]) if objective == "modified" else C
    for label, arrived in enumerate([attack.p0, attack.p1]):
        plan, wrong = attack.plan(label, inside[site])[:, inside], solution.labels[inside] != label
        assert plan.sum(axis=1) == pytest.approx(mass[label] * min(1, 1 / p), rel=1e-10)
        assert plan.sum(axis=0) == pytest.approx(arrived[inside], abs=1e-14)
        assert plan.min() >= 0 and (plan - C * mass[label][:, None]).max() < 1e-16
        assert plan.sum(axis=0) @ wrong == pytest.approx(
            mass[label] @ np.minimum(C @ wrong, 1), abs=solution.gap + 1e-12
        )
    assert solution.lower_bound - 1e-12 <= attack.lower_bound <= solution.risk + 1e-12


@pytest.mark.parametrize("case", CASES)
def test_the_attack_attains_the_risk_and_the_dual_value(case):
    solution = solved(case)
    attack, f = solution.attack, scores(solution)
    phi = LOSSES["zero-one"][0] if solution.f is None else lambda margin: np.logaddexp(0, -margin)
    slack = solution.gap + 1e-9 + (solution.mesh_error if case.startswith("cells") else 0)
    cost = (times(attack.p1, phi(f)) + times(attack.p0, phi(-f))).sum()
    eta = attack.eta
    with np.errstate(divide="ignore"):
        entropy = -(times(attack.p1, np.log(eta)) + times(attack.p0, np.log1p(-eta))).sum()
    dual = attack.lower_bound if solution.f is None else entropy
    assert solution.risk - slack <= dual <= cost + 1e-12 <= solution.risk + 1e-9  # (22) and (21), summed
    assert attack.mass == pytest.approx(attack.p0.sum() + attack.p1.sum())
    assert attack.mass == pytest.approx(0.5 if case == "cells, original" else 1)


@pytest.mark.parametrize("case", CASES)
def test_mass_moves_only_within_the_ball(case):
    solution = solved(case)
    attack, moves = solution.attack, solution.attack.moves()
    assert np.bincount(moves.point, moves.mass) == pytest.approx(
        np.trim_zeros(solution.mass.sum(axis=0), "b") * attack.mass, abs=1e-12
    )
    some = np.random.default_rng(0).permutation(len(moves.site))[:2000]
    sources, targets = attack.place(moves.point[some], moves.site[some], np.random.default_rng(0))
    assert (np.linalg.norm(targets - sources, solution.norm, axis=1) <= solution.eps * (1 + 1e-12)).all()
    if not case.startswith("cloud"):
        reach = np.c_[abs(targets - solution.sites[moves.site[some]]), abs(sources - solution.sites[moves.point[some]])]
        assert "mesh" not in case or reach.max() <= 1 / 48 + 1e-12  # both are in their cells
        assert "mesh" in case or (solution.layout.locate(targets) == moves.site[some]).mean() > 0.97


@pytest.mark.parametrize("case", CASES)
def test_the_attack_transfers(case):
    """Some models are trained on the clean points, and some on the attack itself."""
    solution, n = solved(case), 6000
    attack = solution.attack
    (seen, labels, clean), (X, y, _) = attack.sample(n, seed=1), attack.sample(n, seed=2)
    if case == "mesh and atoms":  # whose bound is for classifiers that are constant on cells
        seen, X = (solution.sites[solution.layout.locate(inputs)] for inputs in (seen, X))
    floor, noise = attack.lower_bound / attack.mass, 3.5 * 0.5 / n**0.5
    models = [LogisticRegression().fit(clean, labels), GaussianNB().fit(clean, labels)]
    models += [DecisionTreeClassifier(random_state=0).fit(inputs, labels) for inputs in (clean, seen)]
    models += [KNeighborsClassifier(7).fit(seen, labels), ExtraTreesClassifier(5, random_state=0).fit(seen, labels)]
    assert floor > 0.1
    assert min((model.predict(X) != y).mean() for model in models) >= floor - noise
    assert (solution.predict(X) != y).mean() == pytest.approx(floor, abs=noise)


def test_no_model_beats_the_bound_on_the_whole_attack_of_a_cloud():
    solution = solved("cloud")
    X, y, _ = solution.attack.sample(500)
    for model in LogisticRegression(), GaussianNB(), KNeighborsClassifier(), DecisionTreeClassifier(random_state=0):
        error = np.where(model.fit(X, y).predict(solution.sites), solution.attack.p0, solution.attack.p1).sum()
        assert error >= solution.risk - 1e-12


def test_draws_follow_the_plan():
    K, site, *mass = random_space(2)
    attack = vs.solve(vs.Problem.from_kernel(K, site, *mass), **PSIS["knots"][0], objective="original").attack
    X, y, source = attack.sample(200_000)
    found = np.histogramdd((y, source, X), [np.arange(n + 1) for n in (2, *K.shape)])[0] / len(y)
    assert found == pytest.approx(np.stack([attack.plan(k).toarray() for k in (0, 1)]) / 0.875, abs=0.004)
    assert y[:1000].mean() == pytest.approx(0.5, abs=0.06)  # they are shuffled


def test_draws_are_in_the_users_units_shape_and_classes():
    images = np.stack([np.full((2, 3), value) for value in (100.0, 102, 140)]) * [1, 10, 100]
    problem = vs.Problem.from_points(images, ["cat", "dog", "dog"], eps=0.1, norm="inf", standardize=True)
    X, y, source = vs.solve(problem, psi="adversarial").attack.sample(50)
    assert X.shape == source.shape == (50, 2, 3)
    found = {(name, round(a[0, 2]), round(b[1, 1])) for name, a, b in zip(y, source, X, strict=True)}
    assert found == {("cat", 10_000, 1010), ("dog", 10_200, 1010), ("dog", 14_000, 1400)}


@pytest.mark.parametrize("case", CASES)
def test_a_saved_or_pickled_attack_is_the_same(case, tmp_path):
    solution = solved(case)
    for copy in vs.load_solution(solution.save(tmp_path)).attack, pickle.loads(pickle.dumps(solution)).attack:
        for ours, theirs in (
            (copy.moves(), solution.attack.moves()),
            (copy.sample(99, 5), solution.attack.sample(99, 5)),
        ):
            assert all(map(np.array_equal, ours, theirs))
        assert np.array_equal(copy.eta, solution.attack.eta, equal_nan=True)
    assert not np.array_equal(copy.sample(99, 5).X, copy.sample(99, 6).X)


@pytest.mark.parametrize(("divisor", "small"), [(1, True), (255, True), (254, False), (-1, False)])
def test_images_are_saved_as_bytes_if_nothing_is_lost(divisor, small, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(150, 28, 28)) / divisor
    solution = vs.solve(vs.Problem.from_points(images, np.arange(150) % 2, eps=0.1), psi="adversarial")
    assert ((solution.save(tmp_path) / "solution.npz").stat().st_size < images.nbytes / 4) == small
    assert np.array_equal(vs.load_solution(tmp_path).attack.sample(500).X, solution.attack.sample(500).X)


def test_a_mesh_saves_no_arcs_and_loads_no_compiler(tmp_path):
    attack = solved("mesh").attack
    assert sum(np.asarray(part).nbytes for part in attack.arrays().values()) < attack.plan(0).data.nbytes / 4
    code = "import sys, varsolve; varsolve.load_solution('.').predict([[0, 0]]); assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=solved("mesh").save(tmp_path), check=True)
    with pytest.raises(vs.LimitError, match="fewer points"):
        attack.plan(0, max_memory=1e6)


@pytest.mark.parametrize("name", ["listed.site", "listed.row", "mass", "level"])
def test_a_damaged_attack_is_refused(name, tmp_path):
    path = solved("mesh and atoms" if name.startswith("listed") else "mesh").save(tmp_path) / "solution.npz"
    arrays = dict(np.load(path))
    arrays[f"attack.0.{name}"] = arrays[f"attack.0.{name}"] + 10**6 if "." in name else arrays[f"attack.0.{name}"][1:]
    np.savez(path, **arrays)
    with pytest.raises(vs.InputError, match="damaged"):
        vs.load_solution(tmp_path)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda attack: attack.sample(0), vs.InputError, "count"),
        (lambda attack: attack.sample(5, seed=-1), vs.InputError, "seed"),
        (lambda attack: attack.sample(10**14), vs.LimitError, "fewer"),
        (lambda attack: attack.plan("dog"), vs.InputError, "label must be 0 or 1"),
        (lambda attack: attack.plan(0, [-1]), vs.InputError, "points must be"),
    ],
)
def test_bad_arguments_are_named(call, error, cause):
    with pytest.raises(error, match=cause):
        call(solved("cloud").attack)
