"""The public functionals against their definitions and closed forms, for each kind of problem and classifier."""

import math

import numpy as np
import pytest
from oracles import LENS, PSIS, normal_tail, random_space, risk, square_mesh

import varsolve as vs

ANY_PSI = PSIS | {
    "step": ({"psi": "step", "p": 0.33}, lambda t: 1.0 * (t > 0.33)),
    "convex": ({"psi": lambda t: 0.1 + 0.9 * t**2}, lambda t: 0.1 + 0.9 * t**2),
}
del ANY_PSI["adversarial"]
TWO_POINTS = vs.load_problem("two_points")


def right(x):
    return x[:, 0] > 0


def coarea(space, u, psi, modified):
    levels = np.unique(np.r_[0, u, 1])
    return np.diff(levels) @ risk(space, 1.0 * (u > levels[:-1, None]), psi, modified)


@pytest.mark.parametrize("name", ANY_PSI)
@pytest.mark.parametrize("seed", range(3))
def test_each_functional_matches_its_definition(name, seed):
    (settings, psi), space = ANY_PSI[name], random_space(seed)
    problem, u = vs.Problem.from_kernel(*space), np.random.default_rng(seed).uniform(-0.3, 1.3, 8).clip(0, 1).round(1)
    A = 1.0 * (u > 0.5)
    standard, soft_standard = (risk(space, a, np.zeros_like, True) for a in (A, u))
    for functional, classifier, answer in (
        (vs.r_psi, A, risk(space, A, psi, False)),
        (vs.prob_r, A, risk(space, A, psi, True)),
        (vs.prob_per, A, risk(space, A, psi, True) - standard),
        (vs.s_psi, u, risk(space, u, psi, False)),
        (vs.prob_s, u, risk(space, u, psi, True)),
        (vs.prob_j, u, risk(space, u, psi, True) - soft_standard),
        (vs.t_psi, u, coarea(space, u, psi, False)),
        (vs.prob_t, u, coarea(space, u, psi, True)),
        (vs.prob_tv, u, coarea(space, u, psi, True) - soft_standard),
    ):
        assert functional(problem, classifier, **settings) == pytest.approx(answer, abs=1e-11), functional
    assert vs.r_std(problem, lambda sites: u[sites]) == pytest.approx(soft_standard, abs=1e-12)


@pytest.mark.parametrize("name", ["cvar-0.4", "step"])
def test_an_array_over_the_cells_of_densities(name, monkeypatch):
    monkeypatch.setattr("varsolve.coarea._BLOCK", 300)
    (settings, psi), (rho0, rho1, u) = ANY_PSI[name], np.random.default_rng(0).random((3, 8, 8))
    K, *rest = square_mesh(rho0, rho1, 2)
    space, padded = (K.toarray(), *rest), np.pad(u, 2, "edge").ravel()
    problem = vs.Problem.from_densities(rho0, rho1, [[0, 8]] * 2, eps=2, norm="inf")
    assert vs.prob_s(problem, u, **settings) == pytest.approx(risk(space, padded, psi, True), abs=1e-12)
    assert vs.prob_t(problem, u, **settings) == pytest.approx(coarea(space, padded, psi, True), abs=1e-12)


@pytest.mark.parametrize(
    ("d", "norm", "share"),
    [
        (1, 2, 0.25),
        (2, 2, 1 / 3 - 3**0.5 / 4 / math.pi),
        (2, 1, 1 / 8),
        (2, "inf", 0.25),
        (3, 2, 5 / 32),
        (3, 1, 1 / 16),
    ],
)
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (1, 1e8)])
def test_a_half_space_takes_its_share_of_a_ball(d, norm, share, scale, shift):
    problem = vs.Problem.from_points(np.full((1, d), shift), [0], eps=scale, norm=norm)
    assert vs.r_psi(problem, lambda x: x[:, -1] > shift + scale / 2, psi="linear") == pytest.approx(share, abs=2e-4)
    assert vs.r_adv(problem, lambda x: x[:, -1] >= shift + scale, cells_per_eps=16) == 0
    assert vs.r_adv(problem, lambda x: x[:, -1] >= shift + 0.9 * scale, cells_per_eps=32) == 1


