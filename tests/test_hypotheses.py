"""The best classifier within a class: half-spaces, and networks where torch is installed."""

import subprocess
import sys

import numpy as np
import oracles
import pytest

import varsolve as vs
from varsolve.plot import save_picture
from varsolve.report import describe

MEAN, STD = np.array([0.25, 0.12]), np.array([0.2, 0.3])


def equal_covariances():
    return vs.Problem.from_densities(oracles.normal(-MEAN, STD), oracles.normal(MEAN, STD), [[-1.5, 1.5]] * 2, eps=0.1)


def xor():
    return vs.Problem.from_points([[0, 0], [1, 1], [0, 1], [1, 0]], ["a", "a", "b", "b"], eps=0.1)


@pytest.fixture
def nn():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch.nn


def layers(nn, d, outputs=1):
    return nn.Linear(d, 12), nn.Tanh(), nn.Dropout(0.2), nn.Linear(12, outputs)


@pytest.mark.parametrize("objective", ["modified", "original"])
def test_linear_is_optimal_for_equal_covariances(objective):
    problem = equal_covariances()
    solution = vs.solve(problem, hypothesis="linear", objective=objective, mesh=150)
    assert solution.optimum == vs.solve(problem, objective=objective, mesh=150).risk
    assert -1e-6 <= solution.excess == solution.risk - solution.optimum < 1e-3
    assert np.array_equal(solution.predict(solution.sites), solution.labels)
    w, b = solution.classifier.w, solution.classifier.b
    assert w @ MEAN > 0 and abs(b) < 0.02 and solution.decision_function([[1, 2]]) == pytest.approx(w @ [1, 2] + b)


@pytest.mark.parametrize(
    ("settings", "reach"), [({"psi": "adversarial"}, 0.5), ({"psi": "step"}, 0.45), ({"psi": "step", "p": 0.25}, 0.25)]
)
def test_a_cut_of_the_line_has_its_closed_form(settings, reach):
    solution = vs.solve(vs.load_problem("normals"), hypothesis="linear", **settings)
    assert solution.risk == pytest.approx(oracles.normal_tail(1 - reach), abs=2e-5)


@pytest.mark.parametrize(("name", "risk"), [("two_points", oracles.LENS / 0.1), ("example1", 0), ("example5", 0.2)])
def test_a_half_space_finds_the_narrow_valley(name, risk):
    solution = vs.solve(vs.load_problem(name), hypothesis="linear")
    assert solution.status == "estimate"
    assert solution.risk == pytest.approx(risk, abs=1e-3)


@pytest.mark.parametrize("psi", ["cvar", "step", "adversarial"])
def test_no_line_solves_xor(psi):
    solution = vs.solve(xor(), hypothesis="linear", psi=psi)
    assert (solution.optimum, solution.excess) == (0, pytest.approx(0.25))


def test_units_and_outliers_do_not_mislead_the_search():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    y = X @ [1, 1] > 0
    X = np.r_[(X + np.outer(2 * y - 1, [0.3, 0.3])) * [1, 1000] + [5e4, 0], [[1e9, 0]]]
    assert vs.solve(vs.Problem.from_points(X, np.r_[y, True], eps=0.05), hypothesis="linear").risk == 0


@pytest.mark.parametrize("eps", [0, 0.3])
def test_the_risk_on_atoms_is_that_of_predict(eps):
    y = np.arange(30) % 2
    X = np.random.default_rng(1).normal(size=(30, 2)) + y[:, None]
    solution = vs.solve(vs.Problem.from_points(X, y, eps=eps), hypothesis="linear", p=0.3)
    real = oracles.real_risk(solution.predict, X, y, None, eps * oracles.ball_nodes(2, 2, 20_000), oracles.cvar(0.3))
    assert solution.risk == pytest.approx(real, abs=1e-3)


def test_the_functionals_score_the_half_space_itself():
    """The cut at 1 saves the heavier point, and gives a quarter of the other's ball away."""
    problem = vs.Problem.from_points([0, 1.5], [0, 1], [3, 1], eps=1)
    solution = vs.solve(problem, hypothesis="linear", p=0.5)
    assert vs.prob_r(problem, solution, p=0.5) == pytest.approx(0.25 * 0.25 / 0.5, abs=1e-3)


@pytest.mark.parametrize("problem", [xor(), vs.load_problem("normals"), vs.Problem.from_points([0, 1], [1, 1], eps=1)])
def test_a_half_space_is_saved_drawn_and_described(problem, tmp_path):
    solution = vs.solve(problem, hypothesis="linear")
    loaded, X = vs.load_solution(solution.save(tmp_path)), np.random.default_rng(0).normal(size=(50, problem.dimension))
    assert loaded.summary() == solution.summary()
    assert np.array_equal(loaded.decision_function(X), solution.decision_function(X))
    assert "best linear classifier" in describe(loaded, [])
    save_picture(loaded, tmp_path / "picture.png")


