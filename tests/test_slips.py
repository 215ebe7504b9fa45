"""Slips that would give a plausible but wrong answer get a word."""

import json

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

import varsolve as vs
from varsolve.cli import main
from varsolve.sklearn import RobustBayesClassifier

Y = np.arange(60) % 2
X = np.random.default_rng(0).normal(size=(60, 2)) + Y[:, None]
WORST = ["--eps", "0.1", "--psi", "adversarial", "--no-plot"]


def save(path, *columns, header=""):
    np.savetxt(path, np.column_stack(columns), "%.6g", ",", header=header, comments="")
    return str(path)


def test_held_out_rows_that_were_fitted(recwarn):
    problem = vs.Problem.from_points(X, Y, eps=0.1, standardize=True)
    fitted, test = problem.split(0.3)
    solution = vs.solve(fitted, psi="adversarial")
    vs.score(fitted, solution, test=test, psi="adversarial")
    assert not recwarn
    other, seen = problem.split(0.3, seed=1)
    with pytest.warns(UserWarning, match="held-out points were also fitted"):
        vs.score(other, solution, test=seen, psi="adversarial")


def test_new_rows_with_an_index_or_in_other_units(tmp_path, capsys):
    main(["solve", "--data", save(tmp_path / "a.csv", X, Y), *WORST, "--out", str(tmp_path)])
    for columns, warning in ([X], ""), ([900 + np.arange(60), X], "far outside"), ([X / 255], "under 1%"):
        capsys.readouterr()
        assert main(["predict", str(tmp_path), "--data", save(tmp_path / "b.csv", *columns)]) == 0
        message = capsys.readouterr().err
        assert warning in message and bool(message) == bool(warning)


def test_the_row_numbers_that_r_calls_x(tmp_path):
    path = save(tmp_path / "a.csv", 3 * np.arange(60) + Y, X, Y, header="X,a,b,label")
    assert vs.Problem.from_csv(path, eps=1).origin.features == ("a", "b")


def test_ratios_and_decimal_commas_in_flags(tmp_path, capsys):
    source = ["--problem", "example5", "--psi", "adversarial", "--no-plot", "--json", "--out", str(tmp_path)]
    assert main(["solve", *source, "--eps", "8/256"]) == 0
    assert json.loads(capsys.readouterr().out)["eps"] == 0.03125
    assert main(["solve", *source, "--eps", "8/0"]) == main(["sweep", *source, "--eps", "0,05,0,1"]) == 2
    assert "decimal comma" in capsys.readouterr().err


def test_a_grid_may_cross_psi_with_p():
    grid = {"psi": ["cvar", "adversarial"], "p": [0.5]}
    search = GridSearchCV(RobustBayesClassifier(), grid, cv=2, error_score="raise").fit(X, Y)
    assert (search.cv_results_["mean_test_score"] > 0.5).all()


def test_a_score_with_a_mesh_error_is_described(tmp_path, capsys):
    flags = ["--data", save(tmp_path / "a.csv", X, Y), "--eps", "0.5", "--cells-per-eps", "2", "--linear", "1,1,-1"]
    assert main(["score", *flags]) == 0
    assert "with a mesh error of" in capsys.readouterr().out
