"""Densities on meshes, alone and mixed with atoms."""

import ast
import math

import numpy as np
import pytest
from oracles import LENS, ball_nodes, cvar, max_flow, normal, normal_tail, real_risk, risk, square_mesh

import varsolve as vs
from varsolve.engines import cut


def bumps(n, seed):
    """Return histograms of two Gaussians on the unit square."""
    rng = np.random.default_rng(seed)
    x = (np.indices((n, n)).reshape(2, -1).T + 0.5) / n
    return [rng.poisson(300 * normal(mean, 0.2)(x)).reshape(n, n) for mean in ([0.3, 0.4], [0.7, 0.55])]


def labels_on_padded_mesh(solution, n, k):
    return 1.0 * solution.predict((np.indices((n + 2 * k,) * 2).reshape(2, -1).T - k + 0.5) / n)


@pytest.mark.parametrize("objective", ["modified", "original"])
@pytest.mark.parametrize("p", [0.001, 0.05, 1, 5])
@pytest.mark.parametrize("filled", [-np.inf, np.inf], ids=["sweeps", "bits"])
def test_unstored_arcs_match_an_explicit_max_flow(filled, p, objective, monkeypatch):
    n, k, modified = 32, 4, objective == "modified"
    rho = bumps(n, seed=0)
    monkeypatch.setattr(cut, "_FEW_FILLED", filled)
    problem = vs.Problem.from_densities(*rho, [[0, 1]] * 2, eps=k / n, norm="inf")
    solution = vs.solve(problem, p=p, objective=objective)
    space = square_mesh(*rho, k)
    assert solution.status == "optimal"
    assert solution.risk == pytest.approx(max_flow(space, p, modified), abs=1e-6)
    assert solution.risk == pytest.approx(risk(space, labels_on_padded_mesh(solution, n, k), cvar(p), modified))


@pytest.mark.parametrize(("method", "tol"), [(vs.Cut(stored=True), 1e-6), ("cvxpy", 1e-6), ("gradient", 1e-3)])
@pytest.mark.parametrize("p", [0.05, 1])
def test_every_method_matches_an_explicit_max_flow(p, method, tol):
    rho = bumps(12, seed=1)
    problem = vs.Problem.from_densities(*rho, [[0, 1]] * 2, eps=1 / 12, norm="inf")
    solution = vs.solve(problem, p=p, method=method, tol=tol)
    assert solution.risk == pytest.approx(max_flow(square_mesh(*rho, 1), p, True), abs=tol)


@pytest.mark.parametrize("norm", [1, 2, math.inf])
@pytest.mark.parametrize("shape", [(40,), (16, 9), (6, 5, 4)])
def test_predict_has_the_reported_risk_on_oblong_cells(shape, norm):
    d, rng = len(shape), np.random.default_rng(0)
    X = (np.indices(shape).reshape(d, -1).T + 0.5) / shape
    rho = np.stack([X[:, 0] ** 2, (1 - X.mean(axis=1)) ** 2]) * rng.uniform(0.5, 1, (2, len(X)))
    solution = vs.solve(vs.Problem.from_densities(*rho.reshape(2, *shape), [[0, 1]] * d, eps=0.17, norm=norm), p=0.4)
    perturbations, y = 0.17 * ball_nodes(d, norm, 3000), np.repeat([0, 1], len(X))
    measured = real_risk(solution.predict, np.r_[X, X], y, rho.ravel(), perturbations, cvar(0.4))
    assert measured == pytest.approx(solution.risk, abs=2e-3)
    assert solution.risk < solution.constant_risk - 0.01


@pytest.mark.parametrize(
    "mesh", [{"mesh": 23}, {"mesh": 100}, {"mesh": 777}, {"cells_per_eps": 1}, {"cells_per_eps": 7.3}]
)
def test_mesh_error_covers_the_true_error_on_any_mesh(mesh):
    problem = vs.Problem.from_densities(normal(-1, 1), normal(1, 1), [[-7, 7.5]], eps=0.5)
    solution = vs.solve(problem, psi="adversarial", **mesh)
    assert abs(solution.risk - normal_tail(0.5)) <= solution.mesh_error
    assert not solution.mesh_error_proved


@pytest.mark.parametrize("mesh", [{"mesh": 3}, {"mesh": 40}, {"cells_per_eps": 6.5}])
def test_a_uniform_mesh_on_atoms_brackets_the_optimum(mesh):
    solution = vs.solve(vs.load_problem("two_points"), **mesh)
    assert solution.risk - solution.mesh_error - 1e-9 <= 10 * LENS <= solution.risk + 1e-9


