"""Pictures show the classifier that was scored, and survive awkward problems."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pytest
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.image import imread

import varsolve as vs
from varsolve.plot import save_picture
from varsolve.plot.marks import ETA, TINTS

points = vs.Problem.from_points
X, Y = np.array([[0, 0], [1, 0.3], [0.2, 1]]), [0, 1, 1]


def drawn(problem: vs.Problem, **settings: Any) -> Axes:
    ax = Figure().add_subplot()
    assert vs.solve(problem, **settings).plot(ax) is ax
    return ax


def legend(ax: Axes) -> list[str]:
    return [text.get_text() for text in ax.get_legend().get_texts()]


def marked(ax: Axes, label: str) -> np.ndarray:
    return np.concatenate([line.get_xydata() for line in ax.lines if line.get_label() == label])


def colour(ax: Axes, x: float, y: float) -> np.ndarray:
    pixels, (left, right, bottom, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    row, column = np.array([(y - bottom) / (top - bottom), (x - left) / (right - left)]) * pixels.shape[:2]
    return np.asarray(pixels[int(row), int(column), :3]) / 255


@pytest.mark.parametrize("psi", ["cvar", "adversarial"])
def test_regions_have_their_class_colour_and_free_ones_are_pale(psi: str) -> None:
    ax = drawn(points([[0, 0], [3, 1]], ["cat", "dog"], eps=1), psi=psi)
    for point, free, label in ((0, 0.5), 0, 0), ((3, 0.5), 0, 1), ((0, 1.8), 1, 0), ((3, -0.8), 1, 1):
        assert colour(ax, *point) == pytest.approx(TINTS[free, label], abs=0.01)
    assert ax.get_aspect() == 1
    assert legend(ax)[:3] == ["cat", "dog", "boundary"]
    assert "risk 0.0000" in ax.get_title()


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_the_scale_ball_is_a_sphere_of_the_norm(norm: float) -> None:
    outline = marked(drawn(points(X, Y, eps=0.3, norm=norm)), "ε-ball")
    centre = (outline.min(axis=0) + outline.max(axis=0)) / 2
    assert np.linalg.norm(outline - centre, norm, axis=1) == pytest.approx(0.3)


def test_only_the_point_given_up_is_crossed() -> None:
    assert marked(drawn(vs.load_problem("example5")), "given up") == pytest.approx(np.array([[0.8, 0.2]]))


def test_outside_every_ball_the_nearest_point_rules() -> None:
    solution = vs.solve(vs.load_problem("two_points"))
    heights = np.linspace(0.5, 1.5, 50)
    for x, name in (-0.02, "blue"), (0.02, "red"):
        assert (solution.predict(np.c_[np.full(50, x), heights]) == name).all()


def test_lost_density_is_hatched_and_an_atom_in_a_cell_is_found() -> None:
    ax = drawn(vs.load_problem("outliers"), psi="adversarial", mesh=60)
    assert "mass given up" in legend(ax)
    assert marked(ax, "given up") == pytest.approx(np.array([[0.5, 0]]), abs=0.05)


def test_three_dimensions_get_slices_and_more_a_projection() -> None:
    slices = drawn(points([[0, 0, 0], [2, 4, 6]], [0, 1], eps=1), psi="adversarial").child_axes
    assert [ax.get_title() for ax in slices] == ["slice at x₃ = 3", "slice at x₂ = 2", "slice at x₁ = 1"]
    ax = drawn(points(np.eye(5), [0, 0, 0, 1, 1], eps=1), psi="adversarial")
    assert "principal axis of 5 dimensions" in ax.get_xlabel()
    assert len(marked(ax, "given up")) == 2


def test_a_far_point_is_left_out_and_reported() -> None:
    ax = drawn(points(np.r_[X, [[1e4, 0]]], [*Y, 0], eps=0.3))
    assert ax.get_xlim()[1] < 2
    assert "1 far point not shown" in legend(ax)


def test_names_stay_text(tmp_path: Path) -> None:
    problem = replace(points(X, ["_a", "b\n$\\oops$", "_a"], eps=0.3), name="$\\oops$\x1b")
    ax = drawn(problem)
    ax.figure.savefig(tmp_path / "names.png")
    assert legend(ax)[:2] == ["_a", "b\\n$\\oops$"]
    assert ax.get_title().startswith("$\\oops$\\x1b")


AWKWARD = {
    "eps 0": points(X, Y, eps=0),
    "huge eps": points(X, Y, eps=1e6),
    "one atom": points([[1, 2]], [1], eps=0),
    "one class": points([0, 1], [0, 0], eps=0.2),
    "all lost": points([[0, 0], [0, 0]], [0, 1], eps=1),
    "shifted": points(X + 1e6, Y, eps=0.6),
    "tiny": points(X * 1e-6, Y, eps=6e-7),
    "large": points(X * 1e6, Y, eps=6e5),
    "one cell": vs.Problem.from_densities([[1.0]], [[0.0]], [[0, 1], [0, 1]], eps=0),
    "curves": vs.Problem.from_densities([2.0, 1, 0], [0, 1.0, 3], [[0, 1]], eps=0.1),
    "finite": vs.Problem.from_kernel([[0.5, 0.5], [0, 1]], [0, 1], [1, 0], [0, 2]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "loss"), [(name, "zero-one") for name in AWKWARD] + [(name, "logistic") for name in ("all lost", "finite")]
)
def test_awkward_problems_are_drawn_from_a_saved_solution(name: str, loss: str, tmp_path: Path) -> None:
    solution = vs.load_solution(vs.solve(AWKWARD[name], loss=loss).save(tmp_path))
    save_picture(solution, tmp_path / "picture.png")
    pixels = imread(tmp_path / "picture.png")[..., :3]
    assert (np.ptp(pixels, axis=-1) > 0.03).mean() > 0.25  # the regions fill the axes
    assert (pixels[[0, -1]] == 1).all() and (pixels[:, [0, -1]] == 1).all()  # nothing runs off the edge


def test_saving_loads_neither_pyplot_nor_numba(tmp_path: Path) -> None:
    vs.solve(vs.load_problem("two_points")).save(tmp_path)
    code = (
        "import sys, varsolve.plot; varsolve.plot.save_picture(varsolve.load_solution('.'), 'picture.png');"
        "assert not {'matplotlib.pyplot', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def arrows(ax: Axes) -> list[np.ndarray]:
    """Return the tails and the heads of each class's arrows."""
    drawn = [artist for artist in ax.collections if artist.get_label() == "attack"]
    return [np.c_[q.X, q.Y, q.X + q.U, q.Y + q.V] for q in drawn]


