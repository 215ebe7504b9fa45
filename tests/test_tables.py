"""Tables, data frames and arrays of images: what is read, what is refused, and which rows are held out."""

import io
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import varsolve as vs
from varsolve.io.data import load_test

PENGUINS = Path(__file__).parents[1] / "docs" / "penguins.csv"
BILLS = {"features": ["bill_length_mm", "bill_depth_mm"], "classes": ["Adelie", "Chinstrap"]}
CLEAN = "x,z,y\n1.5,20,Adélie\n-2.25,1300,b\n3,4,b\n"
LONG = "".join(f"{7 * k % 100};{'ab'[k % 2]}\n" for k in range(300))  # longer than the part that shows the layout


@pytest.fixture(params=["csv", "pandas"])
def read(tmp_path, request, monkeypatch):
    monkeypatch.setattr("varsolve.tables.reading.SMALL", 10**5 if request.param == "csv" else 0)

    def read(content, **options):
        (tmp_path / "mine.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return vs.Problem.from_csv(tmp_path / "mine.csv", eps=1, **options)

    return read


def rows(problem):
    """Return the points and labels in the order of the rows."""
    atoms = problem.atoms
    return atoms.points[atoms.index].tolist(), [problem.classes[k] for k in atoms.row_mass.argmax(axis=0)]


@pytest.mark.parametrize(("eps", "lost"), [(0.25, 2), (1, 10), (3, 36)])
def test_the_penguins_give_their_known_optimum_by_every_route(eps, lost):
    frame = pd.read_csv(PENGUINS)
    for problem in (
        vs.Problem.from_csv(PENGUINS, eps=eps, label_column="species", **BILLS),
        vs.load_problem(PENGUINS, eps=eps, label_column=1, features=[3, "4"], classes=["adelie", "CHINSTRAP"]),
        vs.Problem.from_points(frame, "species", eps=eps, **BILLS),
        vs.Problem.from_points(frame[BILLS["features"]], frame["species"], eps=eps, classes=BILLS["classes"]),
        vs.Problem.from_points(frame.convert_dtypes(), "species", eps=eps, **BILLS),
    ):
        assert (len(problem.origin.rows), len(problem.origin.dropped), problem.origin.others) == (219, 1, 124)
        assert problem.classes == ("Adelie", "Chinstrap")
        assert vs.solve(problem, psi="adversarial").risk == pytest.approx(lost / 219)


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n", ",\n", "\n,,\n", " \n")),
        *(CLEAN.replace(",", delimiter) for delimiter in ("\t", ";", "|", " , ")),
        CLEAN.replace(",", ";").replace(".", ",").replace("1300", "1.300"),
        CLEAN.replace("1300", '"1,300"'),
        CLEAN.replace("1.5", '"1,5"').replace("-2.25", '"−2,25"'),
        CLEAN.replace("x,z,y", '"x","z","y"'),
        CLEAN.partition("\n")[2],
        "Penguins, measured in 2008\n\n" + CLEAN,
        "Exported,2024,\n" + CLEAN,
        "# " + CLEAN,
        "\r" + CLEAN,
        '"x","z","y"\n"1",1.5,20,"Adélie"\n"2",-2.25,1300,"b"\n"5",3,4,"b"\n',
        "0,1,label\n" + CLEAN.partition("\n")[2],
        ",x,z,note,y\n0,1.5,20,,Adélie\n1,-2.25,1300,12 kg,b\n2,3,4,NA,b\n",
        'x,z,note,y\n1.5,20,"two\nlines",Adélie\n\n-2.25,1300,,b\n7,NA,,b\n3,4,,b\n8,9,,\n',
    ],
    ids=lambda content: "",
)
def test_a_file_as_people_save_it_gives_the_clean_result(read, content):
    assert rows(read(content)) == ([[1.5, 20], [-2.25, 1300], [3, 4]], ["Adélie", "b", "b"])


