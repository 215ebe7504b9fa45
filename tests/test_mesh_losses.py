"""Surrogate losses on meshes: the sweeps against the exact nested cuts, and the mesh error against closed forms."""

import math

import cases
import numpy as np
import pytest
from oracles import normal
from scipy.integrate import quad

import varsolve as vs
from varsolve.engines import cut
from varsolve.stencil import StencilRows

X, Y = np.meshgrid(*[(np.arange(32) + 0.5) / 16 - 1] * 2, indexing="ij")
BUMP, DARK = np.exp(-4 * ((X + 0.3) ** 2 + Y**2)), (np.floor(2 * X) + np.floor(2 * Y)) % 2
MASSES = {
    "bumps": (BUMP, BUMP.T),
    "far tails": (BUMP**12, BUMP[::-1] ** 12),
    "checkerboard": (DARK, 1 - DARK),
    "plateau": (X < 0.4, X > -0.4),
    "noisy": np.random.default_rng(0).poisson([2 * BUMP, 2 * BUMP.T]),
    "nearly equal": (BUMP, 0.99 * BUMP + 0.01 * BUMP.T),
    "apart": (X < -0.5, X > 0.5),
    "one class": (BUMP, 0 * BUMP),
}
LOSSES = list(cases.LOSSES)


def on_square(name):
    return vs.Problem.from_densities(*MASSES[name], [[-1, 1]] * 2, eps=0.17)


@pytest.fixture
def swept(monkeypatch):
    """Return a solve that must do without the stored graph, however small the mesh."""

    def solve(problem, **settings):
        with monkeypatch.context() as patch:
            patch.setattr(cut, "_SWEEP_OVERHEAD", 0)
            patch.setattr(cut, "_USUAL_SWEEPS", 0)
            patch.setattr(cut, "nested_cuts", lambda task: pytest.fail("the sweeps gave way to the stored graph"))
            return vs.solve(problem, **settings)

    return solve


def assert_serves_every_loss(solution, exact):
    for loss in LOSSES:
        ours, optimum = solution.with_loss(loss), exact.with_loss(loss).risk
        assert ours.lower_bound - 1e-11 <= optimum <= ours.risk + 1e-11, loss
        assert ours.status == "optimal", loss


@pytest.mark.parametrize("settings", [{"p": 0.05}, {"psi": "adversarial"}], ids=str)
@pytest.mark.parametrize("name", MASSES)
def test_one_run_of_sweeps_serves_every_loss(name, settings, swept):
    exact = vs.solve(on_square(name), loss="logistic", method=vs.Cut(stored=True), **settings)
    assert_serves_every_loss(swept(on_square(name), loss="logistic", **settings), exact)


@pytest.mark.parametrize(
    "settings",
    [
        {"p": 0.001},
        {"p": 1},
        {"p": 5},
        {"p": 0.3, "objective": "original"},
        {"p": 2, "objective": "original"},
        {"psi": [(0, 0), (0.1, 0.5), (0.6, 0.9), (1, 0.95)]},
    ],
    ids=str,
)
def test_the_sweeps_take_atoms_and_any_concave_psi(settings, swept):
    problem = on_square("bumps").with_points([[-0.4, 0.1], [0.1, -0.5], [1.3, 0]], [1, 0, 1], [5, 1, 3])
    exact = vs.solve(problem, loss="logistic", method=vs.Cut(stored=True), **settings)
    assert_serves_every_loss(swept(problem, loss="logistic", **settings), exact)


def test_the_swept_eta_is_the_exact_one_where_there_is_mass(swept):
    problem = on_square("noisy")
    ours, exact = swept(problem, loss="squared"), vs.solve(problem, loss="squared", method=vs.Cut(stored=True))
    mass = exact.levels.attacked.sum(axis=0)
    assert 4 * mass @ (ours.eta - exact.eta) ** 2 <= ours.gap + 1e-12  # the squared loss is that strongly convex


