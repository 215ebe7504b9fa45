"""The results of [G] as properties of the library's functionals, and the page that maps them."""

import re
from itertools import product
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from oracles import PSIS, enumerated, faces, positive, random_space, risk

import varsolve as vs
from varsolve.figures import FIGURES

ROOT = Path(__file__).parents[1]
CONCAVE = {name: PSIS[name][0] for name in ("cvar-0.05", "cvar-3", "ess-sup", "jump", "smooth")}
concave = pytest.mark.parametrize("psi", CONCAVE.values(), ids=CONCAVE)
SPLIT = vs.Problem.from_kernel([[0, 0.5, 0.5]], [0], [1], [0])  # one point, whose perturbations fall on two sites
STEP = {"psi": "step", "p": 0.5}
TOL = 1e-12


@pytest.fixture(params=["space", "atoms", "remark11", "densities"])
def case(request):
    """A seeded problem, the settings of a small mesh for it, and a source of random soft classifiers."""
    rng = np.random.default_rng(0)
    if request.param == "space":
        return vs.Problem.from_kernel(*random_space(0)), {}, lambda: rng.random(8).take

    def wave():
        k, phase = rng.normal(0, 4, (2, 2)), rng.uniform(0, 7, 2)
        return lambda x: (0.5 + 0.4 * np.sin(x @ k + phase).sum(axis=1)).clip(0, 1)

    if request.param == "densities":
        return vs.Problem.from_densities(*rng.random((2, 10, 10)), [[0, 1]] * 2, eps=0.2), {}, wave
    kernel = "uniform" if request.param == "atoms" else "remark11"
    return vs.Problem.from_points(rng.random((8, 2)), [0, 1] * 4, eps=0.3, kernel=kernel), {"cells_per_eps": 6}, wave


def above(u, level=0.5):
    return lambda x: u(x) > level


def combined(operation, u, v):
    return lambda x: operation(u(x), v(x))


@concave
def test_the_perimeter_is_submodular(case, psi):
    problem, mesh, draw = case
    assert vs.prob_per(problem, 0, **psi, **mesh) == vs.prob_per(problem, 1, **psi, **mesh) == 0
    for _ in range(5):
        A, B = above(draw()), above(draw())
        sets = combined(np.maximum, A, B), combined(np.minimum, A, B), A, B
        union, meet, a, b = (vs.prob_per(problem, each, **psi, **mesh) for each in sets)
        assert union + meet <= a + b + TOL


@concave
def test_t_is_at_most_s(case, psi):
    problem, mesh, draw = case
    for u, (T, S, R) in product(
        [draw(), draw()], [(vs.prob_tv, vs.prob_j, vs.prob_per), (vs.t_psi, vs.s_psi, vs.r_psi)]
    ):
        assert T(problem, u, **psi, **mesh) <= S(problem, u, **psi, **mesh) + TOL
        assert np.ptp([F(problem, above(u), **psi, **mesh) for F in (T, S, R)]) <= TOL


@concave
def test_the_total_variation_is_convex(case, psi):
    problem, mesh, draw = case
    u, v = draw(), draw()
    mean, *ends = (vs.prob_tv(problem, w, **psi, **mesh) for w in (combined(lambda a, b: (a + b) / 2, u, v), u, v))
    assert mean <= np.mean(ends) + TOL


def test_the_step_breaks_submodularity_and_the_ordering():
    assert [vs.prob_per(SPLIT, A, **STEP) for A in ([0, 1, 1], [0, 0, 0], [0, 1, 0], [0, 0, 1])] == [1, 0, 0, 0]
    assert (vs.prob_tv(SPLIT, [0, 0.5, 0.5], **STEP), vs.prob_j(SPLIT, [0, 0.5, 0.5], **STEP)) == (0.5, 0)


def test_the_three_limiting_risks_are_ordered(case):
    problem, mesh, draw = case
    for level in np.linspace(0.05, 0.95, 10):
        A = above(draw(), level)
        original, modified = (R(problem, A, psi="ess-sup", **mesh) for R in (vs.r_psi, vs.prob_r))
        assert original <= modified + TOL <= vs.r_adv(problem, A, **mesh) + 2 * TOL


def test_the_risks_of_a_set_converge_in_p(case):
    problem, mesh, draw = case
    A = above(draw())
    for R, limit in (vs.r_psi, 0), (vs.prob_r, vs.r_std(problem, A, **mesh)):
        risks = [R(problem, A, p=p, **mesh) for p in (1e-250, 0.01, 0.5, 1, 1e9)]
        assert (np.diff(risks) <= TOL).all()
        assert risks[0] == pytest.approx(R(problem, A, psi="ess-sup", **mesh), abs=TOL)
        assert risks[3] == pytest.approx(R(problem, A, psi="linear", **mesh), abs=TOL)
        assert risks[4] == pytest.approx(limit, abs=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_the_modified_risk_is_a_mean_of_maxima(seed):
    K, site, *w = space = random_space(seed)
    problem, A, p = vs.Problem.from_kernel(*space), np.random.default_rng(seed).random(8) < 0.5, 0.3
    loss, alpha = np.array([A, ~A], float), np.linspace(-1, 2, 13)[:, None, None]
    value_at_risk = np.where((loss > alpha) @ K.T <= p, alpha, np.inf).min(axis=0)
    cvar = (alpha + np.maximum(loss - alpha, 0) @ K.T / p).min(axis=0)  # (37)
    for settings, robust in (
        ({"psi": "step", "p": p}, value_at_risk),
        ({"p": p}, cvar),
        ({"psi": np.sqrt}, (loss @ K.T) ** 0.5),
    ):
        assert vs.prob_r(problem, A, **settings) == pytest.approx((w * np.maximum(loss[:, site], robust)).sum())


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("objective", "S"), [("original", vs.s_psi), ("modified", vs.prob_s)])
def test_no_soft_classifier_beats_the_best_set(seed, objective, S):
    (settings, psi), space = PSIS["cvar-0.4"], random_space(seed)
    problem, best = vs.Problem.from_kernel(*space), enumerated(space, psi, objective == "modified")
    u = vs.solve(problem, objective=objective, **settings).u
    assert S(problem, u, **settings) == pytest.approx(best, abs=1e-6)
    for noise in np.random.default_rng(seed).normal(0, 0.2, (10, 8)):
        assert S(problem, (u + noise).clip(0, 1), **settings) >= best - TOL


