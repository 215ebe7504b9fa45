"""The command line: what it prints, what it saves and how it exits."""

import csv
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracles import LENS

import varsolve as vs
from varsolve import solver
from varsolve.cli import main

TWO_POINTS = "solve --no-plot --problem two_points"
BILLS = "--features bill_length_mm,bill_depth_mm --label-column species --classes Adelie,Chinstrap"
PENGUINS = "solve --no-plot --psi adversarial --eps 1 --data penguins.csv"


@pytest.fixture
def penguins(tmp_path):
    return Path(shutil.copy(Path(__file__).parents[1] / "docs" / "penguins.csv", tmp_path))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, and return its exit status, stdout and the lines of stderr less progress."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        status = main(shlex.split(command))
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
        (f"{TWO_POINTS} --standardize", 2, "--standardize has no effect"),
        (f"{TWO_POINTS} --classes a,b", 2, "--classes has no effect"),
        (f"{TWO_POINTS} --features a,,b", 2, "not a list"),
        ("solve --data missing.csv --eps 1", 2, "cannot read missing.csv"),
        ("solve --data mine.toml --eps 1", 2, "--problem"),
        ("predict nowhere --data missing.csv", 2, "cannot read nowhere"),
        (f"{TWO_POINTS} --closed", 2, "no effect"),
        (f"{TWO_POINTS} --p nan", 2, "p must be"),
        (f"{TWO_POINTS} --p some", 2, "--p"),
        (f"{TWO_POINTS} --eps -1", 2, "eps must be"),
        (f"{TWO_POINTS} --psi cvr", 2, "unknown psi"),
        (f"{TWO_POINTS} --metod cut", 2, "--metod"),
        (f"{TWO_POINTS} --max-memory lots", 2, "not a size"),
        ("solve --problem gaussians --mesh 1000000 --json", 3, "coarser"),
        ("solve --problem gaussians --mesh 256 --max-memory 1MB", 3, "limit"),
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


def test_the_summary_says_what_was_read(run, penguins):
    status, out, err = run(f"{PENGUINS} {BILLS}")
    assert (status, err) == (0, [])
    assert "219 used, 1 dropped for gaps (row 5), 124 of other classes ('Gentoo')" in out
    assert "bill_length_mm, bill_depth_mm" in out
    assert "Adelie (class 0) and Chinstrap (class 1)" in out
    assert f"{10 / 219:.6f}" in out
    assert "--standardize" not in out


def test_uneven_scales_get_a_pointer(run, penguins):
    command = f"{PENGUINS} --label-column 1 --classes adelie,gentoo"
    out = run(command)[1]
    assert "--standardize" in out
    assert "island (text), sex (text)" in out
    out = run(f"{command} --standardize")[1]
    assert "--standardize" not in out
    assert "eps = 1 standard deviations" in out


def test_a_surrogate_loss_is_named_with_its_unit(run):
    np.savez("cells.npz", rho0=[1, 1], rho1=[1, 1], bounds=[[0, 1]])
    out = run("solve --no-plot --data cells.npz --eps 0.1 --loss logistic")[1]
    assert "logistic loss in nats" in out
    assert "0.693147 nats" in out
    assert "heavier class" not in out


def test_an_estimate_claims_no_proof(run):
    np.savez("points.npz", X=np.eye(2, 4), y=[0, 1])
    out = run("solve --no-plot --data points.npz --eps 1")[1]
    assert "an estimate, not a proof" in out
    assert "No classifier" not in out


def test_other_columns_get_another_folder(run, penguins, tmp_path):
    choices = "", "", "--features 3,5", "--standardize", "--weight-column year", "--classes Chinstrap,Adelie"
    assert [run(f"{PENGUINS} {BILLS} {flags}")[0] for flags in choices] == [0] * 6
    assert len(list((tmp_path / "results").iterdir())) == 5


