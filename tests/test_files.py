"""Problem files, data files and saved solutions."""

import json

import numpy as np
import pytest
from oracles import LENS, normal, normal_tail, random_space

import varsolve as vs
from varsolve.io.problems import named_problems
from varsolve.io.shapes import SHAPES

ATOMS = """
[[atom]]
class = 0
x = [-0.9, 0]
[[atom]]
class = 1
x = [0.9, 0]
"""
LINE = "eps = 0.5\nbounds = [[-8, 8]]\n[[density]]\nclass = 0\n"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "mine.toml").write_text(text, encoding="utf-8")
        return vs.load_problem(tmp_path / "mine.toml")

    return load


def test_the_named_problems_load_and_explain_themselves():
    named = named_problems()
    assert {"two_points", "example1", "example4", "example5", "gaussians", "moons", "rings", "checkerboard"} <= set(
        named
    )
    assert {vs.load_problem(name).dimension for name in named} == {1, 2, 3}
    for name, path in named.items():
        assert path.read_text(encoding="utf-8").startswith("# ")
        assert vs.load_problem(name).description


def test_gaussians_is_the_stated_mixture():
    rho = normal([-0.2, 0], 0.25), normal([0.2, 0.05], np.array([0.15, 0.3]))
    by_hand = vs.solve(vs.Problem.from_densities(*rho, [[-1, 1]] * 2, eps=0.1), mesh=40)
    assert vs.solve(vs.load_problem("gaussians"), mesh=40).risk == pytest.approx(by_hand.risk, abs=1e-6)


def test_arguments_replace_a_files_settings(load):
    problem = load("eps = 1\np = 0.5\n" + ATOMS)
    assert vs.solve(problem).risk == pytest.approx(LENS, abs=1e-6)
    assert vs.solve(problem, p=1).risk == pytest.approx(LENS / 2, abs=1e-6)
    assert vs.solve(problem, psi="adversarial").p is None
    assert vs.solve(problem.perturbed(eps=0.5)).risk == 0


def test_knots_in_a_file(load):
    problem = load("eps = 1\npsi = [[0, 0], [0.1, 0.5], [1, 1]]\n" + ATOMS)
    assert vs.solve(problem).risk == pytest.approx(2.5 * LENS, abs=1e-6)


def test_densities_and_atoms_in_one_file(load):
    text = (
        LINE + "mean = -1\nstd = 1\n[[density]]\nclass = 1\nmean = 1\ncov = 1\n[[atom]]\nclass = 1\nx = 5\nweight = 2"
    )
    assert vs.solve(load(text), psi="adversarial").risk == pytest.approx(normal_tail(0.5) / 2, abs=1e-4)


@pytest.mark.parametrize(
    ("shape", "parameters"),
    [
        ("gaussian", {"mean": [0.1, 0], "cov": [[0.04, 0.02], [0.02, 0.03]]}),
        ("box", {"low": [-0.5, 0], "high": [0.5, 0.25]}),
        ("ring", {"centre": [0, 0], "radius": 0.5, "std": 0.1}),
        ("ring", {"centre": [0, 0], "radius": 0.5, "std": 0.1, "angles": [-90, 90]}),
    ],
)
def test_shapes_have_mass_one(shape, parameters):
    x = (np.indices((200, 200)).reshape(2, -1).T + 0.5) / 100 - 1
    density, draw, _ = SHAPES[shape](2, **parameters)
    assert density(x).sum() / 100**2 == pytest.approx(1, abs=1e-4)
    drawn = draw(np.random.default_rng(0))
    assert np.c_[drawn, drawn**2].mean(axis=0) == pytest.approx(density(x) @ np.c_[x, x**2] / 100**2, abs=0.015)


