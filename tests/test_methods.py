"""Every method against enumeration, and what is particular to each."""

import numpy as np
import pytest
from oracles import LENS, PSIS, cvar, enumerated, random_space, risk
from scipy import sparse

import varsolve as vs


@pytest.mark.filterwarnings("ignore:the gap")
@pytest.mark.parametrize("objective", ["modified", "original"])
@pytest.mark.parametrize("name", PSIS)
@pytest.mark.parametrize(("method", "spaces", "tol"), [("cut", 20, 1e-6), ("cvxpy", 5, 1e-6), ("gradient", 3, 1e-3)])
def test_methods_match_enumeration(method, spaces, tol, name, objective):
    settings, psi = PSIS[name]
    modified = objective == "modified" or name == "adversarial"
    for seed in range(spaces):
        space = random_space(seed)
        best = enumerated(space, psi, modified)
        solution = vs.solve(vs.Problem.from_kernel(*space), method=method, objective=objective, **settings)
        assert solution.lower_bound <= best + 1e-12, seed
        assert solution.risk == pytest.approx(best, abs=tol), seed
        assert solution.risk == pytest.approx(risk(space, 1.0 * solution.labels, psi, modified), abs=1e-12), seed
        assert solution.soft_risk == pytest.approx(risk(space, solution.u, psi, modified), abs=1e-12), seed
        assert (solution.status == "optimal") == (solution.gap <= 1e-6), seed
        assert method == "gradient" or solution.status == "optimal", seed


@pytest.mark.parametrize("method", ["cut", "cvxpy", "gradient"])
def test_a_space_on_which_the_training_objective_is_no_exact_relaxation(method):
    K = [[0, 0.5, 0.5], [0.25, 0.5, 0.25], [0.25, 0.25, 0.5]]
    problem = vs.Problem.from_kernel(K, [0, 1, 2], [0.25, 0, 0.25], [0, 0.5, 0])
    assert vs.solve(problem, p=1, method=method, tol=1e-3).risk == pytest.approx(7 / 16)


@pytest.mark.parametrize("method", ["auto", "cut", "cvxpy", "gradient", vs.Cut(stored=True), vs.Cvxpy("CLARABEL")])
def test_methods_by_name_and_as_objects(method):
    solution = vs.solve(vs.load_problem("two_points"), method=method, tol=1e-3)
    assert solution.risk == pytest.approx(10 * LENS, abs=1e-3)
    assert solution.status == "optimal"
    assert ((solution.u >= 0) & (solution.u <= 1)).all()


def test_a_sparse_kernel_gives_the_same_answer_and_is_left_alone():
    K, *rest = random_space(0)
    stored = sparse.coo_matrix(K)
    assert vs.solve(vs.Problem.from_kernel(stored, *rest)).risk == pytest.approx(
        enumerated((K, *rest), cvar(0.05), True)
    )
    assert np.array_equal(stored.toarray(), K)


def test_gradient_ends_on_the_soft_objective():
    solution = vs.solve(vs.Problem.from_kernel(*random_space(1)), method="gradient", tol=1e-3)
    assert (solution.history[0][0], solution.history[-1][0]) == ("T", "ProbS")
    assert solution.history[-1][1] == pytest.approx(solution.soft_risk)


@pytest.mark.filterwarnings("ignore:the gap")
@pytest.mark.parametrize(("objective", "stage"), [("modified", "ProbS"), ("original", "S")])
def test_gradient_descends_from_a_start(objective, stage):
    space, start = random_space(2), np.random.default_rng(0).random(8)
    solution = vs.solve(vs.Problem.from_kernel(*space), p=1, objective=objective, method=vs.Gradient(start=start))
    stages, values = zip(*solution.history, strict=True)
    assert set(stages) == {stage}
    assert values[0] == pytest.approx(risk(space, start, cvar(1), objective == "modified"))
    assert len(values) > 1
    assert (np.diff(values) < 0).all()
    assert solution.risk <= solution.soft_risk + 1e-12  # the Meta Theorem


def test_a_local_minimum_is_not_called_optimal():
    # Two points that each reach only their own two sites; from u = ½ both lie on the flat part of Ψ.
    problem = vs.Problem.from_kernel([[0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]], [0, 2], [0.4, 0], [0, 0.6])
    with pytest.warns(UserWarning, match="gap"):
        solution = vs.solve(problem, method=vs.Gradient(start=0.5))
    assert (solution.status, solution.lower_bound) == ("bounded", 0)
    assert solution.risk == pytest.approx(0.4)