def test_linear_needs_no_torch():
    code = "import sys; sys.modules['torch'] = None; import varsolve as vs; "
    code += "print(vs.solve(vs.load_problem('example5'), hypothesis='linear').hypothesis)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "linear\n"


@pytest.mark.parametrize(
    ("problem", "hypothesis", "error", "cause"),
    [
        (xor(), "liner", vs.InputError, "did you mean 'linear'"),
        (xor(), np.tanh, vs.InputError, "torch module"),
        (vs.Problem.from_kernel([[1]], [0], [1], [1]), "linear", vs.InputError, "needs coordinates"),
        (vs.Problem.from_points(np.eye(4), [0, 0, 1, 1], eps=1), "linear", vs.LimitError, "at most 3 dimensions"),
        (vs.Problem.from_points(np.eye(4), [0, 0, 1, 1], eps=0), "linear", vs.LimitError, "at most 3 dimensions"),
    ],
)
def test_bad_hypotheses(problem, hypothesis, error, cause):
    with pytest.raises(error, match=cause):
        vs.solve(problem, hypothesis=hypothesis)


def test_a_network_nears_the_optimum_and_leaves_the_module_alone(nn, tmp_path):
    module, problem = nn.Sequential(*layers(nn, 1)), vs.load_problem("nested")
    before = [weight.detach().clone() for weight in module.parameters()]
    solution = vs.solve(problem, hypothesis=module, mesh=400)
    assert -1e-6 <= solution.excess < 1e-3 < vs.solve(problem, hypothesis="linear", mesh=400).excess
    assert solution.risk <= solution.soft_risk + 1e-3 and np.array_equal(solution.u > 0.5, solution.labels)
    assert module.training
    assert all(old.equal(new) and new.grad is None for old, new in zip(before, module.parameters(), strict=True))

    solution.save(tmp_path)
    with pytest.raises(vs.InputError, match="give a module"):
        vs.load_solution(tmp_path)
    with pytest.raises(vs.InputError, match="do not fit"):
        vs.load_solution(tmp_path, hypothesis=nn.Linear(1, 1))
    lookalike = nn.Sequential(*(layer if list(layer.parameters()) else nn.Softplus() for layer in module))
    with pytest.raises(vs.InputError, match="do not fit"):
        vs.load_solution(tmp_path, hypothesis=lookalike)
    loaded = vs.load_solution(tmp_path, hypothesis=module)
    assert np.array_equal(loaded.decision_function(solution.sites), solution.decision_function(solution.sites))


@pytest.mark.parametrize("ending", ["two logits", "sigmoid", "softmax"])
def test_every_usual_ending_of_a_network_works(nn, ending):
    last = {"two logits": [], "sigmoid": [nn.Sigmoid(), nn.Flatten(0)], "softmax": [nn.Softmax(1)]}[ending]
    module = nn.Sequential(*layers(nn, 1, 1 if ending == "sigmoid" else 2), *last).double()
    solution = vs.solve(vs.load_problem("normals"), hypothesis=module, psi="step", mesh=140)
    assert solution.risk == pytest.approx(oracles.normal_tail(0.55), abs=solution.mesh_error)
    assert solution.predict([-3, 3]).tolist() == ["left", "right"]


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("kind", ["weight_norm", "script", "transposed", "squeezed", "clamped", "log-sigmoid"])
def test_odd_networks_find_the_boundary(nn, kind):
    import torch

    module = nn.Linear(2, 2 if kind == "transposed" else 1)
    endings = {
        "squeezed": torch.squeeze,
        "clamped": lambda y: y.sigmoid().clamp(1e-6, 1 - 1e-6).double(),
        "log-sigmoid": nn.functional.logsigmoid,
    }
    if kind in endings:
        module.register_forward_hook(lambda module, x, y: endings[kind](y))
    elif kind == "transposed":
        module.weight.data = module.weight.data.T
    else:
        module = torch.jit.script(module) if kind == "script" else nn.utils.weight_norm(module)
    solution = vs.solve(vs.Problem.from_points([[-1, 0], [1, 0]], [0, 1], eps=0), hypothesis=module)
    assert (solution.risk, *solution.predict([-1, 0]), *solution.predict([1, 0])) == (0, 0, 1)


def test_bad_networks(nn):
    frozen = nn.Linear(2, 1).requires_grad_(False)
    for module, cause in (
        (nn.Linear(3, 1), "cannot take"),
        (nn.Linear(2, 5), "1 or 2 logits"),
        (frozen, "nothing to fit"),
        (nn.Linear(2, 1).half(), "float32"),
        (nn.Bilinear(2, 2, 1), "cannot take .* missing"),
        (nn.Sequential(nn.Linear(2, 2), nn.Softmax(0)), "depends on the others"),
        (nn.Sequential(nn.LazyBatchNorm1d(), nn.Linear(2, 1)), "cannot be copied"),
    ):
        with pytest.raises(vs.InputError, match=cause):
            vs.solve(xor(), hypothesis=module)
