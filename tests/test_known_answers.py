"""Closed forms, at default settings and wherever the problem is placed."""

import math

import numpy as np
import pytest
from oracles import LENS, cvar, faces, normal, normal_tail, positive, risk

import varsolve as vs

PLACES = {"plain": (1, 0), "shifted": (1, 1e6), "tiny": (1e-6, 0), "huge": (1e6, 0)}
placed = pytest.mark.parametrize(("scale", "shift"), PLACES.values(), ids=PLACES)


def assert_solves(solution, answer):
    assert solution.status == "optimal"
    assert solution.risk == pytest.approx(answer, abs=1e-4)
    assert abs(solution.risk - answer) <= solution.mesh_error + solution.gap + 1e-8


@pytest.mark.parametrize("objective", ["modified", "original", "max"])
@pytest.mark.parametrize(
    ("name", "settings", "answer"),
    [
        ("two_points", {}, 0.373860),
        ("two_points", {"p": 0.01}, 0.5),
        ("two_points", {"psi": "linear"}, LENS / 2),
        ("two_points", {"p": 5}, LENS / 10),
        ("two_points", {"psi": "ess-sup"}, 0.5),
        ("two_points", {"psi": "adversarial"}, 0.5),
        ("two_points", {"psi": np.sqrt}, math.sqrt(LENS) / 2),
        ("two_points", {"psi": [(0, 0.5), (1, 1)]}, (1 + LENS) / 4),
        ("example1", {"psi": "cvar"}, 0.5),
        ("example4", {}, 0),
        ("example5", {}, 0.2),
        ("example5", {"p": 0.5}, 0.12),
        ("example5", {"p": 2}, 0.03),
        ("example5", {"psi": "adversarial"}, 0.2),
    ],
)
def test_named_problems(name, settings, answer, objective):
    solution = vs.solve(vs.load_problem(name), objective=objective, **settings)
    assert solution.status == "optimal"
    assert solution.risk == pytest.approx(answer, abs=2e-6)
    assert solution.mesh_error_proved
    assert solution.mesh_error <= 2e-6


@placed
@pytest.mark.parametrize("angle", [0, 0.3, math.pi / 4])
@pytest.mark.parametrize(("psi", "answer"), [("cvar", 10 * LENS), ("adversarial", 0.5)])
def test_two_points_anywhere(psi, answer, angle, scale, shift):
    X = np.outer([-0.9, 0.9], [math.cos(angle), math.sin(angle)]) * scale + shift
    assert_solves(vs.solve(vs.Problem.from_points(X, [0, 1], eps=scale), psi=psi), answer)


@placed
@pytest.mark.parametrize("p", [0.05, 0.5, 2])
def test_example5_anywhere(p, scale, shift):
    problem = vs.Problem.from_points(np.array([0, 0.8, 2.2]) * scale + shift, [0, 0, 1], [2, 1, 2], eps=scale)
    assert_solves(vs.solve(problem, p=p), min(0.3 / p, 1) / 5)


@placed
@pytest.mark.parametrize(
    ("rho0", "rho1", "bounds", "eps", "answer"),
    [
        (normal(-1, 1), normal(1, 1), (-8, 8), 0.5, normal_tail(0.5)),
        (normal(-1, 1), normal(1, 1), (-8, 8), 1.25, 0.5),
        (normal(-1, 1), normal(1, 1), (-8, 8), 0.003, normal_tail(0.997)),
        (normal(0, 1), normal(0, 2), (-13, 13), 0.25, 0.4078723),
        (lambda x: 1.0 * (x < 1), lambda x: 1.0 * (x > 0.5), (0, 1.5), 0.1, 0.35),
    ],
    ids=["normals", "normals-swamped", "normals-small-ball", "nested", "plateau"],
)
def test_adversarial_densities_anywhere(rho0, rho1, bounds, eps, answer, scale, shift):
    densities = (lambda x, rho=rho: rho((x - shift) / scale) for rho in (rho0, rho1))
    problem = vs.Problem.from_densities(*densities, np.array([bounds]) * scale + shift, eps=eps * scale)
    solution = vs.solve(problem, psi="adversarial")
    assert solution.status == "optimal"
    assert solution.risk == pytest.approx(answer, abs=1e-4)
    assert abs(solution.risk - answer) <= solution.mesh_error + 1e-6


def normals_in_the_plane(angle):
    mean = np.array([math.cos(angle), math.sin(angle)])
    return vs.Problem.from_densities(normal(-mean, 1), normal(mean, 1), [[-6, 6]] * 2, eps=0.5)


STAIRCASE = pytest.mark.xfail(strict=True, reason="the worst point of a ball sees the corners of an oblique staircase")


@pytest.mark.parametrize("angle", [0, math.pi / 2, pytest.param(math.pi / 4, marks=STAIRCASE)])
def test_adversarial_normals_in_the_plane(angle):
    assert_solves(vs.solve(normals_in_the_plane(angle), psi="adversarial"), normal_tail(0.5))


@pytest.mark.parametrize("angle", [0.3, math.pi / 4])
def test_mesh_error_covers_an_oblique_staircase(angle):
    solution = vs.solve(normals_in_the_plane(angle), psi="adversarial", cells_per_eps=3)
    assert abs(solution.risk - normal_tail(0.5)) <= solution.mesh_error < 0.1


@pytest.mark.parametrize("angle", [0, 0.3, math.pi / 4])
def test_linear_normals_in_the_plane_at_any_angle(angle):
    z = np.linspace(-1, 1, 2001)  # a coordinate of a uniform point of the disc has the semicircle law
    answer = np.average([normal_tail(1 - 0.5 * x) for x in z], weights=np.sqrt(1 - z * z))
    assert_solves(vs.solve(normals_in_the_plane(angle), psi="linear", objective="original"), answer)


@pytest.mark.parametrize(("p", "sigma"), [(0.05, 0.95), (0.5, 0.5), (1, 0.25), (2, 0.125)])
def test_a_boundary_on_the_line_costs_theorem_5s_constant(p, sigma):
    problem = vs.Problem.from_densities(lambda x: 1.0 * (x < 0), lambda x: 1.0 * (x > 0), [[-1, 1]], eps=0.1)
    assert_solves(vs.solve(problem, p=p), 0.1 * sigma)


def test_the_oracle_tells_example_5s_risks_apart():
    space = faces(np.array([0, 0.8, 2.2]), np.array([0, 0, 1]), np.array([2, 1, 2]), 1)
    a = np.array([0, 1, 1, 0, 0, 0, 1, 1.0])  # class 1 from 1.2 on, and on the single point 0.8
    assert risk(space, a, positive, modified=True) == pytest.approx(0.2)
    assert risk(space, a, cvar(0.5), modified=False) == pytest.approx(0.12)


@pytest.mark.parametrize("d", [1, 2])
def test_a_weight_that_underflows_keeps_its_label(d):
    X = np.outer([0, 0.5, 9, 0.4], np.eye(d)[0])
    solution = vs.solve(vs.Problem.from_points(X[:3], [1, 1, 0], [2, 5e-324, 2], eps=1), p=0.5)
    assert solution.risk == 0 and solution.predict(X).tolist() == [1, 1, 0, 1]
