"""Seeded random files: a table gives what was written or a one-line refusal, and damaged bytes give no traceback."""

import contextlib
import csv
import io
import json
import os
import random
import re
import warnings
import zipfile

import numpy as np
import pytest

import varsolve as vs
from varsolve.cli import main
from varsolve.io.problems import named_problems

ROUNDS = int(os.environ.get("VARSOLVE_FUZZ", "3")) * 40
DENSITIES = {"rho0": np.eye(4), "rho1": np.ones((4, 4)), "bounds": np.array([[0.0, 1], [0, 1]])}
CLASSES = [("cat", "dog"), ("Adélie", "größe"), ("EU", "NA"), ("a b", 'c"d'), ("x,y", "x;y"), (0, 1), (-1, 1)]


def written(rng):
    """Return the bytes of a table as someone might save it, and its points, labels and classes."""
    n, d, classes = rng.choice([4, 6, 30, 250]), rng.randint(1, 3), rng.choice(CLASSES)
    X = np.array([[round(rng.gauss(0, 30), rng.choice([1, 2, 7])) for _ in range(d)] for _ in range(n)])
    y = [k % 2 for k in range(n)]
    delimiter, mark = rng.choice([",.", ",.", ",,", ";,", ";.", "\t.", "\t,", "|."])
    rows = [[*(repr(v).replace(".", mark) for v in x), str(classes[k])] for x, k in zip(X.tolist(), y, strict=True)]
    if rng.random() < 0.3:
        rows.insert(rng.randint(1, n), [rng.choice(["", "NA", "?", "n/a"]), *rows[0][1:]])
    header = [*rng.choice([["a", "b", "c"], ["length (µm)", "x 2", "T"]])[:d], "class"]
    if n > 4 and rng.random() < 0.3:
        rows, header = [[str(k), *row] for k, row in enumerate(rows)], [rng.choice(["", "id", "subject"]), *header]
    rows = [header, *rows] if rng.random() < 0.7 else rows
    for _ in range(rng.choice([0, 0, 2])):
        rows.insert(rng.randint(0, len(rows)), rng.choice([[], [""] * len(header)]))
    if rng.random() < 0.3:
        rows.insert(0, [rng.choice(["Survey of 2020", "# a comment"])] + [""] * rng.choice([0, len(header) - 1]))
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    if rng.random() < 0.2:
        rows = [[f" {cell} " for cell in row] for row in rows]
    ending = rng.choice(["\n", "\r\n", "\r"])
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting, lineterminator=ending).writerows(rows)
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])), X, y, classes


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(content) + 1)
        filler = rng.choice([b"", rng.randbytes(1), b'"', b"\n", b",", b"[", b"]", b"-", b"e999", b"9" * 30, b"true"])
        content[at : at + rng.choice([0, 1, len(filler), 20, len(content) * (rng.random() < 0.2)])] = filler
    return content


def outcome(path, content, **options):
    """Return the problem, or the message that refuses it."""
    path.write_bytes(content)
    try:
        return vs.load_problem(path, **options)
    except (vs.InputError, vs.LimitError) as error:
        assert "\n" not in str(error)
        return str(error)