@pytest.mark.parametrize("psi", ["cvar", "adversarial"])
def test_arrows_lead_to_where_the_classes_meet(psi: str) -> None:
    ax = drawn(points([[-0.9, 0], [0.9, 0], [4, 0]], [0, 1, 1], eps=1), psi=psi)
    assert np.vstack(arrows(ax)) == pytest.approx(np.array([[-0.9, 0, 0, 0], [0.9, 0, 0, 0]]), abs=0.03)
    assert "optimal attack" in legend(ax)


def test_arrows_of_densities_cross_the_boundary_where_that_loses_a_point() -> None:
    solution = vs.solve(vs.load_problem("gaussians"), mesh=60)
    for label, ends in enumerate(arrows(solution.plot(Figure().add_subplot()))):
        move, site = ends[:, 2:] - ends[:, :2], solution.layout.locate(ends[:, :2])
        # Every optimal attack takes these cells across, whereas mass on the wrong side may go anywhere.
        forced = (solution.labels[site] == label) & (solution.lost[label, site] == solution.mass[label, site])
        assert forced.any() and ((1 - 2 * label) * move[forced, 0] > 0.015).all()
        assert np.linalg.norm(move, axis=1).max() < 0.1


def test_a_surrogate_solution_shows_eta_and_infinite_scores() -> None:
    problem = vs.Problem.from_densities([[1.0], [1], [0]], [[0.0], [3], [1]], [[0, 3], [0, 1]], eps=0)
    ax = drawn(problem, loss="exponential")
    for x, eta in (0.5, 0), (1.5, 0.75), (2.5, 1):
        assert colour(ax, x, 0.5) == pytest.approx(ETA(1.0 * eta)[:3], abs=0.01)
    ticks = [text.get_text() for text in ax.child_axes[0].get_yticklabels()]
    assert ticks[0::3] == ["η̂ = 0\nf = −∞", "η̂ = 0.75\nf = +0.55"]  # ½·log 3
    assert "exponential risk" in ax.get_title()


@pytest.mark.parametrize("d", [1, 2, 3])
def test_axes_have_the_features_names_and_raw_units(d: int, tmp_path: Path) -> None:
    names = ["$\\oops$", "mass_g", "c\x1b"][:d]
    frame = pandas.DataFrame(np.array([[10, 4000, 1], [20, 5000, 2]])[:, :d], columns=names)
    ax = drawn(points(frame, ["a", "b"], eps=0.5, standardize=True), psi="adversarial")
    ax.figure.savefig(tmp_path / "names.png")
    ax = ax.child_axes[0] if d == 3 else ax
    assert [ax.get_xlabel(), ax.get_ylabel()] == ["$\\oops$", "mass" if d == 1 else "mass_g"]
    assert np.ptp(marked(ax, "ε-ball"), axis=0) == pytest.approx([5, 0 if d == 1 else 500])
    assert d != 2 or colour(ax, 19, 5100) == pytest.approx(TINTS[0, 1], abs=0.01)
    assert d != 3 or ax.get_title() == "slice at c\\x1b = 1.5"


@pytest.mark.parametrize(("norm", "radius"), [(1, 0.2), (2, 1), (np.inf, 5)])
def test_a_projection_shows_the_shadow_of_the_ball(norm: float, radius: float) -> None:
    """The first axis is the diagonal of 25 dimensions."""
    cloud = np.outer([-3, 3, 0, 0], np.ones(25)) + np.outer([0, 0, 1, -1], np.eye(25)[0] - np.eye(25)[1])
    ax = drawn(points(cloud, [0, 1, 0, 1], eps=1, norm=norm), psi="adversarial")
    assert np.ptp(marked(ax, "ε-ball")[:, 0]) == pytest.approx(2 * radius)
    assert max(abs(marks.get_offsets()).max() for marks in ax.collections) == pytest.approx(15)


def test_a_projection_fills_points_with_eta_where_they_are_attacked() -> None:
    ax = drawn(points(np.eye(5)[:2], [0, 1], [1, 3], eps=1), psi="adversarial", loss="logistic")
    assert np.vstack([marks.get_facecolor() for marks in ax.collections]) == pytest.approx(ETA([0.75, 0.75]))


def test_a_large_cloud_is_thinned_but_keeps_a_rare_class() -> None:
    cloud = np.random.default_rng(0).random((20_000, 2))
    ax = drawn(points(cloud, np.arange(len(cloud)) < 5, eps=1e-4), psi="adversarial")
    common, rare = (len(marks.get_offsets()) for marks in ax.collections if isinstance(marks, PathCollection))
    assert 3990 < common < 4050 and rare == 5
    assert f"{common + rare:,} of 20,000 points" in legend(ax)
