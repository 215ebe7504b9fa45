"""Pictures of a solution. Margins are fixed, since a layout engine would draw everything twice."""

from collections.abc import Callable
from os import PathLike

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from varsolve.plot import panels
from varsolve.plot.arrows import draw_attack
from varsolve.plot.marks import PLAIN, Key, draw_legend, draw_scale, shortened
from varsolve.plot.png import DPI, save_png
from varsolve.plot.scene import Scene
from varsolve.report import settings_line
from varsolve.solution import Solution

__all__ = ["plot_solution", "save_picture"]

_PANELS: dict[int, Callable[[Axes, Key, Scene], None]] = {
    1: panels.draw_line,
    2: panels.draw_plane,
    3: panels.draw_slices,
}
_LEFT, _RIGHT, _TOP, _BOTTOM = 0.8, 0.45, 0.75, 1.35  # inches around the axes
_SCALE = 0.6  # and more on the right, for the scale of η̂


def plot_solution(solution: Solution, ax: Axes | None = None) -> Axes:
    """Draw the classifier with its data and an ε-ball, and return the axes. The legend goes below them.

    Free regions are pale; what is given up is crossed or hatched. A surrogate solution is coloured by η̂. Two
    dimensions get the attack as arrows, three get slices in `ax.child_axes`, and more a projection.
    """
    scene = _scene(solution)
    if ax is None:
        from matplotlib import pyplot

        ax = _axes(pyplot.figure(), solution, scene)
    else:
        _make_room(ax)
    _draw(ax, solution, scene)
    return ax


def save_picture(solution: Solution, path: str | PathLike[str]) -> None:
    """Write the picture of `plot_solution` as a PNG, whole or not at all."""
    scene, figure = _scene(solution), Figure(dpi=DPI)
    _draw(_axes(figure, solution, scene), solution, scene)
    save_png(figure, path)


def _scene(solution: Solution) -> Scene | None:
    return Scene(solution) if solution.layout.dimension else None


def _axes(figure: Figure, solution: Solution, scene: Scene | None) -> Axes:
    """Size the figure to the scene, and return its axes."""
    width, height = 6.2, 3.0
    if scene is not None and len(scene.low) == 3:
        width, height = 9.2, 2.8
    elif scene is not None and len(scene.low) == 2:
        x, y = scene.high - scene.low
        height = min(width * y / x, 5.2)
    across, up = _LEFT + width + _RIGHT + _SCALE * bool(solution.levels), _BOTTOM + height + _TOP
    figure.set_layout_engine("none")
    figure.set_size_inches(across, up)
    return figure.add_axes((_LEFT / across, _BOTTOM / up, width / across, height / up))


def _make_room(ax: Axes) -> None:
    """Shrink axes that nothing else lays out, if the legend would fall off the figure."""
    figure, box = ax.figure, ax.get_position(original=True)
    if isinstance(figure, Figure) and figure.get_layout_engine() is None and ax.get_axes_locator() is None:
        bottom = _BOTTOM / figure.get_figheight()
        if box.y0 < bottom < box.y1 - box.height / 2:
            ax.set_position((box.x0, bottom, box.width, box.y1 - bottom))
            ax.set_in_layout(True)


def _draw(ax: Axes, solution: Solution, scene: Scene | None) -> None:
    key: Key = {}
    d = solution.layout.dimension
    named = solution.origin and solution.origin.features
    if scene is None:
        panels.draw_sites(ax, key, solution)
    else:
        _PANELS.get(d, panels.draw_projection)(ax, key, scene)
        if d == 2:
            draw_attack(ax, key, scene)
        if hidden := int((~scene.in_view).sum()):
            key[f"{hidden:,} far point{'s' * (hidden > 1)} not shown"] = Line2D([], [], linestyle="")
        if scene.omitted:
            key[f"{len(scene.sites):,} of {len(scene.sites) + scene.omitted:,} points"] = Line2D([], [], linestyle="")
    if solution.levels:
        draw_scale(ax, solution)
    ax.tick_params(labelsize=9)
    proof = f"lower bound {solution.lower_bound:.4f}" if solution.status == "bounded" else solution.status
    proof = proof if solution.optimum is None else f"{solution.hypothesis}; optimum {solution.optimum:.4f}"
    risk = "risk" if solution.loss == "zero-one" else f"{solution.loss} risk"
    title = f"{shortened(solution.problem, 36 - len(risk))}: {risk} {solution.risk:.4f} ({proof})"
    ax.set_title(title, size=12, weight="bold", y=1, pad=29, **PLAIN)
    settings = shortened(settings_line(solution), 100)
    ax.annotate(settings, (0.5, 1), (0, 15), "axes fraction", "offset points", ha="center", size=9, **PLAIN)
    columns = 3 if max(len(str(name)) for name in solution.classes) > 12 else 4
    draw_legend(ax, key, solution.classes, columns, drop=28 if d in (1, 2) and not named else 36)
