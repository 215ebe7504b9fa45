"""The command line: what it prints, what it saves and how it exits."""

import json
import subprocess
import sys

import numpy as np
import pytest
from oracles import LENS

import varsolve as vs
from varsolve import solver
from varsolve.cli import main

TWO_POINTS = "solve --no-plot --problem two_points"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, and return its exit status, stdout and the lines of stderr less progress."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        status = main(command.split())
        out, err = capsys.readouterr()
        return status, out, [line for line in err.splitlines() if not line.startswith("[")]

    return run


def test_the_summary_gives_the_optimum_its_proof_and_the_files(run, tmp_path):
    status, out, err = run(f"{TWO_POINTS} --psi cvar --p 0.05")
    assert (status, err) == (0, [])
    assert "No classifier can do better than 0.373860" in out
    assert all(words in out for words in ("it is optimal", "lower bound", "mesh error", "Bayes risk", "best constant"))
    [folder] = (tmp_path / "results").iterdir()
    assert sorted(path.name for path in folder.iterdir()) == ["solution.npz", "summary.json"]
    assert folder.name in out
    assert vs.load_solution(folder).predict([[-1, 0], [1, 0]]).tolist() == ["blue", "red"]


def test_json_is_one_object_with_every_field(run):
    status, out, _ = run(f"{TWO_POINTS} --json --p 0.5")
    result = json.loads(out)
    assert (status, result["status"], result["p"], result["eps"], result["norm"]) == (0, "optimal", 0.5, 1, 2)
    assert result["risk"] == pytest.approx(LENS, abs=1e-6)
    assert result["gap"] == result["risk"] - result["lower_bound"]
    assert result["standard_risk"] + result["perimeter"] == pytest.approx(result["risk"])
    assert {"mesh_error", "seconds", "psi", "objective", "loss", "method", "tol"} <= set(result)


def test_json_has_null_and_never_infinity(run):
    out = run(f"{TWO_POINTS} --json --psi linear --objective original --norm inf")[1]
    result = json.loads(out, parse_constant=pytest.fail)
    assert (result["p"], result["perimeter"], result["norm"]) == (None, None, "inf")
    assert result["risk"] == pytest.approx(0.05, abs=1e-6)


@pytest.mark.parametrize(
    ("flags", "answer"),
    [
        ("--eps 0.9 --psi adversarial", 0),
        ("--eps 0.9 --psi adversarial --closed", 0.5),
        ("--norm 1", 0.1),
        ("--kernel remark11", 5 * LENS),
        ("--method cvxpy --objective max --loss zero-one --max-memory 2GB", 10 * LENS),
    ],
)
def test_flags_replace_the_files_settings(run, flags, answer):
    assert json.loads(run(f"{TWO_POINTS} --json {flags}")[1])["risk"] == pytest.approx(answer, abs=1e-4)


def test_data_from_an_npz_goes_to_the_chosen_folder(run):
    np.savez("data.npz", X=[0, 0.8, 2.2], y=[0, 0, 1], weights=[2, 1, 2])
    assert run("solve --no-plot --data data.npz --eps 1 --p 0.5 --out here")[0] == 0
    assert vs.load_solution("here").risk == pytest.approx(0.12, abs=1e-6)
    status, _, [line] = run("solve --no-plot --data data.npz")
    assert status == 2
    assert "eps" in line


def test_one_run_does_not_replace_a_different_one(run, tmp_path):
    for flags in "", "", "--p 0.1", "--p 0.10000001", "--norm 1", "--objective original":
        run(f"{TWO_POINTS} {flags}")
    assert len(list((tmp_path / "results").iterdir())) == 5


def test_a_gap_is_reported_with_what_to_change(run):
    status, out, [line] = run("solve --no-plot --problem gaussians --mesh 16 --method gradient --tol 1e-300")
    assert status == 0
    assert "not proved optimal" in out
    assert "raise tol" in line


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("", 2, "COMMAND"),
        ("solve", 2, "--problem"),
        ("solve --problem two_point", 2, "did you mean 'two_points'"),
        ("solve --problem missing.toml", 2, "cannot read missing.toml"),
        ("solve --data missing.npz --eps 1", 2, "cannot read missing.npz"),
        (f"{TWO_POINTS} --psi adversarial --p 0.1", 2, "no effect"),
        (f"{TWO_POINTS} --psi adversarial --kernel gaussian", 2, "no effect"),
        (f"{TWO_POINTS} --closed", 2, "no effect"),
        (f"{TWO_POINTS} --p nan", 2, "p must be"),
        (f"{TWO_POINTS} --p some", 2, "--p"),
        (f"{TWO_POINTS} --eps -1", 2, "eps must be"),
        (f"{TWO_POINTS} --psi cvr", 2, "unknown psi"),
        (f"{TWO_POINTS} --metod cut", 2, "--metod"),
        (f"{TWO_POINTS} --max-memory lots", 2, "not a size"),
        ("solve --problem gaussians --mesh 1000000 --json", 3, "coarser"),
        ("solve --problem gaussians --max-memory 1MB", 3, "limit"),
    ],
)
def test_a_refusal_is_one_line_and_saves_nothing(run, tmp_path, command, status, cause):
    found, out, [line] = run(command)
    assert (found, out) == (status, "")
    assert cause in line
    assert not list(tmp_path.iterdir())


def test_out_must_be_a_folder(run, tmp_path):
    (tmp_path / "file").write_text("kept")
    for out in "file", "file/below":
        status, _, [line] = run(f"{TWO_POINTS} --out {out}")
        assert status == 2
        assert "file" in line
    assert (tmp_path / "file").read_text() == "kept"


def test_ctrl_c_is_one_line_and_saves_nothing(run, tmp_path, monkeypatch):
    def interrupted(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(solver, "solve", interrupted)
    assert run(TWO_POINTS) == (130, "", ["varsolve: interrupted"])
    assert not list(tmp_path.iterdir())


def test_problems_are_listed(run):
    status, out, _ = run("problems")
    assert status == 0
    assert {"two_points", "example5", "gaussians"} <= {line.split()[0] for line in out.splitlines()}


def test_the_exit_status_reaches_the_shell():
    done = subprocess.run([sys.executable, "-m", "varsolve", "solve"], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