@pytest.mark.parametrize(("norm", "normal", "reach"), [(1, [0, 1, 0.5], 1), ("inf", [1, -2, 1], 4)])
def test_the_adversary_reaches_the_corners_of_its_ball(norm, normal, reach):
    problem = vs.Problem.from_points([[0, 0, 0]], [0], eps=1, norm=norm)
    assert vs.r_adv(problem, lambda x: x @ normal > reach - 1e-6, cells_per_eps=2) == 1


def test_the_standard_risk_has_no_limit_on_dimension():
    assert vs.r_std(vs.Problem.from_points(np.eye(4), [0, 0, 1, 1], eps=1), right) == 0.75


def test_only_a_closed_adversarial_ball_sees_its_edge():
    problem = vs.Problem.from_points([0], [0], eps=1, closed=True)
    assert vs.r_adv(problem, lambda x: x >= 1) == 1
    assert vs.r_adv(problem, lambda x: x > 1) == vs.prob_r(problem, lambda x: x >= 1, psi="ess-sup") == 0


def test_a_kernel_weighs_the_nodes():
    problem = vs.Problem.from_points([0], [0], eps=1, kernel=lambda z: np.maximum(z[:, 0], 0))
    assert vs.r_psi(problem, lambda x: x > 0.5, psi="linear") == pytest.approx(0.75, abs=1e-5)
    assert (vs.r_psi(problem, lambda x: x < 0, psi="ess-sup"), vs.r_adv(problem, lambda x: x < 0)) == (0, 1)


def test_a_cut_between_two_normals():
    problem = vs.load_problem("normals")
    assert vs.r_std(problem, right) == pytest.approx(normal_tail(1), abs=1e-5)
    assert vs.r_adv(problem, right) == pytest.approx(normal_tail(0.5), abs=1e-5)
    assert vs.r_psi(problem, right, psi="step", p=0.05, cells_per_eps=100) == pytest.approx(0.2911597, abs=1e-5)


def test_only_the_adversary_sees_an_atom_among_densities():
    problem = vs.Problem.from_densities(np.ones(100), np.zeros(100), [[0, 100]], eps=10).with_points([50.5], [1], [25])

    def atom(x):  # at the centre of a cell
        return x == 50.5

    assert vs.prob_r(problem, atom, psi="ess-sup") == pytest.approx(25 / 125)
    assert vs.r_adv(problem, atom) == pytest.approx((25 + 20) / 125, abs=1.01 / 125)


@pytest.mark.parametrize(
    ("problem", "settings"),
    [
        (TWO_POINTS, {}),
        (TWO_POINTS, {"psi": "ess-sup"}),
        (TWO_POINTS, {"psi": "step", "p": 0.5001 * LENS}),
        (TWO_POINTS.perturbed(eps=0), {}),
        (vs.Problem.from_points(np.eye(5), [0, 0, 1, 1, 1], eps=1), {"psi": "adversarial"}),
        (vs.load_problem("gaussians"), {"mesh": 32}),
        (vs.Problem.from_kernel(*random_space(0)), {"p": 0.4}),
    ],
)
def test_a_solution_has_the_risk_that_it_reports(problem, settings):
    solution = vs.solve(problem, **settings)
    assert vs.prob_r(problem, solution, **settings) == pytest.approx(solution.risk, abs=1e-12)
    assert vs.prob_per(problem, solution, **settings) == pytest.approx(solution.perimeter, abs=1e-12)
    assert vs.prob_s(problem, solution, **settings) == pytest.approx(solution.soft_risk, abs=1e-12)


def test_a_solution_under_other_settings_and_as_an_array():
    solution = vs.solve(TWO_POINTS)
    assert vs.prob_r(TWO_POINTS, solution.labels) == pytest.approx(10 * LENS, abs=1e-6)
    assert vs.prob_r(TWO_POINTS, solution, psi="linear") == pytest.approx(LENS / 2, abs=1e-4)
    assert vs.r_adv(TWO_POINTS.perturbed(eps=0.5), solution) == 0


