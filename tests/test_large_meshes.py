"""Meshes whose arcs are not stored: hard inputs, the exact finish, and the gradient method."""

import multiprocessing
import tracemalloc

import numpy as np
import pytest

import varsolve as vs
from varsolve.certificate import RampPlan
from varsolve.engines import cut, forest, multilevel
from varsolve.engines.patching import PatchedPlan, StencilCut
from varsolve.io.problems import named_problems
from varsolve.stencil import StencilRows

X, Y = np.meshgrid(*[(np.arange(64) + 0.5) / 32 - 1] * 2, indexing="ij")
BUMP, DARK = np.exp(-4 * ((X + 0.3) ** 2 + Y**2)), (np.floor(2 * X) + np.floor(2 * Y)) % 2
HARD = {
    "checkerboard": (DARK, 1 - DARK),
    "plateau": (X < 0.4, X > -0.4),
    "noisy": np.random.default_rng(0).poisson([5 * BUMP, 5 * BUMP.T]),
    "nearly equal": (BUMP, 0.99 * BUMP + 0.01 * BUMP.T),
}


@pytest.fixture
def swept(monkeypatch):
    monkeypatch.setattr(cut, "_FEW_FILLED", -np.inf)
    monkeypatch.setattr(StencilCut, "answer", lambda _: pytest.fail("the sweeps gave way to an exact cut"))


@pytest.mark.parametrize("settings", [{"p": 0.05}, {"p": 2}, {"psi": "adversarial"}], ids=str)
@pytest.mark.parametrize("name", HARD)
def test_both_routes_without_arcs_certify_hard_inputs(name, settings, monkeypatch, request):
    problem = vs.Problem.from_densities(*HARD[name], [[-1, 1]] * 2, eps=0.12)
    stored = vs.solve(problem, method=vs.Cut(stored=True), **settings)
    monkeypatch.setattr(cut, "_FEW_FILLED", np.inf)
    exact = vs.solve(problem, **settings)
    assert (exact.risk, exact.lower_bound) == pytest.approx((stored.risk, stored.risk), abs=1e-11)
    request.getfixturevalue("swept")
    solution = vs.solve(problem, **settings)
    assert solution.status == "optimal"
    assert solution.lower_bound - 1e-12 <= stored.risk <= solution.risk + 1e-12


@pytest.mark.parametrize("long_way", [0, 1, 1000])
@pytest.mark.parametrize("settings", [{"p": 0.5}, {"psi": "adversarial"}], ids=str)
def test_the_exact_cut_leaves_free_what_the_stored_one_does(settings, long_way, monkeypatch):
    monkeypatch.setattr(forest, "_LONG_WAY", long_way)
    monkeypatch.setattr(forest, "_WORK_PER_CALL", 1000)
    rho = np.random.default_rng(0).permuted(np.tile(np.arange(1024) < 256, (2, 1)), axis=1).reshape(2, 32, 32)
    problem = vs.Problem.from_densities(*rho, [[0, 32]] * 2, eps=1, norm="inf")  # so all capacities are exact
    exact, stored = (vs.solve(problem, method=vs.Cut(stored), **settings) for stored in (False, True))
    assert exact.risk == pytest.approx(stored.risk, abs=1e-14)
    assert exact.free.any()
    assert np.array_equal(exact.free, stored.free)


def test_patches_keep_to_the_memory_limit(swept):
    problem = vs.Problem.from_densities(*HARD["plateau"], [[-1, 1]] * 2, eps=0.17)
    vs.solve(problem)  # loads the loops
    tracemalloc.start()
    try:
        assert vs.solve(problem, max_memory=1.5e7).status == "optimal"
        assert tracemalloc.get_traced_memory()[1] < 1.5e7
    finally:
        tracemalloc.stop()


def test_the_sweeps_do_not_stop_on_a_bound_that_rounding_has_raised(swept, monkeypatch):
    offer = multilevel._Mesh.offer
    monkeypatch.setattr(multilevel._Mesh, "offer", lambda mesh, plans, x: offer(mesh, plans, x + 1e-4))
    problem = vs.Problem.from_densities(BUMP, BUMP.T, [[-1, 1]] * 2, eps=0.17)
    assert vs.solve(problem).status == "optimal"


def test_sums_that_skip_constant_stretches_equal_the_stored_ones():
    rng = np.random.default_rng(0)
    (rows,) = StencilRows.by_class(rng.random((5, 5)), np.stack([0 * BUMP, np.pad(BUMP[2:-2, 2:-2], 2)]), 64 * 64)
    for u in X > 0.3, np.clip(3 * X + Y / 4, 0, 1), X < 2, X > 2:
        found, stored = (block.gather(u.ravel().astype(float))[rows.mass > 0] for block in (rows, rows.stored()))
        assert found == pytest.approx(stored, rel=1e-12, abs=0)


def test_a_patched_plan_is_cut_down_to_what_is_feasible():
    rng = np.random.default_rng(0)
    (rows,) = StencilRows.by_class(np.full(5, 0.3), np.stack([np.zeros(14), np.pad(rng.random(10), 2)]), 14)
    row, entry = np.repeat(np.arange(2, 12), 5), np.tile(np.arange(5), 10)
    for base in None, RampPlan(np.zeros(14), np.zeros(14)):
        greedy = PatchedPlan(base, row, entry, np.full(50, 7.0))  # asks for 7 times each capacity
        arrived = greedy.parts(rows).deliver(rows, rows.n_sites)
        assert arrived == pytest.approx(np.convolve(rows.mass, np.full(5, 0.2), "same"))
    with pytest.raises(ValueError, match="only once"):
        PatchedPlan(None, row[[0, 1, 0]], entry[[0, 1, 0]], np.ones(3)).parts(rows)


def gaussians_risk(_=None):
    return vs.solve(vs.load_problem("gaussians"), mesh=160).risk


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_process_forked_after_a_solve_can_solve_too():
    here = gaussians_risk()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(gaussians_risk).get(60) == here


@pytest.mark.parametrize("name", named_problems())
def test_gradient_comes_close_on_every_named_problem(name):
    problem = vs.load_problem(name)
    mesh = {2: 96, 3: 24}.get(problem.dimension) if problem.densities else None
    solution = vs.solve(problem, method="gradient", tol=1e-3, mesh=mesh)
    assert solution.risk <= vs.solve(problem, mesh=mesh).lower_bound + 1e-3
    assert solution.history[-1] == ("ProbS", pytest.approx(solution.soft_risk, abs=1e-6))