def test_predict_finds_columns_by_name_and_keeps_rows_with_gaps(run, penguins):
    run(f"{PENGUINS} {BILLS} --standardize --eps 0.1 --out fit")
    Path("new.csv").write_text("Bill depth mm;note;bill_length_mm\n18,5;a;52,5\n;b;40\n\n18;c;35\n")
    status, out, [line] = run("predict fit --data new.csv")
    assert (status, out) == (0, "row,prediction\n2,Chinstrap\n3,\n5,Adelie\n")
    assert "1 of 3 rows" in line
    Path("bare.csv").write_text("52.5,18.5\n35,18\n")
    assert run("predict fit --data bare.csv")[1] == "row,prediction\n1,Chinstrap\n2,Adelie\n"
    np.savez("new.npz", X=[[35, 18], [np.nan, 18]])
    assert run("predict fit --data new.npz")[1] == "row,prediction\n0,Adelie\n1,\n"
    Path("other.csv").write_text("depth,length\n18.5,52.5\n")
    assert "unknown column 'bill_length_mm'" in run("predict fit --data other.csv")[2][0]
    assert run("predict fit --data other.csv --features length,depth")[1] == "row,prediction\n2,Chinstrap\n"


def test_users_text_stays_text(run):
    Path("odd.csv").write_text("x,y\n0,=1+1\n5,\x1b[31mré\n", encoding="utf-8")
    assert "\x1b" not in run("solve --no-plot --data odd.csv --eps 1 --out fit")[1]
    assert run("predict fit --data odd.csv")[1] == "row,prediction\n2,'=1+1\n3,\\x1b[31mré\n"
    assert run("predict fit --data odd.csv --out labels.csv")[:2] == (0, "")
    rows = csv.reader(Path("labels.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [row[1] for row in rows] == ["prediction", "'=1+1", "\x1b[31mré"]


def test_predict_replaces_no_other_file(run, penguins):
    run(f"{PENGUINS} {BILLS} --out fit")
    before = penguins.read_bytes()
    assert run("predict fit --data penguins.csv --out penguins.csv")[0] == 2
    assert penguins.read_bytes() == before


def test_predict_gives_the_score_under_a_surrogate_loss(run):
    np.savez("cells.npz", rho0=[3, 0, 0, 1], rho1=[1, 0, 0, 3], bounds=[[0, 4]])
    run("solve --no-plot --data cells.npz --eps 0.1 --loss logistic --out fit")
    Path("new.csv").write_text("x\n0.5\n3.5\n")
    rows = list(csv.DictReader(run("predict fit --data new.csv")[1].splitlines()))
    assert [float(row["score"]) for row in rows] == pytest.approx([-np.log(3), np.log(3)], abs=1e-2)


def test_held_out_rows_are_scored_and_get_their_own_folder(run, penguins, tmp_path):
    Path("test.csv").write_text("species,bill_depth_mm,bill_length_mm\nAdelie,18,35\nAdelie,18.5,55\nGentoo,15,45\n")
    result = json.loads(run(f"{PENGUINS} {BILLS} --json --test test.csv")[1])
    assert (result["test_risk"], result["test_rows"], result["data"]["rows_used"]) == (0.5, 2, 219)
    for flags in "0.25", "0.25 --seed 1":
        result = json.loads(run(f"{PENGUINS} {BILLS} --json --test-fraction {flags}")[1])
        assert (result["test_rows"], result["data"]["rows_used"]) == (55, 164)
    assert len(list((tmp_path / "results").iterdir())) == 3
    assert "no effect" in run(f"{PENGUINS} {BILLS} --seed 1")[2][0]


def test_a_class_may_be_a_negative_number(run):
    Path("signs.csv").write_text("x,y\n0,-1\n5,+1\n9,0\n")
    assert json.loads(run("solve --no-plot --json --data signs.csv --eps 1 --classes -1,1")[1])["classes"] == [-1, 1]