@pytest.mark.parametrize(
    ("settings", "answer", "tol"),
    [
        ({"p": 0.05, "dimension": 1}, 0.95, 1e-6),
        ({"p": 2, "dimension": 1}, 1 / 8, 1e-6),
        ({"psi": "step", "p": 0.05, "dimension": 1}, 0.9, 1e-6),
        ({"p": 0.05, "dimension": 2}, 0.883918, 1e-6),
        ({"psi": "linear", "dimension": 2}, 2 / (3 * math.pi), 1e-6),
        ({"psi": "step", "p": 0.05, "dimension": 2}, 0.805384, 1e-6),
        ({"psi": "step", "p": 0.5, "dimension": 2}, 0, 0),
        ({"psi": "linear", "dimension": 3}, 3 / 16, 1e-6),
        ({"psi": "ess-sup", "dimension": 784}, 1, 0),
        ({"p": 0.05, "dimension": 2, "norm": "inf"}, 0.95, 1e-4),
        ({"psi": "ess-sup", "dimension": 2, "norm": "inf", "direction": [1, 1]}, 2**0.5, 1e-6),
        ({"psi": "linear", "dimension": 2, "norm": 1}, 1 / 6, 1e-4),
        ({"psi": "linear", "dimension": 1, "kernel": lambda z: 1 + z[:, 0]}, 5 / 12, 1e-5),
        ({"psi": "linear", "dimension": 1, "kernel": lambda z: 1 + z[:, 0], "direction": [-3]}, 1 / 12, 1e-5),
    ],
)
def test_sigma_has_its_closed_forms(settings, answer, tol):
    assert vs.sigma_psi(**settings) == pytest.approx(answer, abs=tol)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: vs.prob_per(TWO_POINTS, 0.5), "0 and 1 only"),
        (lambda: vs.prob_j(TWO_POINTS, lambda x: x[:, 0]), r"lie in \[0, 1\]"),
        (lambda: vs.prob_j(TWO_POINTS, lambda x: x > 0), "one value for each"),
        (lambda: vs.prob_j(TWO_POINTS, [0, 1]), "one value for each"),
        (lambda: vs.prob_j(TWO_POINTS, np.nan), "NaN"),
        (lambda: vs.prob_j(TWO_POINTS, "left"), "real numbers"),
        (lambda: vs.r_adv(TWO_POINTS, [0, 1, 1]), "give a function"),
        (lambda: vs.r_adv(TWO_POINTS, right, p=0.1), "unknown setting 'p'"),
        (lambda: vs.r_psi(TWO_POINTS, right, objective="modified"), "unknown setting"),
        (lambda: vs.r_psi(TWO_POINTS, right, psi="linear", p=0.1), "no effect"),
        (lambda: vs.r_psi(TWO_POINTS, right, mesh=10), "no effect"),
        (lambda: vs.r_psi(right, TWO_POINTS), "must be a Problem"),
        (lambda: vs.r_psi(TWO_POINTS, vs.solve(vs.load_problem("example5"))), "coordinates"),
        (lambda: vs.sigma_psi(dimension=2, direction=[0, 0]), "non-zero"),
        (lambda: vs.sigma_psi(dimension=0), "dimension"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(vs.InputError, match=cause):
        call()


def test_too_many_dimensions_or_nodes_are_refused():
    with pytest.raises(vs.LimitError, match="3 dimensions"):
        vs.r_adv(vs.Problem.from_points(np.eye(4), [0, 0, 1, 1], eps=1), right)
    with pytest.raises(vs.LimitError, match="cells_per_eps"):
        vs.r_psi(TWO_POINTS, right, cells_per_eps=1e7)


def test_a_function_takes_raw_units_and_a_solution_must_share_the_problems():
    raw, scaled = (vs.Problem.from_points([100, 140], [0, 1], eps=0.5, standardize=flag) for flag in (False, True))
    assert vs.r_psi(scaled, lambda x: x > 105, psi="linear") == pytest.approx(0.125, abs=1e-4)
    with pytest.raises(vs.InputError, match="standardised differently"):
        vs.r_adv(raw, vs.solve(scaled))