def test_the_swept_scores_are_infinite_where_one_class_alone_comes(swept):
    f = swept(on_square("plateau"), loss="logistic").decision_function([[-0.9, 0], [0, 0], [0.9, 0], [5, 0]])
    assert f == pytest.approx([-np.inf, 0, np.inf, np.inf], abs=1e-6)


def test_a_tolerance_that_the_sweeps_miss_is_met_by_nested_cuts(monkeypatch):
    monkeypatch.setattr(cut, "_USUAL_SWEEPS", 0)
    assert vs.solve(on_square("bumps"), loss="exponential", tol=1e-11).gap <= 1e-11


def test_leaving_out_idle_arcs_changes_no_sum():
    rng = np.random.default_rng(0)
    (rows,) = StencilRows.by_class(rng.random((7, 7)), np.stack([0 * BUMP, np.pad(BUMP[3:-3, 3:-3], 3)]), 32 * 32)
    level = 20 * X.ravel() + rng.normal(0, 0.3, 32 * 32)
    offset, stored = -2 - level, rows.stored()
    in_use = rows.in_use(offset, level)
    assert in_use.over_rows.arcs + in_use.over_sites.arcs < 1.5 * rows.swept_arcs
    present = rows.mass > 0
    assert np.array(in_use.sent(offset, level))[:, present] == pytest.approx(
        np.array(stored.sent(offset, level))[:, present]
    )
    assert np.array(in_use.received(offset, level, rows.mass)) == pytest.approx(
        np.array(stored.received(offset, level, rows.mass))
    )


@pytest.mark.parametrize("mesh", [{"mesh": 23}, {"mesh": 100}, {"cells_per_eps": 7.3}, {}], ids=str)
def test_mesh_error_covers_the_shifted_normals(mesh):
    # The optimal attack moves each normal ε towards the other.
    def entropy(x):
        return normal(0.5, 1)(np.array([[x]]))[0] * math.log1p(math.exp(-x))

    problem = vs.Problem.from_densities(normal(-1, 1), normal(1, 1), [[-7, 7.5]], eps=0.5)
    for loss, answer in ("exponential", math.exp(-1 / 8)), ("logistic", quad(entropy, -12, 12)[0]):
        solution = vs.solve(problem, psi="adversarial", loss=loss, **mesh)
        assert abs(solution.risk - answer) <= solution.mesh_error <= 12 / mesh.get("mesh", 200)
        assert solution.status == "optimal"


@pytest.mark.parametrize("mesh", [{"mesh": 37}, {"mesh": 200}, {}], ids=str)
@pytest.mark.parametrize(("loss", "at_a_tie"), [("logistic", math.log(2)), ("exponential", 1)])
@pytest.mark.parametrize("gap", [0, 0.1, 0.2])
def test_mesh_error_is_finite_where_the_scores_are_not(gap, loss, at_a_tie, mesh):
    # The mass within 2ε of the other class meets it in a tie, and all other mass costs nothing.
    problem = vs.Problem.from_densities(lambda x: x < -gap / 2, lambda x: x > gap / 2, [[-1, 1]], eps=0.1)
    solution = vs.solve(problem, psi="adversarial", loss=loss, **mesh)
    assert np.isinf(solution.f).any()
    answer = at_a_tie * 2 * (0.2 - gap) / (2 - gap)
    assert abs(solution.risk - answer) <= solution.mesh_error <= 12 / mesh.get("mesh", 1000)


def test_an_atom_inside_the_other_class_pools_with_the_density_in_its_reach():
    problem = vs.Problem.from_densities(lambda x: 1, lambda x: 0, [[0, 1]], eps=0.1).with_points([0.5], [1], [1])
    solution = vs.solve(problem, psi="adversarial", loss="exponential")
    assert abs(solution.risk - 2 * math.sqrt(0.5 * 0.2)) <= solution.mesh_error < 0.01
    f = math.log(0.5 / 0.2) / 2
    assert solution.decision_function([0.5, 0.55, 0.9]) == pytest.approx([f, f, -np.inf], abs=0.01)