def test_the_soft_perimeter_is_lower_semicontinuous_along_stripes():
    """Stripes of any width tend weakly to ½. Narrowing ones stay above the step's level, which their limit is on."""
    problem = vs.Problem.from_points([0], [0], eps=1)
    for n in 4, 16, 64:

        def stripes(x, n=n):
            return (n * x % 1 > 0.5 - 0.1 / n) & (x != 0)

        assert vs.r_psi(problem, stripes, psi="linear") == pytest.approx(0.5 + 0.1 / n, abs=5e-4)
        assert vs.prob_j(problem, stripes, **STEP) == 1
        assert vs.prob_tv(problem, stripes, p=1) >= vs.prob_tv(problem, lambda x: 0.5 * (x != 0), p=1) - TOL
    assert vs.prob_j(problem, lambda x: 0.5 * (x != 0), **STEP) == 0


def pathological(space, A):
    """Whether some point is labelled wrongly although almost none of its perturbations is."""
    K, site, *w = space
    return any(
        ((mass > 0) & (wrong[site] > 0) & (K @ wrong == 0)).any() for mass, wrong in zip(w, (A, 1 - A), strict=True)
    )


@pytest.mark.parametrize("seed", range(10))
def test_no_modified_minimiser_has_a_pathological_point(seed):
    rng = np.random.default_rng(seed)
    x, y, weights = rng.uniform(0, 5, 5), np.array([0, 1, 0, 1, 0]), rng.integers(1, 4, 5)
    space, sets = faces(x, y, weights, 0.7), np.array(list(product([0.0, 1.0], repeat=14)))
    problem = vs.Problem.from_points(x, y, weights, eps=0.7)
    for objective in "modified", "original":
        optimum = vs.solve(problem, psi="ess-sup", objective=objective).risk
        minimisers = sets[abs(risk(space, sets, positive, objective == "modified") - optimum) < 1e-9]
        assert len(minimisers)
        assert any(pathological(space, A) for A in minimisers) == (objective == "original")


@pytest.mark.parametrize("seed", range(5))
def test_the_solvers_minimiser_has_no_pathological_point(seed):
    X, y = np.random.default_rng(seed).random((30, 2)), np.arange(30) % 2
    solution = vs.solve(vs.Problem.from_points(X, y, eps=0.1), psi="ess-sup")
    wrong = solution.predict(X) != y
    assert wrong.any()
    alone = vs.Problem.from_points(X[wrong], y[wrong], eps=0.1, classes=(0, 1))
    assert vs.r_psi(alone, solution.predict, psi="ess-sup", cells_per_eps=8) == pytest.approx(1)


def test_other_kernels_allow_a_pathological_minimiser():
    space = np.array([[0, 1.0, 0], [1, 0, 0]]), np.array([0, 2]), np.array([0.4, 0]), np.array([0, 0.6])
    A = np.array([1.0, 0, 1])
    assert pathological(space, A)
    assert vs.prob_r(vs.Problem.from_kernel(*space), A, psi="ess-sup") == enumerated(space, positive, True) == 0.4


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("objective", ["modified", "original"])
def test_minimisers_under_remark_11s_kernel_become_adversarial_ones(seed, objective):
    rng = np.random.default_rng(seed)
    problem = vs.Problem.from_points(rng.uniform(0, 6, 8), [0, 1] * 4, rng.random(8), eps=0.6, kernel="remark11")
    solution, best = vs.solve(problem, p=1e-9, objective=objective), vs.solve(problem, psi="adversarial").risk
    assert solution.risk == pytest.approx(best, abs=1e-6)
    assert vs.r_adv(problem, solution, cells_per_eps=500) == pytest.approx(best, abs=1e-6)


def test_the_map_of_the_paper_is_complete_and_cites_what_exists():
    page = (ROOT / "docs/paper.md").read_text(encoding="utf-8")
    results = {"Theorem": 8, "Proposition": 11, "Example": 5, "Lemma": 2, "Corollary": 1, "Meta Theorem": 1}
    first_column = " ".join(re.findall(r"^\| ([^|]*)", page, re.M))
    assert all(re.search(rf"{kind} {k + 1}\b", first_column) for kind, n in results.items() for k in range(n))
    for name in re.findall(r"`(?:vs|varsolve)\.([\w.]+)", page):
        resolve_name(f"varsolve.{name}")
    for file, test in re.findall(r"`([\w/]+\.py)::(\w+)`", page):
        assert f"def {test}(" in (ROOT / "tests" / file).read_text(encoding="utf-8"), test
    for file, figure in re.findall(r"\]\(([\w./]+)(?:#([\w-]+))?\)", page):
        assert (ROOT / "docs" / file).exists(), file
        assert file != "gallery.md" or not figure or figure in FIGURES
