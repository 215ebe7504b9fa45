"""Points under a Ψ that sees shares: cells against exact faces, samples against closed forms, and the limits."""

import math
import re
import tracemalloc

import numpy as np
import pytest
from oracles import cvar, least_cover, real_risk

import varsolve as vs
from varsolve.discretize import covers, discretize, exact, refinement
from varsolve.geometry import overlap
from varsolve.limits import machine_memory
from varsolve.scoring import held_out
from varsolve.sites import Tree
from varsolve.solver import set_up


def table(seed, n, d, digits=9):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    return (rng.normal(size=(n, d)) + y[:, None]).round(digits), y, rng.random(n) + 0.5


def on_faces(X, y, w, eps):
    """Return the problem on the boxes into which ℓ∞ balls cut each other, and one site for each distinct point."""
    K = np.ones((len(X), 1))
    for x in X.T:
        edges = np.unique(np.r_[x - eps, x + eps].round(12))
        side = (abs((edges[1:] + edges[:-1]) / 2 - x[:, None]) < eps) * np.diff(edges) / (2 * eps)
        K = (K[:, :, None] * side[:, None, :]).reshape(len(X), -1)
    face = np.unique(np.packbits(K.T > 0, axis=1), axis=0, return_inverse=True)[1]
    K, site = np.array([np.bincount(face, row) for row in K]), np.unique(X, axis=0, return_inverse=True)[1]
    return vs.Problem.from_kernel(np.c_[np.zeros((len(X), len(X))), K], site, w * (y == 0), w * (y == 1))


def assert_brackets(solution, exact):
    assert solution.mesh_error_proved
    assert solution.risk - solution.mesh_error - 1e-9 <= exact <= solution.risk + 1e-9


@pytest.mark.parametrize("p", [1e-10, 0.05, 0.6])
@pytest.mark.parametrize(
    ("n", "d", "eps", "digits"), [(400, 1, 0.02, 9), (400, 1, 0.7, 1), (70, 2, 0.5, 9), (70, 2, 0.3, 1)]
)
def test_cells_come_within_1e_4_of_the_exact_faces(n, d, eps, digits, p):
    X, y, w = table(d, n, d, digits)
    solution = vs.solve(vs.Problem.from_points(X, y, w, eps=eps, norm="inf"), p=p, tol=1e-4)
    assert_brackets(solution, vs.solve(on_faces(X, y, w, eps), p=p).risk)
    assert solution.mesh_error <= 1e-4


