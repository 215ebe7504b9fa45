"""Inputs on which a careless discretisation would prove something false."""

import numpy as np
import pytest
from oracles import ball_nodes

import varsolve as vs


def test_a_closed_ball_sees_an_atom_on_its_edge_through_remark11():
    problem = vs.Problem.from_points([0, 1, 2], [0, 0, 1], [1, 0.01, 1], eps=1, closed=True, kernel="remark11")
    assert vs.solve(problem, psi="ess-sup").risk == pytest.approx(1 / 2.01)  # both heavy points see the light one


@pytest.mark.parametrize("cells_per_eps", [1, 8, None])
def test_a_sampled_kernel_sums_to_one(cells_per_eps):
    problem = vs.Problem.from_points(np.zeros((2, 2)), [0, 1], eps=1, kernel="gaussian")
    assert vs.solve(problem, p=2, objective="original", cells_per_eps=cells_per_eps).risk == pytest.approx(0.25)


def test_many_far_outliers_cost_the_near_points_no_digits():
    problem = vs.Problem.from_points([0.01, 1.98, 1e14, 2e14, 3e14], [0, 1, 0, 0, 0], [1, 1, 1e-9, 1e-9, 1e-9], eps=1)
    assert vs.solve(problem).risk == pytest.approx(0.5 * 0.015 / 0.05, abs=1e-8)


def test_a_step_near_zero_is_not_taken_for_concave():
    with pytest.raises(vs.InputError, match="concave"):
        vs.Concave(lambda t: 1.0 * (t > 5e-4))


def test_mesh_error_covers_atoms_that_a_coarse_cell_lumps_together():
    halves = vs.Problem.from_densities(lambda x: 0.01 * (x < 0.5), lambda x: 0.01 * (x > 0.5), [0, 1], eps=0.01)
    solution = vs.solve(halves.with_points([0.02, 0.1], [0, 1]), mesh=8)
    assert solution.risk - solution.mesh_error <= 0.01 / 2.01  # keeping both atoms loses the densities at most


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_coordinates_that_are_all_zero_change_nothing(norm):
    rng = np.random.default_rng(0)
    X, y = rng.random((200, 2)), rng.integers(2, size=200)
    problems = (vs.Problem.from_points(np.pad(X, [(0, 0), (0, k)]), y, eps=0.03, norm=norm) for k in (0, 50))
    low, high = (vs.solve(problem, psi="adversarial") for problem in problems)
    assert 0 < low.risk == pytest.approx(high.risk)
    assert np.array_equal(high.predict(high.sites[:200]), high.labels[:200])


@pytest.mark.parametrize(
    "kernel", [lambda z: np.exp(5 * z[:, 0]), lambda z: 1.0 * (z[:, 0] * z[:, 1] > 0)], ids=["tilted", "quadrants"]
)
def test_the_risk_under_a_users_kernel_is_that_of_predict_in_four_dimensions(kernel):
    X, y, z = np.random.default_rng(0).random((8, 4)), np.arange(8) % 2, ball_nodes(4, 2, 60_000)
    solution = vs.solve(vs.Problem.from_points(X, y, eps=1.5, kernel=kernel), psi="linear", tol=1, max_memory=3e8)
    wrong = [np.average(solution.predict(x + 1.5 * z) != k, weights=kernel(z)) for x, k in zip(X, y, strict=True)]
    assert solution.risk == pytest.approx(np.mean(wrong), abs=0.012)


def test_cells_that_are_slivers_need_no_vast_border():
    rho = np.ones((2, 4, 4)) * [[[1, 1, 0, 0]], [[0, 0, 1, 1]]]
    solution = vs.solve(vs.Problem.from_densities(*rho, [[0, 4], [0, 4e12]], eps=1), psi="adversarial")
    assert len(solution.labels) < 100 and abs(solution.risk - 0.5e-12) <= solution.mesh_error < 1e-11


def test_cells_far_larger_than_the_balls_lose_none_of_their_volume():
    problem = vs.Problem.from_points([0.0, 0.3, 1.1], [0, 1, 0], eps=0.7)
    solution = vs.solve(problem, psi="linear", objective="original", cells_per_eps=1e-15)
    assert solution.attack.mass == pytest.approx(1, abs=1e-9)