@pytest.mark.parametrize(("mean", "outside", "kept"), [(50, "100%", 0), (6, r"(49|50|51)%", 1 / 3)])
def test_bounds_cut_off_a_component_only_if_it_says_so(tmp_path, mean, outside, kept):
    table = "[[density]]\nclass = {}\nmean = {}\nstd = 1\n"
    text = "eps = 0.1\nbounds = [-6, 6]\n" + table.format(0, 0) + table.format(1, mean)
    (path := tmp_path / "far.toml").write_text(text)
    with pytest.raises(vs.InputError, match=rf"{outside} of \[\[density\]\] number 2 lies outside bounds"):
        vs.load_problem(path)
    path.write_text(text + "cut_off = true")
    assert vs.solve(vs.load_problem(path), mesh=64).mass[1].sum() == pytest.approx(kept, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("esp = 1" + ATOMS, "unknown key 'esp' .did you mean 'eps'"),
        (ATOMS, "'eps' is missing"),
        ("eps = ", "not valid TOML"),
        ("eps = 1", "no data"),
        ("eps = nan" + ATOMS, "eps must be"),
        ("version = 2\neps = 1" + ATOMS, "format version 2"),
        ("eps = 1" + ATOMS + "wieght = 1", "did you mean 'weight'"),
        ("eps = 1" + ATOMS + "weight = -1", "weight must be"),
        ("eps = 1" + ATOMS + "[[atom]]\nclas = 1\nx = [0, 0]", "clas"),
        ("eps = 1" + ATOMS + "[[atom]]\nclass = 'green'\nx = [0, 0]", "unknown class 'green'"),
        ("eps = 1" + ATOMS + "[[atom]]\nclass = 1\nx = [0]", "same number of coordinates"),
        ("eps = 1\n[atom]\nclass = 1\nx = 0", "double brackets"),
        ("eps = 1\npsi = 'cvr'" + ATOMS, "unknown psi"),
        ("eps = 1\nclasses = [[0], [1]]" + ATOMS, "classes must be"),
        (LINE + "mean = 0\nstdev = 1", "did you mean 'std'"),
        (LINE + "mean = 0", "std or cov"),
        (LINE + "mean = 0\ncov = -1", "positive definite"),
        (LINE + "mean = [0, 0]\nstd = 1", "mean must have 1"),
        (LINE + "mean = '1'\nstd = 1", "real numbers"),
        (LINE + "shape = 'blob'", "unknown shape"),
    ],
    ids=lambda value: "" if "=" in value else value,
)
def test_a_bad_problem_file_gets_one_line(load, text, cause):
    with pytest.raises(vs.InputError, match=cause) as caught:
        vs.solve(load(text))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("arrays", "answer"),
    [
        ({"X": [0, 0.8, 2.2], "y": ["a", "a", "b"], "weights": [2, 1, 2]}, 0.2),
        ({"rho0": np.repeat([7, 7, 0], 5), "rho1": np.repeat([0, 7, 7], 5), "bounds": [[0, 15]]}, 0.35),
    ],
)
def test_npz_files(tmp_path, arrays, answer):
    np.savez(tmp_path / "data.npz", **arrays)
    assert vs.solve(vs.load_problem(tmp_path / "data.npz", eps=1), psi="adversarial").risk == pytest.approx(answer)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": [0, 1]}, "'y' is missing"),
        ({"X": [0, 1], "y": [0, 1], "weight": [1, 1]}, "did you mean 'weights'"),
        ({"X": [0, 1], "y": np.array([0, "a"], object)}, "plain arrays"),
        ({"X": np.array([0, 1], "M8[s]"), "y": [0, 1]}, "real numbers"),
        ({"X": [0, 1], "y": [1j, 2]}, "names or numbers"),
        ({"X": [0], "rho0": [1], "rho1": [1], "bounds": [[0, 1]]}, "not both"),
    ],
)
def test_bad_npz_files(tmp_path, arrays, cause):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(vs.InputError, match=cause):
        vs.load_problem(tmp_path / "data.npz", eps=1)


LAYOUTS = {
    "faces": lambda: vs.solve(vs.load_problem("two_points")),
    "tree": lambda: vs.solve(vs.load_problem("two_points"), cells_per_eps=8),
    "voronoi": lambda: vs.solve(vs.load_problem("two_points", norm="inf"), psi="adversarial"),
    "grid": lambda: vs.solve(vs.load_problem("gaussians"), mesh=20),
    "mixed": lambda: vs.solve(vs.load_problem("gaussians").with_points([[0.5, 0]], ["round"]), mesh=20),
    "numbered": lambda: vs.solve(vs.Problem.from_kernel(*random_space(0)), method="gradient", tol=1e-2),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_solution_survives_saving(tmp_path, layout):
    solution = LAYOUTS[layout]()
    solution.save(tmp_path / "new" / "folder")
    loaded = vs.load_solution(tmp_path / "new" / "folder")
    assert (loaded.summary(), loaded.history) == (solution.summary(), solution.history)
    for name in "sites", "labels", "u":
        assert np.array_equal(getattr(loaded, name), getattr(solution, name))
    assert loaded.attack.lower_bound == solution.attack.lower_bound
    X = solution.sites
    X = X if layout == "numbered" else np.r_[X, np.random.default_rng(0).uniform(-3, 3, (500, 2))]
    assert np.array_equal(loaded.predict(X), solution.predict(X))
    assert json.loads((tmp_path / "new" / "folder" / "summary.json").read_text())["risk"] == solution.risk


def test_an_interrupted_save_leaves_the_earlier_files(tmp_path, monkeypatch):
    LAYOUTS["tree"]().save(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def interrupted(file, header):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(np.lib.format, "write_array_header_1_0", interrupted)
    with pytest.raises(KeyboardInterrupt):
        LAYOUTS["voronoi"]().save(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_component_that_the_mesh_could_miss_is_refused(tmp_path):
    table = "[[density]]\nclass = {}\nmean = 0.123\nstd = {}\n"
    (path := tmp_path / "thin.toml").write_text(
        "eps = 0\nbounds = [-6, 6]\n" + table.format(0, 1) + table.format(1, 2e-5)
    )
    with pytest.raises(vs.InputError, match="only 8e-05 wide") as refusal:
        vs.solve(vs.load_problem(path))
    solution = vs.solve(vs.load_problem(path), mesh=int(str(refusal.value).split()[-3]))
    assert abs(solution.mass[1].sum() - 0.5) <= solution.mesh_error


def test_a_missing_newer_or_damaged_solution_is_refused(tmp_path):
    with pytest.raises(vs.InputError, match="cannot read"):
        vs.load_solution(tmp_path)
    for version, cause in (99, "format version 99"), (1, "damaged"), ("one", "damaged"):
        np.savez(tmp_path / "solution.npz", format_version=version)
        with pytest.raises(vs.InputError, match=cause):
            vs.load_solution(tmp_path)
    (tmp_path / "solution.npz").write_bytes(b"PK, and no more")
    with pytest.raises(vs.InputError, match=r"not an \.npz"):
        vs.load_solution(tmp_path)