@pytest.mark.parametrize(("d", "loss"), [(1, "logistic"), (1, "hinge"), (2, "exponential"), (2, "squared")])
@pytest.mark.parametrize("objective", ["modified", "original"])
def test_the_bracket_follows_a_surrogate_loss(d, loss, objective):
    X, y, w = table(3, 60 // d**2, d, digits=1)
    settings = {"p": 0.2, "loss": loss, "objective": objective}
    solution = vs.solve(vs.Problem.from_points(X, y, w, eps=0.55, norm="inf"), tol=1e-3, **settings)
    assert_brackets(solution, vs.solve(on_faces(X, y, w, 0.55), **settings).risk)
    assert solution.mesh_error <= 1e-4


@pytest.mark.parametrize("loss", ["zero-one", "logistic"])
@pytest.mark.parametrize("settings", [{"cells_per_eps": 1.3}, {"cells_per_eps": 3}, {"max_memory": 5e6}], ids=str)
def test_a_coarse_mesh_still_brackets_the_optimum_in_3_dimensions(settings, loss):
    X, y, w = table(4, 12, 3)
    solution = vs.solve(vs.Problem.from_points(X, y, w, eps=1.1, norm="inf"), p=0.1, loss=loss, **settings)
    assert_brackets(solution, vs.solve(on_faces(X, y, w, 1.1), p=0.1, loss=loss).risk)


@pytest.mark.parametrize("norm", [1, 2, math.inf])
@pytest.mark.parametrize("d", [2, 3, 6])
def test_a_tiny_p_reaches_the_adversarial_optimum_though_balls_touch(d, norm):
    X, y, w = table(d, 12, d, digits=0)
    eps = np.quantile(np.linalg.norm(X[::2, None] - X[1::2], norm, axis=-1), 0.3, method="lower") / 2
    solution = vs.solve(vs.Problem.from_points(X, y, w, eps=eps, norm=norm, closed=True), p=1e-10, max_memory=4e7)
    assert solution.risk == pytest.approx(least_cover(X, y, w, eps * (1 - 1e-9), norm), abs=1e-9)


@pytest.mark.parametrize("d", [2, 4])
def test_outliers_other_units_and_repeated_rows_change_only_the_masses(d):
    X, y, w = table(5, 20, d)
    plain = vs.solve(vs.Problem.from_points(X, y, w, eps=0.4 * d), tol=1e-4)
    apart = np.r_[X, X, X + 1e7 * np.eye(d)[0], np.full((1, d), 1e30)]
    problem = vs.Problem.from_points(apart, np.r_[y, y, y, 1], np.r_[w, w, w, w.sum()], eps=0.4 * d)
    solution = vs.solve(problem, tol=1e-4)
    assert solution.risk == pytest.approx(0.75 * plain.risk, abs=solution.mesh_error + plain.mesh_error + 1e-9)
    assert plain.risk > 0.05


@pytest.mark.parametrize(("norm", "share"), [(1, 0.6**5), (2, 0.32616), (math.inf, 0.6)])
def test_two_sampled_balls_pay_for_their_overlap(norm, share):
    shift = 0.8 * np.eye(5)[0]  # for ℓ2, 1 − (15/8)·(h − 2h³/3 + h⁵/5) at h = 0.4
    solution = vs.solve(vs.Problem.from_points([0 * shift, shift], [0, 1], eps=1, norm=norm), p=1)
    assert overlap(shift[None], norm) == pytest.approx(share, abs=1e-9)
    assert solution.status == "estimate" and not solution.mesh_error_proved
    assert abs(solution.risk - share / 2) <= solution.mesh_error < 0.01


@pytest.mark.parametrize("loss", ["zero-one", "logistic"])
def test_samples_estimate_the_optimum_on_exact_faces(loss):
    X, y, w = table(6, 10, 4, digits=1)
    solution = vs.solve(vs.Problem.from_points(X, y, w, eps=1.3, norm="inf"), p=0.2, loss=loss)
    assert abs(solution.risk - vs.solve(on_faces(X, y, w, 1.3), p=0.2, loss=loss).risk) <= solution.mesh_error < 0.01


@pytest.mark.parametrize(("name", "psi"), [("cvar", cvar(0.1)), ("step", lambda t: t > 0.1)])
@pytest.mark.filterwarnings("ignore:the gap")
def test_the_vote_has_the_estimated_risk_on_fresh_points_and_after_loading(name, psi, tmp_path):
    X, y, w = table(7, 16, 4)
    solution = vs.solve(vs.Problem.from_points(X, y, w, eps=1.5, norm="inf"), psi=name, p=0.1)
    z = np.random.default_rng(0).uniform(-1.5, 1.5, (8000, 4))
    measured = real_risk(vs.load_solution(solution.save(tmp_path)).predict, X, y, w, z, psi)
    assert 0.02 < solution.risk < least_cover(X, y, w, 1.5, math.inf)
    assert measured == pytest.approx(solution.risk, abs=0.01)


def test_the_mesh_that_a_refusal_names_is_accepted_and_stays_within_the_limit():
    problem = vs.Problem.from_points(*table(8, 40, 2), eps=0.6)
    with pytest.raises(vs.LimitError, match="coarser mesh") as caught:
        vs.solve(problem, mesh=1_000_000, max_memory=1e8)
    tracemalloc.start()
    vs.solve(problem, mesh=int(re.findall(r"mesh: (\d+)", str(caught.value))[0]), max_memory=1e8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 5e6 < peak < 5e7


@pytest.mark.parametrize("d", [2, 5])
def test_a_dense_cloud_is_refused_with_what_would_fit(d):
    with pytest.raises(vs.LimitError, match="% of the rows"):
        vs.solve(vs.Problem.from_points(*table(9, 100_000, d), eps=2), max_memory=2e9)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": 5000}),
        ("0::/jobs/mine", {"jobs/memory.max": 5000, "jobs/mine/memory.max": "max"}),
        ("3:cpu:/\n2:memory:/docker/mine", {"memory/memory.limit_in_bytes": 5000}),
    ],
)
def test_the_default_memory_is_the_containers(groups, files, tmp_path):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert machine_memory(tmp_path) == 5000 < machine_memory(tmp_path / "nowhere")


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("settings", [{}, {"p": 0.7, "objective": "original"}, {"psi": np.tanh}, {"loss": "logistic"}])
def test_exact_parts_give_the_optimum_that_cells_bracket(settings, d, monkeypatch, tmp_path):
    X, y, w = table(5, 9, d)
    problem = vs.Problem.from_points([*X, X[0], X[0] + 9], [*y, 1 - y[0], 0], [*w, 0.3, 1], eps=0.45)
    parts = vs.solve(problem, **settings)
    assert parts.mesh_error == 0 and parts.status == "optimal"
    saved = vs.load_solution(parts.save(tmp_path))
    measured = held_out(problem, saved.decision_function, problem, cells_per_eps=2e4 ** (1 / d) / 2, **settings)
    assert measured.risk == pytest.approx(parts.risk, abs=2e-3)
    monkeypatch.setitem(exact._ARCS, d, (0, 0, 0, 0))
    cells = vs.solve(problem, tol=1e-4, **settings)
    assert isinstance(cells.layout, Tree)
    assert cells.risk - cells.mesh_error - 2e-6 <= parts.risk <= cells.risk + 2e-6


