"""The step and other Ψ that are not concave, against enumeration, closed forms and quadrature of `predict`."""

import json

import numpy as np
import oracles
import pytest

import varsolve as vs
from varsolve.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:the gap")


def step(p):
    return lambda t: 1.0 * (t > p + 1e-13)


def sigmoid(t):
    return 1 / (1 + np.exp(-30 * (t - 0.2)))


PSIS = {f"step-{p}": ({"psi": "step", "p": p}, step(p)) for p in (0, 1e-9, 0.05, 0.3, 0.5, 0.7, 1, 3)} | {
    "square": ({"psi": np.square}, np.square),
    "sigmoid": ({"psi": sigmoid}, sigmoid),
    "scalar": ({"psi": lambda t: 1 if t > 0.3 else 0}, step(0.3)),
    "knots": ({"psi": [(0, 0), (0.2, 0.1), (0.2, 0.6), (1, 1)]}, lambda t: t / 2 + (t > 0.2) / 2),
}


def cloud(n, d, seed=0):
    y = np.arange(n) % 2
    return np.random.default_rng(seed).normal(size=(n, d)) + y[:, None], y


@pytest.mark.parametrize("objective", ["modified", "original"])
@pytest.mark.parametrize("name", PSIS)
def test_small_spaces_match_enumeration(name, objective):
    (settings, psi), modified = PSIS[name], objective == "modified"
    for seed in range(4):
        space = oracles.random_space(seed, 10, 10)
        solution = vs.solve(vs.Problem.from_kernel(*space), objective=objective, **settings)
        assert solution.status == "optimal"
        assert solution.risk == pytest.approx(oracles.enumerated(space, psi, modified), abs=1e-9)
        assert solution.risk == pytest.approx(oracles.risk(space, 1.0 * solution.labels, psi, modified), abs=1e-9)
        assert solution.soft_risk == pytest.approx(oracles.risk(space, solution.u, psi, modified), abs=1e-9)
        assert solution.soft_risk <= solution.risk


@pytest.mark.parametrize("method", ["gradient", "cvxpy"])
@pytest.mark.parametrize("name", ["step-0.3", "step-0.5", "square", "sigmoid", "knots"])
def test_every_method_brackets_the_optimum(name, method):
    settings, psi = PSIS[name]
    for seed, objective in enumerate(["modified", "original"]):
        space = oracles.random_space(seed, 12, 12)
        solution = vs.solve(vs.Problem.from_kernel(*space), objective=objective, method=method, **settings)
        assert solution.lower_bound - 1e-9 <= oracles.enumerated(space, psi, objective == "modified")
        if method == "cvxpy" and name.startswith("step"):
            assert solution.status == "optimal"


@pytest.mark.parametrize("objective", ["modified", "original"])
@pytest.mark.parametrize("p", [0.1, 0.3])
def test_the_bound_on_a_mesh_is_below_enumeration(p, objective):
    for seed in range(3):
        rho = np.random.default_rng(seed).random((2, 2, 2)) ** 3
        problem = vs.Problem.from_densities(*rho, [[0, 2], [0, 2]], eps=1, norm="inf")
        K, *rest = oracles.square_mesh(*rho, 1)
        optimum = oracles.enumerated((K.toarray(), *rest), step(p), objective == "modified")
        assert vs.solve(problem, psi="step", p=p, objective=objective, method="gradient").lower_bound <= optimum + 1e-9
        assert vs.solve(problem, psi="step", p=p, objective=objective).risk == pytest.approx(optimum)


def test_a_share_that_equals_p_is_not_lost():
    problem = vs.Problem.from_kernel([[0.1, 0.2, 0.7], [0.5, 0.5, 0]], [2, 0], [1, 0], [0, 1])  # 0.1 + 0.2 > 0.3
    for psi in vs.Step(0.3), lambda t: t > 0.3, [(0, 0), (0.3, 0), (0.3, 1), (1, 1)]:
        assert vs.solve(problem, psi=psi).risk == 0
    assert vs.solve(problem, psi="step", p=0.3 - 1e-9).risk == 0.5


