"""Meshes whose arcs are not stored: hard inputs, the exact finish, and the gradient method."""

import multiprocessing

import numpy as np
import pytest

import varsolve as vs
from varsolve.certificate import PatchedPlan, RampPlan
from varsolve.engines import cut, multilevel
from varsolve.engines.patching import Patcher
from varsolve.io.problems import named_problems
from varsolve.limits import BYTES_PER_ARC
from varsolve.stencil import StencilRows

X, Y = np.meshgrid(*[(np.arange(64) + 0.5) / 32 - 1] * 2, indexing="ij")
BUMP, DARK = np.exp(-4 * ((X + 0.3) ** 2 + Y**2)), (np.floor(2 * X) + np.floor(2 * Y)) % 2
HARD = {
    "checkerboard": (DARK, 1 - DARK),
    "plateau": (X < 0.4, X > -0.4),
    "noisy": np.random.default_rng(0).poisson([5 * BUMP, 5 * BUMP.T]),
    "nearly equal": (BUMP, 0.99 * BUMP + 0.01 * BUMP.T),
}


@pytest.mark.parametrize("settings", [{"p": 0.05}, {"p": 2}, {"psi": "adversarial"}], ids=str)
@pytest.mark.parametrize("name", HARD)
def test_the_sweeps_certify_hard_inputs(name, settings, monkeypatch):
    problem = vs.Problem.from_densities(*HARD[name], [[-1, 1]] * 2, eps=0.17)
    exact = vs.solve(problem, method=vs.Cut(stored=True), **settings).risk
    monkeypatch.setattr(cut, "minimum_cut", lambda task: pytest.fail("the sweeps gave way to the stored graph"))
    monkeypatch.setattr(cut.Cut, "_sweeps", lambda *_: 3000)
    solution = vs.solve(problem, **settings)
    assert solution.status == "optimal"
    assert solution.lower_bound - 1e-12 <= exact <= solution.risk + 1e-12


def test_patches_keep_to_the_memory_limit(monkeypatch):
    sizes, patch = [], Patcher.patch
    monkeypatch.setattr(Patcher, "patch", lambda self, arcs, *rest: sizes.append(arcs) or patch(self, arcs, *rest))
    monkeypatch.setattr(cut, "_MOST_SWEEPS", 250)
    problem = vs.Problem.from_densities(*HARD["plateau"], [[-1, 1]] * 2, eps=0.17)
    with pytest.warns(UserWarning, match="above tol"):
        vs.solve(problem, max_memory=1e7, tol=1e-9)
    assert 0 < max(sizes) * BYTES_PER_ARC < 1e7


def test_the_sweeps_do_not_stop_on_a_bound_that_rounding_has_raised(monkeypatch):
    offer = multilevel._Mesh.offer
    monkeypatch.setattr(multilevel._Mesh, "offer", lambda mesh, plans, x: offer(mesh, plans, x + 1e-4))
    problem = vs.Problem.from_densities(BUMP, BUMP.T, [[-1, 1]] * 2, eps=0.17)
    assert vs.solve(problem, max_memory=1e7).status == "optimal"


def test_sums_that_skip_constant_stretches_equal_the_stored_ones():
    rng = np.random.default_rng(0)
    (rows,) = StencilRows.by_class(rng.random((5, 5)), np.stack([0 * BUMP, np.pad(BUMP[2:-2, 2:-2], 2)]), 64 * 64)
    for u in X > 0.3, np.clip(3 * X + Y / 4, 0, 1), X < 2, X > 2:
        found, stored = (block.gather(u.ravel().astype(float))[rows.mass > 0] for block in (rows, rows.stored()))
        assert found == pytest.approx(stored, rel=1e-12, abs=0)


def test_a_patched_plan_is_cut_down_to_what_is_feasible():
    rng = np.random.default_rng(0)
    (rows,) = StencilRows.by_class(np.full(5, 0.3), np.stack([np.zeros(14), np.pad(rng.random(10), 2)]), 14)
    base = RampPlan(np.zeros(14), np.zeros(14))
    arrived = PatchedPlan(base, np.full(50, 7.0), np.arange(2, 12), 100).deliver(rows)  # asks for 7 times each capacity
    assert arrived == pytest.approx(np.convolve(rows.mass, np.full(5, 0.2), "same"))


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