def test_normals_in_three_dimensions():
    mean = np.array([0, 0, 1.0])
    problem = vs.Problem.from_densities(normal(-mean, 1), normal(mean, 1), [[-1, 1], [-1, 1], [-6, 6]], eps=0.5)
    solution = vs.solve(problem, psi="adversarial", cells_per_eps=3)
    assert solution.risk == pytest.approx(normal_tail(0.5), abs=1e-4)


@pytest.mark.parametrize(
    ("kernel", "mean_step"),
    [
        ("uniform", 0.25),
        ("remark11", 0.25),
        ("gaussian", 0.5 * (1 - math.exp(-2)) / math.sqrt(2 * math.pi) / (1 - 2 * normal_tail(2))),
        (lambda z: 1 - abs(z[:, 0]), 1 / 6),
    ],
    ids=["uniform", "remark11", "gaussian", "tent"],
)
def test_kernels_on_densities(kernel, mean_step):
    # Under the linear Ψ, the mass that crosses the boundary from each side is ½·ε·E z₊.
    problem = vs.Problem.from_densities(lambda x: x < 0, lambda x: x > 0, [[-1, 1]], eps=0.1, kernel=kernel)
    assert vs.solve(problem, psi="linear").risk == pytest.approx(0.1 * mean_step, abs=1e-5)


def test_a_one_sided_kernel_moves_the_boundary_its_way():
    rho = np.repeat(np.eye(2), 100, axis=1)
    problem = vs.Problem.from_densities(*rho, [[-1, 1]], eps=0.2, kernel=lambda z: z[:, 0] > 0)
    assert vs.solve(problem, psi="linear", objective="original").predict([0.05, 0.15]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("settings", "weight", "answer", "at_atom", "near_atom"),
    [
        ({"psi": "adversarial"}, 1, 0.2, 1, 1),  # the density within 2ε of the atom is given up
        ({"psi": "adversarial"}, 0.1, 0.1 / 1.1, 0, 0),
        ({"psi": "linear", "objective": "original"}, 1, 0.1, 1, 1),
    ],
)
def test_an_atom_inside_the_other_class(settings, weight, answer, at_atom, near_atom):
    problem = vs.Problem.from_densities(lambda x: 1, lambda x: 0, [[0, 1]], eps=0.1).with_points([0.5], [1], [weight])
    solution = vs.solve(problem, **settings)
    assert solution.risk == pytest.approx(answer, abs=1e-4)
    assert abs(solution.risk - answer) <= solution.mesh_error + 1e-9
    assert solution.predict([0.5, 0.55, 0.9]).tolist() == [at_atom, near_atom, 0]


def test_an_atom_keeps_its_label_without_changing_its_cell():
    problem = vs.Problem.from_densities(np.ones(10), np.zeros(10), [[0, 1]], eps=0).with_points([0.55], [1], [0.01])
    solution = vs.solve(problem)
    assert solution.risk == 0
    assert solution.predict([0.55, 0.551]).tolist() == [1, 0]


def test_atoms_outside_the_bounds_count():
    problem = vs.Problem.from_densities(lambda x: 1, lambda x: 0, [[0, 1]], eps=0.1).with_points([-0.1, 2], [1, 1])
    assert vs.solve(problem, psi="adversarial").risk == pytest.approx(0.1 / 3, abs=1e-4)


@pytest.mark.parametrize(
    ("rho0", "bounds", "noted"),
    [
        (normal(0, 1), [[-1.5, 6]], True),
        (normal([0, 0], 1), [[-4, 4], [-4, 1.03]], True),
        (normal(0, 1), [[-3, 3]], False),
        (lambda x: 1, [[0, 1], [0, 0.73]], False),
        (lambda x: x, [[0, 1]], False),
        (lambda x: np.exp(-x), [[0, 8]], False),
        (lambda x: np.square(x).sum(axis=1) < 1, [[-1, 1]] * 2, False),
    ],
    ids=["normal", "normal in the plane", "three sigma", "uniform", "triangle", "exponential", "disc"],
)
def test_a_tail_beyond_the_bounds_gets_a_note(rho0, bounds, noted):
    solution = vs.solve(vs.Problem.from_densities(rho0, lambda x: 0, bounds, eps=0.1), mesh=16)
    assert [note.split()[0] for note in solution.notes] == ["rho0"] * noted


@pytest.mark.parametrize("setting", ["mesh", "cells_per_eps"])
def test_a_refusal_names_a_mesh_that_fits(setting):
    problem, settings = vs.load_problem("gaussians"), {"max_memory": 4e6, "tol": 1e-3}
    with pytest.raises(vs.LimitError, match=rf"{setting} [\d.]+ or less") as refusal:
        vs.solve(problem, **{setting: 10**6}, **settings)
    value = ast.literal_eval(str(refusal.value).split()[-3])
    assert vs.solve(problem, **{setting: value}, **settings).status == "optimal"
    with pytest.raises(vs.LimitError):
        vs.solve(problem, **{setting: 2 * value}, **settings)