def test_a_rare_letter_or_mark_far_down_the_file_is_read(read):
    problem = read(f"x;y\n{LONG * 200}1,25;a\n2;é\n".encode("cp1252"), classes=["a", "é"])
    assert [part[-2:] for part in rows(problem)] == [[[1.25], [2]], ["a", "é"]]


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        ("1 1.0 0 NA", None, [1, 1, 0]),
        ("1 2 3", ["3.0", "1"], [1, 3]),
        ("NA EU NA", None, ["NA", "EU", "NA"]),
        ("NA EU AS", None, ["EU", "AS"]),
        ("NA EU AS", ["NA", "AS"], ["NA", "AS"]),
        ("yes no YES", None, ["yes", "no", "yes"]),
        ("a A a", None, ["a", "A", "a"]),
        ("AA Aa aa", ["AA", "aa"], ["AA", "aa"]),
        ("+ - -", None, ["+", "-", "-"]),
    ],
)
def test_labels(read, labels, classes, expected):
    assert rows(read("x,y\n" + "".join(f"0.5,{label}\n" for label in labels.split()), classes=classes))[1] == expected


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "empty"),
        ("x,y\n", {}, "no rows of data"),
        (b"PK\x03\x04\x00\x00\x08\x00\xff\x81", {}, "not text"),
        ("Survey, 2020;\n1,5\t0\n2,5\t1\n", {}, "--delimiter"),
        ("Survey, 2020\n1,5;0\n2,5;1\n", {}, "--delimiter"),
        ("x,y\n1,a\n1_5,b\n2,b\n", {}, "'1_5', not a number"),
        ("x y\n1 a\n2 b\n", {}, "--delimiter"),
        ("x;y\n1.234;a\n2.500;b\n", {}, "row 2, column 'x', holds '1.234', which may be 1.234 or 1234"),
        ('x,y\n"1,234",a\n"2,500",b\n', {}, "--decimal"),
        (f"x;y\n{LONG}1.234;a\n", {}, "row 302.*--decimal"),
        ("x;y\n1,5;a\n2.5;b\n", {}, "decimal mark differs"),
        ("x,z,y\n1,5,2,a\n2,5,3,b\n", {}, "header has 3 names, but the rows below it have 4"),
        ("x,z,y\n1,5,a\n2,b\n3,3,b\n", {}, "row 3 has 2 cells"),
        ("1,a\n2,5,b\n3,3,a\n", {}, "row 1 has 2 cells"),
        (f"x;y\n{LONG}1\n", {}, "row 302 has 1 cell"),
        (f"x;y\n{LONG}1;2;a\n", {}, "row 302 has 3 cells"),
        ('x,y\n1,"a\n2,b\n', {}, "quote"),
        ("x,x,y\n1,2,a\n3,4,b\n", {}, "two columns are named 'x'"),
        ("x,x,y\n1,2,a\n3,4,b\n", {"features": "x"}, "columns 1 and 2"),
        ("1.5x,2,a\n3,4,b\n4,5,a\n", {}, "row 1.*'1.5x', not a number"),
        ("x,y\n1,a\ninf,b\n", {}, "row 3.*infinite"),
        ("x,y\n1,a\n2,b\n3,c\n", {}, "has 3: 'a', 'b', 'c'.*--classes"),
        ("x,y\n1,a\n2,a\n", {}, "has 1: 'a'"),
        ("x,y\n1,cat\n2,dog\n3,cat.\n", {"classes": ["cat", "dog"]}, "both 'cat' and 'cat.'"),
        ("id,y\n1,a\n2,b\n", {}, r"id \(row numbers\)"),
        (CLEAN, {"classes": ["Adelie", "b"]}, "did you mean 'Adélie'"),
        (CLEAN, {"features": ["x", "w"]}, "unknown column 'w'; choose from x, z, y"),
        (CLEAN, {"label_column": 0}, "count from 1 to 3"),
        (CLEAN, {"features": ["x", "y"]}, "'y' is chosen twice"),
        (CLEAN, {"weight_column": "x"}, "weight column 'x' contains a negative"),
        (CLEAN, {"decimal": ";"}, "decimal mark must be"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_is_ambiguous_or_wrong_is_refused_by_its_cause(read, content, options, cause):
    with pytest.raises(vs.InputError, match=cause) as caught:
        read(content, **options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(("decimal", "expected"), [(".", 1.234), (",", 1234)])
def test_an_ambiguous_mark_can_be_given(read, decimal, expected):
    assert rows(read("x;y\n1.234;a\n2;b\n", decimal=decimal))[0] == [[expected], [2]]


def test_row_numbers_are_a_feature_only_if_asked_for(read):
    content = "subject,x,y\n" + "".join(f"{101 + k},{k % 3},{k // 4}\n" for k in range(8))
    assert read(content).origin.features == ("x",)
    assert read(content, features="subject").origin.features == ("subject",)


def test_only_gaps_in_the_chosen_columns_drop_a_row(read):
    problem = read("Title\nx,z,w,y\n1,,2,a\n,1,1,a\n\n3,1,NA,b\n4,1,0,b\n5,?,3,b\n", features="x", weight_column="w")
    assert (problem.origin.rows.tolist(), problem.origin.dropped.tolist()) == ([3, 8], [4, 6])
    assert (problem.atoms.mass.tolist(), problem.origin.weightless) == ([[2, 0], [0, 3]], 1)


def test_a_frame_does_not_leak_its_label_or_row_numbers():
    frame = pd.DataFrame({"x": range(6), "id": range(6), "y": [0, 1] * 3})
    with pytest.warns(UserWarning, match=r"id \(row numbers\)"):
        assert vs.Problem.from_points(frame[["x", "id"]], frame["y"], eps=1).origin.features == ("x",)
    assert vs.Problem.from_points(frame.assign(x=0.5), frame["y"], eps=1).origin.features == ("x",)
    with pytest.raises(vs.InputError, match="another order"):
        vs.Problem.from_points(frame[["x"]], frame["y"][::-1], eps=1)


def test_standardising_counts_weights_as_repeats():
    X = np.array([[1, 0.1], [2, 0.1], [7, 0.1]])
    problem = vs.Problem.from_points(X, [0, 1, 1], [3, 1, 2], eps=1, standardize=True)
    repeated = np.repeat(X[:, 0], [3, 1, 2])
    expected = np.c_[(X[:, 0] - repeated.mean()) / repeated.std(), np.zeros(3)]
    assert problem.atoms.points == pytest.approx(expected)


def test_a_saved_solution_takes_raw_units_and_names(tmp_path):
    frame = pd.read_csv(PENGUINS).dropna()
    problem = vs.Problem.from_points(frame, "sex", features=["body_mass_g", 4], eps=1e-3, standardize=True)
    vs.solve(problem, psi="adversarial").save(tmp_path)
    solution = vs.load_solution(tmp_path)
    assert (solution.predict(frame.iloc[:, ::-1]) != frame["sex"]).mean() == pytest.approx(solution.risk)
    assert solution.risk < 0.02


def test_a_split_is_seeded_and_standardised_by_the_fitted_rows_alone():
    frame = pd.read_csv(PENGUINS)
    problem = vs.Problem.from_points(frame, "species", eps=1, standardize=True, **BILLS)
    fit, test = problem.split(0.25)
    assert sorted([*fit.origin.rows, *test.origin.rows]) == problem.origin.rows.tolist()
    assert (test.atoms.mass.sum(axis=1).tolist(), fit.origin.held_out) == ([38, 17], 55)
    fitted, held = (frame[BILLS["features"]].to_numpy()[part.origin.rows] for part in (fit, test))
    assert np.array(rows(test)[0]) == pytest.approx((held - fitted.mean(axis=0)) / fitted.std(axis=0))
    assert rows(problem.split(0.25)[1]) == rows(test) != rows(problem.split(0.25, seed=1)[1])
    for fraction in 0, 1, 1e-4:
        with pytest.raises(vs.InputError, match="test fraction"):
            problem.split(fraction)


def test_a_test_file_gets_the_fitted_columns_classes_and_units(read, tmp_path):
    problem, path = read("x,y\n0,1\n4,0\n", classes=[1, 0], standardize=True), tmp_path / "test.csv"
    path.write_text("Y;other;X\n0.0;7;3\n0;8;\n")
    test = load_test(problem, path)
    assert (rows(test), test.classes, test.origin.dropped.tolist()) == (([[0.5]], [0]), (1, 0), [3])
    path.write_text("x,y\n1,0\n2,2\n")
    with pytest.raises(vs.InputError, match="label 2 is not one of the classes"):
        load_test(problem, path)


def test_two_classes_are_taken_out_of_images(tmp_path):
    images, y = np.random.default_rng(0).integers(0, 256, (40, 4, 5, 3), np.uint8), np.arange(40)[:, None] % 10
    np.savez_compressed(path := tmp_path / "images.npz", x_train=images, y_train=y, x_test=images[:10], y_test=y[:10])
    problem = vs.load_problem(path, eps=1, classes=["7", "3"])
    assert (problem.classes, problem.origin.shape, problem.origin.others) == ((7, 3), (4, 5, 3), 32)
    assert rows(problem)[0] == images[np.isin(y[:, 0], [3, 7])].reshape(8, -1).tolist()
    assert load_test(problem, path).origin.rows.tolist() == [3, 7]
    solution = vs.solve(problem, psi="adversarial")
    assert (solution.predict(images[[3, 17]]).tolist(), solution.predict(images[7]).tolist()) == ([3, 7], [7])
    for options, cause in ({}, "has 10: 0, 1, 2"), ({"features": [1]}, "--features has no effect"):
        with pytest.raises(vs.InputError, match=cause):
            vs.load_problem(path, eps=1, **options)


@pytest.mark.parametrize(
    ("descr", "shape", "stored", "max_memory", "error"),
    [
        ("<f8", (10**6, 10**6), None, None, vs.LimitError),
        ("<f8", (10**30, 10**300), None, None, vs.LimitError),
        ("<U0", (10**13,), None, None, vs.LimitError),
        ("<f8", (1,), 2**42, None, vs.LimitError),
        ("|u1", (10**6,), None, 4e6, vs.LimitError),
        ("<f8", (1000,), None, None, vs.InputError),
        ("<f8", (-1,), None, None, vs.InputError),
    ],
)
def test_an_npz_that_announces_too_much_is_refused_at_once(tmp_path, descr, shape, stored, max_memory, error):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": descr, "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "large.npz", "w") as archive:
        archive.writestr("X.npy", file.getvalue())
        archive.infolist()[0].file_size = stored or file.tell()
    started = time.process_time()
    with pytest.raises(error, match="--max-memory" if error is vs.LimitError else "not an .npz"):
        vs.load_problem(tmp_path / "large.npz", eps=1, max_memory=max_memory)
    assert time.process_time() - started < 1


def test_a_table_past_the_limit_is_refused(read):
    with pytest.raises(vs.LimitError, match="--max-memory"):
        read(LONG, max_memory=1000)


def test_a_small_table_does_not_wait_for_pandas():
    call = f"varsolve.Problem.from_csv({str(PENGUINS)!r}, eps=1, label_column='sex')"
    subprocess.run(
        [sys.executable, "-c", f"import sys, varsolve; {call}; assert 'pandas' not in sys.modules"], check=True
    )


def test_both_parsers_refuse_a_cell_that_only_python_takes_for_a_gap(read):
    with pytest.raises(vs.InputError, match=r"\+nan"):
        read("x,y\n" + "".join(f"{k}.5,{k % 2}\n" for k in range(8)) + "+nan,1\n")


def test_a_column_of_few_values_keeps_its_spelling(read):
    assert read("x,y\n" + "1,TRUE\n2,FALSE\n" * 20).classes == ("FALSE", "TRUE")
    thousands = "x;z;y\n" + "1.500;1;a\n2.000;2;b\n" * 200 + "1.250.000;0,5;a\n"
    assert read(thousands).atoms.points[:, 0].tolist() == [1500, 2000, 1_250_000]