@pytest.mark.parametrize(("digits", "eps", "shift"), [(9, 0.4, 0), (1, 0.25, 0), (1, 0.5, 1e3), (0, 1, 0), (0, 2.5, 0)])
def test_faces_add_up_to_each_lens_though_circles_touch_or_meet_in_threes(digits, eps, shift):
    X, y, w = table(1, 80, 2, digits)
    problem = vs.Problem.from_points(X + shift, y, w, eps=eps)
    discrete = discretize(problem, set_up(problem).request).problem
    sites, (zero, one) = discrete.sites, discrete.rows
    apart = (sites.atoms[zero.site, None] - sites.atoms[one.site]).reshape(-1, 2) / eps
    assert (zero.matrix @ one.matrix.sign().T).toarray().ravel() == pytest.approx(overlap(apart, 2), abs=1e-11)
    large = np.flatnonzero(zero.matrix.max(axis=0).toarray() > 1e-9)
    large = large[large >= sites.first]
    points, (low, high) = sites.points[large], sites.boxes(large)
    holds = np.linalg.norm(sites.atoms[zero.site, None] - points, axis=-1) < eps
    assert (holds == (zero.matrix[:, large] > 0).toarray()).all() and ((low < points) & (points < high)).all()


@pytest.mark.parametrize("margin", [0.01, 0.12])
def test_crowded_cells_bracket_the_faces_though_balls_keep_only_their_fronts(margin, monkeypatch):
    problem = vs.Problem.from_points(*table(2, 120, 2), eps=0.45)
    faces = vs.solve(problem)
    monkeypatch.setitem(exact._ARCS, 2, (0, 0, 0, 0))
    monkeypatch.setattr(covers, "_FEWEST", 0)
    monkeypatch.setattr(refinement, "_MARGIN", margin)
    cells = vs.solve(problem, tol=1e-3)
    assert_brackets(cells, faces.risk)
    assert faces.mesh_error == 0 and cells.mesh_error <= 1e-4


@pytest.mark.parametrize("shift", [0, 0.3, -(2.0**27)])
@pytest.mark.parametrize("across", [1.3, 2.7, 3.1])
def test_cubes_that_only_touch_prove_nothing_under_a_jump_at_zero(shift, across):
    X = np.array([[1, 1, 0], [1, 3, 0], [3, 3, 1], [3, 5, 0]]) / 8 + [0, shift, 0]
    problem = vs.Problem.from_points(X, [0, 0, 0, 1], eps=0.125, norm="inf")
    solution = vs.solve(problem, psi=[(0, 0.5), (1, 1)], cells_per_eps=across)
    assert solution.mesh_error_proved and solution.risk - solution.mesh_error < 1e-12  # the optimum is 0