def test_a_table_gives_what_was_written(tmp_path, monkeypatch):
    refused = []
    for seed in range(ROUNDS):
        monkeypatch.setattr("varsolve.tables.reading.SMALL", seed % 2 * 10**6)  # each parser in turn
        content, X, y, classes = written(random.Random(seed))
        if isinstance(problem := outcome(tmp_path / "table.csv", content, eps=1), str):
            refused.append((seed, problem))
            continue
        assert problem.classes == classes, seed
        assert np.array_equal(problem.atoms.points[problem.atoms.index], X), seed
        assert problem.atoms.row_mass.argmax(axis=0).tolist() == y, seed
    assert len(refused) <= ROUNDS / 50, refused


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", ["csv", "toml", "npz"])
def test_damaged_bytes_give_a_problem_or_one_line(tmp_path, monkeypatch, kind):
    refused = 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        if kind == "csv":
            monkeypatch.setattr("varsolve.tables.reading.SMALL", seed % 2 * 10**6)
            content = damaged(written(rng)[0][:400], rng)
        elif kind == "toml":
            content = damaged(rng.choice(list(named_problems().values())).read_bytes(), rng)
        else:
            with zipfile.ZipFile(file := io.BytesIO(), "w", rng.choice([0, 8, 12, 14])) as archive:
                for name, array in ("X", np.eye(2)), ("y", np.arange(2)):
                    np.save(member := io.BytesIO(), array)
                    archive.writestr(f"{name}.npy", damaged(member.getvalue(), rng) if seed % 2 else member.getvalue())
            content = file.getvalue() if seed % 2 else damaged(file.getvalue(), rng)
        refused += isinstance(outcome(tmp_path / f"damaged.{kind}", content, eps=1), str)
    assert refused > ROUNDS / 4


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_command_solves_a_changed_file_or_says_why_not(tmp_path, capsys):
    numbers = ["0", "-1", "1e-320", "1e-99", "1e-9", "1e9", "1e99", "1e308", "nan", "inf", "true", "'a'", "[]", "[[1]]"]
    statuses = []
    for seed in range(ROUNDS // 2):
        rng = random.Random(seed)
        if seed % 3 == 0:
            (path := tmp_path / "a.csv").write_bytes(damaged(written(rng)[0][:200], rng))
            flags = ["--data", path, "--eps", "5", "--psi", "adversarial"]
        elif seed % 3 == 1:
            arrays = rng.choice([{"X": np.eye(4), "y": np.arange(4) % 2, "weights": np.ones(4)}, DENSITIES]).copy()
            arrays[name] = reshaped(arrays[name := rng.choice(list(arrays))], rng)
            np.savez(path := tmp_path / "a.npz", **arrays)
            flags = ["--data", path, "--eps", "0.3"]
        else:
            text = re.sub("#.*", "", rng.choice(list(named_problems().values())).read_text())
            start, end = rng.choice([match.span() for match in re.finditer(r"(?<=[ \[])-?[\d.]+(?=[,\]\n])", text)])
            (path := tmp_path / "a.toml").write_text(text[:start] + rng.choice(numbers) + text[end:])
            flags = ["--problem", path, "--psi", "cvar", "--mesh", "8"]
        statuses.append(main(["solve", *map(str, flags), "--json", "--no-plot", "--out", str(tmp_path / str(seed))]))
        out, err = capsys.readouterr()
        assert "encountered" not in err, seed
        assert err.splitlines()[-1].startswith("varsolve: ") if statuses[-1] else 0 <= json.loads(out)["risk"] <= 1, (
            seed
        )
    assert {0, 2} <= set(statuses) <= {0, 2, 3}


def reshaped(array, rng):
    changes = [np.ravel, np.transpose, np.zeros_like, lambda a: a[None], lambda a: a.ravel()[:0], lambda a: a.flat[0]]
    changes += [lambda a, kind=kind: a.astype(kind) for kind in (str, bytes, bool, complex, "f2", "i1", "M8[s]", "V8")]
    changes += [lambda a, k=k: a * k for k in (-1, 1e-320, 1e308, np.nan, np.inf)]
    with (
        contextlib.suppress(TypeError, ValueError, IndexError, OverflowError),
        warnings.catch_warnings(action="ignore"),
    ):
        return rng.choice(changes)(array)
    return np.zeros(3)


@pytest.mark.parametrize("kind", ["cells", "cloud", "mesh", "linear"])
def test_a_changed_solution_is_refused_by_name_or_predicts_the_same(tmp_path, kind):
    problem = vs.Problem.from_points([[0, 0], [1, 0], [1, 2]], list("abb"), eps=0.75, standardize=True)
    problem = vs.Problem.from_densities(**DENSITIES, eps=0.3) if kind == "mesh" else problem
    settings = {"cloud": {"psi": "adversarial", "loss": "logistic"}, "linear": {"hypothesis": "linear", "mesh": 4}}
    solution, X = vs.solve(problem, **settings.get(kind, {})), np.random.default_rng(0).normal(size=(50, 2))
    path, refused = solution.save(tmp_path) / "solution.npz", 0
    content, saved = path.read_bytes(), dict(np.load(path))
    for seed in range(ROUNDS // 4):
        rng, arrays = random.Random(seed), dict(saved)
        name = rng.choice(list(saved))
        arrays[name] = damaged(saved[name].tobytes(), rng) if seed % 4 == 1 else reshaped(saved[name], rng)
        if seed % 4 == 2:
            del arrays[name]
        path.write_bytes(damaged(content, rng)) if seed % 4 == 0 else np.savez(path, **arrays)
        try:
            loaded = vs.load_solution(tmp_path)
        except (vs.InputError, vs.LimitError) as error:
            assert str(path) in str(error) and "\n" not in str(error), seed
            refused += 1
        else:
            assert loaded.summary() == solution.summary(), seed
            assert np.array_equal(loaded.decision_function(X), solution.decision_function(X)), seed
    assert refused > ROUNDS / 8
    np.savez_compressed(path, **saved)
    assert vs.load_solution(tmp_path).summary() == solution.summary()


def test_a_sweep_picks_up_no_damaged_point(tmp_path):
    def figures():
        result = vs.sweep(vs.Problem.from_points([0, 1, 2], [0, 1, 0], eps=1), p=[0.3, 2], mesh=4, out=tmp_path)
        return [point.summary() | {"seconds": 0} for point in result]

    expected, files = figures(), sorted(path for path in tmp_path.rglob("*") if path.is_file())
    for seed in range(ROUNDS // 2):
        content = (path := (rng := random.Random(seed)).choice(files)).read_bytes()
        digit = re.sub(rb"0\.(\d)", rb"0.7", content, count=1)
        path.write_bytes(rng.choice([digit, damaged(content, rng)]))
        try:
            assert figures() == expected, (seed, path)
        except vs.InputError as error:
            assert path.name == "identity.json" and str(tmp_path) in str(error), seed
        path.write_bytes(content)
