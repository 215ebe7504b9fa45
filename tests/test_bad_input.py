"""Bad input gets one line that names the cause."""

import numpy as np
import pytest

import varsolve as vs

NAN, BOX = float("nan"), [[0, 1]]


def points(X=(0, 1), y=(0, 1), weights=None, **options):
    return vs.Problem.from_points(X, y, weights, **{"eps": 1} | options)


def densities(rho0=(1, 2), rho1=(2, 1), bounds=BOX, eps=0.1):
    return vs.Problem.from_densities(rho0, rho1, bounds, eps=eps)


def space(K=((1, 0), (0, 1)), site=(0, 1), w0=(1, 0), w1=(0, 1)):
    return vs.Problem.from_kernel(K, site, w0, w1)


def assert_refused(job, cause, error=vs.InputError):
    with pytest.raises(error, match=cause) as caught:
        job()
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("build", "arguments", "cause"),
    [
        (points, {"X": [0, NAN]}, "X contains NaN"),
        (points, {"X": [0, np.inf]}, "X contains an infinite"),
        (points, {"X": [[0, 1], [2]]}, "X must be a rectangular"),
        (points, {"X": [0, 1j]}, "real numbers"),
        (points, {"X": [], "y": []}, "no points"),
        (points, {"y": [0, NAN]}, "y contains NaN"),
        (points, {"y": [0, [1, 1]]}, "one label for each"),
        (points, {"y": [0, 1, 1]}, "one entry for each"),
        (points, {"X": [0, 1, 2], "y": list("abc")}, "two classes, but has 3"),
        (points, {"classes": [0, 2]}, "unknown class 2; choose from 0, 1"),
        (points, {"weights": [1, -1]}, "weights contains a negative"),
        (points, {"weights": [0, 0]}, "total mass"),
        (points, {"eps": -1}, "eps must be"),
        (points, {"eps": NAN}, "eps must be"),
        (points, {"eps": np.eye(2)}, "eps must be"),
        (points, {"norm": 3}, "unknown norm"),
        (points, {"closed": "no"}, "closed must be"),
        (points, {"kernel": "gausian"}, "did you mean 'gaussian'"),
        (points, {"kernel": lambda z: z[:, 0]}, "kernel contains a negative"),
        (points, {"kernel": lambda z: 0 * z[:, 0]}, "kernel is zero"),
        (densities, {"rho0": [1, NAN]}, "rho0 contains NaN"),
        (densities, {"rho1": [1, -2]}, "rho1 contains a negative"),
        (densities, {"rho1": [1, 2, 3]}, "one shape"),
        (densities, {"rho0": np.exp}, "both functions or both arrays"),
        (densities, {"rho0": np.exp, "rho1": np.negative}, "rho1 contains a negative"),
        (densities, {"rho0": np.exp, "rho1": lambda x: x * NAN}, "rho1 contains NaN"),
        (densities, {"rho0": np.exp, "rho1": np.exp, "bounds": BOX * 2}, "one value each"),
        (densities, {"rho0": np.zeros_like, "rho1": np.zeros_like}, "total mass"),
        (densities, {"bounds": [[1, 0]]}, "low < high"),
        (densities, {"bounds": BOX * 4}, "1, 2 or 3 dimensions"),
        (space, {"K": [[1, 0], [0.5, 0.4]]}, "row 1 sums to 0.9"),
        (space, {"K": [[1, 0], [1.5, -0.5]]}, "K contains a negative"),
        (space, {"K": [1, 0]}, "K must be a matrix"),
        (space, {"site": [0, 2]}, "site must hold column numbers"),
        (space, {"w0": [1]}, "one entry for each"),
        (space, {"w1": [-1, 2]}, "w1 contains a negative"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_problems(build, arguments, cause):
    assert_refused(lambda: vs.solve(build(**arguments)), cause)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"p": 0}, "p must be"),
        ({"p": NAN}, "p must be"),
        ({"p": "0.1"}, "p must be"),
        ({"psi": "adversarial", "p": 0.1}, "p has no effect"),
        ({"psi": "cvr"}, "did you mean 'cvar'"),
        ({"psi": np.cos}, "non-decreasing"),
        ({"psi": np.ones_like}, r"psi\(0\) must be 0"),
        ({"psi": [(0, 0), (0.5, 1)]}, "from t = 0 to t = 1"),
        ({"psi": [(0, 0), (1, 2)]}, r"values in \[0, 1\]"),
        ({"objective": "orignal"}, "did you mean 'original'"),
        ({"loss": "nonsense"}, "unknown loss"),
        ({"method": "simplex"}, "unknown method"),
        ({"method": vs.Cvxpy("NONE")}, "unknown CVXPY backend"),
        ({"method": vs.Gradient(start=2)}, "start must be"),
        ({"tol": -1}, "tol must be"),
        ({"mesh": 10**400}, "mesh must be"),
        ({"mesh": 2.5}, "whole number"),
        ({"mesh": 8, "cells_per_eps": 2}, "not both"),
        ({"mesh": 8, "psi": "adversarial"}, "no effect"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_settings(settings, cause):
    assert_refused(lambda: vs.solve(points(), **settings), cause)


@pytest.mark.parametrize("build", [densities, space])
def test_a_mesh_is_refused_where_there_is_one_already(build):
    assert_refused(lambda: vs.solve(build(), mesh=10), "no effect")


def test_solve_takes_a_problem():
    assert_refused(lambda: vs.solve("two_points"), "load_problem")


@pytest.mark.parametrize(
    ("build", "X", "cause"),
    [(points, [NAN], "NaN"), (points, [[0, 1]], "1 coordinates"), (space, [2], "site numbers")],
)
def test_bad_points_to_predict(build, X, cause):
    assert_refused(lambda: vs.solve(build()).predict(X), cause)


@pytest.mark.parametrize("name", ["two_points", "gaussians"])
@pytest.mark.parametrize(
    "settings", [{"mesh": 10**7}, {"cells_per_eps": 1e300}, {"mesh": 512, "max_memory": 1e6}], ids=str
)
def test_a_job_past_the_limits_is_refused_before_it_starts(name, settings):
    assert_refused(lambda: vs.solve(vs.load_problem(name), **settings), "coarser", vs.LimitError)


@pytest.mark.parametrize("arguments", [{"eps": 1e300}, {"eps": 1e-300}, {"X": [0, 1e300]}], ids=str)
def test_lengths_whose_powers_leave_float64_are_refused(arguments):
    assert_refused(lambda: points(**arguments), "units", vs.LimitError)