@pytest.mark.parametrize("objective", ["modified", "original"])
def test_example1_reaches_zero(objective):
    solution = vs.solve(vs.load_problem("example1"), objective=objective)
    assert (solution.psi, solution.risk, solution.status, solution.mesh_error) == ("step", 0, "optimal", 0)


@pytest.mark.parametrize(("share", "optimum"), [(0.9, 0), (0.55, 0), (0.499, 0.5)])
def test_a_lens_is_split_wherever_it_lies(share, optimum):
    X, y, p = np.array([[0.13, 0.21], [0.13 + 1.08, 0.21 + 1.44]]), np.arange(2), share * oracles.LENS
    solution = vs.solve(vs.Problem.from_points(X, y, eps=1), psi="step", p=p)
    assert (solution.risk, solution.status) == (optimum, "optimal")
    nodes = oracles.ball_nodes(2, 2, 200_000)
    assert oracles.real_risk(solution.predict, X, y, None, nodes, step(p + 3e-4)) == optimum


@pytest.mark.parametrize(("d", "norm"), [(1, 2), (2, 1), (2, 2), (2, np.inf)])
def test_predict_is_the_classifier_that_is_scored(d, norm):
    (X, y), p = cloud(16, d), 0.15
    problem = vs.Problem.from_points(X, y, eps=0.7, norm=norm)
    solution, nodes = vs.solve(problem, psi="step", p=p), 0.7 * oracles.ball_nodes(d, norm, 20_000)
    low, high = (oracles.real_risk(solution.predict, X, y, None, nodes, step(p + slack)) for slack in (5e-3, -5e-3))
    assert low - 1e-9 <= solution.risk <= high + 1e-9
    assert solution.risk <= oracles.real_risk(vs.solve(problem, p=p).predict, X, y, None, nodes, step(p - 5e-3)) + 1e-9
    assert solution.mesh_error_proved and solution.mesh_error == pytest.approx(solution.gap, abs=1e-12)


@pytest.mark.parametrize("p", [0.05, 0.2])
def test_atoms_on_a_line_are_adversarial_with_a_smaller_ball(p):
    X, y = cloud(14, 1, seed=1)
    solution = vs.solve(vs.Problem.from_points(X, y, eps=0.4), psi="step", p=p)
    assert solution.lower_bound >= oracles.least_cover(X, y, np.ones(14), 0.4 * (1 - 2 * p), 2) - 1e-9
    assert solution.status == "optimal"


def test_three_balls_can_conflict_where_no_two_do():
    # The middle ball shares 0.3 with each of the others, and each point can spare 0.18: 0.6 > 3 × 0.18.
    problem = vs.Problem.from_points([-1.4, 0, 1.4], [0, 1, 0], eps=1)
    solution = vs.solve(problem, psi="step", p=0.18)
    assert (solution.risk, solution.status, solution.proof) == (pytest.approx(1 / 3), "optimal", "branch and bound")
    assert vs.solve(problem, psi="step", p=0.21).risk == 0


def test_a_convex_psi_halves_the_lens():
    solution = vs.solve(vs.Problem.from_points([0, 1.3], [0, 1], eps=1), psi=np.square)
    assert solution.lower_bound <= 0.175**2 <= solution.risk + 1e-9
    assert solution.gap < 1e-4


@pytest.mark.parametrize("objective", ["modified", "original"])
@pytest.mark.parametrize("p", [0.05, 0.25])
def test_normals_are_no_worse_than_the_cut_at_zero(p, objective):
    solution = vs.solve(vs.load_problem("normals"), psi="step", p=p, objective=objective)
    assert solution.status == "optimal"
    assert 0 <= oracles.normal_tail(1 - 0.5 * (1 - 2 * p)) - solution.risk < 1e-5


@pytest.mark.parametrize(("mesh", "p"), [(90, 0.05), (150, 0.3), (200, 0.4), (333, 0.45)])
def test_mesh_error_covers_a_jump_inside_a_cell(mesh, p):
    solution = vs.solve(vs.load_problem("normals"), psi="step", p=p, mesh=mesh)
    assert abs(solution.risk - oracles.normal_tail(1 - 0.5 * (1 - 2 * p))) <= solution.mesh_error


