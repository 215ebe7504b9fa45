"""Seeded random files: a table gives what was written or a one-line refusal, and damaged bytes give no traceback."""

import csv
import io
import os
import random
import zipfile

import numpy as np
import pytest

import varsolve as vs
from varsolve.io.problems import named_problems

ROUNDS = int(os.environ.get("VARSOLVE_FUZZ", "120"))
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


def test_a_table_gives_what_was_written(tmp_path):
    refused = []
    for seed in range(ROUNDS):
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
def test_damaged_bytes_give_a_problem_or_one_line(tmp_path, kind):
    refused = 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        if kind == "csv":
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