@pytest.mark.parametrize("p", [0.5, 0.7, 1, 2])
def test_from_one_half_on_only_the_modified_objective_means_anything(p):
    problem = vs.load_problem("normals")
    original, modified = (vs.solve(problem, psi="step", p=p, objective=name) for name in ("original", "modified"))
    assert original.risk == 0
    assert modified.risk == pytest.approx(oracles.normal_tail(1), abs=1e-5)
    assert original.status == modified.status == "optimal"


def test_a_mesh_does_no_worse_than_cvar():
    rho = np.random.default_rng(0).random((2, 14, 14)) * [np.linspace(0, 1, 14)[::k, None] for k in (1, -1)]
    problem = vs.Problem.from_densities(*rho, [[0, 14], [0, 14]], eps=2, norm="inf")
    K, *rest = oracles.square_mesh(*rho, 2)
    centres = np.indices((18, 18)).reshape(2, -1).T - 1.5
    solution, cvar = (vs.solve(problem, psi=psi, p=0.2) for psi in ("step", "cvar"))
    own, rival = (
        oracles.risk((K.toarray(), *rest), 1.0 * s.predict(centres), step(0.2), True) for s in (solution, cvar)
    )
    assert solution.risk == pytest.approx(own) and own <= rival


@pytest.mark.parametrize("settings", [{"eps": 0}, {"kernel": "gaussian"}, {"kernel": "remark11"}, {"eps": 50}])
@pytest.mark.parametrize("name", ["example5", "plateau"])
def test_other_perturbations_stay_between_bayes_and_cvar(name, settings):
    problem = vs.load_problem(name, **settings)
    mesh = {} if name == "example5" else {"mesh": 20}
    solution, cvar = (vs.solve(problem, psi=psi, p=0.1, **mesh) for psi in ("step", "cvar"))
    assert solution.bayes_risk - 1e-9 <= solution.lower_bound <= solution.risk <= cvar.risk + 1e-9


def test_one_class_costs_nothing():
    for problem in (
        vs.Problem.from_points([0, 1], [1, 1], eps=1),
        vs.Problem.from_densities([1, 2], [0, 0], [0, 1], eps=1),
    ):
        assert vs.solve(problem, psi="step").risk == 0


@pytest.mark.parametrize("method", ["cut", vs.Cvxpy("SCS")])
def test_methods_that_need_concavity_decline(method):
    with pytest.raises(vs.InputError, match="not concave"):
        vs.solve(vs.load_problem("example1"), method=method)


def test_the_programme_declines_a_large_mesh():
    rho = np.random.default_rng(0).random((2, 110, 110))
    with pytest.raises(vs.LimitError, match="too large for method 'cvxpy'"):
        vs.solve(vs.Problem.from_densities(*rho, [[0, 110]] * 2, eps=1), psi="step", p=0.3, method="cvxpy")


def test_the_command_reports_a_gap_and_saves_the_solution(tmp_path, capsys):
    arguments = ["solve", "--problem", "moons", "--psi", "step", "--mesh", "48", "--out", str(tmp_path)]
    assert main(arguments) == 0
    assert "proved by conflicting pairs" in capsys.readouterr().out
    summary, solution = json.loads((tmp_path / "summary.json").read_text()), vs.load_solution(tmp_path)
    assert (summary["status"], summary["p"], solution.attack) == ("bounded", 0.05, None)
    assert solution.risk == summary["risk"] and np.array_equal(
        solution.predict(solution.sites) == solution.classes[1], solution.labels
    )
    assert (tmp_path / "classifier.png").stat().st_size > 10_000


@pytest.mark.parametrize(("distance", "p"), [(1.6, 0.1), (1.8, 0.05), (1.2, 0.2)])
@pytest.mark.parametrize("origin", [0, 3.7])
def test_a_tie_at_round_inputs_is_found(distance, p, origin):
    """The cut in the middle leaves each ball a wrong share of exactly p, which the step forgives."""
    solution = vs.solve(vs.Problem.from_points([origin, origin + distance], [0, 1], eps=1), psi="step", p=p)
    assert (solution.risk, solution.status) == (0, "optimal")
